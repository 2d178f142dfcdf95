"""The git folder that holds one working folder's checkpoints, and decides how long they stay."""

import asyncio
import json
import os
import time
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from kirocord.locks import try_lock
from kirocord.workspace.base import WorkspaceError
from kirocord.workspace.checkpoints.checkpoint import Checkpoint, CheckpointNotes
from kirocord.workspace.files import write_whole
from kirocord.workspace.git import CHECKOUT_SECONDS, SECONDS, Git, GitError, joined, lines
from kirocord.workspace.layout import digest
from kirocord.workspace.removal import remove_folder
from kirocord.workspace.sandbox import Rights

# Git streams a larger file, and never holds it in memory. Its lines are not counted.
LARGE_FILE_BYTES = 2 << 20

# A worktree's pins: the files that it had last, and those that a fork began with.
LATEST = "latest"
BASE = "base"
# The files that a check began with, until what it wrote has been put back.
BEFORE_CHECK = "before-check"

SCRATCH_INDEX = "scratch-index"
# The steps of a rewrite that is under way.
JOURNAL = "journal"

_LOCK_POLL_SECONDS = 0.05
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding !diff !merge\n"
_CONFIG = f"""\
[core]
repositoryFormatVersion = 1
protectNTFS = false
quotePath = false
bigFileThreshold = {LARGE_FILE_BYTES}
packedGitWindowSize = 16m
packedGitLimit = 64m
compression = 1
[extensions]
objectFormat = {{object_format}}
[merge]
directoryRenames = false
"""


class MissingCheckpointError(WorkspaceError):
    """A checkpoint's objects are gone."""

    def __init__(self, *_details: str) -> None:
        super().__init__(
            "a checkpoint has expired, or the project has lost the commit that it began from"
        )


def index_entry(path: str, entry: str) -> str:
    """A line for `git update-index --index-info`. An entry is a mode and a blob."""
    return f"{entry}\t{path}"


