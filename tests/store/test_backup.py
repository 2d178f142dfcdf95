import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from kirocord.cli.main import main
from kirocord.errors import SetupError
from kirocord.masking import Secrets
from kirocord.store.backup import back_up, restore
from kirocord.store.database import FILE_NAME, MIGRATIONS
from kirocord.store.store import open_store
from standins.kiro import OPUS
from standins.waiting import until

RELEASED = Path(__file__).with_name("released") / "62c50a0.sql"


def query(file, sql):
    with closing(sqlite3.connect(file)) as connection, connection:
        return connection.execute(sql).fetchall()


def write(file, script):
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(script)


@pytest.fixture
async def state(tmp_path):
    async with open_store(tmp_path / "state", Secrets(), 14) as store:
        await store.notes.set("mark", "the store")
    return tmp_path / "state"


async def test_a_restore_brings_choices_back_and_runs_nothing_again(bot, discord, kiro, tmp_path):
    copy = tmp_path / "a copy?#%.db"
    await bot.start()
    thread = await discord.converse()
    await discord.ask(thread, "!model opus", "model updated")
    await discord.say(thread, "[[hold]]")
    await kiro.prompted(2)
    await discord.say(thread, "queued")
    await until(lambda: len(query(bot.state / FILE_NAME, "SELECT * FROM messages")) == 2)
    back_up(bot.state, copy)
    assert [(each, stat.S_IMODE(each.stat().st_mode)) for each in tmp_path.glob("*copy*")] == [
        (copy, 0o600)
    ]
    kiro.release()
    await discord.see(thread, "answer 3")
    await discord.ask(thread, "!model haiku", "model updated")
    await discord.ask(thread, "after the backup", "answer 4")
    with pytest.raises(SetupError, match="already running"):
        restore(copy, bot.state)
    await bot.stop()
    before = len(discord.posts_in(thread))
    restore(copy, bot.state)
    await bot.start()
    await discord.ask(thread, "new", f"answer 5 from {OPUS} done")
    assert len(kiro.prompts()) == 5
    assert len(discord.posts_in(thread)) == before + 1
    assert not query(
        bot.state / FILE_NAME, "SELECT 1 FROM turns WHERE number < 3 AND phase != 'delivered'"
    )


def test_a_restore_leaves_nothing_to_be_posted_and_keeps_what_it_replaces(state, tmp_path):
    back_up(state, copy := tmp_path / "copy")
    write(
        copy,
        "INSERT INTO outbox VALUES (1, 'discord', '2', 'turn', '{}', 0);"
        "INSERT INTO receipts VALUES ('key', '3'); UPDATE notes SET value = 'the copy';",
    )
    replaced = restore(copy, state)
    for table, rows in {"outbox": [], "receipts": [], "notes": [("mark", "the copy")]}.items():
        assert query(state / FILE_NAME, f"SELECT * FROM {table}") == rows
    restore(replaced, state)
    assert query(state / FILE_NAME, "SELECT value FROM notes") == [("the store",)]


async def test_a_damaged_store_and_a_killed_bots_log_are_replaced(state, tmp_path):
    back_up(state, tmp_path / "copy")
    async with open_store(state, Secrets(), 14) as store:
        await store.notes.set("mark", "only in the log")
        log = (state / f"{FILE_NAME}-wal").read_bytes()
    (state / f"{FILE_NAME}-wal").write_bytes(log)
    (state / FILE_NAME).write_text("damaged " * 100)
    restore(tmp_path / "copy", state)
    assert query(state / FILE_NAME, "SELECT value FROM notes") == [("the store",)]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda file: file.write_text("[discord]\n" * 100), "not a sound kirocord store"),
        (lambda file: file.write_text(""), "lacks kirocord's tables"),
        (lambda file: file.write_bytes(file.read_bytes()[:-5000]), "not a sound kirocord store"),
        (lambda file: write(file, "PRAGMA user_version = 999"), "newer release"),
        (lambda file: file.unlink(), "No such file or directory. Check the path"),
    ],
)
def test_only_a_sound_store_is_restored(state, tmp_path, monkeypatch, capsys, spoil, cause):
    monkeypatch.setattr("kirocord.cli.logs.start", lambda *_: None)
    monkeypatch.chdir(tmp_path)
    Path("kirocord.toml").write_text('[state]\ndir = "state"\n')
    assert main(["backup", "copy"]) == 0
    before = (state / FILE_NAME).read_bytes()
    spoil(tmp_path / "copy")
    assert main(["restore", "copy"]) == 1
    assert cause in capsys.readouterr().err
    assert (state / FILE_NAME).read_bytes() == before


def test_a_backup_with_no_name_goes_into_the_state_folder(state, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("kirocord.cli.logs.start", lambda *_: None)
    monkeypatch.chdir(tmp_path)
    Path("kirocord.toml").write_text('[state]\ndir = "state"\n')
    assert main(["backup"]) == 0
    copy = Path(capsys.readouterr().out.rpartition(" to ")[2].removesuffix(".\n"))
    assert copy.parent == state / "backups"
    assert main(["restore", str(copy)]) == 0


def test_a_backup_overwrites_only_an_earlier_one(state, tmp_path):
    (other := tmp_path / "notes.txt").write_text("mine")
    for _ in range(2):
        back_up(state, tmp_path / "copy")
    refused = {
        other: "no earlier backup",
        tmp_path: "no earlier backup",
        state / FILE_NAME: "the store itself",
        tmp_path / "absent" / "copy": "No such file",
    }
    for target, cause in refused.items():
        with pytest.raises(SetupError, match=cause):
            back_up(state, target)
    with pytest.raises(SetupError, match="There is no store"):
        back_up(tmp_path, tmp_path / "copy")
    assert other.read_text() == "mine"


async def test_the_copy_from_before_a_migration_rolls_it_back(tmp_path):
    write(store := tmp_path / FILE_NAME, RELEASED.read_text())
    rows = query(store, "SELECT * FROM conversations")
    for _ in range(2):
        async with open_store(tmp_path, Secrets(), 14):
            assert query(store, "PRAGMA user_version") == [(len(MIGRATIONS),)]
    (copy,) = tmp_path.glob("before-upgrade-*")
    assert (copy.name, stat.S_IMODE(copy.stat().st_mode)) == ("before-upgrade-2.sqlite3", 0o600)
    restore(copy, tmp_path)
    assert query(store, "PRAGMA user_version") == [(2,)]
    assert query(store, "SELECT * FROM conversations") == rows
    assert not query(store, "SELECT * FROM messages")
