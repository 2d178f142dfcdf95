"""Follows what the agent does in a turn: masks it, counts it, and has it shown."""

from dataclasses import replace

from kirocord.chat.policy.approvals import Approvals
from kirocord.chat.ports import Meter
from kirocord.chat.turns.sessions import Owner
from kirocord.chat.turns.transcript import Transcript
from kirocord.chat.turns.turn import Turn
from kirocord.chat.wording import turns as words
from kirocord.masking import MaskedStream, Secrets
from kirocord_acp import events


class Reporter:
    """One turn's listener."""

    def __init__(
        self,
        turn: Turn,
        owner: Owner,
        transcript: Transcript,
        approvals: Approvals,
        secrets: Secrets,
        meter: Meter,
    ) -> None:
        self.transcript = transcript
        self._turn, self._tally, self._owner = turn, turn.tally, owner
        self._approvals, self._secrets, self._meter = approvals, secrets, meter
        self._stream = MaskedStream(secrets)

    def flush(self) -> None:
        """Show what was held back in case it grew into a secret."""
        if rest := self._stream.flush():
            self.transcript.write(rest)

    def hear(self, event: events.Event) -> None:
        """Take the agent's next event."""
        match event:
            case events.Text(text):
                self._write(text)
            case events.Image():
                self._tally.has_output = True
                self.transcript.attach(event)
            case events.ToolCall():
                self.transcript.show_tool(tool := self._masked(event))
                self._tally.tools[tool.id] = tool
            case events.Usage():
                self._count(event)
            case events.ModelChanged():
                self._tally.model = event.after
                masked = replace(event, cause=self._secrets.mask(event.cause))
                self.transcript.say(words.model_changed(masked))

    async def permit(self, request: events.PermissionRequest) -> events.PermissionOption | None:
        """Have a tool approved or refused."""
        shown, owner = replace(request, tool=self._masked(request.tool)), self._owner
        self._tally.tools[shown.tool.id] = shown.tool
        self.flush()
        assert self._turn.agent
        option = await self._approvals.settle(
            owner.place,
            owner.outlet,
            self._turn.agent,
            shown,
            self._turn.authors,
            self.transcript.say,
        )
        self.transcript.open()
        return option

    def _write(self, text: str) -> None:
        if not self._tally.has_output and text.strip():
            self._tally.has_output = True
            self._meter.first_text(self._turn.seconds)
        if text := self._stream.feed(text):
            self.transcript.write(text)

    def _count(self, usage: events.Usage) -> None:
        tally = self._tally
        tally.total_cost = usage.total_cost or tally.total_cost
        if usage.context_percent is not None:
            tally.context_percent = usage.context_percent
        if usage.credits is not None:
            tally.credits = (tally.credits or 0) + usage.credits
            self._meter.spent(self._turn.model_label, usage.credits)
            self._owner.spend(self._turn.authors, self._turn.model_label, usage.credits)

    def _masked(self, tool: events.ToolCall) -> events.ToolCall:
        # Before anything is shortened for display, which could cut a secret in two.
        mask = self._secrets.mask
        return replace(
            tool,
            title=mask(tool.title),
            command=mask(tool.command),
            paths=tuple(map(mask, tool.paths)),
            diff=mask(tool.diff),
        )
