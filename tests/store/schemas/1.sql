BEGIN TRANSACTION;
CREATE TABLE channel_models (
    channel_key TEXT PRIMARY KEY,
    model TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO "channel_models" VALUES('discord:11','haiku-4');
CREATE TABLE conversations (
    transport TEXT NOT NULL,
    conversation TEXT NOT NULL,
    channel TEXT NOT NULL,
    preferences TEXT NOT NULL,
    record TEXT NOT NULL,
    active_at REAL NOT NULL,
    PRIMARY KEY (transport, conversation)
);
INSERT INTO "conversations" VALUES('discord','22','11','{"pins":{"model":{"value":"opus-5","source":"conversation"}},"is_joined":true,"is_muted":true}','{"session":{"id":"session","host":""},"accepted":{"model":{"value":"opus-5","source":"conversation"}},"missing":[],"has_prompted":true,"interruption":"","credits":0.5,"total_cost":{"amount":1.0,"currency":"USD"},"context_percent":12.0}',1.79823466905356383325e+09);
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
INSERT INTO "messages" VALUES(1,'discord','22','1','{"id":"1","author":{"id":"33","name":"user","roles":["44"],"is_owner":false,"may_control":true},"text":"","origin":"22","sent_at":101.0,"quote":null,"attachments":[]}',1);
INSERT INTO "messages" VALUES(2,'discord','22','2','{"id":"2","author":{"id":"33","name":"user","roles":["44"],"is_owner":false,"may_control":true},"text":"queued","origin":"22","sent_at":102.0,"quote":{"author":"user","text":"quoted"},"attachments":[{"id":"5","name":"a.txt","media_type":"text/plain","size":1,"url":"https://example.invalid/a.txt"}]}',0);
CREATE TABLE notes (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);
INSERT INTO "notes" VALUES('cursor:discord','100.0');
CREATE TABLE processes (
    mark TEXT NOT NULL,
    pid INTEGER NOT NULL,
    started REAL NOT NULL
);
CREATE TABLE seen_events (
    stream TEXT NOT NULL,
    id TEXT NOT NULL,
    sent_at REAL NOT NULL,
    PRIMARY KEY (stream, id)
) WITHOUT ROWID;
INSERT INTO "seen_events" VALUES('discord','1',101.0);
INSERT INTO "seen_events" VALUES('discord','2',102.0);
CREATE INDEX conversations_by_channel ON conversations (transport, channel);
CREATE INDEX conversations_by_activity ON conversations (transport, active_at);
COMMIT;
PRAGMA user_version = 1;
