import asyncio
import os
import shlex
import stat
import subprocess
import tomllib
from argparse import Namespace

import pytest

from kirocord.cli import doctor, init
from kirocord.cli.main import main
from kirocord.workspace.sandbox import system_obstacle
from standins.discord.payloads import APP, TOKEN
from standins.repository import git, make_repository
from standins.terminal import ENTER, Terminal, pasted


def test_flags_fill_the_file_and_nothing_is_overwritten(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (repository := tmp_path / 'a "repo" \\ é').mkdir()
    (tmp_path / "aliases.toml").write_text("mine")
    for agent in ("Claude", "codex"):
        assert main(["init", "--agent", agent, "--working-dir", repository.name]) == 0
    written = tomllib.loads((tmp_path / "kirocord.toml").read_text())["agent"]
    assert (written["preset"], written["working_dir"]) == ("claude", str(repository))
    assert (tmp_path / "aliases.toml").read_text() == "mine"
    assert "kirocord.toml exists" in capsys.readouterr().out


async def test_it_asks_for_the_agent_and_the_repository(command, kiro):
    """With no token, as the new file names the real Discord."""
    del command.env["DISCORD_BOT_TOKEN"]
    (program := command.folder / "bin" / "claude-code-acp").parent.mkdir()
    program.write_text(f"#!/bin/sh\nexec {shlex.join(kiro.command)}\n")
    program.chmod(0o755)
    command.env["PATH"] = str(program.parent)
    with Terminal(command, "init") as terminal:
        for question, answer in {
            r"found here: claude\..*\[claude\]:": "cursor",
            r"Type one of.*\[claude\]:": "",
            "Repository": "absent",
            "There is no folder.*Repository": "'~/work' ",
            "Bot token": "",
        }.items():
            await terminal.see(question)
            terminal.type(answer + ENTER)
        assert await terminal.exit_status() == 1
        await terminal.see("FAIL +discord.*DISCORD_BOT_TOKEN.*Mend what failed")
    written = tomllib.loads(command.file.read_text())["agent"]
    wanted = {"preset": "claude", "command": program.name, "working_dir": str(command.work)}
    assert wanted.items() <= written.items()
    assert not (command.folder / ".env").exists()


async def test_it_takes_a_pasted_token_and_ends_with_doctor_and_the_invite_link(command):
    command.configure()
    del command.env["DISCORD_BOT_TOKEN"]
    with Terminal(command, "init") as terminal:
        await terminal.see("Bot token")
        terminal.type(APP + ENTER)
        await terminal.see("looks like an application's id.*Bot token")
        terminal.type(pasted(f'"Bot {TOKEN}" ') + ENTER)
        assert await terminal.exit_status() == 0
        await terminal.see("signed in as.*invite link.*kirocord run")
    assert f"client_id={APP}&scope=bot+applications.commands&permissions=".encode() in terminal.raw
    assert TOKEN.encode() not in terminal.raw
    assert (file := command.folder / ".env").read_text() == f"DISCORD_BOT_TOKEN={TOKEN}\n"
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


@pytest.mark.skipif(bool(system_obstacle()), reason="this system has no sandbox")
async def test_the_sandbox_is_on_unless_a_shared_folder_holds_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(doctor.logs, "start", lambda *_: None)
    (folder := tmp_path / "folder").mkdir()

    async def verdict(file):
        await init.main(Namespace(config=file, agent=None, working_dir=str(folder)))
        (found,) = (each for each in await doctor.examine(file) if each.subject == "sandbox")
        return found

    assert (await verdict(tmp_path / "kirocord.toml")).detail == "on, for kiro-cli"
    inside = await verdict(file := folder / "kirocord.toml")
    assert inside.detail.startswith("Off") and inside.is_warning
    file.write_text('[discord]\nallowed_users = [1]\n[agent]\nworking_dir = "."\n')
    assert (await verdict(file)).is_failure
    file.write_text('[agent]\nsandbox = true\nworking_dir = "."\n')
    assert (await verdict(file)).is_failure
    make_repository(folder)
    assert (await verdict(file)).detail == "on, for kiro-cli"


async def test_in_a_repository_git_is_told_once_to_ignore_the_env_file(tmp_path):
    work = make_repository(tmp_path / "work")
    file = work / "bot [1]/kirocord.toml"
    for _twice in range(2):
        await init.main(Namespace(config=file, agent="claude", working_dir=None))
    file.with_name(".env").touch()
    assert ".env" not in git(work, "status", "--short", "--untracked-files=all")
    assert (work / ".git/info/exclude").read_text().count(".env") == 1


async def test_it_offers_the_test_command_and_ends_with_a_command_that_works(command):
    (command.work / "Cargo.toml").touch()
    arguments = ("init", "--working-dir", command.work, "--config", "my bot/kirocord.toml")
    done = await command.complete(*arguments, discord=None)
    assert '# check = "cargo test"' in (command.folder / "my bot/kirocord.toml").read_text()
    how = {"cwd": command.folder, "env": command.env | {"PATH": os.defpath}, "text": True}
    last_line = done.stdout.splitlines()[-1]
    went_on = await asyncio.to_thread(
        subprocess.run, ["sh", "-c", last_line], capture_output=True, **how
    )
    assert "my bot/kirocord.toml" in went_on.stdout
