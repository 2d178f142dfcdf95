"""Decides what a message is to the bot: a command, a prompt, or none of its business."""

import asyncio
import logging
import time
from dataclasses import dataclass, field

import hikari

from kirocord.chat.commands import COMMANDS, Call
from kirocord.chat.hub import Hub
from kirocord.chat.outlet import Outlet
from kirocord.chat.parsing import Invocation, Words, parse
from kirocord.chat.wording import commands as words
from kirocord.concurrency import Tasks
from kirocord.entities import Message, Person, Place
from kirocord.transports.cursor import Cursor
from kirocord.transports.discord.directory import Directory, Kind, Room
from kirocord.transports.discord.inbound import reading
from kirocord.transports.discord.inbound.threads import NoThreadError, Threads

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Messages:
    """Call it in the lane of the message's channel, which is what keeps their order."""

    hub: Hub
    outlet: Outlet
    directory: Directory
    threads: Threads
    cursor: Cursor
    tasks: Tasks
    _starting: dict[int, asyncio.Task[None]] = field(default_factory=dict)

    async def handle(self, room: Room, message: hikari.Message, *, is_late: bool = False) -> bool:
        """Return whether it was for the bot, but is too late to be run."""
        if not self.cursor.claim(str(message.id), message.created_at.timestamp()):
            return False
        await self.until_started(message.channel_id)
        request = self._request_in(room, message)
        person = request and await self._admit(room, message)
        is_missed = bool(person and is_late and self._is_stale(message, request))
        if request and person and not is_missed:
            if isinstance(request, Invocation):
                await self._command(room, person, request)
            else:
                prompt = reading.for_chat(message, person, request.text, self.directory)
                if not room.place.conversation:
                    start = self.tasks.spawn(self._start_thread(room, prompt))
                    self._starting[message.id] = start
                    start.add_done_callback(lambda _: self._starting.pop(message.id))
                    return False
                await self.hub.submit(room.place, prompt)
        self.cursor.done(str(message.id))
        return is_missed

    async def until_started(self, thread: int) -> None:
        """A channel doesn't wait for the thread that a mention opens, but that thread must."""
        if start := self._starting.get(thread):
            await asyncio.wait([start])

    def _request_in(self, room: Room, message: hikari.Message) -> Invocation | Words | None:
        request = parse(reading.text_of(message, self.directory), self.outlet.prefix, COMMANDS)
        if reading.mentions_bot(message, self.directory):
            return request
        preferences = self.hub.services.chooser.preferences(room.place)
        if room.kind is Kind.THREAD and not preferences.is_joined:
            return None
        if isinstance(request, Invocation) or request.is_asked:
            return request
        is_for_others = reading.is_side_talk(message, self.directory)
        if room.kind is Kind.CHANNEL or preferences.is_muted or is_for_others:
            return None
        return request if request.text or message.attachments else None

    async def _admit(self, room: Room, message: hikari.Message) -> Person | None:
        if message.member:
            person = self.directory.admit(room, message.author, message.member)
        else:
            person = await self.directory.admit_fetched(room, message.author)
        if not person:
            self.log_refusal(message)
        return person

    def log_refusal(self, message: hikari.Message) -> None:
        if reading.mentions_bot(message, self.directory):
            who, where = message.author.id, message.channel_id
            _log.info("Ignored a mention by user %d in channel %d: not allowed", who, where)

    def _is_stale(self, message: hikari.Message, request: Invocation | Words | None) -> bool:
        oldest = time.time() - self.hub.services.config.discord.catch_up_minutes * 60
        return isinstance(request, Invocation) or message.created_at.timestamp() < oldest

    async def _command(self, room: Room, person: Person, invocation: Invocation) -> None:
        async def answer() -> None:
            call = Call(self.hub, room.place, person, self.outlet.prefix, invocation.argument)
            self.outlet.say(room.place, await invocation.command.run(call))

        if room.kind is Kind.THREAD:
            await self.hub.join(room.place)
        # Not to its end: a switch may take a while, and a cancel behind it must get through.
        await self.tasks.start(answer())

    async def _start_thread(self, room: Room, prompt: Message) -> None:
        if prompt.text or prompt.attachments or prompt.quote:
            if place := await self._open_thread(room, prompt):
                await self.hub.submit(place, prompt)
        else:
            self.outlet.say(room.place, words.mention_needs_prompt(self.outlet.prefix))
        self.cursor.done(prompt.id)

    async def _open_thread(self, room: Room, prompt: Message) -> Place | None:
        try:
            return await self.threads.open_on(room, int(prompt.id), prompt.text)
        except NoThreadError as error:
            _log.warning("No thread could be opened in channel %d: %s", room.channel.id, error)
            self.outlet.say(room.place, error.reply)
            return None
