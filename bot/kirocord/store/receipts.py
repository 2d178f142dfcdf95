"""What a transport has posted for each keyed reply, so that a restart can go on from there."""

from kirocord.store.database import Database, Statement

_STARTS_SO = "key >= ?1 AND key < ?1 || x'ff'"


def dropping_receipts(prefix: str) -> Statement:
    """The statement that deletes the receipts whose keys start so."""
    return f"DELETE FROM receipts WHERE {_STARTS_SO}", (prefix,)


class Receipts:
    """The table of what was posted for each reply: a transport's ids, and no text."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def note(self, key: str, receipt: str) -> None:
        """Replace a reply's receipt, now or as soon as the store recovers."""
        await self._database.write_or_retry(("REPLACE INTO receipts VALUES (?, ?)", (key, receipt)))

    async def starting(self, prefix: str) -> dict[str, str]:
        """The receipts whose keys start so, by key."""
        return dict(await self._database.read(f"SELECT * FROM receipts WHERE {_STARTS_SO}", prefix))
