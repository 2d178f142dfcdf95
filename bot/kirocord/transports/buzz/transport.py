"""Puts the Buzz transport together, and keeps it connected."""

import asyncio
import logging

from kirocord.chat.access import Gate
from kirocord.chat.hub import Hub
from kirocord.chat.router import Router
from kirocord.chat.table import CommandTable
from kirocord.concurrency import Tasks, first_of
from kirocord.config.live import LiveConfig
from kirocord.config.schema import Config
from kirocord.masking import Secrets
from kirocord.store.store import Store
from kirocord.transports.buzz.connection import RelayError
from kirocord.transports.buzz.forums import Forums
from kirocord.transports.buzz.frames import Frames
from kirocord.transports.buzz.identity import Identity
from kirocord.transports.buzz.messages import TRANSPORT, BuzzMessages
from kirocord.transports.buzz.outlet import BuzzOutlet
from kirocord.transports.buzz.reactions import BuzzReactions
from kirocord.transports.buzz.relay import Relay, relay_backoff
from kirocord.transports.buzz.subscriptions import Subscriptions
from kirocord.transports.buzz.telemetry import Telemetry
from kirocord.transports.cursor import Cursor

_log = logging.getLogger(__name__)

_LAST_POSTS_SECONDS = 1.5


class BuzzTransport:
    """Buzz, as a transport. The connection outlives `run`, for a shutdown's last words."""

    def __init__(
        self, hub: Hub, table: CommandTable, live: LiveConfig, store: Store, secrets: Secrets
    ) -> None:
        config = live.current.buzz
        self._hub = hub
        self._tasks = tasks = Tasks()
        self._keeper = Tasks()
        self._identity = identity = Identity.of(config)
        self._channels = config.channels
        secrets.add(identity.secrets)
        self._relay = relay = Relay(identity)
        self._cursor = cursor = Cursor(store.events, TRANSPORT, tasks)
        self._gate = gate = live.derive(_gate_for)
        reactions = BuzzReactions(identity, relay, tasks)
        telemetry = Telemetry(identity, relay, tasks)
        self._forums = forums = Forums(store.notes)
        outlet = BuzzOutlet(
            relay,
            reactions,
            telemetry,
            forums,
            gate,
            config.channels,
            store.receipts,
            secrets,
            tasks,
        )
        router = Router(hub, table, outlet, tasks, channel_means_session=True)
        self._messages = messages = BuzzMessages(
            hub,
            router,
            outlet,
            relay,
            forums,
            identity.agent,
            gate,
            cursor,
            tasks,
            has_threads=config.sessions == "thread",
        )
        self._frames = Frames(hub, identity, telemetry, messages, cursor, tasks)
        self._subscriptions: Subscriptions | None = None
        hub.attach(TRANSPORT, outlet)
        live.access_changed.connect(self._on_new_people)
        _log.info("Buzz: %s", gate())

    @property
    def is_connected(self) -> bool:
        """Whether every channel is followed."""
        return bool(self._subscriptions and self._subscriptions.is_current)

    async def run(self) -> None:
        """Connect, and take messages until cancelled."""
        await self._cursor.load()
        await self._forums.load()
        connecting = self._keeper.spawn(self._stay_connected())
        await self._hub.start(TRANSPORT)
        await asyncio.shield(connecting)

    async def close(self) -> None:
        """Give the last posts a moment, and disconnect."""
        await self._tasks.close(_LAST_POSTS_SECONDS)
        await self._keeper.close()
        await self._tasks.close()

    def _on_new_people(self) -> None:
        _log.info("Buzz: %s", self._gate())
        if self._subscriptions:
            self._subscriptions.follow_people()

    async def _stay_connected(self) -> None:
        backoff = relay_backoff()
        while True:
            try:
                await self._listen()
                cause = "the connection was lost"
            except RelayError as error:
                cause = str(error)
            if self._subscriptions and self._subscriptions.has_been_current:
                backoff.reset()
            self._subscriptions = None
            pause = backoff.next_pause()
            _log.warning("Buzz's relay is tried again in %g s: %s", pause, cause)
            await asyncio.sleep(pause)

    async def _listen(self) -> None:
        async with self._relay.connection() as connection:
            self._subscriptions = Subscriptions(
                connection,
                self._identity,
                self._gate,
                self._channels,
                self._messages,
                self._frames,
                self._relay,
                self._cursor,
            )
            await first_of(connection.listen(), self._subscriptions.keep())


def _gate_for(config: Config) -> Gate:
    identity = Identity.of(config.buzz)
    return Gate([identity.owner], identity.users, owner_only_controls=True)
