"""How two checkpoints of one folder differ."""

import os
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from kirocord.workspace.checkpoints.checkpoint import (
    Checkpoint,
    CheckpointNotes,
    is_covered,
    lineage,
)
from kirocord.workspace.checkpoints.diffs import Step, blob_of
from kirocord.workspace.checkpoints.store import LARGE_FILE_BYTES, CheckpointStore
from kirocord.workspace.file_birth import birth_of

# Stores some of a commit's files as a checkout writes them, and gives their entries by path.
CheckOut: TypeAlias = Callable[[str, Collection[str]], Awaitable[dict[str, str]]]


@dataclass(frozen=True)
class Difference:
    """The steps between two checkpoints' trees, and what their notes say about those."""

    before: Checkpoint
    after: Checkpoint
    notes_before: CheckpointNotes
    notes_after: CheckpointNotes
    steps: Sequence[Step]
    excluded: Collection[str]
    store: CheckpointStore
    check_out: CheckOut

    def visible(self) -> list[Step]:
        """The steps, less the files that only seem to come or go because ignore rules changed."""
        ignored = self.notes_after.ignored
        return [each for each in self.undoable() if each.new or not is_covered(each.path, ignored)]

    def undoable(self) -> list[Step]:
        """The visible steps, and those of files that git has begun to ignore."""
        ignored = self.notes_before.ignored
        steps = (each for each in self.steps if not is_covered(each.path, self.excluded))
        return [each for each in steps if each.old or not is_covered(each.path, ignored)]

    def moved_in(self) -> set[str]:
        """The files that were moved in from where no checkpoint had them."""
        new = self.notes_after.moved_in.items() - self.notes_before.moved_in.items()
        return {path for path, _ in new}

    def lost(self, top: Path) -> list[str]:
        """The files and folders that git ignored, and that were deleted."""
        births = set(self.notes_after.ignored.values())
        moved = {each for path in self.moved_in() for each in lineage(path)}
        births |= {str(birth_of(top / each)) for each in moved}
        return [
            path
            for path, birth in self.notes_before.ignored.items()
            if path not in self.notes_after.ignored
            and birth not in births
            and not os.path.lexists(top / path)
        ]

    async def as_on_disk(self, steps: Sequence[Step]) -> list[Step]:
        """The same steps with filtered files as a checkout writes them, less those now empty."""
        before = self.notes_before
        after = self.notes_after
        olds = [path for path, old, _ in steps if before.size_if_filtered(path, old) is not None]
        news = [path for path, _, new in steps if after.size_if_filtered(path, new) is not None]
        old_entries = await self.check_out(self.before.head, olds)
        new_entries = await self.check_out(self.after.head, news)
        real = (
            Step(path, old_entries.get(path, old), new_entries.get(path, new))
            for path, old, new in steps
        )
        return [each for each in real if each.old != each.new]

    async def by_size(self, steps: Sequence[Step]) -> tuple[list[Step], list[Step]]:
        """Part steps into those whose lines can be counted, as on disk, and the larger ones."""
        entries = (entry for each in steps for entry in (each.old, each.new) if entry)
        sizes = await self.store.git.sizes(map(blob_of, entries))
        small: list[Step] = []
        large: list[Step] = []
        unsure: list[Step] = []
        for step in steps:
            old_filtered = self.notes_before.size_if_filtered(step.path, step.old)
            new_filtered = self.notes_after.size_if_filtered(step.path, step.new)
            old_size = old_filtered or sizes.get(blob_of(step.old), 0)
            new_size = new_filtered or sizes.get(blob_of(step.new), 0)
            if max(old_size, new_size) <= LARGE_FILE_BYTES:
                small.append(step)
            elif old_size == new_size and bool(old_filtered) != bool(new_filtered):
                # It may be the same file, which has only been committed.
                unsure.append(step)
            else:
                large.append(step)
        return await self.as_on_disk(small), large + await self.as_on_disk(unsure)

    async def trees(self, steps: Sequence[Step]) -> tuple[str, str]:
        """The two checkpoints' trees, made to differ by just these steps."""
        wanted = {each.path for each in steps}
        # Removals come first, so that none takes away what another edit has put in its place.
        edits = [Step(each.path, "", "") for each in self.steps if each.path not in wanted]
        edits += set(steps) - set(self.steps)
        old = await self.store.edited(self.before.files, {path: old for path, old, _ in edits})
        new = await self.store.edited(self.after.files, {path: new for path, _, new in edits})
        return old, new
