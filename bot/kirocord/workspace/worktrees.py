"""One project's worktrees: a folder and a branch for each conversation."""

import asyncio
import hashlib
import logging
import re
import shutil
import textwrap
import unicodedata
from enum import StrEnum
from pathlib import Path

from kirocord.workspace.base import Folder, WorkspaceError
from kirocord.workspace.git import CHECKOUT_SECONDS, Git

_log = logging.getLogger(__name__)

_BRANCH_PREFIX = "kirocord/"
_SLUG_LENGTH = 40


def digest(text: str) -> str:
    """A name that is safe as a path, a branch and a git argument, whatever it was made from."""
    return hashlib.sha256(text.encode()).hexdigest()[:12]


class _Mark(StrEnum):
    """Files beside a worktree. One with none of them is whole, and a conversation's."""

    UNFINISHED = ".unfinished"
    SPARE = ".spare"
    RESTORED = ".restored"
    BRANCH = ".branch"


class Worktrees:
    """Makes and removes them. Give it one call at a time for each name."""

    def __init__(self, git: Git, home: Path, setup: str, owner: str) -> None:
        self.home = home
        self._git, self._setup, self._owner = git, setup, owner
        self._subfolder: str | None = None
        # Git trips over the half-written entry of a worktree that is being added.
        self._listing = asyncio.Lock()

    async def check(self) -> None:
        """Make sure that the project can have worktrees."""
        await self.folder("")
        if not await self._git.resolve("HEAD"):
            raise WorkspaceError(f"{self._git.folder} has no commit to branch from. Make one.")

    async def folder(self, name: str) -> Path:
        """The working folder in a worktree: the project's may be below its repository's top."""
        if self._subfolder is None:
            try:
                self._subfolder = await self._git.text("rev-parse", "--show-prefix")
            except WorkspaceError as error:
                raise WorkspaceError(
                    f'{self._git.folder} is not a git repository, which isolation = "worktree" '
                    f"needs. Run git init there, or change working_dir. ({error})"
                ) from error
        return self._tree(name) / self._subfolder

    async def prepare(self, name: str, title: str | None) -> Folder:
        """Make the worktree if it isn't whole. With a title, it gets its branch."""
        tree = self._tree(name)
        if _mark(tree, _Mark.UNFINISHED).exists() or not (tree / ".git").exists():
            await self._make(name)
        folder = await self.folder(name)
        if title is None:
            return Folder(str(folder), is_worktree=True)
        git = self._git.within(tree)
        branch = await git.branch()
        if _mark(tree, _Mark.SPARE).exists():
            branch = branch or await self._branch_off(git, title)
            _mark(tree, _Mark.SPARE).unlink()
        if branch:
            _mark(tree, _Mark.BRANCH).write_text(branch, errors="surrogateescape")
        was_restored = _mark(tree, _Mark.RESTORED).exists()
        _mark(tree, _Mark.RESTORED).unlink(missing_ok=True)
        return Folder(str(folder), is_worktree=True, branch=branch, was_restored=was_restored)

    async def remove(self, name: str) -> bool:
        """Remove it, unless it has uncommitted work or commits on no branch. Its branch stays."""
        tree = self._tree(name)
        git = self._git.within(tree)
        if (tree / ".git").exists() and not _mark(tree, _Mark.SPARE).exists():
            status = ("status", "--porcelain", "--untracked-files=all", "--ignore-submodules=none")
            if not await git.branch() or await git.run(*status) or await _has_unpushed(git):
                _log.warning("%s is kept, as it may hold uncommitted work", tree)
                return False
        await self._wipe(tree)
        return True

    async def remove_spare(self, name: str) -> None:
        """Remove it if no conversation has taken it."""
        if _mark(tree := self._tree(name), _Mark.SPARE).exists():
            await self._wipe(tree)

    async def sweep(self) -> None:
        """Remove the spares that this owner's last run left."""
        for mark in self.home.glob(f"*{_Mark.SPARE}"):
            if mark.read_text() in (self._owner, ""):
                await self._wipe(mark.with_suffix(""))

    async def removed_by_hand(self) -> list[Path]:
        """Those that git still lists, though their folder is gone."""
        trees = await self._listed()
        return [tree for tree in trees if tree.parent == self.home.resolve() and not tree.exists()]

    def _tree(self, name: str) -> Path:
        return self.home / digest(name)

    async def _listed(self) -> dict[Path, str]:
        async with self._listing:
            listing = await self._git.text("worktree", "list", "--porcelain")
        entries = re.findall(r"(?m)^worktree (.*)\n.*\n(?:branch refs/heads/(.*))?", listing)
        return {Path(tree): branch for tree, branch in entries}

    async def _make(self, name: str) -> None:
        tree, unfinished = self._tree(name), _mark(self._tree(name), _Mark.UNFINISHED)
        await self.check()
        branch = await self._earlier_branch(tree)
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if unfinished.exists():
            await asyncio.to_thread(shutil.rmtree, tree, ignore_errors=True)
        elif tree.exists() and any(tree.iterdir()):
            raise WorkspaceError(f"{tree} is no worktree any more. Move it away, and ask again.")
        _mark(tree, _Mark.RESTORED if branch else _Mark.SPARE).write_text(self._owner)
        unfinished.touch()
        # --force lets git reuse a path that was removed by hand, or that a kill left locked.
        add = ("worktree", "add", "--quiet", "--force", "--force", "--no-checkout", str(tree))
        async with self._listing:
            await self._git.run(*add, *([branch] if branch else ["--detach", "HEAD"]))
        await _check_out(self._git.within(tree), "--force")
        (folder := await self.folder(name)).mkdir(parents=True, exist_ok=True)
        if self._setup:
            await self._git.within(folder).set_up(self._setup)
        unfinished.unlink()

    async def _earlier_branch(self, tree: Path) -> str:
        mark = _mark(tree, _Mark.BRANCH)
        noted = mark.read_text(errors="surrogateescape") if mark.exists() else ""
        listed = (await self._listed()).get(tree.resolve())
        # The last is how branches were named before they had titles.
        for branch in filter(None, [listed, noted, _BRANCH_PREFIX + tree.name]):
            if not branch.startswith("-") and await self._git.resolve(f"refs/heads/{branch}"):
                return branch
        return ""

    async def _branch_off(self, git: Git, title: str) -> str:
        """Give a spare its branch, at the commit that the project has come to by now."""
        plain = unicodedata.normalize("NFKD", title[: 4 * _SLUG_LENGTH]).lower()
        words = " ".join(re.findall("[a-z0-9]+", plain.encode("ascii", "ignore").decode()))
        slug = next(iter(textwrap.wrap(words, _SLUG_LENGTH)), "thread").replace(" ", "-")
        branch = f"{_BRANCH_PREFIX}{slug}-{git.folder.name[:4]}"
        if await git.resolve(f"refs/heads/{branch}"):
            branch += git.folder.name[4:]
        await _check_out(git, "--no-track", "-b", branch, await self._git.resolve("HEAD"))
        return branch

    async def _wipe(self, tree: Path) -> None:
        if tree.exists():
            _mark(tree, _Mark.UNFINISHED).touch()
        await asyncio.to_thread(shutil.rmtree, tree, ignore_errors=True)
        async with self._listing:
            remove = ("worktree", "remove", "--force", "--force", str(tree))
            await self._git.run(*remove, accept=(0, 128))
        for mark in _Mark:
            _mark(tree, mark).unlink(missing_ok=True)


def _mark(tree: Path, mark: _Mark) -> Path:
    return tree.with_suffix(mark)


async def _check_out(git: Git, *what: str) -> None:
    await git.run("checkout", "--quiet", *what, seconds=CHECKOUT_SECONDS)
    if (git.folder / ".gitmodules").exists():
        update = ("submodule", "update", "--quiet", "--init", "--recursive")
        await git.run("-c", "protocol.file.allow=always", *update, seconds=CHECKOUT_SECONDS)


async def _has_unpushed(git: Git) -> bool:
    """Whether a submodule has commits of its own, which would go with the worktree."""
    own = "git rev-list -1 HEAD --branches --not --remotes"
    has_modules = (git.folder / ".gitmodules").exists()
    return has_modules and bool(await git.run("submodule", "foreach", "-q", "--recursive", own))
