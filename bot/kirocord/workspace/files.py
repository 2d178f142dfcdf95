"""Single files in a working folder, where the agent may have put a symlink at any moment."""

import asyncio
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from kirocord.workspace.base import ForbiddenError, NoSuchFileError, WorkspaceError
from kirocord.workspace.git import Git

MAX_FILE_BYTES = 10 << 20


async def read(git: Git, path: str, *, with_ignored: bool) -> bytes:
    """A regular file inside the folder, once symlinks are resolved. Never one of git's own."""
    root = git.folder.resolve()
    try:
        parts = (root / path).resolve().relative_to(root).parts
    except (ValueError, RuntimeError):
        raise ForbiddenError("it is outside the working folder") from None
    if ".git" in map(str.casefold, parts):
        raise ForbiddenError("it is git's own")
    if parts and not with_ignored and await _is_ignored(git, root.joinpath(*parts)):
        raise ForbiddenError("git ignores it, so it is for owners only")
    return await asyncio.to_thread(_read, root, parts)


async def _is_ignored(git: Git, file: Path) -> bool:
    # From the nearest folder that exists, as that may belong to a submodule.
    nearest = next(each for each in file.parents if each.is_dir())
    if not await (there := git.within(nearest)).is_in_a_repository():
        return False
    name = os.fsencode(f"./{file.relative_to(nearest)}\0")
    if await there.run("check-ignore", "-z", "--stdin", given=name, accept=(0, 1)):
        return True
    # A repository of its own can stand in a folder that the project's ignores.
    top = Path(await there.text("rev-parse", "--show-toplevel"))
    return git.folder.resolve() in top.parents and await _is_ignored(git, top)


def _read(root: Path, parts: Sequence[str]) -> bytes:
    try:
        with _folder(root, parts[:-1]) as folder:
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            handle = os.open(parts[-1] if parts else ".", flags, dir_fd=folder)
    except (FileNotFoundError, NotADirectoryError):
        raise NoSuchFileError("there is no such file") from None
    except OSError as error:
        raise WorkspaceError(f"it can't be read: {error.strerror}") from error
    if not stat.S_ISREG(os.fstat(handle).st_mode):
        os.close(handle)
        raise WorkspaceError("it is no regular file")
    with os.fdopen(handle, "rb") as file:
        if len(data := file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
            raise WorkspaceError("it is too large: over 10 MiB")
    return data


@contextmanager
def _folder(root: Path, parts: Sequence[str], *, create: bool = False) -> Iterator[int]:
    """Open a folder below the root, step by step and through no symlink."""
    handle = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for part in parts:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(part, dir_fd=handle)
            inner = os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=handle)
            os.close(handle)
            handle = inner
        yield handle
    finally:
        os.close(handle)
