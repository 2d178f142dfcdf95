"""Runs projects' checks beside the folders' other work, which never waits for one."""

import asyncio
import logging
import time
import uuid
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import psutil

from kirocord.concurrency import Lanes, Tasks
from kirocord.workspace.base import CheckOutcome, CheckResult, WorkspaceError
from kirocord.workspace.checkpoints.store import BEFORE_CHECK
from kirocord.workspace.folders import Folders, SharedFolder, lane_of
from kirocord.workspace.worktrees.marks import WorktreeMark
from kirocord.workspace.worktrees.worktree import Worktree

_log = logging.getLogger(__name__)

_REMEMBERED_PASSES = 20
_OUTCOMES = {0: CheckOutcome.PASSED, None: CheckOutcome.TIMED_OUT}


@dataclass(frozen=True)
class _Check:
    """One run of a check."""

    task: asyncio.Task[CheckResult]
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


class CheckRunner:
    """Runs one check in each folder, and in all as many as the machine has cores.

    A check takes its folder's lane only to note the files and to put them back.
    """

    def __init__(self, lanes: Lanes, tasks: Tasks) -> None:
        self._lanes = lanes
        self._tasks = tasks
        self._cores = asyncio.Semaphore(_core_count())
        self._latest: dict[Path, _Check] = {}

    async def start(self, folders: Folders, folder: Worktree | SharedFolder) -> str:
        """Start a folder's check, in place of any other. Return its id."""
        await self.stop(folder)
        check = _Check(self._tasks.spawn(self._run(folders, folder)))
        self._latest[lane_of(folder)] = check
        return check.id

    async def result_of(self, folder: Worktree | SharedFolder, check_id: str) -> CheckResult | None:
        """Wait until a check has ended. One that was stopped has no result."""
        check = self._latest.get(lane_of(folder))
        if not check or check.id != check_id:
            return None
        await asyncio.wait([check.task])
        if self._latest.get(lane_of(folder)) is check:
            del self._latest[lane_of(folder)]
        if check.task.cancelled():
            return None
        return check.task.result()

    async def stop(self, folder: Worktree | SharedFolder) -> bool:
        """Stop a folder's check, and return whether there was one.

        On return its processes are gone, and what is next given to the lane finds its files back.
        """
        has_stopped = False
        while (check := self._latest.get(lane_of(folder))) and not check.task.done():
            if not check.task.cancelling():
                check.task.cancel()
            await asyncio.wait([check.task])
            has_stopped = has_stopped or check.task.cancelled()
        # A kill may have left it.
        if folder.store.pinned(BEFORE_CHECK):
            self._lanes.run(lane_of(folder), partial(put_back, folder))
        return has_stopped

    async def _run(self, folders: Folders, folder: Worktree | SharedFolder) -> CheckResult:
        settings = folders.project.settings()
        lane = lane_of(folder)
        async with self._cores:
            try:
                files = await asyncio.shield(self._lanes.run(lane, partial(_note_files, folder)))
                started_at = time.monotonic()
                ended = await folders.runner_like_an_agent(folder).shell(
                    settings.check, settings.check_minutes * 60, is_low_priority=True
                )
                seconds = time.monotonic() - started_at
            finally:
                await asyncio.shield(self._lanes.run(lane, partial(put_back, folder)))
        outcome = _OUTCOMES.get(ended.status, CheckOutcome.FAILED)
        if isinstance(folder, Worktree):
            _remember(folder, [files, settings.check], outcome)
        return CheckResult(outcome, files, ended.printed, seconds)


async def has_passed_already(worktree: Worktree, command: str) -> bool:
    """Whether a check has passed on a worktree's files as they are. Call it in the lane."""
    if not (passed := worktree.marks.read_json(WorktreeMark.PASSED_CHECKS, [])):
        return False
    async with worktree.checkpoints() as checkpoints:
        return [(await checkpoints.take_unheld()).files, command] in passed


async def put_back(folder: Worktree | SharedFolder) -> None:
    """Undo what a check wrote in a worktree. Call it in the folder's lane."""
    if isinstance(folder, Worktree) and folder.is_whole and folder.store.pinned(BEFORE_CHECK):
        try:
            async with folder.checkpoints() as checkpoints:
                await checkpoints.put_back_after_a_check()
        except (WorkspaceError, OSError) as error:
            folder.store.unpin(BEFORE_CHECK)
            _log.warning("What a check wrote in %s was not put back: %s", folder.tree, error)


async def _note_files(folder: Worktree | SharedFolder) -> str:
    """Store the files that a check begins with, and return their id."""
    if not folder.git.is_in_a_repository():
        return ""
    async with folder.checkpoints() as checkpoints:
        checkpoint = await checkpoints.take_unheld()
        # In a shared folder nothing is put back, as a person may have written it.
        if isinstance(folder, Worktree):
            checkpoints.store.pin(BEFORE_CHECK, checkpoint)
    return checkpoint.files


def _remember(worktree: Worktree, run: list[str], outcome: CheckOutcome) -> None:
    earlier = worktree.marks.read_json(WorktreeMark.PASSED_CHECKS, [])
    passed = [each for each in earlier if each != run]
    if outcome is CheckOutcome.PASSED:
        passed.append(run)
    worktree.marks.write_json(WorktreeMark.PASSED_CHECKS, passed[-_REMEMBERED_PASSES:])


def _core_count() -> int:
    process = psutil.Process()
    if hasattr(process, "cpu_affinity"):
        return len(process.cpu_affinity() or ()) or 1
    return psutil.cpu_count() or 1
