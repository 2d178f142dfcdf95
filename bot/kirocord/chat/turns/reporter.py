"""Passes what the agent does on to the chat, with secrets masked, and keeps the turn's tally."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace

from kirocord.chat.outlet import Answer, Approval, Reply
from kirocord.chat.services import Services, Venue
from kirocord.entities import Message, Person
from kirocord.masking import MaskedStream
from kirocord_acp import events


@dataclass
class Tally:
    """What a turn has done and cost so far."""

    model: str = ""
    tools: dict[str, str] = field(default_factory=dict)
    has_output: bool = False
    credits: float | None = None
    total_cost: events.Cost | None = None
    context_percent: float | None = None


class Reporter:
    """A notice or an approval ends the answer on show, so that what follows appears below it."""

    def __init__(
        self,
        services: Services,
        venue: Venue,
        turn_id: str,
        authors: Sequence[Person],
        about: Message | None,
        on_credits: Callable[[float], None],
    ) -> None:
        self.tally = Tally()
        self.authors = authors
        self._services, self._venue, self._turn_id = services, venue, turn_id
        self._about, self._on_credits = about, on_credits
        self._stream = MaskedStream(services.secrets)
        self._created_at = time.monotonic()
        self._deliveries: list[Awaitable[None]] = []
        self._answer: Answer | None = None
        self._is_started = False
        self._last_text = ""
        self._follows_tool = False

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._created_at

    def open(self) -> Answer:
        if not self._answer:
            self._answer = self._venue.outlet.open_answer(
                self._venue.place, self._turn_id, self._about
            )
            self._last_text = ""
            if self._is_started:
                self._answer.start()
        return self._answer

    def start(self, model: str) -> None:
        self.tally.model = model
        self._is_started = True
        self.open().start()

    def say(self, reply: Reply) -> None:
        if self._is_started:
            self.finish("")
        self._deliveries.append(self._venue.outlet.say(self._venue.place, reply, self._about))

    def finish(self, closing: str) -> None:
        if rest := self._stream.flush():
            self.open().write(rest)
        if self._answer or closing:
            self._deliveries.append(self.open().finish(closing))
        self._answer = None

    async def delivered(self) -> None:
        await asyncio.gather(*self._deliveries)

    def hear(self, event: events.Event) -> None:
        match event:
            case events.Text(text):
                self._write(text)
            case events.Image():
                self.tally.has_output = True
                self.open().attach(event)
            case events.ToolCall():
                tool = self._masked(event)
                self._follows_tool |= tool.id not in self.tally.tools
                self.tally.tools[tool.id] = tool.title
                self.open().show_tool(tool)
            case events.Usage():
                self._count(event)
            case events.ModelChanged():
                self.tally.model = event.after

    async def permit(self, request: events.PermissionRequest) -> events.PermissionOption | None:
        shown = replace(request, tool=self._masked(request.tool))
        self.tally.tools[shown.tool.id] = shown.tool.title
        approvals = self._services.approvals
        option = await approvals.settle(self._venue.place, shown, self.authors, self._show)
        self.open()
        return option

    def _show(self, approval: Approval) -> None:
        self.finish("")
        self._venue.outlet.ask(approval, self._about)

    def _write(self, text: str) -> None:
        if not self.tally.has_output and text.strip():
            self.tally.has_output = True
            self._services.meter.first_text(self.seconds)
        if text := self._stream.feed(text):
            answer = self.open()
            # Agents start a new thought after a tool without any white space.
            if self._follows_tool and self._last_text[-1:].strip() and text[0].strip():
                text = f"\n\n{text}"
            self._last_text, self._follows_tool = text, False
            answer.write(text)

    def _count(self, usage: events.Usage) -> None:
        tally = self.tally
        tally.total_cost = usage.total_cost or tally.total_cost
        if usage.context_percent is not None:
            tally.context_percent = usage.context_percent
        if usage.credits is not None:
            tally.credits = (tally.credits or 0) + usage.credits
            self._on_credits(usage.credits)

    def _masked(self, tool: events.ToolCall) -> events.ToolCall:
        """Before anything is shortened for display, which could cut a secret in two."""
        mask = self._services.secrets.mask
        return replace(
            tool,
            title=mask(tool.title),
            command=mask(tool.command),
            paths=tuple(map(mask, tool.paths)),
            diff=mask(tool.diff),
        )
