"""Where a thread's session goes when there are several hosts, or a full one."""

from functools import partial

import pytest

from kirocord_acp.transports.hosts import Hosts
from standins.kiro import HAIKU, OPUS
from standins.remote import pointing_at


@pytest.fixture
def little_patience(monkeypatch):
    monkeypatch.setattr("kirocord.cli.machine.Hosts", partial(Hosts, patience_seconds=0.1))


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


async def test_with_no_host_reachable_each_one_is_named(start_host, bot, discord):
    hosts = [await start_host(), await start_host()]
    for host in hosts:
        await host.network.cut()
    await bot.start(agent=pointing_at(*hosts))
    shown = await discord.see(await discord.mention("hello"), "failed: .*unreachable")
    assert all(f"{host.origin} is unreachable" in shown for host in hosts)
