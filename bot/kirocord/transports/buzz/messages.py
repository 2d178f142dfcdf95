"""Messages that address the agent: the owner's commands, and everybody's prompts."""

import json
import logging
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from kirocord.chat.commands import WITHOUT_BUTTONS, Call
from kirocord.chat.hub import Hub
from kirocord.chat.outcomes import Ambiguous
from kirocord.chat.outlet import Outlet
from kirocord.chat.parsing import Invocation, Words, parse
from kirocord.chat.policy.access import Gate
from kirocord.chat.wording import turns as words
from kirocord.concurrency import Lanes, Tasks
from kirocord.entities import Message, Person, Place
from kirocord.transports.buzz.events import Event
from kirocord.transports.buzz.identity import Identity
from kirocord.transports.cursor import Cursor

_log = logging.getLogger(__name__)

TRANSPORT = "buzz"

_LATE_COMMAND_SECONDS = 10
_LATE_MESSAGE_SECONDS = 3600


class Messages:
    """Each channel's events are handled in order, in a lane that frames use too."""

    def __init__(
        self, hub: Hub, identity: Identity, outlet: Outlet, cursor: Cursor, tasks: Tasks
    ) -> None:
        self.lanes = Lanes(tasks)
        self.gate = Gate([identity.owner], identity.users, owner_only_controls=True)
        self._hub, self._outlet, self._cursor, self._tasks = hub, outlet, cursor, tasks
        self._agent = identity.agent
        self._names: dict[str, list[str]] = {}

    def learn_profile(self, event: Event) -> None:
        with suppress(ValueError, AttributeError):
            profile = json.loads(event.content)
            names = (profile.get(key) for key in ("display_name", "name"))
            self._names[event.pubkey] = [each for each in names if each and isinstance(each, str)]

    def admit(self, pubkey: str, channel: str) -> Person | None:
        return self.gate.admit(pubkey, next(iter(self._names.get(pubkey, ())), pubkey[:8]), channel)

    def place(self, channel: str, root: str = "") -> Place:
        has_threads = self._hub.services.config.buzz.sessions == "thread"
        return Place(TRANSPORT, channel, root if has_threads else channel)

    def take_stored(self, channel: str, events: Sequence[Event]) -> None:
        for event in events:
            self.take(channel, event, age=time.time() - event.created_at)

    def take(self, channel: str, event: Event, age: float = 0) -> None:
        if self._agent not in event.values("p") or event.pubkey == self._agent:
            return
        if not (person := self.admit(event.pubkey, channel)):
            _log.info("Ignored a mention by %s in channel %s: not allowed", event.pubkey, channel)
        elif self._is_new(event):
            self.lanes.run(channel, partial(self._handle, channel, event, person, age))

    def _is_new(self, event: Event) -> bool:
        is_forgotten = self._cursor.is_forgotten(event.created_at)
        return not is_forgotten and self._cursor.claim(event.id, event.created_at)

    async def _handle(self, channel: str, event: Event, person: Person, age: float) -> None:
        text = self._without_mention(event.content)
        request = (
            parse(text, self._outlet.prefix, WITHOUT_BUTTONS) if person.is_owner else Words(text)
        )
        is_command = isinstance(request, Invocation)
        said = request.text if isinstance(request, Words) else text
        message = Message(event.id, person, said, event.root, event.created_at)
        place = self.place(channel, event.root)
        try:
            if age > (_LATE_COMMAND_SECONDS if is_command else _LATE_MESSAGE_SECONDS):
                self._outlet.say(place, words.missed(1), message)
            elif isinstance(request, Invocation):
                await self._command(place, request, message)
            else:
                await self._hub.submit(self.place(channel, event.root or event.id), message)
        finally:
            self._cursor.done(event.id)

    async def _command(self, place: Place, invocation: Invocation, message: Message) -> None:
        command, argument = invocation.command, invocation.argument
        target: Place | Ambiguous = place
        if command.needs_conversation or command.setting:
            target = await self._hub.only_session_in(place)
        is_listing = command.setting and not argument
        where = target if isinstance(target, Place) else place
        call = Call(self._hub, where, message.author, self._outlet.prefix, argument)

        async def answer() -> None:
            if isinstance(target, Ambiguous) and not is_listing:
                self._outlet.say(place, call.reply(target), message)
            else:
                self._outlet.say(place, await command.run(call), message)

        await self._tasks.start(answer())

    def _without_mention(self, text: str) -> str:
        names = sorted(self._names.get(self._agent, ()), key=len, reverse=True)
        spellings = "|".join(map(re.escape, names)) or r"\S+"
        mention = rf"^\s*(@({spellings})|nostr:n\w+)[,:]?(\s+|$)"
        return re.sub(mention, "", text, flags=re.IGNORECASE)
