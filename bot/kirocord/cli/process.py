"""What every long-running subcommand sets up: its log, its secrets and its signals."""

import asyncio
import logging
import os
import re
import signal
from collections.abc import Callable

from kirocord.config.schema import Config
from kirocord.masking import MaskingFormatter, Secrets

_SECRET_NAME = re.compile("TOKEN|SECRET|PASSWORD|API_?KEY|PRIVATE_KEY", re.IGNORECASE)


def secrets_in(config: Config) -> Secrets:
    """The bot's own, and the agent's: it could read those out in an answer."""
    variables = [*os.environ.items(), *config.agent.env.items()]
    named = (
        value
        for name, value in variables
        if _SECRET_NAME.search(name) and not name.upper().endswith(("_FILE", "_PATH", "_DIR"))
    )
    return Secrets(*config.secrets, *named)


def start_logging(secrets: Secrets, level: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(MaskingFormatter(secrets, "%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler])
    for package in ("kirocord", "kirocord_acp"):
        logging.getLogger(package).setLevel(level)


def on_termination(action: Callable[[], object]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, action)
