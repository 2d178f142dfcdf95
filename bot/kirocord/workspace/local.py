"""The projects on this machine."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from kirocord.concurrency import Lanes, Tasks, completed
from kirocord.config.schema import ShipMode
from kirocord.workspace import attachments, completion, files, linked_files
from kirocord.workspace.base import (
    Changes,
    CheckResult,
    ConflictError,
    FileLink,
    Folder,
    ForbiddenError,
    KeepRequest,
    Merge,
    Rewound,
    ShipResult,
    Span,
    WorkspaceError,
    is_copy,
    printable_name,
)
from kirocord.workspace.checkpoints import merging
from kirocord.workspace.checkpoints.checkpoint import Checkpoint
from kirocord.workspace.checkpoints.checkpoints import Checkpoints
from kirocord.workspace.checkpoints.store import BASE, LATEST
from kirocord.workspace.checks import CheckRunner
from kirocord.workspace.folders import Folders, Project, SharedFolder, lane_of
from kirocord.workspace.git import GitError, check_version
from kirocord.workspace.layout import Layout
from kirocord.workspace.sandbox import Rights
from kirocord.workspace.shipments import BaseStatus, Shipment, ShipRequest
from kirocord.workspace.shipping import merges
from kirocord.workspace.shipping.shipper import Shipper
from kirocord.workspace.upkeep import Upkeep, finish_rewrite
from kirocord.workspace.worktrees import reclaiming
from kirocord.workspace.worktrees.marks import WorktreeMark
from kirocord.workspace.worktrees.publishing import Publisher
from kirocord.workspace.worktrees.source import Base
from kirocord.workspace.worktrees.worktree import Worktree
from kirocord_acp.transports.base import Site

_log = logging.getLogger(__name__)
_T = TypeVar("_T")


class LocalWorkspace:
    """Does the file work itself, in order for each folder. A cancel does not cut it short.

    `Workspace` says what each of its methods does.
    """

    def __init__(
        self, projects: Mapping[str, Project], layout: Layout, instance_id: str, tasks: Tasks
    ) -> None:
        self.projects = projects
        self._lanes = Lanes(tasks)
        self._checks = CheckRunner(self._lanes, tasks)
        self._folders = {
            name: Folders(each, layout, instance_id) for name, each in projects.items()
        }
        self._shippers = {
            name: Shipper(each, self._checks, self._lanes, tasks)
            for name, each in self._folders.items()
        }
        # A worktree's top, for each agent that runs or starts in it.
        self._occupied: list[Path] = []
        # When each conversation's latest turn began.
        self._turns_began: dict[str, float] = {}

    # For this machine alone

    async def check(self, name: str) -> bool:
        """Make sure that a project can be used. Return whether it gives worktrees."""
        folders = self._project(name)
        with _explained():
            if gives_worktrees := await folders.gives_worktrees():
                await folders.source.start()
        return gives_worktrees

    async def probe_remote(self, name: str) -> Base | None:
        """Make sure that a project's base could be fetched, and return it if it ever is."""
        return await self._shipper(name).upstream.probe()

    async def keep_fetching(self) -> None:
        """Keep each project's base fresh, until cancelled."""
        await asyncio.gather(*(each.upstream.keep_fetching() for each in self._shippers.values()))

    async def removed_by_hand(self, name: str) -> list[Path]:
        """A project's worktrees whose folders somebody has deleted."""
        return await Upkeep(self._project(name), self._lanes).removed_by_hand()

    async def rights_at(self, site: Site) -> Rights:
        """What an agent must reach to work at a site, and to commit."""
        return self._project(site.project).rights_for_an_agent(await self._find(site))

    @asynccontextmanager
    async def occupied(self, site: Site) -> AsyncIterator[None]:
        """Keep a worktree while an agent runs in it. A spare that nobody took goes afterwards."""
        folder = await self._find(site)
        if isinstance(folder, SharedFolder):
            yield
            return

        async def remove_if_vacant() -> None:
            # A turn that starts again has its next agent there before the last one has left.
            if folder.tree not in self._occupied:
                await _remove_spare(folder)

        self._occupied.append(folder.tree)
        try:
            with _explained(), folder.marks.occupied():
                yield
        finally:
            self._occupied.remove(folder.tree)
            await self._in_lane(folder, remove_if_vacant)

    async def remove_spare(self, site: Site) -> None:
        """Remove a worktree that no conversation has taken."""
        folder = await self._find(site)
        if isinstance(folder, Worktree):
            await self._in_lane(folder, partial(_remove_spare, folder))

    async def sweep(self) -> None:
        """Remove the last run's spare worktrees, and finish what a kill broke off."""
        await self._in_each_project(Upkeep.sweep)

    async def expire(self, keep_seconds: float, worktree_seconds: float) -> None:
        """Drop older attachments and checkpoints, and remove the worktrees that nobody uses."""
        await self._in_each_project(lambda upkeep: upkeep.expire(keep_seconds, worktree_seconds))

    # Folders

    async def prepare(self, site: Site, title: str | None = None) -> Folder:
        folder = await self._find(site)
        if isinstance(folder, Worktree):
            prepared = await self._in_lane(folder, partial(folder.prepare, title))
            if title is None and not (site.is_trial or is_copy(site)):
                self._lanes.run(lane_of(folder), folder.scan_ahead)
            return prepared
        return Folder(str(folder.git.folder), is_in_a_repository=folder.git.is_in_a_repository())

    async def describe(self, site: Site) -> Folder:
        folder = await self._find(site)
        git = folder.git
        path = str(git.folder.resolve())
        if isinstance(folder, Worktree) and not folder.is_whole:
            return Folder(path, is_worktree=True, is_in_a_repository=True, is_present=False)
        branch = ""
        if is_in_a_repository := git.is_in_a_repository():
            with suppress(GitError):
                branch = printable_name(await git.branch())
        return Folder(path, isinstance(folder, Worktree), branch, is_in_a_repository)

    async def restore(self, site: Site) -> None:
        folder = await self._find(site)
        if isinstance(folder, Worktree) and not folder.is_whole:
            await self._in_lane(folder, partial(_restore, folder))

    async def forget(self, site: Site, conversation_key: str) -> None:
        folders = self._project(site.project)
        self._turns_began.pop(conversation_key, None)
        folders.migrated.release(conversation_key)
        await self._in_lane(folders.shared, partial(_forget_in, folders.shared, conversation_key))
        folder = await self._find(site)
        if isinstance(folder, Worktree):
            await self._clear_the_way(site, folder)
            await self._in_lane(folder, partial(reclaiming.abandon, folder))

    # Files

    async def read(
        self, site: Site, path: str, conversation_key: str, *, for_an_owner: bool
    ) -> bytes:
        await self.restore(site)
        folder = await self._find(site)
        await self._in_lane(folder, partial(finish_rewrite, folder))
        with _explained():
            return await files.read(
                _present(folder).git, path, conversation_key, for_an_owner=for_an_owner
            )

    async def read_linked(
        self, site: Site, links: Sequence[FileLink], conversation_key: str
    ) -> dict[str, bytes]:
        git = _present(await self._find(site)).git
        began = self._turns_began.get(conversation_key, math.inf)
        return await linked_files.read_linked(git, links, conversation_key, began)

    async def complete(
        self, site: Site, typed: str, conversation_key: str, *, for_an_owner: bool
    ) -> list[str]:
        git = _present(await self._find(site)).git
        with _explained():
            return await completion.complete(
                git, typed, conversation_key, for_an_owner=for_an_owner
            )

    async def save(self, site: Site, name: str, data: bytes, conversation_key: str) -> str:
        folder = await self._find(site)
        save = partial(attachments.save, folder.git.folder, name, data, conversation_key)
        return await self._in_lane(folder, partial(folder.git.do, save, lane_of(folder)))

    async def holds(self, site: Site, paths: Sequence[str]) -> bool:
        root = (await self._find(site)).git.folder.resolve()
        try:
            await asyncio.to_thread(lambda: [files.locate(root, each) for each in paths])
        except (ForbiddenError, OSError):
            return False
        return True

    # Turns

    async def start_turn(self, site: Site, conversation_key: str) -> bool:
        folder = await self._find(site)
        has_stopped_a_check = await self._clear_the_way(site, folder)
        await self._until_lane_is_clear(folder)
        self._turns_began[conversation_key] = time.time()
        if isinstance(folder, SharedFolder) and (
            watch := self._project(site.project).settings_watch
        ):
            with _explained():
                await asyncio.to_thread(watch.start_turn, conversation_key)
        return has_stopped_a_check

    async def finish_turn(self, site: Site, conversation_key: str) -> list[str]:
        folder = await self._find(site)
        if isinstance(folder, Worktree):
            return await self._in_lane(folder, partial(_publish, folder))
        if watch := self._project(site.project).settings_watch:
            with _explained():
                changed = await asyncio.to_thread(watch.finish_turn, conversation_key)
            if changed:
                return [f"This turn changed {', '.join(changed)}. Look at that before you run git."]
        return []

    # Checkpoints

    async def checkpoint(self, site: Site, conversation_key: str) -> str:
        await self.restore(site)
        return str(await self._with_checkpoints(site, lambda opened: opened.take(conversation_key)))

    async def changes(
        self, site: Site, span: Span, *, with_patch: bool, only: Sequence[Span] | None = None
    ) -> Changes:
        pullable = partial(self._shipper(site.project).pullable, await self._find(site))
        return await self._with_checkpoints(
            site, lambda opened: opened.changes(span, pullable, with_patch=with_patch, only=only)
        )

    async def rewind(self, site: Site, undo: Sequence[Span], redo: Sequence[Span] = ()) -> Rewound:
        await self.restore(site)
        return await self._rewriting(site, lambda opened: opened.rewind(undo, redo))

    async def fork(self, site: Site, snapshot: str, fork: Site, title: str) -> str:
        worktree = await self._find_fork(site, fork)
        files = Checkpoint.parse(snapshot)

        async def make() -> str:
            if not worktree.store.pinned(LATEST):
                await self.restore(site)
                home = await self._find(site)
                # Now, and not when the fork's work has been paid for and can't be kept.
                await check_version(home.git)
                start = files.head
                if isinstance(home, Worktree):
                    start = home.marks.read(WorktreeMark.START)
                await self._with_checkpoints(
                    site, lambda parent: worktree.plan_fork(parent, home.git, files, title, start)
                )
            await worktree.make_whole()
            return str(worktree.store.pinned(BASE))

        return await self._in_lane(worktree, make)

    async def keep(self, site: Site, request: KeepRequest, conversation_key: str) -> Merge:
        worktree = await self._find_fork(site, request.fork)
        await asyncio.gather(self.restore(site), self.restore(request.fork))
        if worktree.marks.has(WorktreeMark.INCOMPLETE):
            raise ConflictError(
                "its worktree was restored without some files. Fetch its work with `file`"
            )

        # Always the fork's lane first and then its parent's, as in `fork`, so none can deadlock.
        async def from_the_fork(fork: Checkpoints) -> Merge:
            return await self._rewriting(
                site, lambda home: merging.merge(fork, home, request, conversation_key)
            )

        return await self._rewriting(request.fork, from_the_fork)

    async def fill_copy(self, site: Site, snapshot: str, copy: Site) -> None:
        worktree = await self._find_fork(site, copy)
        if not is_copy(copy):
            raise WorkspaceError("that folder is no copy")
        await self.restore(site)
        git = (await self._find(site)).git
        files = Checkpoint.parse(snapshot)
        fill = partial(self._with_checkpoints, site, lambda home: worktree.fill(home, git, files))
        await self._in_lane(worktree, fill)

    # Checks

    async def start_check(self, site: Site) -> str:
        folders = self._project(site.project)
        if not folders.project.settings().check:
            return ""
        await self.restore(site)
        return await self._checks.start(folders, _present(await self._find(site)))

    async def wait_for_check(self, site: Site, check_id: str) -> CheckResult | None:
        with _explained():
            return await self._checks.result_of(await self._find(site), check_id)

    async def stop_check(self, site: Site) -> None:
        folder = await self._find(site)
        await self._checks.stop(folder)
        await self._until_lane_is_clear(folder)

    # Shipping

    async def base_status(self, site: Site) -> BaseStatus:
        with _explained():
            return await self._shipper(site.project).base_status(await self._find(site))

    async def ship_mode(self, site: Site) -> ShipMode:
        return self._project(site.project).project.settings().ship

    async def ship(self, site: Site, request: ShipRequest) -> ShipResult:
        await self.restore(site)
        with _explained():
            return await self._shipper(site.project).ship(await self._find(site), request)

    async def stop_ship(self, site: Site) -> bool:
        return await self._shipper(site.project).stop(await self._find(site))

    async def find_shipment(self, site: Site, key: str) -> Shipment | None:
        with _explained():
            return await self._shipper(site.project).find_shipment(await self._find(site), key)

    async def begin_merge(self, site: Site) -> list[str]:
        await self.restore(site)
        folder = _present(await self._find(site))
        if not isinstance(folder, Worktree):
            return []
        await self._clear_the_way(site, folder)
        return await self._in_lane(folder, partial(merges.begin_merge, folder))

    def _shipper(self, name: str) -> Shipper:
        self._project(name)
        return self._shippers[name]

    async def _clear_the_way(self, site: Site, folder: Worktree | SharedFolder) -> bool:
        """Wait for a folder's ship, and stop its check. Return whether there was a check."""
        await self._shipper(site.project).until_idle(folder)
        return await self._checks.stop(folder)

    def _project(self, name: str) -> Folders:
        if not (folders := self._folders.get(name)):
            raise WorkspaceError(f"[projects.{name}] has no working_dir where this agent runs")
        if not folders.project.root.is_dir():
            raise WorkspaceError(f"working_dir {folders.project.root} is not a folder. Create it.")
        return folders

    async def _find(self, site: Site) -> Worktree | SharedFolder:
        with _explained():
            return await self._project(site.project).find(site)

    async def _find_fork(self, site: Site, fork: Site) -> Worktree:
        folder = await self._find(fork)
        if not isinstance(folder, Worktree) or fork.project != site.project or fork == site:
            raise WorkspaceError("a fork needs a worktree of its own, in the same project")
        return folder

    async def _with_checkpoints(
        self, site: Site, work: Callable[[Checkpoints], Awaitable[_T]]
    ) -> _T:
        folder = await self._find(site)
        return await self._in_lane(folder, partial(_with_open_checkpoints, folder, work))

    async def _rewriting(self, site: Site, work: Callable[[Checkpoints], Awaitable[_T]]) -> _T:
        """Work on a folder's checkpoints and files, with its check stopped."""
        folder = await self._find(site)
        await self._clear_the_way(site, folder)
        return await self._in_lane(folder, partial(_with_open_checkpoints, folder, work))

    async def _in_lane(
        self, folder: Worktree | SharedFolder, work: Callable[[], Awaitable[_T]]
    ) -> _T:
        with _explained():
            return await asyncio.shield(self._lanes.run(lane_of(folder), work))

    async def _until_lane_is_clear(self, folder: Worktree | SharedFolder) -> None:
        await self._in_lane(folder, lambda: completed(None))

    async def _in_each_project(self, chore: Callable[[Upkeep], Awaitable[None]]) -> None:
        for name, folders in self._folders.items():
            try:
                await chore(Upkeep(folders, self._lanes))
            except (WorkspaceError, OSError) as error:
                _log.warning("Project %s could not be tidied: %s", name, error)


