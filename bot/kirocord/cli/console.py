"""`kirocord console`."""

import logging
import os
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from kirocord.chat.ports import Meter
from kirocord.cli import process
from kirocord.cli.machine import as_demo
from kirocord.cli.wiring import open_hub
from kirocord.config import loading
from kirocord.transports.console.session import converse

USES = ("agent", "agents", "projects", "models", "budget", "pool")


async def main(arguments: Namespace) -> int:
    config = loading.load(arguments.config, os.environ, USES)
    secrets = process.secrets_in(config)
    # The conversation itself reports every failure of the agent.
    process.start_logging(secrets, logging.ERROR)
    # One conversation needs one process, and the first spare is that.
    pool = config.pool.model_copy(update={"max_sessions": 1})
    config = config.model_copy(update={"pool": pool})
    with TemporaryDirectory() as scratch:
        if arguments.demo:
            config = as_demo(config, Path(scratch))
        async with open_hub(config, None, secrets, Meter()) as (hub, _):
            process.on_termination(hub.stop_requested.set)
            await converse(hub, config.discord.prefix, secrets)
    return 0
