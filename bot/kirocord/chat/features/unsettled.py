"""Sees each undo, keep and ship through to a known end, past a kill or a host's silence."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field

from kirocord.chat import replies
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.outcomes import CannotError, NotKnownYetError
from kirocord.chat.table import Feature
from kirocord.chat.turns.changes import ChangeTracker
from kirocord.chat.turns.locations import Locations
from kirocord.concurrency import Tasks
from kirocord.entities import Place
from kirocord.store.database import Statement, StoreError
from kirocord.store.rewrites import Rewrite, ending_of
from kirocord.store.store import Store
from kirocord.workspace.base import HostAwayError, OutcomeUnknownError, WorkspaceError
from kirocord_acp.backoff import Backoff

NO_ANSWER = (OutcomeUnknownError, HostAwayError)
FILE_REWRITES = ("undo", "redo", "retry", "keep")


@dataclass(frozen=True)
class _Unsettled:
    """A rewrite whose outcome is not known, and what keeps two from asking about it at once."""

    rewrite: Rewrite
    hold_on_turns: ExitStack = field(default_factory=ExitStack)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class UnsettledRewrites(Feature):
    """Asks again until there is an answer. Each stays stored meanwhile, for the next start."""

    def __init__(
        self, registry: Registry, store: Store, locations: Locations, tracker: ChangeTracker
    ) -> None:
        self._registry = registry
        self._store = store
        self._locations = locations
        self._tracker = tracker
        self._finishers: dict[str, Callable[[Rewrite], Awaitable[None]]] = {}
        self._open: dict[str, _Unsettled] = {}
        self._tasks = Tasks(StoreError)

    def finish_with(self, finish: Callable[[Rewrite], Awaitable[None]], *commands: str) -> None:
        """Say what finishes these commands and tells the thread. It must be safe to repeat."""
        self._finishers |= dict.fromkeys(commands, finish)

    @asynccontextmanager
    async def under_way(self, rewrite: Rewrite) -> AsyncIterator[Statement]:
        """Store a rewrite, and give the statement that ends it. An error ends it too.

        If its answer is lost, this raises `NotKnownYetError`, and it is finished later.
        """
        if rewrite.name in self._open:
            yield ending_of(rewrite)
            return
        await self._store.rewrites.begin(rewrite)
        try:
            yield ending_of(rewrite)
        except OutcomeUnknownError as error:
            self.keep_asking(rewrite)
            raise NotKnownYetError(str(error)) from error
        except Exception:
            await self._store.rewrites.end(rewrite)
            raise

    def keep_asking(self, rewrite: Rewrite) -> None:
        """Finish a rewrite in the background. No turn enters its folder before that."""
        self._open[rewrite.name] = unsettled = _Unsettled(rewrite)
        if rewrite.location:
            holding = self._tracker.holding_new_turns(rewrite.location)
            unsettled.hold_on_turns.enter_context(holding)
        self._tasks.spawn(self._ask_until_settled(unsettled))

    async def resume(self, transport: str, *commands: str) -> None:
        """Finish what the last run left of these commands. Wait for one try of each."""
        left = await self._store.rewrites.unfinished(transport, *commands)
        for rewrite in left:
            self.keep_asking(rewrite)
        await asyncio.gather(*(self._ask(self._open[each.name]) for each in left))

    async def settle_first(self, place: Place, *commands: str) -> None:
        """Ask at once about a thread's unsettled rewrites. Raise `CannotError` if one stays so."""
        for unsettled in list(self._open.values()):
            rewrite = unsettled.rewrite
            is_in_the_way = rewrite.command in commands and place == (
                rewrite.parent or rewrite.place
            )
            if is_in_the_way and not await self._ask(unsettled):
                raise CannotError(f"the outcome of the last {rewrite.command} is not known yet")

    async def cancel(self, place: Place) -> bool:
        if not self._locations.reachable_hosts():
            return False
        state = await self._store.conversations.state(place)
        return await self._locations.give_up_on_silent_hosts(place, state)

    async def close(self) -> None:
        await self._tasks.close()

    async def _ask_until_settled(self, unsettled: _Unsettled) -> None:
        backoff = Backoff(first_seconds=0.5, longest_seconds=5)
        while not await self._ask(unsettled):  # noqa: ASYNC110 - only asking tells
            await asyncio.sleep(backoff.next_pause())

    async def _ask(self, unsettled: _Unsettled) -> bool:
        """Try once. Return whether it is settled."""
        rewrite = unsettled.rewrite
        async with unsettled.lock:
            if rewrite.name not in self._open:
                return True
            try:
                await self._finishers[rewrite.command](rewrite)
            except (*NO_ANSWER, StoreError):
                return False
            except (CannotError, WorkspaceError) as error:
                self._tell_of_failure(rewrite, error)
            await self._store.rewrites.end(rewrite)
            del self._open[rewrite.name]
            unsettled.hold_on_turns.close()
        return True

    def _tell_of_failure(self, rewrite: Rewrite, error: Exception) -> None:
        if self._store.conversations.exists(rewrite.place):
            reply = replies.not_finished(rewrite.command, error)
            self._registry.outlet(rewrite.place).say(rewrite.place, reply)
