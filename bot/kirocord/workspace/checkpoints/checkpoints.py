"""A working folder's checkpoints, and what is done with them: diff, undo and redo."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from kirocord.workspace.base import Changes, ConflictError, Rewound, Span, printable_name, some_of
from kirocord.workspace.checkpoints import diffs, filters, moves
from kirocord.workspace.checkpoints.checkpoint import Checkpoint, is_covered
from kirocord.workspace.checkpoints.difference import Difference
from kirocord.workspace.checkpoints.diffs import Step, blob_of
from kirocord.workspace.checkpoints.pulls import with_pulled
from kirocord.workspace.checkpoints.rewriting import Rewriter, changed_since
from kirocord.workspace.checkpoints.shadow import Shadow
from kirocord.workspace.checkpoints.store import BEFORE_CHECK, LATEST, CheckpointStore
from kirocord.workspace.git import Git, GitError
from kirocord.workspace.repository import Repository

_MAX_NAMED = 100


@dataclass(frozen=True)
class Subject:
    """A working folder whose checkpoints are taken."""

    git: Git
    # All that may be rewritten: a worktree's top, or the shared folder.
    root: Path
    store: CheckpointStore
    # The bot's own files and folders, which are in no checkpoint.
    excluded: Collection[Path] = ()
    # For a worktree, the last commit that the project was given. Its own may go with it.
    published: str | None = None


@asynccontextmanager
async def open_checkpoints(subject: Subject) -> AsyncIterator["Checkpoints"]:
    """Take a folder's checkpoints for oneself, with any rewrite finished that a kill broke off."""
    repository = await Repository.of(subject.git)
    async with subject.store.locked():
        checkpoints = Checkpoints(subject, repository)
        await checkpoints.rewriter.finish()
        yield checkpoints


def relative_names(paths: Collection[Path], top: Path) -> list[str]:
    """How git names those paths that lie below a repository's top: each as a file and a folder."""
    inside = (str(each.relative_to(top)) for each in paths if top in each.parents)
    return [name + ending for name in inside for ending in ("", "/")]


