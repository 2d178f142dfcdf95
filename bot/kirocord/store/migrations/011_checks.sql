-- What the project's check made of the files that a turn left: 'passed', 'failed' or 'timed_out'.
ALTER TABLE turns ADD COLUMN check_outcome TEXT NOT NULL DEFAULT '';
-- The files were known to fail before the turn.
ALTER TABLE turns ADD COLUMN failed_before INTEGER NOT NULL DEFAULT 0;

-- The latest outcome for some files, which are named by their git tree.
CREATE TABLE checks (
    project TEXT NOT NULL,
    files TEXT NOT NULL,
    outcome TEXT NOT NULL,
    checked_at REAL NOT NULL,
    PRIMARY KEY (project, files)
) WITHOUT ROWID;
