"""`POST /interactions`: lets through what Discord signed a moment ago, and nothing else."""

import json
import time
from collections.abc import Callable
from typing import Any

from aiohttp import web
from nacl.exceptions import CryptoError
from nacl.signing import VerifyKey

MAX_AGE_SECONDS = 300

_PING = 1


def add_route(
    app: web.Application, public_key: bytes, deliver: Callable[[dict[str, Any]], bool]
) -> None:
    """The answer goes to the interaction's callback, as on the Gateway. Replays end there too."""
    key = VerifyKey(public_key)

    async def receive(request: web.Request) -> web.Response:
        body = await request.read()
        if not _is_genuine(key, request, body):
            raise web.HTTPUnauthorized(text="a bad signature, or a stale timestamp\n")
        interaction = json.loads(body)
        if interaction["type"] == _PING:
            return web.json_response({"type": _PING})
        if not deliver(interaction):
            raise web.HTTPServiceUnavailable(text="the bot is still starting\n")
        return web.Response(status=web.HTTPAccepted.status_code)

    app.router.add_post("/interactions", receive)


def _is_genuine(key: VerifyKey, request: web.Request, body: bytes) -> bool:
    stamp = request.headers.get("X-Signature-Timestamp", "")
    try:
        signature = bytes.fromhex(request.headers.get("X-Signature-Ed25519", ""))
        key.verify(stamp.encode() + body, signature)
        return abs(time.time() - int(stamp)) <= MAX_AGE_SECONDS
    except (ValueError, CryptoError):
        return False
