"""Copies the store out beside a running bot, and puts a copy back."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from kirocord.errors import SetupError
from kirocord.store.database import FILE_NAME, MIGRATIONS, claim, copy, read_only

REPLACED = "before-restore.sqlite3"
BACKUPS = "backups"

# What was still to be done when the copy was made, and has most likely been done since. With no
# cursor, a transport reads nothing from before its next start.
_UNFINISHED = {
    "messages": "DELETE FROM messages",
    "notes": "DELETE FROM notes WHERE name LIKE 'cursor:%' OR name LIKE 'rewrite:%'",
    "turns": (
        "UPDATE turns SET result = iif(phase = 'prompted', 'interrupted', result), "
        "phase = 'delivered' WHERE phase != 'delivered'"
    ),
    "outbox": "DELETE FROM outbox",
    "receipts": "DELETE FROM receipts",
    "comparisons": "UPDATE comparisons SET phase = 'closed' WHERE phase != 'ready'",
}


def state_files(folder: Path) -> list[Path]:
    """All that the store may keep in a state folder."""
    upgrades = (f"before-upgrade-{version}.sqlite3" for version in range(len(MIGRATIONS)))
    stores = (name + ending for name in (FILE_NAME, REPLACED) for ending in ("", "-wal", "-shm"))
    return [folder / name for name in (*stores, *upgrades, BACKUPS, "run.lock")]


def back_up(folder: Path, target: Path | None) -> Path:
    """Copy the store in a state folder, by default to where no agent can read it. Return the copy.

    Only an earlier copy is overwritten.
    """
    store = folder / FILE_NAME
    if not store.exists():
        raise SetupError(
            f"There is no store in {folder}. Run this as the bot's user, with its configuration."
        )
    if not target:
        (folder / BACKUPS).mkdir(mode=0o700, exist_ok=True)
        target = folder / BACKUPS / f"kirocord-{datetime.now(UTC):%Y-%m-%d-%H%M%S}.sqlite3"
    if target.exists() and target.samefile(store):
        raise SetupError(f"{target} is the store itself. Name another file.")
    if target.exists() and not (target.is_file() and _is_replaceable(target)):
        raise SetupError(f"{target} exists, and is no earlier backup. Name another file.")
    with _explained(f"{store} can't be copied to {target}"):
        copy(store, target)
    return target


def restore(source: Path, folder: Path) -> Path | None:
    """Make a copy the store, without its unfinished work. Return where the old store is now.

    Its schema stays as it is, so that the release which wrote it can open it.
    """
    with source.open("rb"), _explained(f"{source} is not a sound kirocord store"):
        _check(source)
    store, draft, replaced = (folder / each for each in (FILE_NAME, "restoring.sqlite3", REPLACED))
    with claim(folder), _explained(f"{source} can't be restored in {folder}"):
        copy(source, draft)
        with closing(sqlite3.connect(draft)) as connection, connection:
            connection.execute("PRAGMA secure_delete = ON")
            for table in _tables(connection) & _UNFINISHED.keys():
                connection.execute(_UNFINISHED[table])
        if had_store := store.exists():
            _move(store, replaced)
        _move(draft, store)
    return replaced if had_store else None


def _check(file: Path) -> None:
    with read_only(file) as connection:
        ((version,),) = connection.execute("PRAGMA user_version")
        if not (version and "conversations" in _tables(connection)):
            raise sqlite3.DatabaseError("it lacks kirocord's tables")
        if version > len(MIGRATIONS):
            raise SetupError(f"{file} is from a newer release of kirocord. Restore it with that.")
        ((verdict,),) = connection.execute("PRAGMA integrity_check(1)")
        if verdict != "ok":
            raise sqlite3.DatabaseError("it is damaged")


def _is_replaceable(file: Path) -> bool:
    try:
        with read_only(file) as connection:
            return not file.stat().st_size or "conversations" in _tables(connection)
    except sqlite3.Error:
        return False


def _tables(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}


def _move(source: Path, target: Path) -> None:
    """Move a store with its write-ahead log, which would ruin any other store beside it."""
    for suffix in ("-shm", "-wal", ""):
        old = Path(f"{source}{suffix}")
        new = Path(f"{target}{suffix}")
        if old.exists():
            old.replace(new)
        else:
            new.unlink(missing_ok=True)


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise SetupError(f"{failure}: {error}. Nothing was changed.") from error
    except OSError as error:
        raise SetupError(f"{failure}: {error.strerror}. Check the path and its owner.") from error
