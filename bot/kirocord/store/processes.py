"""The agents' processes, for the next start to clear if this one is killed."""

from collections.abc import Collection

from kirocord.store.database import Database
from kirocord_acp.transports.processes import ProcessId


class Processes:
    """Grouped by the mark of the agent that they belong to."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def recorded(self) -> list[ProcessId]:
        rows = await self._database.read("SELECT pid, started FROM processes")
        return [ProcessId(*row) for row in rows]

    async def record(self, mark: str, family: Collection[ProcessId]) -> None:
        await self._database.write(
            ("DELETE FROM processes WHERE mark = ?", (mark,)),
            *(("INSERT INTO processes VALUES (?, ?, ?)", (mark, *each)) for each in family),
        )

    async def clear(self) -> None:
        await self._database.write(("DELETE FROM processes", ()))
