BEGIN TRANSACTION;
CREATE TABLE channel_models (
    channel_key TEXT PRIMARY KEY,
    model TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO "channel_models" VALUES('discord:900000000000000011','claude-haiku-4.5');
CREATE TABLE conversations (
    transport TEXT NOT NULL,
    conversation TEXT NOT NULL,
    channel TEXT NOT NULL,
    preferences TEXT NOT NULL,
    record TEXT NOT NULL,
    active_at REAL NOT NULL,
    PRIMARY KEY (transport, conversation)
);
INSERT INTO "conversations" VALUES('discord','1586343452386263054','900000000000000011','{"pins":{"model":{"value":"claude-opus-4.6","source":"conversation"},"mode":{"value":"kiro_planner","source":"conversation"},"effort":{"value":"","source":"agent"}},"is_joined":true,"is_muted":false}','{"session":{"id":"0882bb42-c839-4f86-a17e-ef6e74a9fdef","host":""},"accepted":{"model":{"value":"claude-opus-4.6","source":"conversation"},"mode":{"value":"kiro_planner","source":"conversation"},"effort":{"value":"","source":"agent"}},"missing":[],"has_prompted":true,"interruption":"","credits":0.84,"total_cost":null,"context_percent":12.0}',1.79828415275765347478e+09);
INSERT INTO "conversations" VALUES('discord','1586343453644554256','900000000000000011','{"pins":{"model":{"value":"auto","source":"agent"},"mode":{"value":"","source":"agent"},"effort":{"value":"","source":"agent"}},"is_joined":true,"is_muted":true}','{"session":{"id":"7a1b3fc6-c1ab-478f-9c6b-52e4a636c818","host":""},"accepted":{"model":{"value":"auto","source":"agent"},"mode":{"value":"","source":"agent"},"effort":{"value":"","source":"agent"}},"missing":[],"has_prompted":true,"interruption":"","credits":0.42,"total_cost":null,"context_percent":12.0}',1.79828415277307343479e+09);
INSERT INTO "conversations" VALUES('discord','1586343453879435282','900000000000000011','{"pins":{"model":{"value":"auto","source":"agent"},"mode":{"value":"","source":"agent"},"effort":{"value":"","source":"agent"}},"is_joined":true,"is_muted":false}','{"session":{"id":"a1583f78-31b5-4b09-af6b-a35ecb692276","host":""},"accepted":{"model":{"value":"auto","source":"agent"},"mode":{"value":"","source":"agent"},"effort":{"value":"","source":"agent"}},"missing":[],"has_prompted":true,"interruption":"","credits":0.42,"total_cost":null,"context_percent":12.0}',1.79828415284045982358e+09);
CREATE TABLE ledger (
    day TEXT NOT NULL,
    person TEXT NOT NULL,
    model TEXT NOT NULL,
    name TEXT NOT NULL,
    credits REAL NOT NULL,
    unmetered_turns REAL NOT NULL,
    PRIMARY KEY (day, person, model)
) WITHOUT ROWID;
INSERT INTO "ledger" VALUES('2026-12-26','900000000000000022','auto','user22',1.26,0.0);
INSERT INTO "ledger" VALUES('2026-12-26','900000000000000022','claude-opus-4.6','user22',0.42,0.0);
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
INSERT INTO "messages" VALUES(1,'discord','1586343453879435282','1586343456224051231','{"id":"1586343456224051231","author":{"id":"900000000000000022","name":"user22","roles":["900000000000000002"],"is_owner":false,"may_control":true},"text":"","origin":"1586343453879435282","sent_at":1798284152.8,"quote":null,"attachments":[]}',1);
INSERT INTO "messages" VALUES(2,'discord','1586343453879435282','1586343456379240481','{"id":"1586343456379240481","author":{"id":"900000000000000022","name":"user22","roles":["900000000000000002"],"is_owner":false,"may_control":true},"text":"[[echo queued]]","origin":"1586343453879435282","sent_at":1798284152.837,"quote":null,"attachments":[]}',0);
CREATE TABLE notes (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);
INSERT INTO "notes" VALUES('cursor:discord-interactions','1798284151.7891672');
INSERT INTO "notes" VALUES('catalog','{"mode":{"choices":[{"id":"kiro_default","name":"kiro_default","description":"","rate":null},{"id":"kiro_planner","name":"kiro_planner","description":"","rate":null},{"id":"yolo","name":"yolo","description":"","rate":null}],"default":"kiro_default"},"model":{"choices":[{"id":"auto","name":"Auto","description":"A model","rate":1.0},{"id":"claude-opus-4.6","name":"Opus 4.6","description":"A model","rate":2.2},{"id":"claude-opus-4.6-1m","name":"claude-opus-4.6-1m","description":"[Internal] Opus with a 1M context window","rate":2.2},{"id":"claude-sonnet-4.6","name":"Sonnet 4.6","description":"A model","rate":1.3},{"id":"claude-sonnet-3.7","name":"claude-sonnet-3.7","description":"[Deprecated] An earlier Sonnet","rate":1.3},{"id":"claude-haiku-4.5","name":"Haiku 4.5","description":"A model","rate":0.4}],"default":"auto"},"effort:auto":{"choices":[],"default":""},"effort:claude-opus-4.6":{"choices":[{"id":"low","name":"low","description":"","rate":null},{"id":"high","name":"high","description":"","rate":null},{"id":"max","name":"max","description":"","rate":null}],"default":""}}');
INSERT INTO "notes" VALUES('cursor:discord','1798284151.7891583');
CREATE TABLE processes (
    mark TEXT NOT NULL,
    pid INTEGER NOT NULL,
    started REAL NOT NULL
);
INSERT INTO "processes" VALUES('5bd7a3416062/838a979bb491490f81e72bc2951dc077',15549,1798284151.13);
INSERT INTO "processes" VALUES('5bd7a3416062/9fd052e2001b4dd2b4d5d4a92f4fbd34',15552,1798284151.27);
INSERT INTO "processes" VALUES('5bd7a3416062/248ce6e47643437e87baa92f6fe494c4',15554,1798284151.67);
INSERT INTO "processes" VALUES('5bd7a3416062/e000e2c9fab5439897224741ce260aa3',15556,1798284151.72);
CREATE TABLE seen_events (
    stream TEXT NOT NULL,
    id TEXT NOT NULL,
    sent_at REAL NOT NULL,
    PRIMARY KEY (stream, id)
) WITHOUT ROWID;
INSERT INTO "seen_events" VALUES('discord','1586343452386263054',1798284151.885);
INSERT INTO "seen_events" VALUES('discord','1586343453644554256',1798284152.185);
INSERT INTO "seen_events" VALUES('discord','1586343453879435282',1798284152.241);
INSERT INTO "seen_events" VALUES('discord','1586343455670403092',1798284152.668);
INSERT INTO "seen_events" VALUES('discord','1586343455859146774',1798284152.713);
INSERT INTO "seen_events" VALUES('discord','1586343455934644249',1798284152.731);
INSERT INTO "seen_events" VALUES('discord','1586343456073056283',1798284152.764);
INSERT INTO "seen_events" VALUES('discord','1586343456165330973',1798284152.786);
INSERT INTO "seen_events" VALUES('discord','1586343456224051231',1798284152.8);
INSERT INTO "seen_events" VALUES('discord','1586343456379240481',1798284152.837);
CREATE INDEX conversations_by_channel ON conversations (transport, channel);
CREATE INDEX conversations_by_activity ON conversations (transport, active_at);
COMMIT;
PRAGMA user_version = 2;
