"""`kirocord host`."""

import asyncio
import logging
from argparse import Namespace

from aiohttp import web

from kirocord.cli import process
from kirocord.cli.machine import Machine, open_machine
from kirocord.concurrency import first_of
from kirocord.config.schema import Config
from kirocord.config.values import Address
from kirocord.errors import ConfigError
from kirocord.transports.http.server import listening
from kirocord.workspace import remote
from kirocord.workspace.layout import digest
from kirocord_acp.host import Host

_log = logging.getLogger(__name__)

USES = ("agent", "agents", "projects", "pool", "host")


async def main(arguments: Namespace) -> int:
    """Serve the agents until a signal comes."""
    config, _ = process.set_up(arguments, USES)
    stop = asyncio.Event()
    process.on_termination(stop.set)
    await serve(config, stop)
    return 0


def address_of(config: Config) -> Address:
    """Where to listen. A host with no token must not."""
    if not (config.host.token and config.host.listen):
        raise ConfigError(
            "[host] needs listen and token: whoever can connect can run commands here. "
            "Make a token with `openssl rand -hex 32`, and give the bot the same in [agent] token."
        )
    return config.host.listen


async def serve(config: Config, stop: asyncio.Event) -> None:
    """Serve the agents until `stop` is set."""
    address = address_of(config)
    instance_id = digest(f"{address} {config.path(config.agent.working_dir)}")
    async with open_machine(config.as_host(), instance_id) as machine:
        await machine.check()
        launchers = {each.key: machine.launcher(each) for each in machine.agents}
        host = Host(launchers, config.host.token, config.pool.max_sessions)
        async with listening(_application(host, machine), address):
            # Only now: while another host had this address, these would have been its agents.
            await machine.clear_leftovers()
            host.open()
            folders = ", ".join(str(each.root) for each in machine.workspace.projects.values())
            _log.info("Serving the agent at ws://%s/acp. It works in %s", address, folders)
            await process.report_ready()
            await first_of(stop.wait(), machine.keep_expiring(), machine.workspace.keep_fetching())


def _application(host: Host, machine: Machine) -> web.Application:
    confinements = map(machine.confinement, machine.agents)
    advice = {
        each.agent.key: f"On its host: {each.advice}" for each in confinements if each.is_wanted
    }

    async def methods(request: web.Request) -> web.Response:
        await host.admit(request)
        return web.json_response({"methods": remote.METHODS, "advice": advice})

    async def perform(request: web.Request) -> web.Response:
        await host.admit(request)
        if (method := request.match_info["method"]) not in remote.METHODS:
            raise web.HTTPNotFound
        status, body = await remote.perform(machine.workspace, method, await request.read())
        return web.Response(status=status, body=body, content_type="application/json")

    app = web.Application(client_max_size=remote.MAX_REQUEST_BYTES)
    app.add_routes([web.get("/workspace/", methods), web.post("/workspace/{method}", perform)])
    host.add_to(app)
    return app
