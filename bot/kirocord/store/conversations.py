"""Conversations, their queued messages, and the channels' chosen defaults."""

import json
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache

from pydantic import TypeAdapter, ValidationError

from kirocord.entities import Message, Person, Place
from kirocord.masking import Secrets
from kirocord.store.database import Database, Statement
from kirocord.store.events import seen
from kirocord.store.serialization import parse_or_default
from kirocord.store.state import Preferences, State
from kirocord_acp.catalog import Setting
from kirocord_acp.session import SessionRef

_PREFERENCES = TypeAdapter(Preferences)
_STATE = TypeAdapter(State)
_MESSAGE = TypeAdapter(Message)

_CHOSEN = TypeAdapter(dict[Setting, str])

_PAGE = 1000
_HERE = "transport = ? AND conversation = ?"
# So that the next turn says that it has a fresh session.
_LOST = State(SessionRef("lost"), is_broken=True, has_prompted=True)


@lru_cache(maxsize=256)
def _shared_preferences(text: str) -> Preferences:
    """Most conversations want the same, so thousands of them cost little more than their keys."""
    return parse_or_default(_PREFERENCES, text, Preferences(is_joined=True))


class Conversations:
    """The tables of conversations and their messages.

    Preferences and channel defaults are also kept in memory, so reading them never waits.
    """

    def __init__(self, database: Database, secrets: Secrets) -> None:
        self._database = database
        self._secrets = secrets
        self._preferences: dict[str, Preferences] = {}
        self._channels: dict[str, Mapping[Setting, str]] = {}

    async def load(self) -> None:
        """Read what is kept in memory."""
        channels = await self._database.read("SELECT * FROM channel_choices")
        self._channels = {key: parse_or_default(_CHOSEN, chosen, {}) for key, chosen in channels}
        query = (
            "SELECT rowid, transport || ':' || conversation, preferences FROM conversations "
            "WHERE rowid > ? ORDER BY rowid LIMIT ?"
        )
        last = 0
        while rows := await self._database.read(query, last, _PAGE):
            self._preferences.update((key, _shared_preferences(text)) for _, key, text in rows)
            last = rows[-1][0]

    def preferences(self, place: Place) -> Preferences | None:
        """What people have asked for in a conversation, if it is stored."""
        return self._preferences.get(place.key)

    def exists(self, place: Place) -> bool:
        """Whether a conversation is stored. That ends when its thread is deleted."""
        return place.key in self._preferences

    def channel_choices(self, place: Place) -> Mapping[Setting, str]:
        """What people have picked for a channel's new threads."""
        return self._channels.get(place.channel_key, {})

    async def set_channel_choices(self, place: Place, chosen: Mapping[Setting, str]) -> None:
        """Replace what people have picked for a channel's new threads."""
        key = place.channel_key
        before = self.channel_choices(place)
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
        query = "REPLACE INTO messages (transport, conversation, id, body) VALUES (?, ?, ?, ?)"
        return [
            (query, (*place.row, message.id, self._body(message))),
            seen(place.transport, message.id, message.sent_at),
        ]

    def requeueing(self, place: Place, message: Message) -> Statement:
        """The statement that has a stored message wait as it is now, in its old position."""
        return _updating(place, message.id, self._body(message), is_started=False)

    def editing(self, place: Place, message: Message) -> Statement:
        """The statement that gives a message its new text, unless a turn has had it."""
        query = f"UPDATE messages SET body = ? WHERE {_HERE} AND id = ? AND NOT is_started"
        return query, (self._body(message), *place.row, message.id)

    def starting(self, place: Place, message: Message) -> Statement:
        """The statement that keeps a message from running again. Its text is now the turn's."""
        return _updating(place, message.id, self._body(message.emptied()), is_started=True)

    def removing(self, place: Place, message: Message) -> Statement:
        """The statement that deletes a message."""
        return f"DELETE FROM messages WHERE {_HERE} AND id = ?", (*place.row, message.id)

    async def state(self, place: Place) -> State:
        """What has happened in a conversation. A damaged record costs it its session."""
        query = f"SELECT record FROM conversations WHERE {_HERE}"
        if not (rows := await self._database.read(query, *place.row)):
            return State()
        try:
            return _STATE.validate_json(rows[0][0])
        except ValidationError:
            rest = parse_or_default(_STATE, rows[0][0], _LOST)
            return replace(rest, session=rest.session or _LOST.session, is_broken=True)

    async def messages(self, place: Place) -> tuple[list[Message], list[Message]]:
        """Those still queued, and those whose turn had started or that can't be read."""
        query = f"SELECT id, body, is_started FROM messages WHERE {_HERE} ORDER BY position"
        queued: list[Message] = []
        started: list[Message] = []
        for message_id, body, is_started in await self._database.read(query, *place.row):
            try:
                messages = started if is_started else queued
                messages.append(_MESSAGE.validate_json(body))
            except ValidationError:
                started.append(Message(message_id, Person("", "", is_bot=True), ""))
        return queued, started

    async def save(
        self, place: Place, preferences: Preferences, state: State, also: Iterable[Statement] = ()
    ) -> None:
        """Store a conversation, in one transaction with further statements."""
        text = _PREFERENCES.dump_json(preferences).decode()
        await self._database.write(_saving(place, text, state), *also)
        self._preferences[place.key] = _shared_preferences(text)

    async def write_or_retry(
        self, place: Place, preferences: Preferences, state: State, also: Iterable[Statement] = ()
    ) -> bool:
        """Do as `save`, but retry in the background on failure. Return whether it is on disk."""
        text = _PREFERENCES.dump_json(preferences).decode()
        self._preferences[place.key] = _shared_preferences(text)
        return await self._database.write_or_retry(_saving(place, text, state), *also)

    async def remove(self, place: Place, *also: Statement) -> None:
        """Delete a conversation, with its messages and its outbox."""
        await self._database.write_or_retry(
            (f"DELETE FROM conversations WHERE {_HERE}", place.row), *also
        )
        self._preferences.pop(place.key, None)
        await self._database.erase_history()

    async def unfinished(self, transport: str) -> list[Place]:
        """The conversations that have work left or a timed switch, oldest first."""
        return await self._places(
            "SELECT transport, channel, conversation FROM ("
            "SELECT transport, conversation, position FROM messages UNION ALL "
            "SELECT transport, conversation, 0 FROM outbox UNION ALL "
            "SELECT transport, conversation, 0 FROM turns WHERE phase = 'prompted' UNION ALL "
            "SELECT transport, conversation, 0 FROM conversations WHERE CASE WHEN "
            "json_valid(preferences) THEN json_extract(preferences, '$.loan.until') > 0 END"
            ") CROSS JOIN conversations USING (transport, conversation) WHERE transport = ? "
            "GROUP BY conversation ORDER BY min(position)",
            transport,
        )

    async def find(self, transport: str, conversation: str) -> Place | None:
        """A stored conversation's place, with its channel."""
        query = f"SELECT transport, channel, conversation FROM conversations WHERE {_HERE}"
        return next(iter(await self._places(query, transport, conversation)), None)

    async def in_channel(self, place: Place) -> list[Place]:
        """The conversations of a place's channel."""
        return await self._places(
            "SELECT transport, channel, conversation FROM conversations "
            "WHERE transport = ? AND channel = ?",
            place.transport,
            place.channel,
        )

    async def recent(self, channel: Place, count: int) -> dict[Place, float]:
        """A channel's most recently active conversations, each with when that was."""
        query = (
            "SELECT conversation, active_at FROM conversations "
            "WHERE transport = ? AND channel = ? ORDER BY active_at DESC LIMIT ?"
        )
        rows = await self._database.read(query, channel.transport, channel.channel, count)
        return {channel.within(conversation): at for conversation, at in rows}

    async def with_session(self, session_id: str) -> list[Place]:
        """The conversations that have this session."""
        return await self._places(
            "SELECT transport, channel, conversation FROM conversations "
            "WHERE CASE WHEN json_valid(record) THEN json_extract(record, '$.session.id') = ? END",
            session_id,
        )

    async def latest(self, transport: str, count: int) -> list[Place]:
        """A transport's most recently active conversations."""
        return await self._places(
            "SELECT transport, channel, conversation FROM conversations "
            "WHERE transport = ? ORDER BY active_at DESC LIMIT ?",
            transport,
            count,
        )

    def _body(self, message: Message) -> str:
        return _MESSAGE.dump_json(message.masked(self._secrets.mask)).decode()

    async def _places(self, query: str, *values: object) -> list[Place]:
        return [Place(*row) for row in await self._database.read(query, *values)]


def _saving(place: Place, preferences: str, state: State) -> Statement:
    upsert = (
        "INSERT INTO conversations VALUES (?, ?, ?, ?, ?, ?) "
        "ON CONFLICT (transport, conversation) DO UPDATE SET active_at = excluded.active_at, "
        "preferences = excluded.preferences, record = excluded.record"
    )
    record = _STATE.dump_json(state).decode()
    return upsert, (*place.row, place.channel, preferences, record, time.time())


def _updating(place: Place, message_id: str, body: str, *, is_started: bool) -> Statement:
    query = f"UPDATE messages SET is_started = ?, body = ? WHERE {_HERE} AND id = ?"
    return query, (is_started, body, *place.row, message_id)
