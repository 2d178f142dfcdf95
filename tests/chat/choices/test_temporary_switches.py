"""A temporary switch is an overlay: whatever else changes, it ends, and leaves no trace."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from pydantic import TypeAdapter

from kirocord.chat.choices.defaults import moved_to
from kirocord.chat.choices.switch import Switch
from kirocord.models.pins import Pin, Source, TemporarySwitch
from kirocord.store.database import MIGRATIONS
from kirocord.store.state import Preferences
from kirocord_acp.catalog import Setting
from standins.kiro import HAIKU, OPUS

AGENT, MODEL, MODE, PROJECT = Setting.AGENT, Setting.MODEL, Setting.MODE, Setting.PROJECT


def pin(value):
    return Pin(value, Source.CONVERSATION)


def values(pins):
    return " ".join(pins[each].value or "-" for each in (PROJECT, AGENT, MODEL, MODE))


START = Preferences({PROJECT: pin("web"), **moved_to(pin("a"), pin("own"))})
HERE = Switch(MODEL, {MODEL: pin("dear")}, "", temporary=TemporarySwitch(1, turns=1))
ELSEWHERE = replace(HERE, pins=moved_to(pin("b"), pin("dear")))


@pytest.mark.parametrize(
    ("first", "setting", "pins", "during", "after"),
    [
        (HERE, PROJECT, {PROJECT: pin("api")}, "api a dear -", "api a own -"),
        (
            HERE,
            PROJECT,
            {PROJECT: pin("api"), **moved_to(pin("b"), pin("its"))},
            "api a dear -",
            "api b its -",
        ),
        (HERE, AGENT, {AGENT: pin("a")}, "web a dear -", "web a own -"),
        (HERE, AGENT, moved_to(pin("b"), pin("its")), "web b its -", "web b its -"),
        (HERE, MODE, {MODE: pin("plan")}, "web a dear plan", "web a own plan"),
        (ELSEWHERE, MODE, {MODE: pin("plan")}, "web b dear plan", "web a own -"),
        (ELSEWHERE, AGENT, {AGENT: pin("a")}, "web a own -", "web a own -"),
        (ELSEWHERE, MODEL, {MODEL: pin("other")}, "web b other -", "web b other -"),
    ],
)
def test_what_applies_during_it_and_after(first, setting, pins, during, after):
    preferences = Switch(setting, pins, "").applied_to(first.applied_to(START))
    assert (values(preferences.pins), values(preferences.chosen)) == (during, after)


async def test_it_ends_across_a_change_of_project(bot, discord, tmp_path):
    (tmp_path / "api").mkdir()
    await bot.start(projects={"api": {"working_dir": tmp_path / "api", "model": "haiku"}})
    thread = await discord.converse()
    await discord.ask(thread, "!model opus for 1 turn", "model updated")
    await discord.ask(thread, "!project api", "project updated")
    await discord.ask(thread, "one", f"from {OPUS} done.*back on {HAIKU}")
    assert await discord.model_of(thread) == HAIKU


def test_one_that_schema_7_stored_becomes_an_overlay():
    def stored(value):
        return {"value": value, "source": "conversation"}

    pins = {"project": stored("web"), "agent": stored("a"), "model": stored("dear")}
    loan = {"made_at": 1, "turns": 2, "until": 0, "back": {"model": stored("own")}}
    rows = [json.dumps({"pins": pins, "loan": each}) for each in (loan, None)]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE conversations (preferences)")
        database.executemany("INSERT INTO conversations VALUES (?)", zip([*rows, "damaged"]))
        database.executescript(MIGRATIONS[8].read_text())
        migrated, *others = (text for (text,) in database.execute("SELECT * FROM conversations"))
    preferences = TypeAdapter(Preferences).validate_json(migrated)
    assert preferences.temporary_switch == TemporarySwitch(1, 2, 0, {MODEL: pin("dear")})
    assert preferences.chosen == {PROJECT: pin("web"), AGENT: pin("a"), MODEL: pin("own")}
    assert others == [rows[1], "damaged"]
