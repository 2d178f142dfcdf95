"""Confines an agent, and whatever the bot does in a folder that an agent can write."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from kirocord.concurrency import in_a_new_thread
from kirocord.workspace.base import WorkspaceError
from kirocord.workspace.layout import Layout
from kirocord.workspace.removal import remove_folder

if TYPE_CHECKING:
    from landlockpy import Ruleset

_MOVE = "That must stay hidden: move one of them, or set sandbox = false."
_T = TypeVar("_T")


@dataclass(frozen=True)
class Rights:
    """What a confined program may write, and what it may read although that is hidden."""

    writable: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()

    def __or__(self, other: "Rights") -> "Rights":
        return Rights((*self.writable, *other.writable), (*self.readable, *other.readable))


@dataclass(frozen=True)
class Cell:
    """What confines one program: its variables, and a call that confines the calling thread."""

    variables: Mapping[str, str] = field(default_factory=dict)
    enter: Callable[[], None] | None = None


@cache
def system_obstacle() -> str:
    """Why this system can't confine a process, found by trying. Empty if it can."""
    from kirocord.workspace import landlock

    try:
        with landlock.rules((), (), ()) as ruleset, ThreadPoolExecutor(1) as thread:
            thread.submit(landlock.enter, ruleset).result()
    except OSError as error:
        return (
            f"this system can't confine a process ({error.strerror}). That takes Linux 5.19 with "
            "Landlock on, and its system calls allowed. See to that, or set sandbox = false."
        )
    return ""


@dataclass(frozen=True)
class Sandbox:
    """Lets only those paths be written that each use names, and hides three kinds.

    The bot's `secrets` are out of everyone's reach. In the layout's private folders, each use has
    its own part. The user's `personal` paths are hidden unless a use names them.
    `instance_id` marks the temporary folders that a later start must clear.
    """

    secrets: Collection[Path]
    personal: Collection[Path]
    layout: Layout
    instance_id: str

    def obstacle(self, rights: Rights) -> str:
        """Why nothing with these rights could be confined. Empty if it could."""
        granted = _granted(rights.writable)
        for hidden in (*self.secrets, *self.layout.private):
            # Whoever can replace a symlink decides what the bot finds through it.
            for path in _places_of(hidden).intersection(granted):
                return f"the agent would write {path}, which holds {hidden}. {_MOVE}"
        for secret in self.secrets:
            real = _real(secret)
            for path in granted:
                if real in _above(path):
                    return f"the agent would write {path}, which lies in {secret}. {_MOVE}"
        return system_obstacle()

    def check(self, rights: Rights) -> None:
        """Raise `WorkspaceError` if there is an obstacle."""
        if obstacle := self.obstacle(rights):
            raise WorkspaceError(f"the sandbox can't be used, as {obstacle}")

    def is_private(self, path: Path) -> bool:
        """Whether a path lies among the conversations' own folders."""
        return any(_real(path).is_relative_to(_real(each)) for each in self.layout.private)

    def can_open(self, folder: Path, guarded: Collection[Path]) -> bool:
        """Whether a folder holds nothing that is hidden, and none of the guarded paths."""
        paths = (*self.secrets, *self.layout.private, *self.personal, *guarded)
        return all(_real(folder) not in _places_of(each) for each in paths)

    @asynccontextmanager
    async def cell(self, rights: Rights) -> AsyncIterator[Cell]:
        """Confine a program, with a temporary folder of its own for as long as it is needed."""
        from kirocord.workspace import landlock

        def checked_rules() -> "Ruleset":
            self.check(rights)
            return self._rules(rights | Rights((Path(scratch.name),)))

        scratch = self.layout.temporary_folder(self._prefix)
        try:
            with await asyncio.to_thread(checked_rules) as ruleset:
                yield Cell({"TMPDIR": scratch.name}, partial(landlock.enter, ruleset))
        finally:
            await asyncio.to_thread(scratch.cleanup)

    async def do(self, work: Callable[[], _T], rights: Rights) -> _T:
        """Do file work of the bot's own, in a thread that is confined and then ends."""
        from kirocord.workspace import landlock

        def confined() -> _T:
            with self._rules(rights) as ruleset:
                landlock.enter(ruleset)
            return work()

        return await in_a_new_thread(confined)

    async def sweep(self) -> None:
        """Remove the temporary folders that this instance's last run left."""
        for folder in self.layout.temporary.glob(f"{self._prefix}*"):
            await remove_folder(folder)

    @property
    def _prefix(self) -> str:
        return f"{self.instance_id[:6]}-"

    @cached_property
    def _personal_places(self) -> dict[Path, Path]:
        return {each: _real(each) for each in self.personal}

    def _rules(self, rights: Rights) -> "Ruleset":
        from kirocord.workspace import landlock

        secrets = {_real(each) for each in self.secrets}
        own = secrets | {_real(each) for each in self.layout.private}
        readable = {_real(each) for each in rights.readable}
        opened = readable.union(rights.readable)
        personal = {
            real
            for written, real in self._personal_places.items()
            if opened.isdisjoint((real, *_above(real), *_above(written)))
        }
        # A rule for a folder would open all that it holds.
        above_own = own.union(*map(_above, own))
        harmless = [each for each in readable - above_own if secrets.isdisjoint(_above(each))]
        return landlock.rules(_granted(rights.writable), harmless, own | personal)