def _present(folder: Worktree | SharedFolder) -> Worktree | SharedFolder:
    if isinstance(folder, Worktree) and not folder.is_whole:
        raise WorkspaceError("this thread's worktree is not there. The next message makes it")
    return folder


async def _with_open_checkpoints(
    folder: Worktree | SharedFolder, work: Callable[[Checkpoints], Awaitable[_T]]
) -> _T:
    async with _present(folder).checkpoints() as checkpoints:
        return await work(checkpoints)


async def _remove_spare(worktree: Worktree) -> None:
    if worktree.marks.has(WorktreeMark.SPARE):
        await reclaiming.wipe(worktree)


async def _restore(worktree: Worktree) -> None:
    if worktree.marks.has(WorktreeMark.OWN_BRANCH):
        await worktree.make_whole()


async def _publish(worktree: Worktree) -> list[str]:
    if not worktree.is_whole:
        return []
    worktree.marks.note_use()
    try:
        await Publisher(worktree.clone).publish()
    except WorkspaceError as error:
        return [f"This thread's branch was not copied to the project: {error}"]
    return []


async def _forget_in(shared: SharedFolder, conversation_key: str) -> None:
    root = shared.git.folder
    if (root / files.attachments_of(conversation_key)).exists():
        await shared.git.do(partial(attachments.remove, root, conversation_key), root)
    if shared.store.home.exists():
        await finish_rewrite(shared)
        async with shared.store.locked():
            await shared.store.release(conversation_key)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WorkspaceError(f"the working folder can't be used: {error}") from error
