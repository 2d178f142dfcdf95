"""Feeds each channel's messages in order: first those sent during a gap, then the live ones."""

import asyncio
import logging
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import partial

import hikari

from kirocord.chat.hub import Hub
from kirocord.chat.router import Kind
from kirocord.concurrency import Lanes, Tasks
from kirocord.entities import Place
from kirocord.transports.cursor import Cursor
from kirocord.transports.discord import reading
from kirocord.transports.discord.directory import TRANSPORT, Channel, Directory, channel_of
from kirocord.transports.discord.inbound.messages import Messages
from kirocord.transports.discord.pacer import Pacer

_log = logging.getLogger(__name__)

MAX_BACKLOG = 1000
# Direct channels and archived threads aren't announced on connect, so each costs a request.
MAX_UNANNOUNCED = 50


class Intake:
    """While anything is unread, the stored cursor stands still, so a crash loses none of it."""

    def __init__(
        self,
        bot: hikari.GatewayBot,
        hub: Hub,
        pacer: Pacer,
        directory: Directory,
        messages: Messages,
        cursor: Cursor,
        tasks: Tasks,
    ) -> None:
        self._bot, self._hub, self._pacer, self._directory = bot, hub, pacer, directory
        self._messages, self._cursor, self._tasks = messages, cursor, tasks
        self._lanes = Lanes(tasks)
        self._awaited_guilds: set[int] = set()
        self._read: set[int] = set()
        self._is_behind = True
        self._gap_ended_at = 0.0
        self._arrived_live: set[int] = set()
        self._catching_up: asyncio.Task[None] | None = None
        self._is_open = True

    def listen(self) -> None:
        subscribe = self._bot.subscribe
        subscribe(hikari.MessageCreateEvent, self._on_message)
        subscribe(hikari.MessageDeleteEvent, self._on_message_deleted)
        subscribe(hikari.GuildBulkMessageDeleteEvent, self._on_message_deleted)
        subscribe(hikari.GuildThreadDeleteEvent, self._on_channel_deleted)
        subscribe(hikari.GuildChannelDeleteEvent, self._on_channel_deleted)
        subscribe(hikari.ShardStateEvent, self._on_connection)
        subscribe(hikari.GuildVisibilityEvent, self._on_guild)

    def stop(self) -> None:
        """What comes from now on is picked up at the next start."""
        self._is_open = False
        self._pause()

    async def _on_message(self, event: hikari.MessageCreateEvent) -> None:
        if self._is_open and reading.is_from_a_person(event.message):
            if self._is_behind:
                self._arrived_live.add(event.message_id)
            self._lanes.run(event.channel_id, partial(self._take_live, event.message))

    async def _on_message_deleted(
        self, event: hikari.MessageDeleteEvent | hikari.GuildBulkMessageDeleteEvent
    ) -> None:
        if isinstance(event, hikari.MessageDeleteEvent):
            ids = {event.message_id}
        else:
            ids = set(event.message_ids)
        for message_id in ids:
            # A thread's first message is in the parent channel, and has the thread's id.
            for channel in (event.channel_id, message_id):
                self._lanes.run(event.channel_id, partial(self._withdraw, channel, message_id))

    async def _on_channel_deleted(
        self, event: hikari.GuildThreadDeleteEvent | hikari.GuildChannelDeleteEvent
    ) -> None:
        if isinstance(event, hikari.GuildThreadDeleteEvent):
            places = [Place(TRANSPORT, str(event.parent_id), str(event.thread_id))]
        else:
            channel = Place(TRANSPORT, str(event.channel_id))
            places = await self._hub.conversations_in(channel)
        for place in places:
            self._lanes.run(channel_of(place), partial(self._hub.delete, place))

    async def _on_connection(self, event: hikari.ShardStateEvent) -> None:
        match event:
            case hikari.ShardDisconnectedEvent():
                self._pause()
            case hikari.ShardResumedEvent():
                self._catch_up()
            case hikari.ShardReadyEvent():
                self._expect(event.unavailable_guilds)

    async def _on_guild(self, event: hikari.GuildVisibilityEvent) -> None:
        if isinstance(event, hikari.GuildUnavailableEvent):
            self._expect([event.guild_id])
            return
        if isinstance(event, hikari.GuildAvailableEvent):
            for channel in (*event.channels.values(), *event.threads.values()):
                if not self._has_news(channel):
                    self._read.add(channel.id)
                elif self._is_open:
                    self._lanes.run(channel.id, partial(self._read_backlog, channel.id))
        if event.guild_id in self._awaited_guilds:
            self._awaited_guilds.remove(event.guild_id)
            self._catch_up()

    def _has_news(self, channel: hikari.GuildChannel) -> bool:
        chats = (hikari.GuildTextChannel, hikari.GuildNewsChannel, hikari.GuildThreadChannel)
        last = channel.last_message_id if isinstance(channel, chats) else None
        return bool(last and last > self._read_up_to)

    @property
    def _read_up_to(self) -> hikari.Snowflake:
        return hikari.Snowflake.from_datetime(datetime.fromtimestamp(self._cursor.position, UTC))

    def _pause(self) -> None:
        self._cursor.fell_behind()
        if self._catching_up:
            self._catching_up.cancel()

    def _expect(self, guilds: Iterable[int]) -> None:
        self._pause()
        self._is_behind, self._gap_ended_at = True, time.time()
        self._read.clear()
        self._awaited_guilds.update(guilds)
        self._catch_up()

    def _catch_up(self) -> None:
        async def finish() -> None:
            if self._is_behind:
                latest = await self._hub.latest(TRANSPORT, MAX_UNANNOUNCED)
                for channel in map(channel_of, latest):
                    self._lanes.run(channel, partial(self._read_backlog, channel))
                await self._lanes.drain()
            self._is_behind = False
            self._read.clear()
            self._arrived_live.clear()
            self._cursor.caught_up()

        if self._is_open and not self._awaited_guilds:
            self._catching_up = self._tasks.spawn(finish())

    async def _take_live(self, message: hikari.Message) -> None:
        try:
            channel = await self._directory.find(message.channel_id)
        except hikari.HTTPError as error:
            _log.error("A message in channel %d was not taken: %s", message.channel_id, error)
            return
        if not self._directory.serves(channel):
            self._messages.log_refusal(message)
            return
        if self._is_behind:
            await self._read_parent(channel)
            await self._read_backlog(message.channel_id, before=message.id)
        await self._messages.take(channel, message, is_late=False)

    async def _withdraw(self, channel_id: int, message_id: int) -> None:
        await self._messages.until_started(channel_id)
        await self._hub.withdraw(Place(TRANSPORT, "", str(channel_id)), str(message_id))

    async def _read_backlog(self, channel_id: int, before: int | None = None) -> None:
        if channel_id in self._read:
            return
        self._read.add(channel_id)
        try:
            if self._directory.serves(channel := await self._directory.find(channel_id)):
                await self._read_parent(channel)
                await self._take_late(channel, await self._history(channel_id, before))
        except hikari.NotFoundError:
            await self._hub.delete(Place(TRANSPORT, "", str(channel_id)))
        except hikari.HTTPError as error:
            _log.warning(
                "What was said in channel %d while offline is unread: %s", channel_id, error
            )

    async def _read_parent(self, channel: Channel) -> None:
        """The mention that makes a thread the bot's may be unread still."""
        if channel.kind is Kind.THREAD:
            parent = int(channel.place.channel)
            await self._lanes.run(parent, partial(self._read_backlog, parent))

    async def _history(self, channel_id: int, before: int | None) -> list[hikari.Message]:
        async def fetch() -> list[hikari.Message]:
            newest_first = self._bot.rest.fetch_messages(
                channel_id, before=before or hikari.UNDEFINED
            )
            unread = newest_first.take_while(lambda each: each.id > cursor).limit(MAX_BACKLOG)
            return list(await unread)[::-1]

        cursor = self._read_up_to
        return await self._pacer.send(fetch)

    async def _take_late(self, channel: Channel, backlog: list[hikari.Message]) -> None:
        missed = 0
        for message in filter(reading.is_from_a_person, backlog):
            # History also has what was said since the connection came back.
            is_recent = message.created_at.timestamp() > self._gap_ended_at
            is_late = not (is_recent or message.id in self._arrived_live)
            missed += await self._messages.take(channel, message, is_late=is_late)
        if missed:
            self._hub.report_missed(channel.place, missed)
