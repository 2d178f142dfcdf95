"""Files that git stores in another form than they have on disk, as with Git LFS and git-crypt.

While such a file is as it was committed, a checkpoint holds git's form of it, and copies nothing.
"""

import asyncio
import hashlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kirocord.workspace import files
from kirocord.workspace.checkpoints.store import SCRATCH_INDEX, CheckpointStore
from kirocord.workspace.git import CHECKOUT_SECONDS, Git, GitError, joined, split
from kirocord.workspace.removal import remove_folder
from kirocord.workspace.repository import Repository, stamp_of
from kirocord.workspace.sandbox import Rights

# Any other filter may drop content, as one that strips a notebook's output does. A checkout would
# not bring that back, so its files are copied, up to this size.
_LOSSLESS_FILTERS = ("lfs", "git-crypt")
_MAX_COPIED_BYTES = 16 << 20
_MAX_POINTER_BYTES = 1024
_MAX_PATHSPECS = 100


class Committed(NamedTuple):
    """A file that `HEAD` has behind a filter: its mode and blob, and the filter's name."""

    entry: str
    filter: str


class Sighting(NamedTuple):
    """How such a file was when it was last looked at."""

    stamp: str
    entry: str
    inode: int
    size: int
    is_as_committed: bool


def pathspecs(paths: Collection[str], repository: Repository) -> list[str]:
    """What has git look at these files. For very many, that is the whole working folder."""
    named = paths if len(paths) <= _MAX_PATHSPECS else [repository.prefix]
    return [f":(top,literal){each}" for each in named]


async def find_committed(real: Git, repository: Repository) -> dict[str, Committed]:
    """The working folder's files that are committed, and have a filter."""
    if not repository.head:
        return {}
    entries = {}
    for line in await real.fields("ls-tree", "-r", "-z", "--full-name", repository.head):
        about, _, path = line.partition("\t")
        mode, _kind, blob = about.split()
        if mode.startswith("100"):
            entries[path] = f"{mode} {blob}"
    at_top = real.within(repository.top)
    answers = await at_top.fields("check-attr", "-z", "--stdin", "filter", given=joined(entries))
    named = zip(answers[::3], answers[2::3], strict=True)
    return {
        path: Committed(entries[path], name)
        for path, name in named
        if name not in ("unspecified", "unset", "set")
    }


async def look_again(
    real: Git,
    repository: Repository,
    committed: Mapping[str, Committed],
    earlier: Mapping[str, Sighting],
) -> dict[str, Sighting]:
    """Find out which files are as committed. Git is asked only about those that have changed."""
    if not committed:
        return {}
    found = await asyncio.to_thread(_sight, repository.top, committed)
    unsure = []
    for path, now in found.items():
        if path in earlier and earlier[path]._replace(is_as_committed=False) == now:
            found[path] = earlier[path]
        elif committed[path].filter.startswith(_LOSSLESS_FILTERS) or now.size > _MAX_COPIED_BYTES:
            unsure.append(path)
    if unsure:
        unchanged = await _unchanged(real, repository, unsure)
        unfiltered = await real.do(partial(_unfiltered, repository, found, unchanged))
        for path in unchanged - unfiltered:
            found[path] = found[path]._replace(is_as_committed=True)
    return found


async def check_out(
    real: Git, repository: Repository, store: CheckpointStore, commit: str, paths: Collection[str]
) -> dict[str, str]:
    """Store these files as a checkout of a commit writes them. Return their entries by path."""
    if not paths:
        return {}
    # The filters are the repository's to name, so they get this folder and not the whole store.
    aside = store.home / "checkout"
    await remove_folder(aside)
    folder = aside / "files"
    folder.mkdir(parents=True)
    git = real.allowed(Rights((aside,))).without_hooks().configured({"core.splitIndex": "false"})
    git = git.within(
        folder, GIT_DIR=repository.own, GIT_WORK_TREE=folder, GIT_INDEX_FILE=aside / "index"
    )
    try:
        await git.run("read-tree", commit)
        checkout = ("checkout-index", "-z", "--stdin")
        await git.run(*checkout, given=joined(paths), seconds=CHECKOUT_SECONDS)
        (store.home / SCRATCH_INDEX).unlink(missing_ok=True)
        storing = store.git_with(SCRATCH_INDEX, folder)
        adding = ("update-index", "-z", "--add", "--stdin")
        await storing.run(*adding, given=joined(paths), seconds=CHECKOUT_SECONDS)
        stored = await storing.fields("ls-files", "-z", "--stage")
    finally:
        await remove_folder(aside)
    parts = (line.partition("\t") for line in stored)
    return {path: about.removesuffix(" 0") for about, _, path in parts}


def _sight(top: Path, committed: Mapping[str, Committed]) -> dict[str, Sighting]:
    found = {}
    for path, each in committed.items():
        with suppress(OSError):
            about = (top / path).lstat()
            stamp = stamp_of(top / path)
            found[path] = Sighting(stamp, each.entry, about.st_ino, about.st_size, False)
    return found


async def _unchanged(real: Git, repository: Repository, paths: Collection[str]) -> set[str]:
    """Those that git has looked at, and finds as they are in `HEAD`."""
    where = ("--", *pathspecs(paths, repository))
    asked = ("status", "--porcelain", "-z", "--no-renames", "-uno", "--ignore-submodules=all")
    try:
        changed = split(await real.run(*asked, *where, seconds=CHECKOUT_SECONDS))
        tagged = await real.fields("ls-files", "-z", "--full-name", "-v", *where)
    except GitError:
        return set()
    looked_at = {line[2:] for line in tagged if line.startswith("H ")}
    return looked_at.intersection(paths) - {line[3:] for line in changed}


def _unfiltered(
    repository: Repository, found: Mapping[str, Sighting], paths: Collection[str]
) -> set[str]:
    """Those that are on disk in git's own form, as an LFS file is that was never fetched."""
    same = set()
    for path in paths:
        if found[path].size <= _MAX_POINTER_BYTES:
            *parents, name = path.split("/")
            with (
                files.open_folder(repository.top, parents) as folder,
                files.open_file(folder, name) as file,
            ):
                data = file.read(_MAX_POINTER_BYTES)
            blob = hashlib.new(repository.object_format, b"blob %d\0%b" % (len(data), data))
            if found[path].entry.endswith(blob.hexdigest()):
                same.add(path)
    return same
