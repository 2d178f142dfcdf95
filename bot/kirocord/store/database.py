"""The connection: its lock file, its migrations and its transactions."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import aiosqlite
from filelock import FileLock, Timeout

from kirocord.errors import SetupError

FILE_NAME = "kirocord.sqlite3"
MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))

_SETTINGS = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA foreign_keys = ON;
    PRAGMA secure_delete = ON;
"""

Statement: TypeAlias = tuple[str, Sequence[Any]]


class StoreError(Exception):
    """The store can't be read or written, most likely for a full or read-only disk."""


class Database:
    """One connection on its own thread. Calls take effect in the order in which they are made."""

    def __init__(self, connection: aiosqlite.Connection) -> None:
        self._connection = connection
        self._turn = asyncio.Lock()

    async def read(self, query: str, *values: Any) -> list[Any]:
        async with self._turn:
            with _as_store_error():
                return list(await self._connection.execute_fetchall(query, values))

    async def write(self, *statements: Statement) -> None:
        """All or nothing, and on disk when it returns."""
        async with self._turn:
            with _as_store_error():
                try:
                    for query, values in statements:
                        await self._connection.execute(query, values)
                    await self._connection.commit()
                except BaseException:
                    await self._connection.rollback()
                    raise

    async def erase_history(self) -> None:
        """Deleted text stays in the write-ahead log until that is emptied."""
        await self.read("PRAGMA wal_checkpoint(TRUNCATE)")


@asynccontextmanager
async def open_database(folder: Path | None) -> AsyncIterator[Database]:
    """With no folder, it is in memory."""
    async with AsyncExitStack() as stack:
        try:
            path = stack.enter_context(_claim(folder)) if folder else ":memory:"
            # Waiting on a reader, such as a backup, would hold up every conversation.
            connection = await stack.enter_async_context(aiosqlite.connect(path, timeout=0.1))
            await _migrate(connection, path)
        except (OSError, sqlite3.Error) as error:
            raise SetupError(
                f"The state in {folder} can't be used: {error}. "
                "Check the disk and the folder's permissions, or set [state] dir."
            ) from error
        yield Database(connection)


@contextmanager
def _claim(folder: Path) -> Iterator[Path]:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / "run.lock", mode=0o600).acquire(timeout=0)
    except Timeout:
        raise SetupError(
            f"kirocord is already running on {folder}. Stop that one, or set another [state] dir."
        ) from None
    with lock:
        path = folder / FILE_NAME
        if not path.exists():
            path.touch(mode=0o600)
        yield path


async def _migrate(connection: aiosqlite.Connection, path: Path | str) -> None:
    ((version,),) = await connection.execute_fetchall("PRAGMA user_version")
    if version > len(MIGRATIONS):
        raise SetupError(
            f"{path} is from a newer release of kirocord (schema {version}; this one knows "
            f"{len(MIGRATIONS)}), and was left untouched. Upgrade kirocord, or restore a backup."
        )
    await connection.executescript(_SETTINGS)
    for number, migration in enumerate(MIGRATIONS[version:], start=version + 1):
        script = f"BEGIN; {migration.read_text()} PRAGMA user_version = {number}; COMMIT;"
        await connection.executescript(script)


@contextmanager
def _as_store_error() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise StoreError(f"the bot's state can't be saved ({error})") from error
