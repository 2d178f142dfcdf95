"""Serves a stdio agent over ACP's WebSocket transport: one process for each connection."""

import asyncio
import hmac
import json
import logging
import uuid
from collections.abc import Mapping
from contextlib import suppress

from aiohttp import WSCloseCode, WSMsgType, web

from kirocord_acp import errors, wire
from kirocord_acp.transports.base import (
    DEFAULT_PROJECT,
    Launch,
    Launcher,
    Site,
    Transport,
    close_whatever_comes,
)
from kirocord_acp.transports.greeting import RELEASE, RELEASE_HEADER, mismatch
from kirocord_acp.transports.websocket import (
    HEARTBEAT_SECONDS,
    LAST_WORDS,
    SIGNED_OUT_CLOSE_CODE,
    SITE_HEADER,
)

_log = logging.getLogger(__name__)

_MAX_CLOSE_REASON_BYTES = 123
_CLOSE_SECONDS = 2


class Host:
    """Serves the default agent at `/acp`, and each other one at `/acp/NAME`.

    It decides the working folder and the environment, whatever a client asks for.
    """

    def __init__(self, launchers: Mapping[str, Launcher], token: str, max_sessions: int) -> None:
        self._launchers = launchers
        self._max_sessions = max_sessions
        self._credentials = f"Bearer {token}".encode()
        self._connections: set[asyncio.Task[None]] = set()
        self._sockets: set[web.WebSocketResponse] = set()
        self._is_open = asyncio.Event()
        self._stopping = asyncio.Event()
        self._refused_releases: set[str] = set()

    def add_to(self, app: web.Application) -> None:
        """Add the routes to an application."""
        app.add_routes(web.get(path, self._accept) for path in ("/acp", "/acp/{agent}"))
        app.add_routes([web.get("/healthz", self._health)])
        app.on_shutdown.append(self._hang_up)

    def open(self) -> None:
        """Begin to serve. Until now, requests have waited."""
        self._is_open.set()

    async def admit(self, request: web.Request) -> None:
        """Turn away a request without the token."""
        offered = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(offered, self._credentials):
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": "Bearer"})
        await self._is_open.wait()

    def runs_this_release(self, request: web.Request) -> bool:
        """Whether a bot's request comes from this release. Any other is logged once."""
        release = request.headers.get(RELEASE_HEADER, "")
        if release != RELEASE and release not in self._refused_releases:
            self._refused_releases.add(release)
            _log.warning("A bot is turned away: %s", mismatch("it", release))
        return release == RELEASE

    def check_release(self, request: web.Request) -> None:
        """Turn away a bot that runs another release."""
        if not self.runs_this_release(request):
            text = mismatch("the bot", request.headers.get(RELEASE_HEADER, ""))
            raise web.HTTPUpgradeRequired(text=f"{text}\n", headers={RELEASE_HEADER: RELEASE})

    async def _health(self, _request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def _accept(self, request: web.Request) -> web.StreamResponse:
        await self.admit(request)
        # Any other ACP client names no site, and is served.
        if SITE_HEADER in request.headers:
            self.check_release(request)
        if not (launcher := self._launchers.get(request.match_info.get("agent", ""))):
            raise web.HTTPNotFound(text="this host has no such agent\n")
        if len(self._sockets) >= self._max_sessions:
            raise web.HTTPServiceUnavailable(text="this host is full\n")
        socket = web.WebSocketResponse(
            heartbeat=HEARTBEAT_SECONDS, max_msg_size=wire.MAX_MESSAGE_BYTES
        )
        socket.headers["Acp-Connection-Id"] = uuid.uuid4().hex
        socket.headers[RELEASE_HEADER] = RELEASE
        self._sockets.add(socket)
        try:
            await socket.prepare(request)
            connection = asyncio.create_task(self._serve(socket, launcher, _site_in(request)))
            self._connections.add(connection)
            connection.add_done_callback(self._connections.discard)
            await asyncio.wait([connection])
        except ConnectionError:
            # The client left during the handshake, and aiohttp would begin that socket's again.
            return web.Response()
        finally:
            self._sockets.discard(socket)
        return socket

    async def _serve(
        self, socket: web.WebSocketResponse, launcher: Launcher, site: Site | None
    ) -> None:
        # Only reading finds the socket's end, so it has a task that waits for nothing else.
        backlog: asyncio.Queue[wire.Json] = asyncio.Queue()
        reading = asyncio.create_task(_read_requests(socket, backlog))
        serving = asyncio.create_task(_run_agent(launcher, site, backlog, socket))
        stopping = asyncio.create_task(self._stopping.wait())
        await asyncio.wait([reading, serving, stopping], return_when=asyncio.FIRST_COMPLETED)
        for task in (reading, serving, stopping):
            task.cancel()
        await asyncio.wait([serving])
        shutdown = errors.ExitedError("the agent exited, as its host shut down")
        cause = shutdown if serving.cancelled() else serving.result()
        await _close(socket, cause)

    async def _hang_up(self, _app: web.Application) -> None:
        # A cancel would abandon an agent that is being stopped already.
        self._stopping.set()
        await asyncio.gather(*self._connections, return_exceptions=True)


def _site_in(request: web.Request) -> Site | None:
    with suppress(KeyError, ValueError):
        site = json.loads(request.headers[SITE_HEADER])
        return Site(wire.string(site, "project") or DEFAULT_PROJECT, wire.string(site, "worktree"))
    return None


async def _read_requests(socket: web.WebSocketResponse, backlog: asyncio.Queue[wire.Json]) -> None:
    with suppress(ConnectionError):
        async for frame in socket:
            if frame.type is WSMsgType.TEXT and (message := wire.message_in(frame.data)):
                backlog.put_nowait(message)


async def _run_agent(
    launcher: Launcher,
    site: Site | None,
    backlog: asyncio.Queue[wire.Json],
    socket: web.WebSocketResponse,
) -> errors.AgentError:
    """Relay until the agent ends, and return why it did."""
    # A bot that names a site takes its place here first, and then has the folder prepared.
    first = await backlog.get() if site else None
    try:
        launch = await launcher.launch(site or Site(), "")
    except errors.AgentError as error:
        return error
    feeding = asyncio.create_task(_feed(launch, first, backlog))
    try:
        await _pass_answers(launch.transport, socket)
    finally:
        feeding.cancel()
        await close_whatever_comes(launch.transport.close)
    return launch.transport.cause_of_end()


async def _feed(launch: Launch, first: wire.Json | None, backlog: asyncio.Queue[wire.Json]) -> None:
    message = first or await backlog.get()
    with suppress(ConnectionError):
        while True:
            if wire.dig(message, "params", "cwd") is not None:
                message["params"]["cwd"] = launch.folder
            await launch.transport.send(message)
            message = await backlog.get()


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
        code = SIGNED_OUT_CLOSE_CODE
        reason = cause.detail
    elif isinstance(cause, errors.TooLargeError):
        code = WSCloseCode.MESSAGE_TOO_BIG
    fitted = reason.encode()[:_MAX_CLOSE_REASON_BYTES].decode(errors="ignore")
    # aiohttp's own timeout doesn't cover writing to a client that has stopped reading.
    with suppress(TimeoutError, ConnectionError):
        async with asyncio.timeout(_CLOSE_SECONDS):
            if fitted != reason:
                words = {"jsonrpc": "2.0", "method": LAST_WORDS, "params": {"reason": reason}}
                await socket.send_json(words)
            await socket.close(code=code, message=fitted.encode())
