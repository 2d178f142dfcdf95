"""What one connection listens to: profiles, membership, frames, and each channel."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from kirocord.chat.access import Gate
from kirocord.concurrency import Tasks
from kirocord.transports.buzz.connection import Connection, RefusalError, RelayError
from kirocord.transports.buzz.events import WRITTEN_KINDS, Event, EventKind
from kirocord.transports.buzz.frames import Frames
from kirocord.transports.buzz.identity import Identity
from kirocord.transports.buzz.listing import Listing
from kirocord.transports.buzz.messages import BuzzMessages
from kirocord.transports.buzz.profile import name_the_owner
from kirocord.transports.buzz.relay import Relay, relay_backoff
from kirocord.transports.cursor import Cursor

_log = logging.getLogger(__name__)

_PROFILES = "profiles"


class Subscriptions:
    """Keeps each subscription open. With no channels configured, it follows all the agent's."""

    def __init__(
        self,
        connection: Connection,
        identity: Identity,
        gate: Callable[[], Gate],
        configured: Collection[str],
        messages: BuzzMessages,
        frames: Frames,
        relay: Relay,
        cursor: Cursor,
    ) -> None:
        self.is_current = False
        self.has_been_current = False
        self._connection = connection
        self._identity = identity
        self._gate = gate
        self._configured = configured
        self._profiles: asyncio.Task[None] | None = None
        self._messages = messages
        self._frames = frames
        self._relay = relay
        self._listing = Listing(identity, relay)
        self._own_profile: Event | None = None
        self._cursor = cursor
        self._tasks = Tasks()
        self._channels: dict[str, asyncio.Task[None]] = {}
        self._awaited: set[str] = set()
        self._has_profiles = asyncio.Event()

    async def keep(self) -> None:
        """Subscribe to everything, and stay subscribed until cancelled."""
        mine = {"#p": [self._identity.agent]}
        changes = mine | {"kinds": [EventKind.ADDED, EventKind.REMOVED], "since": int(time.time())}
        try:
            self.follow_people()
            self._follow("frames", lambda: mine | {"kinds": [EventKind.FRAME]}, self._frames.take)
            self._follow("changes", lambda: changes, self._note_membership)
            self._follow(
                "members", lambda: mine | {"kinds": [EventKind.MEMBERS]}, self._note_membership
            )
            for channel in self._configured:
                self._join(channel)
            await self._has_profiles.wait()
            self._tasks.spawn(name_the_owner(self._identity, self._relay, self._own_profile))
            await self._listing.keep()
        finally:
            self.is_current = False
            self._cursor.fell_behind()
            await self._tasks.close()

    def follow_people(self) -> None:
        """Listen to the profiles of those who are served now, in place of any earlier list."""
        people = [self._identity.agent, self._identity.owner, *self._gate().users]
        profiles = {"kinds": [EventKind.PROFILE, EventKind.LISTING], "authors": people}
        if self._profiles:
            self._profiles.cancel()
        self._profiles = self._follow(_PROFILES, lambda: profiles, self._note_profile)

    def _note_profile(self, event: Event) -> None:
        if event.kind == EventKind.PROFILE:
            if event.pubkey == self._identity.agent:
                self._own_profile = event
            self._messages.learn_profile(event)
            self._describe()
        elif event.pubkey == self._identity.agent:
            self._listing.learn(event)

    def _note_membership(self, event: Event) -> None:
        tag = "d" if event.kind == EventKind.MEMBERS else "h"
        channel = event.value(tag)
        if event.kind == EventKind.REMOVED:
            if following := self._channels.get(channel):
                following.cancel()
                self._give_up(channel)
        elif channel and (channel in self._configured or not self._configured):
            self._join(channel)

    def _join(self, channel: str) -> None:
        if channel in self._channels:
            return
        # A subscription without #h gets no live events.
        query = {"kinds": WRITTEN_KINDS, "#h": [channel], "#p": [self._identity.agent]}
        self._channels[channel] = self._follow(
            channel,
            lambda: query | {"since": int(self._cursor.position)},
            partial(self._messages.take, channel),
            partial(self._messages.take_stored, channel),
        )

    def _follow(
        self,
        name: str,
        query: Callable[[], dict[str, Any]],
        on_event: Callable[[Event], None],
        on_stored: Callable[[Sequence[Event]], None] | None = None,
    ) -> asyncio.Task[None]:
        async def stay_subscribed() -> None:
            # A message starts with the agent's name, so that must be known first.
            if name != _PROFILES:
                await self._has_profiles.wait()
            backoff = relay_backoff()
            while True:
                try:
                    async with self._connection.subscribe(query()) as subscription:
                        (on_stored or partial(_each, on_event))(await subscription.stored())
                        self._note_settled(name)
                        backoff.reset()
                        while True:
                            on_event(await subscription.live())
                except RelayError as error:
                    _log.warning("The relay closed the subscription to %s: %s", name, error)
                    is_final = isinstance(error, RefusalError) and error.is_final
                    if is_final and name not in self._configured:
                        self._give_up(name)
                        return
                self._note_awaited(name)
                await asyncio.sleep(backoff.next_pause())

        self._note_awaited(name)
        return self._tasks.spawn(stay_subscribed())

    def _give_up(self, name: str) -> None:
        self._channels.pop(name, None)
        self._note_settled(name)

    def _note_awaited(self, name: str) -> None:
        self._awaited.add(name)
        self.is_current = False
        self._cursor.fell_behind()

    def _note_settled(self, name: str) -> None:
        self._awaited.discard(name)
        if name == _PROFILES:
            self._has_profiles.set()
        if not (self._awaited or self.is_current):
            self.is_current = True
            self.has_been_current = True
            self._cursor.caught_up()
            _log.info("Connected to Buzz, in channels: %s", ", ".join(self._channels) or "none")
        self._describe()

    def _describe(self) -> None:
        """List the agent as soon as its channels are known, followed yet or not."""
        if self._awaited <= self._channels.keys():
            self._listing.describe(
                self._messages.name_of(self._identity.agent), self._channels, self._gate().users
            )


def _each(take: Callable[[Event], None], events: Sequence[Event]) -> None:
    for event in events:
        take(event)
