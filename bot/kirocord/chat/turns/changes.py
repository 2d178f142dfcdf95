"""Checkpoints a folder before and after each turn, and knows which turns work where."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from kirocord.chat.outcomes import CannotError
from kirocord.chat.ports import Outlet
from kirocord.chat.turns import wording as words
from kirocord.chat.turns.locations import Locations
from kirocord.chat.turns.transcript import Transcript
from kirocord.chat.turns.turn import Turn
from kirocord.entities import Place
from kirocord.store.state import Location
from kirocord.store.turns import StoredTurn, TurnChanges, Turns
from kirocord.workspace.base import (
    NoRepositoryError,
    Span,
    UnavailableError,
    Workspace,
    WorkspaceError,
)

_log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 20

_MAX_LINKS = 3


@dataclass
class _Worker:
    """A turn that works in a folder, and the threads whose turns it has met there."""

    place: Place
    location: Location
    outlet: Outlet
    transcript: Transcript
    neighbours: set[Place] = field(default_factory=set)
    links: list[str] = field(default_factory=list)


class ChangeTracker:
    """Checkpoints each turn's folder. One that fails or is too slow is skipped, and noted."""

    def __init__(self, locations: Locations, turns: Turns) -> None:
        self._locations = locations
        self._turns = turns
        self._working: dict[Turn, _Worker] = {}
        self._rewritten: dict[asyncio.Event, Location] = {}

    async def enter(
        self, turn: Turn, location: Location, outlet: Outlet, transcript: Transcript
    ) -> None:
        """Take a turn's first checkpoint, once no undo or keep is at work in its folder."""
        if turn.changes and self._is_near(turn.changes.location, location):
            return
        while done := next(
            (e for e, where in self._rewritten.items() if self._is_near(where, location)), None
        ):
            await done.wait()
        turn.changes = None
        turn.location = location
        place = transcript.place
        if turn not in self._working or self._working[turn].location != location:
            self._working[turn] = _Worker(place, location, outlet, transcript)
        await self._meet_neighbours(turn)
        workspace = self._locations.workspace(location)
        # With no time limit: a check that went on would have the turn's own changes put back.
        with suppress(UnavailableError):
            turn.has_stopped_a_check |= await workspace.start_turn(location.site, place.key)
        try:
            async with asyncio.timeout(CHECKPOINT_SECONDS):
                turn_changes = TurnChanges(
                    location, await workspace.checkpoint(location.site, place.key)
                )
        except (NoRepositoryError, UnavailableError):
            return
        except (WorkspaceError, TimeoutError) as error:
            turn.unchecked = _why_skipped(error)
            turn_changes = TurnChanges(location, "", is_skipped=True)
        turn.changes = replace(turn_changes, is_overlapped=bool(self._working[turn].neighbours))

    async def leave(self, turn: Turn, place: Place) -> None:
        """Take a turn's last checkpoint, and count what it changed."""
        try:
            if turn.changes:
                turn.warnings = await self._finish(turn.changes.location, place)
                measured, why_skipped = await self._measure(turn.changes, place)
                turn.changes = replace(measured, is_overlapped=turn.changes.is_overlapped)
                turn.unchecked = turn.unchecked or why_skipped
        finally:
            self._working.pop(turn, None)

    async def recover(self, transport: str, outlet: Outlet) -> None:
        """Take the last checkpoint of each turn that a kill kept from it."""

        async def close(turn: StoredTurn, place: Place, turn_changes: TurnChanges) -> None:
            for warning in await self._finish(turn_changes.location, place):
                outlet.say(place, words.warning(warning))
            measured, _ = await self._measure(turn_changes, place)
            await self._turns.update_changes(turn.record.id, measured)

        left_open = await self._turns.left_open(transport)
        await asyncio.gather(*(close(t, p, t.changes) for p, t in left_open if t.changes))

    def has_turns_in(self, location: Location) -> bool:
        """Whether any conversation's turn is at work in a folder."""
        return bool(self._turns_near(location))

    @contextmanager
    def keeping_turns_out(self, location: Location) -> Iterator[None]:
        """Keep turns out of a folder, or raise `CannotError` if one is in it."""
        if self.has_turns_in(location):
            raise CannotError("another thread's turn is running in this folder. Wait for it")
        with self.holding_new_turns(location):
            yield

    @contextmanager
    def holding_new_turns(self, location: Location) -> Iterator[None]:
        """Have the turns that want to enter a folder wait."""
        done = asyncio.Event()
        self._rewritten[done] = location
        try:
            yield
        finally:
            del self._rewritten[done]
            done.set()

    async def _meet_neighbours(self, turn: Turn) -> None:
        """Mark the turns that share a folder with this one, and tell their threads and its own."""
        own = self._working[turn]
        others = {each: self._working[each] for each in self._turns_near(own.location)}
        del others[turn]
        news = []
        for other_turn, other in others.items():
            for one, neighbour in ((own, other), (other, own)):
                if neighbour.place not in one.neighbours:
                    one.neighbours.add(neighbour.place)
                    if len(one.neighbours) <= _MAX_LINKS:
                        news.append(self._tell(one, neighbour))
            if other_turn.changes and not other_turn.changes.is_overlapped:
                other_turn.changes = replace(other_turn.changes, is_overlapped=True)
                # At once, as after a kill nothing else would say so.
                news.append(self._turns.update_changes(other_turn.id, other_turn.changes))
        await asyncio.shield(asyncio.gather(*news))

    async def _tell(self, one: _Worker, neighbour: _Worker) -> None:
        if one.outlet is neighbour.outlet and await one.outlet.is_public(neighbour.place):
            one.links.append(one.outlet.link(neighbour.place))
        one.transcript.show_overlap(words.same_folder(one.links))

    async def _finish(self, location: Location, place: Place) -> list[str]:
        with suppress(WorkspaceError, TimeoutError):
            async with asyncio.timeout(CHECKPOINT_SECONDS):
                return await self._locations.workspace(location).finish_turn(
                    location.site, place.key
                )
        return []

    async def _measure(self, turn_changes: TurnChanges, place: Place) -> tuple[TurnChanges, str]:
        """The changes with their last checkpoint and their counts, or why they have none."""
        if turn_changes.is_skipped:
            return turn_changes, ""
        location = turn_changes.location
        try:
            async with asyncio.timeout(CHECKPOINT_SECONDS):
                workspace = self._locations.workspace(location)
                ended = replace(
                    turn_changes, after=await workspace.checkpoint(location.site, place.key)
                )
                if ended.after == ended.before:
                    return ended, ""
                return await counted(ended, workspace), ""
        except (WorkspaceError, TimeoutError) as error:
            return replace(turn_changes, is_skipped=True), _why_skipped(error)

    def _turns_near(self, location: Location) -> list[Turn]:
        return [
            turn for turn, each in self._working.items() if self._is_near(each.location, location)
        ]

    def _is_near(self, one: Location, other: Location) -> bool:
        """Whether two folders are the same, or one holds the other."""
        if self._locations.machine_of(one) != self._locations.machine_of(other):
            return False
        if one.site.worktree or other.site.worktree:
            return one.path == other.path
        outer, inner = sorted((one.path, other.path), key=len)
        return PurePosixPath(inner).is_relative_to(outer)


def span_of(turn_changes: TurnChanges) -> Span:
    """A turn's two checkpoints."""
    return Span(turn_changes.before, turn_changes.after, turn_changes.pulled)


async def counted(turn_changes: TurnChanges, workspace: Workspace) -> TurnChanges:
    """A turn's changes with their sums, and with whether they can be shipped."""
    site = turn_changes.location.site
    changes = await workspace.changes(site, span_of(turn_changes), with_patch=False)
    return replace(
        turn_changes,
        count=changes.count,
        added=changes.added,
        removed=changes.removed,
        has_losses=bool(changes.lost),
        pulled=changes.pulled,
        can_ship=bool(site.worktree) and await workspace.ship_mode(site) != "off",
    )


def _why_skipped(error: Exception) -> str:
    why = str(error) or "it was too slow"
    _log.warning("A checkpoint was skipped: %s", why)
    return why
