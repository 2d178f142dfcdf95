"""The project's repository, as far as its worktrees need it."""

import asyncio
import os
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from kirocord.workspace.base import WorkspaceError
from kirocord.workspace.files import write_whole
from kirocord.workspace.git import CHECKOUT_SECONDS, Git, GitError, top_of
from kirocord.workspace.repository import Repository

BRANCH_PREFIX = "kirocord/"

_PASSED_ON = ("refs/heads", "refs/remotes", "refs/tags", "refs/notes")
_DURABLE = {"core.fsync": "loose-object,reference", "core.fsyncMethod": "batch"}
LFS_POINTER = re.compile(rb"(?m)^oid sha256:([0-9a-f]{64})$")
_ABOUT_THE_UPSTREAM = (
    *("upstream", "upstream:remotename", "upstream:remoteref"),
    *("push:remotename", "upstream:trackshort"),
)


async def list_refs(git: Git, *patterns: str) -> dict[str, str]:
    """Each ref's object, or for a symbolic one `ref: ` and its target, as in a ref's file."""
    value = "%(if)%(symref)%(then)ref: %(symref)%(else)%(objectname)%(end)"
    listing = await git.text("for-each-ref", f"--format=%(refname) {value}", *patterns)
    return dict(line.split(" ", 1) for line in listing.split("\n") if line)


@dataclass(frozen=True)
class Base:
    """The branch that a project's work starts from and goes to. With no remote it is local."""

    name: str
    ref: str
    remote: str = ""
    # Where the operator pushes branches, which may be a fork of the remote.
    push_remote: str = ""
    # It has commits that the checkout lacks.
    has_news: bool = False


