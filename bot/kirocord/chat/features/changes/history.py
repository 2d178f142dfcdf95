"""Takes turns back, makes them again, and runs them anew."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kirocord.chat import audit
from kirocord.chat.conversation.conversation import Conversation
from kirocord.chat.features.changes.diffs import OVERLAPPED, UNCHECKPOINTED, Diffs
from kirocord.chat.features.unsettled import FILE_REWRITES, UnsettledRewrites
from kirocord.chat.outcomes import CannotError
from kirocord.chat.turns import prompt
from kirocord.chat.turns.changes import ChangeTracker, span_of
from kirocord.chat.turns.locations import Locations
from kirocord.chat.turns.turn import ASKED, TurnKind
from kirocord.entities import Intent, Person, Place, TurnOptions
from kirocord.masking import Secrets
from kirocord.store.rewrites import Rewrite
from kirocord.store.state import State
from kirocord.store.store import Store
from kirocord.store.turns import Fate, StoredTurn, TurnChanges, TurnText
from kirocord.workspace.base import Rewound


@dataclass(frozen=True)
class TakenBack:
    """What an `undo`, a `redo` or a `retry` did to the files."""

    turn_id: str
    rewound: Rewound
    is_in_a_shared_folder: bool
    # If the turn was a keep, the model that it kept.
    kept_model: str = ""
    # The other attempt at the same request, whose place a `redo` gave to this one.
    replaced_turn: str = ""


@dataclass(frozen=True)
class History:
    """Undoes, redoes and retries stored turns, each as an exclusive job of its conversation.

    A refusal is a `CannotError` or a `WorkspaceError`.
    """

    _store: Store
    _locations: Locations
    _tracker: ChangeTracker
    _diffs: Diffs
    _unsettled: UnsettledRewrites
    _secrets: Secrets
    # Is told of a fork whose keep was undone or redone.
    _on_fork_change: Callable[[Place], None]

    async def undo(
        self, person: Person, turn_id: str, conversation: Conversation
    ) -> TakenBack | None:
        """Take back the last changing turn that stands, if any. With an id, it must be that one."""
        await self._unsettled.settle_first(conversation.place, *FILE_REWRITES)
        return await self._undo(Rewrite("undo", conversation.place, person, turn_id), conversation)

    async def redo(
        self, person: Person, turn_id: str, conversation: Conversation
    ) -> TakenBack | None:
        """Make again what was last taken back, or a named turn, in place of any other attempt."""
        await self._unsettled.settle_first(conversation.place, *FILE_REWRITES)
        return await self._redo(Rewrite("redo", conversation.place, person, turn_id), conversation)

    async def finish(self, rewrite: Rewrite, conversation: Conversation) -> TakenBack | None:
        """Do again what was broken off, which is safe. Of a retry, only the undo is done."""
        if rewrite.command == "redo":
            return await self._redo(rewrite, conversation)
        return await self._undo(rewrite, conversation)

    async def last_requested_model(self, place: Place) -> str:
        """The model that the last turn's message named for itself, if any."""
        found = await self._retriable(place)
        if found:
            return found[1].messages[0].turn_options.model
        return ""

    async def retry(
        self, person: Person, turn_id: str, model: str, conversation: Conversation
    ) -> TakenBack | None:
        """Take the last turn back, and queue its messages again. With none, return None."""
        place = conversation.place
        await self._unsettled.settle_first(place, *FILE_REWRITES)
        if not (found := await self._retriable(place)):
            return None
        turn, turn_text = found
        if turn_id not in ("", turn.record.id):
            raise CannotError("only the latest turn can be retried")
        if conversation.queue.find(turn_text.messages[0].id):
            raise CannotError("that turn is about to run again already")
        # After a `redo`, it is an earlier attempt that stands.
        standing = [each for each in await self._attempts_like(place, turn) if not each.fate]
        changing = await self._changing(standing)
        turn_options = TurnOptions(Intent.RETRY, model, sponsor=person)
        retrying = _acting_on((changing or [turn])[0], Rewrite("retry", place, person))
        async with self._unsettled.under_way(retrying) as ending:
            rewound = await self._rewind(undo=changing)
            discarded = reversed(standing or [turn])
            await conversation.start_over(
                partial(State.with_note, note=prompt.retry_note(_paths(rewound))),
                [replace(each, turn_options=turn_options) for each in turn_text.messages],
                [*(self._store.turns.marking(each, Fate.RETRIED) for each in discarded), ending],
            )
        return self._report("retry", person, place, turn, rewound, model=model)

    async def _undo(self, rewrite: Rewrite, conversation: Conversation) -> TakenBack | None:
        place = conversation.place
        if not (turn := await self._last_standing(place, rewrite.turn_id)):
            await self._diffs.check_repository(place, conversation.state)
            return None
        async with self._unsettled.under_way(_acting_on(turn, rewrite)) as ending:
            rewound = await self._rewind(undo=[turn])
            note = partial(State.with_note, note=prompt.undo_note(_paths(rewound)))
            await conversation.record(note, self._store.turns.marking(turn, Fate.UNDONE), ending)
        return self._report("undo", rewrite.by, place, turn, rewound)

    async def _redo(self, rewrite: Rewrite, conversation: Conversation) -> TakenBack | None:
        place = conversation.place
        if not (turn := await self._last_taken_back(place, rewrite.turn_id)):
            await self._diffs.check_repository(place, conversation.state)
            return None
        await self._check_for_another_winner(place, turn)
        others = [each for each in await self._attempts_like(place, turn) if not each.fate]
        async with self._unsettled.under_way(_acting_on(turn, rewrite)) as ending:
            rewound = await self._rewind(undo=await self._changing(others), redo=[turn])
            note = partial(State.with_note, note=prompt.redo_note(_paths(rewound)))
            # A further `redo` goes further back. Only their own button brings these again.
            replaced = [
                self._store.turns.marking(e, Fate.RETRIED, is_redoable=False) for e in others
            ]
            await conversation.record(
                note, self._store.turns.marking(turn, None), *replaced, ending
            )
        report = self._report("redo", rewrite.by, place, turn, rewound)
        if others:
            return replace(report, replaced_turn=others[0].record.id)
        return report

    async def _last_standing(self, place: Place, turn_id: str) -> StoredTurn | None:
        for turn in await self._store.turns.changing(place):
            if turn_id == turn.record.id and turn.fate:
                raise CannotError("that turn is undone already")
            if not turn.fate and (turn.record.fork or await self._changing([turn])):
                if turn_id not in ("", turn.record.id):
                    raise CannotError("that is not the last turn that changed files")
                return turn
        return None

    async def _last_taken_back(self, place: Place, turn_id: str) -> StoredTurn | None:
        turn = await self._store.turns.taken_back(place, turn_id)
        if turn_id and not turn:
            raise CannotError("that turn is redone already, or its checkpoints are no longer kept")
        return turn

    async def _retriable(self, place: Place) -> tuple[StoredTurn, TurnText] | None:
        for turn in await self._store.turns.latest(place, 1):
            turn_text = await self._store.turns.text_of(turn)
            if turn.record.kind in ASKED and turn_text and turn_text.messages:
                return turn, turn_text
        return None

    async def _attempts_like(self, place: Place, turn: StoredTurn) -> list[StoredTurn]:
        """A turn and the other attempts at its request, newest first. Retries follow the first."""
        attempts: list[StoredTurn] = []
        for each in await self._store.turns.latest(place):
            attempts.append(each)
            if each.record.kind != TurnKind.RETRY:
                if any(one.record.id == turn.record.id for one in attempts):
                    return attempts
                attempts = []
        return [turn]

    async def _check_for_another_winner(self, place: Place, turn: StoredTurn) -> None:
        def comparison_of(fork: str) -> str:
            preferences = self._store.conversations.preferences(place.within(fork))
            if preferences:
                return preferences.comparison
            return ""

        if turn.record.fork and (comparison := comparison_of(turn.record.fork)):
            for fork in {
                each.record.fork for each in await self._store.turns.standing_keeps(place)
            }:
                if fork != turn.record.fork and comparison_of(fork) == comparison:
                    raise CannotError("another model has been kept since. Undo that first")

    async def _changing(self, turns: Sequence[StoredTurn]) -> list[StoredTurn]:
        """Those that have changed files, or of which that can't be known."""
        return [each for each in turns if each.changes and await self._has_changes(each)]

    async def _has_changes(self, turn: StoredTurn) -> bool:
        turn_changes = turn.changes
        if not (turn_changes and turn.may_have_changed):
            return False
        if turn_changes.after or turn_changes.is_overlapped or not turn_changes.before:
            return True
        location = turn_changes.location
        await self._locations.workspace(location).restore(location.site)
        return bool((await self._diffs.so_far(turn_changes)).count)

    async def _rewind(
        self, *, undo: Sequence[StoredTurn], redo: Sequence[StoredTurn] = ()
    ) -> Rewound:
        undone = [each.changes for each in undo if each.changes]
        redone = [e.changes for e in redo if e.changes and e.changes.count]
        for turn_changes in undone:
            _check_can_be_undone(turn_changes)
        if not (undone or redone):
            return Rewound()
        location = (undone or redone)[0].location
        if any(each.location.site != location.site for each in (*undone, *redone)):
            raise CannotError("those attempts worked in different projects")
        with self._tracker.keeping_turns_out(location):
            rewound = await self._locations.workspace(location).rewind(
                location.site,
                [span_of(each) for each in undone],
                [span_of(each) for each in redone],
            )
        return self._secrets.mask_all(rewound)

    def _report(
        self,
        command: str,
        person: Person,
        place: Place,
        turn: StoredTurn,
        rewound: Rewound,
        **what: str,
    ) -> TakenBack:
        record = turn.record
        audit.record(command, person, place, turn=record.id, files=rewound.changes.count, **what)
        if record.fork:
            self._on_fork_change(place.within(record.fork))
        is_shared = bool(turn.changes and not turn.changes.location.site.worktree)
        kept_model = record.model if record.fork else ""
        return TakenBack(record.id, rewound, is_shared, kept_model)


def _acting_on(turn: StoredTurn, rewrite: Rewrite) -> Rewrite:
    location = turn.changes.location if turn.changes else None
    return replace(rewrite, turn_id=turn.record.id, location=location)


def _check_can_be_undone(turn_changes: TurnChanges) -> None:
    if not turn_changes.before:
        raise CannotError(UNCHECKPOINTED)
    if not turn_changes.after:
        raise CannotError(
            "that turn's end was not checkpointed, so its changes can't be told from later ones"
        )
    if turn_changes.is_overlapped:
        raise CannotError(OVERLAPPED)


def _paths(rewound: Rewound) -> list[str]:
    return [each.path for each in rewound.changes.files]
