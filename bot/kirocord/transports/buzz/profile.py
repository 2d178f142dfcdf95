"""The agent's profile, from whose tag the desktop app learns who owns it."""

import json
import time

from kirocord.transports.buzz.events import Draft, Event, EventKind
from kirocord.transports.buzz.identity import Identity
from kirocord.transports.buzz.relay import Relay

DEFAULT_NAME = "kirocord"

_PUBLISH_SECONDS = 120


async def name_the_owner(identity: Identity, relay: Relay, profile: Event | None) -> None:
    """Publish a profile with the owner's tag, unless the agent has one. Its content is kept."""
    if not identity.auth_tag or (profile and profile.values("auth")):
        return
    content = json.dumps({"name": DEFAULT_NAME})
    signed_at = int(time.time())
    if profile:
        content = profile.content
        # Only a later one replaces it.
        signed_at = max(signed_at, profile.created_at + 1)
    await relay.try_to_publish(Draft(EventKind.PROFILE, content), _PUBLISH_SECONDS, signed_at)
