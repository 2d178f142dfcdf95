import re

import pytest

from standins.discord.payloads import TRUSTED
from standins.kiro import OPUS
from standins.waiting import until


def rows_of(report):
    return {
        row[0]: row[1] for row in re.findall(r"^(\S+) +([\d.]+) +[\d.]+$", report, re.MULTILINE)
    }


async def test_limits_hold_for_each_and_for_all_across_a_restart(bot, discord, kiro):
    await bot.start(budget={"user_daily_credits": 0.84, "daily_credits": 1.2})
    thread = await discord.converse()
    await bot.restart()
    await discord.model_of(thread)
    await discord.ask(thread, "third", "budget reached for user22.*00:00 UTC")
    await discord.model_of(thread, by=TRUSTED)
    await discord.ask(thread, "more", "budget reached for everyone", by=TRUSTED)
    assert len(kiro.prompts()) == 3
    report = await discord.ask(thread, "!usage", "total")
    assert rows_of(report) == {"user22": "0.84", "user23": "0.42", "auto": "1.26", "total": "1.26"}
    assert "no credits" not in report


async def test_cancelled_and_superseded_turns_count_and_shared_ones_are_split(bot, discord, kiro):
    await bot.start()
    thread = await discord.mention("[[spend]] [[echo spent]] [[hold]]")
    await discord.see(thread, "spent")
    await discord.say(thread, "[[spend]] [[echo again]] [[hold-on auto]]")
    await discord.say(thread, "me too", by=TRUSTED)
    await discord.ask(thread, "!cancel", "again")
    await discord.ask(thread, "!model opus", f"from {OPUS} done.*-# ")
    rows = rows_of(await discord.ask(thread, "!usage", "total"))
    assert rows == {
        "user22": "1.05",
        "user23": "0.63",
        "auto": "0.84",
        OPUS: "0.84",
        "total": "1.68",
    }


async def test_one_person_past_the_limit_does_not_stop_anothers_message(bot, discord, kiro):
    await bot.start(budget={"user_daily_credits": 0.4})
    thread = await discord.mention("[[hold]]")
    await kiro.prompted()
    await discord.say(thread, "over")
    said = await discord.say(thread, "under", by=TRUSTED)
    await until(lambda: said["id"] in discord.reactions)
    kiro.release()
    await discord.see(thread, "budget reached for user22.*answer 2")
    assert kiro.prompts()[1] == "[Message from user23]\nunder"


async def test_a_budget_that_cannot_work_says_so(bot, discord, kiro, caplog):
    kiro.set(is_metered=False)
    await bot.start(budget={"daily_credits": 5})
    thread = await discord.converse()
    await until(lambda: "reports no credits" in caplog.text)
    await discord.model_of(thread)
    await discord.ask(thread, "!usage", "no credits for . turns?, so the budget can't limit them")


async def test_money_is_the_growth_of_each_sessions_total_and_has_its_own_limits(
    bot, discord, kiro
):
    kiro.set(is_metered=False)
    await bot.start(budget={"user_daily_usd": 3})
    thread = await discord.converse("[[cost 1.25]]")
    await bot.restart()
    await discord.ask(thread, "[[cost 2]]", "0.75 USD")
    await discord.ask(thread, "[[cost 0.5]]", "0.50 USD")
    await discord.ask(thread, "!rotate", "fresh session")
    await discord.ask(thread, "[[cost 0.75]]", "0.75 USD")
    assert "no credits" not in await discord.ask(thread, "!usage", r"USD.*total +3\.25 +3\.25")
    await discord.ask(thread, "more", "budget reached for user22: 3 USD")


@pytest.mark.usefixtures("each_engine")
async def test_usage_shows_the_plan_and_does_not_wait_long_for_it(bot, discord, kiro):
    plan = {"planName": "PRO", "billingCycleReset": "2031-02-01"}
    told = {"data": plan | {"usageBreakdowns": [{"used": 1234, "limit": 2000}]}}
    methods = ["_kiro/account/getUsage", "_kiro.dev/commands/execute"]
    kiro.set(results=dict.fromkeys(methods, told))
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, "!usage", "PRO: 1,234 of 2,000 credits used, until 2031-02-01")
    kiro.set(hang_on=methods)
    assert "PRO" not in await discord.ask(thread, "!usage", "total")
