"""Puts the Buzz transport together, and keeps it connected."""

import asyncio
import logging

from kirocord.chat.hub import Hub
from kirocord.chat.router import Router
from kirocord.concurrency import Tasks
from kirocord.config.schema import BuzzConfig
from kirocord.masking import Secrets
from kirocord.store.store import Store
from kirocord.transports.buzz.frames import Frames
from kirocord.transports.buzz.identity import Identity
from kirocord.transports.buzz.messages import TRANSPORT, Messages
from kirocord.transports.buzz.outlet import BuzzOutlet
from kirocord.transports.buzz.relay import Relay, RelayError
from kirocord.transports.buzz.subscriptions import Subscriptions
from kirocord.transports.cursor import Cursor

_log = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 30
_LAST_POSTS_SECONDS = 1.5


class BuzzTransport:
    """The connection outlives `run`, so that a shutdown's last words still go out."""

    def __init__(self, hub: Hub, config: BuzzConfig, store: Store, secrets: Secrets) -> None:
        self._hub, self._tasks, self._keeper = hub, (tasks := Tasks()), Tasks()
        self._identity = identity = Identity.of(config)
        self._channels = config.channels
        secrets.add(identity.secrets)
        self._relay = relay = Relay(identity)
        self._cursor = cursor = Cursor(store.events, TRANSPORT, tasks)
        outlet = BuzzOutlet(relay, identity.owner, secrets, tasks)
        router = Router(hub, outlet, tasks, channel_means_session=True)
        self._messages = messages = Messages(
            hub, router, identity, cursor, tasks, has_threads=config.sessions == "thread"
        )
        self._frames = Frames(hub, identity, relay, messages, cursor, tasks)
        self._subscriptions: Subscriptions | None = None
        hub.attach(TRANSPORT, outlet)
        _log.info("Buzz: %s", messages.gate)

    @property
    def is_connected(self) -> bool:
        return bool(self._subscriptions and self._subscriptions.is_current)

    async def run(self) -> None:
        await self._cursor.load()
        connecting = self._keeper.spawn(self._stay_connected())
        await self._hub.start(TRANSPORT)
        await asyncio.shield(connecting)

    async def close(self) -> None:
        await self._tasks.close(_LAST_POSTS_SECONDS)
        await self._keeper.close()
        await self._tasks.close()

    async def _stay_connected(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                await self._listen()
                cause = "the connection was lost"
            except RelayError as error:
                cause = str(error)
            pause = _FIRST_PAUSE_SECONDS if self.is_connected else pause
            self._subscriptions = None
            self._cursor.fell_behind()
            _log.warning("Buzz's relay is tried again in %g s: %s", pause, cause)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    async def _listen(self) -> None:
        async with self._relay.connected() as connection:
            self._subscriptions = Subscriptions(
                connection,
                self._identity,
                self._channels,
                self._messages,
                self._frames,
                self._cursor,
                self._tasks,
            )
            self._subscriptions.start()
            await connection.listen()
