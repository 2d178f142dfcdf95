"""Starts a shadow's index from the working folder's own, which saves reading every file."""

import asyncio
import os
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from kirocord.workspace import files
from kirocord.workspace.checkpoints.checkpoint import is_covered
from kirocord.workspace.checkpoints.store import SCRATCH_INDEX, CheckpointStore
from kirocord.workspace.git import Git, GitError, joined
from kirocord.workspace.repository import Repository

_CONVERSIONS = ("filter", "ident", "working-tree-encoding")


async def seed_index(
    real: Git, repository: Repository, store: CheckpointStore, excluded: Collection[str]
) -> None:
    """Give the store an index with the entries that are sure to be their files' very bytes."""
    copy = store.home / SCRATCH_INDEX
    git = store.git_with(SCRATCH_INDEX, repository.top)
    # The real index may be missing, or split in two. Then every file is read.
    with suppress(OSError, GitError):
        await git.do(partial(_copy_index, repository.own, copy))
        if distrusted := await _distrusted(real, repository, git, excluded):
            removing = ("update-index", "-z", "--force-remove", "--stdin")
            await git.run(*removing, given=joined(distrusted))
        copy.replace(store.home / "index")


def sizes_on_disk(top: Path, paths: Iterable[str]) -> dict[str, int]:
    """The size of each of these files that is there."""
    sizes = {}
    for path in paths:
        with suppress(OSError):
            sizes[path] = os.lstat(f"{top}/{path}").st_size
    return sizes


def _copy_index(git_folder: Path, copy: Path) -> None:
    with files.open_folder(git_folder, ()) as folder, files.open_file(folder, "index") as index:
        with copy.open("wb") as target:
            shutil.copyfileobj(index, target)
        # Git tells from this time which entries were too young to be sure of.
        written = os.fstat(index.fileno()).st_mtime_ns
        os.utime(copy, ns=(written, written))


async def _distrusted(
    real: Git, repository: Repository, git: Git, excluded: Collection[str]
) -> list[str]:
    blobs = {}
    distrusted = []
    for line in await git.fields("ls-files", "-z", "--stage", "-v"):
        about, _, path = line.partition("\t")
        tag, mode, blob, _stage = about.split()
        is_wanted = path.startswith(repository.prefix) and not is_covered(path, excluded)
        if tag == "H" and mode != "160000" and is_wanted:
            blobs[path] = blob
        else:
            distrusted.append(path)
    at_top = real.within(repository.top)
    attributes, stored_sizes, real_sizes = await asyncio.gather(
        at_top.fields("check-attr", "-z", "--stdin", "--all", given=joined(blobs)),
        git.sizes(blobs.values()),
        asyncio.to_thread(sizes_on_disk, repository.top, blobs),
    )
    for path, name in zip(attributes[::3], attributes[1::3], strict=True):
        if name in _CONVERSIONS:
            distrusted.append(path)
    # Converted line endings show in the size.
    for path, blob in blobs.items():
        if blob not in stored_sizes or stored_sizes[blob] != real_sizes.get(path):
            distrusted.append(path)
    return distrusted
