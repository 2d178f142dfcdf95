"""What every subcommand sets up: its configuration, its secrets, its log and its signals."""

import asyncio
import ctypes
import gc
import logging
import os
import signal
import socket
import sys
import threading
from argparse import Namespace
from collections.abc import Callable, Collection, Iterator

from kirocord.cli import logs
from kirocord.config import loading
from kirocord.config.live import LiveConfig
from kirocord.config.schema import Config
from kirocord.masking import Secrets, is_secret_name, passwords_in_urls

_log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_EXIT_SECONDS = 1
_SWITCH_SECONDS = 0.001
# From glibc's malloc.h.
_M_TOP_PAD = -2
_M_ARENA_MAX = -8


def set_up(arguments: Namespace, uses: Collection[str]) -> tuple[Config, Secrets]:
    """Load the configuration, and start a log that masks its secrets."""
    config = loading.load(arguments.config, os.environ, uses)
    secrets = secrets_in(config)
    logs.start(secrets, arguments.log_level, arguments.log_format)
    return config, secrets


def set_up_service(
    arguments: Namespace, uses: Collection[str], adapt: Callable[[Config], Config]
) -> tuple[LiveConfig, Secrets]:
    """Do as `set_up`, with a configuration that is read again when it changes, and on SIGHUP."""
    keep_memory_low()
    config, secrets = set_up(arguments, uses)

    def load() -> Config:
        loaded = loading.load(arguments.config, os.environ, uses)
        secrets.add(_secret_values(loaded))
        return adapt(loaded)

    live = LiveConfig(adapt(config), load)
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, live.reload)
    return live, secrets


def secrets_in(config: Config) -> Secrets:
    """The bot's own secrets, and the agents': they could read those out in an answer."""
    return Secrets(*_secret_values(config))


def _secret_values(config: Config) -> list[str]:
    agents = (config.agent, *config.agents.values())
    tables = (config.environment, config.env_file_values, *(each.env for each in agents))
    named = (value for each in tables for name, value in each.items() if is_secret_name(name))
    texts = _texts_in(config.model_dump())
    in_urls = (password for text in texts for password in passwords_in_urls(text))
    return [*config.secrets, *named, *in_urls]


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts_in(list(value.values()))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _texts_in(each)


def on_termination(action: Callable[[], object], *also: signal.Signals) -> None:
    """Have the signals that ask the process to end call this instead."""
    for number in (signal.SIGTERM, signal.SIGINT, *also):
        asyncio.get_running_loop().add_signal_handler(number, action)


def keep_memory_low() -> None:
    """Have glibc share one heap among the threads, and keep no reserve on top of it.

    Each run of git takes short-lived threads, and each of those would grow a heap of its own.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_TOP_PAD, 0)


def tune_for_serving() -> None:
    """Keep the event loop from being held up, once the imports are done."""
    # Or each full collection would stop all threads for 0.1 s, to walk the imports.
    gc.freeze()
    # Each read or write of the loop's waits this long for a thread that computes.
    sys.setswitchinterval(_SWITCH_SECONDS)


def end_soon() -> None:
    """See that a process whose work is done ends. Python would wait for a hung name lookup."""
    timer = threading.Timer(_EXIT_SECONDS, os._exit, [0])
    timer.daemon = True
    timer.start()


async def report_ready(is_ready: Callable[[], bool] = lambda: True) -> None:
    """Tell systemd once the service is ready, if it has asked to be told. See sd_notify(3)."""
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    while not is_ready():  # noqa: ASYNC110 - a transport has a state, and no event for it
        await asyncio.sleep(_POLL_SECONDS)
    if address.startswith("@"):
        address = "\0" + address.removeprefix("@")
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.setblocking(False)
            manager.sendto(b"READY=1", address)
    except OSError as error:
        _log.warning("systemd could not be told that the service is ready: %s", error)
