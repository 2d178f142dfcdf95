"""One socket to the relay. The SDK signs, verifies, and answers the NIP-42 challenge."""

import asyncio
import itertools
import json
import re
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import timedelta
from typing import Any, cast

import nostr_sdk as nostr

from kirocord.concurrency import first_of
from kirocord.transports.buzz.events import Draft, Event, EventKind, event_from_json
from kirocord.transports.buzz.identity import Identity
from kirocord.transports.buzz.pace import Pace

_CONNECT_TIME = timedelta(seconds=10)
_ANSWER_SECONDS = 10
_SIGN_IN_SECONDS = 3
_LOOK_SECONDS = 0.25
# A relay starts its reason with one word for machines. The SDK's own failures have none.
_REFUSAL = re.compile(r"[a-z-]+:")
_MAY_PASS = ("rate-limited:", "error:", "auth-required:")


class RelayError(Exception):
    """The relay can't be reached, or didn't answer."""


class RefusalError(RelayError):
    """The relay has said no."""

    @property
    def is_final(self) -> bool:
        """Whether it would say the same later."""
        reason = str(self)
        return bool(_REFUSAL.match(reason)) and not reason.startswith(_MAY_PASS)


class Subscription:
    """The events that match a query: first those that the relay has stored, then live ones."""

    def __init__(self) -> None:
        # None marks the end of the stored events.
        self._arrivals: asyncio.Queue[Event | RefusalError | None] = asyncio.Queue()
        self._is_live = False

    def take(self, verb: str, content: Any = None) -> None:
        """Take one of the relay's frames."""
        if verb == "EVENT" and nostr.Event.from_json(text := json.dumps(content)).verify():
            self._arrivals.put_nowait(event_from_json(text))
        elif verb == "EOSE":
            self._is_live = True
            self._arrivals.put_nowait(None)
        elif verb == "CLOSED" and content.startswith("auth-required") and not self._is_live:
            # The SDK signs in and asks again by itself, unless it has signed in just before.
            asyncio.get_running_loop().call_later(
                _SIGN_IN_SECONDS, self._close_unless_live, content
            )
        elif verb == "CLOSED":
            self._arrivals.put_nowait(RefusalError(content))

    async def stored(self) -> list[Event]:
        """Wait for all the stored events, and return them oldest first."""
        events: deque[Event] = deque()
        while event := await self._next_stored():
            # A relay sends the newest first, and within one second its order is all there is.
            events.appendleft(event)
        return sorted(events, key=lambda each: each.created_at)

    async def live(self) -> Event:
        """Wait for the next event."""
        while not (event := await self._next()):
            pass
        return event

    def _close_unless_live(self, reason: str) -> None:
        if not self._is_live:
            self._arrivals.put_nowait(RefusalError(reason))

    async def _next_stored(self) -> Event | None:
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                return await self._next()
        except TimeoutError:
            raise RelayError("it didn't answer") from None

    async def _next(self) -> Event | None:
        arrival = await self._arrivals.get()
        if isinstance(arrival, RefusalError):
            raise arrival
        return arrival


class Connection:
    """One socket's life. A new one starts with no subscriptions."""

    def __init__(self, client: nostr.Client, url: nostr.RelayUrl, pace: Pace) -> None:
        self._client = client
        self._url = url
        self._pace = pace
        self._notifications = client.notifications()
        self._subscriptions: dict[str, Subscription] = {}
        # The SDK remembers the name of a closed subscription, and would not send it again.
        self._names = map(str, itertools.count(1))

    @asynccontextmanager
    async def subscribe(self, query: dict[str, Any]) -> AsyncIterator[Subscription]:
        """Hold a subscription. Reading it raises `RefusalError` once the relay has closed it."""
        await self._pace.admit()
        name = next(self._names)
        self._subscriptions[name] = subscription = Subscription()
        try:
            with _sdk_errors():
                target = nostr.ReqTarget.auto([nostr.Filter.from_json(json.dumps(query))])
                await self._client.subscribe(target, id=name)
            yield subscription
        finally:
            del self._subscriptions[name]
            with suppress(nostr.NostrSdkError):
                await self._client.unsubscribe(name)

    async def fetch(self, query: dict[str, Any]) -> list[Event]:
        """The stored events that match a query."""
        async with self.subscribe(query) as subscription:
            return await subscription.stored()

    async def send(self, event: nostr.Event) -> None:
        """Send an event that the pace has admitted, and wait until the relay has it."""
        with _sdk_errors():
            outcome = await self._client.send_event(event)
        reason = "; ".join(outcome.failed.values())
        if outcome.success or reason.startswith("duplicate:"):
            return
        self._pace.obey(reason)
        if _REFUSAL.match(reason):
            raise RefusalError(reason)
        raise RelayError(reason)

    async def listen(self) -> None:
        """Hand what arrives to the subscriptions, until the socket is gone."""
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
        if verb in ("NOTICE", "CLOSED"):
            self._pace.obey(message[-1])
        if isinstance(name, str) and (subscription := self._subscriptions.get(name)):
            subscription.take(verb, *rest[:1])


class _Authenticator(nostr.Authenticator):
    """Answers the challenge with the owner's tag, which the SDK's own would leave out."""

    def __init__(self, identity: Identity) -> None:
        self._identity = identity

    async def make_auth_event(self, relay_url: nostr.RelayUrl, challenge: str) -> nostr.Event:
        """Sign the NIP-42 event."""
        tags = [["relay", str(relay_url)], ["challenge", challenge]]
        return self._identity.sign(Draft(EventKind.AUTH, "", tags))


@asynccontextmanager
async def connect(identity: Identity, pace: Pace) -> AsyncIterator[Connection]:
    """Hold a connection. Nothing arrives on it but while `listen` runs."""
    # The SDK signs the NIP-42 challenge from a thread of its own, which must find this loop.
    nostr.uniffi_set_event_loop(cast("asyncio.BaseEventLoop", asyncio.get_running_loop()))
    client = nostr.ClientBuilder().authenticator(_Authenticator(identity)).build()
    try:
        # Left to itself, the SDK would subscribe again from where it first started.
        await client.add_relay(identity.relay, opts=nostr.RelayOptions().reconnect(False))
        connection = Connection(client, identity.relay, pace)
        if failures := (await client.try_connect(_CONNECT_TIME)).failed:
            raise RelayError("; ".join(failures.values()))
        yield connection
    finally:
        await client.shutdown()


@contextmanager
def _sdk_errors() -> Iterator[None]:
    try:
        yield
    except nostr.NostrSdkError as error:
        raise RelayError(str(error)) from error
