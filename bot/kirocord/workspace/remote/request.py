"""One request for file work, which may take any time while its host shows signs of life."""

import asyncio
import uuid
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import aiohttp

from kirocord.workspace.base import HostAwayError, OutcomeUnknownError
from kirocord.workspace.remote import wire
from kirocord_acp.transports.greeting import (
    RELEASE_HEADER,
    beside,
    headers_for,
    mismatch,
    printable,
)

_PROBE_SECONDS = 5
_QUICK_PROBE_SECONDS = 2
_SILENCE_SECONDS = 30
_WORK_TIME = aiohttp.ClientTimeout(connect=5)


class HostRequest:
    """Sends one request, and waits for as long as the host says that it is at work on it."""

    def __init__(self, url: str, token: str, method: str) -> None:
        self._url = url
        self._where = f"the agent's host {printable(url)}"
        self._method = method
        self._id = uuid.uuid4().hex
        self._headers = {**headers_for(token), wire.REQUEST_HEADER: self._id}
        self._deadline: asyncio.Timeout | None = None
        self._has_ended = asyncio.Event()

    async def send(self, arguments: dict[str, Any]) -> Any:
        """Return the result, or raise `WorkspaceError`."""
        where = self._where
        watching = asyncio.create_task(self._watch())
        try:
            async with asyncio.timeout(_SILENCE_SECONDS) as self._deadline:
                return await self._post(arguments)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise HostAwayError(f"{where} didn't answer: {type(error).__name__}") from error
        except TimeoutError:
            raise OutcomeUnknownError(f"{where} has gone silent") from None
        except (aiohttp.ClientError, ValueError, KeyError) as error:
            raise OutcomeUnknownError(f"{where} didn't answer: {type(error).__name__}") from error
        finally:
            self._deadline = None
            watching.cancel()
            self._has_ended.set()

    async def give_up_if_silent(self) -> bool:
        """End the wait now, unless the host shows a sign of life. Return whether it was ended."""
        if await self._ask_host(_QUICK_PROBE_SECONDS) or not self._deadline:
            return False
        self._wait_for(0)
        await self._has_ended.wait()
        return True

    async def _post(self, arguments: dict[str, Any]) -> Any:
        body = wire.arguments_of(self._method).dump_json((arguments,))
        async with self._request("POST", self._method, data=body, timeout=_WORK_TIME) as response:
            answer = bytearray()
            async for chunk in response.content.iter_any():
                answer += chunk
                self._wait_for(_SILENCE_SECONDS)
        if response.status == HTTPStatus.CONFLICT:
            raise wire.read_refusal(bytes(answer))
        if response.status == HTTPStatus.UPGRADE_REQUIRED:
            raise HostAwayError(mismatch(self._where, response.headers.get(RELEASE_HEADER, "")))
        if HTTPStatus.MULTIPLE_CHOICES <= response.status < HTTPStatus.INTERNAL_SERVER_ERROR:
            raise HostAwayError(f"{self._where} answered HTTP {response.status}")
        response.raise_for_status()
        return wire.result_of(self._method).validate_json(answer)[0]

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_PROBE_SECONDS)
            if await self._ask_host(_PROBE_SECONDS) == HTTPStatus.NO_CONTENT:
                self._wait_for(_SILENCE_SECONDS)

    async def _ask_host(self, seconds: float) -> int | None:
        """The status with which the host says whether it is at work on this. None for silence."""
        timeout = aiohttp.ClientTimeout(total=seconds)
        with suppress(aiohttp.ClientError, OSError):
            async with self._request("GET", f"requests/{self._id}", timeout=timeout) as response:
                if response.status < HTTPStatus.INTERNAL_SERVER_ERROR:
                    return int(response.status)
        return None

    def _wait_for(self, seconds: float) -> None:
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(asyncio.get_running_loop().time() + seconds)

    def _request(self, verb: str, path: str, **how: Any) -> Any:
        address = beside(self._url, f"workspace/{path}")
        return aiohttp.request(verb, address, headers=self._headers, allow_redirects=False, **how)
