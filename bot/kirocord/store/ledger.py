"""Credits and money by day, person and model."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from enum import StrEnum
from typing import NamedTuple

from kirocord.entities import Person
from kirocord.store.database import Database, Statement


class Unit(StrEnum):
    """What spending is counted in. No unit is ever converted into another."""

    CREDITS = "credits"
    USD = "USD"


class Amounts(NamedTuple):
    """Spending in each unit. A unit that nobody reported is None."""

    credits: float | None = None
    usd: float | None = None

    def amount_in(self, unit: Unit) -> float | None:
        """The spending in one unit."""
        return {Unit.CREDITS: self.credits, Unit.USD: self.usd}[unit]


@dataclass(frozen=True, slots=True)
class Charge:
    """Something that was spent. With no amount at all, it is a turn that no budget could see."""

    authors: tuple[Person, ...]
    model: str
    credits: float | None = None
    usd: float | None = None

    def statements(self, day: date) -> list[Statement]:
        """The statements that split it evenly among its authors."""
        query = (
            "INSERT INTO ledger VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (day, person, model) "
            "DO UPDATE SET name = excluded.name, credits = credits + excluded.credits, "
            "unmetered_turns = unmetered_turns + excluded.unmetered_turns, usd = usd + excluded.usd"
        )
        is_unmetered = self.credits is None and self.usd is None
        amounts = (self.credits or 0, int(is_unmetered), self.usd or 0)
        shares = [amount / max(len(self.authors), 1) for amount in amounts]
        return [(query, (day.isoformat(), e.id, self.model, e.name, *shares)) for e in self.authors]


class Spending(NamedTuple):
    """One person's use of one model, today and this month."""

    person: str
    name: str
    model: str
    today: Amounts
    month: Amounts
    unmetered_turns: float


def today() -> date:
    """The day that budgets count, which is UTC's."""
    return datetime.now(UTC).date()


class Ledger:
    """Reads the ledger. Charges are written with the conversation that they belong to."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def by_person(self, day: date) -> dict[str, Amounts]:
        """Each person's spending on a day."""
        query = "SELECT person, sum(credits), sum(usd) FROM ledger WHERE day = ? GROUP BY person"
        rows = await self._database.read(query, day.isoformat())
        return {person: Amounts(*amounts) for person, *amounts in rows}

    async def month_until(self, day: date) -> list[Spending]:
        """What was spent in a day's month, up to that day."""
        # Beside max(), SQLite takes a bare column from that same row: the latest name.
        query = (
            "SELECT person, name, model, sum(credits * (day = ?1)), sum(usd * (day = ?1)), "
            "sum(credits), sum(usd), sum(unmetered_turns), max(day) FROM ledger "
            "WHERE day BETWEEN ?2 AND ?1 GROUP BY person, model ORDER BY max(day)"
        )
        rows = await self._database.read(query, day.isoformat(), day.replace(day=1).isoformat())
        return [
            Spending(row[0], row[1], row[2], Amounts(*row[3:5]), Amounts(*row[5:7]), row[7])
            for row in rows
        ]
