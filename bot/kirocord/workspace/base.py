"""What a conversation asks of its working folder, wherever that is."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from kirocord_acp.errors import AgentError
from kirocord_acp.transports.base import Site

_FORK_PREFIX = "fork "
_NAMED_FILES = 5


class WorkspaceError(AgentError):
    """The agent's folder can't be used as asked. The text names the cause and the remedy."""


class ForbiddenError(WorkspaceError):
    """A path is not to be served."""


class NoSuchFileError(WorkspaceError):
    """A path leads to nothing."""


class NoRepositoryError(WorkspaceError):
    """The folder is in no git repository."""


class ConflictError(WorkspaceError):
    """Nothing was changed. The text says why, to follow "cannot undo: " or "cannot keep: "."""


class UnavailableError(WorkspaceError):
    """The server does no such file work."""


@dataclass(frozen=True, slots=True)
class Folder:
    """Where a conversation works."""

    path: str
    is_worktree: bool = False
    branch: str = ""
    was_restored: bool = False


@dataclass(frozen=True, slots=True)
class Change:
    """What became of one file: it was `added`, `edited`, `deleted` or `renamed`."""

    path: str
    added: int
    removed: int
    effect: str
    old_path: str = ""
    is_binary: bool = False


@dataclass(frozen=True, slots=True)
class Changes:
    """What differs between two checkpoints. `files` and `patch` may be cut; the sums never are."""

    files: tuple[Change, ...] = ()
    count: int = 0
    added: int = 0
    removed: int = 0
    patch: str = ""


@dataclass(frozen=True, slots=True)
class Merge:
    """Two checkpoints of the folder that a fork was merged into."""

    before: str
    after: str


def fork_site(project: str, name: str) -> Site:
    """A site that has a worktree of its own in any repository, whatever `isolation` says."""
    return Site(project, _FORK_PREFIX + name)


def is_fork(site: Site) -> bool:
    """Whether `fork_site` made this site."""
    return site.worktree.startswith(_FORK_PREFIX)


def printable_name(name: str) -> str:
    """A name from the file system as valid Unicode, with an escape for each stray byte."""
    return os.fsencode(name).decode(errors="backslashreplace")


def some_of(paths: Sequence[str]) -> str:
    """The first few paths, for an error's text."""
    named = ", ".join(map(printable_name, paths[:_NAMED_FILES]))
    further = len(paths) - _NAMED_FILES
    return f"{named} and {further} more" if further > 0 else named


class Workspace(Protocol):
    """The projects of one machine. Any call may raise `WorkspaceError`.

    A host serves these methods by name, so their names and parameters outlive a release.
    """

    async def prepare(self, site: Site, title: str | None = None) -> Folder:
        """Make sure that the folder is ready. A worktree is a spare until it is given a title."""

    async def describe(self, site: Site) -> Folder:
        """Say where the folder is, and which branch it has checked out."""

    async def remove(self, site: Site, *, with_branch: bool = False) -> bool:
        """Remove a worktree, unless it holds work that no branch keeps. Return whether it went.

        If asked, its branch goes too, unless that has a commit of its own.
        """

    async def remove_spare(self, site: Site) -> None:
        """Remove a worktree that no conversation has taken."""

    async def read(self, site: Site, path: str, *, with_ignored: bool) -> bytes:
        """A regular file inside the folder, up to 10 MiB."""

    async def complete(self, site: Site, typed: str, *, with_ignored: bool) -> list[str]:
        """Up to 25 paths that `read` would serve, best match first."""

    async def save(self, site: Site, name: str, data: bytes) -> str:
        """Store an attachment where git ignores it. Return its path from the working folder."""

    async def checkpoint(self, site: Site, owner: str) -> str:
        """Store the folder's files for a conversation. An unchanged folder gives the same id."""

    async def changes(self, site: Site, before: str, after: str, *, with_patch: bool) -> Changes:
        """What differs between two checkpoints. With no `after`, the files as they are now."""

    async def undo(self, site: Site, before: str, after: str) -> Changes:
        """Take back all the changes between two checkpoints, or raise `ConflictError`.

        Return those changes. It is safe to repeat.
        """

    async def fork(self, site: Site, fork: Site, owner: str, title: str) -> str:
        """Make a fork's worktree, with the files that `site` has now. It is safe to repeat.

        Return the checkpoint that the fork begins with.
        """

    async def keep(self, site: Site, fork: Site, base: str, owner: str) -> Merge:
        """Merge what changed in a fork since `base` into `site`, or raise `ConflictError`.

        `undo` takes it back. Until then, repeating it returns the same merge.
        """

    async def discard(self, fork: Site, since: str) -> bool:
        """Remove a fork's worktree and branch if no file has changed since that checkpoint.

        Return whether it went.
        """

    async def forget(self, site: Site, owner: str) -> None:
        """Drop a conversation's checkpoints in a project."""

    async def expire(self, keep_seconds: float) -> None:
        """Drop older attachments, and the checkpoints of conversations that are long idle."""
