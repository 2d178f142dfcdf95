"""One project's worktrees: a folder and a branch for each conversation."""

import asyncio
import hashlib
import logging
import re
import shutil
import textwrap
import unicodedata
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from kirocord.workspace import submodules
from kirocord.workspace.base import Folder, WorkspaceError, printable_name
from kirocord.workspace.files import write_whole
from kirocord.workspace.git import CHECKOUT_SECONDS, Git, GitError

_log = logging.getLogger(__name__)

_BRANCH_PREFIX = "kirocord/"
_SLUG_LENGTH = 40
_CHECKOUT = ("checkout", "--quiet", "--no-recurse-submodules")
_STATUS = ("status", "--porcelain", "--untracked-files=all", "--ignore-submodules=none")


def digest(text: str) -> str:
    """A name that is safe as a path, a branch and a git argument, whatever it was made from."""
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]


class _Mark(StrEnum):
    """Notes beside a worktree. It is whole, and a conversation's, unless one of them says not."""

    UNFINISHED = ".unfinished"
    SPARE = ".spare"
    RESTORED = ".restored"
    DISCARDED = ".discarded"
    # The branch that was last seen checked out, and the one that was made for the worktree.
    BRANCH = ".branch"
    OWN_BRANCH = ".own-branch"


@dataclass(frozen=True)
class Origin:
    """What a fork's worktree starts from. `fill` runs before the set-up, and `seal` after it."""

    commit: str
    title: str
    fill: Callable[[], Awaitable[None]]
    seal: Callable[[], Awaitable[None]]


