"""Listens to the Gateway, and passes on what happens in each channel in the order that it did."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import hikari

from kirocord.chat.hub import Hub
from kirocord.entities import Place
from kirocord.transports.discord import reading
from kirocord.transports.discord.connections import Connections
from kirocord.transports.discord.directory import TRANSPORT, Channel, Directory, channel_of
from kirocord.transports.discord.inbound.backlog import Backlog
from kirocord.transports.discord.inbound.messages import DiscordMessages
from kirocord.transports.discord.pacer import persist

_log = logging.getLogger(__name__)


class Intake:
    """The Gateway's listeners. Each puts its work in a channel's lane before it first waits."""

    def __init__(
        self,
        hub: Hub,
        directory: Directory,
        messages: DiscordMessages,
        backlog: Backlog,
        connections: Connections,
        retry_seconds: float,
    ) -> None:
        self._hub = hub
        self._directory = directory
        self._messages = messages
        self._backlog = backlog
        self._lanes = backlog.lanes
        self._connections = connections
        self._retry_seconds = retry_seconds
        self._is_open = True

    def listen(self, bot: hikari.GatewayBot) -> None:
        """Subscribe to the events."""
        bot.subscribe(hikari.MessageCreateEvent, self._on_message)
        bot.subscribe(hikari.MessageUpdateEvent, self._on_edit)
        bot.subscribe(hikari.MessageDeleteEvent, self._on_message_deleted)
        bot.subscribe(hikari.GuildBulkMessageDeleteEvent, self._on_message_deleted)
        bot.subscribe(hikari.GuildThreadDeleteEvent, self._on_channel_deleted)
        bot.subscribe(hikari.GuildChannelDeleteEvent, self._on_channel_deleted)
        bot.subscribe(hikari.TypingEvent, self._on_typing)
        bot.subscribe(hikari.ShardStateEvent, self._on_connection)
        bot.subscribe(hikari.GuildVisibilityEvent, self._on_guild)

    def stop(self) -> None:
        """Take no more. What comes from now on is picked up at the next start."""
        self._is_open = False
        self._backlog.pause()

    async def _on_message(self, event: hikari.MessageCreateEvent) -> None:
        self._queue(event.message, self._take)

    async def _on_edit(self, event: hikari.MessageUpdateEvent) -> None:
        # It also comes for link previews, and for a thread that is opened on the message.
        if event.message.edited_timestamp:
            self._queue(event.message, self._messages.take_edit)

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

    async def _on_typing(self, event: hikari.TypingEvent) -> None:
        member = event.member if isinstance(event, hikari.GuildTypingEvent) else None
        if not self._is_open or (member and member.is_bot):
            return
        with suppress(hikari.HTTPError):
            channel = await self._directory.find(event.channel_id)
            if member:
                person = self._directory.admit(channel, member.user, member)
            else:
                person = self._directory.gate.admit(str(event.user_id), "", None)
            if person:
                if channel.place.conversation:
                    self._hub.warm(channel.place)
                await self._connections.warm()

    async def _on_connection(self, event: hikari.ShardStateEvent) -> None:
        match event:
            case hikari.ShardDisconnectedEvent():
                self._backlog.pause()
            case hikari.ShardResumedEvent() if self._is_open:
                self._backlog.resume()
            case hikari.ShardReadyEvent() if self._is_open:
                self._backlog.expect(event.unavailable_guilds)

    async def _on_guild(self, event: hikari.GuildVisibilityEvent) -> None:
        match event:
            case _ if not self._is_open:
                pass
            case hikari.GuildUnavailableEvent():
                self._backlog.expect([event.guild_id])
            case hikari.GuildAvailableEvent():
                channels = [*event.channels.values(), *event.threads.values()]
                self._backlog.arrive(event.guild_id, channels)
            case _:
                self._backlog.arrive(event.guild_id, ())

    def _queue(
        self,
        message: hikari.PartialMessage,
        take: Callable[[Channel, hikari.PartialMessage], Awaitable[None]],
    ) -> None:
        async def job() -> None:
            try:
                find = partial(self._directory.find, message.channel_id)
                channel = await persist(find, self._retry_seconds)
            except hikari.HTTPError as error:
                _log.error("A message in channel %d was not taken: %s", message.channel_id, error)
                return
            if self._directory.serves(channel):
                await self._backlog.read_before(channel, message.id if is_new else None)
                await take(channel, message)
            elif is_new:
                self._messages.note_refusal(channel, message)

        if self._is_open and reading.author_of(message, self._directory):
            if is_new := not message.edited_timestamp:
                self._backlog.note_live(message.id)
            self._lanes.run(message.channel_id, job)

    async def _take(self, channel: Channel, message: hikari.PartialMessage) -> None:
        if await self._messages.take(channel, message):
            self._hub.report_missed(channel.place, 1)

    async def _withdraw(self, channel_id: int, message_id: int) -> None:
        await self._messages.until_started(channel_id)
        await self._hub.withdraw(Place(TRANSPORT, "", str(channel_id)), str(message_id))
