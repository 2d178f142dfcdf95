"""Single values, by name."""

from kirocord.store.database import Database, Statement


def note(name: str, value: str) -> Statement:
    """The statement that sets a value."""
    return "REPLACE INTO notes VALUES (?, ?)", (name, value)


class Notes:
    """The table of single values. A name that was never set has an empty value."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def get(self, name: str) -> str:
        """Read a value."""
        rows = await self._database.read("SELECT value FROM notes WHERE name = ?", name)
        return rows[0][0] if rows else ""

    async def set(self, name: str, value: str) -> None:
        """Write a value."""
        await self._database.write(note(name, value))
