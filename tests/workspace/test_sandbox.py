"""The sandbox, as its user meets it."""

import asyncio
import os
import tempfile
import threading
from pathlib import Path

import psutil
import pytest

from kirocord.cli import doctor
from kirocord.cli.host import serve
from kirocord.cli.machine import open_machine
from kirocord.config import loading
from kirocord.config.live import LiveConfig
from kirocord.errors import ConfigError
from kirocord.workspace import landlock, sandbox
from kirocord.workspace.base import KeepRequest, Span, WorkspaceError, fork_site
from kirocord.workspace.layout import Layout
from kirocord.workspace.sandbox import Rights, Sandbox, git_folders, system_obstacle
from kirocord.workspace.spawning import spawn
from kirocord_acp.transports.base import Site
from standins.bot import config_in
from standins.discord.payloads import OWNER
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
    return {"isolation": None, "sandbox": None, "sandbox_writable": [str(kiro.folder)]}


async def test_an_agent_works_and_commits_but_reaches_no_secret(bot, discord, kiro, confined):
    make_repository(bot.work)
    (bot.folder / ".env").write_text("SOME_SETTING=1\n")
    (bot.folder / "shortcut").symlink_to(bot.file)
    shell(
        bot.folder, "mkdir -p .ssh .config/gh .cache; touch .ssh/key .config/gh/hosts .zsh_history"
    )
    await bot.start(agent=confined | {"preset": "kiro"})
    await discord.converse()
    neighbour = kiro.last_folder()
    allowed = {
        "commit": COMMIT,
        "temporary": 'file=$(mktemp) && echo 1 > "$file" && ln "$file" moved && echo $TMPDIR > tmp',
        "own-folders": "touch ~/.kiro/session ~/.local/share/kiro-cli/data",
        "read": f"cat {bot.work}/cart.py /etc/passwd",
        "stash": "echo draft >> mine.txt && git -c user.name=a -c user.email=a@b stash",
        "settings": "git config core.pager cat && touch .git/hooks/pre-push",
        "caches": "mkdir -p $XDG_CACHE_HOME/pip $npm_config_cache",
        "shared-memory": "rm $(mktemp -p /dev/shm)",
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
        "home": "touch ~/.profile || touch ~/.cache/program",
        "personal": "cat ~/.ssh/key || cat ~/.config/gh/hosts || cat ~/.zsh_history",
        "hooks": f"touch {bot.work}/.git/hooks/pre-commit || echo >> {bot.work}/.git/config",
        "branches": f"git -C {bot.work} branch planted",
        "checkpoints": f"cat {neighbour.parents[2]}/checkpoints/*/*/memo",
        "tmp-that-holds-a-project": f"touch {bot.folder.parent}/new",
    }
    thread = await discord.converse(f"[[sh {attempts(allowed | refused)}]]")
    assert successes(discord.text_in(thread)) == set(allowed)
    temporary = Path((kiro.last_folder() / "tmp").read_text().strip())
    assert temporary.is_dir()
    await bot.stop()
    assert not temporary.exists()


async def test_a_host_confines_its_agents(bot, discord, start_host, tmp_path):
    host = await start_host(agent={"sandbox": "auto", "sandbox_writable": ["kiro"]})
    make_repository(host.work)
    (dotenv := host.work.with_name(".env")).write_text("KIROCORD_HOST_TOKEN=1\n")
    await bot.start(agent=pointing_at(host))
    script = attempts({"commit": COMMIT, "dotenv": f"cat {dotenv}", "write": "touch ../new"})
    assert successes(discord.text_in(await discord.converse(f"[[sh {script}]]"))) == {"commit"}


async def test_no_agent_starts_where_it_could_reach_a_secret(bot, discord, kiro, confined):
    await bot.start(agent=confined | {"working_dir": ".", "sandbox": True})
    await discord.see(await discord.mention("hello"), r"sandbox.*which holds \S+kirocord\.toml")
    assert not kiro.journal("start")


async def test_listed_secrets_of_the_users_are_open_and_the_bots_never(bot, discord, confined):
    make_repository(bot.work)
    shell(bot.folder, "mkdir .aws .ssh; touch .aws/config .aws/credentials .ssh/key")
    tries = {name: f"cat ~/{name}" for name in (".aws/config", ".aws/credentials", ".ssh/key")}
    tries |= {"own": f"cat {bot.file} || cat {bot.state}/kirocord.sqlite3"}
    tries |= {"write": "echo >> ~/.aws/config"}
    expected = {
        (bot.folder / ".aws/config", bot.file, bot.state): {".aws/config"},
        (bot.folder,): {".aws/config", ".aws/credentials", ".ssh/key"},
    }
    for listed, readable in expected.items():
        await bot.restart(agent=confined | {"sandbox_readable": listed})
        thread = await discord.converse(f"[[sh {attempts(tries)}]]")
        assert successes(discord.text_in(thread)) == readable


