-- A temporary switch overwrote `pins`, and held in `back` what it had to restore. It is now an
-- overlay with pins of its own, over the unchanged choice.
UPDATE conversations SET preferences = json_remove(
    json_set(
        preferences,
        '$.loan.pins', json((
            SELECT json_group_object(key, json(value)) FROM json_each(preferences, '$.pins')
            WHERE key IN (SELECT key FROM json_each(preferences, '$.loan.back'))
        )),
        '$.pins', json_patch(
            json_extract(preferences, '$.pins'), json_extract(preferences, '$.loan.back')
        )
    ),
    '$.loan.back'
)
WHERE CASE WHEN json_valid(preferences) THEN json_type(preferences, '$.loan.back') = 'object' END;
