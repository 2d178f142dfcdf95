"""The bot's end: a workspace whose every method is a request to a host."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import partial
from typing import Any, cast

from kirocord.workspace.base import (
    Folder,
    HostAwayError,
    UnavailableError,
    Workspace,
    WorkspaceError,
)
from kirocord.workspace.remote import wire
from kirocord.workspace.remote.request import HostRequest
from kirocord_acp.errors import AgentError, HostsFullError, UnreachableError
from kirocord_acp.transports.base import Site
from kirocord_acp.transports.greeting import printable
from kirocord_acp.transports.hosts import Hosts


class HostWorkspaces:
    """The workspaces on one agent's hosts. `folders` are for servers that have none."""

    def __init__(self, hosts: Hosts, folders: Mapping[str, str]) -> None:
        self._hosts = hosts
        self._folders = folders
        self._under_way: dict[HostRequest, Site] = {}

    def on(self, host: str) -> Workspace:
        """The workspace of one host."""
        return cast("Workspace", _Proxy(partial(self._call, host)))

    async def give_up_if_silent(self, sites: Collection[Site]) -> bool:
        """End the waits for work in these sites whose host is silent. Return whether any was."""
        requests = [request for request, site in self._under_way.items() if site in sites]
        return any(await asyncio.gather(*(each.give_up_if_silent() for each in requests)))

    async def _call(self, host: str, method: str, arguments: dict[str, Any]) -> Any:
        try:
            url, greeting = await self._hosts.find(host)
        except (UnreachableError, HostsFullError) as error:
            raise HostAwayError(str(error)) from error
        except AgentError as error:
            raise WorkspaceError(str(error)) from error
        if not greeting:
            return self._on_another_server(url, method, arguments["site"])
        request = HostRequest(url, self._hosts.token, method)
        self._under_way[request] = arguments["site"]
        try:
            return await request.send(arguments)
        finally:
            del self._under_way[request]

    def _on_another_server(self, url: str, method: str, site: Site) -> Folder:
        if method not in ("prepare", "describe"):
            raise UnavailableError(f"that is unavailable on the agent's server, {printable(url)}")
        if site.project not in self._folders:
            raise WorkspaceError(
                f"{printable(url)} is no kirocord host, and so knows no projects. "
                f"Set working_dir in [projects.{site.project}]"
            )
        return Folder(self._folders[site.project])


class _Proxy:
    """Turns each call of a workspace's method into a request."""

    def __init__(self, call: Callable[[str, dict[str, Any]], Awaitable[Any]]) -> None:
        self._call = call

    def __getattr__(self, method: str) -> Callable[..., Awaitable[Any]]:
        def call(*arguments: Any, **named: Any) -> Awaitable[Any]:
            given = wire.signature(method).bind(self, *arguments, **named).arguments
            return self._call(method, {name: given[name] for name in given if name != "self"})

        return call
