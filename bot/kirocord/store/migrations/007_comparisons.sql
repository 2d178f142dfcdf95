-- The body is JSON. A row outlives its thread, as a turn's figures do.
CREATE TABLE comparisons (
    id TEXT PRIMARY KEY,
    transport TEXT NOT NULL,
    conversation TEXT NOT NULL,
    project TEXT NOT NULL,
    phase TEXT NOT NULL,
    started_at REAL NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX comparisons_by_project ON comparisons (project, started_at);
CREATE INDEX comparisons_by_phase ON comparisons (transport, phase);
