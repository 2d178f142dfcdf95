"""Credits by day, person and model."""

from collections.abc import Collection
from datetime import UTC, date, datetime
from typing import NamedTuple

from kirocord.entities import Person
from kirocord.store.database import Database, Statement


class Spending(NamedTuple):
    """One person's use of one model."""

    person: str
    name: str
    model: str
    today: float
    month: float
    unmetered_turns: float


def today() -> date:
    return datetime.now(UTC).date()


def charge(
    day: date, authors: Collection[Person], model: str, spent: float | None
) -> list[Statement]:
    """Split evenly. With nothing reported, it counts a turn that no budget could see."""
    query = (
        "INSERT INTO ledger VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (day, person, model) DO UPDATE "
        "SET name = excluded.name, credits = credits + excluded.credits, "
        "unmetered_turns = unmetered_turns + excluded.unmetered_turns"
    )
    shares = ((spent or 0) / len(authors), (spent is None) / len(authors))
    return [(query, (day.isoformat(), each.id, model, each.name, *shares)) for each in authors]


class Ledger:
    """Reads. Charges are written with the conversation that they belong to."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def by_person(self, day: date) -> dict[str, float]:
        query = "SELECT person, sum(credits) FROM ledger WHERE day = ? GROUP BY person"
        return dict(await self._database.read(query, day.isoformat()))

    async def month_until(self, day: date) -> list[Spending]:
        # Beside max(), SQLite takes a bare column from that same row: the latest name.
        query = (
            "SELECT person, name, model, sum(credits * (day = ?)), sum(credits), "
            "sum(unmetered_turns), max(day) FROM ledger WHERE day BETWEEN ? AND ? "
            "GROUP BY person, model ORDER BY max(day)"
        )
        last, first = day.isoformat(), day.replace(day=1).isoformat()
        return [Spending(*row[:-1]) for row in await self._database.read(query, last, first, last)]