class ProjectRepository:
    """Gives worktrees their start, and takes their branches. It runs no hook of the project's.

    The scratch repository gives every worktree an empty start, whatever was committed in it.
    """

    def __init__(self, git: Git, *, is_scratch: bool) -> None:
        self.git = git.without_hooks()
        self._is_scratch = is_scratch
        # Two branches with the same commits must not each be deleted because the other has them.
        self._deleting = asyncio.Lock()

    @property
    def top(self) -> Path:
        """The top of the checkout."""
        return top_of(self.git.folder) or self.git.folder

    async def repository(self) -> Repository:
        """Where the project stands. Raise `WorkspaceError` if it is in no repository."""
        if not self.git.is_in_a_repository():
            raise WorkspaceError(
                f'{self.git.folder} is not a git repository, which isolation = "worktree" needs. '
                "Run git init there, or change working_dir."
            )
        return await Repository.of(self.git)

    async def has_a_commit(self) -> bool:
        """Whether the project is in a repository that worktrees can start from."""
        return self.git.is_in_a_repository() and bool((await self.repository()).head)

    async def create_scratch(self) -> None:
        """Make the folder a repository with an empty commit, unless it has a commit of its own."""
        if top_of(self.git.folder) != self.git.folder.resolve():
            await self.git.run("init", "--quiet", "--template=", "--initial-branch=main")
        if not await self.has_a_commit():
            await self.git.run("update-ref", "HEAD", await self.empty_commit())

    async def start(self) -> str:
        """The commit that a new worktree starts from."""
        if not (head := (await self.repository()).head):
            raise WorkspaceError(f"{self.git.folder} has no commit to branch from. Make one.")
        if self._is_scratch:
            return await self.empty_commit()
        base = await self.base()
        if base and base.has_news:
            return await self.git.resolve(base.ref)
        return head

    async def base(self) -> Base | None:
        """The upstream of the checkout's branch, or else that branch. With none, there is none."""
        branch = (await self.repository()).ref
        if not branch.startswith("refs/heads/"):
            return None
        asked = "%00".join(f"%({each})" for each in _ABOUT_THE_UPSTREAM)
        answer = await self.git.text("for-each-ref", f"--format={asked}", branch)
        ref, remote, remote_ref, push_remote, distance = answer.split("\0")
        if not ref or remote == ".":
            return Base(branch.removeprefix("refs/heads/"), branch)
        name = remote_ref.removeprefix("refs/heads/")
        return Base(name, ref, remote, push_remote or remote, has_news="<" in distance)

    async def empty_commit(self) -> str:
        """A commit with no files and no parent."""
        return await self.git.commit(await self.git.text("mktree"))

    async def has(self, commit: str) -> bool:
        """Whether the project has a commit."""
        return bool(commit and await self.git.resolve(f"{commit}^{{commit}}"))

    async def refs_to_pass_on(self) -> dict[str, str]:
        """The refs that a worktree gets: all but the threads' branches."""
        if self._is_scratch:
            return {}
        refs = await list_refs(self.git, *_PASSED_ON)
        threads = f"refs/heads/{BRANCH_PREFIX}"
        return {name: value for name, value in refs.items() if not name.startswith(threads)}

    async def tips(self) -> list[str]:
        """Objects that the project has in full, with all that they reach."""
        return (await self.git.text("rev-parse", "--branches", "--remotes", "--tags")).split()

    # Branches

    async def tip_of(self, branch: str) -> str:
        """A branch's commit, or nothing if there is no such branch."""
        return await self.git.resolve(f"refs/heads/{branch}")

    async def move_branch(self, branch: str, commit: str, *, was: str) -> None:
        """Move a branch, or with no earlier commit make it. Fail if it is elsewhere by now."""
        await self.git.configured(_DURABLE).run("update-ref", f"refs/heads/{branch}", commit, was)

    async def is_checked_out(self, branch: str, *, beside: Path) -> bool:
        """Whether the checkout, or any worktree but this one, is on a branch."""
        listing = await self.git.fields("worktree", "list", "--porcelain", "-z")
        folder = None
        for line in listing:
            if line.startswith("worktree "):
                folder = Path(line.removeprefix("worktree "))
            elif line == f"branch refs/heads/{branch}" and folder != beside.resolve():
                return True
        return False

    async def drop_branch_if_empty(self, branch: str, *, counting_threads: bool) -> None:
        """Delete a branch, unless it has a commit that no other has, or is checked out.

        Other threads' branches may be rewritten at any time, so they count only if asked.
        """
        left_out = branch if counting_threads else f"{BRANCH_PREFIX}*"
        others = (f"--exclude={left_out}", "--branches", "--remotes", "--tags", "--ignore-missing")
        own = ("rev-list", "-1", f"refs/heads/{branch}", "--not", *others, "HEAD", "--")
        async with self._deleting:
            with suppress(GitError):
                if await self.tip_of(branch) and not await self.git.run(*own):
                    await self.git.run("branch", "--quiet", "-D", branch)

    # Objects

    async def receive(self, pack: IO[bytes], commit: str) -> None:
        """Take the objects of a pack that a worktree made, and make sure that a commit is whole."""
        unpacking = ("unpack-objects", "-q", "--strict")
        await self.git.configured(_DURABLE).run(*unpacking, given=pack, seconds=CHECKOUT_SECONDS)
        await self.git.run("rev-list", "--objects", "--quiet", commit, "--not", "--all")

    async def lfs_objects_in(self, commit: str) -> set[str]:
        """The Git LFS objects that a commit brings, by their hashes."""
        listing = ("rev-list", "--objects", "--no-object-names", "--filter=blob:limit=1024")
        small = await self.git.run(*listing, "--filter=object:type=blob", commit, "--not", "--all")
        contents = await self.git.run("cat-file", "--batch", given=small)
        return {each.decode() for each in LFS_POINTER.findall(contents)}

    # Entries among the project's linked worktrees

    async def entry_of(self, tree: Path) -> Path:
        """The folder in which git keeps what it knows of a linked worktree."""
        return (await self.repository()).common / "worktrees" / tree.name

    async def register(self, tree: Path, branch: str) -> None:
        """List a worktree as a linked one, so that git won't delete or check out its branch."""
        entry = await self.entry_of(tree)
        # Such a repository keeps an entry's `HEAD` in a form that only git can write.
        if not (entry.parents[1] / "reftable").exists():
            await self.git.do(partial(_write_entry, entry, tree.resolve(), branch))

    async def unregister(self, tree: Path, *, sparing: Collection[str] = ()) -> None:
        """Delete a worktree's entry, or all in it but the spared files."""
        await self.git.do(partial(_clear_entry, await self.entry_of(tree), sparing))


def _write_entry(entry: Path, tree: Path, branch: str) -> None:
    entry.mkdir(parents=True, exist_ok=True)
    write_whole(entry / "commondir", "../..\n")
    write_whole(entry / "HEAD", f"ref: refs/heads/{branch}\n")
    # Last, as git takes no notice of an entry without it.
    write_whole(entry / "gitdir", f"{os.fspath(tree / '.git')}\n")


def _clear_entry(entry: Path, sparing: Collection[str]) -> None:
    if not sparing:
        (entry / "gitdir").unlink(missing_ok=True)
        shutil.rmtree(entry, ignore_errors=True)
        return
    for each in entry.iterdir():
        if each.is_dir() and not each.is_symlink():
            shutil.rmtree(each)
        elif each.name not in sparing:
            each.unlink()
