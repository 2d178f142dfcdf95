"""Routes what an agent sends unasked to the session's options and to the running turn."""

import asyncio
from collections.abc import Callable
from typing import Any

from kirocord_acp import kiro, wire
from kirocord_acp.catalog import Setting
from kirocord_acp.events import Event, ModelChanged
from kirocord_acp.exchange import Exchange
from kirocord_acp.options import Options
from kirocord_acp.sdk import RequestError


class Updates:
    """With no turn running, output is a load's replayed history, and is dropped."""

    def __init__(self, options: Options, on_event: Callable[[Event], None]) -> None:
        self.session_id = ""
        self.exchange: Exchange | None = None
        self.has_compact_command = False
        self.compacts_in_background = False
        self.compacting: asyncio.Queue[bool] | None = None
        self._options = options
        self._on_event = on_event

    async def handle(self, method: str, params: Any, is_notification: bool) -> Any:  # noqa: FBT001
        if self.exchange:
            self.exchange.note_activity()
        if is_notification:
            # This branch never suspends, so notifications stay in order and ahead of the result.
            sender = wire.string(params, "sessionId")
            if not (sender and self.session_id) or sender == self.session_id:
                self._notification(method, params)
            return None
        if method == "session/request_permission":
            option = await self.exchange.decide(params) if self.exchange else None
            return wire.permission_result(option)
        raise RequestError.method_not_found(method)

    def _notification(self, method: str, params: Any) -> None:
        match method:
            case "session/update" | kiro.SESSION_UPDATE:
                update = wire.dig(params, "update")
                kind = wire.string(update, "sessionUpdate")
                self._session_update(kind, update)
                if self.exchange:
                    self._turn_update(kind, update, self.exchange)
            case kiro.METADATA:
                self._tell(kiro.v2_usage_in(params))
            case kiro.COMMANDS_AVAILABLE:
                self._read_commands(wire.items(params, "commands"))
                self.compacts_in_background = True
            case kiro.COMPACTION_STATUS if self.compacting:
                self.compacting.put_nowait(kiro.is_compacting(params))

    def _session_update(self, kind: str, update: Any) -> None:
        match kind:
            case "config_option_update":
                before = self._options.catalog.current[Setting.MODEL]
                self._options.read_config(wire.items(update, "configOptions"))
                self._announce(ModelChanged(before, self._options.catalog.current[Setting.MODEL]))
            case "model_fallback":
                change = kiro.fallback_in(update)
                if change.after and update.get("promoted"):
                    self._options.set_current(Setting.MODEL, change.after)
                self._announce(change)
            case "current_mode_update":
                self._options.set_current(Setting.MODE, wire.string(update, "currentModeId"))
            case "available_commands_update":
                self._read_commands(wire.items(update, "availableCommands"))

    def _turn_update(self, kind: str, update: Any, exchange: Exchange) -> None:
        match kind:
            case "agent_message_chunk":
                exchange.take_content(update.get("content"))
            case "tool_call" | "tool_call_update":
                exchange.take_tool_call(update)
            case "usage_update":
                self._tell(wire.usage_in(update))
            case "session_info_update":
                self._tell(kiro.v3_usage_in(update))

    def _read_commands(self, commands: list[Any]) -> None:
        names = (wire.string(command, "name").lstrip("/") for command in commands)
        self.has_compact_command = "compact" in names

    def _announce(self, change: ModelChanged) -> None:
        # While a switch of ours is on its way, the model before is unknown.
        if change.before and change.after and change.before != change.after:
            (self._tell if self.exchange else self._on_event)(change)

    def _tell(self, event: Event) -> None:
        if self.exchange:
            self.exchange.listener.hear(event)
