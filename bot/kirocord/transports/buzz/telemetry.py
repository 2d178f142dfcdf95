"""What the owner's desktop app is told: the turns that run, and what became of its requests."""

import asyncio
import itertools
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from nostr_sdk import PublicKey

from kirocord.concurrency import Tasks
from kirocord.transports.buzz.events import Draft, EventKind
from kirocord.transports.buzz.identity import Identity
from kirocord.transports.buzz.relay import Relay

MAX_AGE_SECONDS = 300

_LIVENESS_SECONDS = 10


class Telemetry:
    """Sends frames that only the owner can read."""

    def __init__(self, identity: Identity, relay: Relay, tasks: Tasks) -> None:
        self._identity = identity
        self._relay = relay
        self._tasks = tasks
        self._sequence = itertools.count(1)

    async def report(self, channel: str, result: Mapping[str, object]) -> None:
        """Say what became of a control frame."""
        frame = self._frame("control_result", channel, None, result)
        await self._relay.try_to_publish(frame, MAX_AGE_SECONDS)

    @contextmanager
    def turn_running(self, channel: str, turn_id: str) -> Iterator[None]:
        """Say that a turn starts, goes on and ends. The model picker acts only on such a turn."""
        has_ended = asyncio.Event()
        # Without the owner's tag, the relay would refuse each frame.
        if self._identity.auth_tag:
            self._tasks.spawn(self._follow(channel, turn_id, has_ended))
        try:
            yield
        finally:
            has_ended.set()

    async def _follow(self, channel: str, turn_id: str, has_ended: asyncio.Event) -> None:
        started = self._frame("turn_started", channel, turn_id, {})
        await self._relay.try_to_publish(started, _LIVENESS_SECONDS)
        while not has_ended.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(has_ended.wait(), _LIVENESS_SECONDS)
                break
            await self._relay.send_if_free(self._frame("turn_liveness", channel, turn_id, {}))
        completed = self._frame("turn_completed", channel, turn_id, {})
        await self._relay.try_to_publish(completed, _LIVENESS_SECONDS)

    def _frame(
        self, kind: str, channel: str, turn_id: str | None, payload: Mapping[str, object]
    ) -> Draft:
        frame = {
            "seq": next(self._sequence),
            "timestamp": datetime.now(UTC).isoformat(),
            "kind": kind,
            "channelId": channel,
            "sessionId": None,
            "turnId": turn_id,
            "payload": payload,
        }
        identity = self._identity
        sealed = identity.keys.nip44_encrypt(PublicKey.parse(identity.owner), json.dumps(frame))
        tags = [["p", identity.owner], ["agent", identity.agent], ["frame", "telemetry"]]
        return Draft(EventKind.FRAME, sealed, tags)
