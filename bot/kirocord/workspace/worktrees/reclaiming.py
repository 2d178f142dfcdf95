"""Removes worktrees that are not needed any more, and never loses work that way."""

import logging

from kirocord.workspace.checkpoints.store import LATEST
from kirocord.workspace.removal import remove_folder
from kirocord.workspace.worktrees import conversion
from kirocord.workspace.worktrees.marks import WorktreeMark
from kirocord.workspace.worktrees.publishing import Publisher
from kirocord.workspace.worktrees.worktree import Worktree

_log = logging.getLogger(__name__)

_STATUS = ("status", "--porcelain", "--untracked-files=all", "--ignore-submodules=none")


async def clear_up_after_a_kill(worktree: Worktree) -> None:
    """Remove a spare or a half-made worktree that this instance's last run left."""
    marks = worktree.marks
    if marks.has(WorktreeMark.SPARE) and marks.read(WorktreeMark.SPARE) in (
        worktree.instance_id,
        "",
    ):
        await wipe(worktree)
    elif marks.read(WorktreeMark.UNFINISHED) == worktree.instance_id:
        await _remove_files(worktree)
    elif conversion.is_due(worktree.clone) and not marks.has(WorktreeMark.SPARE):
        await worktree.make_whole()


async def abandon(worktree: Worktree) -> None:
    """Remove a deleted conversation's worktree if it holds no work. Else it stays for its time."""
    marks = worktree.marks
    if marks.has(WorktreeMark.SPARE) or not (worktree.is_whole or worktree.is_stray):
        await wipe(worktree)
        return
    marks.write(WorktreeMark.ABANDONED)
    await remove_folder(worktree.store.home)
    if await _must_stay(worktree) or await worktree.clone.git.run(*_STATUS):
        _log.info("%s is kept, as it holds work that is on no branch", worktree.tree)
    else:
        await wipe(worktree)


async def reclaim(worktree: Worktree, oldest: float) -> None:
    """Remove a worktree that nobody has used since a time. Its files are saved first."""
    marks = worktree.marks
    is_there = worktree.tree.exists()
    is_nobodys = marks.has(WorktreeMark.SPARE) or not (
        is_there or marks.has(WorktreeMark.OWN_BRANCH)
    )
    if not ((is_there or is_nobodys) and marks.is_idle_since(oldest)):
        return
    if is_nobodys:
        await wipe(worktree)
    elif marks.has(WorktreeMark.UNFINISHED):
        await _remove_files(worktree)
    elif await _must_stay(worktree):
        _log.info("%s stays, as work would be lost with it", worktree.tree)
    elif marks.has(WorktreeMark.ABANDONED):
        await wipe(worktree)
    else:
        await _save_files(worktree)
        await _remove_files(worktree)
        branch = marks.read(WorktreeMark.OWN_BRANCH)
        await worktree.source.drop_branch_if_empty(branch, counting_threads=False)


async def wipe(worktree: Worktree) -> None:
    """Remove a worktree with its checkpoints and notes, and its branch if that has no commit."""
    await _remove_files(worktree)
    if branch := worktree.marks.read(WorktreeMark.OWN_BRANCH):
        await worktree.source.drop_branch_if_empty(branch, counting_threads=True)
        if await worktree.source.tip_of(branch):
            _log.info("The branch %s stays, as it has commits of its own", branch)
    await remove_folder(worktree.store.home)
    # The marks that say what it is go last.
    worktree.marks.drop(*reversed(WorktreeMark))


async def _must_stay(worktree: Worktree) -> bool:
    """Whether it holds anything that neither its branch nor a checkpoint would keep."""
    if worktree.is_stray:
        return True
    await worktree.make_whole()
    publisher = Publisher(worktree.clone)
    await publisher.publish()
    beside_the_folder = ("--", ":/", ":(exclude).")
    if worktree.prefix and await worktree.git.run(*_STATUS, *beside_the_folder):
        return True
    return await publisher.would_lose_commits()


async def _save_files(worktree: Worktree) -> None:
    is_dirty = bool(await worktree.clone.git.run(*_STATUS))
    async with worktree.checkpoints() as checkpoints:
        saved = await checkpoints.take_unheld()
        if is_dirty:
            await checkpoints.store.secure_trees(saved)
        checkpoints.store.pin(LATEST, saved)
        await checkpoints.store.compact()


async def _remove_files(worktree: Worktree) -> None:
    if worktree.tree.exists():
        worktree.marks.write(WorktreeMark.UNFINISHED, worktree.instance_id)
    await remove_folder(worktree.tree)
    await worktree.source.unregister(worktree.tree)
    worktree.store.forget_work_in_progress()
    if not worktree.tree.exists():
        worktree.marks.drop(WorktreeMark.UNFINISHED)
