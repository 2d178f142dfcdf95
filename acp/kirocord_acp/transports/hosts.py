"""Spreads sessions over remote hosts, and returns each to its own."""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping, Sequence

from kirocord_acp.errors import AgentError, HostsFullError, UnreachableError
from kirocord_acp.transports.websocket import WebSocketTransport

_RETRY_SECONDS = 0.5
_AVOID_SECONDS = 30


class Hosts:
    """Launches agents by connecting. A host's load is the connections that we hold to it."""

    def __init__(self, urls: Sequence[str], token: str, patience_seconds: float = 10) -> None:
        self._urls, self._token, self._patience = urls, token, patience_seconds
        self._load: Counter[str] = Counter()
        self._avoid_until = dict.fromkeys(urls, 0.0)

    async def connect(self, host: str, site: Mapping[str, str]) -> WebSocketTransport:
        deadline = time.monotonic() + self._patience
        while host in self._urls and time.monotonic() < deadline:
            try:
                return await self._connect(host, site)
            except UnreachableError:
                await asyncio.sleep(_RETRY_SECONDS)
        return await self._connect_anywhere(site)

    async def _connect_anywhere(self, site: Mapping[str, str]) -> WebSocketTransport:
        now = time.monotonic()
        ranked = sorted(self._urls, key=lambda url: (self._avoid_until[url] > now, self._load[url]))
        full, causes = [], []
        for url in ranked:
            try:
                return await self._connect(url, site)
            except HostsFullError:
                full.append(url)
            except AgentError as error:
                causes.append(str(error))
        raise HostsFullError(full) if full else AgentError("; ".join(causes))

    async def _connect(self, url: str, site: Mapping[str, str]) -> WebSocketTransport:
        # Counted before the wait, or sessions that start together would all pick one host.
        self._load[url] += 1
        try:
            transport = await WebSocketTransport.connect(url, self._token, site)
        except BaseException as error:
            self._load[url] -= 1
            if isinstance(error, UnreachableError):
                self._avoid_until[url] = time.monotonic() + _AVOID_SECONDS
            raise
        transport.closed.add_done_callback(lambda _: self._load.subtract([url]))
        return transport
