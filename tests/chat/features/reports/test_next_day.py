"""What `threads` and `usage` say of the days before."""

from datetime import date

from kirocord.amounts import Amounts, Unit
from kirocord.chat.features.reports.usage import looking_back
from standins.discord.payloads import GENERAL


def test_usage_looks_back_across_a_year_and_draws_thirty_days():
    spent = {(2026, 11, 30): 100, (2026, 12, 1): 1, (2026, 12, 31): 8, (2027, 1, 1): 0.1}
    days = {date(*day): Amounts(usd=usd) for day, usd in spent.items()}
    totals, chart = looking_back(days, date(2027, 1, 1), Unit.USD)
    assert totals == "yesterday 8.00 · last month 9.00 USD"
    assert chart == f"`{'▁' * 28}█▂` 30 days"
    assert not looking_back(days, date(2027, 1, 1), Unit.CREDITS)


async def test_threads_follows_the_work_from_unshipped_to_shipped(bot, discord, repository):
    async def listed():
        return await discord.ask(GENERAL, "!threads", thread)

    check = {"default": {"check": "test ! -e broken"}}
    await bot.start(agent={"isolation": "worktree"}, projects=check)
    thread = await discord.converse()
    await discord.button(thread, "Retry")
    assert "by user22 · 0.42 credits" in await listed() and "ship" not in await listed()
    await discord.ask(thread, "[[sh touch broken]]", "check failed")
    assert "failing its check" in await listed()
    await discord.ask(thread, "[[sh mv broken mended]]", "check passed")
    assert "unshipped" in await listed()
    await discord.ask(thread, "!ship", "shipped")
    assert " shipped" in await listed()
    await discord.ask(thread, "!undo", "undone")
    assert " shipped" not in await listed()


async def test_a_comparison_is_one_entry_with_the_cost_of_its_forks(bot, discord, repository):
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, "!compare opus,haiku [[sh touch made]]", "keep the best")
    listed = await discord.ask(GENERAL, "!threads", "2 compared")
    assert listed.count("<#") == 1 and "0.42 credits" not in listed
