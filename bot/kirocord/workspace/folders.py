"""One project's working folders: the shared one, and the worktrees of conversations and forks."""

import asyncio
import json
import shutil
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kirocord.workspace import attachments, submodules
from kirocord.workspace.base import Folder, WorkspaceError, is_fork
from kirocord.workspace.checkpoints import Checkpoint, Checkpoints, Holder, open_checkpoints
from kirocord.workspace.files import write_whole
from kirocord.workspace.git import Bounds, Git, top_of
from kirocord.workspace.rewriting import JOURNAL
from kirocord.workspace.sandbox import Sandbox, git_folders
from kirocord.workspace.worktrees import Origin, Worktrees, digest
from kirocord_acp.transports.base import Site

_SHARED = "shared"
_HOLDERS = "holders"
_LEAST_CHECKPOINT_SECONDS = 30 * 24 * 3600


@dataclass(frozen=True)
class Project:
    """A folder to work in, and how conversations share it."""

    root: Path
    is_isolated: bool
    setup: str
    environment: Mapping[str, str]
    # With a sandbox, what the set-up may write outside its worktree.
    sandbox: Sandbox | None = None
    writable: Sequence[Path] = ()


def private_folders(home: Path) -> tuple[Path, Path]:
    """Where all projects' worktrees are, and the notes on their checkpoints."""
    return home / "worktrees", home / "checkpoints"


