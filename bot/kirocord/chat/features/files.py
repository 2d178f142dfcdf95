"""Serves the files of a conversation's working folder."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from kirocord.chat.ports import File
from kirocord.chat.turns.locations import Locations
from kirocord.entities import Person, Place
from kirocord.masking import Secrets
from kirocord.store.conversations import Conversations
from kirocord.workspace.base import WorkspaceError

# Discord waits three seconds for suggestions.
_COMPLETION_SECONDS = 2


@dataclass(frozen=True)
class Files:
    """What git ignores, and what is named like a secret, is for owners alone."""

    stored: Conversations
    locations: Locations
    secrets: Secrets

    async def read(self, place: Place, person: Person, path: str) -> File:
        """A file, with the bot's secrets masked."""
        at = self.locations.of(place, await self.stored.state(place))
        workspace = self.locations.workspace(at)
        data = await workspace.read(at.site, path, place.key, for_an_owner=person.is_owner)
        text = self.secrets.mask(data.decode(errors="surrogateescape"))
        return File(PurePosixPath(path).name, text.encode(errors="surrogateescape"))

    async def complete(self, place: Place, person: Person, typed: str) -> list[str]:
        """The paths that fit what has been typed, if they can be had at once."""
        with suppress(WorkspaceError, TimeoutError):
            async with asyncio.timeout(_COMPLETION_SECONDS):
                at = self.locations.of(place, await self.stored.state(place))
                workspace = self.locations.workspace(at)
                return await workspace.complete(
                    at.site, typed, place.key, for_an_owner=person.is_owner
                )
        return []
