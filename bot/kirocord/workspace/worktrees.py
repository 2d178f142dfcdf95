"""A git worktree and a branch for each conversation."""

import asyncio
import hashlib
import logging
from collections.abc import Mapping
from pathlib import Path

from kirocord.concurrency import Lanes, Tasks
from kirocord.workspace.base import WorkspaceError

_log = logging.getLogger(__name__)

_BRANCH_PREFIX = "kirocord/"


def digest(text: str) -> str:
    """A name that is safe as a path, a branch and a git argument, whatever it was made from."""
    return hashlib.sha256(text.encode()).hexdigest()[:12]


class Worktrees:
    """Git runs with the agent's clean environment, as the agent can write the hooks."""

    def __init__(self, root: Path, home: Path, environment: Mapping[str, str]) -> None:
        self.root = root
        self._home, self._environment = home, environment
        self._subfolder = ""
        # A cancelled turn must not cut a checkout short, nor the next one find half of it.
        self._lanes = Lanes(Tasks(WorkspaceError))

    async def check(self) -> None:
        """Call this first."""
        try:
            self._subfolder = await self._git("rev-parse", "--show-prefix")
        except WorkspaceError as error:
            raise WorkspaceError(
                f'{self.root} is not a git repository, which isolation = "worktree" needs. '
                f"Run git init there, or change working_dir. ({error})"
            ) from error
        if not await self._exists("HEAD"):
            raise WorkspaceError(f"{self.root} has no commit to branch from. Make a first commit.")

    def folder(self, key: str) -> Path:
        return self._tree(key) / self._subfolder

    def branch(self, key: str) -> str:
        return _BRANCH_PREFIX + digest(key)

    async def prepare(self, key: str) -> bool:
        return await asyncio.shield(self._lanes.run(key, lambda: self._prepare(key)))

    async def remove(self, key: str) -> None:
        await asyncio.shield(self._lanes.run(key, lambda: self._remove(key)))

    async def removed_by_hand(self) -> list[Path]:
        lines = (await self._git("worktree", "list", "--porcelain")).splitlines()
        trees = (Path(each.partition(" ")[2]) for each in lines if each.startswith("worktree "))
        return [tree for tree in trees if tree.parent == self._home.resolve() and not tree.exists()]

    def _tree(self, key: str) -> Path:
        return self._home / digest(key)

    async def _prepare(self, key: str) -> bool:
        tree, branch = self._tree(key), self.branch(key)
        if (tree / ".git").exists():
            return False
        is_restored = await self._exists(f"refs/heads/{branch}")
        if not is_restored:
            await self.check()
            await self._git("branch", "--no-track", branch, "HEAD")
        # --force lets git reuse a path that was removed by hand. It never overwrites files.
        add = ("worktree", "add", "--quiet", "--force", str(tree), branch)
        try:
            await self._git(*add)
        except WorkspaceError:
            # Git trips over the half-written entry of a worktree being added at the same moment.
            await self._git(*add)
        self.folder(key).mkdir(parents=True, exist_ok=True)
        return is_restored

    async def _remove(self, key: str) -> None:
        tree = self._tree(key)
        if not tree.exists():
            return
        try:
            # This fails on a detached HEAD, whose commits no branch would keep.
            await self._git("-C", str(tree), "symbolic-ref", "HEAD")
            await self._git("-c", "status.showUntrackedFiles=all", "worktree", "remove", str(tree))
        except WorkspaceError as error:
            _log.warning("%s is kept, as it may hold uncommitted work: %s", tree, error)

    async def _exists(self, revision: str) -> bool:
        try:
            await self._git("rev-parse", "--verify", "--quiet", revision)
        except WorkspaceError:
            return False
        return True

    async def _git(self, *arguments: str) -> str:
        try:
            process = await asyncio.create_subprocess_exec(
                *("git", "-C", str(self.root), *arguments),
                env=self._environment,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
            )
        except OSError as error:
            raise WorkspaceError(f"git can't be run: {error.strerror}. Install git.") from error
        output, complaint = (each.decode(errors="replace") for each in await process.communicate())
        if process.returncode:
            raise WorkspaceError(f"git failed: {complaint.strip()}")
        return output.strip()
