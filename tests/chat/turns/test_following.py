"""What a thread shows of a turn's work, and the commands that look."""

import re

from standins.discord.payloads import GENERAL
from standins.discord.people import MENTION
from standins.frames import output, say, tool, update
from standins.waiting import until

CLOSED = "done.*credits"


def plan(done):
    entries = [
        {"content": task, "status": "completed" if number < done else "pending"}
        for number, task in enumerate(("Read", "Fix"))
    ]
    return update("plan", entries=entries)


def titled(title):
    return update("session_info_update", title=title)


async def test_the_checklist_is_one_and_a_failed_tool_shows_its_end(bot, discord, kiro):
    printed = "\n".join([*["early"] * 20, f"\x1b[31m{'=' * 30} 1 failed {'=' * 30}"])
    frames = [
        plan(0),
        tool("a", "Run Command", kind="execute", rawInput={"command": "pytest -q"}),
        update("tool_call_update", toolCallId="a", status="failed", content=output(printed)),
        tool("b", "Read", status="in_progress", locations=[{"path": "$CWD/src/cart.py"}]),
        plan(1),
    ]
    await bot.start()
    thread = await discord.mention(kiro.play(*frames))
    assert (await discord.see(thread, CLOSED)).splitlines()[1:-1] == [
        *("☑ Read", "☐ Fix", "", "❌ pytest -q failed", ""),
        *["early"] * 4,
        *("=== 1 failed ===", "", "-# ■ Read src/cart.py"),
    ]


async def test_thinking_is_in_the_log_alone(bot, discord, kiro):
    thought = update("agent_thought_chunk", content={"type": "text", "text": "a-hunch"})
    grep = tool("a", "grep", status="completed", rawInput={"for": "cart"}, content=output("a-hit"))
    await bot.start()
    thread = await discord.converse(f"find it {kiro.play(thought, grep, say('Found. '))}")
    assert "a-hunch" not in await discord.see(thread, CLOSED)
    await bot.restart()
    await discord.ask(thread, "!log", "find it.*a-hunch.*cart.*a-hit.*Found.")
    assert discord.posts_in(thread)[-1]["attachments"][0]["filename"] == "turn.md"


async def test_a_thread_takes_the_agents_title_unless_a_person_named_it(bot, discord, kiro):
    await bot.start()
    named = await discord.converse()
    await discord.update_thread(named, "my own name")
    await discord.ask(named, kiro.play(titled("Not this")), CLOSED)
    thread = await discord.converse(kiro.play(titled("Fix the cart")))
    await until(lambda: discord.channels[thread]["name"] == "Fix the cart")
    assert discord.channels[named]["name"] == "my own name"


async def test_threads_lists_those_that_wait_first_and_no_private_one(bot, discord):
    await bot.start()
    asking = await discord.mention("[[permission]]")
    await discord.button(asking, "Yes")
    await discord.ask(asking, "!status", "busy, waiting for an approval")
    idle = await discord.converse()
    await discord.ask(await discord.private_thread(), f"{MENTION} hello", CLOSED)
    listed = await discord.ask(GENERAL, "!threads", "idle")
    assert re.findall(r"<#(\d+)>\n-# (.*?) · auto", listed) == [
        (asking, "waits for an approval"),
        (idle, "idle"),
    ]


async def test_help_is_one_message_with_every_slash_command(bot, discord):
    await bot.start()
    await discord.ask(GENERAL, "!help", "shutdown")
    (post,) = discord.posts_in(GENERAL)
    listed = re.findall(r"(?m)^</(\w+):\d+>", post["content"])
    assert sorted(listed) == sorted(each["name"] for each in discord.commands if each["type"] == 1)
