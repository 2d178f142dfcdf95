"""JSON-RPC to one agent, with deadlines, and with every failure as an `AgentError`."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NoReturn

from kirocord_acp.errors import TimedOutError
from kirocord_acp.failures import error_from
from kirocord_acp.sdk import Connection, RequestError
from kirocord_acp.transports.base import Transport
from kirocord_acp.wire import Json


class Rpc:
    """The SDK's raw connection. Its typed client drops the `models` block."""

    def __init__(
        self,
        transport: Transport,
        handler: Callable[[str, Any, bool], Awaitable[Any]],
        seconds: float,
    ) -> None:
        self._transport = transport
        self._connection = Connection(handler, transport)
        self._seconds = seconds

    async def request(self, method: str, params: Json, seconds: float | None = None) -> Json:
        """Send a request, and wait a limited time for its result."""
        seconds = seconds or self._seconds
        try:
            # Unlike `wait_for`, this adds no task, so a result keeps its place among the updates.
            async with asyncio.timeout(seconds):
                return await self.request_patiently(method, params)
        except TimeoutError:
            cause = f"the agent timed out: no answer to {method} in {seconds:g} s"
            raise TimedOutError(cause) from None

    async def request_patiently(self, method: str, params: Json) -> Json:
        """Send a request, and wait for its result with no limit."""
        try:
            result = await self._connection.send_request(method, params)
        except RequestError as error:
            raise error_from(error.code, str(error), error.data) from None
        except ConnectionError:
            await self.fail()
        if isinstance(result, dict):
            return result
        return {}

    async def fail(self) -> NoReturn:
        """Raise the reason why the agent is gone."""
        await self.close()
        raise self._transport.cause_of_end() from None

    async def notify(self, method: str, params: Json) -> None:
        """Send a notification, unless the agent is gone."""
        with suppress(ConnectionError):
            await self._connection.send_notification(method, params)

    async def close(self) -> None:
        """Return once the agent is gone."""
        try:
            await self._transport.close()
        finally:
            await self._connection.close()
