"""One project's working folders: the shared one, and the worktrees of conversations and forks."""

import shutil
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from kirocord.config.schema import ProjectConfig
from kirocord.masking import Secrets
from kirocord.workspace.base import is_copy, is_fork, migrated_name
from kirocord.workspace.checkpoints.checkpoints import Checkpoints, Subject, open_checkpoints
from kirocord.workspace.checkpoints.migration import MigratedCheckpoints
from kirocord.workspace.checkpoints.store import CheckpointStore
from kirocord.workspace.files import ATTACHMENTS
from kirocord.workspace.git import Git, top_of
from kirocord.workspace.git_settings import GitSettingsWatch
from kirocord.workspace.layout import Layout, digest
from kirocord.workspace.sandbox import Rights, Sandbox, git_folders
from kirocord.workspace.worktrees.clone import Clone
from kirocord.workspace.worktrees.marks import WorktreeMark, WorktreeMarks
from kirocord.workspace.worktrees.source import ProjectRepository
from kirocord.workspace.worktrees.worktree import Worktree
from kirocord_acp.transports.base import Site


@dataclass(frozen=True)
class Project:
    """A folder to work in, and how conversations share it."""

    root: Path
    # With "auto", conversations get worktrees once the folder is in a repository with a commit.
    isolation: Literal["auto", "shared", "worktree"]
    setup: str
    environment: Mapping[str, str]
    sandbox: Sandbox | None = None
    # What its agent may reach besides a working folder, and so may git and the set-up.
    rights: Rights = field(default_factory=Rights)
    # The bot's own files and folders, which may lie in the project.
    own_paths: Collection[Path] = ()
    # Gives its table of the configuration, as that is now.
    settings: Callable[[], ProjectConfig] = ProjectConfig
    # If not, an agent runs unconfined where the sandbox can't be used.
    needs_sandbox: bool = True
    # For fetching, pushing and `after_ship` alone.
    operators_environment: Mapping[str, str] = field(default_factory=dict)
    secrets: Secrets = field(default_factory=Secrets)


@dataclass(frozen=True)
class SharedFolder:
    """The project's own folder, for the conversations that have no worktree."""

    git: Git
    store: CheckpointStore
    excluded: Collection[Path]

    def checkpoints(self) -> AbstractAsyncContextManager[Checkpoints]:
        """Open its checkpoints."""
        return open_checkpoints(Subject(self.git, self.git.folder, self.store, self.excluded))


def lane_of(folder: Worktree | SharedFolder) -> Path:
    """The key under which a folder's work is done in order."""
    if isinstance(folder, Worktree):
        return folder.tree
    return folder.git.folder


class Folders:
    """Says which folder a site means, and what git and an agent may reach there."""

    def __init__(self, project: Project, layout: Layout, instance_id: str) -> None:
        name = digest(str(project.root.resolve()))
        self.project = project
        self.layout = layout
        self.worktrees_home = layout.worktrees / name
        self.migrated = MigratedCheckpoints(layout.checkpoints / name)
        self.is_scratch = project.root == layout.scratch
        self._instance_id = instance_id
        self._runner = Git(project.root, project.environment, project.sandbox)
        self._source: ProjectRepository | None = None

    @property
    def source(self) -> ProjectRepository:
        """The project's repository. Its git folder may come, or change, at any time."""
        git = self._git_in_the_project()
        if not self._source or self._source.git.rights != git.rights:
            self._source = ProjectRepository(git, is_scratch=self.is_scratch)
        return self._source

    @property
    def shared(self) -> SharedFolder:
        root = self.project.root
        excluded = *self.project.own_paths, root.resolve() / ATTACHMENTS
        return SharedFolder(self._git_in_the_project(), self._store("shared", root), excluded)

    @property
    def settings_watch(self) -> GitSettingsWatch | None:
        """What notices a shared folder's turn changing the project's git folder, if it has one."""
        for git_folder in self._git_folders():
            return GitSettingsWatch(git_folder, self.layout)
        return None

    async def gives_worktrees(self) -> bool:
        """Whether a new conversation gets a worktree."""
        if self.is_scratch and shutil.which("git", path=self.project.environment.get("PATH")):
            await self._create_scratch()
        if self.project.isolation != "auto":
            return self.project.isolation == "worktree"
        return await self.source.has_a_commit()

    async def find(self, site: Site) -> Worktree | SharedFolder:
        """A site's folder, which may not have been made. A site that has a worktree keeps it."""
        if not site.worktree:
            return self.shared
        name = migrated_name(site) or site.worktree
        tree = self.worktrees_home / digest(name)
        if tree.exists() or WorktreeMarks(tree).has(WorktreeMark.OWN_BRANCH):
            has_one = True
        elif migrated_name(site):
            has_one = self.project.isolation == "worktree"
        elif is_fork(site) or is_copy(site):
            has_one = self._runner.is_in_a_repository()
        else:
            has_one = await self.gives_worktrees()
        if not has_one:
            return self.shared
        if is_copy(site):
            return replace(await self.worktree(tree, setup=""), starts_empty=True)
        setup = "" if site.is_trial else self.project.setup
        return await self.worktree(tree, setup=setup)

    async def worktree(self, tree: Path, *, setup: str) -> Worktree:
        """The worktree with this top."""
        project = await self.source.repository()
        git = self._runner.allowed(self.project.rights | self._rights_in(tree)).within(tree)
        return Worktree(
            Clone(git, self.source, WorktreeMarks(tree)),
            self._store(tree.name, tree, project.common / "objects"),
            project.prefix,
            setup,
            self.project.own_paths,
            self._instance_id,
        )

    def known_trees(self) -> list[Path]:
        """The tops of all worktrees that are there, or have notes."""
        found = {each.with_suffix("").name for each in self.worktrees_home.glob("*")}
        return [self.worktrees_home / name for name in sorted(found) if name.isalnum()]

    def rights_for_an_agent(self, folder: Worktree | SharedFolder) -> Rights:
        """What an agent must reach to work in a folder, and to commit."""
        if isinstance(folder, Worktree):
            return self._rights_in(folder.tree)
        return Rights((self.project.root, *self._git_folders()))

    def runner_like_an_agent(self, folder: Worktree | SharedFolder) -> Git:
        """What runs a program in a folder, confined as an agent is there."""
        git = folder.git.allowed(self.rights_for_an_agent(folder))
        if git.sandbox and not self.project.needs_sandbox and git.sandbox.obstacle(git.rights):
            return replace(git, sandbox=None)
        return git

    def _rights_in(self, tree: Path) -> Rights:
        return Rights((tree,), readable=self._git_folders())

    def _git_folders(self) -> tuple[Path, ...]:
        return git_folders(top_of(self.project.root))

    def _git_in_the_project(self) -> Git:
        own = Rights(self._git_folders(), readable=(self.project.root,))
        return self._runner.allowed(self.project.rights | own)

    def _store(self, name: str, files: Path, *lenders: Path) -> CheckpointStore:
        if self.migrated.objects.exists():
            lenders = (*lenders, self.migrated.objects)
        readable = files, self.migrated.objects, *self._git_folders()
        runner = self._runner.allowed(Rights(readable=readable))
        return CheckpointStore(self.migrated.folder / name, runner, lenders)

    async def _create_scratch(self) -> None:
        root = self.project.root
        if not ((root / ".git").exists() and await self.source.has_a_commit()):
            git = self._runner.allowed(Rights((root,)))
            await ProjectRepository(git, is_scratch=True).create_scratch()
