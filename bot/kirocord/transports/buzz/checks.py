"""What `kirocord doctor` finds out about the agent's place on the relay."""

import asyncio
from collections.abc import AsyncIterator

from kirocord.config.schema import BuzzConfig
from kirocord.errors import Finding, SetupError
from kirocord.transports.buzz.connection import RelayError, connect
from kirocord.transports.buzz.events import Event, EventKind
from kirocord.transports.buzz.identity import Identity
from kirocord.transports.buzz.pace import Pace

_NO_AUTH_TAG = (
    "missing, so the relay passes on nothing from the desktop app's model picker. "
    "Set [buzz] auth_tag to the owner's NIP-OA tag."
)


async def examine(config: BuzzConfig) -> AsyncIterator[Finding]:
    """Check the keys, sign in to the relay, and list the agent's channels."""
    identity = Identity.of(config)
    yield Finding("buzz key", f"the agent is {identity.keys.public_key().to_bech32()}")
    yield Finding("buzz auth_tag", "names the owner" if identity.auth_tag else _NO_AUTH_TAG)
    try:
        lists = await _member_lists(identity)
    except RelayError as error:
        remedy = "Check relay_url, and that the relay admits the agent's key"
        raise SetupError(f"{identity.relay} can't be used: {error}. {remedy}.") from error
    yield Finding("buzz relay", str(identity.relay))
    if channels := config.channels or [each.value("d") for each in lists]:
        yield Finding("buzz channels", ", ".join(channels))
    else:
        yield Finding("buzz channels", "The agent is in none. Add it to one.", is_failure=True)


async def _member_lists(identity: Identity) -> list[Event]:
    async with connect(identity, Pace()) as connection:
        listening = asyncio.create_task(connection.listen())
        try:
            return await connection.fetch({"kinds": [EventKind.MEMBERS], "#p": [identity.agent]})
        finally:
            listening.cancel()
            await asyncio.wait([listening])
