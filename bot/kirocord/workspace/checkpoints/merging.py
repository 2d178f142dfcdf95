"""Merges a fork's work into the folder that it was forked from."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from kirocord.workspace.base import ConflictError, KeepRequest, Merge, Span, WorkspaceError, some_of
from kirocord.workspace.checkpoints import diffs
from kirocord.workspace.checkpoints.checkpoint import Checkpoint, is_covered
from kirocord.workspace.checkpoints.checkpoints import Checkpoints
from kirocord.workspace.checkpoints.diffs import Step, blob_of
from kirocord.workspace.checkpoints.store import CheckpointStore
from kirocord.workspace.files import write_whole
from kirocord.workspace.layout import digest

_NEXT_STEP = "Take back the original's change, or have the fork make it too, and keep again"


@dataclass
class _Plan:
    """A conversation's latest merge, written down so that repeating it gives the same result."""

    key: str
    kept: str
    before: str
    steps: Sequence[Sequence[str]]
    after: str = ""

    @classmethod
    def read(cls, file: Path, key: str) -> "_Plan | None":
        plan = cls(**json.loads(file.read_text())) if file.exists() else None
        if plan and plan.key == key:
            return plan
        return None

    def write(self, file: Path) -> None:
        write_whole(file, json.dumps(asdict(self)))


async def merge(
    fork: Checkpoints, home: Checkpoints, request: KeepRequest, conversation_key: str
) -> Merge:
    """Write a fork's work into its home's files, or raise `ConflictError`."""
    file = home.store.note_for(conversation_key, "merge")
    plan = _Plan.read(file, request.key) or await _plan(fork, home, request, conversation_key)
    if not plan.after:
        plan.write(file)
        try:
            await home.rewriter.apply([Step(*each) for each in plan.steps])
        except WorkspaceError as error:
            file.unlink()
            if isinstance(error, ConflictError):
                raise ConflictError(f"{error}. Move that out of the way, and keep again") from error
            raise
        plan.after = str(await home.take(conversation_key))
        plan.write(file)
    return Merge(Span(plan.before, plan.after), plan.kept)


async def _plan(
    fork: Checkpoints, home: Checkpoints, request: KeepRequest, conversation_key: str
) -> _Plan:
    theirs = await fork.take_unheld()
    # The next keep starts from it, however much later that comes.
    fork.store.pin(f"kept-{digest(str(theirs))}", theirs)
    ours = await home.take(conversation_key)
    old, new, paths = await _work_to_bring(fork, home, request, theirs)
    if own := [path for path in paths if is_covered(path, home.excluded)]:
        raise ConflictError(
            f"the fork has changed {some_of(own)}, which is the bot's own. "
            "Have the fork take that back, and keep again"
        )
    filtered = (await home.store.notes(ours)).filtered.keys() & paths
    present = await home.store.edited(ours.files, await home.check_out(ours.head, filtered))
    both = home.store.borrowing_from(fork.store)
    merged = await _merge_trees(both, old, present, new, home.repository.prefix)
    steps = await diffs.steps(both.git, present, merged)
    # After a kill, the steps are finished without the fork's store.
    await both.copy([blob_of(each.new) for each in steps if each.new])
    return _Plan(request.key, str(theirs), str(ours), steps)


async def _work_to_bring(
    fork: Checkpoints, home: Checkpoints, request: KeepRequest, theirs: Checkpoint
) -> tuple[str, str, set[str]]:
    """Two trees that differ by the fork's work, and the paths in which they differ.

    That is what changed since the last keep, and what that keep brought and the home has lost.
    """
    base = Checkpoint.parse(request.base)
    last = Checkpoint.parse(request.last_kept or request.base)
    # With nothing new, keeping again asks for all of it.
    if last.files == theirs.files:
        last = base
    difference = await fork.difference(last, theirs)
    steps = {each.path: each for each in await difference.as_on_disk(difference.visible())}
    if last != base:
        earlier = await fork.difference(base, last)
        brought = await earlier.as_on_disk(earlier.visible())
        at_home = await home.rewriter.states([each.path for each in brought])
        for step in brought:
            if at_home[step.path] == step.old:
                steps[step.path] = steps.get(step.path, step)._replace(old=step.old)
    old, new = await difference.trees(list(steps.values()))
    return old, new, set(steps)


async def _merge_trees(
    store: CheckpointStore, base: str, ours: str, theirs: str, prefix: str
) -> str:
    tree, clashes = await store.git.merge_trees(base, ours, theirs)
    if clashes:
        paths = [name.removeprefix(prefix) for name in clashes]
        raise ConflictError(
            f"the fork and the original have both changed {some_of(paths)}. {_NEXT_STEP}"
        )
    return tree
