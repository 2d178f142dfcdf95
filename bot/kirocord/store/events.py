"""How far each stream of incoming events has been read."""

from collections.abc import Mapping

from pydantic import TypeAdapter

from kirocord.store.database import Database, Statement
from kirocord.store.notes import Notes, note
from kirocord.store.serialization import parse_or_default

_CURSOR: TypeAdapter[float | None] = TypeAdapter(float | None)


def seen(stream: str, event_id: str, sent_at: float) -> Statement:
    """The statement that counts an event as handled."""
    return "INSERT OR IGNORE INTO seen_events VALUES (?, ?, ?)", (stream, event_id, sent_at)


class Events:
    """A time before which all is handled, and the ids of what was handled around and after it."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def load(self, stream: str) -> tuple[float | None, dict[str, float]]:
        """A stream's cursor, if it has one, and the times of the handled events by id."""
        cursor = await Notes(self._database).get(f"cursor:{stream}")
        query = "SELECT id, sent_at FROM seen_events WHERE stream = ?"
        return parse_or_default(_CURSOR, cursor or "null", None), dict(
            await self._database.read(query, stream)
        )

    async def save(
        self, stream: str, cursor: float, handled: Mapping[str, float], forget_before: float
    ) -> None:
        """Move a stream's cursor. If the store fails, this is written as soon as it recovers."""
        await self._database.write_or_retry(
            *(seen(stream, *each) for each in handled.items()),
            ("DELETE FROM seen_events WHERE stream = ? AND sent_at < ?", (stream, forget_before)),
            note(f"cursor:{stream}", repr(cursor)),
        )
