"""`/healthz`, `/readyz` and `/metrics`."""

from collections.abc import Sequence

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from kirocord.chat.hub import Hub
from kirocord.chat.ports import ChatTransport
from kirocord.transports.http.metrics import PrometheusMeter

MAX_BODY_BYTES = 1 << 20


def application(
    hub: Hub, meter: PrometheusMeter, transports: Sequence[ChatTransport]
) -> web.Application:
    """Make the application that serves them."""
    meter.watch(hub)

    async def health(_request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readiness(_request: web.Request) -> web.Response:
        if not all(each.is_connected for each in transports):
            raise web.HTTPServiceUnavailable(text="a chat transport is disconnected\n")
        for agent, hosts in hub.load().hosts.items():
            if not any(hosts.values()):
                raise web.HTTPServiceUnavailable(text=f"the agent {agent} has no reachable host\n")
        return web.Response(text="ok\n")

    async def metrics(_request: web.Request) -> web.Response:
        headers = {"Content-Type": CONTENT_TYPE_LATEST}
        return web.Response(body=generate_latest(meter.registry), headers=headers)

    app = web.Application(client_max_size=MAX_BODY_BYTES)
    routes = {"/healthz": health, "/readyz": readiness, "/metrics": metrics}
    app.add_routes(web.get(path, handler) for path, handler in routes.items())
    return app
