"""What a live agent does with no turn running."""

import pytest

from kirocord_acp import exchange
from standins.discord.payloads import MEMBER
from standins.frames import kiro_info, notify, permission, say, tool, update
from standins.waiting import until

SPENT = notify("_kiro.dev/metadata", meteringUsage=[{"value": 5, "unit": "credit"}])
START, END = kiro_info(kind="turn_start"), kiro_info(kind="turn_end")


@pytest.mark.parametrize(
    ("start", "end", "quiet"),
    [([START], [END], 60), ([], [update("usage_update", cost={"amount": 0})], 60), ([], [], 0.1)],
    ids=["marks", "cost", "quiet"],
)
async def test_it_is_a_turn_of_its_own_that_is_posted_asked_and_counted(
    bot, discord, kiro, monkeypatch, start, end, quiet
):
    monkeypatch.setattr(exchange, "QUIET_SECONDS", quiet)
    await bot.start(pool={"max_sessions": 1})
    work = [*start, say("The build failed."), permission("b", "git revert"), SPENT, *end]
    thread = await discord.converse(kiro.play(*work, later=True))
    kiro.release("later")
    await discord.see(thread, "build failed.*git revert")
    other = await discord.mention("hello")
    await discord.see(other, "waiting")
    await discord.click(thread, "No")
    await discord.see(thread, "-# auto · 5.00 credits")
    await discord.see(other, "answer 1.*-# ")
    await discord.ask(thread, "!usage", r"user22 +5\.84")
    assert (kiro.chosen(), discord.pinged_in(thread)) == (["No"], {MEMBER})


async def test_it_can_be_cancelled_and_a_message_waits_for_it(bot, discord, kiro, monkeypatch):
    monkeypatch.setattr(exchange, "QUIET_SECONDS", 0.1)
    await bot.start()
    thread = await discord.converse(kiro.play(START, tool("t", "Watch"), later=True))
    kiro.release("later")
    await discord.see(thread, "Watch")
    await discord.say(thread, "next")
    await discord.ask(thread, "!cancel", "1 queued message will still run.*answer 2")
    assert kiro.journal("session/cancel")[0]["at"] < kiro.last_prompt()["at"]


async def test_late_credits_count_and_replayed_history_is_no_turn(bot, discord, kiro):
    await bot.start()
    late = say("OLD", _meta={"kiro": {"replay": True}}), update("retry_warning", message="Soon")
    asked = permission("sync", "Last", wait=False)
    thread = await discord.converse(kiro.play(*late, SPENT, asked, later=True))
    kiro.release("later")
    await until(lambda: "Yes" in discord.buttons_in(thread))
    await discord.ask(thread, "!usage", r"5\.42")
    assert "OLD" not in await discord.see(thread, "Soon")
