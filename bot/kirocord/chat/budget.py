"""Daily limits on the credits and the money that agents report."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from kirocord.config.schema import BudgetConfig
from kirocord.entities import Person
from kirocord.store.ledger import Ledger, today

_log = logging.getLogger(__name__)

# Shares of a turn don't add up exactly in floating point.
_ROUNDING = 1e-9


@dataclass(frozen=True, slots=True)
class Limit:
    """One daily limit, the authors that it covers, and how much of it they have spent."""

    amount: float
    unit: str
    is_shared: bool
    people: tuple[Person, ...] = ()
    spent: float = 0

    def has_reached(self, share: float = 1) -> bool:
        """Whether this share of it is spent."""
        return self.spent + _ROUNDING >= share * self.amount


class Budget:
    """Is checked when a turn starts, so the turn that crosses a limit still finishes."""

    def __init__(self, config: BudgetConfig, ledger: Ledger) -> None:
        self.config = config
        every = (
            Limit(config.daily_credits, "credits", is_shared=True),
            Limit(config.user_daily_credits, "credits", is_shared=False),
            Limit(config.daily_usd, "USD", is_shared=True),
            Limit(config.user_daily_usd, "USD", is_shared=False),
        )
        self.limits = tuple(each for each in every if each.amount)
        self._ledger = ledger
        self._has_warned = False

    async def limits_for(self, authors: Sequence[Person]) -> list[Limit]:
        """Each limit that covers any of these people, with today's spending."""
        return (
            list(self._with_spending(authors, await self._ledger.by_person(today())))
            if self.limits
            else []
        )

    def calls_for_a_step_down(self, limits: Iterable[Limit]) -> bool:
        """Whether a cheaper model is set, and one of these limits is near."""
        share = self.config.step_down_at
        return bool(self.config.step_down) and any(each.has_reached(share) for each in limits)

    def note_unmetered_turn(self) -> None:
        """Warn, once, of an agent that reports neither credits nor money."""
        if self.limits and not self._has_warned:
            self._has_warned = True
            _log.warning("A budget is set, but the agent reports no credits: it limits nothing.")

    def _with_spending(
        self, authors: Sequence[Person], spent: dict[str, tuple[float, float]]
    ) -> Iterator[Limit]:
        for limit in self.limits:
            column = {person: both[limit.unit == "USD"] for person, both in spent.items()}
            for people in [tuple(authors)] if limit.is_shared else [(each,) for each in authors]:
                total = sum(column.values()) if limit.is_shared else column.get(people[0].id, 0)
                yield Limit(limit.amount, limit.unit, limit.is_shared, people, total)
