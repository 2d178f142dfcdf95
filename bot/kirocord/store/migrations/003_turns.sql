-- A turn's figures stay. Its text is in a table of its own, and goes after keep_days.
CREATE TABLE turns (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    transport TEXT NOT NULL,
    conversation TEXT NOT NULL,
    kind TEXT NOT NULL,
    phase TEXT NOT NULL,
    result TEXT NOT NULL,
    started_at REAL NOT NULL,
    seconds REAL NOT NULL,
    authors TEXT NOT NULL,
    project TEXT NOT NULL,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    session TEXT NOT NULL,
    credits REAL
);
CREATE INDEX turns_by_conversation ON turns (transport, conversation, number);

CREATE TABLE turn_texts (
    turn INTEGER PRIMARY KEY REFERENCES turns,
    messages TEXT NOT NULL,
    answer TEXT NOT NULL
);

-- A channel chooses a project and an agent too. The column is a JSON object, by setting.
CREATE TABLE channel_choices (
    channel_key TEXT PRIMARY KEY,
    choices TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO channel_choices SELECT channel_key, json_object('model', model) FROM channel_models;
DROP TABLE channel_models;

-- A worktree was named after its conversation. Now the name is stored, as a spare brings its own.
UPDATE conversations
SET record = json_set(record, '$.worktrees', json_object('default', transport || ':' || conversation))
WHERE json_valid(record);
