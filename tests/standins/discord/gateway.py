"""Discord's Gateway for one shard: identify, heartbeat, resume, stream compression."""

import json
import zlib
from collections.abc import Callable

import zstandard
from aiohttp import web

from . import payloads
from .payloads import Json

DISPATCH, HEARTBEAT, IDENTIFY, RESUME, INVALID_SESSION, HELLO, HEARTBEAT_ACK = 0, 1, 2, 6, 9, 10, 11
GUILD_MESSAGES, DIRECT_MESSAGES, MESSAGE_CONTENT = 1 << 9, 1 << 12, 1 << 15
GUILD_TYPING, DIRECT_TYPING = 1 << 11, 1 << 14


def _packer(compression: str) -> Callable[[bytes], bytes]:
    if compression == "zstd-stream":
        zstd = zstandard.ZstdCompressor().compressobj()
        return lambda data: zstd.compress(data) + zstd.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
    deflate = zlib.compressobj()
    return lambda data: deflate.compress(data) + deflate.flush(zlib.Z_SYNC_FLUSH)


class Gateway:
    def __init__(self, channels: dict[str, Json]) -> None:
        self.url = ""
        self.sessions_opened = 0
        self.intents = 0
        self.accepting = True
        self.is_resume_address_down = False
        self.refuse_with: int | None = None
        self.unavailable_guilds: list[str] = []  # READY names these too, and they never come.
        self._channels = channels
        self._socket: web.WebSocketResponse | None = None
        self._pack: Callable[[bytes], bytes] | None = None
        self._events: list[Json] | None = None

    async def dispatch(self, name: str, data: Json) -> None:
        if self._events is not None:
            event = {"op": DISPATCH, "t": name, "s": len(self._events) + 1, "d": data}
            self._events.append(json.loads(json.dumps(event)))
            await self._send(event)

    async def deliver(self, message: Json, event: str = "MESSAGE_CREATE") -> None:
        """Send as much of a message as the bot's intents let it see."""
        in_guild = "guild_id" in message
        involved = payloads.APP in [
            each["id"] for each in (message["author"], *message["mentions"])
        ]
        if in_guild and not involved and not self.intents & MESSAGE_CONTENT:
            message = message | {"content": "", "attachments": [], "embeds": [], "components": []}
        if self.intents & (GUILD_MESSAGES if in_guild else DIRECT_MESSAGES):
            await self.dispatch(event, message)

    async def drop(self, *, resumable: bool, code: int = 4000) -> None:
        """Close the socket. Events from now on are replayed only to a resumable session."""
        if not resumable:
            self._events = None
        if socket := self._socket:
            self._socket = None
            await socket.close(code=code)

    async def serve(self, request: web.Request) -> web.StreamResponse:
        if not self.accepting or (request.path == "/resume" and self.is_resume_address_down):
            return web.Response(status=503)
        self._socket = socket = web.WebSocketResponse(timeout=0.5)
        self._pack = _packer(request.query["compress"]) if "compress" in request.query else None
        await socket.prepare(request)
        await self._send({"op": HELLO, "d": {"heartbeat_interval": 41250}})
        async for frame in socket:
            if isinstance(frame.data, str | bytes):
                await self._answer(json.loads(frame.data))
        return socket

    async def _answer(self, payload: Json) -> None:
        if payload["op"] == HEARTBEAT:
            await self._send({"op": HEARTBEAT_ACK})
        elif payload["op"] == IDENTIFY and self.refuse_with:
            await self.drop(resumable=False, code=self.refuse_with)
        elif payload["op"] == IDENTIFY:
            self.intents = payload["d"]["intents"]
            await self._open_session()
        elif payload["op"] == RESUME and self._events is None:
            await self._send({"op": INVALID_SESSION, "d": False})
        elif payload["op"] == RESUME and self._events is not None:
            for event in self._events[payload["d"]["seq"] :]:
                await self._send(event)
            await self.dispatch("RESUMED", {})

    async def _open_session(self) -> None:
        self._events = []
        guilds = [payloads.GUILD, *self.unavailable_guilds]
        ready = {
            "v": 10,
            "user": payloads.own_user(),
            "session_id": payloads.snowflake(),
            "resume_gateway_url": self.url.replace("/gateway", "/resume"),
            "guilds": [{"id": each, "unavailable": True} for each in guilds],
            "application": {"id": payloads.APP, "flags": 0},
        }
        await self.dispatch("READY", ready)
        await self.dispatch("GUILD_CREATE", payloads.guild(list(self._channels.values())))
        self.sessions_opened += 1

    async def _send(self, payload: Json) -> None:
        if self._socket is None or self._socket.closed:
            return
        text = json.dumps(payload)
        try:
            if self._pack:
                await self._socket.send_bytes(self._pack(text.encode()))
            else:
                await self._socket.send_str(text)
        except ConnectionError:
            self._socket = None
