"""Reads how each fork of a comparison stands, from its conversation and its stored turns."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from kirocord.chat.approvals.pending import Desk
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.features.compare.wording import Activity, Standing
from kirocord.chat.turns.locations import Locations
from kirocord.entities import Place
from kirocord.store.comparisons import Comparison, Entrant
from kirocord.store.store import Store
from kirocord.store.turns import Footprint, StoredTurn
from kirocord.workspace.base import Changes, Span, WorkspaceError
from kirocord_acp.catalog import Setting


@dataclass(frozen=True)
class Standings:
    """A fork's figures are those of all its turns, as people can go on talking to it."""

    registry: Registry
    store: Store
    desk: Desk
    locations: Locations

    async def of(self, comparison: Comparison) -> list[Standing]:
        """One for each model, in order."""
        return await asyncio.gather(*(self._of(comparison, each) for each in comparison.entrants))

    async def _of(self, comparison: Comparison, entrant: Entrant) -> Standing:
        place = comparison.place.within(entrant.conversation)
        if not (entrant.conversation and self.store.conversations.preferences(place)):
            return Standing(result=entrant.problem or "deleted")
        # Ahead of the reads: a turn that ends meanwhile brings news of its own.
        activity, turns = self._activity(place), await self.store.turns.latest(place)
        ended = [each for each in turns if each.figures.result]
        finished = [each for each in ended if each.figures.result == "finished"]
        exchange = await self.store.turns.exchange(finished[0]) if finished else None
        models = {each.figures.model for each in ended}
        return Standing(
            self.registry.outlets[place.transport].link(place),
            activity,
            ended[0].figures.result if ended else "not run",
            _sum(each.figures.seconds for each in ended),
            _sum(each.figures.credits for each in ended),
            _sum(each.figures.usd for each in ended),
            await self._changes(place, ended) if comparison.is_in_a_repository else None,
            exchange.answer[:1000] if exchange else "",
            may_be_kept=bool(finished and not activity),
            other_models=tuple(sorted(models - {"", entrant.pins[Setting.MODEL].value})),
        )

    def _activity(self, place: Place) -> Activity | None:
        conversation = self.registry.awake(place)
        if not conversation or not conversation.is_at_work:
            return None
        if self.desk.waiting_in(place):
            return Activity.ASKING
        has_begun = conversation.turn and conversation.turn.has_prompted
        return Activity.RUNNING if has_begun else Activity.WAITING

    async def _changes(
        self, place: Place, turns: Sequence[StoredTurn]
    ) -> Changes | Footprint | None:
        left = [e.footprint for e in turns if e.footprint and e.footprint.count and not e.fate]
        if len(left) < 2:
            return left[0] if left else Changes()
        with suppress(WorkspaceError):
            at, before, after = left[0].location, left[-1].before, left[0].after
            workspace = self.locations.workspace(at)
            return await workspace.changes(at.site, Span(before, after), with_patch=False)
        return None


def _sum(values: Iterable[float | None]) -> float | None:
    reported = [each for each in values if each is not None]
    return sum(reported) if reported else None
