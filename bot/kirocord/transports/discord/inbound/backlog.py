"""Reads what was said during a gap in the connection, or in a server's outage."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import hikari

from kirocord.chat.hub import Hub
from kirocord.chat.ports import Outlet, Reply
from kirocord.chat.router import PlaceKind
from kirocord.concurrency import Lanes, Tasks
from kirocord.entities import Place
from kirocord.transports.cursor import Cursor
from kirocord.transports.discord import reading
from kirocord.transports.discord.connections import Clock, id_at
from kirocord.transports.discord.directory import TRANSPORT, Channel, Directory, channel_of
from kirocord.transports.discord.inbound.messages import DiscordMessages
from kirocord.transports.discord.pacer import Pacer, Priority, persist

_log = logging.getLogger(__name__)

MAX_BACKLOG = 1000
# Direct channels and archived threads aren't announced on connect, so each costs a request.
MAX_UNANNOUNCED = 50

# Servers that are up have announced their threads by then.
_ANNOUNCING_SECONDS = 2
_UNREAD = Reply("I may have missed messages here while I was away: I could not read them all.")


class Backlog:
    """Reads the messages that were missed.

    While any are unread, the stored cursor stands still, so a crash loses none. Each channel is
    read in its own lane, ahead of its live messages.
    """

    def __init__(
        self,
        rest: hikari.api.RESTClient,
        hub: Hub,
        outlet: Outlet,
        pacer: Pacer,
        directory: Directory,
        messages: DiscordMessages,
        cursor: Cursor,
        clock: Clock,
        tasks: Tasks,
        retry_seconds: float,
    ) -> None:
        self.lanes = Lanes(tasks)
        self._rest = rest
        self._hub = hub
        self._outlet = outlet
        self._pacer = pacer
        self._directory = directory
        self._messages = messages
        self._cursor = cursor
        self._clock = clock
        self._tasks = tasks
        self._retry_seconds = retry_seconds
        self._awaited_guilds: set[int] = set()
        self._all_arrived = asyncio.Event()
        self._read: set[int] = set()
        self._is_behind = True
        self._gap_ended_at = 0.0
        self._arrived_live: set[int] = set()
        self._catching_up: asyncio.Task[None] | None = None

    def pause(self) -> None:
        """Note that the connection is lost."""
        self._cursor.fell_behind()
        if self._catching_up:
            self._catching_up.cancel()

    def resume(self) -> None:
        """Note that the connection is back, and nothing more was lost."""
        self.pause()
        self._catching_up = self._tasks.spawn(self._finish())

    def expect(self, guilds: Iterable[int]) -> None:
        """Begin on a gap. These servers will each announce their channels."""
        self._is_behind = True
        self._gap_ended_at = self._clock.now()
        self._read.clear()
        self._awaited_guilds.update(guilds)
        self._note_arrivals()
        self.resume()

    def arrive(self, guild: int, channels: Iterable[hikari.GuildChannel]) -> None:
        """Read those of a server's channels that have news."""
        self._gap_ended_at = self._clock.now()
        read_up_to = id_at(self._cursor.position)
        for channel in channels:
            if _last_message_in(channel) > read_up_to:
                self.lanes.run(channel.id, partial(self._catch_up_on, channel.id))
            else:
                self._read.add(channel.id)
        self._awaited_guilds.discard(guild)
        self._note_arrivals()

    def note_live(self, message: int) -> None:
        """Note a message that has come by the Gateway, though history may have it first."""
        if self._is_behind:
            self._arrived_live.add(message)

    async def read_before(self, channel: Channel, message: int | None) -> None:
        """Make way for a live event. Call this in the channel's lane."""
        if self._is_behind:
            await self._read_parent(channel)
            await self._catch_up_on(channel.raw.id, message)

    def _note_arrivals(self) -> None:
        if self._awaited_guilds:
            self._all_arrived.clear()
        else:
            self._all_arrived.set()

    async def _finish(self) -> None:
        if self._is_behind:
            await self._await_guilds(_ANNOUNCING_SECONDS)
            for channel in map(channel_of, await self._hub.latest(TRANSPORT, MAX_UNANNOUNCED)):
                self.lanes.run(channel, partial(self._catch_up_on, channel))
            await self._await_guilds(self._retry_seconds)
            for guild in self._awaited_guilds:
                _log.warning("Server %d stays unavailable, and is no longer waited for", guild)
            self._awaited_guilds.clear()
            await self.lanes.drain()
        self._is_behind = False
        self._read.clear()
        self._arrived_live.clear()
        self._cursor.caught_up()

    async def _await_guilds(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._all_arrived.wait()

    async def _catch_up_on(self, channel_id: int, before: int | None = None) -> None:
        if channel_id in self._read:
            return
        self._read.add(channel_id)
        channel = None
        since = id_at(self._cursor.position)
        try:
            channel = await persist(partial(self._directory.find, channel_id), self._retry_seconds)
            if not self._directory.serves(channel):
                return
            await self._read_parent(channel)
            request = partial(self._history, channel_id, since, before)
            read = partial(self._pacer.send, request, Priority.BACKLOG)
            unread = await persist(read, self._retry_seconds)
        except hikari.NotFoundError:
            await self._hub.delete(Place(TRANSPORT, "", str(channel_id)))
        except hikari.HTTPError as error:
            _log.error("What was said in channel %d during a gap is unread: %s", channel_id, error)
            if channel:
                self._report_unread(channel)
        else:
            await self._take_late(channel, unread)

    async def _read_parent(self, channel: Channel) -> None:
        """Wait for the mention that makes a thread the bot's, if that may be unread still."""
        began_in_gap = id_at(self._cursor.position) < channel.raw.id < id_at(self._gap_ended_at)
        may_be_unread = began_in_gap and channel.kind is PlaceKind.THREAD
        if may_be_unread and not self._hub.preferences(channel.place).is_joined:
            parent = int(channel.place.channel)
            await self.lanes.run(parent, partial(self._catch_up_on, parent))

    async def _history(self, channel: int, since: int, before: int | None) -> list[hikari.Message]:
        newest_first = self._rest.fetch_messages(channel, before=before or hikari.UNDEFINED)
        return list(await newest_first.take_while(lambda each: each.id > since).limit(MAX_BACKLOG))

    async def _take_late(self, channel: Channel, newest_first: list[hikari.Message]) -> None:
        if len(newest_first) == MAX_BACKLOG:
            _log.warning(
                "Only the last %d messages in channel %d are read", MAX_BACKLOG, channel.raw.id
            )
            self._report_unread(channel)
        missed = 0
        for message in reversed(newest_first):
            if reading.author_of(message, self._directory):
                # History also has what was said since the connection came back.
                is_recent = message.created_at.timestamp() > self._gap_ended_at
                is_late = not (is_recent or message.id in self._arrived_live)
                missed += await self._messages.take(channel, message, is_late=is_late)
        if missed:
            self._hub.report_missed(channel.place, missed)

    def _report_unread(self, channel: Channel) -> None:
        """Tell a conversation. Elsewhere, what was said was most likely not for the bot."""
        if channel.place.conversation and self._hub.preferences(channel.place).is_joined:
            self._outlet.say(channel.place, _UNREAD)


def _last_message_in(channel: hikari.GuildChannel) -> int:
    chats = (
        hikari.GuildTextChannel,
        hikari.GuildNewsChannel,
        hikari.GuildThreadChannel,
        hikari.GuildVoiceChannel,
        hikari.GuildStageChannel,
    )
    if isinstance(channel, chats):
        return channel.last_message_id or 0
    return 0
