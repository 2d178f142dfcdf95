"""Spreads sessions over remote hosts, returns each to its own, and knows which are in reach."""

import asyncio
import logging
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from kirocord_acp.errors import AgentError, HostsFullError, UnreachableError
from kirocord_acp.transports.greeting import GREETING_PATH, Greeting, greet, printable, unreachable
from kirocord_acp.transports.websocket import WebSocketTransport

_log = logging.getLogger(__name__)

_WATCH_SECONDS = 3


class Hosts:
    """One agent's remote hosts. A host's load is the connections that we hold to it.

    A `host` is a kirocord host's own id, or a URL. A URL names any other ACP server, and a
    kirocord host that had not said who it is when the name was stored.
    """

    def __init__(self, urls: Sequence[str], token: str, retry_seconds: float = 10) -> None:
        self.token = token
        self._urls = urls
        self._retry_seconds = retry_seconds
        self._load: Counter[str] = Counter()
        # By URL. None stands for a server that is known to be no kirocord host.
        self._greetings: dict[str, Greeting | None] = {}
        # By URL, why the last try failed, or None if it didn't.
        self._failures: dict[str, UnreachableError | None] = {}

    @property
    def reachable(self) -> dict[str, bool]:
        """By URL, whether each host answered when it was last tried."""
        return {url: url in self._failures and not self._failures[url] for url in self._urls}

    def id_of(self, host: str) -> str:
        """The name that is the same for all of a host's URLs, as far as it is known."""
        if greeting := self._greetings.get(host):
            return greeting.host_id
        return host

    def has(self, host: str) -> bool:
        """Whether a host is known to be one of these."""
        return bool(self._url_of(host))

    def may_have(self, host: str) -> bool:
        """Whether a host is one of these, or could be one that has yet to say who it is."""
        is_an_id = bool(host) and "://" not in host
        return self.has(host) or (is_an_id and bool(self._unidentified()))

    async def watch(self) -> None:
        """Keep `reachable` true, until cancelled."""
        while True:
            await self._probe(self._urls)
            await asyncio.sleep(_WATCH_SECONDS)

    async def find(self, host: str) -> tuple[str, Greeting | None]:
        """Return a host's URL and greeting, or raise `AgentError`. Other servers have none."""
        if not (url := await self._look_for(host)):
            raise AgentError("that folder's host is no longer configured")
        if url not in self._greetings and not await self._greet(url):
            # A proxy may answer 404 for a host that is down. Only a connection rules that out.
            transport = await self._connect(url, {})
            await transport.close()
        return url, self._greetings[url]

    async def connect(self, host: str, site: Mapping[str, str]) -> WebSocketTransport:
        """Connect to that host, or with none of ours named, to the least loaded. Never wait."""
        try:
            if url := await self._look_for(host):
                transport = await self._connect(url, site)
                if host == url:
                    # A session goes on under the name that it was stored with.
                    transport.host = host
                return transport
        except UnreachableError as error:
            others = (url for url in self._urls if url != self._url_of(host))
            has_another = await self._probe(others)
            error.retry_seconds = self._retry_seconds if has_another else math.inf
            raise
        return await self._connect_anywhere(site)

    def _url_of(self, host: str) -> str:
        urls = [url for url in self._urls if host in (url, self.id_of(url))]
        return min(urls, key=self._has_failed, default="")

    def _has_failed(self, url: str) -> bool:
        return bool(self._failures.get(url))

    def _unidentified(self) -> list[str]:
        return [url for url in self._urls if url not in self._greetings]

    async def _look_for(self, host: str) -> str:
        """A host's URL, or nothing if it is none of these. Raise if it may be one that is away."""
        if self.has(host) or not self.may_have(host):
            return self._url_of(host)
        await self._probe(self._unidentified())
        if self.may_have(host) and not self.has(host):
            away = self._unidentified()[0]
            raise UnreachableError(str(self._failures[away] or _no_greeting(away)))
        return self._url_of(host)

    async def _connect_anywhere(self, site: Mapping[str, str]) -> WebSocketTransport:
        def rank(url: str) -> tuple[bool, int]:
            return self._has_failed(url), self._load[url]

        full: list[str] = []
        errors = []
        for url in sorted(self._urls, key=rank):
            try:
                return await self._connect(url, site)
            except HostsFullError as error:
                full += error.hosts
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
            transport = await self._connect_and_greet(url, site)
        except BaseException as error:
            self._load[url] -= 1
            if isinstance(error, UnreachableError):
                self._note(url, error)
            if isinstance(error, HostsFullError):
                error.hosts = url, self.id_of(url)
            raise
        self._note(url, None)
        transport.closed.add_done_callback(lambda _: self._load.subtract([url]))
        return transport

    async def _connect_and_greet(self, url: str, site: Mapping[str, str]) -> WebSocketTransport:
        transport = await WebSocketTransport.connect(url, self.token, site)
        try:
            if not await self._greet(url):
                if transport.is_to_a_kirocord_host:
                    raise _no_greeting(url)
                self._greetings[url] = None
        except BaseException:
            await transport.close()
            raise
        transport.host = self.id_of(url)
        return transport

    async def _greet(self, url: str) -> Greeting | None:
        if greeting := await greet(url, self.token):
            self._greetings[url] = greeting
        return greeting

    async def _probe(self, urls: Iterable[str]) -> bool:
        """Ask these hosts for a sign of life. Return whether any gave one."""

        async def probe(url: str) -> bool:
            try:
                await self._greet(url)
            except UnreachableError as error:
                self._note(url, error)
                return False
            self._note(url, None)
            return True

        return any(await asyncio.gather(*map(probe, urls)))

    def _note(self, url: str, failure: UnreachableError | None) -> None:
        before = self._failures.get(url)
        if failure and str(failure) != str(before):
            _log.warning("For now, %s", failure)
        elif before and not failure:
            _log.warning("The host %s is reachable again", printable(url))
        self._failures[url] = failure


def _no_greeting(url: str) -> UnreachableError:
    return unreachable(
        url, f"no kirocord host answers at /{GREETING_PATH}. A proxy must pass that on"
    )
