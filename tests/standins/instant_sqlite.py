"""SQLite without aiosqlite's thread, so that a seed decides how long each statement takes."""

from standins.instant_agent import dawdle


class InstantSqlite:
    """What `aiosqlite.connect` returns."""

    def __init__(self, chance, connection):
        self._chance, self._connection = chance, connection

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        """The connection stays open, as a file would stay on disk."""

    async def execute_fetchall(self, *query):
        return (await self.execute(*query)).fetchall()

    def __getattr__(self, name):
        async def call(*arguments):
            result = getattr(self._connection, name)(*arguments)
            await dawdle(self._chance, (0, 1, 2, 10))
            return result

        return call
