"""Background work that is never lost track of, and work that must keep its order."""

import asyncio
import logging
import threading
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import Any, Generic, TypeVar, TypeVarTuple

_log = logging.getLogger(__name__)
_T = TypeVar("_T")
_Values = TypeVarTuple("_Values")


class Tasks:
    """Keeps tasks alive, and logs what they raise, unless it is one of the expected errors."""

    def __init__(self, *expected: type[Exception]) -> None:
        self._running: set[asyncio.Task[Any]] = set()
        self._expected = expected

    def spawn(self, work: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
        """Run work in the background."""
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    async def wait(self, seconds: float) -> None:
        """Wait for all, and for those that they spawn, but no longer than this."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        while self._running and (left := deadline - loop.time()) > 0:
            await asyncio.wait(self._running, timeout=left)

    async def close(self, grace_seconds: float = 0) -> None:
        """Wait so long for the tasks, and then cancel those that are left."""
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


def completed(value: _T) -> asyncio.Future[_T]:
    """A future that already has its result."""
    future: asyncio.Future[_T] = asyncio.Future()
    future.set_result(value)
    return future


def in_a_new_thread(work: Callable[[], _T]) -> asyncio.Future[_T]:
    """Run work in a thread that ends with it, and that doesn't keep the process from ending."""
    done: Future[_T] = Future()

    def run() -> None:
        if not done.set_running_or_notify_cancel():
            return
        try:
            done.set_result(work())
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(done)


class Changed:
    """Lets tasks wait until something is true, which can only change when `notify` is called."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def notify(self) -> None:
        """Have the waiting tasks look again."""
        self._event.set()
        self._event.clear()

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait until the condition holds."""
        while not condition():
            await self._event.wait()


class Signal(Generic[*_Values]):
    """Calls each connected listener with whatever is emitted."""

    def __init__(self) -> None:
        self._listeners: list[Callable[[*_Values], None]] = []

    def connect(self, listener: Callable[[*_Values], None]) -> None:
        """Add a listener."""
        self._listeners.append(listener)

    def emit(self, *values: *_Values) -> None:
        """Call the listeners, in the order in which they were connected."""
        for listener in self._listeners:
            listener(*values)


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
        """Run a job after the earlier ones of its key."""
        self._jobs[key] += 1
        return self._tasks.spawn(self._run(key, job))

    @asynccontextmanager
    async def hold(self, key: object) -> AsyncIterator[None]:
        """Wait for the earlier jobs of a key, and keep later ones waiting."""
        self._jobs[key] += 1
        async with self._locked(key):
            yield

    async def drain(self) -> None:
        """Wait for the jobs given so far."""
        if ends := [self.run(key, lambda: completed(None)) for key in list(self._jobs)]:
            await asyncio.wait(ends)

    async def _run(self, key: object, job: Callable[[], Awaitable[_T]]) -> _T:
        async with self._locked(key):
            return await job()

    @asynccontextmanager
    async def _locked(self, key: object) -> AsyncIterator[None]:
        try:
            async with self._locks[key]:
                yield
        finally:
            self._jobs[key] -= 1
            if not self._jobs[key]:
                del self._jobs[key], self._locks[key]