class Checkpoints:
    """Takes, compares and restores one folder's checkpoints."""

    def __init__(self, subject: Subject, repository: Repository) -> None:
        lenders = repository.common / "objects", *subject.store.lenders
        self.store = replace(subject.store, lenders=lenders)
        self.repository = repository
        self.excluded = relative_names(subject.excluded, repository.top)
        self.rewriter = Rewriter(self.store, repository, subject.root)
        self._subject = subject
        self._shadow = Shadow(subject.git, repository, self.store, self.excluded)

    async def take(self, conversation_key: str) -> Checkpoint:
        """Store the files as they are now, and hold them for a conversation."""
        checkpoint = await self._scan(conversation_key)
        self.store.hold(checkpoint, conversation_key)
        if self._subject.published is not None:
            self.store.pin(LATEST, checkpoint)
        moves.start_clock(self.store)
        return checkpoint

    async def take_unheld(self) -> Checkpoint:
        """Store the files as they are now. Unless that is pinned, it goes when disk is freed."""
        return await self._scan("")

    async def difference(self, before: Checkpoint, after: Checkpoint) -> Difference:
        """Compare two checkpoints."""
        notes = {each.notes: each for each in (before, after)}
        steps, read = await asyncio.gather(
            diffs.steps(self.store.git, before.files, after.files),
            asyncio.gather(*map(self.store.notes, notes.values())),
        )
        return Difference(
            before, after, read[0], read[-1], steps, self.excluded, self.store, self.check_out
        )

    async def check_out(self, commit: str, paths: Collection[str]) -> dict[str, str]:
        """Store some of a commit's files as a checkout writes them. Return their entries."""
        real = self._subject.git
        return await filters.check_out(real, self.repository, self.store, commit, paths)

    async def changes(
        self,
        span: Span,
        find_pullable: Callable[[], Awaitable[str]],
        *,
        with_patch: bool,
        only: Sequence[Span] | None = None,
    ) -> Changes:
        """What changed in a span, apart from what git ignored and what was only pulled."""
        now = ""
        if not all(each.after for each in (span, *(only or ()))):
            now = str(await self.take_unheld())
        before = Checkpoint.parse(span.before)
        after = Checkpoint.parse(span.after or now)
        pulled = ""
        if before.head and after.head and before.head != after.head:
            base = await find_pullable() if span.pulled is None else span.pulled
            before, pulled = await with_pulled(self._subject.git, self.store, before, after, base)
        difference = await self.difference(before, after)
        steps = difference.visible()
        if only is not None:
            touched = await self._touched([Span(each.before, each.after or now) for each in only])
            steps = [each for each in steps if each.path in touched]
        changes = Changes()
        if steps:
            small, large = await difference.by_size(steps)
            old, new = await difference.trees(small)
            prefix = self.repository.prefix
            changes = await diffs.changes(
                self.store.git, old, new, prefix, large, with_patch=with_patch
            )
        lost = self._names(difference.lost(self.repository.top))
        return replace(changes, lost=lost, pulled=pulled)

    async def rewind(self, undo: Sequence[Span], redo: Sequence[Span]) -> Rewound:
        """Take some spans' changes back and make others' again, or raise `ConflictError`."""
        steps: list[Step] = []
        left: list[str] = []
        lost: list[str] = []
        for span in undo:
            difference = await self._across(span)
            backwards, moved_in = await self._backwards(difference)
            steps += backwards
            left += moved_in
            lost += difference.lost(self.repository.top)
        for span in redo:
            difference = await self._across(span)
            steps += await difference.as_on_disk(difference.visible())
        steps = self._joined(steps)
        for span in (*undo, *redo):
            self.store.renew(Checkpoint.parse(span.before))
            self.store.renew(Checkpoint.parse(span.after))
        await self.rewriter.apply(steps)
        changes = diffs.uncounted(steps, self.repository.prefix)
        return Rewound(replace(changes, lost=self._names(lost)), self._names(left))

    async def become(self, wanted: Checkpoint, sparing: Collection[str]) -> bool:
        """Give a new worktree a checkpoint's files, but for the spared ones.

        Return false if the project has lost some of them. The others are written even so.
        """
        return await self._go_from(await self.take_unheld(), wanted, sparing)

    async def put_back_after_a_check(self) -> None:
        """Give the folder the files that it had before a check, if one has run in it."""
        if not (wanted := self.store.pinned(BEFORE_CHECK)):
            return
        # Twice, as the first round may bring back a `.gitignore` that shows more.
        for _ in range(2):
            now = await self._scan_the_disk("")
            if now.files == wanted.files:
                break
            await self._go_from(now, wanted, ())
        self.store.unpin(BEFORE_CHECK)

    async def _go_from(self, now: Checkpoint, wanted: Checkpoint, sparing: Collection[str]) -> bool:
        if now.files == wanted.files:
            return True
        difference = await self.difference(now, wanted)
        steps = [each for each in difference.steps if not is_covered(each.path, sparing)]
        # What the wanted checkpoint ignored is not known to have been absent.
        ignored = difference.notes_after.ignored
        steps = [each for each in steps if each.new or not is_covered(each.path, ignored)]
        present = await self.store.git.sizes(blob_of(each.new) for each in steps if each.new)
        possible = [each for each in steps if not each.new or blob_of(each.new) in present]
        await self.rewriter.apply(await difference.as_on_disk(possible))
        return len(possible) == len(steps)

    async def _scan(self, conversation_key: str) -> Checkpoint:
        # What a check writes is nobody's change.
        return self.store.pinned(BEFORE_CHECK) or await self._scan_the_disk(conversation_key)

    async def _scan_the_disk(self, conversation_key: str) -> Checkpoint:
        try:
            return await self._scan_and_secure(conversation_key)
        except GitError:
            # The shadow's index may name objects that the project's `git gc` has pruned.
            self._shadow.reset()
            return await self._scan_and_secure(conversation_key)

    async def _scan_and_secure(self, conversation_key: str) -> Checkpoint:
        checkpoint = await self._shadow.scan()
        is_held = self.store.is_held(checkpoint, conversation_key)
        if not is_held and checkpoint != self.store.pinned(LATEST):
            await self.store.secure(checkpoint, self._subject.published or checkpoint.head)
        return checkpoint

    async def _across(self, span: Span) -> Difference:
        return await self.difference(Checkpoint.parse(span.before), Checkpoint.parse(span.after))

    async def _touched(self, spans: Sequence[Span]) -> set[str]:
        touched = set()
        for span in spans:
            before, after = map(Checkpoint.parse, (span.before, span.after))
            steps = await diffs.steps(self.store.git, before.files, after.files)
            touched |= {each.path for each in steps}
        return touched

    async def _backwards(self, difference: Difference) -> tuple[list[Step], list[str]]:
        """The steps that take a difference back, and the moved-in files that they leave alone."""
        if difference.before.head != difference.after.head:
            raise ConflictError("the turn moved HEAD, as a commit or a checkout does")
        steps = [each.reversed() for each in await difference.as_on_disk(difference.undoable())]
        moved_in = difference.moved_in()
        on_disk = await self.rewriter.states([e.path for e in steps if e.path in moved_in])
        backwards = []
        left = []
        for step in steps:
            state = on_disk.get(step.path)
            if state is None or state == step.new:
                backwards.append(step)
            elif not step.new:
                left.append(step.path)
            elif not state:
                backwards.append(step._replace(old=""))
            else:
                raise ConflictError(
                    f"it would overwrite {some_of(self._names([step.path]))}, which git ignored "
                    "before the turn moved it there. Move that away first"
                )
        return backwards, left

    def _joined(self, steps: Sequence[Step]) -> list[Step]:
        """Make one step of each file's several, or raise `ConflictError` if they don't meet."""
        by_path: dict[str, Step] = {}
        for step in steps:
            earlier = by_path.get(step.path)
            if earlier and earlier.new not in (step.old, step.new):
                raise changed_since(self._names([step.path]))
            by_path[step.path] = step._replace(old=earlier.old) if earlier else step
        return sorted(each for each in by_path.values() if each.old != each.new)

    def _names(self, paths: Sequence[str]) -> tuple[str, ...]:
        prefix = self.repository.prefix
        return tuple(printable_name(each.removeprefix(prefix)) for each in paths[:_MAX_NAMED])
