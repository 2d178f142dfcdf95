-- The footprint is JSON. A turn may have changed files if it did, or if its end wasn't checkpointed.
ALTER TABLE turns ADD COLUMN footprint TEXT NOT NULL DEFAULT '';
ALTER TABLE turns ADD COLUMN may_have_changed INTEGER NOT NULL DEFAULT 0;
-- Empty, 'undone' or 'retried'.
ALTER TABLE turns ADD COLUMN fate TEXT NOT NULL DEFAULT '';
ALTER TABLE turn_texts ADD COLUMN log TEXT NOT NULL DEFAULT '';

CREATE INDEX turns_by_project ON turns (project, started_at);
DROP INDEX conversations_by_channel;
CREATE INDEX conversations_by_channel ON conversations (transport, channel, active_at);
