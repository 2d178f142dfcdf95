"""The projects on this machine."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from kirocord.concurrency import Lanes, Tasks
from kirocord.workspace import attachments, completion, files
from kirocord.workspace.base import Changes, Folder, Merge, WorkspaceError, printable_name
from kirocord.workspace.checkpoints import Checkpoint, Checkpoints
from kirocord.workspace.folders import Folders, Project
from kirocord.workspace.git import Git, GitError
from kirocord_acp.transports.base import Site

_log = logging.getLogger(__name__)
_T = TypeVar("_T")


class LocalWorkspace:
    """Does the file work itself, in order for each folder. A cancel does not cut it short."""

    def __init__(
        self, projects: Mapping[str, Project], home: Path, owner: str, tasks: Tasks
    ) -> None:
        self.projects = projects
        self._tasks, self._lanes = tasks, Lanes(tasks)
        self._folders = {name: Folders(each, home, owner) for name, each in projects.items()}

    async def check(self, name: str) -> list[Path]:
        """Make sure that a project can be used. Return its worktrees that were removed by hand."""
        folders, _ = self._find(Site(name))
        if not folders.project.is_isolated:
            return []
        await folders.worktrees.check()
        return await folders.worktrees.removed_by_hand()

    def writable(self, site: Site) -> tuple[Path, ...]:
        """What an agent must write to work at a site, and to commit."""
        folders, tree = self._find(site)
        return folders.writable(tree)

    async def sweep(self) -> None:
        """Remove the last run's spare worktrees, and finish what a kill broke off."""
        await self._in_each_project(Folders.sweep)

    async def expire(self, keep_seconds: float) -> None:
        """Drop older attachments, and the checkpoints of conversations that are long idle."""
        await self._in_each_project(lambda folders: folders.expire(keep_seconds))

    async def prepare(self, site: Site, title: str | None = None) -> Folder:
        """Make sure that the folder is ready. A worktree is a spare until it is given a title."""
        folders, tree = self._find(site)
        if not tree:
            return Folder(str(folders.project.root))
        return await self._in_lane(site, partial(folders.prepare, tree, title))

    async def describe(self, site: Site) -> Folder:
        """Say where the folder really is, and which branch it has checked out."""
        git, (_, tree) = await self._git(site), self._find(site)
        try:
            branch = await git.branch() if git.is_in_a_repository() else ""
        except GitError:
            branch = ""
        return Folder(str(git.folder.resolve()), tree is not None, printable_name(branch))

    async def remove(self, site: Site, *, with_branch: bool = False) -> bool:
        """Remove a worktree, unless it holds work that no branch keeps. Return whether it went."""
        folders, tree = self._find(site)
        if not tree:
            return True
        return await self._in_lane(site, partial(folders.remove, tree, with_branch=with_branch))

    async def remove_spare(self, site: Site) -> None:
        """Remove a worktree that no conversation has taken."""
        folders, tree = self._find(site)
        if tree:
            await self._in_lane(site, partial(folders.remove_spare, tree))

    async def read(self, site: Site, path: str, *, with_ignored: bool) -> bytes:
        """Read a regular file inside the folder, up to 10 MiB."""
        folders, tree = self._find(site)
        with _explained():
            await asyncio.shield(self._tasks.spawn(folders.settle(tree)))
            return await files.read(await self._git(site), path, with_ignored=with_ignored)

    async def complete(self, site: Site, typed: str, *, with_ignored: bool) -> list[str]:
        """Suggest paths that `read` would serve."""
        with _explained():
            git = await self._git(site)
            return await completion.complete(git, typed, with_ignored=with_ignored)

    async def save(self, site: Site, name: str, data: bytes) -> str:
        """Store an attachment where git ignores it. Return its path from the working folder."""
        git = await self._git(site)
        save = partial(attachments.save, git.folder, name, data)
        return await self._in_lane(site, partial(git.do, save))

    async def checkpoint(self, site: Site, owner: str) -> str:
        """Store the folder's files for a conversation."""
        return str(await self._take(site, owner))

    async def changes(self, site: Site, before: str, after: str, *, with_patch: bool) -> Changes:
        """Say what differs between two checkpoints, or between one and the files as they are."""

        async def compare(checkpoints: Checkpoints) -> Changes:
            later = Checkpoint.parse(after) if after else await checkpoints.take()
            return await checkpoints.changes(Checkpoint.parse(before), later, with_patch=with_patch)

        return await self._with_checkpoints(site, compare)

    async def undo(self, site: Site, before: str, after: str) -> Changes:
        """Take back all the changes between two checkpoints, or raise `ConflictError`."""
        pair = Checkpoint.parse(before), Checkpoint.parse(after)
        return await self._with_checkpoints(site, lambda checkpoints: checkpoints.undo(*pair))

    async def fork(self, site: Site, fork: Site, owner: str, title: str) -> str:
        """Make a fork's worktree, and return the checkpoint that it begins with."""
        present = await self._take(site, owner)
        folders, tree = self._find_fork(site, fork)

        async def make() -> str:
            if not folders.is_forked(tree):
                folders.plan_fork(tree, await self._git(site), present, owner, title)
            await folders.prepare(tree, None)
            return folders.base_of(tree)

        return await self._in_lane(fork, make)

    async def keep(self, site: Site, fork: Site, base: str, owner: str) -> Merge:
        """Merge what changed in a fork since `base` into `site`, or raise `ConflictError`."""
        theirs = await self._take(fork, owner)
        folders, _ = self._find_fork(site, fork)
        asked = Checkpoint.parse(base), theirs, folders.holder(owner)
        return await self._with_checkpoints(site, lambda checkpoints: checkpoints.merge(*asked))

    async def discard(self, fork: Site, since: str) -> bool:
        """Remove a fork's worktree and branch if no file has changed since that checkpoint."""
        folders, tree = self._find(fork)
        if not tree:
            return True
        return await self._in_lane(fork, partial(folders.discard, tree, Checkpoint.parse(since)))

    async def forget(self, site: Site, owner: str) -> None:
        """Drop a conversation's checkpoints in a project."""
        folders, _ = self._find(site)
        await self._in_lane(site, partial(folders.forget, folders.holder(owner)))

    def _find(self, site: Site) -> tuple[Folders, Path | None]:
        """A site's project, and its worktree if it is to have one."""
        if not (folders := self._folders.get(site.project)):
            raise WorkspaceError(
                f"[projects.{site.project}] has no working_dir where this agent runs"
            )
        if not folders.project.root.is_dir():
            raise WorkspaceError(f"working_dir {folders.project.root} is not a folder. Create it.")
        return folders, folders.tree_of(site)

    def _find_fork(self, site: Site, fork: Site) -> tuple[Folders, Path]:
        folders, tree = self._find(fork)
        if not tree or fork.project != site.project or fork == site:
            raise WorkspaceError("a fork needs a worktree of its own, in the same project")
        return folders, tree

    async def _git(self, site: Site) -> Git:
        folders, tree = self._find(site)
        return await folders.git_in(tree)

    async def _take(self, site: Site, owner: str) -> Checkpoint:
        holder = self._find(site)[0].holder(owner)
        return await self._with_checkpoints(site, lambda checkpoints: checkpoints.take(holder))

    async def _with_checkpoints(
        self, site: Site, work: Callable[[Checkpoints], Awaitable[_T]]
    ) -> _T:
        folders, tree = self._find(site)

        async def opened() -> _T:
            async with folders.checkpoints(tree) as checkpoints:
                return await work(checkpoints)

        return await self._in_lane(site, opened)

    async def _in_lane(self, site: Site, work: Callable[[], Awaitable[_T]]) -> _T:
        folders, tree = self._find(site)
        with _explained():
            return await asyncio.shield(self._lanes.run(tree or folders.project.root, work))

    async def _in_each_project(self, chore: Callable[[Folders], Awaitable[None]]) -> None:
        for name, folders in self._folders.items():
            try:
                await chore(folders)
            except (WorkspaceError, OSError) as error:
                _log.warning("Project %s could not be tidied: %s", name, error)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WorkspaceError(f"the working folder can't be used: {error}") from error
