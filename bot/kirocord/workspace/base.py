"""What a conversation asks of its working folder, wherever that is."""

import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Protocol

from kirocord.config.schema import ShipMode
from kirocord.workspace.shipments import BaseStatus, Shipment, ShipRequest
from kirocord_acp.errors import AgentError
from kirocord_acp.transports.base import Site

_FORK_PREFIX = "fork "
_COPY_PREFIX = "copy "
_MIGRATED_PREFIX = "migrated "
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
    """The files are in the way, and nothing was changed. The text follows "cannot undo: "."""


class UnavailableError(WorkspaceError):
    """The server does no such file work."""


class MergeConflictError(WorkspaceError):
    """A ship has met a conflict, which the agent can mend. The text names the files."""


class HostAwayError(WorkspaceError):
    """A request could not be sent to a host, so it has changed nothing."""


class OutcomeUnknownError(WorkspaceError):
    """A request went out and got no answer, so it may or may not have taken effect."""


@dataclass(frozen=True)
class Folder:
    """Where a conversation works."""

    path: str
    is_worktree: bool = False
    branch: str = ""
    is_in_a_repository: bool = False
    # A worktree is absent before its first turn, and after it has been removed.
    is_present: bool = True
    was_restored: bool = False
    # What went wrong in making it, though it can be used.
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Span:
    """Two checkpoints of one folder. With no `after`, it ends with the files as they are now."""

    before: str
    after: str = ""
    # The base's latest commit that it ends with, as `Changes` gave it. None: find that out now.
    pulled: str | None = None


@dataclass(frozen=True)
class Change:
    """What became of one file: it was `added`, `edited`, `deleted` or `renamed`."""

    path: str
    added: int
    removed: int
    effect: str
    old_path: str = ""
    is_binary: bool = False
    is_too_large: bool = False


@dataclass(frozen=True)
class Changes:
    """What differs between two checkpoints. `files` and `patch` may be cut; the sums never are."""

    files: tuple[Change, ...] = ()
    count: int = 0
    added: int = 0
    removed: int = 0
    patch: str = ""
    # Files and folders that git ignored and that were deleted. No checkpoint has them.
    lost: tuple[str, ...] = ()
    # The base's commit up to which changes were only pulled, and are left out.
    pulled: str = ""


@dataclass(frozen=True)
class Rewound:
    """What an `undo` or a `redo` did to the files. It counts no lines."""

    changes: Changes = Changes()
    # Files that git ignored before a turn moved them, and that were left where they are.
    left: tuple[str, ...] = ()


@dataclass(frozen=True)
class KeepRequest:
    """Which of a fork's work is to be merged. Asking again with the same `key` repeats nothing."""

    key: str
    fork: Site
    # The fork's checkpoints from when it began, and from the last keep that still stands.
    base: str
    last_kept: str = ""


@dataclass(frozen=True)
class Merge:
    """The checkpoints around a keep, and the fork's checkpoint that was merged."""

    span: Span
    kept: str


class CheckOutcome(StrEnum):
    """How a check that ran to its end came out."""

    PASSED = auto()
    FAILED = auto()
    TIMED_OUT = auto()


@dataclass(frozen=True)
class CheckResult:
    """What a check made of some files. `files` is empty outside a repository."""

    outcome: CheckOutcome
    files: str
    # The end of what it printed.
    output: str
    seconds: float

    @property
    def has_passed(self) -> bool:
        return self.outcome is CheckOutcome.PASSED


@dataclass(frozen=True)
class ShipResult:
    """What went, if anything did, and the last check that ran for it. A failed one stops it."""

    shipment: Shipment | None = None
    check: CheckResult | None = None


@dataclass(frozen=True)
class FileLink:
    """A path that an answer links to, or embeds as a picture."""

    path: str
    is_embedded: bool


def head_of(checkpoint: str) -> str:
    """The commit that was checked out when a checkpoint was taken."""
    return checkpoint.rpartition("-")[2]


def files_of(checkpoint: str) -> str:
    """The part of a checkpoint's id that is the same for the same files, in any folder."""
    return checkpoint.partition("-")[0]


def copy_site(project: str) -> Site:
    """A site with an empty worktree, which `fill_copy` fills, and which goes with its agent."""
    return Site(project, _COPY_PREFIX + uuid.uuid4().hex)


def is_copy(site: Site) -> bool:
    """Whether `copy_site` made this site."""
    return site.worktree.startswith(_COPY_PREFIX)


def fork_site(project: str, name: str) -> Site:
    """A site that has a worktree of its own in any repository, whatever `isolation` says."""
    return Site(project, _FORK_PREFIX + name)


def is_fork(site: Site) -> bool:
    """Whether `fork_site` made this site."""
    return site.worktree.startswith(_FORK_PREFIX)


def migrated_name(site: Site) -> str:
    """The name of a worktree that a conversation may or may not have had, else nothing.

    The store's migration marks the names for which only the disk can tell.
    """
    is_marked = site.worktree.startswith(_MIGRATED_PREFIX)
    if is_marked:
        return site.worktree.removeprefix(_MIGRATED_PREFIX)
    return ""


