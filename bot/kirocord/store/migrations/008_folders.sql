-- When a turn was taken back, for `redo`; and for a keep, the conversation of its fork.
ALTER TABLE turns ADD COLUMN taken_back_at REAL NOT NULL DEFAULT 0;
ALTER TABLE turns ADD COLUMN fork TEXT NOT NULL DEFAULT '';
CREATE INDEX turns_that_keep ON turns (transport, conversation) WHERE fork != '';

-- A comparison's winner is now the fork whose keep still stands.
CREATE TEMP TABLE wins AS
SELECT json_extract(body, '$.winner') AS fork, (
    SELECT min(number) FROM turns, json_each(body, '$.entrants') AS entrant
    WHERE turns.transport = comparisons.transport AND turns.conversation = comparisons.conversation
        AND kind = 'keep' AND turns.started_at >= comparisons.started_at
        AND json_extract(entrant.value, '$.conversation') = json_extract(body, '$.winner')
        AND json_extract(entrant.value, '$.label') = model
) AS turn
FROM comparisons WHERE json_valid(body) AND phase IN ('decided', 'closed');
UPDATE turns SET may_have_changed = 1, fork = (SELECT fork FROM wins WHERE turn = number)
WHERE number IN (SELECT turn FROM wins);
DROP TABLE wins;
UPDATE comparisons SET phase = 'running' WHERE phase = 'keeping';

-- A conversation stays in the folder that it has worked in. In `worktrees`, an empty name now
-- means a project's shared folder. What is known comes from the turns, the session and the forks,
-- and a later row of `places` wins.
CREATE TEMP TABLE sound AS
SELECT transport, conversation, record FROM conversations WHERE json_valid(record);
CREATE TEMP TABLE places (
    transport, conversation, project, name, PRIMARY KEY (transport, conversation, project)
);
REPLACE INTO places
SELECT transport, conversation, project, '' FROM turns WHERE session != '';
REPLACE INTO places
SELECT transport, conversation, coalesce(json_extract(record, '$.session_of[1]'), 'default'), ''
FROM sound WHERE json_type(record, '$.session') = 'object' OR json_type(record, '$.fork') = 'object';
REPLACE INTO places
SELECT transport, json_extract(record, '$.fork.parent.conversation'),
    coalesce(json_extract(record, '$.fork.origin.site.project'), json_extract(record, '$.session_of[1]')), ''
FROM sound WHERE json_type(record, '$.fork') = 'object';
-- Migration 003 named a worktree for every conversation, whether or not it had one.
REPLACE INTO places
SELECT transport, conversation, key,
    iif(value = transport || ':' || conversation, 'migrated ' || value, value)
FROM sound, json_each(record, '$.worktrees');
REPLACE INTO places
SELECT transport, conversation, project, json_extract(footprint, '$.location.site.worktree')
FROM turns WHERE kind != 'keep' AND json_valid(footprint) ORDER BY number;
UPDATE conversations SET record = json_set(record, '$.worktrees', json((
    SELECT json_group_object(project, name) FROM places
    WHERE places.transport = conversations.transport
        AND places.conversation = conversations.conversation
        AND project IS NOT NULL AND name IS NOT NULL
)))
WHERE json_valid(record);
DROP TABLE places;
DROP TABLE sound;

-- A turn whose first checkpoint was skipped had no footprint, and `undo` stepped over it.
UPDATE turns SET may_have_changed = 1, footprint = (
    SELECT json_object(
        'location', json_extract(footprint, '$.location'), 'before', '', 'is_skipped', json('true')
    )
    FROM turns AS earlier
    WHERE earlier.transport = turns.transport AND earlier.conversation = turns.conversation
        AND earlier.number < turns.number AND +earlier.project = turns.project
        AND json_valid(earlier.footprint)
    ORDER BY earlier.number DESC LIMIT 1
)
WHERE footprint = '' AND session != '' AND EXISTS (
    SELECT 1 FROM turns AS earlier
    WHERE earlier.transport = turns.transport AND earlier.conversation = turns.conversation
        AND earlier.number < turns.number AND +earlier.project = turns.project
        AND json_valid(earlier.footprint)
);

-- Which turns' texts hold or quote a message, so that its deletion can follow it into all of them.
CREATE TABLE turn_messages (
    message TEXT NOT NULL,
    turn INTEGER NOT NULL REFERENCES turn_texts ON DELETE CASCADE,
    PRIMARY KEY (message, turn)
) WITHOUT ROWID;
CREATE INDEX turn_messages_by_turn ON turn_messages (turn);
CREATE TRIGGER note_turn_messages AFTER INSERT ON turn_texts WHEN json_valid(NEW.messages)
BEGIN
    INSERT OR IGNORE INTO turn_messages
    SELECT DISTINCT value, NEW.turn FROM json_tree(NEW.messages) WHERE key = 'id' AND path LIKE '%]';
END;
INSERT OR IGNORE INTO turn_messages
SELECT value, turn FROM turn_texts, json_tree(iif(json_valid(messages), messages, '[]'))
WHERE key = 'id' AND path LIKE '%]';
