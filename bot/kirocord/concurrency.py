"""Background work that is never lost track of, and work that must keep its order."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

_log = logging.getLogger(__name__)
_T = TypeVar("_T")


class Tasks:
    """Keeps tasks alive, and logs what they raise, unless it is one of the expected errors."""

    def __init__(self, *expected: type[Exception]) -> None:
        self._running: set[asyncio.Task[Any]] = set()
        self._expected = expected

    def spawn(self, work: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    async def start(self, work: Coroutine[Any, Any, object]) -> None:
        """Return when the work first waits, so that what it queues is ahead of what comes next."""
        self.spawn(work)
        await asyncio.sleep(0)

    async def wait(self, seconds: float) -> None:
        """Wait for all, and for those that they spawn, but no longer than this."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        while self._running and (left := deadline - loop.time()) > 0:
            await asyncio.wait(self._running, timeout=left)

    async def close(self, grace_seconds: float = 0) -> None:
        await self.wait(grace_seconds)
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, self._expected):
            _log.error("A background task failed", exc_info=error)


async def first_of(*works: Coroutine[Any, Any, object]) -> None:
    """Run all until one ends, stop the others, and raise what that one raised."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    done.pop().result()


class Lanes:
    """Runs the jobs of one key one at a time, in the order given. An empty lane costs nothing."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._locks: defaultdict[object, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._jobs: Counter[object] = Counter()

    def run(self, key: object, job: Callable[[], Awaitable[_T]]) -> asyncio.Task[_T]:
        self._jobs[key] += 1
        return self._tasks.spawn(self._in_turn(key, job))

    async def drain(self) -> None:
        """Wait for the jobs given so far."""
        if ends := [self.run(key, lambda: asyncio.sleep(0)) for key in list(self._jobs)]:
            await asyncio.wait(ends)

    async def _in_turn(self, key: object, job: Callable[[], Awaitable[_T]]) -> _T:
        try:
            async with self._locks[key]:
                return await job()
        finally:
            self._jobs[key] -= 1
            if not self._jobs[key]:
                del self._jobs[key], self._locks[key]
