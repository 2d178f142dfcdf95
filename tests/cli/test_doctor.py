import os
import shutil

import pytest

from kirocord.cli import doctor
from standins.bot import Setup
from standins.discord import payloads
from standins.discord.payloads import FORUM, GENERAL, MEMBER, TRUSTED_ROLE
from standins.discord.server import Fault
from standins.repository import git, make_repository

CREATE_PUBLIC_THREADS = 1 << 35


@pytest.fixture
def setup(tmp_path, discord, kiro, monkeypatch):
    monkeypatch.setattr(doctor.logs, "start", lambda *_: None)
    folder = Setup(tmp_path / "setup", discord, kiro)
    monkeypatch.setattr(os, "environ", folder.env)
    return folder


async def problems(setup, with_prompt=False, **sections):
    """Each failure and warning, as a line."""
    setup.configure(**sections)
    findings = await doctor.examine(setup.file, with_prompt=with_prompt)
    return [
        f"{'FAIL' if each.is_failure else 'warn'} {each.subject}: {each.detail}"
        for each in findings
        if each.is_failure or each.is_warning
    ]


def assert_each_has(lines, *parts):
    assert len(lines) == len(parts), lines
    for line, part in zip(lines, parts, strict=True):
        assert part in line


def deny(discord, channel, permission):
    denial = {"id": payloads.BOT_ROLE, "type": 0, "allow": "0", "deny": str(permission)}
    discord.channels[channel]["permission_overwrites"] = [denial]


async def test_it_passes_a_good_setup_beside_a_running_bot(bot, command, kiro):
    await bot.start()
    done = await command.complete("doctor", "--prompt", state={"dir": bot.state})
    assert done.returncode == 0, done.stdout
    assert f"ok\tconfiguration\tread {command.file}\n" in done.stdout
    assert f"oauth2/authorize?client_id={payloads.APP}" in done.stdout
    assert "warn\tagent\tIt did not read the file" in done.stdout
    assert "ok\tdisk\tworktrees 0.0 MiB, checkpoints 0.0 MiB" in done.stdout
    assert len(kiro.prompts()) == 1


async def test_its_prompt_allows_the_one_cat_and_leaves_no_file(command, kiro):
    kiro.set(runs=["{}; rm -r .", "/bin/bash -lc '{}'"])
    done = await command.complete("doctor", "--prompt")
    assert "ok\tagent\tit runs a command" in done.stdout
    assert kiro.chosen() == ["No", "Yes"]
    assert not list(command.work.iterdir())


async def test_it_names_the_package_to_move_to(command, kiro):
    hello = {"protocolVersion": 1, "agentInfo": {"name": "codex-acp", "version": "0.16.0"}}
    kiro.set(results={"initialize": hello})
    done = await command.complete("doctor", agent={"preset": "codex"})
    assert "no longer maintained" in done.stdout
    assert "npm install -g @agentclientprotocol/codex-acp" in done.stdout
    assert done.returncode == 0


async def test_it_names_every_failure_with_its_remedy(setup, discord, kiro):
    kiro.set(signed_out=True)
    setup.aliases.write_text("[aliases]\noops")
    discord.has_content_intent = False
    for channel in (GENERAL, FORUM):
        deny(discord, channel, CREATE_PUBLIC_THREADS)
    found = await problems(setup, agent={"isolation": "worktree"})
    remedies = ("line 2", "git init", "kiro-cli login", "Message Content")
    assert_each_has(
        found, *remedies, "FAIL #channel11: Grant the bot's role: Create Public Threads."
    )
    assert doctor.report(await doctor.examine(setup.file)) == 1


