-- Both columns are JSON. Preferences are read at start, a record when its conversation wakes.
CREATE TABLE conversations (
    transport TEXT NOT NULL,
    conversation TEXT NOT NULL,
    channel TEXT NOT NULL,
    preferences TEXT NOT NULL,
    record TEXT NOT NULL,
    active_at REAL NOT NULL,
    PRIMARY KEY (transport, conversation)
);
CREATE INDEX conversations_by_channel ON conversations (transport, channel);
CREATE INDEX conversations_by_activity ON conversations (transport, active_at);

-- A row lives from before the acknowledgement until the answer is delivered.
CREATE TABLE messages (
    position INTEGER PRIMARY KEY,
    transport TEXT NOT NULL,
    conversation TEXT NOT NULL,
    id TEXT NOT NULL,
    body TEXT NOT NULL,
    is_started INTEGER NOT NULL DEFAULT 0,
    UNIQUE (transport, conversation, id),
    FOREIGN KEY (transport, conversation) REFERENCES conversations ON DELETE CASCADE
);

CREATE TABLE seen_events (
    stream TEXT NOT NULL,
    id TEXT NOT NULL,
    sent_at REAL NOT NULL,
    PRIMARY KEY (stream, id)
) WITHOUT ROWID;

CREATE TABLE channel_models (
    channel_key TEXT PRIMARY KEY,
    model TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE processes (
    mark TEXT NOT NULL,
    pid INTEGER NOT NULL,
    started REAL NOT NULL
);

CREATE TABLE notes (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);
