"""Where the bot keeps its worktrees, checkpoints and caches."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_data_path


def digest(text: str) -> str:
    """A name that is safe as a path, a branch and a git argument, whatever it was made from."""
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]


@dataclass(frozen=True)
class Layout:
    """The bot's data folder, and its parts."""

    home: Path

    @classmethod
    def default(cls) -> "Layout":
        """Apart from the state on every system, so that no agent works beside the store."""
        return cls(user_data_path("kirocord-work"))

    @property
    def worktrees(self) -> Path:
        return self.home / "worktrees"

    @property
    def checkpoints(self) -> Path:
        return self.home / "checkpoints"

    @property
    def temporary(self) -> Path:
        return self.home / "tmp"

    @property
    def cache(self) -> Path:
        """What confined programs get in place of the user's cache folder."""
        return self.home / "cache"

    @property
    def scratch(self) -> Path:
        """The project that is used when no `working_dir` is set."""
        return self.home / "scratch"

    @property
    def host_id(self) -> Path:
        """The file with the random part of a host's id."""
        return self.home / "host-id"

    @property
    def private(self) -> tuple[Path, ...]:
        """The folders in which each conversation may see only its own part."""
        return self.worktrees, self.checkpoints, self.temporary

    def temporary_folder(self, prefix: str = "") -> TemporaryDirectory[str]:
        """Make a folder that no confined program can reach, unless it is given it."""
        self.temporary.mkdir(mode=0o700, parents=True, exist_ok=True)
        return TemporaryDirectory(dir=self.temporary, prefix=prefix, ignore_cleanup_errors=True)


def disk_use(folder: Path) -> int:
    """The bytes in all the files below a folder."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += Path(parent, name).lstat().st_size
    return total
