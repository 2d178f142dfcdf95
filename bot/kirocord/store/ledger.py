"""Spending by day, person and model."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import NamedTuple

from kirocord.amounts import Amounts
from kirocord.entities import Person
from kirocord.store.database import Database, Statement


@dataclass(frozen=True)
class Charge:
    """Something that was spent."""

    authors: tuple[Person, ...]
    model: str
    amounts: Amounts
    # How many turns it stands for that no budget could see.
    unmetered_turns: int = 0

    def statements(self, day: date) -> list[Statement]:
        """The statements that split it evenly among its authors."""
        query = (
            "INSERT INTO ledger (day, person, model, name, credits, usd, tokens, unmetered_turns) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (day, person, model) "
            "DO UPDATE SET name = excluded.name, credits = credits + excluded.credits, "
            "usd = usd + excluded.usd, tokens = tokens + excluded.tokens, "
            "unmetered_turns = unmetered_turns + excluded.unmetered_turns"
        )
        figures = (*self.amounts, self.unmetered_turns)
        shares = [(figure or 0) / max(len(self.authors), 1) for figure in figures]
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
        query = (
            "SELECT person, sum(credits), sum(usd), sum(tokens) FROM ledger "
            "WHERE day = ? GROUP BY person"
        )
        rows = await self._database.read(query, day.isoformat())
        return {person: Amounts(*amounts) for person, *amounts in rows}

    async def by_day(self, first: date) -> dict[date, Amounts]:
        """Each day's spending, from this one on."""
        sums = "sum(credits), sum(usd), sum(tokens)"
        query = f"SELECT day, {sums} FROM ledger WHERE day >= ? GROUP BY day"
        rows = await self._database.read(query, first.isoformat())
        return {date.fromisoformat(day): Amounts(*amounts) for day, *amounts in rows}

    async def month_until(self, day: date) -> list[Spending]:
        """What was spent in a day's month, up to that day."""
        # Beside max(), SQLite takes a bare column from that same row: the latest name.
        query = (
            "SELECT person, name, model, sum(credits * (day = ?1)), sum(usd * (day = ?1)), "
            "sum(tokens * (day = ?1)), sum(credits), sum(usd), sum(tokens), "
            "sum(unmetered_turns), max(day) FROM ledger "
            "WHERE day BETWEEN ?2 AND ?1 GROUP BY person, model ORDER BY max(day)"
        )
        rows = await self._database.read(query, day.isoformat(), day.replace(day=1).isoformat())
        return [
            Spending(row[0], row[1], row[2], Amounts(*row[3:6]), Amounts(*row[6:9]), row[9])
            for row in rows
        ]
