"""Single files in a working folder, where the agent may have put a symlink at any moment."""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from kirocord.workspace.base import ForbiddenError, NoSuchFileError, WorkspaceError
from kirocord.workspace.git import Git, GitError, joined, top_of
from kirocord.workspace.layout import digest
from kirocord.workspace.secret_files import is_named_like_a_secret

MAX_FILE_BYTES = 10 << 20
ATTACHMENTS = Path(".kirocord", "attachments")


def attachments_of(conversation_key: str) -> Path:
    """Where a conversation's attachments are, from its working folder."""
    return ATTACHMENTS / digest(conversation_key)


def is_anothers_attachment(parts: Sequence[str], conversation_key: str) -> bool:
    """Whether a path leads to an attachment that is not this conversation's."""
    path = "/".join(["", *parts]).casefold()
    is_own = Path(*parts).parent == attachments_of(conversation_key)
    return f"/{ATTACHMENTS}/" in path and not is_own


async def read(
    git: Git, path: str, conversation_key: str, *, for_an_owner: bool, even_if_ignored: bool = False
) -> bytes:
    """Read a regular file inside the folder, once symlinks are resolved. Never one of git's own."""
    root = git.folder.resolve()
    parts = locate(root, path)
    if is_anothers_attachment(parts, conversation_key):
        raise ForbiddenError("it was attached in another thread")
    if parts and not for_an_owner:
        if not even_if_ignored and await _is_ignored(git, root.joinpath(*parts)):
            raise ForbiddenError("git ignores it, so it is for owners only")
        if await uncommitted_secrets(git, ["/".join(parts)]):
            raise ForbiddenError("it is named like a secret, so it is for owners only")
    return await git.do(partial(_read, root, parts))


async def uncommitted_secrets(git: Git, paths: Iterable[str]) -> set[str]:
    """Those of these files that are named like secrets, and are not as `HEAD` has them."""
    secrets = set(filter(is_named_like_a_secret, paths))
    if not (secrets and git.is_in_a_repository()):
        return secrets
    where = ("--", *(f":(literal){each}" for each in secrets))
    with suppress(GitError):
        tracked = await git.fields("ls-files", "-z", "-v", *where)
        changed = await git.fields("diff", "-z", "--name-only", "--relative", "HEAD", *where)
        return secrets - ({line[2:] for line in tracked if line[0] == "H"} - set(changed))
    return secrets


def locate(root: Path, path: str) -> tuple[str, ...]:
    """The steps from the root to where a path really leads, or `ForbiddenError`."""
    try:
        parts = (root / path).resolve().relative_to(root).parts
    except (ValueError, RuntimeError):
        raise ForbiddenError("it is outside the working folder") from None
    if ".git" in map(str.casefold, parts):
        raise ForbiddenError("it is git's own")
    return parts


@contextmanager
def open_folder(root: Path, parts: Sequence[str], *, create: bool = False) -> Iterator[int]:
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


def open_file(folder: int, name: str) -> BinaryIO:
    """Open a regular file for reading. A symlink is not followed, and a pipe not waited for."""
    handle = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(handle).st_mode):
        os.close(handle)
        raise WorkspaceError("it is no regular file")
    return os.fdopen(handle, "rb")


def new_file(folder: int, name: str) -> BinaryIO:
    """Open a new file for writing, in place of any file or symlink of that name."""
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)
    handle = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
    return os.fdopen(handle, "wb")


def write_whole(file: Path, text: str) -> None:
    """Write one of the bot's own notes, so that a kill leaves the old one or the new one."""
    draft = file.with_name(f"{file.name}.draft")
    draft.write_text(text, errors="surrogateescape")
    draft.replace(file)


async def _is_ignored(git: Git, file: Path) -> bool:
    # From the nearest folder that exists, as that may belong to a submodule.
    nearest = next(each for each in file.parents if each.is_dir())
    if not (top := top_of(nearest)):
        return False
    name = joined([f"./{file.relative_to(nearest)}"])
    if await git.within(nearest).run("check-ignore", "-z", "--stdin", given=name, accept=(0, 1)):
        return True
    # A repository of its own can stand in a folder that the project's ignores.
    return git.folder.resolve() in top.parents and await _is_ignored(git, top)


def _read(root: Path, parts: Sequence[str]) -> bytes:
    try:
        with (
            open_folder(root, parts[:-1]) as folder,
            open_file(folder, parts[-1] if parts else ".") as file,
        ):
            data = file.read(MAX_FILE_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        raise NoSuchFileError("there is no such file") from None
    except OSError as error:
        raise WorkspaceError(f"it can't be read: {error.strerror}") from error
    if len(data) > MAX_FILE_BYTES:
        raise WorkspaceError("it is too large: over 10 MiB")
    return data
