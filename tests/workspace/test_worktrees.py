import shutil
from pathlib import Path

import pytest

from kirocord.errors import SetupError
from kirocord.workspace.layout import Layout
from kirocord.workspace.sandbox import system_obstacle
from kirocord_acp.transports.base import Site
from standins.discord.payloads import OWNER
from standins.discord.people import MENTION
from standins.repository import files_in, git, make_repository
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
    await until(lambda: len(git(repository, "branch", "--list", "kirocord/*").splitlines()) == 1)


async def test_a_worktree_removed_by_hand_comes_back_with_its_work(bot, discord, kiro, repository):
    await bot.start(agent=WORKTREES)
    thread, folder = await discord.converse(), kiro.last_folder()
    git(folder, "commit", "--allow-empty", "-qm", "Work")
    await discord.ask(thread, "[[sh echo unsaved > draft]]", "1 file changed")
    shutil.rmtree(folder)
    await discord.ask(thread, "[[sh cat draft]]", "worktree was gone.*ignores.*unsaved.*answer 3")
    assert "Files that git ignores are gone" in kiro.prompts()[-1]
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
    await discord.ask(thread, "again", "restored on renamed.*answer 3")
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


async def test_with_no_key_a_thread_sees_nothing_uncommitted_of_the_checkouts(
    bot, discord, kiro, repository
):
    (repository / "draft.md").write_text("in no commit\n")
    before = files_in(repository)
    bot.use_defaults()
    await bot.start(projects={"default": {"setup": 'cp "$KIROCORD_PROJECT_DIR/local.cfg" .'}})
    early = await discord.own_thread()
    await discord.ask(early, f"{MENTION} !file draft.md", "worktree is not there", by=OWNER)
    await discord.ask(early, "!diff", "no changes")
    await discord.ask(early, "!status", "which the next message makes")
    await discord.converse("[[sh echo mine > cart.py]]")
    assert files_in(repository) == before
    assert set(files_in(kiro.last_folder())) == set(before) - {"draft.md"}


async def test_the_scratch_folder_is_a_repository_whose_old_files_reach_no_thread(
    bot, discord, kiro
):
    scratch = make_repository(Layout.default().scratch)
    bot.use_defaults()
    await bot.start(agent={"working_dir": None})
    thread = await discord.converse(f"[[sh cat {scratch}/notes.txt; git log --all; touch new]]")
    assert list(files_in(kiro.last_folder())) == ["new"]
    assert system_obstacle() or "plain notes" not in discord.text_in(thread)
    await discord.ask(thread, "!undo", "undone")


async def test_a_thread_stays_in_a_folder_that_has_become_a_repository(bot, discord, kiro):
    bot.use_defaults()
    await bot.start(pool={"spare_sessions": 0})
    thread = await discord.converse()
    make_repository(bot.work)
    await discord.converse()
    assert kiro.last_folder() != bot.work
    await bot.restart()
    await discord.model_of(thread)
    assert kiro.last_folder() == bot.work


async def test_a_spares_warnings_reach_the_thread_that_takes_it(
    bot, discord, kiro, repository, tmp_path
):
    library = make_repository(tmp_path / "library")
    git(repository, "-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "lib")
    git(repository, "commit", "-qm", "Add the library")
    git(repository, "submodule", "-q", "deinit", "lib")
    shutil.rmtree(library)
    (hook := repository / ".git/hooks/post-checkout").write_text("echo no sync-deps >&2; exit 1\n")
    hook.chmod(0o755)
    await bot.start(agent=WORKTREES)
    await until(lambda: kiro.journal("start"))
    thread = await discord.converse()
    await discord.see(thread, "hook failed: no sync-deps.*submodule lib is missing.*answer 1")
    assert "⚠️" not in await discord.ask(thread, "again", "answer 2.*-# ")


async def test_the_console_names_a_worktree_that_holds_work(command):
    make_repository(command.work)
    command.use_defaults()
    worktrees = command.folder / ".local/share/kirocord-work/worktrees"
    assert (await command.complete("models")).returncode == 0
    assert not list(worktrees.glob("*/*"))
    done = await command.complete("console", typed="[[sh touch new]]\n")
    (new,) = worktrees.glob("*/*/new")
    assert f"{new.parent} is kept" in done.stderr


async def test_a_spare_stays_until_the_last_agent_in_it_has_left(open_isolated):
    workspace, site = open_isolated(), Site("default", "twice")
    async with workspace.occupied(site):
        async with workspace.occupied(site):
            folder = Path((await workspace.prepare(site)).path)
        assert (folder / "cart.py").exists()
    assert not folder.exists()
