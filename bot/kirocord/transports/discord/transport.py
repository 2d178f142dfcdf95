"""Puts the Discord transport together, and runs it."""

import logging
from contextlib import ExitStack
from typing import Any

import hikari
import lightbulb

from kirocord.chat.hub import Hub
from kirocord.concurrency import Tasks
from kirocord.config.schema import DiscordConfig
from kirocord.transports.cursor import Cursor
from kirocord.transports.discord import account, log_filters
from kirocord.transports.discord.directory import TRANSPORT, Directory
from kirocord.transports.discord.inbound.archive import DiscordArchive
from kirocord.transports.discord.inbound.ask import Ask
from kirocord.transports.discord.inbound.clicks import Clicks
from kirocord.transports.discord.inbound.intake import Intake
from kirocord.transports.discord.inbound.messages import Messages
from kirocord.transports.discord.inbound.responder import Responder
from kirocord.transports.discord.inbound.slash import SlashCommands
from kirocord.transports.discord.inbound.threads import Threads
from kirocord.transports.discord.outbound.outlet import DiscordOutlet
from kirocord.transports.discord.outbound.sender import Sender
from kirocord.transports.discord.pacer import Pacer

_log = logging.getLogger(__name__)

_LAST_POSTS_SECONDS = 1.5


class DiscordTransport:
    """Made by `prepare`, which has checked the token by then."""

    def __init__(self, hub: Hub, application: hikari.Application) -> None:
        services, config = hub.services, hub.services.config.discord
        self.public_key = application.public_key
        self._hub, self._tasks = hub, Tasks()
        self._log_filters = ExitStack()
        self._connected_shards: set[int] = set()
        self._bot = bot = _gateway_bot(config)
        self._cursor = [
            Cursor(services.store.events, stream, self._tasks)
            for stream in (TRANSPORT, f"{TRANSPORT}-interactions")
        ]
        pacer, gate = Pacer(), account.gate_for(config, application)
        directory = Directory(bot, pacer, gate, opens_threads=config.sessions == "thread")
        outlet = DiscordOutlet(
            Sender(bot.rest, pacer, services.secrets, self._tasks), config.prefix
        )
        threads = Threads(bot.rest, pacer, services.secrets)
        messages = Messages(hub, outlet, directory, threads, self._cursor[0], self._tasks)
        responder = Responder(directory, outlet, self._cursor[1], services.secrets, self._tasks)
        self._intake = Intake(bot, pacer, messages)
        self._slash = SlashCommands(
            hub, responder, Ask(hub, outlet, threads), lightbulb.client_from_app(bot)
        )
        hub.attach(TRANSPORT, outlet, DiscordArchive(bot.rest, pacer, directory))
        bot.subscribe(hikari.ComponentInteractionCreateEvent, Clicks(hub, responder).on_click)
        bot.subscribe(hikari.ShardStateEvent, self._on_connection)
        _log.info("Discord: %s", gate)

    @classmethod
    async def prepare(cls, hub: Hub) -> "DiscordTransport":
        async with account.rest_client(hub.services.config.discord) as rest:
            return cls(hub, await rest.fetch_application())

    @property
    def is_connected(self) -> bool:
        return bool(self._bot.shards) and self._connected_shards == set(self._bot.shards)

    async def run(self) -> None:
        for cursor in self._cursor:
            await cursor.load()
        self._cursor[1].caught_up()
        self._intake.listen()
        await self._slash.start()
        self._log_filters.enter_context(log_filters.installed(self._hub.services.meter))
        try:
            with account.explained_failures():
                await self._bot.start(check_for_updates=False)
                await self._hub.resume(TRANSPORT)
                self._tasks.spawn(self._slash.register())
                _log.info("Connected to Discord")
                await self._bot.join()
        finally:
            self._intake.stop()

    async def close(self) -> None:
        await self._tasks.close(_LAST_POSTS_SECONDS)
        with self._log_filters:
            if self._bot.is_alive:
                await self._bot.close()

    def deliver(self, interaction: dict[str, Any]) -> bool:
        """Take one that came over HTTP, as if the Gateway had sent it. False if it is too early."""
        if shard := next(iter(self._bot.shards.values()), None):
            self._bot.event_manager.consume_raw_event("INTERACTION_CREATE", shard, interaction)
        return shard is not None

    async def _on_connection(self, event: hikari.ShardStateEvent) -> None:
        if isinstance(event, hikari.ShardDisconnectedEvent):
            self._connected_shards.discard(event.shard.id)
        else:
            self._connected_shards.add(event.shard.id)


def _gateway_bot(config: DiscordConfig) -> hikari.GatewayBot:
    intents = hikari.Intents.GUILDS | hikari.Intents.GUILD_MESSAGES
    if config.allow_dm:
        intents |= hikari.Intents.DM_MESSAGES
    if config.message_content:
        intents |= hikari.Intents.MESSAGE_CONTENT
    kept = hikari.api.CacheComponents
    cache = hikari.impl.CacheSettings(
        components=kept.GUILD_CHANNELS | kept.GUILD_THREADS | kept.ROLES | kept.ME
    )
    return hikari.GatewayBot(
        config.bot_token,
        intents=intents,
        cache_settings=cache,
        rest_url=config.api_url.rstrip("/"),
        # The pacer tries again, so that each try counts towards the overall limit.
        max_retries=0,
        auto_chunk_members=False,
        banner=None,
        logs=None,
        suppress_optimization_warning=True,
    )
