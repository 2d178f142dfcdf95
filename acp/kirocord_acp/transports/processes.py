"""Finds and stops all that an agent started, however it left its parent or its group."""

import asyncio
import os
import signal
import time
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import psutil

# Every agent carries this variable. It finds what daemonised, or was born after the last look.
MARK = "KIROCORD_AGENT"

_TERM_SECONDS = 1.5
_KILL_SECONDS = 1
# A start time is derived from the boot time, which moves a little when the clock is set.
_CLOCK_SLACK_SECONDS = 1.5


class ProcessId(NamedTuple):
    """A pid alone is reused."""

    pid: int
    started: float

    def find(self) -> psutil.Process | None:
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            is_same = abs(process.create_time() - self.started) < _CLOCK_SLACK_SECONDS
            if is_same and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None


def identify(*pids: int) -> set[ProcessId]:
    """The ids of those of these processes that still run."""
    found = set()
    for pid in pids:
        with suppress(psutil.Error):
            found.add(ProcessId(pid, psutil.Process(pid).create_time()))
    return found


def with_descendants(known: Collection[ProcessId]) -> set[ProcessId]:
    """Those that still run, and their children. It reads the process table, so it blocks."""
    found: set[ProcessId] = set()
    for each in sorted(known, key=lambda each: each.started):
        if each not in found and (process := each.find()):
            with suppress(psutil.Error):
                found |= {each} | identify(*(p.pid for p in process.children(recursive=True)))
    return found


def _marked(prefix: str) -> set[ProcessId]:
    pids = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK, "").startswith(prefix):
                pids.append(process.pid)
    return identify(*pids)


async def stop(known: Collection[ProcessId], mark_prefix: str) -> int:
    """Stop these, those that carry the mark, and their descendants. Return how many there were."""
    family = await asyncio.to_thread(lambda: with_descendants({*known, *_marked(mark_prefix)}))
    # An agent may have restarted the bot, which then carries the mark itself.
    family = {each for each in family if each.pid not in (os.getpid(), os.getppid())}
    for how, seconds in ((signal.SIGTERM, _TERM_SECONDS), (signal.SIGKILL, _KILL_SECONDS)):
        for each in family:
            if process := each.find():
                with suppress(psutil.Error):
                    process.send_signal(how)
        deadline = time.monotonic() + seconds
        # Waiting on a pid would reap it, and take the exit status from asyncio.
        while any(each.find() for each in family) and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return len(family)


def kill_group(leader: int) -> None:
    """Kill a process group, if it is still there."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
