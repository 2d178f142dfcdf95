"""Conversations, their queued messages, and the channels' chosen defaults."""

import json
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

from pydantic import TypeAdapter

from kirocord.entities import Message, Person, Place
from kirocord.masking import Secrets
from kirocord.models.pins import Pins
from kirocord.store.database import Database, Statement
from kirocord.store.events import seen
from kirocord_acp.catalog import Setting
from kirocord_acp.events import Cost
from kirocord_acp.session import SessionRef
from kirocord_acp.transports.base import DEFAULT_PROJECT

# Both of these are stored as JSON, so they may only gain fields, with defaults.


@dataclass(frozen=True, slots=True)
class Preferences:
    """What people have asked for. It is small, and always in memory."""

    pins: Pins = field(default_factory=dict)
    is_joined: bool = False
    is_muted: bool = False


@dataclass(frozen=True, slots=True)
class State:
    """What has happened so far."""

    session: SessionRef | None = None
    # The key of that session's agent, and its project.
    session_of: tuple[str, str] = ("", DEFAULT_PROJECT)
    # How its last turn failed, if that may be the session's fault, and whether it is past saving.
    last_failure: str = ""
    is_broken: bool = False
    # Who and what the last turn was, for what the agent spends or does after it.
    last_authors: tuple[Person, ...] = ()
    last_model: str = ""
    # The name of its worktree in each project that has given it one.
    worktrees: Mapping[str, str] = field(default_factory=dict)
    # The number of the last turn that no recap may reach.
    recap_after: int = 0
    # The pins that the agent last agreed to, to go back to when it refuses a new one.
    accepted: Pins = field(default_factory=dict)
    # Wanted ids that the catalog lacked at the last turn, so that this is said only once.
    missing: tuple[str, ...] = ()
    has_prompted: bool = False
    # What the next prompt must tell the agent about the one before.
    interruption: str = ""
    credits: float | None = None
    total_cost: Cost | None = None
    context_percent: float | None = None


_PREFERENCES = TypeAdapter(Preferences)
_STATE = TypeAdapter(State)
_MESSAGE = TypeAdapter(Message)

_PAGE = 1000


@lru_cache(maxsize=256)
def _shared_preferences(text: str) -> Preferences:
    """Most conversations want the same, so thousands of them cost little more than their keys."""
    return _PREFERENCES.validate_json(text)