async def test_owners_alone_are_confined_too_and_no_list_opens_other_worktrees(
    bot, discord, kiro, confined
):
    make_repository(bot.work)
    await bot.start(discord={"allowed_users": None, "allowed_roles": None}, agent=confined)
    await discord.converse(by=OWNER)
    neighbour = kiro.last_folder()
    await bot.restart(agent={"sandbox_readable": [neighbour]})
    tries = {"project": f"cat {bot.work}/cart.py", "neighbour": f"cat {neighbour}/cart.py"}
    thread = await discord.converse(f"[[sh {attempts(tries)}]]", by=OWNER)
    assert successes(discord.text_in(thread)) == {"project"}


async def test_a_sandbox_that_stops_working_starts_no_agent_for_a_team(
    bot, discord, kiro, confined, monkeypatch
):
    await bot.start(agent=confined, pool={"spare_sessions": 0})
    await discord.converse()
    monkeypatch.setattr(sandbox, "system_obstacle", lambda: "Landlock is gone")
    await discord.see(await discord.mention("hello"), "Landlock is gone")
    assert len(kiro.prompts()) == 1


async def test_where_it_cannot_be_on_only_owners_are_served(bot, discord, confined, start_host):
    with pytest.raises(ConfigError, match=r"holds \S+kirocord\.toml.*write sandbox = false"):
        await bot.start(agent=confined | {"working_dir": "."})
    bot.task = None
    await bot.start(discord={"allowed_users": None, "allowed_roles": None})
    await discord.converse(by=OWNER)
    host = config_in(bot.folder, agent={"working_dir": ".", "command": "sh"}, host={"token": "t"})
    with pytest.raises(ConfigError, match="write sandbox = false"):
        await serve(LiveConfig(host), asyncio.Event())


@pytest.mark.parametrize("where", ["here", "on a host"])
async def test_an_agent_that_fails_to_sign_in_is_said_to_be_confined(
    bot, discord, kiro, confined, start_host, where
):
    if where == "on a host":
        host = await start_host(agent={"sandbox": "auto", "sandbox_writable": ["kiro"]})
        kiro, confined = host.kiro, pointing_at(host)
    kiro.set(signed_out=True)
    await bot.start(agent=confined)
    advice = "not signed in.*sandbox is on.*sandbox_readable.*sandbox = false"
    await discord.see(await discord.mention("hello"), advice)


async def test_obstacles_and_an_old_kernels_gaps_are_named(bot, monkeypatch):
    async def obstacle(**agent):
        bot.configure(agent={"working_dir": "work", "sandbox_writable": []} | agent)
        async with open_machine(loading.load(bot.file, bot.env, ("agent", "state"))) as machine:
            return await machine.sandbox_obstacle(machine.agents.default)

    (bot.state / "inner").mkdir(parents=True)
    assert not await obstacle()
    assert f"which holds {bot.file}" in await obstacle(sandbox_writable=["work/../.."])
    assert f"which lies in {bot.state}" in await obstacle(working_dir="state/inner")
    (bot.folder / ".env").symlink_to(bot.work / "variables")
    assert f"which holds {bot.folder}/.env" in await obstacle()
    (bot.folder / ".env").unlink()
    monkeypatch.setattr(sandbox, "system_obstacle", system_obstacle.__wrapped__)
    monkeypatch.setattr(landlock, "abi_version", lambda: 1)
    assert "takes Linux 5.19" in await obstacle()
    monkeypatch.setattr(landlock, "abi_version", lambda: 3)
    monkeypatch.setattr(doctor.logs, "start", lambda *_: None)
    assert not await obstacle(sandbox=None)
    on, gap = (e.detail for e in await doctor.examine(bot.file) if e.subject == "sandbox")
    assert on.startswith("on") and "signals" in gap


def test_a_shared_folder_is_opened_only_if_it_holds_nothing_to_guard(tmp_path):
    box = Sandbox([tmp_path / "a/secret"], [tmp_path / "b/.ssh"], Layout(tmp_path / "c/own"), "bot")
    opened = [name for name in "abcde" if box.can_open(tmp_path / name, [tmp_path / "d/project"])]
    assert opened == ["e"]


async def test_hooks_the_setup_and_the_bots_own_file_work_are_confined(
    open_workspace, work, tmp_path
):
    (secret := tmp_path / "secret").write_text("token\n")
    (cache := tmp_path / "cache").mkdir()
    tries = {"tree": "touch local.cfg", "cache": f"touch {cache}/new", "secret": f"cat {secret}"}
    tries |= {"project": f"touch {work}/new", "notes": f"cat {tmp_path}/own/checkpoints/*/*/memo"}
    tries |= {"git-folder": f"touch {work}/.git/new"}
    hook = work / ".git/hooks/post-checkout"
    hook.write_text(f"#!/bin/sh\n({attempts(tries)}) > .git/hook.log\n")
    hook.chmod(0o755)
    setup = f"({attempts(tries)}) > local.cfg; echo fine > /dev/stderr"
    workspace = open_workspace(work, setup=setup, secrets=[secret], writable=[cache])
    fork = fork_site("default", "one")
    base = await workspace.fork(Site(), await workspace.checkpoint(Site(), "thread"), fork, "title")
    folder = Path((await workspace.prepare(fork)).path)
    for log in (folder / ".git/hook.log", folder / "local.cfg"):
        assert successes(log.read_text()) == {"tree", "cache"}

    earlier = files_in(work)
    shell(folder, "echo 2 > cart.py")
    merge = await workspace.keep(Site(), KeepRequest("key", fork, base), "thread")
    assert await workspace.read(Site(), "cart.py", "thread", for_an_owner=False) == b"2\n"
    await workspace.rewind(Site(), [merge.span])
    assert files_in(work) == earlier
    assert (folder / await workspace.save(fork, "a.pdf", b"1", "fork")).exists()


