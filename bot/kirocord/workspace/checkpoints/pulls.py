"""Leaves what was only pulled from the base out of a comparison of two checkpoints."""

from contextlib import suppress
from dataclasses import replace

from kirocord.workspace.checkpoints import diffs
from kirocord.workspace.checkpoints.checkpoint import Checkpoint
from kirocord.workspace.checkpoints.store import CheckpointStore
from kirocord.workspace.git import Git, GitError
from kirocord.workspace.repository import Repository


async def with_pulled(
    real: Git, store: CheckpointStore, before: Checkpoint, after: Checkpoint, base: str
) -> tuple[Checkpoint, str]:
    """The earlier checkpoint as if it had the base's commits that the later one has.

    With it comes the latest of those commits, if any were pulled.
    """
    if not base.isalnum():
        return before, ""
    # The project may have lost one of the commits.
    with suppress(GitError):
        had = await real.merge_base(before.head, base)
        has = await real.merge_base(after.head, base)
        if had and has and had != has:
            tree, clashes = await store.git.merge_trees(
                f"{had}^{{tree}}", before.files, f"{has}^{{tree}}"
            )
            prefix = (await Repository.of(real)).prefix
            unmerged = {
                step.path: step.old
                for step in await diffs.steps(store.git, before.files, tree)
                if step.path in clashes or not step.path.startswith(prefix) or _is_inner(step)
            }
            return replace(before, files=await store.edited(tree, unmerged)), has
    return before, ""


def _is_inner(step: diffs.Step) -> bool:
    """A checkpoint has a submodule's files, and not its commit."""
    return step.new.startswith("160000 ")
