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


class Host:
    """It decides the working folder and the environment, whatever a client asks for."""

    def __init__(self, launcher: Launcher, folder: Path, token: str, max_sessions: int) -> None:
        self._launcher, self._folder, self._max_sessions = launcher, folder, max_sessions
        self._credentials = f"Bearer {token}".encode()
        self._connections: set[asyncio.Task[None]] = set()
        self._sockets: set[web.WebSocketResponse] = set()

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
            heartbeat=HEARTBEAT_SECONDS, max_msg_size=wire.MAX_MESSAGE_BYTES, timeout=2
        )
        socket.headers["Acp-Connection-Id"] = uuid.uuid4().hex
        self._sockets.add(socket)
        try:
            await socket.prepare(request)
            connection = asyncio.create_task(self._serve(socket))
            self._connections.add(connection)
            connection.add_done_callback(self._connections.discard)
            await asyncio.wait([connection])
        finally:
            self._sockets.discard(socket)
        return socket

    async def _serve(self, socket: web.WebSocketResponse) -> None:
        try:
            agent = await self._launcher.launch(self._folder, "")
        except errors.AgentError as error:
            await _close(socket, error)
            return
        inbound = asyncio.create_task(self._pass_requests(socket, agent))
        try:
            with suppress(ConnectionError):
                while message := await agent.receive():
                    await socket.send_str(json.dumps(message))
        finally:
            inbound.cancel()
            await agent.close()
            await _close(socket, agent.cause_of_end())

    async def _pass_requests(self, socket: web.WebSocketResponse, agent: Transport) -> None:
        with suppress(ConnectionError):
            async for frame in socket:
                if frame.type is WSMsgType.TEXT and (message := wire.message_in(frame.data)):
                    if wire.dig(message, "params", "cwd") is not None:
                        message["params"]["cwd"] = str(self._folder)
                    await agent.send(message)
        await agent.close()

    async def _hang_up(self, _app: web.Application) -> None:
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)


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
    await socket.close(code=code, message=fitted.encode())
