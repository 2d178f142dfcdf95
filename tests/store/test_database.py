import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from kirocord.amounts import Amounts
from kirocord.entities import Person, Place
from kirocord.errors import SetupError
from kirocord.masking import Secrets
from kirocord.models.pins import Pin, Source
from kirocord.store import database
from kirocord.store.ledger import Charge, today
from kirocord.store.store import open_store
from kirocord_acp.catalog import Setting
from standins.waiting import until

DUMPS = sorted(Path(__file__).with_name("schemas").glob("*.sql"))
PLACE = Place("discord", "11", "22")


def run_sql(folder, script):
    with closing(sqlite3.connect(folder / database.FILE_NAME)) as connection:
        connection.executescript(script)


@pytest.mark.parametrize("dump", DUMPS, ids=lambda each: each.stem)
async def test_a_store_of_any_schema_opens_whole(tmp_path, dump):
    run_sql(tmp_path, dump.read_text())
    async with open_store(tmp_path, Secrets(), 14) as store:
        conversations = store.conversations
        preferences, record = conversations.preferences(PLACE), await conversations.state(PLACE)
        assert preferences.pins[Setting.MODEL] == Pin("opus-5", Source.CONVERSATION)
        assert preferences.is_muted
        assert (record.session.id, record.credits) == ("session", 0.5)
        assert conversations.channel_choices(PLACE) == {Setting.MODEL: "haiku-4"}
        (queued,), (started,) = await conversations.messages(PLACE)
        assert (queued.text, queued.attachments[0].name, started.id) == ("queued", "a.txt", "1")
        assert await store.events.load("discord") == (100, {"1": 101, "2": 102})
        await conversations.save(
            PLACE,
            preferences,
            record,
            Charge((Person("9", ""),), "m", Amounts(1)).statements(today()),
        )
        assert await store.ledger.by_person(today()) == {"9": (1, 0, 0)}


async def test_a_newer_store_is_refused_untouched(tmp_path):
    run_sql(tmp_path, "CREATE TABLE future (a); PRAGMA user_version = 999;")
    before = (tmp_path / database.FILE_NAME).read_bytes()
    with pytest.raises(SetupError, match="newer release"):
        async with open_store(tmp_path, Secrets(), 14):
            pass
    assert (tmp_path / database.FILE_NAME).read_bytes() == before


async def test_a_store_is_private_and_open_once(tmp_path):
    async with open_store(tmp_path, Secrets(), 14):
        assert {stat.S_IMODE(each.stat().st_mode) for each in tmp_path.iterdir()} == {0o600}
        with pytest.raises(SetupError, match="already running"):
            async with open_store(tmp_path, Secrets(), 14):
                pass


async def test_a_file_that_is_no_store_is_explained(tmp_path):
    (tmp_path / database.FILE_NAME).write_text("not a database, " * 100)
    with pytest.raises(SetupError, match=r"can't be used.*\[state\] dir"):
        async with open_store(tmp_path, Secrets(), 14):
            pass


async def test_what_cannot_be_stored_is_not_acknowledged_or_confirmed(bot, discord, kiro):
    await bot.start()
    thread = await discord.converse()
    with closing(sqlite3.connect(bot.state / database.FILE_NAME, timeout=0)) as other:

        def has_the_lock():
            try:
                return other.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError:
                return False

        await until(has_the_lock)
        said = await discord.say(thread, "unstored")
        await discord.see(thread, "was not taken.*can't be saved")
        await discord.ask(thread, "!model opus", "Nothing changed.*can't be saved")
    assert await discord.model_of(thread) == "auto"
    assert said["id"] not in discord.reactions
    assert "unstored" not in str(kiro.prompts())
