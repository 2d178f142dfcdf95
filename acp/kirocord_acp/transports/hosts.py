"""Spreads sessions over remote hosts, returns each to its own, and knows which are in reach."""

import asyncio
import logging
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from http import HTTPStatus

import aiohttp

from kirocord_acp.errors import AgentError, HostsFullError, UnreachableError
from kirocord_acp.transports.websocket import WebSocketTransport, beside, printable

_log = logging.getLogger(__name__)

_WATCH_SECONDS = 3
_PROBE_TIME = aiohttp.ClientTimeout(total=5)


class Hosts:
    """One agent's remote hosts. A host's load is the connections that we hold to it."""

    def __init__(self, urls: Sequence[str], token: str, retry_seconds: float = 10) -> None:
        self._urls = urls
        self._token = token
        self._retry_seconds = retry_seconds
        self._load: Counter[str] = Counter()
        self._has_answered: dict[str, bool] = {}

    @property
    def reachable(self) -> dict[str, bool]:
        """By URL, whether each host answered when it was last tried."""
        return {url: self._has_answered.get(url, False) for url in self._urls}

    async def watch(self) -> None:
        """Keep `reachable` true, until cancelled."""
        while True:
            await self._probe(self._urls)
            await asyncio.sleep(_WATCH_SECONDS)

    async def connect(self, host: str, site: Mapping[str, str]) -> WebSocketTransport:
        """Connect to that host, or with none of ours named, to the least loaded. Never wait."""
        if host not in self._urls:
            return await self._connect_anywhere(site)
        try:
            return await self._connect(host, site)
        except UnreachableError as error:
            has_another = await self._probe(url for url in self._urls if url != host)
            error.retry_seconds = self._retry_seconds if has_another else math.inf
            raise

    async def _connect_anywhere(self, site: Mapping[str, str]) -> WebSocketTransport:
        def rank(url: str) -> tuple[bool, int]:
            return not self._has_answered.get(url, True), self._load[url]

        full = []
        errors = []
        for url in sorted(self._urls, key=rank):
            try:
                return await self._connect(url, site)
            except HostsFullError:
                full.append(url)
            except AgentError as error:
                errors.append(error)
        if full:
            raise HostsFullError(full)
        # No wait mends a refused token.
        may_pass = all(isinstance(each, UnreachableError) for each in errors)
        causes = "; ".join(map(str, errors))
        if may_pass:
            raise UnreachableError(causes)
        raise AgentError(causes)

    async def _connect(self, url: str, site: Mapping[str, str]) -> WebSocketTransport:
        # Counted before the wait, or sessions that start together would all pick one host.
        self._load[url] += 1
        try:
            transport = await WebSocketTransport.connect(url, self._token, site)
        except BaseException as error:
            self._load[url] -= 1
            if isinstance(error, UnreachableError):
                self._note(url, has_answered=False)
            raise
        self._note(url, has_answered=True)
        transport.closed.add_done_callback(lambda _: self._load.subtract([url]))
        return transport

    async def _probe(self, urls: Iterable[str]) -> bool:
        """Ask these hosts for a sign of life. Return whether any gave one."""

        async def probe(url: str) -> bool:
            self._note(url, has_answered=await _answers(url))
            return self._has_answered[url]

        return any(await asyncio.gather(*map(probe, urls)))

    def _note(self, url: str, *, has_answered: bool) -> None:
        if has_answered != self._has_answered.get(url, True):
            state = "reachable again" if has_answered else "unreachable"
            _log.warning("The host %s is %s", printable(url), state)
        self._has_answered[url] = has_answered


async def _answers(url: str) -> bool:
    try:
        asking = aiohttp.request(
            "GET", beside(url, "healthz"), timeout=_PROBE_TIME, allow_redirects=False
        )
        async with asking as response:
            # Another ACP server has no such page, and a proxy answers 5xx for one that is down.
            return response.status < HTTPStatus.INTERNAL_SERVER_ERROR
    except (aiohttp.ClientError, OSError):
        return False
