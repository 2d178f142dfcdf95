"""A working folder's checkpoints, and what is done with them: diff, undo and merge."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import astuple, dataclass
from pathlib import Path, PurePosixPath

from filelock import AsyncFileLock, Timeout

from kirocord.workspace import diffs, files
from kirocord.workspace.base import Changes, ConflictError, Merge, WorkspaceError, some_of
from kirocord.workspace.diffs import Step
from kirocord.workspace.git import SECONDS, Git, GitError
from kirocord.workspace.repository import Repository, identity
from kirocord.workspace.rewriting import Rewriter
from kirocord.workspace.shadow import Shadow

_ID = re.compile(r"([0-9a-f]{40,64})-([0-9a-f]{40,64})-([0-9a-f]{40,64}|)")
# Checkpoints are no business of a `reference-transaction` hook.
_UPDATE_REFS = ("-c", "core.hooksPath=/dev/null", "update-ref", "--stdin")


@dataclass(frozen=True)
class Checkpoint:
    """A tree of the files, a blob that lists what git ignored then, and the commit at `HEAD`."""

    files: str
    ignored: str
    head: str

    @classmethod
    def parse(cls, text: str) -> "Checkpoint":
        """Read an id. Nothing else gets as far as git's command line."""
        if not (match := _ID.fullmatch(text)):
            raise WorkspaceError("that is no checkpoint")
        return cls(*match.groups())

    def __str__(self) -> str:
        return "-".join(astuple(self))


@dataclass(frozen=True)
class Holder:
    """Keeps one conversation's checkpoints from `git gc`. Its note's time is that of the last."""

    note: Path

    @property
    def _refs(self) -> str:
        return f"refs/kirocord/{self.note.name}"

    async def hold(self, git: Git, repository: Repository, *objects: str) -> None:
        """Give each a ref. As none is a commit, `git log --all` stays as it is."""
        self.note.parent.mkdir(exist_ok=True)
        self.note.touch()
        # Once git has packed a ref it has no file, and is only written again.
        if new := {each for each in objects if not identity(repository.common / self._refs / each)}:
            updates = "".join(f"update {self._refs}/{each} {each}\n" for each in new)
            await git.run(*_UPDATE_REFS, given=updates.encode())

    async def release(self, git: Git) -> None:
        """Delete the refs, and leave the objects to `git gc`."""
        if self.note.exists() and git.is_in_a_repository():
            deletions = await git.run("for-each-ref", "--format=delete %(refname)", self._refs)
            await git.run(*_UPDATE_REFS, given=deletions)
        self.note.unlink(missing_ok=True)


@asynccontextmanager
async def open_checkpoints(git: Git, home: Path) -> AsyncIterator["Checkpoints"]:
    """Take a folder's checkpoints for oneself, with any rewrite finished that a kill broke off."""
    repository = await Repository.of(git)
    home.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    home.mkdir(exist_ok=True)
    try:
        # A console may work in the same folder as a running bot.
        async with AsyncFileLock(home / "lock", timeout=SECONDS, run_in_executor=False):
            shadow = Shadow(git, repository, home)
            await Rewriter(shadow).finish()
            yield Checkpoints(shadow)
    except Timeout:
        raise WorkspaceError("another kirocord is busy with this folder's checkpoints") from None


