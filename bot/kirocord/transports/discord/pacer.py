"""Keeps the bot below Discord's overall rate limit, and sees a request through a bad moment."""

import asyncio
import heapq
import itertools
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from enum import IntEnum
from functools import partial
from http import HTTPStatus
from http.client import responses
from typing import Any, TypeAlias, TypeVar

import aiohttp
import hikari

from kirocord.concurrency import Lanes, Tasks
from kirocord_acp.backoff import Backoff

_log = logging.getLogger(__name__)
_T = TypeVar("_T")
# Its route is its function and its first argument, which is a channel or a server.
Request: TypeAlias = partial[Coroutine[Any, Any, _T]]

# Discord allows 50.
REQUESTS_A_SECOND = 45
A_DAY = 24 * 3600
# For what must not be skipped, however short `catch_up_minutes` is.
MIN_RETRY_SECONDS = 60

_REQUEST_SECONDS = 60
_GARBLED_TRIES = 3


class Priority(IntEnum):
    """The lowest goes first. An optional request doesn't even wait out a rate limit."""

    REPLY = 0
    EDIT = 1
    BACKLOG = 2
    DECORATION = 3
    OPTIONAL = 4


_priority = ContextVar("priority", default=Priority.REPLY)


class GarbledError(hikari.HTTPError):
    """Discord's reply made no sense. The request has most likely taken effect."""


def is_passing(error: hikari.HTTPError) -> bool:
    """Whether the same request may work later. A refused token says nothing about the request."""
    is_refusal = isinstance(error, hikari.ClientHTTPResponseError)
    return not is_refusal or isinstance(error, hikari.UnauthorizedError)


def reason_for(error: hikari.HTTPError) -> str:
    """Discord's own words, with no address in them."""
    if isinstance(error, hikari.ClientHTTPResponseError):
        return error.message.rstrip(".") or responses.get(error.status, "refused")
    return "Discord failed"


class Pacer:
    """Paces and repeats requests. One takes a permit only as it goes on the wire.

    So each page of a history counts, and a request that sleeps through a 429 holds no permit.
    """

    def __init__(self, permits: int = REQUESTS_A_SECOND) -> None:
        self._free = permits
        self._waiting: list[tuple[Priority, int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()
        self._tasks = Tasks(hikari.HTTPError)
        self._routes = Lanes(self._tasks)

    async def send(
        self,
        request: Request[_T],
        priority: Priority = Priority.REPLY,
        *,
        retry_seconds: float = 0,
    ) -> _T:
        """Make a request, and through so many seconds of an outage make it again."""
        deadline = time.monotonic() + retry_seconds
        backoff = Backoff(first_seconds=0.25, longest_seconds=15)
        garbled = 0
        while True:
            try:
                return await self._send_once(request, priority)
            except hikari.HTTPError as error:
                if isinstance(error, GarbledError):
                    garbled += 1
                wait = backoff.next_pause()
                if isinstance(error, hikari.RateLimitTooLongError):
                    wait = error.retry_after
                is_hopeless = not is_passing(error) or garbled == _GARBLED_TRIES
                if is_hopeless or time.monotonic() + wait > deadline:
                    raise
                _log.warning("Discord failed, and is asked again in %g s: %s", wait, error)
            await asyncio.sleep(wait)

    async def pace(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """As aiohttp's middleware, hold back each request that counts: one that has the token."""
        if aiohttp.hdrs.AUTHORIZATION in request.headers:
            await self._take_permit()
            try:
                async with asyncio.timeout(_REQUEST_SECONDS):
                    response = await send(request)
            finally:
                # From its end, since Discord may have counted it at any moment until then.
                asyncio.get_running_loop().call_later(1, self._give_back)
        else:
            response = await send(request)
        if response.status == HTTPStatus.TOO_MANY_REQUESTS and _priority.get() is Priority.OPTIONAL:
            response.release()
            raise hikari.HTTPError("it is rate limited")
        return response

    async def close(self) -> None:
        """Break off the requests in flight."""
        await self._tasks.close()

    async def _send_once(self, request: Request[_T], priority: Priority) -> _T:
        async def job() -> _T:
            if not is_wanted:
                raise asyncio.CancelledError
            _priority.set(priority)
            return await with_known_errors(request)

        is_wanted = True
        route = (request.func.__name__, request.args[0])
        try:
            # hikari's buckets don't survive a request that is cancelled while it waits.
            return await asyncio.shield(self._routes.run(route, job))
        finally:
            is_wanted = False

    async def _take_permit(self) -> None:
        if self._free:
            self._free -= 1
            return
        permit = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (_priority.get(), next(self._arrivals), permit))
        await permit

    def _give_back(self) -> None:
        while self._waiting:
            *_, permit = heapq.heappop(self._waiting)
            if not permit.cancelled():
                permit.set_result(None)
                return
        self._free += 1


async def with_known_errors(request: Callable[[], Awaitable[_T]]) -> _T:
    """Make a request that raises nothing but `hikari.HTTPError`, whatever comes back."""
    try:
        return await request()
    except hikari.ClientHTTPResponseError as error:
        is_explained = "json" in error.headers.get(aiohttp.hdrs.CONTENT_TYPE, "")
        if is_explained or error.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            raise
        # Discord explains its refusals, so this is something on the way, such as a proxy.
        raise hikari.HTTPError(f"the connection failed ({error.status})") from error
    except hikari.HTTPError:
        raise
    except (aiohttp.ClientError, TimeoutError, hikari.ComponentStateConflictError) as error:
        raise hikari.HTTPError(f"the connection failed ({type(error).__name__})") from error
    except Exception as error:
        # hikari's parser raises whatever it runs into.
        raise GarbledError(f"its reply makes no sense ({error!r})") from error


async def persist(read: Callable[[], Awaitable[_T]], seconds: float) -> _T:
    """Read what must not be skipped, again and again, unless it is gone. A 403 may pass too."""
    deadline = time.monotonic() + seconds
    backoff = Backoff(first_seconds=1, longest_seconds=120)
    while True:
        try:
            return await read()
        except hikari.HTTPError as error:
            if isinstance(error, hikari.NotFoundError) or time.monotonic() > deadline:
                raise
            pause = backoff.next_pause()
            _log.warning("A read from Discord failed, and is tried again in %d s: %s", pause, error)
        await asyncio.sleep(pause)
