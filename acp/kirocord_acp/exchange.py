"""One turn on the wire: its events, what it asks, its limits and its cancellation."""

import asyncio
import codecs
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from kirocord_acp import kiro, wire
from kirocord_acp.ending import Ending
from kirocord_acp.errors import AgentError, TimedOutError, TooLargeError
from kirocord_acp.events import Event, Image, Listener, Steered, StopReason, Text, ToolCall, Usage
from kirocord_acp.rpc import Rpc

_T = TypeVar("_T")

MAX_ANSWER_BYTES = 8 << 20
CANCEL_SECONDS = 5
QUIET_SECONDS = 3


class Exchange:
    """Passes a turn on to its listener, and holds it back until it has one."""

    def __init__(self, rpc: Rpc, session_id: str, silence: float) -> None:
        self.ending = Ending()
        self._rpc = rpc
        self._session_id = session_id
        self._silence = silence
        self._listener: asyncio.Future[Listener] = asyncio.Future()
        self._held: list[Event] = []
        self._heard_at = time.monotonic()
        self._cancelled = asyncio.Event()
        self._news = asyncio.Event()
        self._failure: AgentError | None = None
        self._open_tools: set[str] = set()
        self._inquiries: set[asyncio.Task[Any]] = set()
        # Whether the agent's last mark was a start. Many agents give none.
        self._is_marked_open: bool | None = None
        self._answer_bytes = 0
        # Chunks can end between the two halves of a surrogate pair.
        self._joiner = codecs.getincrementaldecoder("utf-16-le")("replace")
        self._receipts: kiro.SteeringReceipts | None = None

    async def run(self, request: Awaitable[wire.Json], listener: Listener) -> StopReason:
        """Follow the turn until its request returns, or the process is gone."""
        self._listener.set_result(listener)
        while self._held:
            listener.hear(self._held.pop(0))
        supervisor = asyncio.create_task(self._supervise())
        result: wire.Json = {"stopReason": "cancelled"}
        try:
            result = await request
        except AgentError:
            if not self._cancelled.is_set():
                raise
        finally:
            supervisor.cancel()
            self._drop_inquiries()
            if self._receipts and (rest := self._receipts.flush()):
                listener.hear(Text(rest))
            if (usage := self.ending.usage(result)) != Usage():
                listener.hear(usage)
        if self._failure:
            raise self._failure
        if self._cancelled.is_set():
            return wire.stop_reason_in(result)
        return self.ending.stop_reason(result)

    async def until_over(self) -> wire.Json:
        """Stand in for the request of a turn that has none: wait for its mark, or for quiet."""
        while self._is_marked_open is not False or self._inquiries:
            is_open = (self._is_marked_open or self._open_tools) and not self._cancelled.is_set()
            limit = self._silence if is_open else QUIET_SECONDS
            left = limit - self._quiet_seconds()
            if left <= 0:
                break
            self._news.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await self._news.wait()
        if self._cancelled.is_set():
            return {"stopReason": "cancelled"}
        return {"stopReason": "end_turn"}

    def cancel(self) -> None:
        """Stop the turn, and the process too if the agent doesn't."""
        self._cancelled.set()
        self._news.set()

    def note_activity(self) -> None:
        """Start the wait for silence anew."""
        self._heard_at = time.monotonic()
        self._news.set()

    def mark(self, *, is_start: bool) -> None:
        """Take the agent's word that its turn starts or ends."""
        self._is_marked_open = is_start

    def note_health(self, *, has_failed: bool) -> None:
        """Take the agent's word that its turn has failed, or that it goes on after all."""
        held = self.ending.mark(has_failed=has_failed)
        if held:
            self.hear(Text(held))

    def hear(self, event: Event) -> None:
        """Take the turn's next event."""
        if self.ending.takes(event):
            return
        if isinstance(event, ToolCall):
            if event.has_ended:
                self._open_tools.discard(event.id)
            else:
                self._open_tools.add(event.id)
        elif isinstance(event, Steered):
            self._receipts = self._receipts or kiro.SteeringReceipts()
        elif isinstance(event, Text):
            text = self._joiner.decode(event.text.encode("utf-16-le", "surrogatepass"))
            if self._receipts:
                text = self._receipts.strip(text)
            event = replace(event, text=text)
        if isinstance(event, Text | Image) and not self._has_room_for(event):
            return
        if self._listener.done():
            self._listener.result().hear(event)
        else:
            self._held.append(event)

    async def inquire(self, ask: Callable[[Listener], Coroutine[Any, Any, _T]]) -> list[_T]:
        """Ask the listener. Return its answer in a list, which is empty if the turn ends first."""

        async def asking() -> _T:
            return await ask(await asyncio.shield(self._listener))

        if self._cancelled.is_set():
            return []
        inquiry = asyncio.create_task(asking())
        self._inquiries.add(inquiry)
        try:
            await asyncio.wait([inquiry])
        finally:
            inquiry.cancel()
            self._inquiries.discard(inquiry)
            self.note_activity()
        if inquiry.cancelled():
            return []
        return [inquiry.result()]

    def _has_room_for(self, content: Text | Image) -> bool:
        data = content.text.encode() if isinstance(content, Text) else content.data
        self._answer_bytes += len(data)
        if self._answer_bytes > MAX_ANSWER_BYTES:
            self._fail(TooLargeError("the answer is too large: over 8 MiB"))
        return not self._failure

    def _quiet_seconds(self) -> float:
        if self._inquiries:
            return 0
        return time.monotonic() - self._heard_at

    def _fail(self, error: AgentError) -> None:
        self._failure = self._failure or error
        self.cancel()

    async def _supervise(self) -> None:
        while not self._cancelled.is_set():
            if (quiet := self._quiet_seconds()) >= self._silence:
                self._fail(TimedOutError(f"the agent timed out: silent for {self._silence:g} s"))
            with suppress(TimeoutError):
                async with asyncio.timeout(self._silence - quiet):
                    await self._cancelled.wait()
        with suppress(TimeoutError):
            async with asyncio.timeout(CANCEL_SECONDS):
                # In this order: a dropped inquiry alone would let the turn carry on.
                await self._rpc.notify("session/cancel", {"sessionId": self._session_id})
                self._drop_inquiries()
                await asyncio.Event().wait()
        await self._rpc.close()

    def _drop_inquiries(self) -> None:
        for inquiry in self._inquiries:
            inquiry.cancel()
