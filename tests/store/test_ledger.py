from datetime import date, timedelta

import aiosqlite
import pytest

from kirocord.amounts import Amounts
from kirocord.entities import Person
from kirocord.store.database import Database, open_database
from kirocord.store.ledger import Charge, Ledger, Spending

DAY = date(2030, 3, 2)
FIRST, SECOND = Person("1", "first"), Person("2", "second")


async def test_today_and_the_month_end_at_their_utc_boundaries():
    async with open_database(None) as database:
        for age, name in ((2, "oldest"), (1, "older"), (0, "first")):
            day = DAY - timedelta(age)
            await database.write(
                *Charge((Person("1", name), SECOND), "model", Amounts(1, 3, 10)).statements(day)
            )
        ledger = Ledger(database)
        assert await ledger.by_person(DAY) == {"1": (0.5, 1.5, 5), "2": (0.5, 1.5, 5)}
        assert Spending(
            "1", "first", "model", (0.5, 1.5, 5), (1, 3, 10), 0
        ) in await ledger.month_until(DAY)


@pytest.mark.parametrize("read", [Ledger.by_person, Ledger.month_until])
async def test_a_year_of_turns_takes_no_more_steps_to_read(read, monkeypatch):
    async def steps_with(days):
        async with open_database(None) as database:
            for age in range(days):
                await database.write(
                    *Charge((FIRST, SECOND), "model", Amounts(1)).statements(DAY - timedelta(age))
                )
            steps = []
            await connections[-1].set_progress_handler(lambda: steps.append(1), 1)
            await read(Ledger(database), DAY)
            return len(steps)

    def remember(connection: aiosqlite.Connection):
        connections.append(connection)
        return Database(connection)

    connections = []
    monkeypatch.setattr("kirocord.store.database.Database", remember)
    assert await steps_with(365) <= 1.1 * await steps_with(2)