@dataclass(frozen=True)
class CheckpointStore:
    """A git folder for checkpoints, which borrows commits' objects from its `lenders`.

    It has no attributes or settings that would convert a file or run a program. A checkpoint stays
    while a conversation *holds* it, which expires, or while it has a *pin*, which doesn't.
    """

    home: Path
    runner: Git
    lenders: tuple[Path, ...] = ()

    @property
    def objects(self) -> Path:
        return self.home / "objects"

    @property
    def git(self) -> Git:
        """Git on the store, with no index and no files."""
        return self.git_with("no-index", self.home)

    def git_with(self, index: str, folder: Path) -> Git:
        """Git on the named index, for the files in a folder."""
        quoted = (json.dumps(str(each), ensure_ascii=False) for each in self.lenders)
        return self.runner.allowed(Rights((self.home,))).within(
            folder,
            GIT_DIR=self.home,
            GIT_WORK_TREE=folder,
            GIT_INDEX_FILE=self.home / index,
            GIT_ALTERNATE_OBJECT_DIRECTORIES=":".join(quoted),
            GIT_CONFIG_GLOBAL=os.devnull,
            GIT_CONFIG_NOSYSTEM="1",
            GIT_OPTIONAL_LOCKS="1",
        )

    def borrowing_from(self, other: "CheckpointStore") -> "CheckpointStore":
        """The same, able to read another folder's checkpoints too."""
        runner = self.runner.allowed(other.runner.rights | Rights(readable=(other.objects,)))
        return CheckpointStore(self.home, runner, (*self.lenders, other.objects, *other.lenders))

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        """Keep other processes out. A console may work in the same folder as a running bot."""
        self.home.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.home.mkdir(exist_ok=True)
        deadline = time.monotonic() + SECONDS
        while not (lock := try_lock(self.home / "lock")):
            if time.monotonic() > deadline:
                raise WorkspaceError("another kirocord is busy with this folder's checkpoints")
            await asyncio.sleep(_LOCK_POLL_SECONDS)
        with lock:
            for stale in self.home.glob("*index.lock"):
                stale.unlink()
            yield

    def create(self, object_format: str) -> None:
        """Write the git folder, or its settings anew."""
        for folder in ("objects/pack", "refs", "info", "pins"):
            (self.home / folder).mkdir(parents=True, exist_ok=True)
        write_whole(self.home / "config", _CONFIG.format(object_format=object_format))
        write_whole(self.home / "info/attributes", _ATTRIBUTES)
        write_whole(self.home / "HEAD", "ref: refs/heads/unborn\n")

    def forget_index(self) -> None:
        """Have the next checkpoint start afresh, from the working folder's own index."""
        for name in ("memo", "index"):
            (self.home / name).unlink(missing_ok=True)

    def forget_work_in_progress(self) -> None:
        """Forget the index and any half-done rewrite, as the files that they were of are gone."""
        self.forget_index()
        (self.home / JOURNAL).unlink(missing_ok=True)
        self.unpin(BEFORE_CHECK)

    # Objects

    async def notes(self, checkpoint: Checkpoint) -> CheckpointNotes:
        """Read a checkpoint's notes."""
        try:
            return CheckpointNotes.parse(await self.git.run("cat-file", "blob", checkpoint.notes))
        except GitError as error:
            raise MissingCheckpointError from error

    async def edited(self, tree: str, entries: Mapping[str, str]) -> str:
        """The same tree with these entries by path. An empty one removes its file."""
        if not entries:
            return tree
        nothing = f"0 {'0' * len(tree)}"
        edits = joined(index_entry(path, each or nothing) for path, each in entries.items())
        (self.home / SCRATCH_INDEX).unlink(missing_ok=True)
        git = self.git_with(SCRATCH_INDEX, self.home)
        await git.run("read-tree", tree)
        await git.run("update-index", "-z", "--replace", "--index-info", given=edits)
        return await git.text("write-tree", "--missing-ok")

    async def secure(self, checkpoint: Checkpoint, commit: str) -> None:
        """Copy all of a checkpoint that a commit doesn't have.

        Git writes no object that a lender has already, though it may be one that `git gc` prunes.
        """
        spared = [f"^{commit}^{{tree}}"] if commit else []
        await self.copy(
            await _list_objects(self.git, [checkpoint.files, checkpoint.notes, *spared])
        )

    async def secure_trees(self, checkpoint: Checkpoint) -> None:
        """Copy all of a checkpoint's folders, so that it can be listed without its commit."""
        await self.copy(await _list_objects(self.git, [checkpoint.files], "--filter=blob:none"))

    async def copy(self, objects: Collection[str]) -> None:
        """Copy these objects from the lenders, unless the store has them."""
        unsure = [each for each in objects if not (self.objects / each[:2] / each[2:]).exists()]
        present = await self._git_alone.sizes(unsure)
        if borrowed := [each for each in unsure if each not in present]:
            await self._pack(borrowed)

    # What stays

    def is_held(self, checkpoint: Checkpoint, conversation_key: str) -> bool:
        """Whether a conversation holds a checkpoint."""
        return (self._holds_of(conversation_key) / str(checkpoint)).exists()

    def hold(self, checkpoint: Checkpoint, conversation_key: str) -> None:
        """Keep a checkpoint for a conversation, from now on."""
        self._holds_of(conversation_key).mkdir(parents=True, exist_ok=True)
        (self._holds_of(conversation_key) / str(checkpoint)).touch()

    def renew(self, checkpoint: Checkpoint) -> None:
        """Start a checkpoint's time anew, for whoever holds it."""
        for hold in self.home.glob(f"holds/*/{checkpoint}"):
            hold.touch()

    def pin(self, name: str, checkpoint: Checkpoint) -> None:
        """Keep a checkpoint until another gets this name."""
        write_whole(self.home / "pins" / name, str(checkpoint))

    def unpin(self, name: str) -> None:
        """Give a name up."""
        (self.home / "pins" / name).unlink(missing_ok=True)

    def pinned(self, name: str) -> Checkpoint | None:
        """The checkpoint that has this name."""
        pin = self.home / "pins" / name
        if pin.exists():
            return Checkpoint.parse(pin.read_text())
        return None

    def note_for(self, conversation_key: str, name: str) -> Path:
        """A file for a note of one conversation's, which goes with that conversation."""
        self._notes_of(conversation_key).mkdir(parents=True, exist_ok=True)
        return self._notes_of(conversation_key) / name

    async def release(self, conversation_key: str) -> None:
        """Drop a conversation's checkpoints, and free their disk."""
        await remove_folder(self._notes_of(conversation_key))
        if self._holds_of(conversation_key).exists():
            await remove_folder(self._holds_of(conversation_key))
            await self.compact()

    async def expire(self, oldest: float) -> None:
        """Drop the checkpoints that were last held before this time, and free their disk."""
        expired = [each for each in self.home.glob("holds/*/*") if each.stat().st_mtime < oldest]
        for hold in expired:
            hold.unlink()
        if expired or (self.home / "compacting").exists():
            await self.compact()

    async def compact(self) -> None:
        """Put the objects that stay into one pack, which git syncs to disk. Delete the others."""
        (self.home / "compacting").touch()
        self.forget_index()
        names = [each.name for each in self.home.glob("holds/*/*")]
        names += [each.read_text() for each in self.home.glob("pins/*") if not each.suffix]
        staying = [Checkpoint.parse(name) for name in names]
        roots = [part for each in staying for part in (each.files, each.notes)]
        own = await _list_objects(self._git_alone, roots, "--ignore-missing", "--missing=allow-any")
        pack = ""
        if own:
            pack = await self._pack(own)
        for file in self.objects.glob("pack/*"):
            if not (pack and pack in file.name):
                file.unlink()
        for folder in self.objects.glob("??"):
            await remove_folder(folder)
        (self.home / "compacting").unlink()

    @property
    def _git_alone(self) -> Git:
        """Git on the store's own objects."""
        return replace(self, lenders=()).git

    def _holds_of(self, conversation_key: str) -> Path:
        return self.home / "holds" / digest(conversation_key)

    def _notes_of(self, conversation_key: str) -> Path:
        return self.home / "notes" / digest(conversation_key)

    async def _pack(self, objects: Sequence[str]) -> str:
        packing = ("pack-objects", "--quiet", "--window=0", str(self.objects / "pack/pack"))
        name = await self.git.run(*packing, given=lines(objects), seconds=CHECKOUT_SECONDS)
        return name.decode().strip()


async def _list_objects(git: Git, revisions: Sequence[str], *options: str) -> list[str]:
    listing = ("rev-list", "--objects", "--no-object-names", *options, "--stdin")
    return (await git.text(*listing, given=lines(revisions))).split()
