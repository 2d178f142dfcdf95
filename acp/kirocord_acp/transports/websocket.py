"""An agent on another machine, over ACP's WebSocket transport."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from socket import SHUT_RDWR

import aiohttp
from multidict import CIMultiDict

from kirocord_acp import errors, wire
from kirocord_acp.transports.greeting import (
    RELEASE_HEADER,
    headers_for,
    mismatch,
    printable,
    unreachable,
)

HEARTBEAT_SECONDS = 20
SIGNED_OUT_CLOSE_CODE = 4001
# A close frame holds only 123 bytes, so a host sends a longer reason ahead of it.
LAST_WORDS = "_kirocord/last_words"
SITE_HEADER = "Kirocord-Site"

_CONNECT_SECONDS = 5
_CLOSE_SECONDS = 4


class WebSocketTransport:
    """One connection is one agent process on the host."""

    def __init__(
        self,
        url: str,
        client: aiohttp.ClientSession,
        socket: aiohttp.ClientWebSocketResponse,
        handshake: Mapping[str, str],
    ) -> None:
        self.url = url
        # `Hosts` puts a kirocord host's id here.
        self.host = url
        self.is_to_a_kirocord_host = RELEASE_HEADER in handshake
        self.ending = asyncio.Event()
        self._client = client
        self._socket = socket
        self._tcp = socket.get_extra_info("socket")
        self._last_words = ""
        self._last_frame: aiohttp.WSMessage | None = None
        self.closed = asyncio.create_task(self._keep())

    @classmethod
    async def connect(cls, url: str, token: str, site: Mapping[str, str]) -> "WebSocketTransport":
        handshake: CIMultiDict[str] = CIMultiDict()

        async def note_headers(
            _client: object, _context: object, end: aiohttp.TraceRequestEndParams
        ) -> None:
            handshake.update(end.response.headers)

        # A WebSocket has no other public way to the headers of its handshake.
        tracing = aiohttp.TraceConfig()
        tracing.on_request_end.append(note_headers)
        client = aiohttp.ClientSession(
            cookie_jar=aiohttp.CookieJar(unsafe=True),
            headers={SITE_HEADER: json.dumps(site), **headers_for(token)},
            trace_configs=[tracing],
        )
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                socket = await client.ws_connect(
                    url, heartbeat=HEARTBEAT_SECONDS, max_msg_size=wire.MAX_MESSAGE_BYTES
                )
        except BaseException as error:
            await client.close()
            if isinstance(error, aiohttp.ClientError | OSError):
                raise _refusal(url, error, handshake) from error
            raise
        return cls(url, client, socket, handshake)

    async def send(self, message: wire.Json) -> None:
        await self._socket.send_str(json.dumps(message))

    async def receive(self) -> wire.Json | None:
        while (frame := await self._socket.receive()).type in (
            aiohttp.WSMsgType.TEXT,
            aiohttp.WSMsgType.BINARY,
        ):
            message = wire.message_in(frame.data)
            if message and message.get("method") == LAST_WORDS:
                self._last_words = wire.string(message, "params", "reason")
            elif message:
                return message
        self._last_frame = frame
        self.ending.set()
        return None

    async def close(self) -> None:
        self.ending.set()
        await asyncio.shield(self.closed)

    def cause_of_end(self) -> errors.AgentError:
        frame = self._last_frame
        code = getattr(frame.data, "code", frame.data) if frame else None
        reason = self._last_words or (frame and frame.extra)
        if code == aiohttp.WSCloseCode.MESSAGE_TOO_BIG:
            return errors.TooLargeError("a message to or from the agent is too large: over 32 MiB")
        if code == SIGNED_OUT_CLOSE_CODE:
            return errors.SignedOutError(reason or "")
        where = printable(self.url)
        if reason:
            return errors.ExitedError(f"{reason} (on {where})")
        return errors.DisconnectedError(f"the agent exited, or the connection to {where} was lost")

    async def _keep(self) -> None:
        await self.ending.wait()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_CLOSE_SECONDS):
                    await self._socket.close()
        finally:
            # A close waits for unsent data, so a send to a silent host would never return.
            if self._tcp:
                with suppress(OSError):
                    self._tcp.shutdown(SHUT_RDWR)
            await self._client.close()


def _refusal(url: str, error: Exception, handshake: Mapping[str, str]) -> errors.AgentError:
    where = printable(url)
    status = error.status if isinstance(error, aiohttp.ClientResponseError) else None
    if status == HTTPStatus.SERVICE_UNAVAILABLE:
        return errors.HostsFullError([url])
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return errors.AgentError(
            f"{where} refused the token: set [agent] token to that host's [host] token"
        )
    if status == HTTPStatus.UPGRADE_REQUIRED and RELEASE_HEADER in handshake:
        return unreachable(url, mismatch("it", handshake[RELEASE_HEADER]))
    if status:
        return unreachable(url, f"it answered HTTP {status}")
    return unreachable(url, str(error) or "timed out")
