"""What a conversation asks of its working folder, wherever that is."""

from dataclasses import dataclass
from typing import Protocol

from kirocord_acp.errors import AgentError
from kirocord_acp.transports.base import Site


class WorkspaceError(AgentError):
    """The agent's folder can't be used as asked. The text names the cause and the remedy."""


class ForbiddenError(WorkspaceError):
    """A path is not to be served."""


class NoSuchFileError(WorkspaceError):
    """A path leads to nothing."""


@dataclass(frozen=True, slots=True)
class Folder:
    """Where a conversation works."""

    path: str
    is_worktree: bool = False
    branch: str = ""
    was_restored: bool = False


class Workspace(Protocol):
    """The projects of one machine. Any call may raise `WorkspaceError`.

    A host serves these methods by name, so their names and parameters outlive a release.
    """

    async def prepare(self, site: Site, title: str | None = None) -> Folder:
        """Make sure that the folder is ready. A worktree is a spare until it is given a title."""

    async def describe(self, site: Site) -> Folder:
        """Say where the folder is, and which branch it has checked out."""

    async def remove(self, site: Site) -> bool:
        """Remove a worktree, unless it holds work that no branch keeps. Return whether it went."""

    async def remove_spare(self, site: Site) -> None:
        """Remove a worktree that no conversation has taken."""

    async def read(self, site: Site, path: str, *, with_ignored: bool) -> bytes:
        """A regular file inside the folder, up to 10 MiB."""
