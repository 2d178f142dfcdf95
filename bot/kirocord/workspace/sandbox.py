"""Confines an agent, and whatever the bot does in a folder that an agent can write."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import TypeVar

from kirocord.workspace.base import WorkspaceError

_MOVE = "That must stay hidden: move one of them, or set sandbox = false."
_T = TypeVar("_T")


@dataclass(frozen=True)
class Cell:
    """What confines one program: its variables, and a call to make between fork and exec."""

    variables: Mapping[str, str] = field(default_factory=dict)
    enter: Callable[[], None] | None = None


@cache
def system_obstacle() -> str:
    """Why this system can't confine a process, found by trying. Empty if it can."""
    try:
        with ThreadPoolExecutor(1) as thread:
            thread.submit(_confined, lambda: None, (), ()).result()
    except OSError as error:
        return (
            f"this system can't confine a process ({error.strerror}). That takes Linux 6.12 with "
            "Landlock on, and its system calls allowed. See to that, or set sandbox = false."
        )
    return ""


@dataclass(frozen=True)
class Sandbox:
    """Lets only those paths be written that each use names, and hides two kinds.

    `secrets` are out of everyone's reach. In the `private` folders, each use has its own part.
    `owner` marks the temporary folders that a later start must clear.
    """

    secrets: Collection[Path]
    private: Collection[Path]
    owner: str

    def obstacle(self, writable: Collection[Path]) -> str:
        """Why nothing that writes these paths could be confined. Empty if it could."""
        granted = _granted(writable)
        for hidden in (*self.secrets, *self.private):
            # Whoever can replace a symlink decides what the bot finds through it.
            for path in _places_of(hidden).intersection(granted):
                return f"the agent would write {path}, which holds {hidden}. {_MOVE}"
        for path, secret in product(granted, self.secrets):
            if _real(secret) in path.parents:
                return f"the agent would write {path}, which lies in {secret}. {_MOVE}"
        return system_obstacle()

    def check(self, writable: Collection[Path]) -> None:
        """Raise `WorkspaceError` if there is an obstacle."""
        if obstacle := self.obstacle(writable):
            raise WorkspaceError(f"the sandbox can't be used, as {obstacle}")

    @asynccontextmanager
    async def cell(self, writable: Collection[Path]) -> AsyncIterator[Cell]:
        """Confine a program, with a temporary folder of its own for as long as it is needed."""
        from kirocord.workspace import landlock

        self.check(writable)
        scratch = Path(tempfile.mkdtemp(prefix=self._prefix))
        try:
            allowed = *_granted(writable), scratch
            with await asyncio.to_thread(landlock.rules, allowed, self._unreadable) as ruleset:
                yield Cell({"TMPDIR": str(scratch)}, partial(landlock.enter, ruleset))
        finally:
            await asyncio.to_thread(shutil.rmtree, scratch, ignore_errors=True)

    async def do(self, work: Callable[[], _T], writable: Collection[Path]) -> _T:
        """Do file work of the bot's own, in a thread that is confined and then ends."""
        thread = ThreadPoolExecutor(1)
        done = thread.submit(_confined, work, _granted(writable), self._unreadable)
        thread.shutdown(wait=False)
        return await asyncio.wrap_future(done)

    async def sweep(self) -> None:
        """Remove the temporary folders that this owner's last run left."""
        for folder in Path(tempfile.gettempdir()).glob(f"{self._prefix}*"):
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    @property
    def _prefix(self) -> str:
        return f"kirocord-{self.owner[:12]}-"

    @property
    def _unreadable(self) -> list[Path]:
        return [_real(each) for each in (*self.secrets, *self.private)]


def git_folders(top: Path | None) -> tuple[Path, ...]:
    """The git folder of a working tree. An agent may have written what leads there."""
    if not top or (own := top / ".git").is_symlink():
        return ()
    if own.is_dir():
        return (own,)
    # A linked worktree's repository counts only if it links back.
    with suppress(OSError, ValueError):
        entry = _linked_from(own)
        if entry.parent.name == "worktrees" and _linked_from(entry / "gitdir") == own:
            return (entry.parents[1],)
    return ()


def _linked_from(file: Path) -> Path:
    if not file.is_file():
        raise FileNotFoundError(file)
    return _real(file.parent / os.fsdecode(file.read_bytes()).removeprefix("gitdir: ").strip())


def _confined(work: Callable[[], _T], writable: Collection[Path], hidden: Collection[Path]) -> _T:
    from kirocord.workspace import landlock

    with landlock.rules(writable, hidden) as ruleset:
        landlock.enter(ruleset)
    return work()


def _granted(writable: Collection[Path]) -> list[Path]:
    """Where the paths lead. One inside another is left out: the agent could make it a symlink."""
    real = {path: _real(path) for path in writable}

    def is_inside_another(path: Path) -> bool:
        above = (each for each in path.parents if ".." not in path.relative_to(each).parts)
        return any(_real(each) in real.values() for each in above)

    return [target for path, target in real.items() if not is_inside_another(path)]


def _places_of(path: Path) -> set[Path]:
    """The path, and each folder that a step on the way to it lies in."""
    steps = {_real(each) for each in (path, *path.parents)}
    return steps.union(*(each.parents for each in steps))


def _real(path: Path) -> Path:
    # `Path.resolve` raises for a loop of symlinks.
    return Path(os.path.realpath(path))
