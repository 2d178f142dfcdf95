-- What is counted for an agent that reports neither credits nor money.
ALTER TABLE ledger ADD COLUMN tokens REAL NOT NULL DEFAULT 0;
ALTER TABLE turns ADD COLUMN tokens REAL;

-- The agent's own name for the model that answered, where that is none of its catalog's ids.
ALTER TABLE turns ADD COLUMN real_model TEXT NOT NULL DEFAULT '';
