"""The commands that are rewriting files, so that the next start can finish one that is cut off."""

import secrets
from dataclasses import dataclass, field
from typing import Literal

from pydantic import TypeAdapter

from kirocord.entities import Person, Place
from kirocord.store.database import Database, Statement
from kirocord.store.notes import note
from kirocord.store.serialization import ON_FIRST_USE, parse_or_default
from kirocord.store.state import Location


@dataclass(frozen=True)
class Rewrite:
    """One such command: with the turn that it acts on, or in the fork that it keeps."""

    command: Literal["undo", "redo", "retry", "keep", "ship"]
    place: Place
    by: Person
    turn_id: str = ""
    name: str = field(default_factory=lambda: f"rewrite:{secrets.token_hex(8)}")
    # The folder whose files it rewrites, and for a keep the thread that has that folder.
    location: Location | None = None
    parent: Place | None = None


_REWRITE: TypeAdapter[Rewrite | None] = TypeAdapter(Rewrite | None, config=ON_FIRST_USE)


class StoredRewrites:
    """The rewrites under way. Each is stored from before its first change to its end."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def begin(self, rewrite: Rewrite) -> None:
        """Store one."""
        await self._database.write(note(rewrite.name, _REWRITE.dump_json(rewrite).decode()))

    async def end(self, rewrite: Rewrite) -> None:
        """Forget one that has no effect left to store."""
        await self._database.write_or_retry(ending_of(rewrite))

    async def unfinished(self, transport: str, *commands: str) -> list[Rewrite]:
        """Those of these commands that the last run left."""
        rows = await self._database.read("SELECT value FROM notes WHERE name GLOB 'rewrite:*'")
        found = filter(None, (parse_or_default(_REWRITE, value, None) for (value,) in rows))
        return [e for e in found if e.place.transport == transport and e.command in commands]


def ending_of(rewrite: Rewrite) -> Statement:
    """The statement that forgets a rewrite."""
    return "DELETE FROM notes WHERE name = ?", (rewrite.name,)
