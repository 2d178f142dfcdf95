"""The projects on this machine."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from kirocord.concurrency import Lanes, Tasks
from kirocord.workspace import files
from kirocord.workspace.base import Folder, WorkspaceError
from kirocord.workspace.git import Git
from kirocord.workspace.worktrees import Worktrees, digest
from kirocord_acp.transports.base import Site

_log = logging.getLogger(__name__)
_T = TypeVar("_T")


@dataclass(frozen=True)
class Project:
    """A folder to work in, and how conversations share it."""

    root: Path
    is_isolated: bool
    setup: str
    environment: Mapping[str, str]


class LocalWorkspace:
    """Does the file work itself. A cancelled turn doesn't cut that work short."""

    def __init__(
        self, projects: Mapping[str, Project], home: Path, owner: str, tasks: Tasks
    ) -> None:
        self.projects = projects
        self._lanes = Lanes(tasks)
        self._worktrees = {
            name: Worktrees(
                Git(each.root, each.environment),
                home / digest(str(each.root.resolve())),
                each.setup,
                owner,
            )
            for name, each in projects.items()
        }

    async def check(self, name: str) -> list[Path]:
        """Make sure that a project can be used. Return its worktrees that were removed by hand."""
        if not self._project(name).is_isolated:
            return []
        await self._worktrees[name].check()
        return await self._worktrees[name].removed_by_hand()

    async def sweep(self) -> None:
        """Remove the spare worktrees that the last run left."""
        for name, worktrees in self._worktrees.items():
            try:
                await worktrees.sweep()
            except (WorkspaceError, OSError) as error:
                _log.warning("The spare worktrees of project %s stay: %s", name, error)

    async def prepare(self, site: Site, title: str | None = None) -> Folder:
        if worktrees := self._worktrees_of(site):
            return await self._in_lane(site, lambda: worktrees.prepare(site.worktree, title))
        return Folder(str(self._project(site.project).root))

    async def describe(self, site: Site) -> Folder:
        git, is_worktree = await self._git(site), bool(self._worktrees_of(site))
        branch = (
            await git.branch() if git.folder.is_dir() and await git.is_in_a_repository() else ""
        )
        return Folder(str(git.folder), is_worktree, branch)

    async def remove(self, site: Site) -> bool:
        worktrees = self._worktrees_of(site)
        return not worktrees or await self._in_lane(site, lambda: worktrees.remove(site.worktree))

    async def remove_spare(self, site: Site) -> None:
        if worktrees := self._worktrees_of(site):
            await self._in_lane(site, lambda: worktrees.remove_spare(site.worktree))

    async def read(self, site: Site, path: str, *, with_ignored: bool) -> bytes:
        return await files.read(await self._git(site), path, with_ignored=with_ignored)

    async def _git(self, site: Site) -> Git:
        project, worktrees = self._project(site.project), self._worktrees_of(site)
        return Git(
            await worktrees.folder(site.worktree) if worktrees else project.root,
            project.environment,
        )

    def _project(self, name: str) -> Project:
        if not (project := self.projects.get(name)):
            raise WorkspaceError(f"[projects.{name}] has no working_dir where this agent runs")
        if not project.root.is_dir():
            raise WorkspaceError(f"working_dir {project.root} is not a folder. Create it.")
        return project

    def _worktrees_of(self, site: Site) -> Worktrees | None:
        is_isolated = self._project(site.project).is_isolated and site.worktree
        return self._worktrees[site.project] if is_isolated else None

    async def _in_lane(self, site: Site, work: Callable[[], Awaitable[_T]]) -> _T:
        try:
            return await asyncio.shield(self._lanes.run(site, work))
        except OSError as error:
            raise WorkspaceError(f"the working folder can't be used: {error}") from error
