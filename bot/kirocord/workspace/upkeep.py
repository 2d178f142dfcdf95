"""The chores that keep a project's folders in order: at start, and every hour."""

import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kirocord.concurrency import Lanes
from kirocord.workspace import attachments
from kirocord.workspace.base import WorkspaceError
from kirocord.workspace.checkpoints.store import JOURNAL
from kirocord.workspace.checks import put_back
from kirocord.workspace.files import ATTACHMENTS
from kirocord.workspace.folders import Folders, SharedFolder, lane_of
from kirocord.workspace.shipping.merges import finish_advance
from kirocord.workspace.worktrees import reclaiming
from kirocord.workspace.worktrees.marks import WorktreeMark
from kirocord.workspace.worktrees.worktree import Worktree

_log = logging.getLogger(__name__)


async def finish_rewrite(folder: Worktree | SharedFolder) -> None:
    """Finish an undo or a keep that a kill broke off."""
    is_there = isinstance(folder, SharedFolder) or folder.is_whole
    if is_there and (folder.store.home / JOURNAL).exists():
        async with folder.checkpoints():
            pass


@dataclass(frozen=True)
class Upkeep:
    """Does one project's chores. One folder's failure is logged, and holds up no other."""

    folders: Folders
    lanes: Lanes

    async def sweep(self) -> None:
        """Clear up after the last run, and convert what an earlier release left."""
        if self.folders.migrated.are_due and self.folders.source.git.is_in_a_repository():
            stores = [each.store for each in await self._worktrees()]
            moving = partial(self.folders.migrated.move_out_of, self.folders.source.git, stores)
            await self._attempt(self.folders.shared, moving)
        for worktree in await self._worktrees():
            await self._attempt(worktree, partial(reclaiming.clear_up_after_a_kill, worktree))
            await self._attempt(worktree, partial(finish_advance, worktree))
        for folder in await self._all():
            await self._attempt(folder, partial(finish_rewrite, folder))
            await self._attempt(folder, partial(put_back, folder))

    async def expire(self, keep_seconds: float, worktree_seconds: float) -> None:
        """Drop older attachments and checkpoints, and remove the worktrees that nobody uses."""
        now = time.time()
        for worktree in await self._worktrees():
            reclaim = partial(reclaiming.reclaim, worktree, now - worktree_seconds)
            await self._attempt(worktree, reclaim)
        for folder in await self._all():
            await self._attempt(folder, partial(_expire, folder, now - keep_seconds))
        self.folders.migrated.expire(now - keep_seconds)

    async def removed_by_hand(self) -> list[Path]:
        """The worktrees that the project still lists, though their folder is gone."""
        missing = (each for each in await self._worktrees() if not each.tree.exists())
        return [
            each.tree
            for each in missing
            if each.marks.has(WorktreeMark.OWN_BRANCH)
            and (await each.source.entry_of(each.tree)).exists()
        ]

    async def _worktrees(self) -> list[Worktree]:
        setup = self.folders.project.setup
        trees = self.folders.known_trees()
        return [await self.folders.worktree(tree, setup=setup) for tree in trees]

    async def _all(self) -> list[Worktree | SharedFolder]:
        return [self.folders.shared, *await self._worktrees()]

    async def _attempt(
        self, folder: Worktree | SharedFolder, chore: Callable[[], Awaitable[None]]
    ) -> None:
        try:
            await self.lanes.run(lane_of(folder), chore)
        except (WorkspaceError, OSError) as error:
            _log.warning("%s could not be tidied: %s", lane_of(folder), error)


async def _expire(folder: Worktree | SharedFolder, oldest: float) -> None:
    root = folder.git.folder
    if (root / ATTACHMENTS).exists():
        await folder.git.do(partial(attachments.expire, root, oldest), lane_of(folder))
    if folder.store.objects.exists():
        await finish_rewrite(folder)
        async with folder.store.locked():
            await folder.store.expire(oldest)
