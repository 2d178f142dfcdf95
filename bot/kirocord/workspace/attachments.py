"""The files that people hand to the agent, kept in its working folder where git ignores them."""

import hashlib
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from kirocord.workspace.base import WorkspaceError
from kirocord.workspace.files import ATTACHMENTS, attachments_of, new_file, open_folder

_IGNORE_FILE = ".gitignore"
# At up to four bytes each, this many characters fit any file system's limit.
_NAME_LENGTH = 56


def save(root: Path, name: str, data: bytes, conversation_key: str) -> str:
    """Write one, and return its path from the root. The same file always gets the same path."""
    plain = re.sub(r"[^\w.-]+", "_", re.split(r"[/\\]", name)[-1])
    fingerprint = hashlib.sha256(data).hexdigest()[:12]
    path = attachments_of(conversation_key) / f"{fingerprint}-{plain[-_NAME_LENGTH:] or 'file'}"
    try:
        for each, content in ((ATTACHMENTS / _IGNORE_FILE, b"*\n"), (path, data)):
            with (
                open_folder(root, each.parent.parts, create=True) as folder,
                new_file(folder, each.name) as file,
            ):
                file.write(content)
    except NotADirectoryError:
        in_the_way = f"a symlink or a file is in the way of {ATTACHMENTS}. Remove it"
        raise WorkspaceError(in_the_way) from None
    except OSError as error:
        raise WorkspaceError(f"it can't be saved in {ATTACHMENTS}: {error.strerror}") from error
    return str(path)


def remove(root: Path, conversation_key: str) -> None:
    """Delete a conversation's, and the folders that held them if nothing else is in those."""
    with suppress(OSError), open_folder(root, ATTACHMENTS.parts) as folder:
        shutil.rmtree(attachments_of(conversation_key).name, dir_fd=folder)
        if os.listdir(folder) != [_IGNORE_FILE]:  # noqa: PTH208 - a descriptor
            return
        os.unlink(_IGNORE_FILE, dir_fd=folder)
        for each in (ATTACHMENTS, ATTACHMENTS.parent):
            with open_folder(root, each.parent.parts) as parent:
                os.rmdir(each.name, dir_fd=parent)


def expire(root: Path, oldest: float) -> None:
    """Delete those that were saved before this time."""
    with suppress(OSError), open_folder(root, ATTACHMENTS.parts) as top:
        for _, folders, names, folder in os.fwalk(topdown=False, dir_fd=top):
            for name in set(names) - {_IGNORE_FILE}:
                with suppress(OSError):
                    if os.lstat(name, dir_fd=folder).st_mtime <= oldest:
                        os.unlink(name, dir_fd=folder)
            for name in folders:
                with suppress(OSError):
                    os.rmdir(name, dir_fd=folder)
