"""Reads how each fork of a comparison stands, from its conversation and its stored turns."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from kirocord.chat.approvals.pending import PendingRequests
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.features.compare.wording import ForkActivity, SummaryRow
from kirocord.chat.turns.locations import Locations
from kirocord.entities import Place
from kirocord.store.comparisons import Candidate, Comparison
from kirocord.store.store import Store
from kirocord.store.turns import StoredTurn, TurnChanges
from kirocord.workspace.base import Changes, Span, WorkspaceError
from kirocord_acp.catalog import Setting


@dataclass(frozen=True)
class SummaryReader:
    """A fork's figures are those of all its turns, as people can go on talking to it."""

    registry: Registry
    store: Store
    requests: PendingRequests
    locations: Locations

    async def of(self, comparison: Comparison) -> list[SummaryRow]:
        """One for each model, in order."""
        return await asyncio.gather(*(self._of(comparison, each) for each in comparison.candidates))

    async def _of(self, comparison: Comparison, candidate: Candidate) -> SummaryRow:
        place = comparison.place.within(candidate.conversation)
        if not (candidate.conversation and self.store.conversations.preferences(place)):
            return SummaryRow(result=candidate.problem or "deleted")
        # Ahead of the reads: a turn that ends meanwhile brings news of its own.
        activity = self._activity(place)
        turns = await self.store.turns.latest(place)
        ended = [each for each in turns if each.record.result]
        finished = [each for each in ended if each.record.result == "finished"]
        turn_text = await self.store.turns.text_of(finished[0]) if finished else None
        models = {each.record.model for each in ended}
        return SummaryRow(
            self.registry.outlets[place.transport].link(place),
            activity,
            ended[0].record.result if ended else "not run",
            _sum(each.record.seconds for each in ended),
            _sum(each.record.credits for each in ended),
            _sum(each.record.usd for each in ended),
            await self._changes(place, ended) if comparison.is_in_a_repository else None,
            turn_text.answer[:1000] if turn_text else "",
            may_be_kept=bool(finished and not activity),
            other_models=tuple(sorted(models - {"", candidate.pins[Setting.MODEL].value})),
        )

    def _activity(self, place: Place) -> ForkActivity | None:
        conversation = self.registry.awake(place)
        if not conversation or not conversation.is_at_work:
            return None
        if self.requests.waiting_in(place):
            return ForkActivity.ASKING
        has_begun = conversation.turn and conversation.turn.has_prompted
        return ForkActivity.RUNNING if has_begun else ForkActivity.WAITING

    async def _changes(
        self, place: Place, turns: Sequence[StoredTurn]
    ) -> Changes | TurnChanges | None:
        left = [e.changes for e in turns if e.changes and e.changes.count and not e.fate]
        if len(left) < 2:
            return left[0] if left else Changes()
        with suppress(WorkspaceError):
            at = left[0].location
            before = left[-1].before
            after = left[0].after
            workspace = self.locations.workspace(at)
            return await workspace.changes(at.site, Span(before, after), with_patch=False)
        return None


def _sum(values: Iterable[float | None]) -> float | None:
    reported = [each for each in values if each is not None]
    return sum(reported) if reported else None
