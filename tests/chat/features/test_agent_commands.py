import re

import pytest

from standins.discord.payloads import GENERAL, OWNER
from standins.waiting import until

OURS = {"model": "model", "effort": "effort", "mode": "mode", "agent": "agent", "quit": "release"}
COMMANDS = {"review": "Review the changes", "preview": "", "mcp-add": "Add a server", "$pdf": ""}


@pytest.mark.usefixtures("each_engine")
async def test_commands_are_listed_and_run_within_the_bots_rules(bot, discord, kiro):
    kiro.set(commands=COMMANDS | dict.fromkeys(OURS, ""))
    await bot.start()
    thread = await discord.converse()
    listing = await discord.ask(thread, "!run", "review.*Review the changes")
    assert not re.search("mcp-add|quit|effort", listing)
    await discord.ask(thread, "!run", "mcp-add", by=OWNER)
    assert list(await discord.autocomplete(thread, "rev", command="run")) == ["review", "preview"]
    assert not await discord.autocomplete(thread, "mcp", command="run")

    await discord.ask(thread, "!run nope", "nope is not supported")
    await discord.ask(thread, "!run MCP-add jira", "not allowed")
    for theirs, ours in OURS.items():
        await discord.ask(thread, f"!run /{theirs} x", f"not passed on.*!{ours}", by=OWNER)
    assert len(kiro.prompts()) == 1

    await discord.ask(thread, "!run Review the\ncart", "answer 2")
    await discord.ask(thread, "!run mcp-add jira", "answer 3", by=OWNER)
    await discord.slash(thread, "run", "answer 4", name="$pdf", arguments="a.pdf")
    await discord.slash(thread, "run", "answer 5", name="review · Review the changes")
    assert kiro.prompts()[1:] == ["/review the\ncart", "/mcp-add jira", "$pdf a.pdf", "/review"]


async def test_a_command_is_a_turn_of_its_own_and_can_open_a_thread(bot, discord, kiro):
    kiro.set(commands=COMMANDS)
    await bot.start(agent={"owner_commands": ["pre*"]})
    thread = await discord.mention("[[echo begun]] [[hold]]")
    await discord.see(thread, "begun")
    await discord.ask(thread, "!run preview", "not allowed")
    for text in ("before", "!run mcp-add", "after"):
        said = await discord.say(thread, text)
    await until(lambda: discord.reactions.get(said["id"]))
    kiro.release()
    await discord.see(thread, "answer 4")
    assert [each.splitlines()[-1] for each in kiro.prompts()[1:]] == ["before", "/mcp-add", "after"]

    said = await discord.say(GENERAL, "!run review")
    await discord.see(said["id"], "answer 1")
    assert kiro.prompts()[-1] == "/review"
