"""The files that people hand to the agent, kept in its working folder where git ignores them."""

import hashlib
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from kirocord.workspace.base import WorkspaceError
from kirocord.workspace.files import new_file, open_folder

_FOLDER = Path(".kirocord", "attachments")
_IGNORE_FILE = ".gitignore"
# At up to four bytes each, this many characters fit any file system's limit.
_NAME_LENGTH = 56


def save(root: Path, name: str, data: bytes) -> str:
    """Write one, and return its path from the root. The same file always gets the same path."""
    plain = re.sub(r"[^\w.-]+", "_", re.split(r"[/\\]", name)[-1])
    fingerprint = hashlib.sha256(data).hexdigest()[:12]
    safe = f"{fingerprint}-{plain[-_NAME_LENGTH:] or 'file'}"
    try:
        with open_folder(root, _FOLDER.parts, create=True) as folder:
            for each, content in ((_IGNORE_FILE, b"*\n"), (safe, data)):
                with new_file(folder, each) as file:
                    file.write(content)
    except NotADirectoryError:
        raise WorkspaceError(f"a symlink or a file is in the way of {_FOLDER}. Remove it") from None
    except OSError as error:
        raise WorkspaceError(f"it can't be saved in {_FOLDER}: {error.strerror}") from error
    return str(_FOLDER / safe)


def expire(root: Path, keep_seconds: float) -> None:
    """Delete those that are older than this."""
    oldest = time.time() - keep_seconds
    with suppress(OSError), open_folder(root, _FOLDER.parts) as folder:
        for name in set(os.listdir(folder)) - {_IGNORE_FILE}:  # noqa: PTH208
            with suppress(OSError):
                if os.lstat(name, dir_fd=folder).st_mtime <= oldest:
                    os.unlink(name, dir_fd=folder)
