"""What makes a conversation its state's one owner: steps that run one at a time, in order."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from kirocord.concurrency import Tasks

_T = TypeVar("_T")


class Mailbox:
    """A step waits for the store alone. Whatever waits longer is a child, and posts a step."""

    def __init__(
        self, tasks: Tasks, load: Callable[[], Awaitable[None]], on_empty: Callable[[], None]
    ) -> None:
        self._tasks, self._on_empty = tasks, on_empty
        self._load: Callable[[], Awaitable[None]] | None = load
        self._order = asyncio.Lock()
        self._unfinished = 0

    def post(self, step: Callable[[], Awaitable[_T]]) -> asyncio.Task[_T]:
        return self.spawn(self._in_order(step))

    def spawn(self, child: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
        self._unfinished += 1
        task = self._tasks.spawn(child)
        task.add_done_callback(self._finished)
        return task

    async def _in_order(self, step: Callable[[], Awaitable[_T]]) -> _T:
        async with self._order:
            if self._load:
                await self._load()
                self._load = None
            return await step()

    def _finished(self, _task: object) -> None:
        self._unfinished -= 1
        if not self._unfinished:
            self._on_empty()
