"""The connection to the relay. The SDK signs, verifies, and answers the NIP-42 challenge."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, cast

import nostr_sdk as nostr

from kirocord.concurrency import first_of
from kirocord.transports.buzz.events import Event, Kind, event_from_json
from kirocord.transports.buzz.identity import Identity

_log = logging.getLogger(__name__)

_CONNECT_TIME = timedelta(seconds=10)
_LOOK_SECONDS = 0.25
_PUBLISH_PAUSES = (0.5, 1, 2, 4)


class RelayError(Exception):
    """The relay can't be reached, or has refused something."""


@dataclass
class Subscription:
    """Stored events are held back until all are there, as a relay sends the newest first."""

    on_event: Callable[[Event], None]
    on_stored: Callable[[Sequence[Event]], None]
    on_refusal: Callable[[str], None]
    stored: list[Event] | None = field(default_factory=list)


class Connection:
    """One socket's life. A new one starts with no subscriptions."""

    def __init__(self, client: nostr.Client, url: nostr.RelayUrl) -> None:
        self._client, self._url = client, url
        self._notifications = client.notifications()
        self._subscriptions: dict[str, Subscription] = {}

    async def subscribe(self, name: str, query: dict[str, Any], subscription: Subscription) -> None:
        self._subscriptions[name] = subscription
        target = nostr.ReqTarget.auto([nostr.Filter.from_json(json.dumps(query))])
        with suppress(nostr.NostrSdkError):
            await self._client.subscribe(target, id=name)

    async def unsubscribe(self, name: str) -> None:
        if self._subscriptions.pop(name, None):
            with suppress(nostr.NostrSdkError):
                await self._client.unsubscribe(name)

    async def send(self, event: nostr.Event) -> None:
        try:
            outcome = await self._client.send_event(event)
        except nostr.NostrSdkError as error:
            raise RelayError(str(error)) from error
        if not outcome.success:
            raise RelayError("; ".join(outcome.failed.values()))

    async def listen(self) -> None:
        """Until the socket is gone."""
        await first_of(self._read(), self._watch())

    async def _watch(self) -> None:
        """The SDK has no event for a lost connection."""
        relay = await self._client.relay(self._url)
        while relay and relay.status() is nostr.RelayStatus.CONNECTED:  # noqa: ASYNC110
            await asyncio.sleep(_LOOK_SECONDS)

    async def _read(self) -> None:
        while notification := await self._notifications.next():
            if isinstance(notification, nostr.ClientNotification.MESSAGE):
                self._take(json.loads(notification.message.as_json()))

    def _take(self, message: list[Any]) -> None:
        verb, name, *rest = message
        if not (isinstance(name, str) and (subscription := self._subscriptions.get(name))):
            return
        if verb == "EVENT" and nostr.Event.from_json(text := json.dumps(rest[0])).verify():
            if subscription.stored is None:
                subscription.on_event(event_from_json(text))
            else:
                subscription.stored.append(event_from_json(text))
        elif verb == "EOSE" and (stored := subscription.stored) is not None:
            subscription.stored = None
            # Times are in whole seconds, so within one the relay's order is all there is.
            stored.reverse()
            subscription.on_stored(sorted(stored, key=lambda each: each.created_at))
        # The SDK signs in, and asks again by itself.
        elif verb == "CLOSED" and not rest[0].startswith("auth-required"):
            del self._subscriptions[name]
            subscription.on_refusal(rest[0])


class Relay:
    """While it is disconnected, what is to be published waits."""

    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        self._connection: Connection | None = None
        self._is_up = asyncio.Event()

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[Connection]:
        # The SDK signs the NIP-42 challenge from a thread of its own, which must find this loop.
        nostr.uniffi_set_event_loop(cast("asyncio.BaseEventLoop", asyncio.get_running_loop()))
        url, signer = self._identity.relay, nostr.SignerAuthenticator(self._identity.keys)
        client = nostr.ClientBuilder().authenticator(signer).build()
        try:
            # Left to itself, the SDK would subscribe again from where it first started.
            await client.add_relay(url, opts=nostr.RelayOptions().reconnect(False))
            connection = Connection(client, url)
            if failures := (await client.try_connect(_CONNECT_TIME)).failed:
                raise RelayError("; ".join(failures.values()))
            self._connection = connection
            self._is_up.set()
            yield connection
        finally:
            self._connection = None
            self._is_up.clear()
            await client.shutdown()

    async def publish(
        self, kind: Kind, content: str, tags: Sequence[list[str]], *, is_fleeting: bool = False
    ) -> str:
        """Each try sends the same signed event, so none is a duplicate. A failure is logged."""
        builder = nostr.EventBuilder(nostr.Kind(kind), content)
        event = builder.tags([nostr.Tag.parse(tag) for tag in tags]).finalize(self._identity.keys)
        for pause in (0, *(() if is_fleeting else _PUBLISH_PAUSES)):
            await asyncio.sleep(pause)
            while not self._connection:
                await self._is_up.wait()
            try:
                await self._connection.send(event)
            except RelayError as error:
                level = logging.DEBUG if is_fleeting else logging.WARNING
                _log.log(level, "A Buzz event of kind %d was not published: %s", kind, error)
            else:
                break
        return event.id().to_hex()
