"""What each model of a comparison has made, for `diff` and `review`."""

import asyncio
from dataclasses import dataclass

from kirocord.chat.features.changes.diffs import Diffs
from kirocord.chat.features.compare.summary import Summaries, SummaryRow
from kirocord.chat.outcomes import CannotError
from kirocord.entities import Place
from kirocord.store.comparisons import Candidate, Comparison
from kirocord.store.store import Store
from kirocord.workspace.base import Changes


@dataclass(frozen=True)
class CandidateResult:
    """One model's changes, and what the check made of them."""

    model: str
    fork: Place
    changes: Changes
    check_outcome: str
    is_at_work: bool


@dataclass(frozen=True)
class CandidateResults:
    """Finds the comparison that a thread has yet to decide, and reads its forks' changes."""

    _store: Store
    _summaries: Summaries
    _diffs: Diffs

    async def undecided_in(self, place: Place) -> Comparison | None:
        """A thread's last comparison, until one of its models is kept or the thread goes on."""
        comparison = await self._store.comparisons.last_in(place)
        if not comparison or comparison.winner or not comparison.forks:
            return None
        for turn in await self._store.turns.latest(place):
            is_an_undone_keep = turn.record.fork and turn.fate
            if turn.record.started_at > comparison.started_at and not is_an_undone_keep:
                return None
        return comparison

    async def named(self, place: Place, comparison_id: str) -> Comparison:
        """The comparison that a button in a thread means."""
        comparison = await self._store.comparisons.get(comparison_id)
        if not comparison or comparison.place != place:
            raise CannotError("that comparison is gone")
        return comparison

    async def of(self, comparison: Comparison) -> list[CandidateResult]:
        """The result of each fork that is still there."""
        rows = zip(comparison.candidates, await self._summaries.rows(comparison), strict=True)
        results = await asyncio.gather(*(self._result(comparison, *each) for each in rows))
        return [each for each in results if each]

    async def _result(
        self, comparison: Comparison, candidate: Candidate, row: SummaryRow
    ) -> CandidateResult | None:
        fork = comparison.place.within(candidate.conversation)
        if not (candidate.conversation and self._store.conversations.exists(fork)):
            return None
        changes = await self._diffs.in_all(fork, await self._store.conversations.state(fork))
        return CandidateResult(
            candidate.label, fork, changes, row.check_outcome, bool(row.activity)
        )
