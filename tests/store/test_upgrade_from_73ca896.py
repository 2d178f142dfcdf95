"""A store, two repositories and a data folder that release 73ca896 wrote, opened by this one.

The release ran in /srv/kirocord. Each thread is known by the first word of its first message.
In the shared folder `work`:

- `decided` compared two models, and kept Opus;
- `edited` changed cart.py, and deleted the uncommitted draft.md;
- `compared` has a comparison that nobody has decided;
- `skipped` changed notes.txt, and then had a turn whose checkpoint was skipped.

In a linked worktree of the project `api`, `isolated` has a commit, and a staged and an unstaged
version of cart.py.
"""

import json
import sqlite3
import tarfile
import time
from contextlib import closing
from pathlib import Path

import pytest

from kirocord.store.database import FILE_NAME
from kirocord.workspace.layout import Layout, digest
from standins.discord import payloads
from standins.kiro import HAIKU, OPUS
from standins.repository import git
from standins.waiting import until

RELEASED = Path(__file__).with_name("released")
WRITTEN_IN = "/srv/kirocord"
DATA = ".local/share/kirocord-work"


def restore_store(bot, new_paths):
    """Return each conversation's record, and the threads by name."""
    dump = (RELEASED / "73ca896.sql").read_text()
    for old, new in new_paths.items():
        dump = dump.replace(old, new)
    bot.state.mkdir()
    with closing(sqlite3.connect(bot.state / FILE_NAME)) as store, store:
        store.executescript(dump)
        ((age,),) = store.execute("SELECT ? - max(started_at) FROM turns", [time.time()])
        for table in ("turns", "comparisons"):
            store.execute(f"UPDATE {table} SET started_at = started_at + ?", [age])
        store.execute("DELETE FROM notes WHERE name GLOB 'cursor:*'")
        first_messages = store.execute(
            "SELECT json_extract(messages, '$[0].text'), conversation FROM turns "
            "JOIN turn_texts ON turn = number WHERE kind = 'answer'"
        )
        threads = {text.split()[0]: thread for text, thread in first_messages}
        rows = store.execute("SELECT conversation, record FROM conversations")
        return {thread: json.loads(record) for thread, record in rows}, threads


def restore_folders(bot, home, new_paths, conversations):
    """Unpack them here. Folders and refs are named after a project's path, so those are renamed."""
    with tarfile.open(RELEASED / "73ca896.tar.gz") as archive:
        archive.extractall(bot.folder, filter="tar")
    home.parent.mkdir(parents=True, exist_ok=True)
    (bot.folder / DATA).rename(home)
    for project in ("work", "api"):
        old, new = digest(f"{WRITTEN_IN}/{project}"), digest(str(bot.folder / project))
        for part in ("worktrees", "checkpoints"):
            (home / part / old).rename(home / part / new)
        holders = home / "checkpoints" / new / "holders"
        for thread in conversations:
            was, now = (digest(f"{each} discord:{thread}") for each in (old, new))
            for folder in (holders, bot.folder / project / ".git/refs/kirocord"):
                if (folder / was).exists():
                    (folder / was).rename(folder / now).touch()
    links = [*home.glob("worktrees/*/*/.git"), *bot.folder.glob("*/.git/worktrees/*/gitdir")]
    for link in links:
        text = link.read_text()
        for old, new in new_paths.items():
            text = text.replace(old, new)
        link.write_text(text)


@pytest.fixture
async def threads(bot, discord, kiro):
    """The upgraded bot runs with no isolation written, and the project's `git gc` has run."""
    home = Layout.default().home
    new_paths = {
        f"{WRITTEN_IN}/{DATA}/worktrees/{digest(f'{WRITTEN_IN}/{each}')}": str(
            home / "worktrees" / digest(str(bot.folder / each))
        )
        for each in ("work", "api")
    } | {WRITTEN_IN: str(bot.folder)}
    records, threads = restore_store(bot, new_paths)
    restore_folders(bot, home, new_paths, records)
    for thread, record in records.items():
        await discord.open_thread(thread, payloads.GENERAL, "a topic", payloads.APP)
        (kiro.folder / record["session"]["id"]).write_text(".")
    assert git(bot.work, "for-each-ref", "refs/kirocord")
    bot.use_defaults()
    await bot.start(projects={"api": {"working_dir": "api"}})
    for project in (bot.work, bot.folder / "api"):
        assert not git(project, "for-each-ref", "refs/kirocord")
        git(project, "gc", "--quiet", "--prune=now")
    return threads


async def test_its_threads_stay_in_the_shared_folder_and_can_be_undone(bot, discord, kiro, threads):
    edited = threads["edited"]
    await discord.ask(edited, "!diff", r"-total = 1\n\+total = 2")
    await discord.ask(edited, "!undo", "undone")
    assert (bot.work / "draft.md").read_text() == "in no commit\n"
    await discord.ask(edited, "!redo", "redone")
    await discord.ask(threads["skipped"], "!undo", "cannot undo.*no checkpoint")
    await discord.model_of(edited)
    assert kiro.last_folder() == bot.work
    await discord.converse()
    assert kiro.last_folder() != bot.work


async def test_its_comparisons_keep_their_winner_and_can_be_decided(bot, discord, threads):
    await discord.ask(threads["decided"], "!scores", f"{OPUS} against {HAIKU}: 1 to 0")
    await discord.ask(threads["decided"], "!keep haiku", "cannot keep.*one winner")
    await discord.ask(threads["decided"], "!undo", r"undone.*winner\.txt")
    assert "against" not in await discord.ask(threads["decided"], "!scores", "Scores")
    await bot.restart(state={"keep_days": 1e-9, "worktree_days": 1e-9})
    await until(lambda: len(git(bot.work, "worktree", "list").splitlines()) == 1)
    await discord.ask(threads["compared"], "!keep haiku", f"kept {HAIKU}")
    assert (bot.work / "answer.txt").read_text() == f"{HAIKU}\n"


async def test_its_linked_worktree_is_a_clone_with_all_that_it_held(bot, discord, kiro, threads):
    thread = threads["isolated"]
    await discord.ask(
        thread, "[[sh git show :cart.py; cat cart.py]]", r"staged\s+unstaged.*credits"
    )
    folder = kiro.last_folder()
    assert (folder / ".git").is_dir() and git(folder, "log", "-1", "--format=%s") == "Mine"
    await discord.ask(thread, "!undo", "undone")
    assert (folder / "cart.py").read_text() == "staged\n"
    commit = "git -c user.name=a -c user.email=a@b commit -qm More"
    await discord.ask(thread, f"[[sh {commit}]]", "credits")
    branch = git(folder, "branch", "--show-current")
    assert git(bot.folder / "api", "log", "-1", "--format=%s", branch) == "More"
