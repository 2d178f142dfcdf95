"""Finds out what became of a ship, an undo or a keep whose host or remote gave no answer."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field

from kirocord.chat.outcomes import CannotError
from kirocord.chat.table import Feature
from kirocord.concurrency import Tasks
from kirocord.store.database import StoreError
from kirocord.store.rewrites import Rewrite
from kirocord.workspace.base import OutcomeUnknownError, UnreachableError, WorkspaceError
from kirocord_acp.backoff import Backoff

NO_ANSWER = (OutcomeUnknownError, UnreachableError)


@dataclass(frozen=True)
class _Question:
    """How to find out, and what keeps two from doing so at once."""

    settle: Callable[[], Awaitable[None]]
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class UnsettledRewrites(Feature):
    """Asks again until there is an answer. Each stays stored meanwhile, for the next start."""

    def __init__(self) -> None:
        self._open: dict[Rewrite, _Question] = {}
        self._tasks = Tasks(StoreError, CannotError, WorkspaceError)

    def __iter__(self) -> Iterator[Rewrite]:
        return iter(list(self._open))

    def keep_asking(self, rewrite: Rewrite, settle: Callable[[], Awaitable[None]]) -> None:
        """Call `settle` in the background, until it no longer raises one of `NO_ANSWER`."""
        self._open[rewrite] = _Question(settle)
        self._tasks.spawn(self._ask_until_settled(rewrite))

    async def ask_now(self, rewrite: Rewrite) -> bool:
        """Try once more at once. Return whether it is settled."""
        if not (question := self._open.get(rewrite)):
            return True
        async with question.lock:
            if rewrite in self._open:
                try:
                    await question.settle()
                except NO_ANSWER:
                    return False
                del self._open[rewrite]
        return True

    async def close(self) -> None:
        await self._tasks.close()

    async def _ask_until_settled(self, rewrite: Rewrite) -> None:
        backoff = Backoff(first_seconds=0.5, longest_seconds=10)
        while not await self.ask_now(rewrite):  # noqa: ASYNC110 - only asking tells
            await asyncio.sleep(backoff.next_pause())
