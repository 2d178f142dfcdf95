"""`kirocord console`."""

from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from kirocord.chat.ports import Meter
from kirocord.cli import process
from kirocord.cli.machine import as_demo
from kirocord.cli.wiring import open_hub
from kirocord.transports.console.session import converse

USES = ("agent", "agents", "projects", "models", "budget", "pool")


async def main(arguments: Namespace) -> int:
    """Hold one conversation on standard input and output."""
    config, secrets = process.set_up(arguments, USES)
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
