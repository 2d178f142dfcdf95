"""Runs one project's ships, and says how its folders stand to the base."""

import asyncio
from contextlib import suppress
from pathlib import Path

from kirocord.concurrency import Lanes, Tasks
from kirocord.workspace.base import ShipResult, WorkspaceError
from kirocord.workspace.checks import CheckRunner
from kirocord.workspace.folders import Folders, SharedFolder, lane_of
from kirocord.workspace.git import Git, GitError
from kirocord.workspace.shipments import BaseStatus, Shipment, ShipRequest
from kirocord.workspace.shipping.delivery import Delivery
from kirocord.workspace.shipping.ship import Ship
from kirocord.workspace.shipping.upstream import Upstream
from kirocord.workspace.worktrees.worktree import Worktree

_QUICK_FETCH_SECONDS = 5


class Shipper:
    """Runs a worktree's ships one at a time. One goes on though its caller has gone."""

    def __init__(self, folders: Folders, checks: CheckRunner, lanes: Lanes, tasks: Tasks) -> None:
        self.upstream = Upstream(folders)
        self._folders = folders
        self._checks = checks
        self._lanes = lanes
        self._tasks = tasks
        self._order = Lanes(tasks)
        self._running: dict[Path, Ship] = {}

    async def ship(self, folder: Worktree | SharedFolder, request: ShipRequest) -> ShipResult:
        """Ship a worktree, or raise `WorkspaceError`."""
        if self._folders.project.settings().ship == "off":
            raise WorkspaceError('shipping is off here. An operator can set ship = "branch"')
        if not isinstance(folder, Worktree):
            raise WorkspaceError(
                "this thread works in a shared folder, where its work can't be told from other "
                'people\'s. A new thread can ship once the project has isolation = "worktree"'
            )
        if not folder.is_whole:
            return ShipResult()
        return await asyncio.shield(
            self._order.run(folder.tree, lambda: self._run(folder, request))
        )

    async def stop(self, folder: Worktree | SharedFolder) -> bool:
        """Stop a ship that has not begun to push. Return whether there was one."""
        ship = self._running.get(lane_of(folder))
        return bool(ship and await ship.stop())

    async def until_idle(self, folder: Worktree | SharedFolder) -> None:
        """Wait for a folder's ship. On a host, it may outlast the bot that asked for it."""
        if lane_of(folder) in self._running:
            async with self._order.hold(lane_of(folder)):
                return

    async def find_shipment(self, folder: Worktree | SharedFolder, key: str) -> Shipment | None:
        """What the ship with this key has shipped, once it has ended."""
        if not isinstance(folder, Worktree):
            return None
        delivery = Delivery(folder, self.upstream, self._folders.project)
        async with self._order.hold(folder.tree):
            await delivery.settle()
        last = delivery.last
        return last if last and last.key == key else None

    async def base_status(self, folder: Worktree | SharedFolder) -> BaseStatus:
        """How far a folder is behind the base, as that was last fetched."""
        source = self._folders.source
        if not (await source.has_a_commit() and (base := await source.base())):
            return BaseStatus()
        behind = 0
        if isinstance(folder, SharedFolder) or folder.is_whole:
            with suppress(GitError):
                lacking = f"HEAD..{await source.git.resolve(base.ref)}"
                behind = int(await folder.git.text("rev-list", "--count", lacking, "--"))
        return BaseStatus(base.name, behind, self.upstream.fetch_failure)

    async def pullable(self, folder: Worktree | SharedFolder) -> str:
        """The base's latest commit that a turn may have pulled, and not made itself."""
        source = self._folders.source
        if not (await source.has_a_commit() and (base := await source.base())):
            return ""
        fetched = await _last_fetched(folder.git, base.ref)
        if isinstance(folder, SharedFolder):
            return fetched if base.remote else ""
        # An agent can move its own refs to hide a change, so only the project's count.
        known = await source.git.resolve(base.ref)
        may_fetch = self._folders.project.settings().fetch_seconds
        if not (known and fetched and may_fetch) or await folder.git.contains(known, fetched):
            return known
        refreshing = self._tasks.spawn(self.upstream.refresh())
        await asyncio.wait([refreshing], timeout=_QUICK_FETCH_SECONDS)
        return await source.git.resolve(base.ref)

    async def _run(self, worktree: Worktree, request: ShipRequest) -> ShipResult:
        if not (base := await self._folders.source.base()):
            raise WorkspaceError("the project's checkout is on no branch. Check one out there")
        ship = Ship(
            request, worktree, base, self._folders, self.upstream, self._checks, self._lanes
        )
        self._running[worktree.tree] = ship
        try:
            with worktree.marks.occupied():
                worktree.marks.note_use()
                return await ship.run()
        finally:
            del self._running[worktree.tree]


async def _last_fetched(git: Git, ref: str) -> str:
    """What a ref was before any push from this folder moved it."""
    with suppress(GitError):
        log = await git.text("log", "--walk-reflogs", "-20", "--format=%H %gs", ref, "--")
        for entry in log.splitlines():
            commit, _, reason = entry.partition(" ")
            if reason != "update by push":
                return commit
    return ""
