"""Checkpoints a folder before and after each turn, and knows which turns work where."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePosixPath

from kirocord.chat.outcomes import CannotError
from kirocord.chat.turns.locations import Locations
from kirocord.chat.turns.turn import Turn
from kirocord.entities import Place
from kirocord.store.state import Location
from kirocord.store.turns import Footprint
from kirocord.workspace.base import NoRepositoryError, UnavailableError, WorkspaceError

_log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 20


class Footprints:
    """A checkpoint that fails or is too slow is skipped, and noted in its turn."""

    def __init__(self, locations: Locations) -> None:
        self._locations = locations
        self._working: dict[Turn, Location] = {}
        self._overlapped: set[Turn] = set()
        self._rewritten: dict[asyncio.Event, Location] = {}

    async def enter(self, turn: Turn, place: Place, at: Location) -> None:
        """Take a turn's first checkpoint, once no undo or keep is at work in its folder."""
        if turn.footprint and _is_near(turn.footprint.location, at):
            return
        while done := next(
            (e for e, where in self._rewritten.items() if _is_near(where, at)), None
        ):
            await done.wait()
        self._working[turn], turn.footprint = at, None
        if len(together := self._turns_near(at)) > 1:
            self._overlapped.update(together)
        with _skipped_if_it_fails(turn):
            async with asyncio.timeout(CHECKPOINT_SECONDS):
                before = await self._locations.workspace(at).checkpoint(at.site, place.key)
            turn.footprint = Footprint(at, before)

    async def leave(self, turn: Turn, place: Place) -> None:
        """Take a turn's last checkpoint, and count what it changed."""
        try:
            if turn.footprint:
                with _skipped_if_it_fails(turn):
                    async with asyncio.timeout(CHECKPOINT_SECONDS):
                        measured = await self._measured(turn.footprint, place)
                    turn.footprint = replace(measured, is_overlapped=turn in self._overlapped)
        finally:
            self._working.pop(turn, None)
            self._overlapped.discard(turn)

    @contextmanager
    def rewriting(self, at: Location) -> Iterator[None]:
        """Keep turns out of a folder, or raise `CannotError` if one is in it."""
        if self._turns_near(at):
            raise CannotError("another thread's turn is running in this folder")
        self._rewritten[done := asyncio.Event()] = at
        try:
            yield
        finally:
            del self._rewritten[done]
            done.set()

    async def _measured(self, footprint: Footprint, place: Place) -> Footprint:
        at, before = footprint.location, footprint.before
        workspace = self._locations.workspace(at)
        if (after := await workspace.checkpoint(at.site, place.key)) == before:
            return Footprint(at, before, after)
        changes = await workspace.changes(at.site, before, after, with_patch=False)
        return Footprint(at, before, after, changes.count, changes.added, changes.removed)

    def _turns_near(self, at: Location) -> list[Turn]:
        return [turn for turn, where in self._working.items() if _is_near(where, at)]


def _is_near(one: Location, other: Location) -> bool:
    """Whether two folders are the same, or one holds the other."""
    outer, inner = sorted((one.path, other.path), key=len)
    return one.host == other.host and PurePosixPath(inner).is_relative_to(outer)


@contextmanager
def _skipped_if_it_fails(turn: Turn) -> Iterator[None]:
    try:
        yield
    except (NoRepositoryError, UnavailableError):
        pass
    except (WorkspaceError, TimeoutError) as error:
        turn.unchecked = str(error) or "it was too slow"
        _log.warning("A checkpoint was skipped: %s", turn.unchecked)
