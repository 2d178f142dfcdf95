"""Keeps the bot below Discord's overall rate limit, and sees a request through a bad moment."""

import asyncio
import heapq
import itertools
import logging
from collections.abc import Awaitable, Callable
from enum import IntEnum
from typing import TypeVar

import hikari

_log = logging.getLogger(__name__)
_T = TypeVar("_T")

# Discord allows 50. The rest is for requests that hikari makes itself.
REQUESTS_A_SECOND = 45

_RETRY_SECONDS = (0.25, 1, 2, 4, 8, 15, 30, 60, 60, 60, 60)


class Priority(IntEnum):
    """The lowest goes first."""

    REPLY = 0
    EDIT = 1
    DECORATION = 2


def is_passing(error: hikari.HTTPError) -> bool:
    return not isinstance(error, hikari.ClientHTTPResponseError)


class Pacer:
    """A permit comes back a second after its request ends.

    Counting from the start wouldn't do: hikari may hold a request back for its route's own limit.
    """

    def __init__(self, permits: int = REQUESTS_A_SECOND) -> None:
        self._free = permits
        self._waiting: list[tuple[Priority, int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()

    async def send(
        self, request: Callable[[], Awaitable[_T]], priority: Priority = Priority.REPLY
    ) -> _T:
        """Only a reply is tried again: the next edit mends a lost one."""
        for pause in _RETRY_SECONDS if priority is Priority.REPLY else ():
            try:
                return await self._send_once(request, priority)
            except hikari.HTTPError as error:
                if not is_passing(error):
                    raise
                _log.warning("Discord failed, and is asked again in %g s: %s", pause, error)
            await asyncio.sleep(pause)
        return await self._send_once(request, priority)

    async def _send_once(self, request: Callable[[], Awaitable[_T]], priority: Priority) -> _T:
        loop = asyncio.get_running_loop()
        if self._free:
            self._free -= 1
        else:
            permit = loop.create_future()
            heapq.heappush(self._waiting, (priority, next(self._arrivals), permit))
            await permit
        try:
            return await request()
        finally:
            loop.call_later(1, self._give_back)

    def _give_back(self) -> None:
        while self._waiting:
            *_, permit = heapq.heappop(self._waiting)
            if not permit.cancelled():
                permit.set_result(None)
                return
        self._free += 1