class Worktrees:
    """Makes and removes them. Give it one call at a time for each."""

    def __init__(
        self, git: Git, home: Path, setup: str, writable: Sequence[Path], owner: str
    ) -> None:
        self.home = home
        self._git, self._setup, self._writable, self._owner = git, setup, writable, owner
        self._subfolder: str | None = None
        # Git trips over the half-written entry of a worktree that is being added.
        self._listing = asyncio.Lock()

    def named(self, name: str) -> Path:
        """The top of the worktree that has this name."""
        return self.home / digest(name)

    def existing(self) -> list[Path]:
        """The tops of all that are there."""
        return [each.parent for each in self.home.glob("*/.git")]

    def is_whole(self, tree: Path) -> bool:
        """Whether it is there, and was made to the end."""
        is_partial = any(_mark(tree, each).exists() for each in (_Mark.UNFINISHED, _Mark.DISCARDED))
        return (tree / ".git").exists() and not is_partial

    async def check(self) -> None:
        """Make sure that the project can have worktrees."""
        await self.git_in(self.home)
        if not await self._git.resolve("HEAD"):
            raise WorkspaceError(f"{self._git.folder} has no commit to branch from. Make one.")

    async def git_in(self, tree: Path) -> Git:
        """Git in a worktree's working folder: the project's may be below its repository's top."""
        if self._subfolder is None:
            try:
                self._subfolder = await self._git.text("rev-parse", "--show-prefix")
            except WorkspaceError as error:
                raise WorkspaceError(
                    f'{self._git.folder} is not a git repository, which isolation = "worktree" '
                    f"needs. Run git init there, or change working_dir. ({error})"
                ) from error
        return self._at(tree).within(tree / self._subfolder)

    async def prepare(self, tree: Path, title: str | None, origin: Origin | None = None) -> Folder:
        """Make the worktree if it isn't whole. With a title, it gets its branch."""
        if not self.is_whole(tree):
            await self._make(tree, origin)
        folder = str((await self.git_in(tree)).folder)
        if title is None:
            return Folder(folder, is_worktree=True)
        branch = await self._at(tree).branch()
        if _mark(tree, _Mark.SPARE).exists():
            branch = branch or await self._branch_off(tree, title)
            _mark(tree, _Mark.SPARE).unlink()
        if branch and branch != _noted(tree, _Mark.BRANCH):
            write_whole(_mark(tree, _Mark.BRANCH), branch)
        was_restored = _mark(tree, _Mark.RESTORED).exists()
        _mark(tree, _Mark.RESTORED).unlink(missing_ok=True)
        shown = printable_name(branch)
        return Folder(folder, is_worktree=True, branch=shown, was_restored=was_restored)

    async def remove(self, tree: Path, *, with_branch: bool) -> bool:
        """Remove it, unless it has uncommitted work or commits on no branch."""
        git = self._at(tree)
        if self.is_whole(tree) and not _mark(tree, _Mark.SPARE).exists():
            if (
                not await git.branch()
                or await git.run(*_STATUS)
                or await submodules.have_unpushed(git)
            ):
                _log.warning("%s is kept, as it may hold uncommitted work", tree)
                return False
        elif _is_stray(tree):
            _log.warning("%s is kept, as it is no worktree any more", tree)
            return False
        await self._wipe(tree, with_branch=with_branch)
        return True

    async def remove_spare(self, tree: Path) -> bool:
        """Remove it if no conversation has taken it. Return whether it went."""
        if is_spare := _mark(tree, _Mark.SPARE).exists():
            await self._wipe(tree, with_branch=True)
        return is_spare

    async def discard(self, tree: Path) -> bool:
        """Remove it and its own branch, unless uncommitted work lies outside the working folder."""
        git = await self.git_in(tree)
        if self._subfolder and await git.run(*_STATUS, "--", ":/", ":(exclude)."):
            return False
        write_whole(_mark(tree, _Mark.DISCARDED), self._owner)
        await self._wipe(tree, with_branch=True)
        return True

    async def sweep(self) -> None:
        """Remove the spares and the half-made worktrees that this owner's last run left."""
        for mark in (_Mark.SPARE, _Mark.DISCARDED):
            for note in self.home.glob(f"*{mark}"):
                if note.read_text() in (self._owner, ""):
                    await self._wipe(note.with_suffix(""), with_branch=True)
        for note in self.home.glob(f"*{_Mark.UNFINISHED}"):
            if note.read_text() == self._owner:
                await self._clear(note.with_suffix(""))

    async def removed_by_hand(self) -> list[Path]:
        """Those that git still lists, though their folder is gone."""
        trees = await self._listed()
        return [tree for tree in trees if tree.parent == self.home.resolve() and not tree.exists()]

    def _at(self, tree: Path) -> Git:
        return self._git.writing(tree, *self._writable, ground=tree).within(tree)

    async def _listed(self) -> dict[Path, str]:
        async with self._listing:
            listing = await self._git.text("worktree", "list", "--porcelain")
        entries = re.findall(r"(?m)^worktree (.*)\n.*\n(?:branch refs/heads/(.*))?", listing)
        return {Path(tree): branch for tree, branch in entries}

    async def _make(self, tree: Path, origin: Origin | None) -> None:
        if _mark(tree, _Mark.DISCARDED).exists():
            await self._wipe(tree, with_branch=True)
        if _is_stray(tree):
            raise WorkspaceError(f"{tree} is no worktree any more. Move it away, and ask again.")
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if origin:
            await self._add(tree, "--detach", origin.commit or await self._empty_commit())
            branch = await self._name_branch(tree, origin.title)
            await self._at(tree).run(
                *_CHECKOUT, "--force", "--no-track", "-B", branch, seconds=CHECKOUT_SECONDS
            )
            # A submodule's commit may be the original's alone. Its files come with the others.
            with suppress(GitError):
                await submodules.fetch(self._at(tree))
            await origin.fill()
        else:
            if not (branch := await self._earlier_branch(tree)):
                await self.check()
            write_whole(_mark(tree, _Mark.RESTORED if branch else _Mark.SPARE), self._owner)
            await self._add(tree, *([branch] if branch else ["--detach", "HEAD"]))
            await _check_out(self._at(tree), "--force")
        git = await self.git_in(tree)
        await git.do(lambda: git.folder.mkdir(parents=True, exist_ok=True))
        if self._setup:
            await git.set_up(self._setup)
        if origin:
            await origin.seal()
        _mark(tree, _Mark.UNFINISHED).unlink()

    async def _add(self, tree: Path, *what: str) -> None:
        write_whole(_mark(tree, _Mark.UNFINISHED), self._owner)
        await asyncio.to_thread(shutil.rmtree, tree, ignore_errors=True)
        tree.mkdir()
        # --force lets git reuse a path that was removed by hand, or that a kill left locked.
        add = ("worktree", "add", "--quiet", "--force", "--force", "--no-checkout", str(tree))
        async with self._listing:
            await self._at(tree).within(self._git.folder).run(*add, *what)

    async def _empty_commit(self) -> str:
        """Something to check out, in a repository that has no commit yet."""
        return await self._git.commit(await self._git.text("mktree"))

    async def _earlier_branch(self, tree: Path) -> str:
        listed = (await self._listed()).get(tree.resolve())
        noted = [_noted(tree, _Mark.BRANCH), _noted(tree, _Mark.OWN_BRANCH)]
        # The last is how branches were named before they had titles.
        for branch in filter(None, [listed, *noted, _BRANCH_PREFIX + tree.name]):
            if not branch.startswith("-") and await self._git.resolve(f"refs/heads/{branch}"):
                return branch
        return ""

    async def _name_branch(self, tree: Path, title: str) -> str:
        """Find the worktree's own branch a name that is free, unless it has one."""
        if branch := _noted(tree, _Mark.OWN_BRANCH):
            return branch
        plain = unicodedata.normalize("NFKD", title[: 4 * _SLUG_LENGTH]).lower()
        words = " ".join(re.findall("[a-z0-9]+", plain.encode("ascii", "ignore").decode()))
        slug = next(iter(textwrap.wrap(words, _SLUG_LENGTH)), "thread").replace(" ", "-")
        branch = f"{_BRANCH_PREFIX}{slug}-{tree.name[:4]}"
        while await self._git.resolve(f"refs/heads/{branch}"):
            branch += digest(branch)[:4]
        write_whole(_mark(tree, _Mark.OWN_BRANCH), branch)
        return branch

    async def _branch_off(self, tree: Path, title: str) -> str:
        """Give a spare its branch, at the commit that the project has come to by now."""
        branch, head = await asyncio.gather(
            self._name_branch(tree, title), self._git.resolve("HEAD")
        )
        try:
            await _check_out(self._at(tree), "--no-track", "-B", branch, head)
        except GitError:
            # The set-up has changed a file that the project has changed too.
            await _check_out(self._at(tree), "--force", "--no-track", "-B", branch, head)
        return branch

    async def _clear(self, tree: Path) -> None:
        """Remove the folder, and git's entry for it."""
        if tree.exists():
            write_whole(_mark(tree, _Mark.UNFINISHED), self._owner)
        await asyncio.to_thread(shutil.rmtree, tree, ignore_errors=True)
        async with self._listing:
            remove = ("worktree", "remove", "--force", "--force", str(tree))
            await self._git.run(*remove, accept=(0, 128))

    async def _wipe(self, tree: Path, *, with_branch: bool) -> None:
        await self._clear(tree)
        if with_branch and (branch := _noted(tree, _Mark.OWN_BRANCH)):
            # It may be gone, or checked out elsewhere.
            with suppress(GitError):
                if _mark(tree, _Mark.DISCARDED).exists() or not await self._has_commits(branch):
                    async with self._listing:
                        await self._git.run("branch", "--quiet", "-D", branch)
        for mark in reversed(_Mark):
            _mark(tree, mark).unlink(missing_ok=True)

    async def _has_commits(self, branch: str) -> bool:
        """Whether a branch has a commit that nothing else has."""
        others = (f"--exclude={branch}", "--branches", "--remotes", "--tags", "--ignore-missing")
        own = ("rev-list", "-1", f"refs/heads/{branch}", "--not", *others, "HEAD", "--")
        return bool(await self._git.run(*own))


def _mark(tree: Path, mark: _Mark) -> Path:
    return tree.with_suffix(mark)


def _noted(tree: Path, mark: _Mark) -> str:
    note = _mark(tree, mark)
    return note.read_text(errors="surrogateescape") if note.exists() else ""


def _is_stray(tree: Path) -> bool:
    """Whether it holds somebody's files, though its link to the repository is gone."""
    is_ours = (tree / ".git").exists() or _mark(tree, _Mark.UNFINISHED).exists()
    return not is_ours and tree.exists() and any(tree.iterdir())


async def _check_out(git: Git, *what: str) -> None:
    await git.run(*_CHECKOUT, *what, seconds=CHECKOUT_SECONDS)
    await submodules.fetch(git)
