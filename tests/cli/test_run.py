import json
import re
import signal

import pytest

from standins.discord.payloads import TOKEN
from standins.waiting import until


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"discord": {"alowed_users": ["1"]}}, "alowed_users.*allowed_users"),
        ({"discord": {"bot_token": ""}}, "token is empty"),
        ({"discord": {"bot_token": TOKEN[:-3] + "bad"}}, "refused the bot token.*Reset Token"),
        ({"agent": {"command": "no-such-agent"}}, "no-such-agent was not found"),
        ({"agent": {"working_dir": "absent"}}, "absent is not a folder"),
    ],
)
async def test_a_bad_setup_ends_with_its_cause(command, kiro, sections, cause):
    command.launch("run", **sections)
    assert await command.exit_status() == 1
    assert re.search(cause, command.log)
    assert not kiro.running()


async def test_a_refused_intent_ends_with_its_remedy(command, discord):
    discord.gateway.refuse_with = 4014
    command.launch("run")
    assert await command.exit_status() == 1
    assert "Message Content intent is off" in command.log


async def test_a_token_that_is_reset_while_running_ends_with_its_remedy(command, discord):
    await command.start()
    await discord.gateway.drop(resumable=False, code=4004)
    assert await command.exit_status() == 1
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
