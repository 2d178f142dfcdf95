"""Brings a fork home, and finishes the `undo`, `retry` or `keep` that a kill broke off."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from kirocord.chat import audit
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.outcomes import CannotError, Kept
from kirocord.chat.wording import forks as fork_words
from kirocord.chat.wording import work as words
from kirocord.chat.work.comparisons import Comparisons
from kirocord.chat.work.forks import Forks
from kirocord.chat.work.history import History
from kirocord.entities import Person, Place
from kirocord.store.rewrites import Rewrite
from kirocord.store.store import Store
from kirocord.workspace.base import WorkspaceError


@dataclass(frozen=True)
class Rewrites:
    """The workspace never leaves files half rewritten. This tells the store and the agent too."""

    registry: Registry
    store: Store
    history: History
    forks: Forks
    comparisons: Comparisons

    async def keep(self, fork: Place, person: Person) -> Kept:
        """Bring a fork's result home. In a comparison, that makes it the winner."""
        wants = self.store.conversations.preferences(fork)
        if wants and wants.comparison:
            kept = await self.comparisons.keep(wants.comparison, fork, person.name)
        else:
            async with self.store.rewrites.under_way(Rewrite("keep", fork, person)) as ending:
                kept = await self.forks.keep(fork, ending)
        audit.record("keep", person, kept.parent, fork=fork.conversation, model=kept.model)
        return kept

    async def carry_on(self, transport: str) -> None:
        """Do again what the last run left, as each is safe to repeat. A retry is only undone."""
        await asyncio.gather(*map(self._finish, await self.store.rewrites.unfinished(transport)))

    async def _finish(self, it: Rewrite) -> None:
        outlet = self.registry.outlets[it.place.transport]
        with suppress(CannotError, WorkspaceError):
            if it.command == "keep":
                kept = await self.keep(it.place, it.by)
                outlet.say(kept.parent, fork_words.kept(kept, it.by.name, outlet.link(it.place)))
            else:
                conversation = self.registry.wake(it.place)
                undo = partial(self.history.undo, conversation, it.by, it.turn_id)
                if (changes := await conversation.when_idle(undo)).count:
                    outlet.say(it.place, words.undone_late(changes, it.by, it.command))
        await self.store.rewrites.end(it)
