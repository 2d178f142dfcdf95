import shutil

import pytest

from kirocord.errors import SetupError
from standins.repository import git, make_repository
from standins.waiting import until

WORKTREES = {"isolation": "worktree"}


async def test_each_thread_keeps_its_own_worktree_and_branch(bot, discord, kiro, repository):
    await bot.start(agent=WORKTREES)
    thread = await discord.converse("--upload-pack=x ../../etc")
    mine = kiro.last_folder()
    await discord.converse()
    assert len({mine, kiro.last_folder(), repository}) == 3
    await bot.restart()
    await discord.ask(thread, "!rotate", "fresh session")
    await discord.model_of(thread)
    assert kiro.last_folder() == mine
    assert (mine / "cart.py").exists()
    branch = git(mine, "branch", "--show-current")
    await discord.ask(thread, "!status", f"{mine.name}\n-# branch: {branch}")


async def test_a_deleted_threads_worktree_goes_unless_it_holds_work(
    bot, discord, kiro, repository, caplog
):
    await bot.start(agent=WORKTREES)
    clean, tidy = await discord.converse(), kiro.last_folder()
    busy, untidy = await discord.converse(), kiro.last_folder()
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
    thread, folder = await discord.converse(), kiro.last_folder()
    git(folder, "commit", "--allow-empty", "-qm", "Work")
    shutil.rmtree(folder)
    await discord.ask(thread, "again", "worktree was gone.*answer 2")
    assert git(kiro.last_folder(), "log", "-1", "--format=%s") == "Work"


async def test_a_slow_checkout_holds_up_no_other_thread(bot, discord, kiro, repository):
    await bot.start(agent=WORKTREES, pool={"spare_sessions": 0})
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


async def test_a_spare_brings_a_worktree_that_is_named_set_up_and_up_to_date(
    bot, discord, kiro, repository
):
    await bot.start(agent=WORKTREES, projects={"default": {"setup": "echo ready >> local.cfg"}})
    (spare,) = await until(lambda: kiro.journal("start"))
    git(repository, "commit", "--allow-empty", "-qm", "Later")
    thread = await discord.converse("Fix the Café's discount!")
    folder = kiro.last_folder()
    assert (kiro.last_prompt()["pid"], git(folder, "log", "-1", "--format=%s")) == (
        spare["pid"],
        "Later",
    )
    assert (
        git(folder, "branch", "--show-current")
        == f"kirocord/fix-the-cafe-s-discount-{folder.name[:4]}"
    )
    await discord.ask(thread, "[[sh git checkout -qb renamed]]", "answer 2.*-# ")
    await discord.ask(thread, "!status", "branch: renamed")
    assert (folder / "local.cfg").read_text() == "ready\n"
    shutil.rmtree(folder)
    await discord.ask(thread, "again", "restored from renamed.*answer 3")
    await bot.stop()
    assert len(git(repository, "worktree", "list").splitlines()) == 2


async def test_a_failed_setup_is_shown_and_tried_again(bot, discord, kiro, repository):
    setup = f"touch half-done; echo no such package; test -e {repository}/mended && rm half-done"
    await bot.start(agent=WORKTREES, projects={"default": {"setup": setup}})
    thread = await discord.mention("hello")
    await discord.see(thread, "setup failed with status 1.*no such package")
    assert not kiro.journal("start")
    (repository / "mended").touch()
    await discord.ask(thread, "again", "answer 1")
    assert not git(kiro.last_folder(), "status", "--short")


async def test_a_worktree_has_its_submodules(bot, discord, kiro, repository, tmp_path):
    library = make_repository(tmp_path / "library")
    git(repository, "-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "lib")
    git(repository, "commit", "-qm", "Add the library")
    await bot.start(agent=WORKTREES)
    thread, folder = await discord.converse(), kiro.last_folder()
    assert (folder / "lib/cart.py").exists()
    await discord.delete_thread(thread)
    await until(lambda: not folder.exists())
