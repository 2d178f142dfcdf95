"""Hands Discord's messages to the router, once each and through the gate."""

import asyncio
import logging
from dataclasses import replace
from functools import partial

import hikari

from kirocord.chat.hub import Hub
from kirocord.chat.ports import Reply
from kirocord.chat.router import Route, Router
from kirocord.entities import Person
from kirocord.transports.cursor import Cursor
from kirocord.transports.discord import reading
from kirocord.transports.discord.archive import Archive
from kirocord.transports.discord.connections import Clock
from kirocord.transports.discord.directory import Channel, Directory
from kirocord.transports.discord.outbound.outlet import DiscordOutlet
from kirocord.transports.discord.outbound.reactions import DiscordReactions
from kirocord.transports.discord.pacer import persist

_log = logging.getLogger(__name__)

# For so long, an edit that adds a mention calls the bot.
_EDITABLE_SECONDS = 600
_UNREADABLE = Reply(
    "I can't read a message that mentions only my role. Mention me myself, or use `/ask`."
)


class DiscordMessages:
    """Hands messages to the router. Call it in their channel's lane, to keep their order."""

    def __init__(
        self,
        hub: Hub,
        router: Router,
        outlet: DiscordOutlet,
        directory: Directory,
        archive: Archive,
        reactions: DiscordReactions,
        cursor: Cursor,
        clock: Clock,
        catch_up_seconds: float,
    ) -> None:
        self._hub = hub
        self._router = router
        self._outlet = outlet
        self._directory = directory
        self._archive = archive
        self._reactions = reactions
        self._cursor = cursor
        self._clock = clock
        self._catch_up_seconds = catch_up_seconds
        self._starting: dict[int, asyncio.Future[None]] = {}

    async def take(
        self, channel: Channel, message: hikari.PartialMessage, *, is_late: bool = False
    ) -> bool:
        """Take one message. Return whether it was for the bot, and is missed."""
        message_id = str(message.id)
        sent_at = message.created_at.timestamp()
        if not self._cursor.claim(message_id, sent_at, has_changed=self._calls_by_edit(message)):
            return False
        await self.until_started(message.channel_id)
        replied_to = message.referenced_message
        request = self._outlet.request_at(replied_to) if replied_to else ""
        line = reading.line_of(message, channel, self._directory, request)
        # A mention of the bot's role comes through even where its text is withheld.
        is_void = reading.is_blank(message) and not (line.mentions_bot and message.role_mention_ids)
        route = None if is_void else self._router.route(channel.place, line)
        try:
            person = route and await self._admit(channel, message)
        except hikari.HTTPError as error:
            _log.error("The author of a message in %s is unknown: %s", channel.place.key, error)
            return self._miss(message_id, route)
        if not (route and person):
            self._cursor.pass_over(message_id)
        elif is_late and (not route.may_run_late or self._age(message) > self._catch_up_seconds):
            return self._miss(message_id, route)
        elif reading.is_blank(message):
            self._outlet.say(channel.place, _UNREADABLE)
            self._cursor.done(message_id)
        else:
            await self._hand_over(channel, message, person, route)
        return False

    async def take_edit(self, channel: Channel, message: hikari.PartialMessage) -> None:
        """Take a message again: it may still wait in a queue, or now mention the bot."""
        if reading.is_blank(message) or not message.author:
            return
        person = self._directory.admit(channel, message.author, message.member or None)
        # A mention in a channel waits in the thread that was opened on it.
        place = channel.place.within(channel.place.conversation or str(message.id))
        await self.until_started(int(place.conversation))
        if person:
            await self._hub.amend(place, self._archive.bare(message, person))
        if self._calls_by_edit(message):
            await self.take(channel, message)

    async def until_started(self, thread: int) -> None:
        """Wait for the mention that opens a thread. Its channel doesn't, but the thread must."""
        if start := self._starting.get(thread):
            await asyncio.wait([start])

    def note_refusal(self, channel: Channel, message: hikari.PartialMessage) -> None:
        """Log a message that the gate has turned away, if it is a mention."""
        if message.author and reading.mentions_bot(message, self._directory):
            who = message.author.id
            where = message.channel_id
            gate = self._directory.gate
            key = gate.key_that_would_admit(channel.gated_channel, is_bot=message.author.is_bot)
            _log.info(
                "Ignored a mention by user %d in channel %d: not allowed. See [discord] %s",
                who,
                where,
                key,
            )
            self._hub.note_refusal(channel.place, str(who))

    def _age(self, message: hikari.PartialMessage) -> float:
        return self._clock.now() - message.created_at.timestamp()

    def _calls_by_edit(self, message: hikari.PartialMessage) -> bool:
        is_fresh = message.edited_timestamp and self._age(message) < _EDITABLE_SECONDS
        return bool(is_fresh) and reading.mentions_bot(message, self._directory)

    async def _admit(self, channel: Channel, message: hikari.PartialMessage) -> Person | None:
        assert message.author
        if message.member:
            person = self._directory.admit(channel, message.author, message.member)
        else:
            lookup = partial(self._directory.admit_fetched, channel, message.author)
            person = await persist(lookup, self._archive.retry_seconds)
        if not person:
            self.note_refusal(channel, message)
        return person

    def _miss(self, message_id: str, route: Route | None) -> bool:
        is_missed = bool(route and route.is_lasting)
        if is_missed:
            self._cursor.done(message_id)
        else:
            self._cursor.pass_over(message_id)
        return is_missed

    async def _hand_over(
        self, channel: Channel, message: hikari.PartialMessage, person: Person, route: Route
    ) -> None:
        taken = self._archive.bare(message, person)
        # What side talk replies to is never quoted, and is worth no lookup.
        if route.is_lasting or message.message_snapshots:
            taken = replace(taken, quotes=await self._archive.quotes_in(channel, message))
        if not route.is_lasting:
            await self._router.take(channel.place, taken, route)
            self._cursor.pass_over(taken.id)
            return
        self._cursor.flush()
        self._reactions.note_new(message.id)
        work = await self._router.take(channel.place, taken, route)
        self._cursor.done_with(work, taken.id)
        if not channel.place.conversation:
            self._starting[message.id] = work
            work.add_done_callback(lambda _: self._starting.pop(message.id))