async def test_what_an_agent_leaves_for_the_bots_git_stays_in_its_worktree(
    open_isolated, work, tmp_path
):
    workspace, site = open_isolated(), Site(worktree="one")
    folder = Path((await workspace.prepare(site, "title")).path)
    tries = {"project": f"touch {work}/.git/hooks/planted", "own": "true"}
    tries |= {"notes": f"cat {tmp_path}/own/checkpoints/*/*/memo"}
    (folder / "filter.sh").write_text(f"({attempts(tries)}) >> {folder}/local.cfg; tr a-z n-za-m\n")
    shell(
        folder,
        f"""git config filter.git-crypt.clean 'sh {folder}/filter.sh'
        git config filter.git-crypt.smudge 'sh {folder}/filter.sh'
        echo 'cart.py filter=git-crypt' > .gitattributes
        git add .; git add --renormalize .; git commit -qm Filter
        rm -f local.cfg {work}/.git/hooks/planted""",
    )
    await workspace.finish_turn(site, "thread")
    before = await workspace.checkpoint(site, "thread")
    shell(folder, "echo 2 > cart.py")
    await workspace.rewind(site, [Span(before, await workspace.checkpoint(site, "thread"))])
    assert successes((folder / "local.cfg").read_text()) == {"own"}


async def test_a_working_folder_that_leads_elsewhere_serves_no_secret(
    open_workspace, work, tmp_path
):
    (secret := tmp_path / "secret").write_text("token\n")
    shell(work, "mkdir app; touch app/file; git add .; git commit -qm App")
    workspace = open_workspace(work / "app", isolation="worktree", secrets=[secret])
    folder = Path((await workspace.prepare(site := Site(worktree="one"), "title")).path)
    shell(folder.parent, f"rm -r app; ln -s {tmp_path} app")
    with pytest.raises(WorkspaceError, match="Permission denied"):
        await workspace.read(site, "secret", "thread", for_an_owner=True)


def test_only_a_trees_own_repository_is_opened(work, tmp_path):
    git(work, "worktree", "add", "-q", linked := tmp_path / "linked")
    assert git_folders(work) == git_folders(linked) == (work / ".git",)
    shell(
        tmp_path,
        "git init -q outer; cd outer; git -c protocol.file.allow=always submodule -q add ../work",
    )
    assert git_folders(tmp_path / "outer/work") == (tmp_path / "outer/.git/modules/work",)
    for script in (
        "echo gitdir: ../outer/.git/modules/work > .git",
        "cp ../linked/.git .git",
        "rm .git; ln -s ../work/.git .git",
    ):
        (other := tmp_path / "other").mkdir(exist_ok=True)
        shell(other, script)
        assert git_folders(other) == ()


async def test_a_writable_path_inside_another_opens_nothing_more(tmp_path):
    shell(tmp_path, "mkdir -p work away own/tmp/{bot,other}-left; ln -s ../away work/cache")
    box = Sandbox([tmp_path / "secret"], [], Layout(tmp_path / "own"), "bot")
    rights = Rights((tmp_path / "work", tmp_path / "work/cache"))
    with pytest.raises(PermissionError):
        await box.do((tmp_path / "away/new").touch, rights)
    await box.sweep()
    assert [each.name for each in tmp_path.glob("own/tmp/*")] == ["other-left"]


async def test_no_program_is_confined_to_a_folder_that_holds_a_secret(tmp_path):
    box = Sandbox([tmp_path / "secret"], [], Layout(tmp_path / "own"), "bot")
    with pytest.raises(WorkspaceError, match=r"holds .*secret"):
        async with box.cell(Rights((tmp_path,))):
            pass


async def test_a_confined_program_starts_only_when_the_thread_that_confined_it_is_gone(tmp_path):
    """That thread is in the bot's process and in the program's Landlock domain."""
    threads = []

    def confine():
        threads.append(threading.get_native_id())

    with tempfile.TemporaryFile() as stream:
        streams = stream, stream, stream
        process = await spawn(["touch", "ran"], tmp_path, os.environ, streams, confine)
        assert not Path(f"/proc/self/task/{threads[0]}").exists()
        assert psutil.Process(process.pid).name() in ("sh", "dash", "bash")
        assert not (tmp_path / "ran").exists()
        process.open_gate()
        assert await process.wait() == 0 and (tmp_path / "ran").exists()
