"""Brings a fork home, and finishes the command that a kill broke off while it rewrote files."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from kirocord.chat import audit
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.features.changes import wording as words
from kirocord.chat.features.changes.history import History
from kirocord.chat.features.compare import wording as fork_words
from kirocord.chat.features.compare.comparisons import Comparisons
from kirocord.chat.features.compare.forks import Forks
from kirocord.chat.outcomes import CannotError, Kept
from kirocord.chat.turns.changes import ChangeTracker
from kirocord.entities import Person, Place
from kirocord.store.rewrites import Rewrite
from kirocord.store.store import Store
from kirocord.workspace.base import WorkspaceError


@dataclass(frozen=True)
class Rewrites:
    """The workspace never leaves files half rewritten. This tells the store and the agent too."""

    registry: Registry
    store: Store
    tracker: ChangeTracker
    history: History
    forks: Forks
    comparisons: Comparisons

    async def keep(self, fork: Place, person: Person) -> Kept:
        """Bring a fork's result home. In a comparison, that makes it the winner."""
        return await self._keep(Rewrite("keep", fork, person))

    async def recover(self, transport: str) -> None:
        """Do again what the last run left, as each is safe to repeat. A retry is only undone."""
        await self.tracker.recover(transport, self.registry.outlets[transport])
        await asyncio.gather(*map(self._finish, await self.store.rewrites.unfinished(transport)))

    async def _keep(self, it: Rewrite) -> Kept:
        fork = it.place
        wants = self.store.conversations.preferences(fork)
        async with self.store.rewrites.under_way(it) as ending:
            keep = partial(self.forks.keep, fork, it.name, ending)
            if wants and wants.comparison:
                kept = await self.comparisons.keep(wants.comparison, fork, it.by.name, keep)
            else:
                kept = await keep()
        audit.record("keep", it.by, kept.parent, fork=fork.conversation, model=kept.model)
        return kept

    async def _finish(self, it: Rewrite) -> None:
        outlet = self.registry.outlets[it.place.transport]
        with suppress(CannotError, WorkspaceError):
            if it.command == "keep":
                kept = await self._keep(it)
                outlet.say(kept.parent, fork_words.kept(kept, it.by.name, outlet.link(it.place)))
            else:
                conversation = self.registry.wake(it.place)
                work = self.history.redo if it.command == "redo" else self.history.undo
                job = partial(work, conversation, it.by, it.turn_id)
                if outcome := await conversation.run_exclusive(job):
                    outlet.say(it.place, words.finished_late(outcome, it.by, it.command))
        await self.store.rewrites.end(it)
