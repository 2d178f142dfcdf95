"""How far each stream of incoming events has been read."""

from collections.abc import Mapping

from kirocord.store.database import Database, Statement
from kirocord.store.notes import Notes, note


def seen(stream: str, event_id: str, sent_at: float) -> Statement:
    return "INSERT OR IGNORE INTO seen_events VALUES (?, ?, ?)", (stream, event_id, sent_at)


class Events:
    """A time before which all is handled, and the ids of what was handled around and after it."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def load(self, stream: str) -> tuple[float | None, dict[str, float]]:
        cursor = await Notes(self._database).get(f"cursor:{stream}")
        query = "SELECT id, sent_at FROM seen_events WHERE stream = ?"
        return float(cursor) if cursor else None, dict(await self._database.read(query, stream))

    async def save(
        self, stream: str, cursor: float, handled: Mapping[str, float], forget_before: float
    ) -> None:
        await self._database.write(
            *(seen(stream, *each) for each in handled.items()),
            ("DELETE FROM seen_events WHERE stream = ? AND sent_at < ?", (stream, forget_before)),
            note(f"cursor:{stream}", repr(cursor)),
        )
