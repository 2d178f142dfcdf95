"""Takes files from one state to another: all of them, or none.

Each file is compared with what it should be, and replaced in one step. A journal holds the steps
until the last is done, so that whoever comes after a kill can finish them.
"""

import hashlib
import json
import os
import shutil
import stat
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath

from kirocord.workspace import files
from kirocord.workspace.base import ConflictError, WorkspaceError, some_of
from kirocord.workspace.checkpoints.diffs import Step
from kirocord.workspace.checkpoints.store import (
    JOURNAL,
    SCRATCH_INDEX,
    CheckpointStore,
    index_entry,
)
from kirocord.workspace.git import CHECKOUT_SECONDS, joined
from kirocord.workspace.removal import remove_folder
from kirocord.workspace.repository import Repository

_DRAFT = ".kirocord-draft"


def changed_since(paths: Sequence[str]) -> ConflictError:
    """The error for files that are not as a rewrite expects them."""
    verb = "has" if len(paths) == 1 else "have"
    return ConflictError(f"{some_of(paths)} {verb} changed since")


class Rewriter:
    """Rewrites the files of one working folder, with the contents that its store has."""

    def __init__(self, store: CheckpointStore, repository: Repository, root: Path) -> None:
        self._store = store
        self._root = root
        self._top = repository.top
        self._prefix = repository.prefix
        self._object_format = repository.object_format
        self._journal = store.home / JOURNAL
        self._staging = store.home / "staging"

    async def apply(self, steps: Sequence[Step]) -> None:
        """Take these steps, or raise `ConflictError`. One that is taken already is no conflict."""
        if clashes := await self._store.git.do(partial(self._clashes, steps)):
            raise changed_since(clashes)
        if steps:
            await self._carry_out(steps)

    async def states(self, paths: Collection[str]) -> dict[str, str]:
        """Each file's mode and blob as it is on disk. They are empty where there is no file."""
        return await self._store.git.do(lambda: {path: self._state(path) for path in paths})

    async def finish(self) -> None:
        """Finish what a kill broke off. A file that somebody has changed since stays as it is."""
        if self._journal.exists():
            steps = [Step(*each) for each in json.loads(self._journal.read_text())]
            try:
                await self._carry_out(steps)
            except WorkspaceError:
                # Steps that can't be taken must not stand in the way of every later checkpoint.
                self._journal.unlink(missing_ok=True)
                raise

    async def _carry_out(self, steps: Sequence[Step]) -> None:
        taken: list[Step] = []
        try:
            await self._write(steps, taken)
        except OSError as error:
            with suppress(OSError):
                await self._write([Step(path, new, old) for path, old, new in taken], [])
            self._journal.unlink(missing_ok=True)
            raise WorkspaceError(f"the files can't be written: {error.strerror}") from error

    async def _write(self, steps: Sequence[Step], taken: list[Step]) -> None:
        await self._stage(steps)
        files.write_whole(self._journal, json.dumps(steps))
        await self._store.git.do(partial(self._take, steps, taken), self._root)
        self._journal.unlink()
        await remove_folder(self._staging)

    async def _stage(self, steps: Sequence[Step]) -> None:
        """Have git write the new files aside, so that a missing one shows before any change."""
        await remove_folder(self._staging)
        self._staging.mkdir()
        (self._store.home / SCRATCH_INDEX).unlink(missing_ok=True)
        if entries := [index_entry(path, new) for path, _, new in steps if new]:
            git = self._store.git_with(SCRATCH_INDEX, self._staging)
            await git.run("update-index", "-z", "--index-info", given=joined(entries))
            await git.run("checkout-index", "--all", seconds=CHECKOUT_SECONDS)

    def _clashes(self, steps: Sequence[Step]) -> list[str]:
        deleted = {step.path for step in steps if not step.new}
        clashes = []
        for path, old, new in steps:
            state = self._state(path)
            if state not in (old, new):
                clashes.append(path)
            elif new and not state:
                clashes += self._obstacles(path, deleted)
        return sorted({path.removeprefix(self._prefix) for path in clashes})

    def _obstacles(self, path: str, deleted: Collection[str]) -> Iterator[str]:
        """What stands where a new file needs a folder, or lies in a folder that has its name."""
        for parent in map(str, reversed(PurePosixPath(path).parents[:-1])):
            if self._state(parent):
                if parent not in deleted:
                    yield parent
                return
        for inner in (self._top / path).rglob("*"):
            name = str(inner.relative_to(self._top))
            if (inner.is_symlink() or not inner.is_dir()) and name not in deleted:
                yield name

    def _state(self, path: str) -> str:
        """A file's mode and blob as git would give them. A folder is no file."""
        *parents, name = path.split("/")
        with (
            suppress(FileNotFoundError, NotADirectoryError),
            files.open_folder(self._top, parents) as folder,
        ):
            found = os.lstat(name, dir_fd=folder)
            blob = hashlib.new(self._object_format, b"blob %d\0" % found.st_size)
            if stat.S_ISLNK(found.st_mode):
                blob.update(os.readlink(os.fsencode(name), dir_fd=folder))
                return f"120000 {blob.hexdigest()}"
            if stat.S_ISREG(found.st_mode):
                with files.open_file(folder, name) as file:
                    while piece := file.read(1 << 20):
                        blob.update(piece)
                mode = "100755" if found.st_mode & stat.S_IXUSR else "100644"
                return f"{mode} {blob.hexdigest()}"
            if not stat.S_ISDIR(found.st_mode):
                return "special"
        return ""

    def _take(self, steps: Sequence[Step], taken: list[Step]) -> None:
        # Deletions come first, as they may make room.
        for step in sorted(steps, key=lambda step: bool(step.new)):
            if self._state(step.path) == step.old:
                if step.new:
                    self._put(step.path)
                else:
                    self._delete(step.path)
                taken.append(step)

    def _delete(self, path: str) -> None:
        *parents, name = path.split("/")
        with files.open_folder(self._top, parents) as folder:
            os.unlink(name, dir_fd=folder)
        # As in git, the folders go that this leaves empty.
        with suppress(OSError):
            while len(parents) > self._prefix.count("/"):
                emptied = parents.pop()
                with files.open_folder(self._top, parents) as folder:
                    os.rmdir(emptied, dir_fd=folder)

    def _put(self, path: str) -> None:
        *parents, name = path.split("/")
        staged = self._staging / path
        with files.open_folder(self._top, parents, create=True) as folder:
            try:
                _draft(staged, folder, name)
                with suppress(FileNotFoundError):
                    if stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
                        _remove_empty(folder, name)
                os.replace(_DRAFT, name, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(_DRAFT, dir_fd=folder)


def _draft(staged: Path, folder: int, name: str) -> None:
    """Copy a staged file next to the one that it will replace."""
    if staged.is_symlink():
        with suppress(FileNotFoundError):
            os.unlink(_DRAFT, dir_fd=folder)
        os.symlink(os.readlink(staged), _DRAFT, dir_fd=folder)  # noqa: PTH115
        return
    with staged.open("rb") as source, files.new_file(folder, _DRAFT) as draft:
        os.fchmod(draft.fileno(), _permissions(staged.stat().st_mode, folder, name))
        shutil.copyfileobj(source, draft)


def _permissions(wanted: int, folder: int, name: str) -> int:
    """Git knows only whether a file is executable, so a private file is to stay private."""
    with suppress(FileNotFoundError):
        present = os.lstat(name, dir_fd=folder).st_mode
        if stat.S_ISREG(present):
            if (present ^ wanted) & stat.S_IXUSR == 0:
                return present & 0o777
            executable = (present & 0o444) >> 2 if wanted & stat.S_IXUSR else 0
            return present & 0o666 | executable
    return wanted & 0o777


def _remove_empty(folder: int, name: str) -> None:
    """Remove a folder that holds nothing but folders."""
    for _, inner_names, _, inner in os.fwalk(name, topdown=False, dir_fd=folder):
        for each in inner_names:
            os.rmdir(each, dir_fd=inner)
    os.rmdir(name, dir_fd=folder)
