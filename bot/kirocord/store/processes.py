"""The agents' processes, for the next start to clear if this one is killed."""

from collections.abc import Collection

from kirocord.store.database import Database
from kirocord_acp.transports.processes import ProcessId


class Processes:
    """The table of the agents' processes, grouped by the mark that each agent carries."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def recorded(self) -> list[ProcessId]:
        """The processes that the last run left."""
        rows = await self._database.read("SELECT pid, started FROM processes")
        return [ProcessId(*row) for row in rows]

    async def record(self, mark: str, family: Collection[ProcessId]) -> None:
        """Replace the processes of one agent."""
        await self._database.write(
            ("DELETE FROM processes WHERE mark = ?", (mark,)),
            *(("INSERT INTO processes VALUES (?, ?, ?)", (mark, *each)) for each in family),
        )

    async def clear(self) -> None:
        """Forget all processes."""
        await self._database.write(("DELETE FROM processes", ()))
