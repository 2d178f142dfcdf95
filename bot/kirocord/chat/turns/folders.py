"""Makes a working folder a conversation's own, and tells the thread of its news."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from kirocord.chat.ports import Reply
from kirocord.chat.turns import wording as words
from kirocord.chat.turns.context import TurnContext
from kirocord.chat.turns.locations import Locations
from kirocord.chat.turns.prompt import RESTORED_NOTE
from kirocord.masking import Secrets
from kirocord.store.state import Location, State
from kirocord.workspace.base import fork_site
from kirocord_acp.pool import Pool
from kirocord_acp.transports.base import Site


@dataclass(frozen=True)
class ConversationFolders:
    """Gets a conversation's folder ready. A title names the branch of a new worktree."""

    _locations: Locations
    _pool: Pool
    _secrets: Secrets

    async def prepare(self, context: TurnContext, title: str) -> Location:
        """Get a conversation's folder ready between turns, with no agent."""
        await self.ensure_worktree(context, title)
        location = self._locations.of(context.place, context.state)
        folder = await self._locations.workspace(location).prepare(location.site)
        site = location.site if folder.is_worktree else Site(location.site.project)
        location = replace(location, site=site, path=folder.path)
        if await self.move_in(context, location, title, partial(context.outlet.say, context.place)):
            self._pool.discard(context.place.key)
        return location

    async def ensure_worktree(self, context: TurnContext, title: str) -> None:
        """Give a fork its worktree, if that is still to be made."""
        fork = context.state.fork
        if not (fork and fork.origin and fork.lacks_worktree):
            return
        workspace = self._locations.workspace(fork.origin)
        origin = fork.origin.site
        snapshot = fork.snapshot or await workspace.checkpoint(origin, fork.parent.key)
        site = fork_site(origin.project, context.place.key)
        title = f"{fork.model} {self._secrets.mask(title)}"
        base = await workspace.fork(origin, snapshot, site, title)
        await context.record(lambda state: replace(state, fork=replace(fork, base=base)))

    async def move_in(
        self, context: TurnContext, location: Location, title: str, say: Callable[[Reply], object]
    ) -> bool:
        """Make a folder the conversation's, and pass on its news. True if it had to be restored.

        A process that ran in it before then is left in a folder that no longer exists.
        """
        site = location.site
        if context.state.worktrees.get(site.project) != site.worktree:
            await context.record(lambda state: state.with_worktree(site))
        if not site.worktree:
            return False
        folder = await self._locations.workspace(location).prepare(site, self._secrets.mask(title))
        if folder.was_restored:
            say(words.worktree_restored(folder.branch))
            await context.record(partial(State.with_note, note=RESTORED_NOTE))
        for warning in folder.warnings:
            say(words.warning(self._secrets.mask(warning)))
        return folder.was_restored
