"""Shows what turns changed, takes it back, and runs a turn again."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from functools import partial

from kirocord.chat import audit
from kirocord.chat.conversation.conversation import Conversation
from kirocord.chat.outcomes import CannotError
from kirocord.chat.turns import prompt
from kirocord.chat.turns.footprints import Footprints
from kirocord.chat.turns.locations import Locations
from kirocord.chat.turns.turn import ASKED
from kirocord.entities import Intent, Person, Place, Terms
from kirocord.masking import Secrets
from kirocord.store.rewrites import Rewrite, StoredRewrites
from kirocord.store.state import State
from kirocord.store.turns import Exchange, Fate, Footprint, StoredTurn, Turns
from kirocord.workspace.base import Changes


@dataclass(frozen=True)
class History:
    """Works from the stored turns. A refusal is a `CannotError` or a `WorkspaceError`."""

    turns: Turns
    rewrites: StoredRewrites
    locations: Locations
    footprints: Footprints
    secrets: Secrets

    async def diff(self, place: Place, state: State, turn_id: str = "") -> Changes:
        """What a turn changed: with no id, the last one that changed anything and stands."""
        async for turn, footprint in self._changing(place):
            if turn.figures.id == turn_id if turn_id else not turn.fate:
                return await self._changes(footprint, with_patch=True)
        if turn_id:
            raise CannotError("that turn's checkpoints are no longer kept")
        await self._check_repository(place, state)
        return Changes()

    async def since_the_start(self, place: Place, state: State, *, with_patch: bool) -> Changes:
        """What has changed in the folder since the conversation first worked there."""
        first = await self.turns.first_in(place, self.locations.of(place, state).site.project)
        if first and first.footprint:
            return await self._changes(replace(first.footprint, after=""), with_patch=with_patch)
        await self._check_repository(place, state)
        return Changes()

    async def so_far(self, footprint: Footprint) -> Changes:
        """What a running turn has changed."""
        return await self._changes(footprint, with_patch=False)

    async def undo(self, conversation: Conversation, person: Person, turn_id: str) -> Changes:
        """Take back the last changing turn that stands. With an id, it must be that one."""
        place = conversation.place
        async for turn, footprint in self._changing(place):
            if turn_id == turn.figures.id and turn.fate:
                raise CannotError("that turn is undone already")
            if turn.fate:
                continue
            if turn_id not in ("", turn.figures.id):
                raise CannotError("that is not the last turn that changed files")
            undoing = Rewrite("undo", place, person, turn.figures.id)
            async with self.rewrites.under_way(undoing) as ending:
                changes = await self._take_back(footprint)
                note = partial(State.with_note, note=prompt.undo_note(_paths(changes)))
                marking = self.turns.marking(turn.figures.id, Fate.UNDONE)
                await conversation.record(note, marking, ending)
            audit.record("undo", person, place, turn=turn.figures.id, files=changes.count)
            return changes
        await self._check_repository(place, conversation.row.state)
        return Changes()

    async def last_asked(self, place: Place) -> str:
        """The model that the last turn's message named for itself, if any."""
        found = await self._retriable(place)
        return found[1].messages[0].terms.model if found else ""

    async def retry(
        self, conversation: Conversation, person: Person, model: str, turn_id: str
    ) -> Changes | None:
        """Take the last turn back, and queue its messages again. With none, return None."""
        if not (found := await self._retriable(conversation.place)):
            return None
        (turn, exchange), changes = found, Changes()
        if turn_id not in ("", turn.figures.id):
            raise CannotError("only the latest turn can be retried")
        if conversation.queue.find(exchange.messages[0].id):
            raise CannotError("that turn is about to run again already")
        terms = Terms(Intent.RETRY, model, sponsor=person)
        retrying = Rewrite("retry", conversation.place, person, turn.figures.id)
        async with self.rewrites.under_way(retrying) as ending:
            if turn.footprint and not turn.fate and await self._has_changes(turn.footprint):
                changes = await self._take_back(turn.footprint)
            await conversation.start_over(
                partial(State.with_note, note=prompt.retry_note(_paths(changes))),
                [replace(each, terms=terms) for each in exchange.messages],
                [self.turns.marking(turn.figures.id, Fate.RETRIED), ending],
            )
        what = {"turn": turn.figures.id, "files": changes.count, "model": model}
        audit.record("retry", person, conversation.place, **what)
        return changes

    async def _retriable(self, place: Place) -> tuple[StoredTurn, Exchange] | None:
        for turn in await self.turns.latest(place, 1):
            exchange = await self.turns.exchange(turn)
            if turn.figures.kind in ASKED and exchange and exchange.messages:
                return turn, exchange
        return None

    async def _changing(self, place: Place) -> AsyncIterator[tuple[StoredTurn, Footprint]]:
        for turn in await self.turns.changing(place):
            if turn.footprint and (turn.fate or await self._has_changes(turn.footprint)):
                yield turn, turn.footprint

    async def _has_changes(self, footprint: Footprint) -> bool:
        return bool(footprint.count if footprint.after else (await self.so_far(footprint)).count)

    async def _changes(self, footprint: Footprint, *, with_patch: bool) -> Changes:
        at = footprint.location
        changes = await self.locations.workspace(at).changes(
            at.site, footprint.before, footprint.after, with_patch=with_patch
        )
        return self.secrets.mask_all(changes)

    async def _take_back(self, footprint: Footprint) -> Changes:
        if not footprint.after:
            raise CannotError(
                "that turn's end was not checkpointed, so its changes can't be told from later ones"
            )
        if footprint.is_overlapped:
            raise CannotError("another thread's turn ran in this folder at the same time")
        with self.footprints.rewriting(at := footprint.location):
            workspace = self.locations.workspace(at)
            changes = await workspace.undo(at.site, footprint.before, footprint.after)
        return self.secrets.mask_all(changes)

    async def _check_repository(self, place: Place, state: State) -> None:
        """Raise why there are no checkpoints here, if there can be none."""
        at = self.locations.of(place, state)
        await self.locations.workspace(at).checkpoint(at.site, place.key)


def _paths(changes: Changes) -> list[str]:
    return [each.path for each in changes.files]
