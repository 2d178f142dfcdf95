"""`kirocord console`."""

import logging
import signal
import sys
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console

from kirocord.chat.ports import Meter
from kirocord.cli import process
from kirocord.cli.chat_parts import Chat
from kirocord.cli.machine import as_demo
from kirocord.cli.wiring import open_chat
from kirocord.concurrency import Tasks
from kirocord.config.live import LiveConfig
from kirocord.masking import Secrets
from kirocord.transports.console.screen import Screen
from kirocord.transports.console.session import ConsoleSession

USES = ("agent", "agents", "projects", "models", "budget", "pool")


async def main(arguments: Namespace) -> int:
    """Hold one conversation on standard input and output."""
    config, secrets = process.set_up(arguments, USES)
    # No second conversation would ever take a spare.
    pool = config.pool.model_copy(update={"spare_sessions": 0})
    config = config.for_the_terminal().model_copy(update={"pool": pool})
    with TemporaryDirectory() as scratch:
        if arguments.demo:
            config = as_demo(config).model_copy(update={"data_folder": Path(scratch)})
        else:
            # It names the worktrees and the branches that stay.
            logging.getLogger("kirocord.workspace").setLevel(logging.INFO)
        async with open_chat(LiveConfig(config), None, secrets, Meter()) as chat:
            process.on_termination(chat.hub.stop_requested.set, signal.SIGHUP)
            await _session(chat, config.discord.prefix, secrets).run()
    return 0


def _session(chat: Chat, prefix: str, secrets: Secrets) -> ConsoleSession:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        return ConsoleSession(chat.hub, chat.table, Screen(Console(), prefix, secrets), Tasks())
    from kirocord.transports.console.editor import Editor

    return Editor(chat.hub, chat.table, prefix, secrets, Tasks())
