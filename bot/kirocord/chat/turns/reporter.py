"""Follows what the agent does in a turn: masks it, counts it, and has it shown or asked."""

import asyncio
import mimetypes
from dataclasses import replace
from functools import partial

from kirocord.chat.approvals import previews
from kirocord.chat.approvals.pending import PendingRequests, RequestScope
from kirocord.chat.approvals.questions import Questions
from kirocord.chat.approvals.reads import allow_only_reads
from kirocord.chat.approvals.tools import ToolApprovals
from kirocord.chat.approvals.wording import Preview
from kirocord.chat.ports import File, Mark, Meter
from kirocord.chat.turns import wording as words
from kirocord.chat.turns.context import TurnContext
from kirocord.chat.turns.sessions import Lease
from kirocord.chat.turns.spending import SpendingCounter
from kirocord.chat.turns.transcript import Transcript
from kirocord.chat.turns.turn import Turn, TurnKind
from kirocord.markup import shorten
from kirocord.masking import MaskedStream, Secrets
from kirocord_acp import events
from kirocord_acp.catalog import Setting
from kirocord_acp.errors import AgentError

_MAX_KEPT = 100_000


class Reporter:
    """The listener of one prompt. Nothing is shown of an event before that has been masked."""

    def __init__(
        self,
        turn: Turn,
        context: TurnContext,
        lease: Lease,
        transcript: Transcript,
        requests: PendingRequests,
        secrets: Secrets,
        meter: Meter,
    ) -> None:
        self._turn = turn
        self._tally = turn.tally
        self._context = context
        self._lease = lease
        self._transcript = transcript
        self._secrets = secrets
        self._meter = meter
        self._are_inside = partial(lease.workspace.holds, lease.session.site)
        scope = _request_scope(turn, context, lease)
        self._approvals = ToolApprovals(
            requests, scope, lease.agent, transcript, self._preview, self._are_inside
        )
        self._questions = Questions(requests, scope, transcript)
        self._stream = MaskedStream(secrets)
        self._spending = SpendingCounter(turn, context, lease, meter)
        self._starts_message = False
        self._corrections: list[asyncio.Task[None]] = []

    def hear(self, event: events.Event) -> None:
        """Take the agent's next event."""
        if isinstance(event, events.Text):
            self._write(event)
        elif isinstance(event, events.Thought):
            self._turn.log.think(event.text)
        elif isinstance(event, events.Steered):
            for message in self._turn.steering.taken_up(event.text):
                self._turn.messages.append(message)
                self._context.outlet.mark(message, Mark.RUNNING)
        else:
            self._show(self._secrets.mask_all(event))

    async def permit(self, request: events.PermissionRequest) -> events.PermissionOption | None:
        """Have a tool approved or refused."""
        masked = self._secrets.mask_all(request)
        self._note(masked.tool)
        if self._turn.kind is TurnKind.REVIEW:
            return await allow_only_reads(request, self._are_inside)
        with self._turn.stopwatch.paused():
            option = await self._approvals.decide(masked)
        if option:
            return request.options[masked.options.index(option)]
        return None

    async def ask(self, question: events.Question) -> list[events.Answer] | None:
        """Put a question to the thread."""
        if self._turn.kind is TurnKind.REVIEW:
            return None
        with self._turn.stopwatch.paused():
            return await self._questions.ask(self._secrets.mask_all(question))

    async def close(self) -> None:
        """Show what was held back in case it grew into a secret, and let corrections land."""
        if rest := self._stream.flush():
            self._transcript.write(rest)
        await asyncio.gather(*self._corrections)

    def _show(self, event: events.Event) -> None:
        match event:
            case events.Image():
                self._tally.has_output = True
                suffix = mimetypes.guess_extension(event.media_type) or ".png"
                self._transcript.attach(File(f"image{suffix}", event.data))
            case events.ToolCall():
                if event.id not in self._tally.tools:
                    self._approvals.follows_an_owner = False
                self._transcript.show_tool(self._note(event))
            case events.Checklist():
                self._transcript.show_checklist(event)
            case events.Notice(text):
                self._transcript.warn(text)
            case events.Usage():
                self._count(event)
            case events.ModelChanged():
                self._take_model(event.after)
                self._transcript.say(words.model_changed(event))
            case events.ModeChanged():
                self._take_mode(event)
            case events.Titled() if self._lease.is_own:
                self._context.on_event(event)

    async def _preview(self, tool: events.ToolCall) -> Preview:
        return await previews.of(
            tool, self._lease.workspace, self._lease.session.site, self._secrets
        )

    def _write(self, piece: events.Text) -> None:
        if not self._tally.has_output and piece.text.strip():
            self._tally.has_output = True
            self._meter.first_text(self._turn.seconds)
        self._starts_message |= piece.starts_message
        if text := self._stream.feed(piece.text):
            self._transcript.write(text, starts_message=self._starts_message)
            self._starts_message = False

    def _note(self, tool: events.ToolCall) -> events.ToolCall:
        if tool.id not in self._tally.tools:
            self._turn.log.note_tool(tool.id)
        earlier = self._tally.tools.get(tool.id, tool)
        kept = replace(tool, text=shorten(tool.text, _MAX_KEPT) or earlier.text)
        self._tally.tools[tool.id] = kept
        return kept

    def _take_model(self, name: str) -> None:
        if self._lease.session.catalog.choices[Setting.MODEL].get(name):
            self._tally.model = name
            self._tally.real_model = ""
        else:
            self._tally.real_model = name

    def _take_mode(self, change: events.ModeChanged) -> None:
        lease = self._lease
        if lease.agent.is_for_owners(change.after) and not self._approvals.follows_an_owner:
            self._transcript.say(words.mode_taken_back(change))
            self._corrections.append(asyncio.create_task(self._go_back_to(change.before)))
            return
        self._transcript.say(words.mode_changed(change))
        if lease.is_own:
            self._context.keep_mode(change.after)

    async def _go_back_to(self, mode: str) -> None:
        try:
            await self._lease.session.choose(Setting.MODE, mode)
        except AgentError:
            self._lease.session.cancel()

    def _count(self, usage: events.Usage) -> None:
        if usage.model:
            self._take_model(usage.model)
        if usage.context_percent is not None:
            self._tally.context_percent = usage.context_percent
        self._spending.count(usage)


def _request_scope(turn: Turn, context: TurnContext, lease: Lease) -> RequestScope:
    seconds = lease.agent.config.approval_timeout_minutes * 60
    comparison = context.preferences.comparison
    scope = RequestScope(context.place, seconds, comparison if turn.is_compared else turn.id)
    if comparison and context.state.fork:
        return replace(scope, parent=context.state.fork.parent)
    return scope
