"""What `kirocord doctor` finds out about the agent's place on the relay."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from kirocord.concurrency import first_of
from kirocord.config.schema import BuzzConfig
from kirocord.errors import Finding, SetupError
from kirocord.transports.buzz.events import Event, Kind
from kirocord.transports.buzz.identity import Identity
from kirocord.transports.buzz.relay import Connection, Relay, RelayError, Subscription

_ANSWER_SECONDS = 10


async def examine(config: BuzzConfig) -> AsyncIterator[Finding]:
    identity = Identity.of(config)
    yield Finding("buzz key", f"the agent is {identity.keys.public_key().to_bech32()}")
    try:
        async with Relay(identity).connected() as connection:
            lists = await _member_lists(connection, identity.agent)
    except RelayError as error:
        remedy = "Check relay_url, and that the relay admits the agent's key"
        raise SetupError(f"{identity.relay} can't be used: {error}. {remedy}.") from error
    yield Finding("buzz relay", str(identity.relay))
    if channels := config.channels or [each.value("d") for each in lists]:
        yield Finding("buzz channels", ", ".join(channels))
    else:
        yield Finding("buzz channels", "The agent is in none. Add it to one.", is_failure=True)


async def _member_lists(connection: Connection, agent: str) -> Sequence[Event]:
    answer: asyncio.Future[Sequence[Event]] = asyncio.Future()
    subscription = Subscription(
        lambda _event: None, answer.set_result, lambda why: answer.set_exception(RelayError(why))
    )
    await connection.subscribe("members", {"kinds": [Kind.MEMBERS], "#p": [agent]}, subscription)
    await first_of(connection.listen(), asyncio.wait([answer], timeout=_ANSWER_SECONDS))
    if not answer.done():
        raise RelayError("it didn't answer")
    return answer.result()
