"""The host's end: its greeting, its workspace's methods, and whether a request is under way."""

from collections.abc import Mapping
from http import HTTPStatus

from aiohttp import web
from pydantic import ValidationError

from kirocord.workspace.base import Workspace, WorkspaceError
from kirocord.workspace.remote import wire
from kirocord_acp.host import Host


class WorkspaceServer:
    """Serves a workspace below `/workspace/`, to whoever has the host's token."""

    def __init__(self, workspace: Workspace, host: Host, greeting: Mapping[str, object]) -> None:
        self._workspace = workspace
        self._host = host
        self._greeting = greeting
        self._under_way: set[str] = set()

    def add_to(self, app: web.Application) -> None:
        """Add the routes to an application."""
        app.router.add_get("/workspace/", self._greet)
        app.router.add_get("/workspace/requests/{id}", self._confirm)
        app.router.add_post("/workspace/{method}", self._serve)

    async def _greet(self, request: web.Request) -> web.Response:
        await self._host.admit(request)
        # A bot of another release is greeted too, so that it can name the mismatch.
        self._host.runs_this_release(request)
        return web.json_response(self._greeting)

    async def _confirm(self, request: web.Request) -> web.Response:
        await self._host.admit(request)
        if request.match_info["id"] not in self._under_way:
            raise web.HTTPNotFound
        return web.Response(status=HTTPStatus.NO_CONTENT)

    async def _serve(self, request: web.Request) -> web.Response:
        await self._host.admit(request)
        self._host.check_release(request)
        if (method := request.match_info["method"]) not in wire.METHODS:
            raise web.HTTPNotFound
        request_id = request.headers.get(wire.REQUEST_HEADER, "")
        self._under_way.add(request_id)
        try:
            status, body = await self._perform(method, await request.read())
        finally:
            self._under_way.discard(request_id)
        return web.Response(status=status, body=body, content_type="application/json")

    async def _perform(self, method: str, body: bytes) -> tuple[HTTPStatus, bytes]:
        try:
            (arguments,) = wire.arguments_of(method).validate_json(body)
            result = await getattr(self._workspace, method)(**arguments)
        except (WorkspaceError, ValidationError) as error:
            return HTTPStatus.CONFLICT, wire.write_refusal(error)
        return HTTPStatus.OK, wire.result_of(method).dump_json((result,))
