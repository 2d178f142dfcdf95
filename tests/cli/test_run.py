import asyncio
import json
import os
import re
import signal
import socket

import pytest
from yarl import URL

from standins.discord.payloads import TOKEN
from standins.remote import Network
from standins.waiting import until


@pytest.mark.parametrize(
    ("sections", "status", "cause"),
    [
        ({"discord": {"alowed_users": ["1"]}}, 78, "alowed_users.*allowed_users"),
        ({"discord": {"bot_token": ""}}, 78, "token is empty"),
        ({"discord": {"bot_token": TOKEN[:-3] + "bad"}}, 77, "refused the bot token.*Reset Token"),
        ({"agent": {"command": "no-such-agent"}}, 78, "no-such-agent was not found"),
        ({"agent": {"preset": "gemini", "command": "absent"}}, 78, "install -g @google/gemini-cli"),
        ({"agent": {"working_dir": "absent"}}, 78, "absent is not a folder"),
    ],
)
async def test_a_bad_setup_ends_with_its_cause(command, kiro, sections, status, cause):
    command.launch("run", **sections)
    assert await command.exit_status() == status
    assert re.search(cause, command.log)
    assert not kiro.running()


async def test_a_refused_intent_ends_with_its_remedy(command, discord):
    discord.gateway.refuse_with = 4014
    command.launch("run")
    assert await command.exit_status() == os.EX_NOPERM
    assert "Message Content intent is off" in command.log


async def test_a_token_that_is_reset_while_running_ends_with_its_remedy(command, discord):
    await command.start()
    await discord.gateway.drop(resumable=False, code=4004)
    assert await command.exit_status() == os.EX_NOPERM
    assert "refused the bot token" in command.log


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
async def test_a_stuck_agent_and_its_child_do_not_outlive_a_restart(command, discord, kiro, how):
    await command.start()
    thread = await discord.mention("[[child]] [[freeze]]")
    await until(lambda: kiro.journal("frozen"))
    said = await discord.say(thread, "[[echo queued]]")
    await until(lambda: said["id"] in discord.reactions)
    before, status = set(kiro.running()), await command.stop(how)
    if how == signal.SIGTERM:
        assert (status, kiro.running()) == (0, [])
    await command.start()
    await discord.see(thread, "interrupted.*queued answer")
    assert len(kiro.prompts()) == 2
    assert before.isdisjoint(kiro.running())


async def test_the_agent_gets_a_clean_environment_whatever_is_inherited(command, discord, kiro):
    command.env |= {"UNRELATED": "a", "KIRO_X": "b", "DISCORD_OTHER": "c"}
    env = {"GIVEN": "d", "COPY": "Bot ${DISCORD_BOT_TOKEN}"}
    await command.start(agent={"inherit_env": "DISCORD_*", "env": env})
    (start,) = await until(lambda: kiro.journal("start"))
    assert {"KIRO_X": "b", "DISCORD_OTHER": "c", "GIVEN": "d"}.items() <= start["env"].items()
    assert "UNRELATED" not in start["env"]
    assert TOKEN not in json.dumps(start["env"])
    assert re.search(f"works in {command.work}.*open to owners", command.log, re.DOTALL)


async def test_the_demo_keeps_its_state_apart_and_loads_no_buzz(command, discord, kiro):
    command.env["PYTHONPROFILEIMPORTTIME"] = "1"
    await command.start("--demo")
    await discord.see(await discord.mention("hello"), "This is a demo")
    assert [each.name for each in command.state.iterdir()] == ["demo"]
    assert not kiro.journal("start")
    assert "kirocord.transports.discord" in command.log
    assert not re.search("nostr|kirocord.transports.buzz", command.log)


async def test_a_service_reads_dot_env_says_when_it_is_ready_and_logs_json(command, discord, kiro):
    del command.env["DISCORD_BOT_TOKEN"]
    secrets = f'DISCORD_BOT_TOKEN="Bot {TOKEN}"\nKIRO_API_KEY=a-key-for-kiro\nOTHER=1\n'
    (command.folder / ".env").write_text(secrets)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(name := f"\0kirocord-test-{os.getpid()}")
        systemd.settimeout(60)
        command.env["NOTIFY_SOCKET"] = name.replace("\0", "@")
        command.launch("run", "--log-format", "json", "--log-level", "DEBUG")
        assert await asyncio.to_thread(systemd.recv, 100) == b"READY=1"
    assert discord.gateway.sessions_opened == 1
    thread = await discord.converse(kiro.script(f"{TOKEN} a-key-for-kiro ") + " PRIVATE")
    assert "[secret] [secret]" in discord.text_in(thread).replace("\\", "")
    given = kiro.journal("start")[0]["env"]
    assert given.keys() & {"KIRO_API_KEY", "OTHER", "NOTIFY_SOCKET"} == {"KIRO_API_KEY"}
    assert await command.stop() == 0
    assert "Shutting down" in [json.loads(each)["message"] for each in command.log.splitlines()]
    assert "PRIVATE" not in command.log


# Stands for a resolver that never answers.
HUNG_LOOKUPS = """
import socket, time
look_up = socket.getaddrinfo
def hang(host, *rest, **named):
    return time.sleep(300) if host == "host.invalid" else look_up(host, *rest, **named)
socket.getaddrinfo = hang
"""


async def test_a_network_that_has_fallen_silent_holds_up_no_shutdown(command, discord, kiro):
    await (network := Network(URL(discord.origin).port)).start()
    discord.gateway.url = f"ws://127.0.0.1:{network.port}/gateway"
    (command.folder / "sitecustomize.py").write_text(HUNG_LOOKUPS)
    command.env["PYTHONPATH"] = str(command.folder)
    await command.start(
        discord={"api_url": f"http://127.0.0.1:{network.port}/api/v10"},
        agents={"far": {"urls": ["ws://host.invalid/acp"]}},
    )
    await discord.see(await discord.mention("[[echo begun]] [[hold]]"), "begun")
    network.fall_silent()
    assert await command.stop() == 0
    assert not kiro.running()
    await network.cut()


MISSED_CANCELLATION = """
from hikari.impl.shard import GatewayShardImpl
GatewayShardImpl.close = GatewayShardImpl.join
"""


async def test_a_shard_that_misses_its_cancellation_holds_up_no_shutdown(command):
    (command.folder / "sitecustomize.py").write_text(MISSED_CANCELLATION)
    command.env["PYTHONPATH"] = str(command.folder)
    await command.start()
    assert await command.stop() == 0
    assert "did not close in time" in command.log