class Checkpoints:
    """Those of one folder. Any folder of the same repository can read them."""

    def __init__(self, shadow: Shadow) -> None:
        self._shadow, self._rewriter = shadow, Rewriter(shadow)
        self._repository = shadow.repository
        self._merges_file = shadow.home / "merges"

    async def take(self, holder: Holder | None = None) -> Checkpoint:
        """Store the files as they are now. With no holder, that lasts until `git gc`."""
        try:
            return await self._take(holder)
        except GitError:
            # The shadow's index may name objects that `git gc` has pruned.
            self._shadow.reset()
            return await self._take(holder)

    async def changes(self, before: Checkpoint, after: Checkpoint, *, with_patch: bool) -> Changes:
        """What differs between two, apart from the files that either of them ignored."""
        old, new = await self._comparable(before, after)
        prefix = self._repository.prefix
        return await diffs.changes(self._shadow.git, old, new, prefix, with_patch=with_patch)

    async def undo(self, before: Checkpoint, after: Checkpoint) -> Changes:
        """Put back the files that differ between two, or raise `ConflictError`."""
        if before.head != after.head:
            raise ConflictError("the turn moved HEAD, as a commit or a checkout does")
        changes = await self.changes(before, after, with_patch=False)
        _, new = await self._comparable(before, after)
        steps = await diffs.steps(self._shadow.git, new, before.files)
        if moved := await asyncio.to_thread(self._moved, steps, await self._ignored(before)):
            raise ConflictError(
                f"it would delete {some_of(moved)}, which git ignored before a move"
            )
        undone = [str(before), str(after)]
        self._note({key: each for key, each in self._merges().items() if each[1:] != undone})
        await self._rewriter.apply(steps)
        return changes

    async def become(self, wanted: Checkpoint, sparing: Collection[str]) -> None:
        """Give a new worktree another folder's files, but delete none in the spared folders."""
        now = await self.take()
        steps = await diffs.steps(self._shadow.git, now.files, wanted.files)
        spared = tuple(f"{folder}/" for folder in sparing)
        await self._rewriter.apply([each for each in steps if not each.path.startswith(spared)])

    async def merge(self, base: Checkpoint, theirs: Checkpoint, holder: Holder) -> Merge:
        """Bring in what changed between two checkpoints of a fork, or raise `ConflictError`."""
        key, merges = f"{holder.note.name} {base.files} {theirs.files}", self._merges()
        if key in merges:
            merged, before, after = merges[key]
        else:
            ours = await self.take(holder)
            merged, before, after = await self._merged(base, ours, theirs), str(ours), ""
        if not after:
            self._note(merges | {key: [merged, before, after]})
            steps = await diffs.steps(self._shadow.git, Checkpoint.parse(before).files, merged)
            try:
                await self._rewriter.apply(steps)
            except WorkspaceError:
                self._note({other: each for other, each in merges.items() if other != key})
                raise
            after = str(await self.take(holder))
            self._note(merges | {key: [merged, before, after]})
        return Merge(before, after)

    async def _take(self, holder: Holder | None) -> Checkpoint:
        tree, ignored = await self._shadow.scan()
        if holder:
            await holder.hold(self._shadow.real, self._repository, tree, ignored)
        else:
            await self._shadow.git.run("rev-parse", f"{tree}^{{tree}}", f"{ignored}^{{blob}}")
        return Checkpoint(tree, ignored, self._repository.head)

    async def _ignored(self, checkpoint: Checkpoint) -> dict[str, str]:
        return dict(json.loads(await self._shadow.git.run("cat-file", "blob", checkpoint.ignored)))

    async def _comparable(self, before: Checkpoint, after: Checkpoint) -> tuple[str, str]:
        """Their trees, less the files that only seem to come or go because ignore rules changed."""
        if before.ignored == after.ignored:
            return before.files, after.files
        steps = await diffs.steps(self._shadow.git, before.files, after.files)
        was_ignored, is_ignored = await self._ignored(before), await self._ignored(after)
        hidden = [path for path, _, new in steps if not new and _covers(is_ignored, path)]
        shown = [path for path, old, _ in steps if not old and _covers(was_ignored, path)]
        without = self._shadow.without
        return await without(before.files, hidden), await without(after.files, shown)

    def _moved(self, steps: Sequence[Step], ignored: dict[str, str]) -> list[str]:
        """The files to be deleted that are ignored ones under a new name, in no checkpoint."""
        known = set(ignored.values()) - {""}
        top, prefix = self._repository.top, self._repository.prefix
        return [
            path.removeprefix(prefix)
            for path, _, new in steps
            if not new and any(identity(top / each) in known for each in _lineage(path))
        ]

    async def _merged(self, base: Checkpoint, ours: Checkpoint, theirs: Checkpoint) -> str:
        git = self._shadow.git
        old, new = await self._comparable(base, theirs)
        # Before git 2.40, `merge-tree` finds the base only by ancestry.
        ancestor = await git.commit(old)
        sides = [await git.commit(tree, ancestor) for tree in (ours.files, new)]
        how = ("--write-tree", "-z", "--name-only", "--no-messages")
        tree, *clashes = await git.fields("merge-tree", *how, *sides, accept=(0, 1))
        if clashes:
            # Where a file is in a folder's way, git names it after the side that it is from.
            names = {re.sub(r"~[0-9a-f]{40,64}$", "", each) for each in clashes}
            paths = sorted(name.removeprefix(self._repository.prefix) for name in names)
            raise ConflictError(f"the fork and the original have both changed {some_of(paths)}")
        return tree

    def _merges(self) -> dict[str, list[str]]:
        """Each merge that is not undone: its tree, and the checkpoints before and after it."""
        return json.loads(self._merges_file.read_text()) if self._merges_file.exists() else {}

    def _note(self, merges: dict[str, list[str]]) -> None:
        files.write_whole(self._merges_file, json.dumps(merges))


def _lineage(path: str) -> list[str]:
    """A path and the folders above it, as git names them when it ignores them."""
    return [path, *(f"{parent}/" for parent in PurePosixPath(path).parents[:-1])]


def _covers(ignored: Collection[str], path: str) -> bool:
    return any(each in ignored for each in _lineage(path))
