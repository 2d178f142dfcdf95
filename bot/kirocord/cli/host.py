"""`kirocord host`."""

import asyncio
import logging
import uuid
from argparse import Namespace

from aiohttp import web

from kirocord.cli import process
from kirocord.cli.machine import Machine, open_machine
from kirocord.concurrency import first_of
from kirocord.config.live import LiveConfig
from kirocord.config.schema import Config
from kirocord.config.values import Address
from kirocord.errors import ConfigError
from kirocord.transports.http.server import listening
from kirocord.workspace.files import write_whole
from kirocord.workspace.layout import digest
from kirocord.workspace.remote.server import WorkspaceServer
from kirocord.workspace.remote.wire import MAX_REQUEST_BYTES
from kirocord_acp.host import Host
from kirocord_acp.transports.base import DEFAULT_PROJECT
from kirocord_acp.transports.greeting import greeting_body

_log = logging.getLogger(__name__)

USES = ("agent", "agents", "projects", "pool", "host")


async def main(arguments: Namespace) -> int:
    """Serve the agents until a signal comes."""
    live, _ = process.set_up_service(arguments, USES, Config.as_host)
    stop = asyncio.Event()
    process.on_termination(stop.set)
    await serve(live, stop)
    return 0


def address_of(config: Config) -> Address:
    """Where to listen. A host with no token must not."""
    if not (config.host.token and config.host.listen):
        raise ConfigError(
            "[host] needs listen and token: whoever can connect can run commands here. "
            "Make a token with `openssl rand -hex 32`, and give the bot the same in [agent] token."
        )
    return config.host.listen


async def serve(live: LiveConfig, stop: asyncio.Event) -> None:
    """Serve the agents until `stop` is set."""
    config = live.current
    address = address_of(config)
    instance_id = digest(f"{address} {config.path(config.agent.working_dir)}")
    async with open_machine(config, instance_id) as machine:
        await machine.check()
        machine.follow(live)
        launchers = {each.key: machine.launcher(each) for each in machine.agents}
        host = Host(launchers, config.host.token, config.pool.max_sessions)
        async with listening(_application(host, machine), address):
            # Only now: while another host had this address, these would have been its agents.
            await machine.clear_leftovers()
            host.open()
            folders = ", ".join(str(each.root) for each in machine.workspace.projects.values())
            _log.info("Serving the agent at ws://%s/acp. It works in %s", address, folders)
            await process.report_ready()
            await first_of(
                stop.wait(),
                live.follow(),
                machine.keep_expiring(),
                machine.workspace.keep_fetching(),
            )


def _application(host: Host, machine: Machine) -> web.Application:
    confinements = map(machine.confinement, machine.agents)
    advice = {
        each.agent.key: f"On its host: {each.advice}" for each in confinements if each.is_wanted
    }
    greeting = greeting_body(_host_id(machine), advice)
    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    WorkspaceServer(machine.workspace, host, greeting).add_to(app)
    host.add_to(app)
    return app


def _host_id(machine: Machine) -> str:
    """An id that stays with this host's folders, whatever address it gets."""
    file = machine.layout.host_id
    if not file.exists():
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(file, uuid.uuid4().hex)
    # Hosts that share a data folder differ in their working folders.
    return digest(f"{file.read_text()} {machine.workspace.projects[DEFAULT_PROJECT].root}")
