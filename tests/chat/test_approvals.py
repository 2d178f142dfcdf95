import copy

import pytest

from standins.discord.payloads import MEMBER, OWNER, STRANGER, TRUSTED
from standins.discord.rules import components


@pytest.mark.usefixtures("each_engine")
async def test_the_first_allowed_click_decides_and_is_named(bot, discord):
    await bot.start()
    thread = await discord.mention(f"[[echo <@{TRUSTED}>]] [[permission]]")
    question, always = copy.deepcopy(await discord.button(thread, "Always"))
    assert "rm -r build" in question["content"]
    assert [part.get("label") for part in components(question)] == [None, "Always", "Yes", "No"]
    await discord.use(question, always, by=STRANGER)
    await discord.use(*await discord.button(thread, "No"), by=TRUSTED)
    await discord.use(question, always)
    await discord.see(thread, "No, chosen by user23.*decision reject_once")
    await discord.see(thread, "expired")
    assert discord.pinged_in(thread) == {MEMBER}


async def test_a_diff_is_shown_and_a_long_one_attached(bot, discord):
    await bot.start()
    short, _ = await discord.button(await discord.mention("[[permission 2]]"), "Yes")
    long, _ = await discord.button(await discord.mention("[[permission 500]]"), "Yes")
    assert "`a.py`\n```diff" in short["content"]
    assert "+line 499" not in long["content"]
    assert "+line 499" in discord.text_of(long)


@pytest.mark.usefixtures("each_engine")
@pytest.mark.parametrize("policy", ["deny", "ask"])
async def test_deny_and_the_timeout_refuse_once(bot, discord, policy):
    await bot.start(agent={"permissions": policy, "approval_timeout_minutes": 0.002})
    await discord.see(await discord.mention("[[permission]]"), "decision reject_once")


async def test_allow_allows_once_without_asking(bot, discord):
    await bot.start(agent={"permissions": "allow"})
    thread = await discord.mention("[[permission]]")
    assert "approval" not in await discord.see(thread, "decision allow_once")


@pytest.mark.parametrize("ending", ["cancel", "restart"])
async def test_buttons_expire_with_their_turn(bot, discord, ending):
    await bot.start()
    thread = await discord.mention("[[permission]]")
    question = copy.deepcopy(await discord.button(thread, "Yes"))
    await (bot.restart() if ending == "restart" else discord.say(thread, "!cancel"))
    await discord.see(thread, "expired: nobody decided")
    assert "expired" in (await discord.use(*question)).original["content"]


async def test_waiting_for_approval_is_not_silence(bot, discord):
    await bot.start(agent={"silence_timeout_seconds": 1, "approval_timeout_minutes": 0.03})
    await discord.see(await discord.mention("[[permission]]"), "decision reject_once")


async def test_owner_only_controls_cover_approvals(bot, discord):
    await bot.start(discord={"owner_only_controls": True})
    thread = await discord.mention("[[permission]]")
    click = await discord.use(*await discord.button(thread, "Yes"))
    assert "not allowed" in click.original["content"]
    await discord.use(*await discord.button(thread, "Yes"), by=OWNER)
    await discord.see(thread, "decision allow_once")


async def test_an_option_that_is_an_owners_mode_is_for_owners(bot, discord):
    await bot.start(agent={"owner_modes": "allow_always"})
    thread = await discord.mention("[[permission]]")
    click = await discord.use(*await discord.button(thread, "Always"))
    assert "not allowed" in click.original["content"]
    await discord.use(*await discord.button(thread, "Always"), by=OWNER)
    await discord.see(thread, "decision allow_always")