class Folders:
    """Knows each folder by its worktree's top, and the shared one by None.

    Give it one call at a time for each folder.
    """

    def __init__(self, project: Project, home: Path, owner: str) -> None:
        self.project, self._name = project, digest(str(project.root.resolve()))
        bounds = Bounds(project.sandbox, project.root, project.root) if project.sandbox else None
        self._git = Git(project.root, project.environment, bounds)
        trees, self._notes = (each / self._name for each in private_folders(home))
        self.worktrees = Worktrees(self._git, trees, project.setup, project.writable, owner)

    def tree_of(self, site: Site) -> Path | None:
        """A site's worktree, whether or not it has been made, if it is to have one."""
        has_one = self.project.is_isolated or (is_fork(site) and self._git.is_in_a_repository())
        return self.worktrees.named(site.worktree) if has_one and site.worktree else None

    def writable(self, tree: Path | None) -> tuple[Path, ...]:
        """What an agent must write to work in a folder, and to commit."""
        return tree or self.project.root, *git_folders(top_of(self.project.root))

    async def git_in(self, tree: Path | None) -> Git:
        """Git in a working folder."""
        return await self.worktrees.git_in(tree) if tree else self._git

    def holder(self, owner: str) -> Holder:
        """What keeps a conversation's checkpoints."""
        return Holder(self._notes / _HOLDERS / digest(f"{self._name} {owner}"))

    @asynccontextmanager
    async def checkpoints(self, tree: Path | None) -> AsyncIterator[Checkpoints]:
        """Open a working folder's checkpoints."""
        if tree and not self.worktrees.is_whole(tree):
            raise WorkspaceError("the worktree is not there. The next message makes it")
        async with open_checkpoints(await self.git_in(tree), self._shadow(tree)) as checkpoints:
            yield checkpoints

    async def settle(self, tree: Path | None) -> None:
        """Finish an undo or a keep that a kill broke off."""
        if (self._shadow(tree) / JOURNAL).exists() and (not tree or self.worktrees.is_whole(tree)):
            async with self.checkpoints(tree):
                pass

    async def prepare(self, tree: Path, title: str | None) -> Folder:
        """Make a worktree ready, and finish a fork's if that was broken off."""
        note = self._shadow(tree) / "origin"
        origin = self._origin(tree, **json.loads(note.read_text())) if note.exists() else None
        folder = await self.worktrees.prepare(tree, title, origin)
        note.unlink(missing_ok=True)
        return folder

    def is_forked(self, tree: Path) -> bool:
        """Whether it is settled already which files a fork starts with."""
        return any((self._shadow(tree) / note).exists() for note in ("origin", "base"))

    def plan_fork(self, tree: Path, source: Git, files: Checkpoint, owner: str, title: str) -> None:
        """Note what a fork starts with, for `prepare`."""
        if self.worktrees.is_whole(tree):
            raise WorkspaceError("the fork has a worktree already")
        self._shadow(tree).mkdir(exist_ok=True)
        top = str(top_of(source.folder))
        origin = {"source": top, "files": str(files), "owner": owner, "title": title}
        write_whole(self._shadow(tree) / "origin", json.dumps(origin))

    def base_of(self, tree: Path) -> str:
        """The checkpoint that a fork began with."""
        return (self._shadow(tree) / "base").read_text()

    async def remove(self, tree: Path, *, with_branch: bool) -> bool:
        """Remove a worktree, unless it holds work that no branch keeps."""
        if is_gone := await self.worktrees.remove(tree, with_branch=with_branch):
            await self._drop_shadow(tree)
        return is_gone

    async def remove_spare(self, tree: Path) -> None:
        """Remove a worktree that no conversation has taken."""
        if await self.worktrees.remove_spare(tree):
            await self._drop_shadow(tree)

    async def discard(self, tree: Path, since: Checkpoint) -> bool:
        """Remove a worktree and its branch, unless a file has changed since that checkpoint."""
        if not self.worktrees.is_whole(tree):
            return await self.remove(tree, with_branch=True)
        async with self.checkpoints(tree) as checkpoints:
            if (await checkpoints.take()).files != since.files:
                return False
        if is_gone := await self.worktrees.discard(tree):
            await self._drop_shadow(tree)
        return is_gone

    async def forget(self, holder: Holder) -> None:
        """Drop a conversation's checkpoints."""
        await holder.release(self._git)

    async def sweep(self) -> None:
        """Clear up after the last run: its spares, and whatever a kill broke off."""
        await self.worktrees.sweep()
        for shadow in self._notes.glob("*/HEAD"):
            name = shadow.parent.name
            tree = None if name == _SHARED else self.worktrees.home / name
            if tree and not (self.worktrees.is_whole(tree) or self.is_forked(tree)):
                await self._drop_shadow(tree)
            elif tree and not tree.exists():
                # A fork is made again from its origin, so its old steps have nothing to finish.
                (shadow.parent / JOURNAL).unlink(missing_ok=True)
            await self.settle(tree)

    async def expire(self, keep_seconds: float) -> None:
        """Drop older attachments, and the checkpoints of conversations that are long idle."""
        for tree in (None, *self.worktrees.existing()):
            git = await self.git_in(tree)
            await git.do(partial(attachments.expire, git.folder, keep_seconds))
        oldest = time.time() - max(keep_seconds, _LEAST_CHECKPOINT_SECONDS)
        for note in self._notes.glob(f"{_HOLDERS}/*"):
            if note.stat().st_mtime < oldest:
                await self.forget(Holder(note))

    def _shadow(self, tree: Path | None) -> Path:
        return self._notes / (tree.name if tree else _SHARED)

    async def _drop_shadow(self, tree: Path) -> None:
        await asyncio.to_thread(shutil.rmtree, self._shadow(tree), ignore_errors=True)

    def _origin(self, tree: Path, source: str, files: str, owner: str, title: str) -> Origin:
        wanted, shadow = Checkpoint.parse(files), self._shadow(tree)

        async def fill() -> None:
            git = await self.git_in(tree)
            await git.do(lambda: git.folder.mkdir(parents=True, exist_ok=True))
            (shadow / JOURNAL).unlink(missing_ok=True)
            # A submodule that the original never fetched isn't one whose files it deleted.
            modules = await submodules.paths(git.within(tree))
            absent = [each for each in modules if not Path(source, each, ".git").exists()]
            async with open_checkpoints(git, shadow) as checkpoints:
                await checkpoints.become(wanted, sparing=absent)

        async def seal() -> None:
            async with open_checkpoints(await self.git_in(tree), shadow) as checkpoints:
                write_whole(shadow / "base", str(await checkpoints.take(self.holder(owner))))

        return Origin(wanted.head, title, fill, seal)
