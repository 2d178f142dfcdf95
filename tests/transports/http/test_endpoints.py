import asyncio

import aiohttp
import pytest

from kirocord.errors import SetupError
from standins.discord.payloads import MEMBER
from standins.discord.people import COMMAND
from standins.discord.server import Fault
from standins.kiro import HAIKU, OPUS
from standins.remote import pointing_at
from standins.waiting import free_port


@pytest.fixture
def origin(bot):
    address = f"127.0.0.1:{free_port()}"
    bot.configure(http={"listen": address})
    return f"http://{address}"


@pytest.fixture
def over_http(bot, discord, origin):
    bot.configure(discord={"interactions": "http"})
    discord.endpoint = f"{origin}/interactions"


async def get(url):
    async with aiohttp.request("GET", url) as response:
        return response.status, await response.text()


async def until_status(url, status):
    async with asyncio.timeout(30):
        while (await get(url))[0] != status:
            await asyncio.sleep(0.01)


async def test_readiness_follows_the_gateway_and_health_does_not(bot, discord, origin):
    await bot.start()
    await until_status(f"{origin}/readyz", 200)
    await discord.gateway.drop(resumable=True)
    await until_status(f"{origin}/readyz", 503)
    assert (await get(f"{origin}/healthz"))[0] == 200
    await until_status(f"{origin}/readyz", 200)


async def test_with_no_host_a_message_waits_and_the_bot_is_not_ready(
    bot, discord, origin, start_host, monkeypatch
):
    monkeypatch.setattr("kirocord_acp.transports.hosts._WATCH_SECONDS", 0.05)
    host, absent = await start_host(), f"ws://127.0.0.1:{free_port()}/acp"
    await bot.start(agent=pointing_at(host) | {"urls": [host.url, f"{absent}?key=private"]})
    thread = await discord.converse()
    await until_status(f"{origin}/readyz", 200)
    _, metrics = await get(f"{origin}/metrics")
    assert f'host="{host.url}"}} 1.0' in metrics
    assert f'host="{absent}"}} 0.0' in metrics

    await host.network.cut()
    await until_status(f"{origin}/readyz", 503)
    await discord.ask(thread, "anyone there?", "waiting")
    await host.network.start()
    await discord.see(thread, "answer 2 from auto done")
    assert discord.text_in(thread).count("waiting") == 1
    await until_status(f"{origin}/readyz", 200)


async def test_metrics_count_what_happened_and_name_nobody(bot, discord, origin):
    discord.faults = [Fault("POST .*/messages$", 429)]
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, "!model opus", "model updated")
    await discord.ask(thread, "!model typed-words", "not supported")
    _, text = await get(f"{origin}/metrics")
    samples = dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    expected = {
        'kirocord_turns_total{model="auto",outcome="finished"}': "1.0",
        'kirocord_switches_total{setting="model",status="switched"}': "1.0",
        'kirocord_switches_total{setting="model",status="unsupported_model"}': "1.0",
        'kirocord_credits_total{model="auto"}': "0.42",
        "kirocord_first_text_seconds_count": "1.0",
        "kirocord_discord_rate_limits_total": "1.0",
        "kirocord_queued_messages": "0.0",
        "kirocord_pool_sessions": "2.0",
    }
    assert expected.items() <= samples.items()
    assert all(name.startswith("kirocord_") for name in samples)
    assert not any(private in text for private in (MEMBER, thread, "typed-words"))


async def test_an_address_in_use_is_explained(bot, discord):
    with pytest.raises(SetupError, match="Can't listen"):
        await bot.start(http={"listen": discord.origin.removeprefix("http://")})
    bot.task = None


@pytest.mark.usefixtures("over_http")
async def test_commands_autocomplete_and_menus_work_over_http(bot, discord):
    await bot.start()
    thread = await discord.converse()
    assert await discord.post_signed({"type": 1}) == (200, b'{"type": 1}')
    assert OPUS in await discord.autocomplete(thread, "opus")
    await discord.slash(thread, "model", "available:")
    await discord.use(*await discord.menu(thread), HAIKU)
    assert await discord.model_of(thread) == HAIKU


@pytest.mark.usefixtures("over_http")
async def test_a_forged_stale_oversized_or_replayed_request_has_no_effect(bot, discord):
    await bot.start()
    thread = await discord.converse()
    switch = discord.command_data("model", {"name": "opus"})
    genuine = await discord.interact(COMMAND, switch, thread, MEMBER)
    await discord.ask(thread, "!model haiku", f"model updated to {HAIKU}")
    await bot.restart()
    unsent = discord.prepare(COMMAND, switch, thread, MEMBER).payload
    assert (await discord.post_signed(unsent, forged=True))[0] == 401
    assert (await discord.post_signed(unsent, age=310))[0] == 401
    assert (await discord.post_signed(unsent | {"padding": "x" * (1 << 20)}))[0] == 413
    await discord.post_signed(genuine.payload)
    assert await discord.model_of(thread) == HAIKU
