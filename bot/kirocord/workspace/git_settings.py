"""Notices when a turn changes a shared folder's git hooks or settings.

They run with a person's rights whenever that person uses git there, and no checkpoint has them.
"""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kirocord.workspace.base import WorkspaceError, printable_name
from kirocord.workspace.files import write_whole
from kirocord.workspace.layout import Layout, digest

_WATCHED = ("config", "config.worktree", "commondir", "info/attributes", "hooks/*")
_MAX_BYTES = 1 << 20
_CHANGED = "changed"


@dataclass(frozen=True)
class GitSettingsWatch:
    """Watches one git folder for all the projects in it. Its notes are in a folder of their own."""

    git_folder: Path
    layout: Layout

    def start_turn(self, conversation_key: str) -> None:
        """Write down how the hooks and settings are now."""
        self._notes.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(self._note_of(conversation_key), json.dumps(_fingerprints(self.git_folder)))

    def finish_turn(self, conversation_key: str) -> list[str]:
        """The files that have changed since the turn's start."""
        note = self._note_of(conversation_key)
        changed = self._changed_since(note)
        if _has_settings(changed):
            (self._notes / _CHANGED).touch()
        note.unlink(missing_ok=True)
        return changed

    def check_trusted(self) -> None:
        """Raise `WorkspaceError` if a turn has changed the settings, which can name programs."""
        running = (self._changed_since(each) for each in self._notes.glob("*.json"))
        if (self._notes / _CHANGED).exists() or any(map(_has_settings, running)):
            raise WorkspaceError(
                "a turn in the shared folder has changed git's settings. An operator has to look "
                f"at {self.git_folder / 'config'}, and then delete {self._notes}"
            )

    @property
    def _notes(self) -> Path:
        return self.layout.checkpoints / f"git-settings-{digest(str(self.git_folder))}"

    def _note_of(self, conversation_key: str) -> Path:
        return self._notes / f"{digest(conversation_key)}.json"

    def _changed_since(self, note: Path) -> list[str]:
        try:
            noted = json.loads(note.read_text())
        except FileNotFoundError:
            return []
        changed = noted.items() ^ _fingerprints(self.git_folder).items()
        return sorted({printable_name(f".git/{name}") for name, _ in changed})


def _has_settings(changed: list[str]) -> bool:
    return any("/hooks/" not in each for each in changed)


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
