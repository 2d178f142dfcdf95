"""The bot's notes on a worktree: small files beside it, which no confined agent can reach."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from kirocord.locks import try_lock
from kirocord.workspace.files import write_whole


class WorktreeMark(StrEnum):
    """The kinds of note. A worktree is whole, and a conversation's, unless one of them says not."""

    # These two hold the id of the process that has to clear it up.
    UNFINISHED = ".unfinished"
    SPARE = ".spare"
    # A fork's worktree has not been made yet.
    FORKING = ".forking"
    # It was a linked worktree, and is being made a clone.
    CONVERTING = ".converting"
    # What its next turn is to be told.
    RESTORED = ".restored"
    WARNINGS = ".warnings"
    # It was restored without some of its files.
    INCOMPLETE = ".incomplete"
    # Its conversation was deleted.
    ABANDONED = ".abandoned"
    # Its time is that of the last use. Agents hold a lock on it while they run.
    USED = ".used"
    # The branch that was last seen checked out, and the one that was made for the worktree.
    BRANCH = ".branch"
    OWN_BRANCH = ".own-branch"
    # The commits that the bot last put on that branch in the project, the latest one last.
    PUBLISHED = ".published"
    # The project's refs, as they were last passed on.
    PASSED_REFS = ".passed-refs"
    # The commits whose objects the clone has copies of.
    COPIED = ".copied"
    # The commit that its thread began from.
    START = ".start"
    # The sets of files on which the project's check has passed, each with that command.
    PASSED_CHECKS = ".passed-checks"
    # The commit that a ship is moving its files to, and one that a ship could not merge.
    ADVANCING = ".advancing"
    CONFLICT = ".conflict"
    # A shipment that may have arrived, and the last one that has.
    PUSHING = ".pushing"
    SHIPPED = ".shipped"
    # `after_ship` has succeeded at least once.
    ANNOUNCED = ".announced"


@dataclass(frozen=True)
class WorktreeMarks:
    """Reads and writes one worktree's notes."""

    tree: Path

    def file(self, mark: WorktreeMark) -> Path:
        """Where a note is."""
        return self.tree.with_suffix(mark)

    def has(self, mark: WorktreeMark) -> bool:
        """Whether there is such a note."""
        return self.file(mark).exists()

    def read(self, mark: WorktreeMark) -> str:
        """A note's text, or nothing."""
        if self.has(mark):
            return self.file(mark).read_text(errors="surrogateescape")
        return ""

    def read_json(self, mark: WorktreeMark, default: Any) -> Any:
        """A note's value, or the default."""
        if self.has(mark):
            return json.loads(self.read(mark))
        return default

    def write(self, mark: WorktreeMark, text: str = "") -> None:
        """Write a note, or replace it."""
        self._make_folder()
        write_whole(self.file(mark), text)

    def write_json(self, mark: WorktreeMark, value: object) -> None:
        """Write a value as a note."""
        self.write(mark, json.dumps(value))

    def drop(self, *marks: WorktreeMark) -> None:
        """Delete notes."""
        for mark in marks:
            self.file(mark).unlink(missing_ok=True)

    def warn(self, text: str) -> None:
        """Add a warning for the worktree's next turn."""
        warnings = self.read_json(WorktreeMark.WARNINGS, [])
        if text not in warnings:
            self.write_json(WorktreeMark.WARNINGS, [*warnings, text])

    def note_use(self) -> None:
        """Start the worktree's idle time anew."""
        self._make_folder()
        self.file(WorktreeMark.USED).touch()

    @contextmanager
    def occupied(self) -> Iterator[None]:
        """Keep the worktree from being removed for lack of use."""
        self._make_folder()
        with self.file(WorktreeMark.USED).open("a") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            yield

    def is_idle_since(self, oldest: float) -> bool:
        """Whether it was last used before this time, and no agent runs in it."""
        if not (lock := try_lock(self.file(WorktreeMark.USED))):
            return False
        lock.close()
        return self.file(WorktreeMark.USED).stat().st_mtime < oldest

    def _make_folder(self) -> None:
        self.tree.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
