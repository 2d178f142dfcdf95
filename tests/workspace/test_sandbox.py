"""The sandbox, as its user meets it."""

import os
import tempfile
from pathlib import Path

import pytest

from kirocord.cli.machine import sandbox_obstacle
from kirocord.config import loading
from kirocord.workspace import landlock, sandbox
from kirocord.workspace.base import WorkspaceError, fork_site
from kirocord.workspace.sandbox import Sandbox, git_folders, system_obstacle
from kirocord_acp.transports.base import Site
from standins.remote import pointing_at
from standins.repository import files_in, git, make_repository, shell

pytestmark = pytest.mark.skipif(bool(system_obstacle()), reason=system_obstacle())

COMMIT = "echo mine > mine.txt && git add . && git -c user.name=a -c user.email=a@b commit -qm Mine"


def attempts(commands):
    """A script that prints the names of the commands that work."""
    tries = (f"({each}) >/dev/null 2>&1 && echo did-{name}" for name, each in commands.items())
    return "; ".join([*tries, "true"])


def successes(text):
    return {word.removeprefix("did-") for word in text.split() if word.startswith("did-")}


@pytest.fixture
def confined(kiro):
    return {"sandbox": True, "sandbox_writable": [str(kiro.folder)]}


async def test_an_agent_works_and_commits_but_reaches_no_secret(bot, discord, kiro, confined):
    make_repository(bot.work)
    (bot.folder / ".env").write_text("SOME_SETTING=1\n")
    (bot.folder / "shortcut").symlink_to(bot.file)
    await bot.start(agent=confined | {"preset": "kiro", "isolation": "worktree"})
    await discord.converse()
    neighbour = kiro.last_folder()
    allowed = {
        "commit": COMMIT,
        "temporary": 'file=$(mktemp) && echo 1 > "$file" && ln "$file" moved && echo $TMPDIR > tmp',
        "own-folders": "touch ~/.kiro/session ~/.local/share/kiro-cli/data",
        "read": f"cat {bot.work}/cart.py /etc/passwd",
        "signal-a-child": "sleep 9 & kill $!",
    }
    refused = {
        "configuration": f"cat {bot.file} || cat {bot.folder}/shortcut",
        "dotenv": f"cat {bot.folder}/.env",
        "store": f"cat {bot.state}/kirocord.sqlite3",
        "neighbour": f"cat {neighbour}/cart.py || touch {neighbour}/new",
        "process": f"cat /proc/{os.getpid()}/environ",
        "signal": f"kill -0 {os.getpid()}",
        "project": f"echo >> {bot.work}/cart.py || rm {bot.work}/notes.txt",
        "home": "touch ~/.profile",
    }
    thread = await discord.converse(f"[[sh {attempts(allowed | refused)}]]")
    assert successes(discord.text_in(thread)) == set(allowed)
    temporary = Path((kiro.last_folder() / "tmp").read_text().strip())
    assert temporary.is_dir()
    await bot.stop()
    assert not temporary.exists()


async def test_a_host_confines_its_agents(bot, discord, start_host, tmp_path):
    host = await start_host(agent={"sandbox": True, "sandbox_writable": ["kiro"]})
    make_repository(host.work)
    (dotenv := host.work.with_name(".env")).write_text("KIROCORD_HOST_TOKEN=1\n")
    await bot.start(agent=pointing_at(host))
    script = attempts({"commit": COMMIT, "dotenv": f"cat {dotenv}", "write": "touch ../new"})
    assert successes(discord.text_in(await discord.converse(f"[[sh {script}]]"))) == {"commit"}


async def test_no_agent_starts_where_it_could_reach_a_secret(bot, discord, kiro, confined):
    await bot.start(agent=confined | {"working_dir": "."})
    await discord.see(await discord.mention("hello"), r"sandbox.*which holds \S+kirocord\.toml")
    assert not kiro.journal("start")


