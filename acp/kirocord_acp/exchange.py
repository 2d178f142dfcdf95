"""One prompt in flight: its events, its permission requests, its limits and its cancellation."""

import asyncio
import codecs
import time
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

from kirocord_acp import wire
from kirocord_acp.errors import AgentError, TimedOutError, TooLargeError
from kirocord_acp.events import (
    Content,
    Listener,
    PermissionOption,
    PermissionRequest,
    StopReason,
    Text,
    ToolCall,
)
from kirocord_acp.rpc import Rpc

MAX_ANSWER_BYTES = 8 << 20
CANCEL_SECONDS = 5


class Exchange:
    """It ends only when the prompt returns or the process is gone."""

    def __init__(self, rpc: Rpc, session_id: str, listener: Listener, silence: float) -> None:
        self.listener = listener
        self._rpc, self._session_id, self._silence = rpc, session_id, silence
        self._heard_at = time.monotonic()
        self._cancelled = asyncio.Event()
        self._failure: AgentError | None = None
        self._tools: dict[str, ToolCall] = {}
        self._decisions: set[asyncio.Task[PermissionOption | None]] = set()
        self._answer_bytes = 0
        # Chunks can end between the two halves of a surrogate pair.
        self._joiner = codecs.getincrementaldecoder("utf-16-le")("replace")

    async def run(self, request: Awaitable[wire.Json]) -> StopReason:
        supervisor = asyncio.create_task(self._supervise())
        try:
            reason = wire.stop_reason_in(await request)
        except AgentError:
            if not self._cancelled.is_set():
                raise
            reason = StopReason.CANCELLED
        finally:
            supervisor.cancel()
            self._drop_decisions()
        if self._failure:
            raise self._failure
        return reason

    def cancel(self) -> None:
        self._cancelled.set()

    def note_activity(self) -> None:
        self._heard_at = time.monotonic()

    def take_content(self, block: Any) -> None:
        if not self._failure and (content := wire.content_in(block)):
            self._pass_on(content)

    def take_tool_call(self, update: Any) -> None:
        self.listener.hear(self._merge(update))
        for part in wire.items(update, "content"):
            # Screenshots and charts are for people. A tool's text output is for the model.
            if wire.string(part, "content", "type") == "image":
                self.take_content(part["content"])

    async def decide(self, params: Any) -> PermissionOption | None:
        if self._cancelled.is_set():
            return None
        tool = self._merge(wire.dig(params, "toolCall"))
        request = PermissionRequest(tool, wire.permission_options_in(params))
        decision = asyncio.create_task(self.listener.permit(request))
        self._decisions.add(decision)
        try:
            await asyncio.wait([decision])
        finally:
            decision.cancel()
            self._decisions.discard(decision)
            self.note_activity()
        return None if decision.cancelled() else decision.result()

    def _pass_on(self, content: Content) -> None:
        if isinstance(content, Text):
            content = Text(self._joiner.decode(content.text.encode("utf-16-le", "surrogatepass")))
            self._answer_bytes += len(content.text.encode())
        else:
            self._answer_bytes += len(content.data)
        if self._answer_bytes > MAX_ANSWER_BYTES:
            self._fail(TooLargeError("the answer is too large: over 8 MiB"))
        else:
            self.listener.hear(content)

    def _merge(self, update: Any) -> ToolCall:
        tool_id = wire.string(update, "toolCallId")
        tool = wire.tool_call_in(update, self._tools.get(tool_id, ToolCall(tool_id)))
        self._tools[tool_id] = tool
        return tool

    def _fail(self, error: AgentError) -> None:
        self._failure = error
        self.cancel()

    async def _supervise(self) -> None:
        while not self._cancelled.is_set():
            quiet = 0 if self._decisions else time.monotonic() - self._heard_at
            if quiet >= self._silence:
                self._fail(TimedOutError(f"the agent timed out: silent for {self._silence:g} s"))
            with suppress(TimeoutError):
                async with asyncio.timeout(self._silence - quiet):
                    await self._cancelled.wait()
        with suppress(TimeoutError):
            async with asyncio.timeout(CANCEL_SECONDS):
                # In this order: a dropped decision alone would let the turn carry on.
                await self._rpc.notify("session/cancel", {"sessionId": self._session_id})
                self._drop_decisions()
                await asyncio.Event().wait()
        await self._rpc.close()

    def _drop_decisions(self) -> None:
        for decision in self._decisions:
            decision.cancel()
