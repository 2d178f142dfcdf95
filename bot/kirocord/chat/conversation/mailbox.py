"""Runs a conversation's steps one at a time, in order, so that its state needs no lock."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from kirocord.concurrency import Tasks

_T = TypeVar("_T")


class Mailbox:
    """Runs steps, which wait for the store alone, and children, which may wait for anything."""

    def __init__(
        self, tasks: Tasks, on_step: Callable[[], None], on_empty: Callable[[], None]
    ) -> None:
        self._tasks = tasks
        self._on_step = on_step
        self._on_empty = on_empty
        self._order = asyncio.Lock()
        self._unfinished = 0

    def post(self, step: Callable[[], Awaitable[_T]]) -> asyncio.Task[_T]:
        """Run a step after those posted before it."""
        return self.spawn(self._in_order(step))

    def spawn(self, child: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
        """Run a child beside the steps. To change anything, it posts one."""
        self._unfinished += 1
        task = self._tasks.spawn(child)
        task.add_done_callback(self._finished)
        return task

    async def _in_order(self, step: Callable[[], Awaitable[_T]]) -> _T:
        async with self._order:
            try:
                return await step()
            finally:
                self._on_step()

    def _finished(self, _task: object) -> None:
        self._unfinished -= 1
        if not self._unfinished:
            self._on_empty()