class Conversations:
    """Preferences and channel defaults are also kept in memory, so reading them never waits."""

    def __init__(self, database: Database, secrets: Secrets) -> None:
        self._database, self._secrets = database, secrets
        self._preferences: dict[str, Preferences] = {}
        self._channels: dict[str, Mapping[Setting, str]] = {}

    async def load(self) -> None:
        channels = await self._database.read("SELECT * FROM channel_choices")
        self._channels = {key: json.loads(chosen) for key, chosen in channels}
        query = (
            "SELECT rowid, transport || ':' || conversation, preferences FROM conversations "
            "WHERE rowid > ? ORDER BY rowid LIMIT ?"
        )
        last = 0
        while rows := await self._database.read(query, last, _PAGE):
            self._preferences.update((key, _shared_preferences(text)) for _, key, text in rows)
            last = rows[-1][0]

    def preferences(self, place: Place) -> Preferences | None:
        return self._preferences.get(place.key)

    def channel_choices(self, place: Place) -> Mapping[Setting, str]:
        """What people have picked for a channel's new threads."""
        return self._channels.get(place.channel_key, {})

    async def set_channel_choices(self, place: Place, chosen: Mapping[Setting, str]) -> None:
        """Replace what people have picked for a channel's new threads."""
        key, before = place.channel_key, self.channel_choices(place)
        # Ahead of the write, for a thread that is opened right behind the command.
        self._channels[key] = chosen
        try:
            row = key, json.dumps(chosen)
            await self._database.write(("REPLACE INTO channel_choices VALUES (?, ?)", row))
        except BaseException:
            self._channels[key] = before
            raise

    def queueing(self, place: Place, message: Message) -> list[Statement]:
        """The statements that queue a message, and count it as seen so that it can't run twice."""
        body = _MESSAGE.dump_json(message.masked(self._secrets.mask)).decode()
        query = "INSERT INTO messages (transport, conversation, id, body) VALUES (?, ?, ?, ?)"
        return [
            (query, (*place.row, message.id, body)),
            seen(place.transport, message.id, message.sent_at),
        ]

    async def state(self, place: Place) -> State:
        query = "SELECT record FROM conversations WHERE transport = ? AND conversation = ?"
        rows = await self._database.read(query, *place.row)
        return _STATE.validate_json(rows[0][0]) if rows else State()

    async def messages(self, place: Place) -> tuple[list[Message], list[Message]]:
        """Those still queued, and those whose turn had started."""
        query = (
            "SELECT body, is_started FROM messages "
            "WHERE transport = ? AND conversation = ? ORDER BY position"
        )
        queued: list[Message] = []
        started: list[Message] = []
        for body, is_started in await self._database.read(query, *place.row):
            (started if is_started else queued).append(_MESSAGE.validate_json(body))
        return queued, started

    async def save(
        self, place: Place, preferences: Preferences, state: State, also: Iterable[Statement] = ()
    ) -> None:
        text = _PREFERENCES.dump_json(preferences).decode()
        upsert = (
            "INSERT INTO conversations VALUES (?, ?, ?, ?, ?, ?) "
            "ON CONFLICT (transport, conversation) DO UPDATE SET active_at = excluded.active_at, "
            "preferences = excluded.preferences, record = excluded.record"
        )
        row = (*place.row, place.channel, text, _STATE.dump_json(state).decode(), time.time())
        await self._database.write((upsert, row), *also)
        self._preferences[place.key] = _shared_preferences(text)

    async def remove_messages(self, place: Place, messages: Collection[Message]) -> None:
        if messages:
            query = "DELETE FROM messages WHERE transport = ? AND conversation = ? AND id = ?"
            await self._database.write(*((query, (*place.row, each.id)) for each in messages))
            await self._database.erase_history()

    async def remove(self, place: Place, *also: Statement) -> None:
        query = "DELETE FROM conversations WHERE transport = ? AND conversation = ?"
        await self._database.write((query, place.row), *also)
        self._preferences.pop(place.key, None)
        await self._database.erase_history()

    async def with_messages(self, transport: str) -> list[Place]:
        return await self._places(
            "SELECT transport, channel, conversation FROM messages "
            "JOIN conversations USING (transport, conversation) WHERE transport = ? "
            "GROUP BY conversation ORDER BY min(position)",
            transport,
        )

    async def in_channel(self, place: Place) -> list[Place]:
        return await self._places(
            "SELECT transport, channel, conversation FROM conversations "
            "WHERE transport = ? AND channel = ?",
            place.transport,
            place.channel,
        )

    async def latest(self, transport: str, count: int) -> list[Place]:
        return await self._places(
            "SELECT transport, channel, conversation FROM conversations "
            "WHERE transport = ? ORDER BY active_at DESC LIMIT ?",
            transport,
            count,
        )

    async def _places(self, query: str, *values: object) -> list[Place]:
        return [Place(*row) for row in await self._database.read(query, *values)]


def mark_started(place: Place, messages: Iterable[Message]) -> list[Statement]:
    """The statements that keep messages from running again. Their text is now the turn's."""
    query = (
        "UPDATE messages SET is_started = 1, body = ? "
        "WHERE transport = ? AND conversation = ? AND id = ?"
    )
    emptied = (replace(each, text="", quotes=(), attachments=()) for each in messages)
    return [(query, (_MESSAGE.dump_json(each).decode(), *place.row, each.id)) for each in emptied]
