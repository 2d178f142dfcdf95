import re

import pytest

from standins.discord.payloads import MEMBER
from standins.discord.people import MENTION
from standins.discord.server import Fault
from standins.waiting import until

SUPPRESS_EMBEDS = 4


async def test_text_and_tools_show_while_the_turn_runs(bot, discord, kiro):
    await bot.start()
    tools = " ".join(f"[[tool step-{number}]]" for number in range(5))
    thread = await discord.mention(f"{kiro.script('Looking.')} {tools} [[hold]]")
    await discord.see(thread, "Looking.\n-# 2 earlier tools\n-# ✓ step-2\n-# ✓ step-3\n-# ✓ step-4")
    await discord.button(thread, "Stop")
    kiro.release()
    await discord.see(thread, "Looking.\n\nanswer 1 from auto done.*credits")
    (post,) = discord.posts_in(thread)
    assert [each["label"] for each in post["components"][0]["components"]] == ["Retry"]


async def test_a_long_answer_is_whole_with_closed_fences_and_no_pings(bot, discord, kiro):
    lines = [f"value_{number:04} = {number} * 2  # 🙂" for number in range(300)]
    kiro.set(chunk_seconds=0.006)
    await bot.start()
    answer = (
        f"@everyone <@{MEMBER}> https://example.invalid\n```py\n" + "\n".join(lines) + "\n```\n"
    )
    thread = await discord.converse(kiro.script(answer))
    assert re.findall(r"value_\d+ = .*", discord.text_in(thread)) == lines
    assert all(text.count("```") % 2 == 0 for _, text in discord.written_at[thread])
    assert all(post["flags"] & SUPPRESS_EMBEDS for post in discord.posts_in(thread))
    assert not discord.pinged_in(thread)


@pytest.mark.parametrize("lines", [1900, 10_000])
async def test_past_ten_messages_the_whole_answer_is_a_file(bot, discord, kiro, lines):
    answer = "".join(f"line {number}\n" for number in range(lines))
    await bot.start()
    thread = await discord.mention(kiro.script(answer))
    await until(lambda: answer in discord.text_in(thread))
    assert len(discord.posts_in(thread)) <= 10


async def test_an_image_from_the_agent_is_posted(bot, discord):
    await bot.start()
    thread = await discord.mention("[[image pixels]]")
    await discord.see(thread, "pixels")
    assert discord.posts_in(thread)[-1]["attachments"][0]["filename"] == "image.png"


@pytest.mark.parametrize("after_writing", [False, True])
async def test_server_errors_neither_lose_nor_double_an_answer(bot, discord, kiro, after_writing):
    await bot.start()
    routes = ("POST .*/threads", "POST .*/messages$", "PATCH")
    discord.faults = [Fault(route, 502, after_writing=after_writing) for route in routes]
    thread = await discord.mention("[[echo first]] [[hold]]")
    await discord.see(thread, "first")
    kiro.release()
    await discord.ask(thread, "!help", "!model")
    await discord.see(thread, "credits ·")
    assert discord.text_in(thread).count("first") == 1
    assert discord.text_in(thread).count("answer 1") == 1
    assert not any(fault.times for fault in discord.faults)


async def test_an_answer_that_cannot_be_edited_is_posted_again(bot, discord, kiro):
    await bot.start()
    thread = await discord.mention("[[echo first]] [[hold]]")
    await discord.see(thread, "first")
    discord.channels[thread]["thread_metadata"]["archived"] = True
    kiro.release()
    await until(lambda: "done" in (text := discord.text_in(thread)) and text.count("first") == 1)


async def test_a_locked_thread_costs_a_log_line_and_nothing_else(bot, discord, caplog):
    await bot.start()
    thread = await discord.converse()
    discord.channels[thread]["thread_metadata"]["locked"] = True  # The bot isn't told.
    await discord.say(thread, "unheard")
    await until(lambda: "Thread is locked" in caplog.text)
    discord.channels[thread]["thread_metadata"]["locked"] = False
    await discord.ask(thread, "heard", "answer 3 from auto done")


async def test_many_streams_stay_below_the_rate_limits(bot, discord, kiro):
    discord.limiter.writes, discord.limiter.overall = (5, 5.0), 50
    kiro.set(chunk_seconds=0.05)
    words = [f"w{number:04}" for number in range(400)]
    script = kiro.script(" ".join(words) + " ")
    await bot.start(pool={"max_sessions": 25})
    threads = [await discord.own_thread() for _ in range(25)]
    for thread in threads:
        await discord.say(thread, f"{MENTION} {script}")
    for thread in threads:
        await discord.see(thread, "from auto done", seconds=60)
        assert re.findall(r"w\d{4}", discord.text_in(thread)) == words
    assert discord.limiter.refused == 0
