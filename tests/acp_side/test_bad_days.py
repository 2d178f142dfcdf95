"""A host dies, freezes, moves or runs another release, or a proxy before it fails."""

import asyncio
import re

import pytest
from aiohttp import ClientSession, WSServerHandshakeError

from kirocord.workspace.base import OutcomeUnknownError
from kirocord.workspace.local import LocalWorkspace
from kirocord_acp.transports.base import Site
from standins.remote import CREDENTIALS, pointing_at, workspace_at
from standins.repository import make_repository
from standins.waiting import until

WORKTREES = {"isolation": "worktree"}


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr("kirocord_acp.pool._HOST_RETRY_SECONDS", 0.05)
    monkeypatch.setattr("kirocord.workspace.remote.request._QUICK_PROBE_SECONDS", 0.3)


@pytest.fixture
def lose_the_answer(monkeypatch):
    """The host does the work, and the network fails before it can say so."""

    def lose(host, method):
        work = getattr(LocalWorkspace, method)

        async def cut_off(*given, **named):
            monkeypatch.setattr(LocalWorkspace, method, work)
            result = await work(*given, **named)
            await host.network.cut()
            return result

        monkeypatch.setattr(LocalWorkspace, method, cut_off)

    return lose


@pytest.mark.parametrize("status", [502, 404])
async def test_a_proxys_error_makes_the_bot_guess_no_folder(start_host, bot, discord, status):
    host = await start_host(agent=WORKTREES)
    host.network.refusals = [status] * 4
    await bot.start(agent=pointing_at(host), pool={"spare_sessions": 0})
    await discord.see(await discord.mention("[[sh echo precious > result]]"), "1 file changed")
    assert not (host.work / "result").exists()


async def test_a_thread_finds_its_host_at_a_new_address(start_host, bot, discord):
    host = await start_host(agent=WORKTREES)
    await bot.start(agent=pointing_at(host))
    thread = await discord.converse("[[sh touch made]]")
    await discord.see(thread, "1 file changed")
    await bot.restart(agent=pointing_at(host) | {"urls": [f"ws://127.0.0.1:{host.port}/acp"]})
    await discord.ask(thread, "again", "answer 2 from")
    await discord.ask(thread, "!undo", "undone.*made")


async def test_a_new_session_goes_to_the_host_that_has_the_files(start_host, bot, discord):
    hosts = [await start_host(agent=WORKTREES), await start_host(agent=WORKTREES)]
    await bot.start(agent=pointing_at(*hosts), pool={"spare_sessions": 0})
    thread = await discord.converse("[[sh echo precious > result]]")
    await discord.ask(thread, "!rotate", "rotated")
    (own,) = (each for each in hosts if each.kiro.prompts())
    await bot.restart(agent=pointing_at(*sorted(hosts, key=lambda each: each is own)))
    await discord.ask(thread, "[[sh cat result]]", "precious")


async def test_two_agents_on_one_host_can_be_compared(start_host, bot, discord, other):
    command, *args = other.command
    second = {"command": command, "args": args, "sandbox": False}
    host = await start_host(agent=WORKTREES, agents={"other": second})
    there = pointing_at(host) | {"urls": [f"{host.url}/other"]}
    await bot.start(agent=pointing_at(host), agents={"other": there})
    thread = await discord.converse()
    await discord.until_offered(thread, "gpt-5.4@other")
    await discord.ask(thread, "!compare gpt-5.4@other,opus [[sh touch made]]", "keep the best")


async def test_the_thread_learns_of_an_undo_whose_answer_was_lost(
    start_host, bot, discord, lose_the_answer
):
    host = await start_host(agent=WORKTREES)
    await bot.start(agent=pointing_at(host))
    thread = await discord.converse("[[sh touch made]]")
    await discord.see(thread, "1 file changed")
    lose_the_answer(host, "rewind")
    await discord.ask(thread, "!undo", "this undo is not known yet")
    await discord.ask(thread, "!redo", "cannot redo: the outcome of the last undo is not known")
    await bot.restart()
    await discord.say(thread, "what now?")
    await host.network.start()
    await discord.see(thread, "undone by user22: made.*answer 2 from")
    assert "undid" in host.kiro.prompts()[-1]


async def test_a_keep_whose_answer_was_lost_is_kept_once(start_host, bot, discord, lose_the_answer):
    host = await start_host(agent=WORKTREES)
    await bot.start(agent=pointing_at(host))
    thread = await discord.converse()
    fork = re.search(r"<#(\d+)>", await discord.ask(thread, "!fork", r"<#\d+>"))[1]
    await discord.ask(fork, "[[sh touch made]]", "1 file changed")
    lose_the_answer(host, "keep")
    await discord.ask(fork, "!keep", "this keep is not known yet")
    await discord.ask(fork, "!keep", "cannot keep")
    await host.network.start()
    await discord.see(thread, "kept auto.*1 file changed")
    await discord.ask(thread, "!undo", "undone.*made")
    await discord.ask(thread, "!undo", "nothing to undo")


async def test_cancel_ends_the_wait_for_a_frozen_host(start_host, bot, discord):
    host = await start_host(agent=WORKTREES)
    await bot.start(agent=pointing_at(host))
    thread = await discord.converse("[[sh touch made]]")
    await discord.see(thread, "1 file changed")
    host.network.is_frozen = True
    await discord.say(thread, "!undo")
    await until(lambda: any(b"/rewind" in each for each in host.network.swallowed))
    await discord.ask(thread, "!cancel", "cancelled")
    await discord.see(thread, "not known yet")
    host.network.is_frozen = False
    await host.network.cut()
    await host.network.start()
    await discord.see(thread, "undone by user22: made")


async def test_long_work_goes_on_while_its_host_answers_and_no_longer(start_host, monkeypatch):
    monkeypatch.setattr("kirocord.workspace.remote.request._PROBE_SECONDS", 0.3)
    monkeypatch.setattr("kirocord.workspace.remote.request._SILENCE_SECONDS", 1.5)
    host = await start_host(agent=WORKTREES, projects={"default": {"setup": "sleep 2"}})
    workspace = workspace_at(host.url)
    assert (await workspace.prepare(Site(worktree="slow"))).is_worktree
    host.network.is_frozen = True
    with pytest.raises(OutcomeUnknownError, match="gone silent"):
        await workspace.describe(Site())


async def test_messages_wait_for_a_host_of_another_release(
    start_host, bot, discord, monkeypatch, caplog
):
    with monkeypatch.context() as patch:
        patch.setattr("kirocord_acp.host.RELEASE", "9.9")
        host = await start_host()
        make_repository(host.work)
        await bot.start(agent=pointing_at(host))
        thread = await discord.mention("hello")
        await discord.see(thread, "waiting")
        await until(lambda: re.search(r"runs kirocord 9\.9.* upgrade", caplog.text))
        assert re.search("A bot is turned away.* upgrade", caplog.text)
    await discord.see(thread, "answer 1 from")


async def test_a_host_turns_away_a_bot_that_names_no_release(start_host):
    host = await start_host()
    async with ClientSession(headers=CREDENTIALS | {"Kirocord-Site": "{}"}) as client:
        with pytest.raises(WSServerHandshakeError, match="426"):
            await asyncio.wait_for(client.ws_connect(host.url), 20)
