"""The pacer and its connections, with real hikari on the stand-in and no bot around them."""

import asyncio
import os
from contextlib import asynccontextmanager
from functools import partial

import pytest
from aiohttp.helpers import get_env_proxy_for_url
from yarl import URL

from kirocord.chat.ports import Meter
from kirocord.config.schema import DiscordConfig
from kirocord.transports.discord import client
from kirocord.transports.discord.connections import Connections, proxy_settings
from kirocord.transports.discord.pacer import Pacer, Priority
from standins.discord.payloads import GENERAL, TOKEN
from standins.discord.server import ALWAYS, Fault
from standins.waiting import until


@asynccontextmanager
async def paced(discord, permits):
    config = DiscordConfig(bot_token=TOKEN, api_url=f"{discord.origin}/api/v10")
    bot, pacer = client.gateway_bot(config), Pacer(permits)
    connections = Connections(bot, config.api_url, pacer, Meter())
    bot.rest.start()
    try:
        yield pacer, bot.rest
    finally:
        await pacer.close()
        await bot.rest.close()
        await connections.close()


async def test_replies_overtake_what_waits_for_a_permit(discord):
    threads = {each: await discord.own_thread() for each in reversed(Priority)}
    async with paced(discord, permits=1) as (pacer, rest):
        await pacer.send(partial(rest.fetch_channel, GENERAL))
        sends = (
            pacer.send(partial(rest.fetch_channel, id_), each) for each, id_ in threads.items()
        )
        waiting = [asyncio.create_task(each) for each in sends]
        (first,), others = await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
        for each in others:
            each.cancel()
    assert str(first.result().id) == threads[Priority.REPLY]


async def test_each_page_of_a_history_takes_a_permit(discord):
    async def read(channel):
        return await rest.fetch_messages(channel)

    for _ in range(250):
        await discord.say(GENERAL, "chatter")
    discord.limiter.overall = 2
    async with paced(discord, permits=2) as (pacer, rest):
        assert len(await pacer.send(partial(read, GENERAL))) == 250
    assert not discord.limiter.refused and len(discord.client_ports) == 1


async def test_a_limited_route_and_cancelled_requests_hold_up_nothing(discord):
    other = await discord.own_thread()
    async with paced(discord, permits=20) as (pacer, rest):
        await pacer.send(partial(rest.create_message, other, "known route"))
        discord.faults = [Fault(f"POST /channels/{GENERAL}", 429, ALWAYS)]
        posts = (pacer.send(partial(rest.create_message, GENERAL, str(n))) for n in range(60))
        burst = [asyncio.create_task(each) for each in posts]
        await until(lambda: discord.faults[0].times < ALWAYS - 1)
        await pacer.send(partial(rest.create_message, other, "meanwhile"))
        for each in burst:
            each.cancel()
        discord.faults = []
        await pacer.send(partial(rest.create_message, GENERAL, "afterwards"))
    # The one that hikari had in hand is never broken off.
    assert discord.text_in(GENERAL).split() == ["0", "afterwards"]


def test_the_proxy_of_the_environment_is_the_gateways_too(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    assert not proxy_settings().trust_env
    os.environ.update(HTTPS_PROXY="http://proxy.invalid:3128", NO_PROXY="near.invalid")
    assert proxy_settings().trust_env
    assert get_env_proxy_for_url(URL("wss://far.invalid"))[0].host == "proxy.invalid"
    with pytest.raises(LookupError):
        get_env_proxy_for_url(URL("wss://near.invalid"))
