"""What one connection listens to: profiles, membership, frames, and each channel."""

import logging
import time
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from kirocord.concurrency import Lanes, Tasks
from kirocord.transports.buzz.events import Event, Kind
from kirocord.transports.buzz.frames import Frames
from kirocord.transports.buzz.identity import Identity
from kirocord.transports.buzz.messages import Messages
from kirocord.transports.buzz.relay import Connection, Subscription
from kirocord.transports.cursor import Cursor

_log = logging.getLogger(__name__)


class Subscriptions:
    """With no channels configured, it follows every channel that the agent is a member of."""

    def __init__(
        self,
        connection: Connection,
        identity: Identity,
        configured: Collection[str],
        messages: Messages,
        frames: Frames,
        cursor: Cursor,
        tasks: Tasks,
    ) -> None:
        self.is_current = False
        self._connection, self._identity, self._configured = connection, identity, configured
        self._messages, self._frames, self._cursor = messages, frames, cursor
        self._requests = Lanes(tasks)
        self._channels: set[str] = set()
        self._unfinished: set[str] = set()

    def start(self) -> None:
        """Profiles come first, as a message starts with the agent's name."""

        def then_the_rest(profiles: Sequence[Event]) -> None:
            _each(self._messages.learn_profile, profiles)
            self._follow_the_rest()

        people = [self._identity.agent, self._identity.owner, *self._identity.users]
        query = {"kinds": [Kind.PROFILE], "authors": people}
        self._subscribe("profiles", query, self._messages.learn_profile, then_the_rest)

    def _follow_the_rest(self) -> None:
        mine, now = {"#p": [self._identity.agent]}, int(time.time())
        self._subscribe("frames", mine | {"kinds": [Kind.FRAME]}, self._frames.take)
        changes = mine | {"kinds": [Kind.ADDED, Kind.REMOVED], "since": now}
        self._subscribe("changes", changes, self._note_membership)
        self._subscribe("members", mine | {"kinds": [Kind.MEMBERS]}, self._note_membership)
        for channel in self._configured:
            self._join(channel)

    def _note_membership(self, event: Event) -> None:
        channel = event.value("d" if event.kind == Kind.MEMBERS else "h")
        if event.kind == Kind.REMOVED:
            self._channels.discard(channel)
            self._requests.run(channel, partial(self._connection.unsubscribe, channel))
            self._finish(channel)
        elif channel and (channel in self._configured or not self._configured):
            self._join(channel)

    def _join(self, channel: str) -> None:
        if channel in self._channels:
            return
        self._channels.add(channel)
        # A subscription without #h gets no live events.
        query = {"kinds": [Kind.MESSAGE], "#h": [channel], "#p": [self._identity.agent]}
        self._subscribe(
            channel,
            query | {"since": int(self._cursor.position)},
            partial(self._messages.take, channel),
            partial(self._messages.take_stored, channel),
        )

    def _subscribe(
        self,
        name: str,
        query: dict[str, Any],
        on_event: Callable[[Event], None],
        on_stored: Callable[[Sequence[Event]], None] | None = None,
    ) -> None:
        def stored(events: Sequence[Event]) -> None:
            (on_stored or partial(_each, on_event))(events)
            self._finish(name)

        def refused(reason: str) -> None:
            _log.warning("The relay closed the subscription to %s: %s", name, reason)
            self._channels.discard(name)
            if name in self._unfinished:
                stored([])

        self._unfinished.add(name)
        subscription = Subscription(on_event, stored, refused)
        self._requests.run(name, partial(self._connection.subscribe, name, query, subscription))

    def _finish(self, name: str) -> None:
        self._unfinished.discard(name)
        if not (self._unfinished or self.is_current):
            self.is_current = True
            self._cursor.caught_up()
            _log.info("Connected to Buzz, in channels: %s", ", ".join(self._channels) or "none")


def _each(take: Callable[[Event], None], events: Sequence[Event]) -> None:
    for event in events:
        take(event)
