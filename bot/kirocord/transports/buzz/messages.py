"""Messages that address the agent: the owner's commands, and everybody's prompts."""

import asyncio
import logging
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from kirocord.chat.access import Gate
from kirocord.chat.hub import Hub
from kirocord.chat.router import Line, PromptText, Router
from kirocord.concurrency import Lanes, Tasks
from kirocord.entities import Message, Person, Place, Quote, Relation
from kirocord.transports.buzz.events import Event
from kirocord.transports.buzz.forums import Forums
from kirocord.transports.buzz.outlet import BuzzOutlet
from kirocord.transports.buzz.profile import DEFAULT_NAME
from kirocord.transports.buzz.relay import Relay
from kirocord.transports.cursor import Cursor

_log = logging.getLogger(__name__)

TRANSPORT = "buzz"

_LATE_COMMAND_SECONDS = 10
_LATE_MESSAGE_SECONDS = 3600
_QUOTE_SECONDS = 5


class BuzzMessages:
    """Hands each channel's messages to the router in order, in a lane that frames use too."""

    def __init__(
        self,
        hub: Hub,
        router: Router,
        outlet: BuzzOutlet,
        relay: Relay,
        forums: Forums,
        agent: str,
        gate: Callable[[], Gate],
        cursor: Cursor,
        tasks: Tasks,
        *,
        has_threads: bool,
    ) -> None:
        self.lanes = Lanes(tasks)
        self._hub = hub
        self._router = router
        self._outlet = outlet
        self._cursor = cursor
        self._has_threads = has_threads
        self._relay = relay
        self._forums = forums
        self._agent = agent
        self._gate = gate
        self._names: dict[str, list[str]] = {}

    def learn_profile(self, event: Event) -> None:
        """Learn somebody's names from their kind 0."""
        names = map(event.fields.get, ("display_name", "name"))
        self._names[event.pubkey] = [each for each in names if each and isinstance(each, str)]

    def name_of(self, pubkey: str) -> str:
        """What somebody's profile calls them, if they have one."""
        return next(iter(self._names.get(pubkey, ())), "")

    def admit(self, pubkey: str, channel: str) -> Person | None:
        """Put somebody through the gate."""
        return self._gate().admit(pubkey, self.name_of(pubkey) or pubkey[:8], channel)

    def place(self, channel: str, root: str = "") -> Place:
        """The conversation that a thread belongs to, or the channel where none is named."""
        conversation = root if self._has_threads else channel
        return Place(TRANSPORT, channel, conversation)

    def take_stored(self, channel: str, events: Sequence[Event]) -> None:
        """Take the messages that were sent while the channel wasn't followed."""
        for event in events:
            self.take(channel, event, age=time.time() - event.created_at)

    def take(self, channel: str, event: Event, age: float = 0) -> None:
        """Take a message, if it addresses the agent, passes the gate and is new."""
        if self._agent not in event.values("p") or event.pubkey == self._agent:
            return
        if not (person := self.admit(event.pubkey, channel)):
            _log.info(
                "Ignored a mention by %s in channel %s: not allowed. See [buzz] allowed_users",
                event.pubkey,
                channel,
            )
        elif self._is_new(event):
            self.lanes.run(channel, partial(self._handle, channel, event, person, age))

    def _is_new(self, event: Event) -> bool:
        is_forgotten = self._cursor.is_forgotten(event.created_at)
        return not is_forgotten and self._cursor.claim(event.id, event.created_at)

    async def _handle(self, channel: str, event: Event, person: Person, age: float) -> None:
        await self._forums.learn(channel, event)
        text = self._without_mention(event.content)
        place = self.place(channel, event.root)
        message = Message(event.id, person, text, event.root, event.created_at)
        request = self._outlet.request_at(event.parent)
        route = self._router.route(place, Line(text, may_command=person.is_owner, request=request))
        assert route
        max_age = _LATE_MESSAGE_SECONDS if route.may_run_late else _LATE_COMMAND_SECONDS
        if age > max_age:
            self._hub.report_missed(place, 1, message)
            self._cursor.done(event.id)
            return
        if isinstance(route, PromptText):
            place = self.place(channel, event.root or event.id)
            message = replace(message, quotes=await self._pointed_at(place, event))
        self._cursor.done_with(await self._router.take(place, message, route), event.id)

    async def _pointed_at(self, place: Place, event: Event) -> tuple[Quote, ...]:
        """The thread's root unless the agent has had it, and the message that is replied to."""
        is_known = self._has_threads and self._hub.preferences(place).is_joined
        wanted = {event.parent: Relation.REPLY} | {event.root: Relation.STARTER}
        quotes = []
        for event_id, relation in wanted.items():
            is_root = relation is Relation.STARTER
            if not re.fullmatch("[0-9a-f]{64}", event_id) or (is_root and is_known):
                continue
            if quoted := await self._find(place.channel, event_id):
                is_inside = quoted.pubkey == self._agent or self.admit(quoted.pubkey, place.channel)
                if not (is_root and is_inside and self._agent in quoted.values("p")):
                    author = self.name_of(quoted.pubkey) or quoted.pubkey[:8]
                    quotes.append(
                        Quote(author, quoted.content, relation, not is_inside, id=event_id)
                    )
        return tuple(reversed(quotes))

    async def _find(self, channel: str, event_id: str) -> Event | None:
        try:
            async with asyncio.timeout(_QUOTE_SECONDS):
                return await self._relay.find(channel, event_id)
        except TimeoutError:
            _log.warning("A prompt lacks a quotation, as the relay didn't send %s", event_id)
            return None

    def _without_mention(self, text: str) -> str:
        # Where nobody has named the agent, people may call it anything.
        given = set(self._names.get(self._agent, ())) - {DEFAULT_NAME}
        names = sorted(given, key=len, reverse=True)
        spellings = "|".join(map(re.escape, names)) or r"\S+"
        mention = rf"^\s*(@({spellings})|nostr:n\w+)[,:]?(\s+|$)"
        return re.sub(mention, "", text, flags=re.IGNORECASE)
