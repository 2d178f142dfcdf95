import sqlite3
from contextlib import closing

from kirocord.store.database import FILE_NAME
from standins.discord.payloads import GENERAL
from standins.kiro import HAIKU, OPUS, SONNET

CLOSED = "done.*credits"


async def test_scores_count_recent_turns_and_rank_from_five_on(bot, discord, repository, tmp_path):
    await bot.start(models={"default": "opus"}, projects={"api": {"working_dir": tmp_path}})
    await discord.ask(GENERAL, "!scores", "No model has run")
    thread = await discord.converse("[[sh echo 2 > cart.py]]")
    await discord.ask(thread, "!undo", "undone")
    await discord.ask(thread, "[[fail no luck]]", "no luck")
    await discord.ask(thread, "[[spend]] [[spend]]", CLOSED)
    await discord.ask(thread, "!retry haiku", CLOSED)
    await discord.ask(thread, "[[echo begun]] [[hold]]", "begun")
    await discord.ask(thread, "!cancel", "cancelled")
    await discord.ask(thread, "fourth", CLOSED)
    assert "a turn" not in await discord.ask(thread, "!model", "available")
    await discord.ask(thread, "fifth", CLOSED)
    await discord.ask(thread, "!model", f"{OPUS} 2.2× · opus · 0.42 credits a turn")

    scores = await discord.ask(thread, "!scores", "medians")
    rows = [
        each.partition(" · ")[0] if each.endswith(" s") else each for each in scores.split("\n")
    ]
    assert rows[2:-1] == [
        f"{OPUS} · 5 turns",
        "0.42 credits",
        "1 failed (20%) · 2 undone or retried (40%)",
        "",
        f"{HAIKU} · 1 turn, unranked",
        "1.26 credits",
        "0 failed · 0 undone or retried",
    ]
    await discord.ask(thread, "!project api", "project updated")
    await discord.ask(thread, "!scores", "No model has run in api")

    await bot.stop()
    with closing(sqlite3.connect(bot.state / FILE_NAME)) as store, store:
        store.execute("UPDATE turns SET started_at = started_at - 31 * 86400")
    await bot.start()
    await discord.ask(GENERAL, "!scores", "No model has run")


async def test_a_win_goes_to_the_fallback_that_did_the_work(bot, discord, kiro, repository):
    kiro.set(overloaded=[OPUS])
    await bot.start(models={"fallback": ["sonnet"]})
    thread = await discord.converse()
    await discord.ask(thread, "!compare opus,haiku hello", "keep the best")
    await discord.ask(thread, "!keep opus", "kept")
    rows = (await discord.ask(thread, "!scores", "medians")).split("\n\n")
    assert [each.split()[0] for each in rows if "won 1 of 1" in each] == [SONNET]