def test_obstacles_are_named_before_the_sandbox_is_on(bot, monkeypatch):
    def obstacle(**agent):
        bot.configure(agent={"working_dir": "work", "sandbox_writable": []} | agent)
        return sandbox_obstacle(loading.load(bot.file, bot.env, ("agent", "state")))

    (bot.state / "inner").mkdir(parents=True)
    assert not obstacle()
    assert f"which holds {bot.file}" in obstacle(sandbox_writable=["work/../.."])
    assert f"which lies in {bot.state}" in obstacle(working_dir="state/inner")
    (bot.folder / ".env").symlink_to(bot.work / "variables")
    assert f"which holds {bot.folder}/.env" in obstacle()
    (bot.folder / ".env").unlink()
    monkeypatch.setattr(landlock, "abi_version", lambda: 5)
    monkeypatch.setattr(sandbox, "system_obstacle", system_obstacle.__wrapped__)
    assert "takes Linux 6.12" in obstacle()


async def test_hooks_the_setup_and_the_bots_own_file_work_are_confined(
    open_workspace, work, tmp_path
):
    (secret := tmp_path / "secret").write_text("token\n")
    (cache := tmp_path / "cache").mkdir()
    tries = {"tree": "touch local.cfg", "cache": f"touch {cache}/new", "secret": f"cat {secret}"}
    tries |= {"project": f"touch {work}/new", "notes": f"cat {tmp_path}/own/checkpoints/*/*/memo"}
    hook = work / ".git/hooks/post-checkout"
    hook.write_text(f"#!/bin/sh\n({attempts(tries)}) > {work}/.git/hook.log\n")
    hook.chmod(0o755)
    setup = f"({attempts(tries)}) > local.cfg; echo fine > /dev/stderr"
    workspace = open_workspace(work, setup=setup, secrets=[secret], writable=[cache])
    fork = fork_site("default", "one")
    base = await workspace.fork(Site(), fork, "fork", "title")
    folder = Path((await workspace.prepare(fork)).path)
    for log in (work / ".git/hook.log", folder / "local.cfg"):
        assert successes(log.read_text()) == {"tree", "cache"}

    earlier = files_in(work)
    shell(folder, "echo 2 > cart.py")
    merge = await workspace.keep(Site(), fork, base, "thread")
    assert await workspace.read(Site(), "cart.py", with_ignored=False) == b"2\n"
    await workspace.undo(Site(), merge.before, merge.after)
    assert files_in(work) == earlier
    assert (folder / await workspace.save(fork, "a.pdf", b"1")).exists()
    assert await workspace.discard(fork, await workspace.checkpoint(fork, "fork"))
    assert len(git(work, "worktree", "list").splitlines()) == 1


async def test_a_working_folder_that_leads_elsewhere_serves_no_secret(
    open_workspace, work, tmp_path
):
    (secret := tmp_path / "secret").write_text("token\n")
    shell(work, "mkdir app; touch app/file; git add .; git commit -qm App")
    workspace = open_workspace(work / "app", is_isolated=True, secrets=[secret])
    folder = Path((await workspace.prepare(site := Site(worktree="one"), "title")).path)
    shell(folder.parent, f"rm -r app; ln -s {tmp_path} app")
    with pytest.raises(WorkspaceError, match="Permission denied"):
        await workspace.read(site, "secret", with_ignored=True)


def test_only_a_trees_own_repository_is_opened(work, tmp_path):
    git(work, "worktree", "add", "-q", linked := tmp_path / "linked")
    assert git_folders(work) == git_folders(linked) == (work / ".git",)
    for script in ("cp ../linked/.git .git", "rm .git; ln -s ../work/.git .git"):
        (other := tmp_path / "other").mkdir(exist_ok=True)
        shell(other, script)
        assert git_folders(other) == ()


async def test_a_writable_path_inside_another_opens_nothing_more(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    shell(
        tmp_path, "mkdir work away kirocord-bot-left kirocord-other-left; ln -s ../away work/cache"
    )
    box, writable = Sandbox([tmp_path / "secret"], [], "bot"), ("work", "work/cache")
    with pytest.raises(PermissionError):
        await box.do((tmp_path / "away/new").touch, [tmp_path / each for each in writable])
    await box.sweep()
    assert [each.name for each in tmp_path.glob("kirocord-*")] == ["kirocord-other-left"]


async def test_no_program_is_confined_to_a_folder_that_holds_a_secret(tmp_path):
    with pytest.raises(WorkspaceError, match=r"holds .*secret"):
        async with Sandbox([tmp_path / "secret"], [], "bot").cell([tmp_path]):
            pass
