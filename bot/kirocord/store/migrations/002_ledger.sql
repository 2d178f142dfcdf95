-- Sums, not turns, and keyed by day first: a year of use reads as fast as a day.
CREATE TABLE ledger (
    day TEXT NOT NULL,
    person TEXT NOT NULL,
    model TEXT NOT NULL,
    name TEXT NOT NULL,
    credits REAL NOT NULL,
    unmetered_turns REAL NOT NULL,
    PRIMARY KEY (day, person, model)
) WITHOUT ROWID;
