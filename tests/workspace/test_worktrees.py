import shutil
import subprocess
from pathlib import Path

import pytest

from kirocord.errors import SetupError
from standins.waiting import until

WORKTREES = {"isolation": "worktree"}


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", "-C", folder, *identity, *arguments], text=True).strip()


@pytest.fixture
def repository(bot):
    (bot.work / "code.py").write_text("pass\n")
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        git(bot.work, *step)
    return bot.work


def last_folder(kiro):
    pid = kiro.journal("session/prompt")[-1]["pid"]
    return next(Path(each["cwd"]) for each in kiro.journal("start") if each["pid"] == pid)


async def test_each_thread_keeps_its_own_worktree_and_branch(bot, discord, kiro, repository):
    await bot.start(agent=WORKTREES)
    thread = await discord.converse("--upload-pack=x ../../etc")
    mine = last_folder(kiro)
    await discord.converse()
    assert len({mine, last_folder(kiro), repository}) == 3
    await bot.restart()
    await discord.ask(thread, "!rotate", "fresh session")
    await discord.model_of(thread)
    assert last_folder(kiro) == mine
    assert (mine / "code.py").exists()
    branch = git(mine, "branch", "--show-current")
    await discord.ask(thread, "!status", f"{mine.name}\nbranch: {branch}")


async def test_a_deleted_threads_worktree_goes_unless_it_holds_work(
    bot, discord, kiro, repository, caplog
):
    await bot.start(agent=WORKTREES)
    clean, tidy = await discord.converse(), last_folder(kiro)
    busy, untidy = await discord.converse(), last_folder(kiro)
    (untidy / "new.py").write_text("unsaved\n")
    for thread in (clean, busy):
        await discord.delete_thread(thread)
    await until(lambda: not tidy.exists() and "is kept" in caplog.text)
    assert (untidy / "new.py").exists()
    assert len(git(repository, "branch", "--list", "kirocord/*").splitlines()) == 2


async def test_a_worktree_removed_by_hand_comes_back_with_its_commits(
    bot, discord, kiro, repository
):
    await bot.start(agent=WORKTREES)
    thread, folder = await discord.converse(), last_folder(kiro)
    git(folder, "commit", "--allow-empty", "-qm", "Work")
    shutil.rmtree(folder)
    await discord.ask(thread, "again", "worktree was gone.*answer 2")
    assert git(last_folder(kiro), "log", "-1", "--format=%s") == "Work"


async def test_a_slow_checkout_holds_up_no_other_thread(bot, discord, kiro, repository):
    await bot.start(agent=WORKTREES)
    quick = await discord.converse()
    hook = repository / ".git/hooks/post-checkout"
    hook.write_text(f"#!/bin/sh\ntouch {hook}.ran\nwhile [ -e {hook} ]; do sleep 0.01; done\n")
    hook.chmod(0o755)
    slow = await discord.mention("hello")
    await until(hook.with_suffix(".ran").exists)
    await discord.model_of(quick)
    hook.unlink()
    await discord.see(slow, "answer 1")


async def test_a_folder_without_a_repository_or_a_commit_is_explained(bot):
    for problem in ("not a git repository", "no commit"):
        with pytest.raises(SetupError, match=problem):
            await bot.start(agent=WORKTREES)
        bot.task = None
        git(bot.work, "init", "-q")
