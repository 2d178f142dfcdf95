"""The outcomes of checks: by the files that they ran on, and by the turn that made those."""

import time

from kirocord.store.database import Database, Statement
from kirocord.store.turns import StoredTurn

_PASSED = "passed"
_KEEP_SECONDS = 90 * 24 * 3600


class StoredChecks:
    """The table of checks. It holds no output."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def saving(self, project: str, files: str, outcome: str) -> Statement:
        """The statement that stores what a check made of some files."""
        return "REPLACE INTO checks VALUES (?, ?, ?, ?)", (project, files, outcome, time.time())

    def crediting(self, turn: StoredTurn, outcome: str, *, failed_before: bool) -> Statement:
        """The statement that gives a turn the outcome for the files that it left."""
        query = "UPDATE turns SET check_outcome = ?, failed_before = ? WHERE id = ?"
        return query, (outcome, failed_before, turn.record.id)

    async def has_failed(self, project: str, files: str) -> bool:
        """Whether these files are known to fail."""
        query = "SELECT 1 FROM checks WHERE project = ? AND files = ? AND outcome != ?"
        return bool(await self._database.read(query, project, files, _PASSED))

    async def expire(self) -> None:
        """Forget the outcomes for files that have not been checked for months."""
        oldest = time.time() - _KEEP_SECONDS
        await self._database.write(("DELETE FROM checks WHERE checked_at < ?", (oldest,)))
