"""The HTTP connections to Discord, which stay open, and the clock that their replies tell."""

import asyncio
import logging
import math
import os
import time
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from urllib.request import getproxies

import aiohttp
import hikari

from kirocord.chat.ports import Meter
from kirocord.transports.discord.pacer import Pacer
from kirocord.transports.discord.patches import patch_rest
from kirocord_acp.backoff import Backoff

_log = logging.getLogger(__name__)

_START_SECONDS = 60
_CLOCK_ERROR_SECONDS = 10
# Shorter than the few minutes after which routers forget a connection in silence.
_KEPT_SECONDS = 120
# For a message's reaction, the sign that the bot is typing, and the answer.
_WARM_CONNECTIONS = 3
_WARMING_TIME = aiohttp.ClientTimeout(total=5)


def proxy_settings() -> hikari.impl.ProxySettings:
    """Have aiohttp follow `HTTPS_PROXY` and `NO_PROXY`, for the Gateway too."""
    proxies = getproxies()
    for scheme, websocket in (("http", "ws"), ("https", "wss")):
        if scheme in proxies and websocket not in proxies:
            os.environ[f"{websocket}_proxy"] = proxies[scheme]
    # Trusting the environment costs each request a look at it, on a thread.
    return hikari.impl.ProxySettings(trust_env=bool(proxies.keys() - {"no"}))


class Clock:
    """Discord's time: this machine's, moved as little as the `Date` headers require."""

    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()

    def now(self) -> float:
        """Seconds since 1970."""
        return time.monotonic() + self._offset

    def id_before_now(self) -> hikari.Snowflake:
        """An id below that of all that Discord makes from now on, though the clock may be off."""
        return id_at(self.now() - _CLOCK_ERROR_SECONDS)

    def correct(self, date: str, asked_at: float) -> None:
        """Take the header of a reply that has just come. It names a second since the request."""
        with suppress(ValueError):
            second = parsedate_to_datetime(date).timestamp()
            self._offset = min(max(self._offset, second - time.monotonic()), second + 1 - asked_at)


def id_at(moment: float) -> hikari.Snowflake:
    """The id of a message sent at this time."""
    return hikari.Snowflake.from_datetime(datetime.fromtimestamp(moment, UTC))


class Connections:
    """One pool for requests and downloads. hikari's own would shake hands for every request."""

    def __init__(self, bot: hikari.GatewayBot, api_url: str, pacer: Pacer, meter: Meter) -> None:
        self.clock = Clock()
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, keepalive_timeout=_KEPT_SECONDS, ssl=bot.http_settings.ssl
            ),
            # The pacer times each request, without its wait for a permit.
            timeout=aiohttp.ClientTimeout(connect=30),
            cookie_jar=aiohttp.DummyCookieJar(),
            trust_env=bot.proxy_settings.trust_env,
            middlewares=(_insist_at_the_start, pacer.pace, self._watch),
        )
        self._api_url = api_url.rstrip("/")
        self._meter = meter
        self._warmed_at = -math.inf
        patch_rest(bot, self.session)

    async def warm(self) -> None:
        """Open the connections that a turn needs, so that its first text waits for no handshake."""

        async def touch() -> None:
            with suppress(aiohttp.ClientError, TimeoutError):
                async with self.session.get(url, timeout=_WARMING_TIME) as response:
                    await response.read()

        if time.monotonic() > self._warmed_at + _KEPT_SECONDS / 2:
            self._warmed_at = time.monotonic()
            url = f"{self._api_url}/gateway"
            await asyncio.gather(*(touch() for _ in range(_WARM_CONNECTIONS)))

    async def close(self) -> None:
        """Close them all."""
        await self.session.close()

    async def _watch(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        asked_at = time.monotonic()
        response = await send(request)
        if str(request.url).startswith(self._api_url):
            self.clock.correct(response.headers.get(aiohttp.hdrs.DATE, ""), asked_at)
            if response.status == HTTPStatus.TOO_MANY_REQUESTS:
                self._meter.rate_limited()
        return response


async def _insist_at_the_start(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Repeat the one request of `GatewayBot.start`, which can't itself be tried again."""
    if not request.url.path.endswith("/gateway/bot"):
        return await send(request)
    deadline = time.monotonic() + _START_SECONDS
    backoff = Backoff(first_seconds=0.25, longest_seconds=8)
    while time.monotonic() < deadline:
        with suppress(aiohttp.ClientError, TimeoutError):
            response = await send(request)
            is_limited = response.status == HTTPStatus.TOO_MANY_REQUESTS
            if response.status < HTTPStatus.INTERNAL_SERVER_ERROR and not is_limited:
                return response
        pause = backoff.next_pause()
        _log.warning("Discord failed at the start, and is asked again in %g s", pause)
        await asyncio.sleep(pause)
    return await send(request)
