import re
import sqlite3
from contextlib import closing

from kirocord.store.database import FILE_NAME
from standins.discord.payloads import GENERAL, OWNER
from standins.kiro import HAIKU, OPUS, SONNET

CLOSED = "done.*credits"


async def test_scores_count_recent_turns(bot, discord, repository, tmp_path):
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
    await discord.ask(thread, "fifth", CLOSED)
    assert "a turn" not in await discord.ask(thread, "!model", "available")
    await discord.ask(thread, "sixth", CLOSED)
    await discord.ask(thread, "!model", f"{OPUS} 2.2× · opus · 0.42 credits a turn")

    scores = await discord.ask(thread, "!scores", "too close to call")
    assert re.sub(r" · \d+ s", "", scores).splitlines()[2:8] == [
        f"{OPUS} · 6 turns · 1 ended in an error",
        "changes that stayed: 0 of 1 (0%)",
        "a usual turn: 0.42 credits",
        "",
        f"{HAIKU} · 1 turn",
        "a usual turn: 1.26 credits",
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
    await discord.ask(thread, "!scores", f"{SONNET} against {HAIKU}: 1 to 0")


async def test_a_row_counts_checks_and_changes_by_the_real_model(bot, discord, kiro, repository):
    kiro.set(result={"_meta": {"quota": {"model_usage": [{"model": "opus-of-today"}]}}})
    await bot.start(projects={"default": {"check": "! grep bug cart.py"}})
    thread = await discord.converse()
    for lead, text in (("", "one"), ("!once opus", "bug"), ("", "mended"), ("", "four")):
        await discord.ask(thread, f"{lead} [[sh echo {text} > cart.py]]", "check (passed|failed)")
    await discord.ask(thread, "!undo", "undone")
    await discord.ask(thread, "[[fail no luck]]", "no luck")
    row = r"opus-of-today · 6 turns.*passed: 2 of 3 .*stayed: 3 of 4 .*cost 0\.56 credits"
    assert "auto" not in await discord.ask(thread, "!scores", row)


async def test_a_verdict_rests_on_the_whole_history_and_its_button_sets_the_default(
    bot, discord, kiro
):
    await bot.start(discord={"owner_only_controls": True})
    thread = await discord.converse("[[spend]]")
    for _ in range(9):
        assert "too close to call" in await discord.ask(thread, "!scores", "Verdict")
        await discord.ask(thread, "!once haiku go", CLOSED, by=OWNER)
        await discord.ask(thread, "[[spend]]", CLOSED)
    await bot.stop()
    with closing(sqlite3.connect(bot.state / FILE_NAME)) as store, store:
        store.execute("UPDATE turns SET started_at = started_at - 400 * 86400 WHERE number < 9")
    await bot.start()
    for _ in range(2):
        await discord.ask(
            thread, "!scores", f"{HAIKU} is cheaper than auto. It cost less in 9 of 9"
        )
    assert "not allowed" in (await discord.click(thread, "the default")).original["content"]
    await discord.click(thread, "the default", by=OWNER)
    await discord.see(thread, f"model updated to {HAIKU}.*new threads")
    assert await discord.model_of(await discord.converse()) == HAIKU
    assert await discord.model_of(thread) == "auto"
