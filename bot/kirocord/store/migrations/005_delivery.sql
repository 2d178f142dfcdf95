-- A turn's replies, from its end until people have them. The body is JSON.
CREATE TABLE outbox (
    position INTEGER PRIMARY KEY,
    transport TEXT NOT NULL,
    conversation TEXT NOT NULL,
    turn TEXT NOT NULL,
    body TEXT NOT NULL,
    stored_at REAL NOT NULL,
    FOREIGN KEY (transport, conversation) REFERENCES conversations ON DELETE CASCADE
);

CREATE TABLE receipts (
    key TEXT PRIMARY KEY,
    receipt TEXT NOT NULL
) WITHOUT ROWID;

-- A message had one quotation at most.
UPDATE messages SET body = json_set(body, '$.quotes', json_array(json_extract(body, '$.quote')))
WHERE CASE WHEN json_valid(body) THEN json_type(body, '$.quote') = 'object' END;

CREATE INDEX turns_unfinished ON turns (transport, conversation) WHERE phase = 'prompted';
