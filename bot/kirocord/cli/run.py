"""`kirocord run`."""

import asyncio
import logging
from argparse import Namespace
from contextlib import AsyncExitStack
from pathlib import Path

from kirocord.chat.ports import ChatTransport, Meter
from kirocord.cli import process
from kirocord.cli.chat_parts import Chat
from kirocord.cli.extras import require_buzz
from kirocord.cli.machine import as_demo
from kirocord.cli.wiring import open_chat
from kirocord.concurrency import first_of
from kirocord.config import loading
from kirocord.config.live import LiveConfig
from kirocord.masking import Secrets

_log = logging.getLogger(__name__)

USES = (
    loading.TRANSPORTS,
    "agent",
    "agents",
    "projects",
    "models",
    "budget",
    "schedules",
    "voice",
    "pool",
    "state",
    "http",
)


async def main(arguments: Namespace) -> int:
    """Run the bot until a signal comes."""
    adapt = as_demo if arguments.demo else lambda config: config
    live, secrets = process.set_up_service(arguments, USES, adapt)
    state = live.current.state_folder
    if arguments.demo:
        _log.warning("This is the demo agent: it calls no model")
        state /= "demo"
    stop = asyncio.Event()
    process.on_termination(stop.set)
    await serve(live, state, secrets, stop)
    process.end_soon()
    return 0


async def serve(live: LiveConfig, state: Path, secrets: Secrets, stop: asyncio.Event) -> None:
    """Run the bot until `stop` is set, an owner says so, or a transport fails for good."""
    meter = Meter()
    if live.current.http.listen:
        from kirocord.transports.http.metrics import PrometheusMeter

        meter = PrometheusMeter()
    async with open_chat(live, state, secrets, meter) as chat, AsyncExitStack() as stack:

        async def run() -> None:
            transports = await _transports(live, chat, secrets, meter, stack)
            # First on the way out, while the transports can still post its last words.
            stack.push_async_callback(chat.hub.close)
            process.tune_for_serving()
            await first_of(*(each.run() for each in transports), _report_ready(transports))

        await first_of(stop.wait(), chat.hub.stop_requested.wait(), run())
        _log.info("Shutting down")


async def _report_ready(transports: list[ChatTransport]) -> None:
    await process.report_ready(lambda: all(each.is_connected for each in transports))
    # Returning would end the run.
    await asyncio.Event().wait()


async def _transports(
    live: LiveConfig, chat: Chat, secrets: Secrets, meter: Meter, stack: AsyncExitStack
) -> list[ChatTransport]:
    """Make the configured transports. The libraries of the others are never imported."""
    config = live.current
    transports: list[ChatTransport] = []
    discord = None
    if "buzz" in config.transports:
        require_buzz()
        from kirocord.transports.buzz.transport import BuzzTransport

        transports.append(BuzzTransport(chat.hub, chat.table, live, chat.store, secrets))
    if "discord" in config.transports:
        from kirocord.transports.discord.account import fetch_application
        from kirocord.transports.discord.transport import DiscordTransport

        application = await fetch_application(config.discord)
        discord = DiscordTransport(
            chat.hub, chat.table, live, application, chat.store, secrets, meter
        )
        transports.append(discord)
    if config.http.listen:
        from kirocord.transports.http import endpoints, interactions, metrics, server

        assert isinstance(meter, metrics.PrometheusMeter)
        app = endpoints.application(chat.hub, meter, transports)
        if discord and config.discord.interactions == "http":
            interactions.add_route(app, discord.public_key, discord.deliver)
        await stack.enter_async_context(server.listening(app, config.http.listen))
    for transport in transports:
        stack.push_async_callback(transport.close)
    return transports
