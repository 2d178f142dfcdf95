"""Hands Discord's messages to the router, once each and through the gate."""

import asyncio
import logging
import time

import hikari

from kirocord.chat.router import Route, Router
from kirocord.entities import Person
from kirocord.transports.cursor import Cursor
from kirocord.transports.discord import reading
from kirocord.transports.discord.directory import Channel, Directory

_log = logging.getLogger(__name__)


class Messages:
    """Takes messages. Call it in the lane of their channel, which is what keeps their order."""

    def __init__(
        self, router: Router, directory: Directory, cursor: Cursor, catch_up_seconds: float
    ) -> None:
        self._router, self._directory, self._cursor = router, directory, cursor
        self._catch_up_seconds = catch_up_seconds
        self._starting: dict[int, asyncio.Task[None]] = {}

    async def take(self, channel: Channel, message: hikari.Message, *, is_late: bool) -> bool:
        """Take one message. Return whether it was for the bot, but is too late to be run."""
        if not self._cursor.claim(str(message.id), message.created_at.timestamp()):
            return False
        await self.until_started(message.channel_id)
        line = reading.line_of(message, channel, self._directory)
        route = self._router.route(channel.place, line)
        person = route and await self._admit(channel, message)
        is_missed = bool(route and person and is_late and self._is_stale(message, route))
        if not (route and person) or is_missed:
            self._cursor.done(str(message.id))
            return is_missed
        for_chat = reading.for_chat(message, person, self._directory)
        work = await self._router.take(channel.place, for_chat, route)
        self._cursor.done_with(work, for_chat.id)
        if not channel.place.conversation:
            self._starting[message.id] = work
            work.add_done_callback(lambda _: self._starting.pop(message.id))
        return False

    async def until_started(self, thread: int) -> None:
        """Wait for the mention that opens a thread. Its channel doesn't, but the thread must."""
        if start := self._starting.get(thread):
            await asyncio.wait([start])

    def log_refusal(self, message: hikari.Message) -> None:
        """Log a mention that the gate has turned away."""
        if reading.mentions_bot(message, self._directory):
            who, where = message.author.id, message.channel_id
            _log.info("Ignored a mention by user %d in channel %d: not allowed", who, where)

    async def _admit(self, channel: Channel, message: hikari.Message) -> Person | None:
        if message.member:
            person = self._directory.admit(channel, message.author, message.member)
        else:
            person = await self._directory.admit_fetched(channel, message.author)
        if not person:
            self.log_refusal(message)
        return person

    def _is_stale(self, message: hikari.Message, route: Route) -> bool:
        age = time.time() - message.created_at.timestamp()
        return not route.may_run_late or age > self._catch_up_seconds
