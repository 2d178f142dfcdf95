"""Tells when a file was made, which neither a move nor an edit changes."""

import ctypes
import os
import struct
from pathlib import Path
from typing import NamedTuple

# From statx(2). Python has no binding for it before 3.15.
_statx = getattr(ctypes.CDLL(None), "statx", None)
_AT_FDCWD = -100
_AT_SYMLINK_NOFOLLOW = 0x100
_STATX_BTIME = 0x800
_STATX_SIZE = 256
_BTIME_OFFSET = 80


class Birth(NamedTuple):
    """A file's inode, and when it was made. An inode alone is soon given to another file."""

    inode: int
    nanoseconds: int

    def __str__(self) -> str:
        return f"{self.inode}:{self.nanoseconds}"


def birth_of(path: Path) -> Birth | None:
    """A file's birth, or where the file system keeps none, its last edit. None for no file."""
    try:
        found = path.lstat()
    except OSError:
        return None
    if seconds := getattr(found, "st_birthtime", 0):
        return Birth(found.st_ino, int(seconds * 1e9))
    return Birth(found.st_ino, _birth_on_linux(path) or found.st_mtime_ns)


def _birth_on_linux(path: Path) -> int:
    answer = ctypes.create_string_buffer(_STATX_SIZE)
    asked = _AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME
    if not _statx or _statx(*asked, answer):
        return 0
    (known,) = struct.unpack_from("I", answer)
    seconds, nanoseconds = struct.unpack_from("qI", answer, _BTIME_OFFSET)
    if known & _STATX_BTIME:
        return int(seconds * 10**9 + nanoseconds)
    return 0
