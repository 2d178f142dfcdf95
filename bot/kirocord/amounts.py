"""What agents spend, in the units that they report. No unit is ever converted into another."""

from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import NamedTuple

from kirocord.markup import amount, dotted


class Unit(StrEnum):
    """What spending is counted in."""

    CREDITS = "credits"
    USD = "USD"
    # Only for a turn of which the agent reports neither of the others.
    TOKENS = "tokens"

    def figure(self, value: float) -> str:
        """An amount in this unit, without the unit's name."""
        if self is not Unit.TOKENS:
            return amount(value)
        if value < 999.5:
            return f"{value:.0f}"
        if value < 999_500:
            return f"{value / 1e3:.3g}k"
        return f"{value / 1e6:,.1f}M"


class Amounts(NamedTuple):
    """Spending in each unit. A unit that nobody reported is None."""

    credits: float | None = None
    usd: float | None = None
    tokens: float | None = None

    def __str__(self) -> str:
        return dotted(f"{unit.figure(value)} {unit}" for unit, value in self.reported().items())

    def reported(self) -> dict[Unit, float]:
        """The amounts that are known, by unit."""
        return {unit: value for unit, value in zip(Unit, self, strict=True) if value is not None}

    def divided_by(self, number: int) -> "Amounts":
        """An even share."""
        return Amounts(*(None if each is None else each / number for each in self))

    def in_main_unit(self) -> str:
        """The first amount that is not zero, with its unit."""
        spent = (f"{unit.figure(value)} {unit}" for unit, value in self.reported().items() if value)
        return next(spent, "")

    def amount_in(self, unit: Unit) -> float:
        """The spending in one unit."""
        return self.reported().get(unit, 0)


NOTHING = Amounts()


def total(spent: Iterable[Amounts]) -> Amounts:
    """The sum in each unit that any of them has."""
    return _in_each_unit(sum, spent)


def median(spent: Iterable[Amounts]) -> Amounts:
    """The median in each unit that any of them has."""
    return _in_each_unit(median_of, spent)


def median_of(values: Iterable[float]) -> float:
    """The median of some numbers."""
    import statistics

    return statistics.median(values)


def _in_each_unit(combine: Callable[[list[float]], float], spent: Iterable[Amounts]) -> Amounts:
    columns = zip(*spent, strict=True)
    reported = ([each for each in column if each is not None] for column in columns)
    return Amounts(*(combine(values) if values else None for values in reported))
