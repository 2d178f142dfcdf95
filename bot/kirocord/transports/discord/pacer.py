"""Keeps the bot below Discord's overall rate limit, and sees a request through a bad moment."""

import asyncio
import heapq
import itertools
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from enum import IntEnum
from functools import partial
from http import HTTPStatus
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

_REQUEST_SECONDS = 30
# 1 Mbit/s.
_SLOWEST_BYTES_A_SECOND = 125_000
_GARBLED_TRIES = 3


class Priority(IntEnum):
    """The lowest goes first. An optional request doesn't even wait out a rate limit."""

    REPLY = 0
    EDIT = 1
    UPLOAD = 2
    BACKLOG = 3
    DECORATION = 4
    OPTIONAL = 5


_priority = ContextVar("priority", default=Priority.REPLY)
_time_limit: ContextVar[float] = ContextVar("time limit", default=_REQUEST_SECONDS)


def is_uploading() -> bool:
    """Whether the request that is being made is an upload, which nothing else may wait for."""
    return _priority.get() is Priority.UPLOAD


def seconds_for(size: int, least_seconds: float = _REQUEST_SECONDS) -> float:
    """How long a request that carries so many bytes may take."""
    return least_seconds + size / _SLOWEST_BYTES_A_SECOND


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Give each request that is made in here so long on the wire."""
    token = _time_limit.set(seconds)
    try:
        yield
    finally:
        _time_limit.reset(token)


class GarbledError(hikari.HTTPError):
    """Discord's reply made no sense. The request has most likely taken effect."""


def is_passing(error: hikari.HTTPError) -> bool:
    """Whether the same request may work later. A refused token says nothing about the request."""
    is_refusal = isinstance(error, hikari.ClientHTTPResponseError)
    return not is_refusal or isinstance(error, hikari.UnauthorizedError)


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
        # A ban covers every request, and the overall limit those that have the token.
        self._banned_until = 0.0
        self._limited_until = 0.0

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
        """As aiohttp's middleware, hold each request back until it may go, and time it."""
        counts = aiohttp.hdrs.AUTHORIZATION in request.headers
        if counts:
            await self._take_permit()
        try:
            await self._wait_out_holds(counts=counts)
            async with asyncio.timeout(_time_limit.get()):
                response = await send(request)
                await response.read()
        finally:
            if counts:
                # From its end, since Discord may have counted it at any moment until then.
                asyncio.get_running_loop().call_later(1, self._give_back)
        if response.status == HTTPStatus.TOO_MANY_REQUESTS:
            await self._obey(response)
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
        route = (request.func.__name__, request.args[0], priority is Priority.UPLOAD)
        try:
            # hikari's buckets don't survive a request that is cancelled while it waits.
            return await asyncio.shield(self._routes.run(route, job))
        finally:
            is_wanted = False

    async def _obey(self, refusal: aiohttp.ClientResponse) -> None:
        """Wait out the 429s that hikari would answer with another request at once."""
        seconds = _retry_after(refusal)
        scope = refusal.headers.get("X-RateLimit-Scope")
        if scope == "global" or "X-RateLimit-Global" in refusal.headers:
            self._limited_until = max(self._limited_until, time.monotonic() + seconds)
        elif seconds and not scope and "X-RateLimit-Bucket" not in refusal.headers:
            _log.error("Discord bans this address for %g s, and nothing is sent meanwhile", seconds)
            self._banned_until = max(self._banned_until, time.monotonic() + seconds)
        _give_up_if_optional()
        if scope == "user" and refusal.headers.get("X-RateLimit-Remaining") == "0":
            await asyncio.sleep(seconds)

    async def _wait_out_holds(self, *, counts: bool) -> None:
        while True:
            until = max(self._banned_until, self._limited_until if counts else 0)
            if (seconds := until - time.monotonic()) <= 0:
                return
            _give_up_if_optional()
            await asyncio.sleep(seconds)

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


def _retry_after(refusal: aiohttp.ClientResponse) -> float:
    with suppress(KeyError, ValueError):
        return float(refusal.headers[aiohttp.hdrs.RETRY_AFTER])
    with suppress(KeyError, ValueError):
        return float(refusal.headers["X-RateLimit-Reset-After"])
    return 0


def _give_up_if_optional() -> None:
    if _priority.get() is Priority.OPTIONAL:
        raise hikari.HTTPError("it is rate limited")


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
