"""Shows what turns have changed."""

from dataclasses import dataclass

from kirocord.chat.outcomes import CannotError
from kirocord.chat.turns.changes import span_of
from kirocord.chat.turns.locations import Locations
from kirocord.entities import Place
from kirocord.masking import Secrets
from kirocord.store.state import State
from kirocord.store.turns import TurnChanges, Turns
from kirocord.workspace.base import Changes, NoRepositoryError, Span

OVERLAPPED = "another thread's turn ran in this folder at the same time"
UNCHECKPOINTED = "that turn has no checkpoint, so what it changed is not known"


@dataclass(frozen=True)
class Diffs:
    """Compares the stored turns' checkpoints. It shows no other thread's work as a thread's own."""

    _turns: Turns
    _locations: Locations
    _secrets: Secrets

    async def of_turn(self, place: Place, state: State, turn_id: str = "") -> Changes:
        """What a turn changed: with no id, the last one that changed anything and stands."""
        for turn in await self._turns.changing(place):
            is_meant = turn.record.id == turn_id if turn_id else not turn.fate
            if is_meant and (turn_changes := turn.changes):
                location = turn_changes.location
                await self._locations.workspace(location).restore(location.site)
                changes = await self.so_far(turn_changes, with_patch=True)
                if changes.count or turn_id:
                    return changes
        if turn_id:
            raise CannotError("that turn's checkpoints are no longer kept")
        await self.check_repository(place, state)
        return Changes()

    async def in_all(self, place: Place, state: State) -> Changes:
        """The diff of all that has changed since a conversation began."""
        location = self._locations.of(place, state)
        await self._locations.workspace(location).restore(location.site)
        return await self.since_the_start(place, state, with_patch=True)

    async def since_the_start(self, place: Place, state: State, *, with_patch: bool) -> Changes:
        """What has changed in the folder since the conversation first worked there.

        In a shared folder, that is only in the files which its own turns changed.
        """
        first = await self._turns.first_in(place, self._locations.of(place, state).site.project)
        if not (first and first.changes):
            await self.check_repository(place, state)
            return Changes()
        location = first.changes.location
        own = None
        if not location.site.worktree:
            every = (each.changes for each in await self._turns.changing(place))
            here = [each for each in every if each and each.location.site == location.site]
            own = [span_of(each) for each in here if each.before and not each.is_overlapped]
            if not own and any(each.is_overlapped for each in here):
                raise CannotError(OVERLAPPED)
        changes = await self._locations.workspace(location).changes(
            location.site, Span(first.changes.before), with_patch=with_patch, only=own
        )
        return self._secrets.mask_all(changes)

    async def so_far(self, turn_changes: TurnChanges, *, with_patch: bool = False) -> Changes:
        """What a turn has changed, or while it runs what it has changed by now."""
        if turn_changes.is_overlapped:
            raise CannotError(OVERLAPPED)
        if not turn_changes.before:
            raise CannotError(UNCHECKPOINTED)
        location = turn_changes.location
        workspace = self._locations.workspace(location)
        changes = await workspace.changes(
            location.site, span_of(turn_changes), with_patch=with_patch
        )
        return self._secrets.mask_all(changes)

    async def check_repository(self, place: Place, state: State) -> None:
        """Raise why there are no checkpoints here, if there can be none."""
        location = self._locations.of(place, state)
        if not (
            await self._locations.workspace(location).describe(location.site)
        ).is_in_a_repository:
            # A server that does no file work says so itself.
            await self._locations.workspace(location).restore(location.site)
            raise NoRepositoryError("the working folder is in no git repository")
