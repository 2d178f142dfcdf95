"""Finds the files that were moved into a checkpoint's sight, as out of an ignored folder.

Such a file is older than the last checkpoint, and is none that the index knows under any name.
"""

import asyncio
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from kirocord.workspace.checkpoints.filters import pathspecs
from kirocord.workspace.checkpoints.store import CheckpointStore
from kirocord.workspace.file_birth import Birth, birth_of
from kirocord.workspace.git import Git
from kirocord.workspace.repository import Repository

_CLOCK = "taken"
# An index keeps only the lower half of an inode.
_INODE_MASK = 0xFFFFFFFF


def start_clock(store: CheckpointStore) -> None:
    """Note that a checkpoint has been taken, by the clock that files get their times from."""
    (store.home / _CLOCK).touch()


def clock_start(store: CheckpointStore) -> int:
    """When the last checkpoint was taken, in nanoseconds."""
    clock = store.home / _CLOCK
    if clock.exists():
        return clock.stat().st_mtime_ns
    return 0


async def find_moved_in(
    earlier_index: Git,
    repository: Repository,
    written: Collection[str],
    since: int,
    other_inodes: Collection[int],
    found_before: Mapping[str, str],
) -> dict[str, str]:
    """Those of the written files that were moved in since a time, each with its birth."""
    older = await asyncio.to_thread(_born_before, repository.top, written, since)
    moved_before = set(found_before.values())
    moved_again = {path: birth for path, birth in older.items() if str(birth) in moved_before}
    unknown = _without(older, {each & _INODE_MASK for each in other_inodes})
    # Most were only written to, so the whole index is seldom read.
    if unknown:
        unknown = _without(unknown, await _inodes(earlier_index, pathspecs(unknown, repository)))
    if unknown:
        unknown = _without(unknown, await _inodes(earlier_index, ()))
    return {path: str(birth) for path, birth in (unknown | moved_again).items()}


async def _inodes(index: Git, where: Collection[str]) -> set[int]:
    entries = await index.run("ls-files", "--debug", "--", *where)
    return {int(each) for each in re.findall(rb"(?m)^  dev: \d+\tino: (\d+)$", entries)}


def _without(births: Mapping[str, Birth], inodes: Collection[int]) -> dict[str, Birth]:
    return {path: each for path, each in births.items() if each.inode & _INODE_MASK not in inodes}


def _born_before(top: Path, paths: Collection[str], time: int) -> dict[str, Birth]:
    births = {path: birth_of(top / path) for path in paths}
    return {path: birth for path, birth in births.items() if birth and birth.nanoseconds < time}
