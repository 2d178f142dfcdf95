"""Brings other commits into a worktree's work, and hands conflicts to its agent."""

import os
from collections import defaultdict
from collections.abc import Mapping

from kirocord.workspace.base import MergeConflictError, WorkspaceError, printable_name, some_of
from kirocord.workspace.checkpoints.store import LATEST
from kirocord.workspace.git import CHECKOUT_SECONDS, Git, GitError
from kirocord.workspace.shipping.committing import identity_in, is_merging
from kirocord.workspace.worktrees import submodules
from kirocord.workspace.worktrees.marks import WorktreeMark
from kirocord.workspace.worktrees.worktree import Worktree

_MARKERS = "^(<{7}|>{7})( |$)"
_OURS = "2"
_THEIRS = "3"
_UNFINISHED_REBASE = ("rebase-merge", "rebase-apply")


async def check_mended(worktree: Worktree) -> None:
    """Raise if a conflict is still in the files, or a rebase is half done."""
    if paths := await _unmended(worktree.clone.git):
        raise MergeConflictError(f"a conflict in {some_of(paths)} is still unmended")
    if any(os.path.lexists(worktree.tree / ".git" / each) for each in _UNFINISHED_REBASE):
        raise WorkspaceError("a rebase is half done. Have the agent finish it, or abort it")


async def merged(
    worktree: Worktree, tip: str, other: str, name: str, identity: Mapping[str, str], *, into: bool
) -> str:
    """A commit with both the work and another branch, made in the project. No file changes.

    If the work goes `into` that branch, the branch's own commit is the first parent.
    """
    git = worktree.source.git
    shared = await git.merge_base(tip, other)
    if shared == other:
        return tip
    if shared == tip:
        return other
    tree, clashes = await git.merge(tip, other)
    if clashes:
        worktree.marks.write(WorktreeMark.CONFLICT, other)
        raise MergeConflictError(f"{name} and this thread have both changed {some_of(clashes)}")
    own = worktree.marks.read(WorktreeMark.OWN_BRANCH)
    parents = (other, tip) if into else (tip, other)
    message = f"Merge {own} into {name}" if into else f"Merge {name} into {own}"
    lineage = (f"-p{each}" for each in parents)
    return await git.configured(identity).text("commit-tree", "-m", message, *lineage, tree)


async def advance(worktree: Worktree, commit: str) -> None:
    """Move a worktree, all of which is committed, forward to a commit."""
    git = worktree.clone.git.without_hooks()
    worktree.marks.write(WorktreeMark.ADVANCING, commit)
    try:
        await git.fast_forward(commit, seconds=CHECKOUT_SECONDS)
    except GitError as error:
        worktree.marks.drop(WorktreeMark.ADVANCING)
        raise WorkspaceError("the base can't be brought in", error.complaint) from error
    await _note_advance(worktree)


async def finish_advance(worktree: Worktree) -> None:
    """Finish a move that a kill broke off. Half of it would look like the thread's own work."""
    if worktree.is_whole and (commit := worktree.marks.read(WorktreeMark.ADVANCING)):
        git = worktree.clone.git.without_hooks()
        await git.do(lambda: (worktree.tree / ".git/index.lock").unlink(missing_ok=True))
        await git.run("reset", "--quiet", "--hard", commit, seconds=CHECKOUT_SECONDS)
        await _note_advance(worktree)


async def begin_merge(worktree: Worktree) -> list[str]:
    """Put the last ship's conflict into the files, unless it is there. Return those files."""
    git = worktree.clone.git.without_hooks()
    paths = await _unmended(git)
    if not (paths or is_merging(git)) and (commit := worktree.marks.read(WorktreeMark.CONFLICT)):
        how = ("--quiet", "--no-commit", "--no-ff", "--no-overwrite-ignore", "--no-autostash")
        git = git.configured(await identity_in(git))
        try:
            await git.run("merge", *how, commit, seconds=CHECKOUT_SECONDS, accept=(0, 1))
        except GitError as error:
            remedy = "the files have changed since. Ship again, which commits them"
            raise WorkspaceError(remedy, error.complaint) from error
        await _update_submodules(worktree)
        paths = await _unmended(git)
    return [printable_name(os.path.relpath(each, worktree.prefix or ".")) for each in paths]


async def _note_advance(worktree: Worktree) -> None:
    await _update_submodules(worktree)
    # Restored with its older files, the worktree would take the team's commits back.
    async with worktree.checkpoints() as checkpoints:
        checkpoints.store.pin(LATEST, await checkpoints.take_unheld())
    if worktree.prefix:
        # They say nothing of the files beside the working folder.
        worktree.marks.drop(WorktreeMark.PASSED_CHECKS)
    worktree.marks.drop(WorktreeMark.ADVANCING)


async def _update_submodules(worktree: Worktree) -> None:
    for warning in await submodules.check_out(worktree.clone.git, worktree.source.top):
        worktree.marks.warn(warning)


async def _unmended(git: Git) -> list[str]:
    """The files that still conflict. One whose markers were edited out needs no `git add`."""
    sides: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for line in await git.fields("ls-files", "-z", "--unmerged"):
        about, _, path = line.partition("\t")
        _, blob, stage = about.split()
        sides[path][stage] = blob
    added = await git.fields("ls-files", "-z", "--resolve-undo")
    suspects = {*sides, *(line.partition("\t")[2] for line in added)}
    if not suspects:
        return []
    where = (f":(literal){each}" for each in suspects)
    unmended = set(
        await git.fields("grep", "-z", "-l", "-E", _MARKERS, "--", *where, accept=(0, 1))
    )
    for path, blobs in sides.items():
        # Where git can write no markers, as in a picture, it leaves one side as it is.
        now = await git.text("hash-object", "--", path, accept=(0, 128))
        if not blobs.keys() >= {_OURS, _THEIRS} or now in ("", blobs[_OURS]):
            unmended.add(path)
    return sorted(unmended)
