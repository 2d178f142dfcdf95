"""The connection: its lock file, its migrations and its transactions."""

import asyncio
import logging
import sqlite3
from collections import deque
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import aiosqlite

from kirocord.errors import ConfigError, SetupError
from kirocord.locks import try_lock

_log = logging.getLogger(__name__)

FILE_NAME = "kirocord.sqlite3"
MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))

_RETRY_SECONDS = 0.5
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
        self._pending: deque[Sequence[Statement]] = deque()
        self._retrying: asyncio.Task[None] | None = None

    async def read(self, query: str, *values: Any) -> list[Any]:
        """The rows of a query."""
        async with self._turn:
            with _as_store_error():
                return list(await self._connection.execute_fetchall(query, values))

    async def write(self, *statements: Statement) -> None:
        """Write all or nothing. It is on disk on return."""
        async with self._turn:
            with _as_store_error():
                await self._flush()
                await self._commit(statements)

    async def write_or_retry(self, *statements: Statement) -> bool:
        """Write now, and retry in the background on failure. Return whether it is on disk.

        A write that is being retried goes ahead of any later one.
        """
        async with self._turn:
            self._pending.append(statements)
            try:
                await self._flush()
            except sqlite3.Error as error:
                if not self._retrying:
                    _log.error("The bot's state can't be saved, and is tried again: %s", error)
                    self._retrying = asyncio.create_task(self._retry())
            return not self._pending

    async def until_flushed(self) -> None:
        """Wait until no write is being retried."""
        if self._retrying:
            await asyncio.wait([self._retrying])

    async def erase_history(self) -> None:
        """Empty the write-ahead log, in which deleted text would stay."""
        with suppress(StoreError):
            await self.read("PRAGMA wal_checkpoint(TRUNCATE)")

    async def close(self) -> None:
        """Try the pending writes once more."""
        if self._retrying:
            self._retrying.cancel()
        try:
            await self.write()
        except StoreError as error:
            _log.error("%d writes are lost, as %s", len(self._pending), error)

    async def _retry(self) -> None:
        while self._pending:
            await asyncio.sleep(_RETRY_SECONDS)
            with suppress(StoreError):
                await self.write()
        self._retrying = None
        _log.info("The bot's state is saved again")

    async def _flush(self) -> None:
        while self._pending:
            try:
                await self._commit(self._pending[0])
            except sqlite3.IntegrityError as error:
                _log.error("A write that can never succeed is dropped: %s", error)
            self._pending.popleft()

    async def _commit(self, statements: Sequence[Statement]) -> None:
        if not statements:
            return
        try:
            for query, values in statements:
                await self._connection.execute(query, values)
            await self._connection.commit()
        except BaseException:
            await self._connection.rollback()
            raise


@asynccontextmanager
async def open_database(folder: Path | None) -> AsyncIterator[Database]:
    """Open the store in a folder, or with none in memory, and bring its schema up to date."""
    async with AsyncExitStack() as stack:
        try:
            path = None
            if folder:
                stack.enter_context(claim(folder))
                path = folder / FILE_NAME
                if not path.exists():
                    path.touch(mode=0o600)
            # Waiting on a reader, such as a backup, would hold up every conversation.
            connection = await stack.enter_async_context(
                aiosqlite.connect(path or ":memory:", timeout=0.1)
            )
            # A damaged value then fails where it is parsed, and not the whole query.
            connection.text_factory = lambda data: data.decode(errors="replace")
            await _migrate(connection, path)
        except (OSError, sqlite3.Error) as error:
            raise SetupError(
                f"The state in {folder} can't be used: {error}. "
                "Check the disk and the folder's permissions, or set [state] dir."
            ) from error
        database = Database(connection)
        stack.push_async_callback(database.close)
        yield database


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Hold a state folder's lock, which only one process can."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (lock := try_lock(folder / "run.lock")):
        raise SetupError(
            f"kirocord is already running on {folder}. Stop that one, or set another [state] dir."
        )
    with lock:
        yield


def read_only(store: Path) -> closing[sqlite3.Connection]:
    """Connect to a store beside whoever writes it."""
    return closing(sqlite3.connect(f"{store.absolute().as_uri()}?mode=ro", uri=True))


def copy(store: Path, target: Path) -> None:
    """Copy a store as it is at one moment, log included, to one file of mode 0600."""
    with TemporaryDirectory(dir=target.parent, prefix=".kirocord-") as scratch:
        draft = Path(scratch, FILE_NAME)
        draft.touch(mode=0o600)
        with read_only(store) as source, closing(sqlite3.connect(draft)) as duplicate:
            source.backup(duplicate)
            duplicate.execute("PRAGMA journal_mode = DELETE")
        draft.replace(target)


async def _migrate(connection: aiosqlite.Connection, path: Path | None) -> None:
    ((version,),) = await connection.execute_fetchall("PRAGMA user_version")
    if version > len(MIGRATIONS):
        raise ConfigError(
            f"{path} is from a newer release of kirocord (schema {version}; this one knows "
            f"{len(MIGRATIONS)}), and was left untouched. Upgrade kirocord, or restore a backup."
        )
    if path and 0 < version < len(MIGRATIONS):
        earlier = path.with_name(f"before-upgrade-{version}.sqlite3")
        await asyncio.to_thread(copy, path, earlier)
        _log.info("Migrating the store. To roll back, restore %s", earlier)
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
