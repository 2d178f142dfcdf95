"""Messages that address the agent: the owner's commands, and everybody's prompts."""

import json
import logging
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from kirocord.chat.hub import Hub
from kirocord.chat.ports import Gate
from kirocord.chat.router import Line, Router, Words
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
        self,
        hub: Hub,
        router: Router,
        identity: Identity,
        cursor: Cursor,
        tasks: Tasks,
        *,
        has_threads: bool,
    ) -> None:
        self.lanes = Lanes(tasks)
        self.gate = Gate([identity.owner], identity.users, owner_only_controls=True)
        self._hub, self._router, self._cursor = hub, router, cursor
        self._has_threads = has_threads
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
        return Place(TRANSPORT, channel, root if self._has_threads else channel)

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
        text, place = self._without_mention(event.content), self.place(channel, event.root)
        message = Message(event.id, person, text, event.root, event.created_at)
        route = self._router.route(
            place, Line(text, may_command=person.is_owner, replies_to=event.parent)
        )
        assert route
        if age > (_LATE_MESSAGE_SECONDS if route.may_run_late else _LATE_COMMAND_SECONDS):
            self._hub.report_missed(place, 1, message)
            self._cursor.done(event.id)
            return
        if isinstance(route, Words):
            place = self.place(channel, event.root or event.id)
        self._cursor.done_with(await self._router.take(place, message, route), event.id)

    def _without_mention(self, text: str) -> str:
        names = sorted(self._names.get(self._agent, ()), key=len, reverse=True)
        spellings = "|".join(map(re.escape, names)) or r"\S+"
        mention = rf"^\s*(@({spellings})|nostr:n\w+)[,:]?(\s+|$)"
        return re.sub(mention, "", text, flags=re.IGNORECASE)