async def test_it_knows_each_kind_of_channel_and_of_id(setup, discord, monkeypatch):
    voice = {"bitrate": 8000, "user_limit": 0, "rtc_region": None}
    kinds = {"2": 2, "4": 4, "5": 5, "13": 13, "16": 16}
    listed = [payloads.channel(key, kind) | voice for key, kind in kinds.items()]
    guild = payloads.guild([]) | {"channels": listed}
    monkeypatch.setattr(payloads, "guild", lambda _channels: guild)
    await discord.open_thread("11", GENERAL, "a thread", MEMBER)
    discord.faults.append(Fault("GET /channels/403", 403, code=50001))
    discord.faults.append(Fault("GET /guilds/.*/members/9$", 404, code=10007))
    ids = {"allowed_users": [TRUSTED_ROLE, MEMBER], "allowed_roles": [MEMBER, TRUSTED_ROLE, "9"]}
    found = await problems(setup, discord={"allowed_channels": [*kinds, 11, 403, 404], **ids})
    assert_each_has(
        found,
        *(
            "#channel2: Grant the bot's role: Connect.",
            "#channel4: This is a category",
            "#channel13: Grant",
        ),
        *(f"List {GENERAL}", "View Channel", "No such channel"),
        *(f"{TRUSTED_ROLE} is the role", f"{MEMBER} is the user", "9 is no role"),
    )


async def test_it_warns_of_what_only_shows_later(setup, monkeypatch):
    application = payloads.application
    endpoint = {"interactions_endpoint_url": "https://old.example/interactions"}
    monkeypatch.setattr(payloads, "application", lambda *each: application(*each) | endpoint)
    (setup.folder / ".env").write_text("DISCORD_BOT_TOKEN=an-older-token\n")
    (setup.folder / ".env").chmod(0o644)
    git(make_repository(setup.work), "config", "user.useConfigOnly", "true")
    warnings = ("chmod 600", "also in the environment", "can't commit", "not the Gateway")
    assert_each_has(found := await problems(setup), *warnings)
    assert all(each.startswith("warn") for each in found)
    (setup.folder / ".gitconfig").write_text("[user]\nname = bot\nemail = bot@example.invalid\n")
    assert "can't commit" not in str(await problems(setup))


async def test_it_checks_the_agent_without_a_token(setup, kiro):
    found = await problems(
        setup, models={"default": "gpt"}, budget={"step_down": "x"}, discord=None
    )
    unknown = "gpt in [models] is none of the agent's", "x in [budget] is none"
    assert_each_has(found, *unknown, "DISCORD_BOT_TOKEN is not set")
    assert not kiro.prompts()


async def test_it_says_that_it_found_no_file(setup, monkeypatch):
    monkeypatch.chdir(setup.work)
    # With no token, nothing is aimed at the default address.
    monkeypatch.setattr(os, "environ", {"PATH": "", "HOME": str(setup.folder)})
    first, *_ = await doctor.examine(None)
    assert first.is_warning and f"Found no kirocord.toml in {setup.work}" in first.detail


async def test_what_cannot_be_a_token_never_reaches_discord(setup, discord):
    found = await problems(setup, discord={"bot_token": payloads.APP})
    assert_each_has(found, "it looks like an application's id")
    assert not discord.requests


@pytest.mark.parametrize(
    ("keys", "remedy"),
    [
        ({"command": "npx some-agent --acp"}, 'command = "npx" and args = ["some-agent", "--acp"]'),
        ({"command": "./kirocord.toml"}, "Make it an executable file"),
    ],
)
async def test_a_host_is_checked_only_for_what_it_needs(setup, keys, remedy):
    setup.aliases.write_text("oops")
    found = await problems(setup, discord=None, host={"listen": "127.0.0.1:1"}, agent=keys)
    assert_each_has(found, "[host] needs listen and token", remedy)


async def test_it_names_an_old_git_and_a_glob_that_matches_nothing(command):
    (old := command.folder / "bin/git").parent.mkdir()
    lie = 'case "$*" in *--version) echo git version 2.34.1; exit;; esac'
    old.write_text(f'#!/bin/sh\n{lie}\nexec {shutil.which("git")} "$@"\n')
    old.chmod(0o755)
    command.env |= {"PATH": f"{old.parent}:{command.env['PATH']}", "COLUMNS": "300"}
    done = await command.complete("doctor", models={"hide": ["*opsu*", "*opus*"]})
    assert "git 2.34.1 is too old: keep and ship need git 2.38" in done.stdout
    assert "*opsu* in [models] hide" in done.stdout and "*opus*" not in done.stdout
