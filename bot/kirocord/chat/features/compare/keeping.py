"""Brings a fork's result home, as a turn of its parent's that `undo` takes back."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

from kirocord.chat import audit
from kirocord.chat.conversation.conversation import Conversation
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.conversation.titles import fingerprint
from kirocord.chat.features.compare import wording as words
from kirocord.chat.features.compare.comparisons import Comparisons
from kirocord.chat.features.compare.wording import Kept
from kirocord.chat.features.unsettled import FILE_REWRITES, UnsettledRewrites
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
from kirocord.workspace.base import (
    HostAwayError,
    KeepRequest,
    OutcomeUnknownError,
    fork_site,
)

_NO_RESULT = "it has no result yet. Ask for the work in the fork"

# Runs the merge in the parent: `Conversation.run_exclusive` or `Conversation.run_beside`.
_RunInParent: TypeAlias = Callable[[Conversation, Callable[[], Awaitable[Kept]]], Awaitable[Kept]]


@dataclass(frozen=True)
class Keeping:
    """Keeps forks. A keep is stored before it begins, and after a kill gives the same turn."""

    _registry: Registry
    _store: Store
    _locations: Locations
    _tracker: ChangeTracker
    _comparisons: Comparisons
    _unsettled: UnsettledRewrites

    def __post_init__(self) -> None:
        self._unsettled.finish_with(self._finish, "keep")

    async def keep(self, fork: Place, person: Person) -> Kept:
        """Bring a fork's result home. In a comparison, that makes it the winner."""
        await self._registry.until_open(fork.transport)
        rewrite = Rewrite("keep", fork, person)
        if forked := (await self._store.conversations.state(fork)).fork:
            await self._unsettled.settle_first(forked.parent, *FILE_REWRITES)
            rewrite = replace(rewrite, location=forked.origin, parent=forked.parent)
        return await self._keep(rewrite, Conversation.run_exclusive)

    async def recover(self, transport: str) -> None:
        """Finish the keeps that a kill broke off."""
        await self._unsettled.resume(transport, "keep")

    async def _finish(self, rewrite: Rewrite) -> None:
        fork = self._registry.awake(rewrite.place)
        if fork and fork.is_running:
            raise OutcomeUnknownError("the fork's turn has to end first")
        # The parent's next turn may be waiting for this.
        kept = await self._keep(rewrite, Conversation.run_beside)
        outlet = self._registry.outlet(rewrite.place)
        outlet.say(kept.parent, words.kept(kept, rewrite.by.name, outlet.link(rewrite.place)))

    async def _keep(self, rewrite: Rewrite, run_in_parent: _RunInParent) -> Kept:
        fork = rewrite.place
        preferences = self._store.conversations.preferences(fork)
        comparison_id = preferences.comparison if preferences else ""
        async with (
            self._unsettled.under_way(rewrite) as ending,
            self._comparisons.deciding(comparison_id, fork, rewrite.by) as decision,
        ):
            conversation = self._registry.wake(fork)
            also = [ending, *decision]
            job = partial(self._bring_home, conversation, run_in_parent, rewrite.name, also)
            kept = await conversation.run_exclusive(job)
        audit.record("keep", rewrite.by, kept.parent, fork=fork.conversation, model=kept.model)
        return kept

    async def _bring_home(
        self,
        conversation: Conversation,
        run_in_parent: _RunInParent,
        key: str,
        also: Sequence[Statement],
    ) -> Kept:
        """Hold the fork still while its parent takes its result. This is a job of the fork."""
        if not (fork := conversation.state.fork):
            raise CannotError("this thread is no fork")
        if not self._store.conversations.exists(fork.parent):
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
        return await run_in_parent(parent, job)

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
        try:
            return await counted(changes, workspace)
        except HostAwayError as error:
            # The files are merged, so this keep must not be told as one that changed nothing.
            raise OutcomeUnknownError(str(error)) from error
