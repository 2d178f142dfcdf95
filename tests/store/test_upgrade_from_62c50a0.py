"""A store that release 62c50a0 wrote and was killed on, opened by this one.

It has three threads: one on a chosen model and mode, one muted, and one with a started turn and
a queued message. Their channel has a default model, and the ledger has their four turns.
"""

import json
import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path

from kirocord.masking import Secrets
from kirocord.store.database import FILE_NAME
from kirocord.store.store import open_store
from standins.discord import payloads
from standins.kiro import HAIKU, OPUS
from standins.repository import make_repository

DUMP = Path(__file__).with_name("released") / "62c50a0.sql"
QUEUED_MESSAGE = "1586343456379240481"


def restore(state):
    """Return each thread's id and session, oldest first."""
    state.mkdir(parents=True)
    with closing(sqlite3.connect(state / FILE_NAME)) as store:
        store.executescript(DUMP.read_text())
        rows = store.execute("SELECT conversation, record FROM conversations ORDER BY 1")
        return {thread: json.loads(record)["session"]["id"] for thread, record in rows}


async def test_its_threads_go_on_as_they_were(bot, discord, kiro, tmp_path):
    chosen, muted, busy = threads = restore(bot.state)
    for thread, session in threads.items():
        await discord.open_thread(thread, payloads.GENERAL, "a topic", payloads.APP)
        (kiro.folder / session).write_text(".")
    queued = payloads.message(busy, payloads.MEMBER) | {"id": QUEUED_MESSAGE}
    discord.messages[QUEUED_MESSAGE] = queued
    elsewhere = {"working_dir": make_repository(tmp_path / "new"), "channels": payloads.GENERAL}
    make_repository(bot.work)
    bot.use_defaults()
    await bot.start(agent={"name": "renamed"}, projects={"new": elsewhere})
    await discord.see(busy, "interrupted.*queued answer 2 from auto done")
    await discord.ask(chosen, "again", f"answer 2 from {OPUS} done")
    assert (kiro.last_prompt()["chosen"]["mode"], kiro.last_folder()) == ("kiro_planner", bot.work)
    await discord.ask(muted, "!status", "muted")
    assert await discord.model_of(await discord.converse()) == HAIKU


async def test_its_ledger_is_whole(tmp_path):
    restore(tmp_path / "state")
    async with open_store(tmp_path / "state", Secrets(), 14) as store:
        month = await store.ledger.month_until(date(2026, 12, 31))
    assert {each.model: round(each.month.credits, 2) for each in month} == {
        "auto": 1.26,
        OPUS: 0.42,
    }
