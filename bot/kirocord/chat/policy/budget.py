"""Daily limits on the credits that the agent reports."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

from kirocord.config.schema import BudgetConfig
from kirocord.entities import Person
from kirocord.store.ledger import Ledger, today

_log = logging.getLogger(__name__)

# Shares of a turn don't add up exactly in floating point.
_ROUNDING = 1e-9


@dataclass(frozen=True, slots=True)
class Exhausted:
    """The people whom a limit stops."""

    people: tuple[Person, ...]
    limit: float
    is_shared: bool


class Budget:
    """Checked when a turn starts, so the turn that crosses a limit still finishes."""

    def __init__(self, config: BudgetConfig, ledger: Ledger) -> None:
        self.config = config
        self._ledger = ledger
        self._has_warned = False

    @property
    def is_set(self) -> bool:
        return bool(self.config.daily_credits or self.config.user_daily_credits)

    async def check(self, authors: Iterable[Person]) -> Exhausted | None:
        if not self.is_set:
            return None
        spent = await self._ledger.by_person(today())
        shared, own = self.config.daily_credits, self.config.user_daily_credits
        if _reaches(sum(spent.values()), shared):
            return Exhausted(tuple(authors), shared, is_shared=True)
        over = tuple(each for each in authors if _reaches(spent.get(each.id, 0), own))
        return Exhausted(over, own, is_shared=False) if over else None

    def note_unmetered_turn(self) -> None:
        if self.is_set and not self._has_warned:
            self._has_warned = True
            _log.warning("A budget is set, but the agent reports no credits: it limits nothing.")


def _reaches(spent: float, limit: float) -> bool:
    return bool(limit) and spent + _ROUNDING >= limit
