"""Finds what must not be shipped: secrets, commits that the team lacks, and inner repositories."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from kirocord.masking import Secrets
from kirocord.workspace import files
from kirocord.workspace.base import WorkspaceError, some_of
from kirocord.workspace.git import CHECKOUT_SECONDS, Git, GitError, lines
from kirocord.workspace.secret_files import is_named_like_a_secret
from kirocord.workspace.worktrees.marks import WorktreeMark
from kirocord.workspace.worktrees.source import LFS_POINTER, Base
from kirocord.workspace.worktrees.worktree import Worktree

_INNER_REPOSITORY = "160000"
_MAX_POINTER_BYTES = 1024
_REMEDIES = {
    "uncommitted": "Remove that, or have git ignore the file",
    "committed": "Have the agent take that out of the commits",
}


class _Written(NamedTuple):
    """A file as one commit has written it."""

    path: str
    mode: str
    blob: str
    is_new: bool


@dataclass(frozen=True)
class Guards:
    """Raises `WorkspaceError` for what must not go.

    Commits are read in the project, as the worktree's own settings could disguise them.
    """

    worktree: Worktree
    secrets: Secrets
    base: Base

    async def check_origin(self, tip: str, base: str, pushed: Sequence[str]) -> None:
        """Refuse work that would take the operator's own commits along to the base's commit."""
        git = self._project
        checkout = await self.worktree.source.repository()
        for origin in {self.worktree.marks.read(WorktreeMark.START), checkout.head} - {"", base}:
            # The operator may have dropped it since, and pruned it.
            try:
                shared = await git.merge_base(tip, origin)
            except GitError:
                continue
            # One that was rebased before it was pushed has another id.
            unmatched = (
                "--cherry-pick",
                "--right-only",
                "--no-merges",
                f"{base}...{shared}",
            )
            if shared and await git.run("rev-list", "-1", *unmatched, "--not", *pushed, "--"):
                raise WorkspaceError(
                    "this thread began from commits of the checkout's that are not on "
                    f"{self.base.remote}/{self.base.name}. The operator has to push those first"
                )

    async def check_files(self, paths: Collection[str], new: Collection[str]) -> None:
        """Refuse uncommitted files that add a secret. `new` are those that `HEAD` lacks."""
        await self._check_names(new, "uncommitted")
        search = partial(_search_files, self.worktree.tree, paths, self.secrets)
        await self._check_contents(await self.worktree.clone.git.do(search), "uncommitted")

    async def check_commits(self, tip: str, known: Sequence[str]) -> None:
        """Refuse commits that add a secret, or that point at an inner repository's own commit."""
        git = self._project
        commits = await git.run("rev-list", tip, "--not", *known, "--")
        if not commits:
            return
        how = ("--stdin", "-r", "-z", "-c", "--raw", "--root", "--no-commit-id", "--no-renames")
        written = list(_parse(await git.fields("diff-tree", *how, given=commits)))
        await self._check_names([each.path for each in written if each.is_new], "committed")
        names = {each: f"the message of {each[:7]}" for each in commits.decode().split()}
        for each in written:
            if each.mode == _INNER_REPOSITORY:
                await self.check_inner_commit(each.path, each.blob)
            else:
                names[each.blob] = each.path
        lfs = (await self.worktree.source.repository()).common / "lfs/objects"
        with TemporaryFile() as batch:
            reading = ("cat-file", "--batch")
            await git.run(*reading, given=lines(names), into=batch, seconds=CHECKOUT_SECONDS)
            found = await git.do(partial(_search_objects, batch, names, lfs, self.secrets))
        await self._check_contents(found, "committed")

    async def check_inner_commit(self, path: str, commit: str) -> None:
        """Refuse a commit of a submodule's that is on none of its remotes."""
        inner = self.worktree.clone.git.within(self.worktree.tree / path)
        own = ("rev-list", "-1", "--ignore-missing", commit, "--not", "--remotes", "--")
        if (inner.folder / ".git").exists() and await inner.run(*own):
            raise inner_work_error(path)

    @property
    def _project(self) -> Git:
        return self.worktree.source.git.within(self.worktree.source.top, GIT_NO_REPLACE_OBJECTS="1")

    async def _check_names(self, paths: Collection[str], state: str) -> None:
        named = sorted(set(filter(is_named_like_a_secret, paths)))
        # A merge brings what the team has committed.
        added = [e for e in named if not await self._project.resolve(f"{self.base.ref}:{e}")]
        if added:
            problem = f"the {state} work adds {some_of(added)}, which is named like a secret"
            raise WorkspaceError(f"{problem}. {_REMEDIES[state]}")

    async def _check_contents(self, found: Mapping[str, set[bytes]], state: str) -> None:
        # A weak password may be a word that the team's code has had all along.
        search = ("grep", "--full-name", "-l", "-F", "-f", "-", self.base.ref, "--")
        unknown = {
            secret
            for secret in set().union(*found.values())
            if b"\n" in secret or not await self._project.run(*search, given=secret, accept=(0, 1))
        }
        if named := sorted(name for name, secrets in found.items() if secrets & unknown):
            problem = f"the {state} work adds one of the bot's secrets, in {some_of(named)}"
            raise WorkspaceError(f"{problem}. {_REMEDIES[state]}")


def inner_work_error(path: str) -> WorkspaceError:
    """The error for work in a submodule, which a push of the project would leave behind."""
    return WorkspaceError(
        f"{some_of([path])} is a repository of its own, and its work would not go along. "
        "Have that pushed first, or take it back"
    )


def _parse(fields: Sequence[str]) -> Iterator[_Written]:
    """Read `diff-tree --raw`. A merge has a mode, a blob and a letter for each of its parents."""
    for about, path in zip(fields[::2], fields[1::2], strict=True):
        *sides, letters = about.lstrip(":").split()
        if "D" not in letters:
            yield _Written(path, sides[len(letters)], sides[-1], is_new=set(letters) == {"A"})


def _search_files(root: Path, paths: Collection[str], secrets: Secrets) -> dict[str, set[bytes]]:
    found = {}
    for path in paths:
        *folders, name = path.split("/")
        # What is deleted or no regular file has no text to search.
        with (
            suppress(OSError, WorkspaceError),
            files.open_folder(root, folders) as folder,
            files.open_file(folder, name) as file,
        ):
            found[path] = secrets.found_in(file, os.fstat(file.fileno()).st_size)
    return found


def _search_objects(
    batch: IO[bytes], names: Mapping[str, str], lfs: Path, secrets: Secrets
) -> dict[str, set[bytes]]:
    found: dict[str, set[bytes]] = {name: set() for name in names.values()}
    batch.seek(0)
    while heading := batch.readline():
        object_id, _, size = heading.decode().split()
        name = names[object_id]
        start = batch.tell()
        if int(size) <= _MAX_POINTER_BYTES and (
            pointer := LFS_POINTER.search(batch.read(int(size)))
        ):
            digest = pointer[1].decode()
            stored = f"{digest[:2]}/{digest[2:4]}/{digest}"
            found[name] |= _search_files(lfs, [stored], secrets).get(stored, set())
        batch.seek(start)
        found[name] |= secrets.found_in(batch, int(size))
        batch.readline()
    return found
