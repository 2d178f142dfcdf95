"""Has Linux's Landlock confine a thread, and all that it starts."""

import ctypes
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from landlockpy import AccessFS, AccessNet, Ruleset, Scope, abi_version

# Before this version, from Linux 5.19, no file could be moved to another folder.
_LEAST_ABI = 2
_LATER_PROTECTIONS = {
    3: "emptying a file that it may not write (Linux 6.2)",
    6: "sending signals to other processes, such as the bot (Linux 6.12)",
}
_ON_A_FILE = AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE
_IN_A_FOLDER = (
    _ON_A_FILE
    | AccessFS.REMOVE_DIR
    | AccessFS.REMOVE_FILE
    | AccessFS.MAKE_DIR
    | AccessFS.MAKE_REG
    | AccessFS.MAKE_SYM
    | AccessFS.MAKE_SOCK
    | AccessFS.MAKE_FIFO
    | AccessFS.MAKE_CHAR
    | AccessFS.MAKE_BLOCK
    | AccessFS.REFER
)
_DEVICES = ("null", "zero", "full", "tty", "ptmx", "pts")
_CAPABILITIES_VERSION = 0x20080522
_capset = getattr(ctypes.CDLL(None, use_errno=True), "capset", None)


def missing_protections() -> list[str]:
    """What this kernel's Landlock is too old to keep a process from."""
    return [what for version, what in _LATER_PROTECTIONS.items() if abi_version() < version]


def rules(
    writable: Collection[Path], readable: Collection[Path], hidden: Collection[Path]
) -> Ruleset:
    """Make the rules for these paths. All that is not hidden can be read too.

    Raise `OSError` if the system has no usable Landlock.
    """
    if abi_version() < _LEAST_ABI:
        raise OSError(0, "it has no Landlock, or too old a one")
    ruleset = Ruleset(handled_fs=_IN_A_FOLDER, handled_net=AccessNet.NONE, scoped=Scope.SIGNAL)
    # A path that is missing, or out of this user's reach, needs no rule.
    for path in (*_all_but(hidden), *map(str, readable)):
        with suppress(OSError):
            ruleset.allow_path(path, AccessFS.READ_FILE)
    for each in (*writable, *(Path("/dev", name) for name in _DEVICES)):
        with suppress(OSError):
            access = _IN_A_FOLDER if each.is_dir() else _ON_A_FILE
            ruleset.allow_path(each, access)
    return ruleset


def enter(ruleset: Ruleset) -> None:
    """Confine the calling thread for good."""
    ruleset.restrict()
    # With its capabilities, root could still read the bot's entries in /proc.
    header = (ctypes.c_uint32 * 2)(_CAPABILITIES_VERSION, 0)
    none = (ctypes.c_uint32 * 6)()
    if not _capset or _capset(header, none):
        raise OSError(ctypes.get_errno(), "capabilities can't be dropped")


def _all_but(hidden: Collection[Path]) -> Iterator[str]:
    """Landlock can only allow, so name each neighbour on the way to a hidden path."""
    ways, closed = _ways_to(frozenset(hidden))
    for folder in ways:
        with suppress(OSError), os.scandir(folder) as entries:
            # A rule for a symlink would open what it leads to.
            yield from (e.path for e in entries if not e.is_symlink() and e.path not in closed)


@lru_cache(maxsize=16)
def _ways_to(hidden: frozenset[Path]) -> tuple[set[Path], set[str]]:
    """The folders above the hidden paths, and the names of both."""
    outermost = [path for path in hidden if hidden.isdisjoint(path.parents)]
    ways = {parent for path in outermost for parent in path.parents}
    return ways, set(map(str, (*ways, *hidden)))
