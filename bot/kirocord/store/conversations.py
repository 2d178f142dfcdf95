"""Conversations, their queued messages, and the channels' chosen defaults."""

import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache

from pydantic import TypeAdapter

from kirocord.entities import Message, Place
from kirocord.models.pins import Pins
from kirocord.store.database import Database, Statement
from kirocord.store.events import seen
from kirocord_acp.events import Cost
from kirocord_acp.session import SessionRef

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

    def __init__(self, database: Database) -> None:
        self._database = database
        self._preferences: dict[str, Preferences] = {}
        self._channel_models: dict[str, str] = {}

    async def load(self) -> None:
        self._channel_models = dict(await self._database.read("SELECT * FROM channel_models"))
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

    def channel_model(self, place: Place) -> str:
        return self._channel_models.get(place.channel_key, "")

    async def set_channel_model(self, place: Place, model: str) -> None:
        key, before = place.channel_key, self.channel_model(place)
        # Ahead of the write, for a thread that is opened right behind the command.
        self._channel_models[key] = model
        try:
            await self._database.write(("REPLACE INTO channel_models VALUES (?, ?)", (key, model)))
        except BaseException:
            self._channel_models[key] = before
            raise

    async def state(self, place: Place) -> State:
        query = "SELECT record FROM conversations WHERE transport = ? AND conversation = ?"
        rows = await self._database.read(query, *_key(place))
        return _STATE.validate_json(rows[0][0]) if rows else State()

    async def messages(self, place: Place) -> tuple[list[Message], list[Message]]:
        """Those still queued, and those whose turn had started."""
        query = (
            "SELECT body, is_started FROM messages "
            "WHERE transport = ? AND conversation = ? ORDER BY position"
        )
        queued: list[Message] = []
        started: list[Message] = []
        for body, is_started in await self._database.read(query, *_key(place)):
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
        row = (*_key(place), place.channel, text, _STATE.dump_json(state).decode(), time.time())
        await self._database.write((upsert, row), *also)
        self._preferences[place.key] = _shared_preferences(text)

    async def remove_messages(self, place: Place, messages: Collection[Message]) -> None:
        if messages:
            query = "DELETE FROM messages WHERE transport = ? AND conversation = ? AND id = ?"
            await self._database.write(*((query, (*_key(place), each.id)) for each in messages))
            await self._database.erase_history()

    async def remove(self, place: Place) -> None:
        query = "DELETE FROM conversations WHERE transport = ? AND conversation = ?"
        await self._database.write((query, _key(place)))
        self._preferences.pop(place.key, None)
        await self._database.erase_history()

    async def with_messages(self, transport: str) -> list[Place]:
        return await self._places(
            "SELECT transport, channel, conversation FROM messages "
            "JOIN conversations USING (transport, conversation) WHERE transport = ? "
            "GROUP BY conversation ORDER BY min(position)",
            transport,
        )

    async def find(self, key: str) -> Place | None:
        transport, _, conversation = key.partition(":")
        places = await self._places(
            "SELECT transport, channel, conversation FROM conversations "
            "WHERE transport = ? AND conversation = ?",
            transport,
            conversation,
        )
        return places[0] if places else None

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


def enqueue(place: Place, message: Message) -> list[Statement]:
    """It counts as seen in the same transaction, so no crash can make it run twice."""
    body = _MESSAGE.dump_json(message).decode()
    query = "INSERT INTO messages (transport, conversation, id, body) VALUES (?, ?, ?, ?)"
    return [
        (query, (*_key(place), message.id, body)),
        seen(place.transport, message.id, message.sent_at),
    ]


def mark_started(place: Place, messages: Iterable[Message]) -> list[Statement]:
    """A started turn never runs again from the store, so its text can go at once."""
    query = (
        "UPDATE messages SET is_started = 1, body = ? "
        "WHERE transport = ? AND conversation = ? AND id = ?"
    )
    emptied = (replace(each, text="", quote=None, attachments=()) for each in messages)
    return [(query, (_MESSAGE.dump_json(each).decode(), *_key(place), each.id)) for each in emptied]


def _key(place: Place) -> tuple[str, str]:
    return place.transport, place.conversation
