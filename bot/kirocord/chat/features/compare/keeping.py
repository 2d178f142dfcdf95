"""Brings a fork's result home, as a turn of its parent's that `undo` takes back."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from kirocord.chat import audit
from kirocord.chat.conversation.conversation import Conversation
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.conversation.titles import fingerprint
from kirocord.chat.features.compare import wording as words
from kirocord.chat.features.compare.comparisons import Comparisons
from kirocord.chat.features.compare.wording import Kept
from kirocord.chat.outcomes import CannotError, Result
from kirocord.chat.turns.changes import ChangeTracker, counted
from kirocord.chat.turns.locations import Locations
from kirocord.chat.turns.prompt import keep_note
from kirocord.chat.turns.turn import Phase, TurnKind
from kirocord.entities import Person, Place
from kirocord.store.database import Statement
from kirocord.store.rewrites import Rewrite
from kirocord.store.state import Fork, State
from kirocord.store.store import Store
from kirocord.store.turns import StoredTurn, TurnChanges, TurnRecord, TurnText
from kirocord.workspace.base import KeepRequest, WorkspaceError, fork_site

_NO_RESULT = "it has no result yet. Ask for the work in the fork"


@dataclass(frozen=True)
class Keeping:
    """Keeps forks. A keep is stored before it begins, and after a kill gives the same turn."""

    _registry: Registry
    _store: Store
    _locations: Locations
    _tracker: ChangeTracker
    _comparisons: Comparisons

    async def keep(self, fork: Place, person: Person) -> Kept:
        """Bring a fork's result home. In a comparison, that makes it the winner."""
        return await self._keep(Rewrite("keep", fork, person))

    async def recover(self, transport: str) -> None:
        """Finish the keeps that a kill broke off."""
        unfinished = await self._store.rewrites.unfinished(transport, "keep")
        await asyncio.gather(*map(self._finish, unfinished))

    async def _finish(self, rewrite: Rewrite) -> None:
        outlet = self._registry.outlet(rewrite.place)
        with suppress(CannotError, WorkspaceError):
            kept = await self._keep(rewrite)
            outlet.say(kept.parent, words.kept(kept, rewrite.by.name, outlet.link(rewrite.place)))
        await self._store.rewrites.end(rewrite)

    async def _keep(self, rewrite: Rewrite) -> Kept:
        fork = rewrite.place
        preferences = self._store.conversations.preferences(fork)
        comparison_id = preferences.comparison if preferences else ""
        async with (
            self._store.rewrites.under_way(rewrite) as ending,
            self._comparisons.deciding(comparison_id, fork, rewrite.by) as decision,
        ):
            conversation = self._registry.wake(fork)
            job = partial(self._bring_home, conversation, rewrite.name, [ending, *decision])
            kept = await conversation.run_exclusive(job)
        audit.record("keep", rewrite.by, kept.parent, fork=fork.conversation, model=kept.model)
        return kept

    async def _bring_home(
        self, conversation: Conversation, key: str, also: Sequence[Statement]
    ) -> Kept:
        """Hold the fork still while its parent takes its result. This is a job of the fork."""
        if not (fork := conversation.state.fork):
            raise CannotError("this thread is no fork")
        if not self._store.conversations.preferences(fork.parent):
            raise CannotError(
                "the thread that it was forked from is gone. Its work stays in this thread"
            )
        turns = await self._store.turns.latest(conversation.place)
        result = next((each for each in turns if each.record.result == Result.FINISHED), None)
        # Before waiting for the parent, whose job that opens this fork waits for ours.
        if not (result or fork.base):
            raise CannotError(_NO_RESULT)
        parent = self._registry.wake(fork.parent)
        job = partial(self._take_result, parent, conversation.place, fork, result, key, also)
        return await parent.run_exclusive(job)

    async def _take_result(
        self,
        parent: Conversation,
        place: Place,
        fork: Fork,
        result: StoredTurn | None,
        key: str,
        also: Sequence[Statement],
    ) -> Kept:
        """Merge the fork's files, and store the keep as a turn. This is a job of the parent."""
        keeps = await self._store.turns.standing_keeps(parent.place)
        last_keep = next((each for each in keeps if each.record.fork == place.conversation), None)
        record = TurnRecord(
            fingerprint(key),
            *parent.place.row,
            kind=TurnKind.KEEP,
            phase=Phase.ENDED,
            result=Result.FINISHED,
            started_at=time.time(),
            model=fork.model,
        )
        changes = None
        if fork.origin:
            changes = await self._merge(place, fork, last_keep, key)
            record = replace(record, project=changes.location.site.project)
        has_files = bool(changes and changes.count)
        if not (has_files or result):
            raise CannotError(_NO_RESULT)
        # Keeping again what is there already leaves nothing for `undo` to take back.
        if has_files or not last_keep:
            record = replace(record, fork=place.conversation)
        text = (result and await self._store.turns.text_of(result)) or TurnText()
        saving = self._store.turns.saving(record, replace(text, log=""), changes)
        note = keep_note(fork.model, has_files=has_files)
        await parent.record(partial(State.with_note, note=note), *saving, *also)
        return Kept(parent.place, fork.model, record.id, changes)

    async def _merge(
        self, place: Place, fork: Fork, last_keep: StoredTurn | None, key: str
    ) -> TurnChanges:
        if not (fork.base and (home := fork.origin)):
            raise CannotError("its work was cleared away. Ask for it again in the fork")
        workspace = self._locations.workspace(home)
        last_kept = last_keep.changes.kept if last_keep and last_keep.changes else ""
        request = KeepRequest(key, fork_site(home.site.project, place.key), fork.base, last_kept)
        with self._tracker.keeping_turns_out(home):
            merge = await workspace.keep(home.site, request, fork.parent.key)
        changes = TurnChanges(home, merge.span.before, merge.span.after, kept=merge.kept)
        return await counted(changes, workspace)
