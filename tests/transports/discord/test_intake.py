import re

import pytest

from kirocord.transports.discord import transport
from standins.discord.payloads import APP, GENERAL, OWNER, STRANGER, TRUSTED
from standins.discord.people import MENTION
from standins.discord.server import ALWAYS, Fault
from standins.waiting import until


async def test_what_was_said_while_down_runs_in_order_through_the_gate(bot, discord, kiro):
    await bot.start(discord={"allow_dm": True})
    thread, archived = await discord.converse(), await discord.converse()
    await discord.model_of(direct := discord.direct_channel(OWNER), by=OWNER)
    await bot.stop()
    for number in range(3):
        await discord.say(thread, f"note-{number}", by=TRUSTED)
    await discord.say(thread, "note-9", by=STRANGER)
    mention = await discord.say(GENERAL, f"{MENTION} [[echo unseen]]")
    await discord.say(direct, "[[echo private]]", by=OWNER)
    await discord.say(archived, "[[echo dusty]]")
    discord.channels[archived]["thread_metadata"]["archived"] = True
    discord.faults = [Fault(f"GET /channels/{thread}/messages", 500)]
    await bot.start()
    await discord.ask(thread, "note-3 [[echo live]]", "live answer")
    assert re.findall(r"note-(\d)", str(kiro.prompts())) == list("0123")
    await discord.see(mention["id"], "unseen answer 1")
    await discord.see(direct, "private answer 2")
    await discord.see(archived, "dusty answer 2")


async def test_a_thread_on_an_unread_mention_is_read_after_that_mention(bot, discord, kiro):
    await bot.start()
    await bot.stop()
    mention = await discord.say(GENERAL, f"{MENTION} note-0")
    await discord.open_thread(thread := mention["id"], GENERAL, "opened before a crash", APP)
    await discord.say(thread, "note-1 [[echo second]]")
    discord.faults = [Fault(f"GET /channels/{GENERAL}/messages", 500)]
    await bot.start()
    await discord.see(thread, "second answer")
    assert re.findall(r"note-(\d)", str(kiro.prompts())) == ["0", "1"]


async def test_missed_commands_and_old_messages_are_reported_once_and_not_run(bot, discord, kiro):
    await bot.start(discord={"catch_up_minutes": 0})
    thread = await discord.converse()
    await bot.stop()
    await discord.say(thread, "!model opus")
    await discord.say(thread, "too old")
    await bot.start()
    await discord.see(thread, "missed 2 messages")
    await bot.restart()
    assert await discord.model_of(thread) == "auto"
    assert len(kiro.prompts()) == 2
    assert discord.text_in(thread).count("missed") == 1


async def test_nothing_from_before_the_first_start_is_read(bot, discord):
    early = await discord.say(GENERAL, f"{MENTION} too early")
    await bot.start()
    await bot.restart()
    await discord.converse()
    assert early["id"] not in discord.channels


async def test_talk_from_before_the_bot_was_called_in_stays_talk_after_a_restart(
    bot, discord, kiro
):
    await bot.start()
    thread = await discord.own_thread()
    await discord.say(thread, "among ourselves")
    await discord.ask(thread, f"{MENTION} join us", "answer 1.*-# ")
    await bot.restart()
    await discord.ask(thread, "next", "answer 2")
    assert kiro.prompts()[1] == "[Message from user22]\nnext"


@pytest.mark.parametrize("resumable", [True, False])
async def test_a_dropped_gateway_loses_and_repeats_nothing(bot, discord, kiro, resumable):
    await bot.start()
    thread = await discord.converse()
    await discord.gateway.drop(resumable=resumable)
    said = await discord.say(thread, "in the gap")
    await discord.see(thread, "answer 2", seconds=40)
    await discord.announce(said)
    await discord.model_of(thread)
    assert str(kiro.prompts()).count("in the gap") == 1


async def test_a_thread_deleted_while_down_is_forgotten(bot, discord):
    def lookups():
        return sum(path == f"/channels/{thread}" for _, _, path in discord.requests)

    await bot.start()
    thread = await discord.converse()
    await bot.stop()
    del discord.channels[thread]
    await bot.start()
    await until(lookups)
    await discord.converse()
    await bot.restart()
    await discord.converse()
    assert lookups() == 1


async def test_a_failed_read_or_an_absent_server_loses_nothing_and_holds_up_nobody(bot, discord):
    # By this machine's clock, all that follows is from before the first start.
    discord.ahead_seconds = -7200
    await bot.start(discord={"allow_dm": True})
    # A `Date` header names only the second of that start.
    discord.ahead_seconds += 1
    stuck, free = await discord.converse(), await discord.converse()
    await discord.model_of(direct := discord.direct_channel(OWNER), by=OWNER)
    await bot.stop()
    await discord.say(stuck, "[[echo patient]]", by=TRUSTED)
    await discord.say(free, "[[echo prompt]]")
    await discord.say(direct, "[[echo private]]", by=OWNER)
    discord.gateway.unavailable_guilds = ["900000000000000003"]
    hidden = Fault(f"GET /channels/{stuck}/messages", 403, ALWAYS, 50001)
    discord.faults = [hidden, Fault(f"members/{TRUSTED}", 500)]
    await bot.start()
    await discord.see(free, "prompt answer 2")
    await discord.see(direct, "private answer 2")
    await discord.model_of(free)
    await bot.stop()
    hidden.times = 1
    await bot.start()
    await discord.see(stuck, "patient answer 2")
    assert not any(each.times for each in discord.faults)


async def test_a_history_that_stays_unread_is_reported(bot, discord, monkeypatch):
    monkeypatch.setattr(transport, "MIN_RETRY_SECONDS", 0)
    await bot.start(discord={"catch_up_minutes": 0})
    thread = await discord.converse()
    discord.faults = [Fault(f"GET /channels/{thread}/messages", 500, ALWAYS)]
    # hikari alone would give up on this code.
    await discord.gateway.drop(resumable=False, code=4003)
    await discord.say(thread, "in the gap")
    await discord.see(thread, "may have missed messages", seconds=40)
    await discord.model_of(thread)
