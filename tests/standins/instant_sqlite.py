"""SQLite without aiosqlite's thread, so that a seed decides how long each statement takes."""

import sqlite3

from standins.instant_agent import dawdle


class InstantSqlite:
    """What `aiosqlite.connect` returns."""

    def __init__(self, chance, path):
        self._chance, self._connection = chance, sqlite3.connect(path)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        self._connection.close()

    async def execute_fetchall(self, *query):
        return (await self.execute(*query)).fetchall()

    def __getattr__(self, name):
        async def call(*arguments):
            result = getattr(self._connection, name)(*arguments)
            await dawdle(self._chance, (0, 1, 2, 10))
            return result

        return call
