"""A workspace on a host: the same methods, as requests beside its WebSocket address."""

import inspect
import json
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import cache
from http import HTTPStatus
from typing import Any, cast

import aiohttp
from pydantic import ConfigDict, TypeAdapter, ValidationError
from typing_extensions import TypedDict
from yarl import URL

from kirocord.workspace.base import (
    Folder,
    OutcomeUnknownError,
    UnavailableError,
    UnreachableError,
    Workspace,
    WorkspaceError,
)
from kirocord.workspace.git import CHECKOUT_SECONDS
from kirocord_acp.transports.base import Site
from kirocord_acp.transports.websocket import beside, printable

METHODS = tuple(name for name in vars(Workspace) if not name.startswith("_"))
MAX_REQUEST_BYTES = 32 << 20

_GREETING_TIME = aiohttp.ClientTimeout(total=5)
_WORK_TIME = aiohttp.ClientTimeout(total=3 * CHECKOUT_SECONDS, connect=5)
_BYTES = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


async def perform(workspace: Workspace, method: str, body: bytes) -> tuple[HTTPStatus, bytes]:
    """Do what a bot asks, on the host. Return the response."""
    try:
        (arguments,) = _arguments(method).validate_json(body)
        result = await getattr(workspace, method)(**arguments)
    except (WorkspaceError, ValidationError) as error:
        refusal = {
            "kind": type(error).__name__,
            "error": str(error),
            "output": getattr(error, "output", ""),
        }
        return HTTPStatus.CONFLICT, json.dumps(refusal).encode()
    return HTTPStatus.OK, _result(method).dump_json((result,))


class HostWorkspaces:
    """The workspaces behind one agent's URLs. `folders` are for servers that have none."""

    def __init__(self, token: str, folders: Mapping[str, str]) -> None:
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._folders = folders
        self._methods: dict[str, Collection[str]] = {}
        self._advice: dict[str, str] = {}

    def on(self, url: str) -> Workspace:
        """The workspace of one host."""
        return cast("Workspace", _Proxy(lambda method, given: self._call(url, method, given)))

    async def greet(self, url: str) -> Workspace:
        """Ask a host anew what it can do: it may have been upgraded."""
        try:
            async with self._request("GET", url, "", timeout=_GREETING_TIME) as response:
                greeting = await response.json()
                self._methods[url] = list(greeting["methods"])
                agent = URL(url).path.rpartition("/acp")[2].strip("/")
                self._advice[url] = dict(greeting.get("advice", {})).get(agent, "")
        except (aiohttp.ClientConnectorError, TimeoutError) as error:
            raise _unreachable(url, error) from error
        except (aiohttp.ClientError, ValueError, KeyError, TypeError):
            self._methods[url] = ()
        return self.on(url)

    def advice_for(self, url: str) -> str:
        """What a host said to add if the agent at this URL fails to start or to sign in."""
        return self._advice.get(url, "")

    async def _call(self, url: str, method: str, arguments: dict[str, Any]) -> Any:
        if url not in self._methods:
            await self.greet(url)
        if method not in self._methods[url]:
            return self._without_the_host(url, method, arguments)
        body = _arguments(method).dump_json((arguments,))
        try:
            async with self._request(
                "POST", url, method, data=body, timeout=_WORK_TIME
            ) as response:
                if response.status == HTTPStatus.CONFLICT:
                    refusal = json.loads(await response.read())
                    kinds = {each.__name__: each for each in WorkspaceError.__subclasses__()}
                    raise kinds.get(refusal["kind"], WorkspaceError)(
                        refusal["error"], refusal["output"]
                    )
                response.raise_for_status()
                return _result(method).validate_json(await response.read())[0]
        except aiohttp.ClientConnectorError as error:
            raise _unreachable(url, error) from error
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise OutcomeUnknownError(str(_unreachable(url, error))) from error

    def _without_the_host(self, url: str, method: str, arguments: dict[str, Any]) -> Folder:
        if method not in ("prepare", "describe"):
            raise UnavailableError(f"that is unavailable on the agent's server, {printable(url)}")
        site: Site = arguments["site"]
        if site.project not in self._folders:
            raise WorkspaceError(
                f"{printable(url)} knows no projects. Upgrade it, or if it is no kirocord host, "
                f"set working_dir in [projects.{site.project}]"
            )
        return Folder(self._folders[site.project])

    def _request(self, verb: str, url: str, method: str, **how: Any) -> Any:
        address = beside(url, f"workspace/{method}")
        return aiohttp.request(verb, address, headers=self._headers, allow_redirects=False, **how)


class _Proxy:
    """Turns each call of a workspace's method into a request."""

    def __init__(self, call: Callable[[str, dict[str, Any]], Awaitable[Any]]) -> None:
        self._call = call

    def __getattr__(self, method: str) -> Callable[..., Awaitable[Any]]:
        def call(*arguments: Any, **named: Any) -> Awaitable[Any]:
            given = _signature(method).bind(self, *arguments, **named).arguments
            return self._call(method, {name: given[name] for name in given if name != "self"})

        return call


def _signature(method: str) -> inspect.Signature:
    return inspect.signature(getattr(Workspace, method))


@cache
def _arguments(method: str) -> TypeAdapter[Any]:
    _, *parameters = _signature(method).parameters.values()
    fields = {each.name: each.annotation for each in parameters}
    return _adapter(cast("Any", TypedDict)(method, fields, total=False))


@cache
def _result(method: str) -> TypeAdapter[Any]:
    return _adapter(_signature(method).return_annotation)


def _adapter(kind: Any) -> TypeAdapter[Any]:
    """In a tuple, as pydantic takes no configuration for a bare dataclass."""
    return TypeAdapter(tuple[kind], config=_BYTES)


def _unreachable(url: str, error: Exception) -> WorkspaceError:
    return UnreachableError(
        f"the agent's host {printable(url)} didn't answer: {type(error).__name__}"
    )
