"""`file`, which attaches a file of a conversation's working folder."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from kirocord.chat.command import Call, Command, Group, Option
from kirocord.chat.ports import MAX_LABEL, Entry, File, Reply
from kirocord.chat.table import Feature
from kirocord.chat.turns.locations import Locations
from kirocord.entities import Place
from kirocord.masking import Secrets
from kirocord.models.names import bare
from kirocord.store.conversations import Conversations
from kirocord.store.state import Location
from kirocord.workspace.base import WorkspaceError

# Discord waits three seconds for suggestions.
_COMPLETION_SECONDS = 2


@dataclass(frozen=True)
class FilesFeature(Feature):
    """Serves files. What git ignores, and what is named like a secret, is for owners alone."""

    _conversations: Conversations
    _locations: Locations
    _secrets: Secrets

    def commands(self) -> Iterator[Command]:
        summary = "Its path in the working folder"
        yield Command(
            "file",
            "Attach a file",
            Group.WORK,
            self._attach,
            (Option("path", summary, is_required=True, suggest=self._complete),),
            needs_conversation=True,
            is_read_only=True,
            verb="attach that",
        )

    async def _attach(self, call: Call) -> Reply:
        path = bare(call["path"])
        location = await self._location(call.place)
        data = await self._locations.workspace(location).read(
            location.site, path, call.place.key, for_an_owner=call.person.is_owner
        )
        return Reply(files=(File(PurePosixPath(path).name, self._secrets.mask_bytes(data)),))

    async def _complete(self, call: Call, typed: str) -> Iterable[Entry]:
        """The paths that fit what has been typed, if they can be had at once."""
        try:
            async with asyncio.timeout(_COMPLETION_SECONDS):
                location = await self._location(call.place)
                paths = await self._locations.workspace(location).complete(
                    location.site, typed, call.place.key, for_an_owner=call.person.is_owner
                )
        except (WorkspaceError, TimeoutError):
            return []
        return (Entry(path, path) for path in paths if len(path) <= MAX_LABEL)

    async def _location(self, place: Place) -> Location:
        return self._locations.of(place, await self._conversations.state(place))
