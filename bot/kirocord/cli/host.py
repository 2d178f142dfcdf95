"""`kirocord host`."""

import asyncio
import logging
import os
from argparse import Namespace

from kirocord.cli import agent, process
from kirocord.config import loading
from kirocord.errors import SetupError
from kirocord.transports.http.server import listening
from kirocord.workspace.worktrees import digest
from kirocord_acp.host import Host

_log = logging.getLogger(__name__)


async def main(arguments: Namespace) -> int:
    config = loading.load(arguments.config, os.environ, ("agent", "pool", "host"))
    if not (config.host.token and config.host.listen):
        raise SetupError(
            "[host] needs listen and token: whoever can connect can run commands here. "
            "Make a token with `openssl rand -hex 32`, and give the bot the same in [agent] token."
        )
    process.start_logging(process.secrets_in(config), logging.INFO)
    stop = asyncio.Event()
    process.on_termination(stop.set)
    folder = agent.working_folder(config)
    program = agent.program(config, digest(f"{config.host.listen} {folder}"))
    host = Host(program, folder, config.host.token, config.pool.max_sessions)
    async with listening(host.application(), config.host.listen):
        # Only now: while another host had this address, these would have been its agents.
        await program.clear_leftovers()
        _log.info("Serving the agent at ws://%s/acp. It works in %s", config.host.listen, folder)
        await stop.wait()
    return 0
