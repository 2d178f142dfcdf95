"""The bot stops when a command has rewritten the files, and has not yet stored that."""

import asyncio
import re

import pytest

from kirocord.workspace.checkpoints.rewriting import Rewriter
from standins.kiro import HAIKU
from standins.waiting import until

EDIT = "[[sh echo 'total = 2' > cart.py]]"


@pytest.fixture
def break_off(bot, discord, monkeypatch):
    async def break_off(thread, command):
        apply, is_applied = Rewriter.apply, asyncio.Event()

        async def hang(*given):
            await apply(*given)
            is_applied.set()
            await asyncio.Event().wait()

        with monkeypatch.context() as patch:
            patch.setattr(Rewriter, "apply", hang)
            await discord.say(thread, command)
            await until(is_applied.is_set)
            await bot.stop()
        await bot.start()

    return break_off


@pytest.mark.parametrize("command", ["undo", "retry"])
async def test_a_turn_stays_taken_back_and_all_are_told(
    bot, discord, kiro, repository, break_off, command
):
    await bot.start()
    thread = await discord.converse(EDIT)
    await break_off(thread, f"!{command}")
    await discord.see(thread, rf"undone by user22: cart\.py.*broken this {command} off")
    await discord.ask(thread, "!undo", "nothing to undo")
    await discord.model_of(thread)
    assert ["undid" in each for each in kiro.prompts()] == [False, True]
    assert (repository / "cart.py").read_text() == "total = 1\n"


async def test_a_fork_stays_kept_and_can_be_undone(bot, discord, repository, break_off):
    await bot.start()
    thread = await discord.converse()
    fork = re.search(r"<#(\d+)>", await discord.ask(thread, "!fork", r"<#\d+>"))[1]
    await discord.ask(fork, EDIT, "1 file changed")
    await break_off(fork, "!keep")
    await discord.see(thread, "kept auto.*1 file changed")
    await discord.ask(thread, "!undo", "undone")
    await bot.restart()
    await discord.model_of(thread)
    assert (repository / "cart.py").read_text() == "total = 1\n"


async def test_a_comparison_keeps_its_winner(bot, discord, repository, break_off):
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, "!compare opus,haiku [[sh echo $MODEL > cart.py]]", "keep the best")
    await break_off(thread, "!keep haiku")
    await discord.see(thread, f"kept by user22.*{HAIKU} 🏆.*kept {HAIKU}.*1 file changed")
    await discord.ask(thread, "!keep opus", "one winner")
    assert (repository / "cart.py").read_text() == f"{HAIKU}\n"


async def test_a_redo_stays_done(bot, discord, repository, break_off):
    await bot.start()
    thread = await discord.converse(EDIT)
    await discord.ask(thread, "!undo", "undone")
    await break_off(thread, "!redo")
    await discord.see(thread, r"redone by user22: cart\.py.*broken this redo off")
    await discord.ask(thread, "!redo", "nothing to redo")
    assert (repository / "cart.py").read_text() == "total = 2\n"
