"""Publishes events once each, through refusals, silence and lost connections."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import nostr_sdk as nostr

from kirocord.transports.buzz.connection import Connection, RefusalError, RelayError, connect
from kirocord.transports.buzz.events import WRITTEN_KINDS, Draft, Event
from kirocord.transports.buzz.identity import Identity
from kirocord.transports.buzz.pace import Pace
from kirocord_acp.backoff import Backoff

_log = logging.getLogger(__name__)


def relay_backoff() -> Backoff:
    """The pauses between tries at anything that the relay fails."""
    return Backoff(first_seconds=0.5, longest_seconds=30)


class Relay:
    """The relay, whichever connection leads to it. While there is none, events wait."""

    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        self._pace = Pace()
        self._connection: Connection | None = None
        self._is_up = asyncio.Event()

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        """Hold a connection, and publish over it."""
        async with connect(self._identity, self._pace) as connection:
            self._connection = connection
            self._is_up.set()
            try:
                yield connection
            finally:
                self._connection = None
                self._is_up.clear()

    async def publish(
        self,
        draft: Draft,
        signed_at: int = 0,
        on_signed: Callable[[str, int], Awaitable[None]] | None = None,
    ) -> str:
        """Try until the relay has the event, and return its id, or raise a final `RefusalError`.

        An unanswered event may have arrived, so it is sent again unchanged, and so is one that an
        earlier run signed at `signed_at`. A refused one is signed again, as the relay takes no old
        ones. `on_signed` is given each new id and date before the event leaves.
        """
        backoff = relay_backoff()
        while True:
            connection = await self._admitted()
            is_unconfirmed = bool(signed_at)
            signed_at = signed_at or int(time.time())
            event = self._identity.sign(draft, signed_at)
            if on_signed and not is_unconfirmed:
                await on_signed(event.id().to_hex(), signed_at)
            try:
                await connection.send(event)
            except RelayError as error:
                if isinstance(error, RefusalError):
                    if is_unconfirmed and await self._has_stored(draft, event):
                        break
                    # One in doubt may have been refused only for its age.
                    if error.is_final and not is_unconfirmed:
                        raise
                    signed_at = 0
                _log.warning("A Buzz event of kind %d will be sent again: %s", draft.kind, error)
                await asyncio.sleep(backoff.next_pause())
            else:
                break
        return event.id().to_hex()

    async def try_to_publish(self, draft: Draft, seconds: float, signed_at: int = 0) -> str:
        """Publish an event that is worth only so long a wait. Return its id, or log a failure."""
        try:
            async with asyncio.timeout(seconds):
                return await self.publish(draft, signed_at)
        except (RefusalError, TimeoutError) as error:
            cause = str(error) or "the relay didn't take it in time"
            _log.warning("A Buzz event of kind %d was not published: %s", draft.kind, cause)
            return ""

    async def find(self, channel: str, event_id: str) -> Event | None:
        """Ask for one of a channel's messages until the relay says whether it has it."""
        query = {"ids": [event_id], "kinds": WRITTEN_KINDS, "#h": [channel]}
        backoff = relay_backoff()
        while True:
            try:
                return next(iter(await (await self._connected()).fetch(query)), None)
            except RelayError as error:
                if isinstance(error, RefusalError) and error.is_final:
                    return None
            await asyncio.sleep(backoff.next_pause())

    async def send_if_free(self, draft: Draft) -> None:
        """Send a sign of life if there is room for it now, and never mind how that goes."""
        if self._connection and self._pace.admits_at_once(draft.kind):
            with suppress(RelayError):
                await self._connection.send(self._identity.sign(draft))

    async def _connected(self) -> Connection:
        while not self._connection:
            await self._is_up.wait()
        return self._connection

    async def _admitted(self) -> Connection:
        """A connection on which the pace has just admitted a frame."""
        while True:
            connection = await self._connected()
            await self._pace.admit()
            if connection is self._connection:
                return connection

    async def _has_stored(self, draft: Draft, event: nostr.Event) -> bool:
        channel = next((tag[1] for tag in draft.tags if tag[0] == "h"), "")
        return bool(channel and await self.find(channel, event.id().to_hex()))
