"""Notices when a turn changes a shared folder's git hooks or settings.

They run with a person's rights whenever that person uses git there, and no checkpoint has them.
"""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

from kirocord.workspace.base import printable_name
from kirocord.workspace.files import write_whole

_WATCHED = ("config", "config.worktree", "commondir", "info/attributes", "hooks/*")
_MAX_BYTES = 1 << 20


def note(git_folder: Path, file: Path) -> None:
    """Write down how the hooks and settings are now."""
    write_whole(file, json.dumps(_fingerprints(git_folder)))


def changed_since(git_folder: Path, file: Path) -> list[str]:
    """The files that differ from the note, which is used up."""
    if not file.exists():
        return []
    changed = json.loads(file.read_text()).items() ^ _fingerprints(git_folder).items()
    file.unlink()
    return sorted({printable_name(f".git/{name}") for name, _ in changed})


def _fingerprints(git_folder: Path) -> dict[str, str]:
    submodules = (each.parent for each in git_folder.glob("modules/*/config"))
    found = {}
    for folder in (git_folder, *submodules):
        for pattern in _WATCHED:
            for file in folder.glob(pattern):
                if file.suffix != ".sample":
                    found[str(file.relative_to(git_folder))] = _fingerprint(file)
    return found


def _fingerprint(file: Path) -> str:
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as opened:
                content = hashlib.sha256(opened.read(_MAX_BYTES)).hexdigest()
            return f"{content} {file.stat().st_size} {os.access(file, os.X_OK)}"
    return ""
