"""What one checkpoint is made of."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import asdict, astuple, dataclass, field
from pathlib import PurePosixPath

from kirocord.workspace.base import WorkspaceError

_ID = re.compile(r"([0-9a-f]{40,64})-([0-9a-f]{40,64})-([0-9a-f]{40,64}|)")
_VERSION = 2


@dataclass(frozen=True)
class Checkpoint:
    """A git tree of the files, a blob with their `CheckpointNotes`, and the commit at `HEAD`."""

    files: str
    notes: str
    head: str

    @classmethod
    def parse(cls, text: str) -> "Checkpoint":
        """Read an id. Nothing else gets as far as git's command line."""
        if not (match := _ID.fullmatch(text)):
            raise WorkspaceError("that is no checkpoint")
        return cls(*match.groups())

    @property
    def object_format(self) -> str:
        if len(self.files) == 40:
            return "sha1"
        return "sha256"

    def __str__(self) -> str:
        return "-".join(astuple(self))


@dataclass(frozen=True)
class CheckpointNotes:
    """What a tree can't say about the files. Paths start at the repository's top."""

    # What git ignored, each with its birth. A folder's path ends in a slash.
    ignored: Mapping[str, str] = field(default_factory=dict)
    # The files that the tree holds as they are committed, not as they are on disk, as with Git
    # LFS. Each has its entry in the tree, and its size on disk.
    filtered: Mapping[str, tuple[str, int]] = field(default_factory=dict)
    # Older files that were moved in from where no checkpoint had them, each with its birth.
    moved_in: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, blob: bytes) -> "CheckpointNotes":
        """Read a blob. One that schema 7 stored has only what git ignored."""
        stored = json.loads(blob)
        if stored.get("version") != _VERSION:
            return cls(ignored=stored)
        return cls(stored["ignored"], stored["filtered"], stored["moved_in"])

    def serialize(self) -> bytes:
        """The blob. The same notes always give the same one."""
        return json.dumps({"version": _VERSION, **asdict(self)}, sort_keys=True).encode()

    def size_if_filtered(self, path: str, entry: str) -> int | None:
        """A file's size on disk, if this entry holds it as it is committed."""
        noted_entry, size = self.filtered.get(path, (None, None))
        return size if noted_entry == entry else None


def lineage(path: str) -> list[str]:
    """A path and the folders above it, as git names them when it ignores them."""
    return [path, *(f"{parent}/" for parent in PurePosixPath(path).parents[:-1])]


def is_covered(path: str, by: Collection[str]) -> bool:
    """Whether a path, or a folder above it with a slash at its end, is among these."""
    return bool(by) and any(each in by for each in lineage(path))
