"""Every turn: its figures for good, and its text for `keep_days`."""

import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields

from pydantic import TypeAdapter

from kirocord.entities import Message, Place
from kirocord.masking import Secrets
from kirocord.store.database import Database, Statement
from kirocord.store.salvage import salvaged

_DAY = 24 * 3600
_MAX_ANSWER = 1 << 20
_MESSAGES = TypeAdapter(list[Message])
_HERE = "transport = ? AND conversation = ?"


@dataclass(frozen=True, slots=True)
class Figures:
    """What is kept of a turn for good. Its fields are the table's columns."""

    id: str
    transport: str
    conversation: str
    kind: str
    phase: str
    result: str
    started_at: float
    seconds: float
    authors: str
    project: str
    agent: str
    model: str
    session: str
    credits: float | None
    usd: float | None


@dataclass(frozen=True, slots=True)
class Exchange:
    """What was asked and answered in a turn."""

    messages: Sequence[Message]
    answer: str
    model: str


_COLUMNS = [each.name for each in fields(Figures)]
_UPSERT = (
    f"INSERT INTO turns ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))}) "
    f"ON CONFLICT (id) DO UPDATE SET {', '.join(f'{each} = excluded.{each}' for each in _COLUMNS)}"
)


class Turns:
    """Reads them, and makes the statements that a conversation writes them with."""

    def __init__(self, database: Database, secrets: Secrets, keep_days: float) -> None:
        self.keeps_text = keep_days > 0
        self._database, self._secrets, self._keep_seconds = database, secrets, keep_days * _DAY

    def saving(self, figures: Figures, messages: Sequence[Message], answer: str) -> list[Statement]:
        """The statements that store a turn as it is now."""
        if not self.keeps_text:
            return [(_UPSERT, astuple(figures))]
        asked = _MESSAGES.dump_json([each.masked(self._secrets.mask) for each in messages])
        texts = "REPLACE INTO turn_texts SELECT number, ?, ? FROM turns WHERE id = ?"
        return [
            (_UPSERT, astuple(figures)),
            (texts, (asked.decode(), answer[-_MAX_ANSWER:], figures.id)),
        ]

    async def unended(self, place: Place) -> list[str]:
        """The ids of the turns that were still running when the last run stopped."""
        query = f"SELECT id FROM turns WHERE {_HERE} AND phase = 'prompted' ORDER BY number"
        return [turn for (turn,) in await self._database.read(query, *place.row)]

    def interrupting(self, place: Place) -> Statement:
        """The statement that ends those turns."""
        ended = "SET phase = 'ended', result = 'interrupted'"
        return f"UPDATE turns {ended} WHERE {_HERE} AND phase = 'prompted'", place.row

    def forgetting(self, place: Place) -> Statement:
        """The statement that deletes a conversation's text."""
        its_turns = f"SELECT number FROM turns WHERE {_HERE}"
        return (
            f"DELETE FROM turn_texts WHERE turn IN ({its_turns})",
            place.row,
        )

    async def last_number(self) -> int:
        """The number of the latest turn anywhere. Later ones have higher numbers."""
        ((number,),) = await self._database.read("SELECT coalesce(max(number), 0) FROM turns")
        return int(number)

    async def unheard(self, place: Place, session: str, after: int, length: int) -> list[Exchange]:
        """The finished turns that a session knows nothing of, newest first."""
        finished = f"{_HERE} AND result = 'finished'"
        heard = f"SELECT max(number) FROM turns WHERE {finished} AND session = ?"
        query = (
            "SELECT messages, substr(answer, -?), model FROM turns "
            "JOIN turn_texts ON turn = number "
            f"WHERE {finished} AND started_at > ? "
            f"AND number > max(?, coalesce(({heard}), 0)) ORDER BY number DESC LIMIT 100"
        )
        values = (length, *place.row, self._oldest_kept, after, *place.row, session)
        rows = await self._database.read(query, *values)
        return [Exchange(salvaged(_MESSAGES, asked, []), *rest) for asked, *rest in rows]

    async def expire(self) -> None:
        """Delete the text that is past `keep_days`."""
        query = (
            "DELETE FROM turn_texts WHERE turn IN (SELECT turn FROM turn_texts "
            "JOIN turns ON number = turn WHERE started_at < ?)"
        )
        await self._database.write((query, (self._oldest_kept,)))
        await self._database.erase_history()

    @property
    def _oldest_kept(self) -> float:
        return time.time() - self._keep_seconds
