"""Where a thread's session goes when there are several hosts, or a full one."""

import asyncio

import pytest

from kirocord_acp.transports.hosts import Hosts
from standins.kiro import HAIKU, OPUS
from standins.remote import TOKEN, pointing_at
from standins.waiting import until


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr("kirocord_acp.pool._HOST_RETRY_SECONDS", 0.05)
    monkeypatch.setattr("kirocord_acp.transports.hosts._WATCH_SECONDS", 0.05)


@pytest.fixture
def little_patience(bot):
    bot.configure(agent={"host_wait_seconds": 0.1})


def holder(hosts, text):
    (found,) = (host for host in hosts if any(text in each for each in host.kiro.prompts()))
    return found


async def test_threads_spread_and_return_to_their_own_host_after_a_restart(
    start_host, bot, discord, kiro
):
    hosts = [await start_host(), await start_host()]
    await bot.start(agent=pointing_at(*hosts))
    first, second = await discord.converse("first hello"), await discord.converse("second hello")
    assert holder(hosts, "first hello") is not holder(hosts, "second hello")
    await discord.ask(first, "!model opus", "model updated")
    await discord.ask(second, "!model haiku", "model updated")

    await bot.restart(agent=pointing_at(*reversed(hosts)))
    await discord.ask(first, "first again", f"answer 2 from {OPUS} done")
    await discord.ask(second, "second again", f"answer 2 from {HAIKU} done")
    for name in ("first", "second"):
        assert holder(hosts, f"{name} again") is holder(hosts, f"{name} hello")
    assert not kiro.journal("start"), "the local command was started"


async def test_a_thread_waits_for_a_full_host_and_is_then_served(start_host, bot, discord):
    host = await start_host(max_sessions=1)
    await bot.start(agent=pointing_at(host))
    first = await discord.mention("[[hold]]")
    await host.kiro.prompted()
    second = await discord.mention("hello")
    await discord.see(second, "waiting")
    assert len(host.kiro.journal("start")) == 1
    host.kiro.release()
    for thread in (first, second):
        await discord.see(thread, "answer 1 from auto done")


@pytest.mark.usefixtures("little_patience")
async def test_a_thread_waits_for_its_own_full_host_though_another_is_free(
    start_host, bot, discord
):
    own, free = await start_host(max_sessions=1), await start_host()
    await bot.start(agent=pointing_at(own))
    returning = await discord.converse()
    await bot.stop()
    async with own.place_taken():
        await bot.start(agent=pointing_at(own, free))
        await discord.ask(returning, "again", "waiting")
    await discord.see(returning, "answer 2 from auto done")
    assert not free.kiro.prompts()


@pytest.mark.usefixtures("little_patience")
async def test_a_lost_host_fails_the_turn_and_the_thread_goes_on_elsewhere(
    start_host, bot, discord
):
    hosts = [await start_host(), await start_host()]
    await bot.start(agent=pointing_at(*hosts))
    thread = await discord.converse("hello")
    await discord.ask(thread, "!model opus", "model updated")
    lost = holder(hosts, "hello")
    await discord.say(thread, "[[hold]]")
    await lost.kiro.prompted(2)
    await lost.network.cut()
    await discord.see(thread, f"failed: .*the connection to {lost.origin} was lost")
    await discord.ask(thread, "elsewhere", f"fresh session.*answer 1 from {OPUS} done")
    assert holder(hosts, "elsewhere") is not lost


async def test_the_patience_with_a_threads_host_runs_only_while_another_is_reachable(
    start_host, bot, discord, monkeypatch
):
    own, other = await start_host(), await start_host()
    await bot.start(agent=pointing_at(own))
    thread = await discord.converse()
    await bot.stop()
    for host in (own, other):
        await host.network.cut()
    tries, connect = [], Hosts.connect
    monkeypatch.setattr(Hosts, "connect", lambda *given: tries.append(given) or connect(*given))
    await bot.start(
        agent=pointing_at(own, other) | {"host_wait_seconds": 1}, pool={"spare_sessions": 0}
    )
    await discord.say(thread, "anyone there?")
    # That many pauses outlast the patience.
    await until(lambda: len(tries) > 21)
    await other.network.start()
    before = len(tries)
    await until(lambda: len(tries) > before + 1)
    await own.network.start()
    await discord.see(thread, "answer 2 from auto done")


async def test_the_watch_finds_a_host_that_goes_and_comes(start_host):
    steady, restless = await start_host(), await start_host()
    hosts = Hosts([steady.url, restless.url], TOKEN)
    watching = asyncio.create_task(hosts.watch())
    await until(lambda: all(hosts.reachable.values()))
    await restless.network.cut()
    await until(lambda: hosts.reachable == {steady.url: True, restless.url: False})
    await restless.network.start()
    await until(lambda: all(hosts.reachable.values()))
    watching.cancel()
    assert not steady.kiro.journal("start")


async def test_when_the_wait_for_a_host_is_over_each_one_is_named(
    start_host, bot, discord, monkeypatch
):
    monkeypatch.setattr("kirocord_acp.pool._NO_HOST_SECONDS", 0.2)
    hosts = [await start_host(), await start_host()]
    for host in hosts:
        await host.network.cut()
    await bot.start(agent=pointing_at(*hosts))
    shown = await discord.see(await discord.mention("hello"), "failed: .*unreachable")
    assert all(f"{host.origin} is unreachable" in shown for host in hosts)