def git_folders(top: Path | None) -> tuple[Path, ...]:
    """The git folder of a working tree. An agent may have written what leads there."""
    if not top or (own := top / ".git").is_symlink():
        return ()
    if own.is_dir():
        return (own,)
    # A git folder that lies elsewhere counts only if it links back.
    with suppress(OSError, ValueError):
        linked = linked_from(own)
        if linked.parent.name == "worktrees" and linked_from(linked / "gitdir") == own:
            return (linked.parents[1],)
        if submodule_folder(linked) == top:
            return (linked,)
    return ()


def linked_from(file: Path) -> Path:
    """Where one of git's link files, such as a submodule's `.git`, leads."""
    return _real(file.parent / _read(file).removeprefix("gitdir: ").strip())


def submodule_folder(git_folder: Path) -> Path | None:
    """The working tree that a submodule's git folder names."""
    named = re.search(r'(?m)^\s*worktree = "?(.+?)"?$', _read(git_folder / "config"))
    if named:
        return _real(git_folder / named[1])
    return None


def _read(file: Path) -> str:
    # Opening a pipe would wait for ever.
    if not file.is_file():
        raise FileNotFoundError(file)
    return os.fsdecode(file.read_bytes())


def _granted(writable: Collection[Path]) -> list[Path]:
    """Where the paths lead. One inside another is left out: the agent could make it a symlink."""
    real = {path: _real(path) for path in writable}

    targets = set(real.values())

    def is_inside_another(path: Path) -> bool:
        if real[path] == path:
            return not targets.isdisjoint(_above(path))
        above = (each for each in path.parents if ".." not in path.relative_to(each).parts)
        return any(_real(each) in targets for each in above)

    return [target for path, target in real.items() if not is_inside_another(path)]


def _places_of(path: Path) -> set[Path]:
    """The path, and each folder that a step on the way to it lies in."""
    steps = {path}
    if _real(path) != path:
        steps = {_real(each) for each in (path, *path.parents)}
    return steps.union(*map(_above, steps))


def _real(path: Path) -> Path:
    # `Path.resolve` raises for a loop of symlinks.
    real = _asked_of_linux(path) or os.path.realpath(path)
    return path if real == str(path) else Path(real)


def _asked_of_linux(path: Path) -> str:
    """Where a path that exists leads. Each run of git asks this often, and `realpath` is slow."""
    with suppress(OSError, AttributeError):
        handle = os.open(path, os.O_PATH)
        try:
            return os.readlink(f"/proc/self/fd/{handle}")  # noqa: PTH115
        finally:
            os.close(handle)
    return ""


@lru_cache(maxsize=1024)
def _above(path: Path) -> frozenset[Path]:
    """A path's parents. They are needed for each run of git, and pathlib is slow to make them."""
    return frozenset(path.parents)
