"""What every long-running subcommand sets up: its log, its secrets and its signals."""

import asyncio
import logging
import signal
from collections.abc import Callable

from kirocord.config.schema import Config
from kirocord.masking import MaskingFormatter, Secrets, is_secret_name


def secrets_in(config: Config) -> Secrets:
    """The bot's own secrets, and the agents': they could read those out in an answer."""
    tables = (config.environment, *(each.env for each in (config.agent, *config.agents.values())))
    named = (value for each in tables for name, value in each.items() if is_secret_name(name))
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