def printable_name(name: str) -> str:
    """A name from the file system as valid Unicode, with an escape for each stray byte."""
    return os.fsencode(name).decode(errors="backslashreplace")


def some_of(paths: Sequence[str]) -> str:
    """The first few paths, for an error's text."""
    named = ", ".join(map(printable_name, paths[:_NAMED_FILES]))
    further = len(paths) - _NAMED_FILES
    if further > 0:
        return f"{named} and {further} more"
    return named


class Workspace(Protocol):
    """The projects of one machine. Any call may raise `WorkspaceError`.

    A host serves these methods by name. `conversation_key` names the conversation that asks.
    A call that needs a worktree which has been removed restores it, unless it says otherwise.
    """

    async def prepare(self, site: Site, title: str | None = None) -> Folder:
        """Make sure that the folder is ready. A worktree is a spare until it is given a title."""

    async def describe(self, site: Site) -> Folder:
        """Say where the folder is, and which branch it has checked out. Restore nothing."""

    async def restore(self, site: Site) -> None:
        """Bring a worktree back if it has been removed."""

    async def forget(self, site: Site, conversation_key: str) -> None:
        """Drop a deleted conversation's checkpoints, and its worktree if that holds no work."""

    async def read(
        self, site: Site, path: str, conversation_key: str, *, for_an_owner: bool
    ) -> bytes:
        """A regular file inside the folder, up to 10 MiB."""

    async def read_linked(
        self, site: Site, links: Sequence[FileLink], conversation_key: str
    ) -> dict[str, bytes]:
        """The files that go with the answer of a conversation's last turn, by path."""

    async def complete(
        self, site: Site, typed: str, conversation_key: str, *, for_an_owner: bool
    ) -> list[str]:
        """Up to 25 paths that `read` would serve, best match first. Restore nothing."""

    async def save(self, site: Site, name: str, data: bytes, conversation_key: str) -> str:
        """Store an attachment where git ignores it. Return its path from the working folder."""

    async def holds(self, site: Site, paths: Sequence[str]) -> bool:
        """Whether all these paths lead into the folder, and none into `.git`."""

    async def start_turn(self, site: Site, conversation_key: str) -> bool:
        """Stop the folder's check, and return whether there was one.

        Note a shared folder's git hooks and settings too, for `finish_turn` to compare.
        """

    async def finish_turn(self, site: Site, conversation_key: str) -> list[str]:
        """Copy a worktree's branch to the project. Return what people should be warned of."""

    async def checkpoint(self, site: Site, conversation_key: str) -> str:
        """Store the folder's files for a conversation. An unchanged folder gives the same id."""

    async def changes(
        self, site: Site, span: Span, *, with_patch: bool, only: Sequence[Span] | None = None
    ) -> Changes:
        """What changed in a span, if asked `only` in the files that other spans changed.

        Restore nothing.
        """

    async def rewind(self, site: Site, undo: Sequence[Span], redo: Sequence[Span] = ()) -> Rewound:
        """Take some spans' changes back and then make others' again, or raise `ConflictError`.

        It is safe to repeat.
        """

    async def fork(self, site: Site, snapshot: str, fork: Site, title: str) -> str:
        """Make a fork's worktree from one of a site's checkpoints. It is safe to repeat.

        Return the checkpoint that the fork begins with.
        """

    async def keep(self, site: Site, request: KeepRequest, conversation_key: str) -> Merge:
        """Merge a fork's work into a site, or raise `ConflictError`. `rewind` takes it back."""

    async def fill_copy(self, site: Site, snapshot: str, copy: Site) -> None:
        """Give a copy the files of one of a site's checkpoints."""

    async def start_check(self, site: Site) -> str:
        """Start the project's check, in place of any other. Return its id, or none if it has none.

        A turn, `rewind`, `keep` and `forget` stop it. No turn may be at work in the folder.
        """

    async def wait_for_check(self, site: Site, check_id: str) -> CheckResult | None:
        """Wait until a check has ended. One that was stopped has no result."""

    async def stop_check(self, site: Site) -> None:
        """Stop the folder's check, and in a worktree put back what it wrote."""

    async def base_status(self, site: Site) -> BaseStatus:
        """Say how the folder stands to the project's base. Fetch nothing, and restore nothing."""

    async def ship_mode(self, site: Site) -> ShipMode:
        """The project's `ship` key, as it is where the folder is."""

    async def ship(self, site: Site, request: ShipRequest) -> ShipResult:
        """Commit a worktree's work, bring in the base, check the result and push it.

        No turn may be at work in the folder. After an `OutcomeUnknownError`, ask `find_shipment`.
        """

    async def stop_ship(self, site: Site) -> bool:
        """Stop a ship that has not begun to push. Return whether there was one."""

    async def find_shipment(self, site: Site, key: str) -> Shipment | None:
        """What a ship that was broken off has shipped. The remote is asked if need be."""

    async def begin_merge(self, site: Site) -> list[str]:
        """Put the last ship's conflict into the files. Return those that are to be mended."""
