"""Opens the store, and hands out its parts."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from kirocord.masking import Secrets
from kirocord.store.checks import StoredChecks
from kirocord.store.comparisons import StoredComparisons
from kirocord.store.conversations import Conversations
from kirocord.store.database import Database, open_database
from kirocord.store.events import Events
from kirocord.store.ledger import Ledger
from kirocord.store.notes import Notes
from kirocord.store.outbox import Outbox
from kirocord.store.processes import Processes
from kirocord.store.receipts import Receipts
from kirocord.store.rewrites import StoredRewrites
from kirocord.store.scores import Scores
from kirocord.store.turns import Turns


class Store:
    """The parts of the store. Any of their calls may raise `StoreError`."""

    def __init__(self, database: Database, secrets: Secrets, keep_days: float) -> None:
        self.until_flushed = database.until_flushed
        self.conversations = Conversations(database, secrets)
        self.turns = Turns(database, secrets, keep_days)
        self.checks = StoredChecks(database)
        self.comparisons = StoredComparisons(database, secrets)
        self.rewrites = StoredRewrites(database)
        self.scores = Scores(database, self.turns)
        self.events = Events(database)
        self.outbox = Outbox(database, secrets)
        self.receipts = Receipts(database)
        self.ledger = Ledger(database)
        self.notes = Notes(database)
        self.processes = Processes(database)


@asynccontextmanager
async def open_store(
    folder: Path | None, secrets: Secrets, keep_days: float
) -> AsyncIterator[Store]:
    """Open the store in a folder, or with none in memory."""
    async with open_database(folder) as database:
        store = Store(database, secrets, keep_days)
        await store.conversations.load()
        yield store
