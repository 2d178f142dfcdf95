"""The agent's entry in the relay's directory, without which the desktop app can't mention it."""

import asyncio
import json
from collections.abc import Collection
from typing import Any

from kirocord.transports.buzz.events import Draft, Event, EventKind
from kirocord.transports.buzz.identity import Identity
from kirocord.transports.buzz.profile import DEFAULT_NAME
from kirocord.transports.buzz.relay import Relay

_RETRY_SECONDS = 3600


class Listing:
    """Keeps the agent's kind 10100 true. Others write to it too, so their fields are kept."""

    def __init__(self, identity: Identity, relay: Relay) -> None:
        self._identity = identity
        self._relay = relay
        self._published: dict[str, Any] = {}
        self._wanted: dict[str, Any] = {}
        self._is_due = asyncio.Event()

    def learn(self, event: Event) -> None:
        """Take the entry as the relay has it."""
        self._published = event.fields

    def describe(self, name: str, channels: Collection[str], users: Collection[str]) -> None:
        """Have the entry say where the agent listens, and its name if its profile has one."""
        self._wanted = {
            "channel_ids": sorted(channels),
            "respond_to": "allowlist",
            "respond_to_allowlist": sorted({self._identity.owner, *users}),
        }
        if name:
            self._wanted["name"] = name
        self._is_due.set()

    async def keep(self) -> None:
        """Publish the entry whenever it has a new description, until cancelled."""
        # If the relay doesn't know the owner, this policy lets nobody add the agent to a channel.
        policy = {"channel_add_policy": "owner_only"} if self._identity.auth_tag else {}
        defaults = {"name": DEFAULT_NAME, **policy}
        while True:
            await self._is_due.wait()
            self._is_due.clear()
            entry = defaults | self._published | self._wanted
            if entry != self._published:
                draft = Draft(EventKind.LISTING, json.dumps(entry))
                await self._relay.try_to_publish(draft, _RETRY_SECONDS)
                # Of two entries in one second, a relay may keep either.
                await asyncio.sleep(1)
