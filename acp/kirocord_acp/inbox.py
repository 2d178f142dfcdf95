"""Routes what an agent sends unasked: to the running turn, to a turn of its own, or past both."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from kirocord_acp import events, kiro, questions, wire
from kirocord_acp.exchange import Exchange
from kirocord_acp.options import Options
from kirocord_acp.sdk import RequestError
from kirocord_acp.tools import Tools
from kirocord_acp.updates import Compacting, TurnBoundary, TurnHealth, Update, Updates


class Inbox:
    """The handler of one connection. Until it is opened, all work is a load's replayed history."""

    def __init__(
        self,
        options: Options,
        folder: str,
        new_exchange: Callable[[], Exchange],
        on_event: Callable[[events.Event], None],
    ) -> None:
        self.is_open = False
        self.exchange: Exchange | None = None
        # The session's cost so far, if its load told that.
        self.cost_when_loaded: events.Cost | None = None
        self.compacting: asyncio.Queue[Compacting] | None = None
        self._tools = Tools(folder)
        self.updates = Updates(options, self._tools)
        self._new_exchange = new_exchange
        self._on_event = on_event
        self._notices: deque[events.Notice] = deque(maxlen=10)
        self._questions: set[str] = set()
        self._has_had_a_turn = False

    def begin(self) -> Exchange:
        """Open a turn. It gets the warnings that came since the last."""
        self.exchange = self._new_exchange()
        self._has_had_a_turn = True
        while self._notices:
            self.exchange.hear(self._notices.popleft())
        return self.exchange

    def end(self) -> None:
        """Close the turn."""
        self.exchange = None
        self._tools.forget()
        self._questions.clear()

    async def handle(self, method: str, params: Any, is_notification: bool) -> Any:  # noqa: FBT001
        """Take a notification, or answer a request."""
        if self.exchange:
            self.exchange.note_activity()
        if not is_notification:
            return await self._answer(method, params)
        # This branch never suspends, so notifications stay in order and ahead of the result.
        tool_id = wire.string(params, "update", "toolCallId")
        is_late = tool_id in self._tools
        if kiro.is_question(wire.dig(params, "update")):
            self._questions.add(tool_id)
        for update in self.updates.apply(method, params):
            self._route(update, is_late=is_late)
        return None

    def _route(self, update: Update, *, is_late: bool) -> None:
        # What a fresh process says before any prompt is a greeting.
        is_work = isinstance(update, events.Work) and self._has_had_a_turn and not is_late
        is_blank = isinstance(update, events.Text) and not update.text.strip()
        if (is_work and not is_blank) or update == TurnBoundary(is_start=True):
            self._turn()
        if isinstance(update, Compacting):
            if self.compacting:
                self.compacting.put_nowait(update)
        elif isinstance(update, TurnBoundary):
            if self.exchange:
                self.exchange.mark(is_start=update.is_start)
        elif isinstance(update, TurnHealth):
            if self.exchange:
                self.exchange.note_health(has_failed=update.has_failed)
        elif self.exchange:
            self.exchange.hear(update)
        else:
            self._take_between_turns(update)

    def _take_between_turns(self, event: events.Event) -> None:
        if isinstance(event, events.Notice):
            self._notices.append(event)
        # A load can replay its usage after its result.
        elif isinstance(event, events.Usage) and not self._has_had_a_turn:
            self.cost_when_loaded = event.total_cost or self.cost_when_loaded
        elif self.is_open:
            self._on_event(event)

    def _turn(self) -> Exchange | None:
        """The running turn. With none, the agent has begun one by itself."""
        if self.is_open and not self.exchange:
            self.begin()
            self._on_event(events.Unprompted())
        return self.exchange

    async def _answer(self, method: str, params: Any) -> wire.Json:
        tool_id = wire.string(params, "toolCallId")
        match method:
            case "session/request_permission":
                return await self._permit(self._request_in(params))
            case "elicitation/create" | kiro.MCP_ELICITATION:
                form = wire.dig(params, "elicitation") or params
                # An MCP server's question comes in the middle of a tool that does more than ask.
                asks_only = tool_id if method == "elicitation/create" else ""
                return await self._ask(questions.from_form(form), asks_only)
            case kiro.USER_INPUT:
                return await self._ask(questions.from_kiro(params), tool_id)
        if asked := wire.string(params, "question") or wire.string(params, "message"):
            notice = f"The agent asked this in a way that kirocord can't answer ({method}): {asked}"
            self._route(events.Notice(notice), is_late=False)
        raise RequestError.method_not_found(method)

    def _request_in(self, params: Any) -> events.PermissionRequest:
        tool = self._tools.merge(wire.dig(params, "toolCall"))
        tool = replace(
            tool, command=tool.command or wire.string(kiro.details_of(params), "command")
        )
        reviewed = tuple((self._tools.relative(p), by) for p, by in kiro.reviewed_in(params))
        return events.PermissionRequest(tool, wire.permission_options_in(params), reviewed)

    async def _permit(self, request: events.PermissionRequest) -> wire.Json:
        kinds = [each.kind for each in request.options]
        is_choice = len(kinds) > 1 and set(kinds) == {"allow_once"}
        if kinds and (is_choice or request.tool.id in self._questions):
            return await self._ask(questions.from_permission(request), request.tool.id)
        turn = self._turn()
        match turn and await turn.inquire(lambda listener: listener.permit(request)):
            case [option]:
                if turn and not (option and option.allows):
                    turn.ending.has_refusal = True
                return wire.permission_result(option)
        return wire.permission_result(None)

    async def _ask(self, asking: questions.Asking, tool_id: str) -> wire.Json:
        turn = self._turn()
        question = replace(asking.question, tool_id=tool_id)
        match turn and await turn.inquire(lambda listener: listener.ask(question)):
            case [list(answers)]:
                return asking.answered(answers)
            case [None]:
                return asking.declined
        return asking.cancelled
