"""Serves a stdio agent over ACP's WebSocket transport: one process for each connection."""

import asyncio
import hmac
import json
import logging
import uuid
from contextlib import suppress
from pathlib import Path

from aiohttp import WSCloseCode, WSMsgType, web

from kirocord_acp import errors, wire
from kirocord_acp.transports.base import Launcher, Transport
from kirocord_acp.transports.websocket import HEARTBEAT_SECONDS, SIGNED_OUT_CLOSE_CODE

_log = logging.getLogger(__name__)

_MAX_CLOSE_REASON_BYTES = 123
_CLOSE_SECONDS = 2


class Host:
    """It decides the working folder and the environment, whatever a client asks for."""

    def __init__(self, launcher: Launcher, folder: Path, token: str, max_sessions: int) -> None:
        self._launcher, self._folder, self._max_sessions = launcher, folder, max_sessions
        self._credentials = f"Bearer {token}".encode()
        self._connections: set[asyncio.Task[None]] = set()
        self._sockets: set[web.WebSocketResponse] = set()
        self._stopping = asyncio.Event()

    def application(self) -> web.Application:
        app = web.Application()
        app.add_routes([web.get("/acp", self._accept), web.get("/healthz", self._health)])
        app.on_shutdown.append(self._hang_up)
        return app

    async def _health(self, _request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def _accept(self, request: web.Request) -> web.StreamResponse:
        offered = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(offered, self._credentials):
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": "Bearer"})
        if len(self._sockets) >= self._max_sessions:
            raise web.HTTPServiceUnavailable(text="this host is full\n")
        socket = web.WebSocketResponse(
            heartbeat=HEARTBEAT_SECONDS, max_msg_size=wire.MAX_MESSAGE_BYTES
        )
        socket.headers["Acp-Connection-Id"] = uuid.uuid4().hex
        self._sockets.add(socket)
        try:
            await socket.prepare(request)
            connection = asyncio.create_task(self._serve(socket))
            self._connections.add(connection)
            connection.add_done_callback(self._connections.discard)
            await asyncio.wait([connection])
        except ConnectionError:
            # The client left during the handshake, and aiohttp would begin that socket's again.
            return web.Response()
        finally:
            self._sockets.discard(socket)
        return socket

    async def _serve(self, socket: web.WebSocketResponse) -> None:
        try:
            agent = await self._launcher.launch(self._folder, "")
        except errors.AgentError as error:
            await _close(socket, error)
            return
        try:
            await self._relay(socket, agent)
        finally:
            await agent.close()
        shutdown = errors.ExitedError("the agent exited, as its host shut down")
        await _close(socket, shutdown if self._stopping.is_set() else agent.cause_of_end())

    async def _relay(self, socket: web.WebSocketResponse, agent: Transport) -> None:
        """Until either side ends. Only reading finds the socket's end, so it waits for no write."""
        backlog: asyncio.Queue[wire.Json] = asyncio.Queue()
        reading = asyncio.create_task(self._read_requests(socket, backlog))
        feeding = asyncio.create_task(_feed(agent, backlog))
        answering = asyncio.create_task(_pass_answers(agent, socket))
        stopping = asyncio.create_task(self._stopping.wait())
        try:
            await asyncio.wait([reading, answering, stopping], return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in (reading, feeding, answering, stopping):
                task.cancel()

    async def _read_requests(
        self, socket: web.WebSocketResponse, backlog: asyncio.Queue[wire.Json]
    ) -> None:
        with suppress(ConnectionError):
            async for frame in socket:
                if frame.type is WSMsgType.TEXT and (message := wire.message_in(frame.data)):
                    if wire.dig(message, "params", "cwd") is not None:
                        message["params"]["cwd"] = str(self._folder)
                    backlog.put_nowait(message)

    async def _hang_up(self, _app: web.Application) -> None:
        # A cancel would abandon an agent that is being stopped already.
        self._stopping.set()
        await asyncio.gather(*self._connections, return_exceptions=True)


async def _feed(agent: Transport, backlog: asyncio.Queue[wire.Json]) -> None:
    with suppress(ConnectionError):
        while True:
            await agent.send(await backlog.get())


async def _pass_answers(agent: Transport, socket: web.WebSocketResponse) -> None:
    with suppress(ConnectionError):
        while message := await agent.receive():
            await socket.send_str(json.dumps(message))


async def _close(socket: web.WebSocketResponse, cause: errors.AgentError) -> None:
    if socket.closed:
        return
    _log.warning("A connection ends: %s", cause)
    code: int = WSCloseCode.INTERNAL_ERROR
    reason = str(cause)
    if isinstance(cause, errors.SignedOutError):
        code, reason = SIGNED_OUT_CLOSE_CODE, cause.detail
    elif isinstance(cause, errors.TooLargeError):
        code = WSCloseCode.MESSAGE_TOO_BIG
    fitted = reason.encode()[:_MAX_CLOSE_REASON_BYTES].decode(errors="ignore")
    # aiohttp's own timeout doesn't cover writing to a client that has stopped reading.
    with suppress(TimeoutError):
        async with asyncio.timeout(_CLOSE_SECONDS):
            await socket.close(code=code, message=fitted.encode())
