"""Puts the Discord transport together, and runs it."""

import asyncio
import logging
from typing import Any

import hikari
import lightbulb

from kirocord.chat.hub import Hub
from kirocord.chat.ports import Meter
from kirocord.chat.router import Router
from kirocord.chat.table import CommandTable
from kirocord.concurrency import Lanes, Tasks, first_of
from kirocord.config.live import LiveConfig
from kirocord.masking import Secrets
from kirocord.store.store import Store
from kirocord.transports.cursor import Cursor
from kirocord.transports.discord import account, client
from kirocord.transports.discord.archive import Archive
from kirocord.transports.discord.connections import Connections
from kirocord.transports.discord.directory import TRANSPORT, Directory
from kirocord.transports.discord.inbound.backlog import Backlog
from kirocord.transports.discord.inbound.intake import Intake
from kirocord.transports.discord.inbound.interactions import Interactions
from kirocord.transports.discord.inbound.long_press import LongPresses
from kirocord.transports.discord.inbound.messages import DiscordMessages
from kirocord.transports.discord.inbound.schedules import Schedules
from kirocord.transports.discord.inbound.slash import SlashCommands
from kirocord.transports.discord.outbound.outlet import DiscordOutlet
from kirocord.transports.discord.outbound.posted import Poster
from kirocord.transports.discord.outbound.reactions import DiscordReactions
from kirocord.transports.discord.outbound.sender import Sender
from kirocord.transports.discord.outbound.threads import Threads
from kirocord.transports.discord.pacer import MIN_RETRY_SECONDS, Pacer

_log = logging.getLogger(__name__)

_LAST_POSTS_SECONDS = 1.5
_DISCONNECT_SECONDS = 2


class DiscordTransport:
    """The bot on Discord. Fetching its application has checked the token."""

    def __init__(
        self,
        hub: Hub,
        table: CommandTable,
        live: LiveConfig,
        application: hikari.Application,
        store: Store,
        secrets: Secrets,
        meter: Meter,
    ) -> None:
        config = live.current.discord
        self.public_key = application.public_key
        self._hub = hub
        self._tasks = tasks = Tasks()
        self._pacer = pacer = Pacer()
        self._connected_shards: set[int] = set()
        self._bot = bot = client.gateway_bot(config)
        self._connections = connections = Connections(bot, config.api_url, pacer, meter)
        rest = bot.rest
        clock = connections.clock
        catch_up = config.catch_up_minutes * 60
        retry_seconds = max(catch_up, MIN_RETRY_SECONDS)
        self._said = said = Cursor(store.events, TRANSPORT, tasks, clock.now)
        self._clicked = Cursor(store.events, f"{TRANSPORT}-interactions", tasks, clock.now)
        gate = live.derive(lambda current: account.gate_for(current.discord, application))
        directory = Directory(bot, pacer, gate, opens_threads=config.sessions == "thread")
        archive = Archive(rest, connections.session, pacer, directory, retry_seconds)

        sender = Sender(rest, pacer, directory, clock, secrets)
        poster = Poster(sender, store.receipts, tasks, Lanes(tasks))
        reactions = DiscordReactions(rest, pacer, tasks)
        threads = Threads(rest, pacer, directory, clock, secrets)
        outlet = DiscordOutlet(poster, reactions, threads, directory, archive, config.prefix)

        router = Router(hub, table, outlet, tasks)
        messages = DiscordMessages(
            hub, router, outlet, directory, archive, reactions, said, clock, catch_up
        )
        backlog = Backlog(
            rest, hub, outlet, pacer, directory, messages, said, clock, tasks, retry_seconds
        )
        self._intake = Intake(hub, directory, messages, backlog, connections, retry_seconds)
        interactions = Interactions(
            hub, router, directory, outlet, self._clicked, said, secrets, tasks
        )
        long_presses = LongPresses(interactions, router, directory, archive)
        self._slash = SlashCommands(
            lightbulb.client_from_app(bot), router, directory, interactions, long_presses
        )
        self._schedules = Schedules(live, hub, router, outlet, directory, store.notes)
        hub.attach(TRANSPORT, outlet)
        bot.subscribe(hikari.ComponentInteractionCreateEvent, interactions.on_click)
        bot.subscribe(hikari.ShardStateEvent, self._on_connection)
        bot.subscribe(hikari.ModalInteractionCreateEvent, long_presses.on_form)
        live.access_changed.connect(lambda: _log.info("Discord: %s", gate()))
        _log.info("Discord: %s", gate())

    @property
    def is_connected(self) -> bool:
        return bool(self._bot.shards) and self._connected_shards == set(self._bot.shards)

    async def run(self) -> None:
        """Connect, and take messages until cancelled."""
        # This sets the clock too, by which a first start begins to read.
        await self._connections.warm()
        await self._said.load()
        await self._clicked.load()
        self._clicked.caught_up()
        self._intake.listen(self._bot)
        await self._slash.start()
        try:
            with account.explained_failures():
                await self._bot.start(check_for_updates=False)
                await self._hub.start(TRANSPORT)
                self._tasks.spawn(self._slash.register())
                _log.info("Connected to Discord")
                await first_of(self._bot.join(), self._schedules.keep())
        finally:
            self._intake.stop()

    async def close(self) -> None:
        """Give the last posts a moment, and disconnect."""
        self._said.flush()
        await self._tasks.close(_LAST_POSTS_SECONDS)
        await self._pacer.close()
        try:
            if self._bot.is_alive:
                # A shard that is losing its connection just then can miss its cancellation,
                # and hikari would wait while it reconnects for ever.
                await asyncio.wait_for(self._bot.close(), _DISCONNECT_SECONDS)
        except TimeoutError:
            _log.warning("The connection to Discord did not close in time")
        finally:
            await self._connections.close()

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
