import json

import nostr_sdk
import pytest

from standins.buzz import AGENT, CHANNEL, COLLEAGUE, OWNER, Buzz, Door, hex_of, signed
from standins.waiting import until


@pytest.fixture
async def buzz():
    # The SDK still holds the loop of the test before.
    nostr_sdk.uniffi_set_event_loop(None)
    people = Buzz()
    await people.start()
    await people.publish(signed(AGENT, 0, json.dumps({"name": "Kiro", "display_name": "Kiro Bot"})))
    yield people
    await people.stop()


@pytest.fixture
async def door(buzz, section):
    """Puts the door between the bot and the relay."""
    async with Door(buzz.url) as in_front:
        section["relay_url"] = in_front.url
        yield in_front


@pytest.fixture
def section(buzz):
    return {
        "relay_url": buzz.url,
        "private_key": AGENT.secret_key().to_bech32(),
        "owner": OWNER.public_key().to_bech32(),
        "allowed_users": [hex_of(COLLEAGUE)],
        "channels": [CHANNEL],
    }


@pytest.fixture
def start(section, bot, kiro, caplog):
    async def started(*, with_discord=False, **settings):
        before = caplog.text.count("Connected to Buzz")
        await bot.start(buzz=section | settings, **({} if with_discord else {"discord": None}))
        await until(lambda: caplog.text.count("Connected to Buzz") > before)

    return started
