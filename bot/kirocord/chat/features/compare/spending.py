"""Makes sure that the budget has room for a comparison, as one on other models would mislead."""

from collections.abc import Sequence
from dataclasses import dataclass

from kirocord.amounts import Amounts, total
from kirocord.chat import budget
from kirocord.chat.budget import Budget
from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.choices.defaults import project_of
from kirocord.chat.choices.settings import Settings
from kirocord.chat.choices.switch import Switch
from kirocord.chat.outcomes import CannotError
from kirocord.chat.ports import Reply
from kirocord.chat.turns.overrides import Overrides
from kirocord.entities import Person, Place
from kirocord.models.evidence import ModelKey
from kirocord.store.scores import Scores


@dataclass(frozen=True)
class ComparisonBudget:
    """Sets the usual cost of some models against what is left of today's limits."""

    _budget: Budget
    _scores: Scores
    _settings: Settings
    _chooser: Chooser
    _overrides: Overrides

    async def refusal_for(
        self, person: Person, place: Place, switches: Sequence[Switch]
    ) -> Reply | None:
        """The reply for somebody who is past a limit. If one is only near, raise `CannotError`."""
        if not (limits := await self._budget.limits_for([person])):
            return None
        if reached := [each for each in limits if each.has_reached()]:
            return budget.refuse(reached, place)
        if self._budget.calls_for_a_step_down(limits):
            for switch in switches:
                if await self._overrides.step_down_from(place, switch):
                    raise CannotError(
                        f"the daily budget is nearly spent, so {switch.label} would step down"
                    )
        usual = await self._usual_cost(place, switches)
        for limit in limits:
            cost = usual.amount_in(limit.unit)
            if not limit.has_room_for(cost):
                left = limit.unit.figure(limit.amount - limit.spent)
                raise CannotError(
                    f"these models usually cost {limit.unit.figure(cost)} {limit.unit} together, "
                    f"and today's budget has {left} left"
                )
        return None

    async def _usual_cost(self, place: Place, switches: Sequence[Switch]) -> Amounts:
        costs = await self._scores.usual_costs(project_of(self._settings.pins(place)))
        agents = (self._chooser.agent_after(place, each) for each in switches)
        keys = [ModelKey(a.key, each.id) for a, each in zip(agents, switches, strict=True) if a]
        return total(costs[key] for key in keys if key in costs)
