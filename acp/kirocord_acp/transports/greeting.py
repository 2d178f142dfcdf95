"""Asks a server over plain HTTP whether it is a kirocord host, and which one."""

from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus
from importlib.metadata import version

import aiohttp
from yarl import URL

from kirocord_acp import wire
from kirocord_acp.errors import UnreachableError

RELEASE = version("kirocord")
RELEASE_HEADER = "Kirocord-Release"
GREETING_PATH = "workspace/"

_GREETING_TIME = aiohttp.ClientTimeout(total=5)
_PASSING_STATUSES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


@dataclass(frozen=True)
class Greeting:
    """What a kirocord host says of itself."""

    host_id: str
    # What to add if the agent at this URL fails to start or to sign in.
    advice: str


def printable(url: str) -> str:
    """A URL without credentials or a query, as it is shown in chat."""
    return str(URL(url).origin())


def beside(url: str, path: str) -> URL:
    """The HTTP address of what a host serves beside its agents."""
    socket = URL(url)
    web = socket.with_scheme(socket.scheme.replace("ws", "http"))
    return web.with_path(f"{socket.path.rpartition('/acp')[0]}/{path}")


def headers_for(token: str) -> dict[str, str]:
    """The headers of every request that a bot sends to a host."""
    headers = {RELEASE_HEADER: RELEASE}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    return headers


def unreachable(url: str, cause: str) -> UnreachableError:
    """The error for a host that can't be used for now."""
    return UnreachableError(f"the agent's host {printable(url)} is unreachable: {cause}")


def mismatch(other_side: str, release: str) -> str:
    """What the bot or the host says when the other side runs another release."""
    theirs = f"kirocord {release}" if release else "another release of kirocord"
    return f"{other_side} runs {theirs}, and not {RELEASE}, so upgrade whichever is older"


def greeting_body(host_id: str, advice: Mapping[str, str]) -> wire.Json:
    """What a host answers. The advice is by agent."""
    return {"release": RELEASE, "id": host_id, "advice": dict(advice)}


async def greet(url: str, token: str) -> Greeting | None:
    """Return a host's greeting, or None for a definite answer that is no greeting.

    A failure that may pass, and a host of another release, raise `UnreachableError`.
    """
    try:
        async with aiohttp.request(
            "GET",
            beside(url, GREETING_PATH),
            headers=headers_for(token),
            timeout=_GREETING_TIME,
            allow_redirects=False,
        ) as response:
            status = response.status
            if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in _PASSING_STATUSES:
                raise unreachable(url, f"it answered HTTP {status}")
            if status != HTTPStatus.OK or response.content_type != "application/json":
                return None
            body = await response.json()
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise unreachable(url, str(error) or "timed out") from error
    return _read_greeting(url, body)


def _read_greeting(url: str, body: object) -> Greeting | None:
    release = wire.string(body, "release")
    host_id = wire.string(body, "id")
    if host_id and release == RELEASE:
        agent = URL(url).path.rpartition("/acp")[2].strip("/")
        return Greeting(host_id, wire.string(body, "advice", agent))
    # Release 0.1.0 gives a list of methods in place of its release.
    if (host_id and release) or wire.items(body, "methods"):
        raise unreachable(url, mismatch("it", release))
    return None
