import json

import pytest

from kirocord.config.schema import BuzzConfig
from kirocord.errors import SetupError
from kirocord.transports.buzz.checks import examine
from standins.buzz import AGENT, AUTH_TAG, CHANNEL, RELAY, hex_of, signed
from standins.waiting import free_port


async def findings_for(section):
    return [each async for each in examine(BuzzConfig(**section))]


async def test_doctor_signs_in_and_finds_the_agents_channels(buzz, section):
    assert (await findings_for(section | {"channels": []}))[-1].is_failure
    await buzz.publish(signed(RELAY, 39002, "", ["d", CHANNEL], ["p", hex_of(AGENT)]))
    found = (await findings_for(section | {"channels": []}))[-1]
    assert (found.detail, found.is_failure) == (CHANNEL, False)


@pytest.mark.parametrize("key", ["relay_url", "private_key", "owner", "allowed_users", "auth_tag"])
async def test_a_bad_value_is_named_but_not_repeated(section, key):
    with pytest.raises(SetupError, match=f"{key} must be") as raised:
        await findings_for(section | {key: "nsec1mistyped"})
    assert "mistyped" not in str(raised.value)


async def test_doctor_says_that_the_owners_tag_is_missing_or_anothers(section):
    assert "missing" in (await findings_for(section))[1].detail
    tagged = await findings_for(section | {"auth_tag": json.dumps(AUTH_TAG)})
    assert tagged[1].detail == "names the owner"
    foreign = json.dumps(["auth", hex_of(RELAY), *AUTH_TAG[2:]])
    with pytest.raises(SetupError, match="made by the key in"):
        await findings_for(section | {"auth_tag": foreign})


async def test_an_unreachable_relay_is_explained(section):
    with pytest.raises(SetupError, match="Check relay_url"):
        await findings_for(section | {"relay_url": f"ws://127.0.0.1:{free_port()}"})
