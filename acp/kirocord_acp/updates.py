"""Turns what an agent sends unasked into changes of the session's options, and into events."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from kirocord_acp import copilot, events, kiro, wire
from kirocord_acp.catalog import Setting
from kirocord_acp.options import Options
from kirocord_acp.tools import Tools
from kirocord_acp.wire import dig, items, string

# By its name, so that a warning of a kind that is new here is shown too.
_WARNING = re.compile("error|warning|notice|notify|fail|rate_limit|disabled")
# All of Qwen's routine notifications begin so.
_QWEN_ROUTINE = "qwen/notify/"
# Codex says this after every load, before the client has set the session's model again.
_CODEX_OTHER_MODEL = "This session was recorded with model"
_GEMINI_MODE_ECHO = re.compile(r"\[MODE_UPDATE\] \S+")


@dataclass(frozen=True)
class TurnBoundary:
    """The agent says that a turn of its own starts, or that it has ended."""

    is_start: bool


@dataclass(frozen=True)
class Compacting:
    """How Kiro V2's compaction goes, which outlasts its prompt."""

    is_done: bool
    failure: str = ""


@dataclass(frozen=True)
class TurnHealth:
    """The agent says whether its turn has failed. If so, the text that follows is the cause."""

    has_failed: bool


Update = events.Event | TurnBoundary | Compacting | TurnHealth


class Updates:
    """Reads one session's notifications, in a turn or between turns. It never waits."""

    def __init__(self, options: Options, tools: Tools) -> None:
        self.session_id = ""
        self.is_kiro_v2 = False
        self.is_copilot = False
        self._options = options
        self._tools = tools
        self._message_id = ""
        # The last update was a piece of the model's answer.
        self._is_mid_answer = False

    def apply(self, method: str, params: Any) -> list[Update]:
        """Take a notification, and return what has happened."""
        before = self._options.catalog.current
        sender = string(params, "sessionId")
        kind = method
        body = params
        if method in ("session/update", kiro.SESSION_UPDATE):
            body = dig(params, "update")
            kind = string(body, "sessionUpdate")
        details = kiro.details_of(body)
        if dig(details, "replay"):
            return []
        if kind == "session_info_update" and string(details, "kind"):
            kind = string(details, "kind")
            body = {**details, **body}
        found = list(self._shared(kind, body))
        self._is_mid_answer = any(isinstance(each, events.Text) for each in found)
        # A process serves one conversation, so any other session in it is a subagent's.
        if sender and self.session_id and sender != self.session_id:
            return [each for each in map(_from_a_subagent, found) if each]
        self._adopt(kind, body)
        return [*found, *self._own(kind, body), *self._differences(before, found)]

    def _shared(self, kind: str, body: Any) -> Iterator[Update]:
        """What a subagent can cause too."""
        match kind:
            case "agent_message_chunk" | "agent_thought_chunk":
                yield from self._said(body, is_thought=kind == "agent_thought_chunk")
                # Qwen counts each call of its model here, and nothing in its result.
                if tokens := wire.tokens_in(dig(body, "_meta")):
                    yield events.Usage(tokens=tokens)
            case "tool_call" | "tool_call_update":
                yield self._tools.merge(body)
                # Screenshots and charts are for people. A tool's text is for the model.
                shown = (wire.content_in(dig(part, "content")) for part in items(body, "content"))
                yield from (each for each in shown if isinstance(each, events.Image))
            case "usage_update":
                yield wire.usage_in(body)
            case kiro.METADATA | "context_usage" | "turn_completion" | "session_info_update":
                yield kiro.usage_in(body)
            case "model_fallback":
                yield kiro.fallback_in(body)
            case kiro.MCP_STATUS:
                yield from kiro.failed_servers_in(body)
            case _ if _WARNING.search(kind.replace(_QWEN_ROUTINE, "")):
                notice = _notice_in(kind, body)
                if not notice.text.startswith(_CODEX_OTHER_MODEL):
                    yield notice

    def _own(self, kind: str, body: Any) -> Iterator[Update]:
        status = string(body, "_meta", "codex", "threadStatus", "type")
        if status in ("active", "systemError"):
            yield TurnHealth(has_failed=status == "systemError")
        match kind:
            case "plan":
                entries = items(body, "entries")
                tasks = (events.Task(string(e, "content"), string(e, "status")) for e in entries)
                yield events.Checklist(tuple(tasks))
            case "tool_call" | "tool_call_update" if checklist := kiro.checklist_in(body):
                yield checklist
            case "session_info_update" | "focus_update" if title := string(body, "title"):
                yield events.Titled(title)
            case "turn_start" | "turn_end":
                yield TurnBoundary(is_start=kind == "turn_start")
            case "usage_update" if dig(body, "cost"):
                yield TurnBoundary(is_start=False)
            case _ if kind in kiro.STEERING_TAKEN:
                yield events.Steered(string(body, "content"))
            case kiro.COMPACTION_STATUS:
                yield Compacting(*kiro.compaction_in(body))

    def _adopt(self, kind: str, body: Any) -> None:
        options = self._options
        match kind:
            case "config_option_update":
                options.read_config(items(body, "configOptions"))
            case "current_mode_update":
                options.set_current(Setting.MODE, string(body, "currentModeId"))
            case "model_fallback" if kiro.is_lasting(body):
                options.set_current(Setting.MODEL, string(body, "to"))
            case kiro.AGENT_SWITCHED:
                for setting, key in ((Setting.MODE, "agentName"), (Setting.MODEL, "model")):
                    options.set_current(
                        setting, string(body, key) or options.catalog.current[setting]
                    )
            case "available_commands_update":
                options.set_commands(items(body, "availableCommands"))
            case kiro.COMMANDS_AVAILABLE:
                options.set_commands([*items(body, "commands"), *items(body, "prompts")])
                self.is_kiro_v2 = True

    def _differences(self, before: Any, told: list[Update]) -> Iterator[Update]:
        # While a switch of ours is on its way, the value before is unknown.
        now = self._options.catalog.current
        changed = {each for each in Setting if before[each] and now[each] not in ("", before[each])}
        if Setting.MODE in changed:
            yield events.ModeChanged(before[Setting.MODE], now[Setting.MODE])
        if Setting.MODEL in changed and not told:
            yield events.ModelChanged(before[Setting.MODEL], now[Setting.MODEL])

    def _said(self, body: Any, *, is_thought: bool) -> Iterator[Update]:
        content = wire.content_in(dig(body, "content"))
        claude = dig(body, "_meta", "claudeCode")
        if not isinstance(content, events.Text):
            if content and not is_thought:
                yield content
        elif is_thought or dig(claude, "parentToolUseId") or kiro.is_subagents(body):
            yield events.Thought(string(content.text))
        elif string(claude, "kind") == "informational":
            yield events.Notice(string(content.text))
        elif (
            self.is_copilot
            and not self._is_mid_answer
            and (remark := copilot.remark_in(content.text))
        ):
            yield remark
        elif not _GEMINI_MODE_ECHO.fullmatch(content.text):
            if self.is_copilot:
                yield TurnHealth(has_failed=copilot.is_error(content.text))
            earlier = self._message_id
            self._message_id = string(body, "messageId")
            yield replace(content, starts_message=self._message_id != earlier)


def _from_a_subagent(update: Update) -> Update | None:
    match update:
        case events.Text(text):
            return events.Thought(string(text))
        case events.Usage():
            return events.Usage(credits=update.credits, tokens=update.tokens)
        case events.ModelChanged() | TurnHealth():
            return None
    return update


def _notice_in(kind: str, body: Any) -> events.Notice:
    subject = string(body, "serverName") or posixpath.basename(string(body, "path"))
    keys = ("title", "description", "message", "error", "reason")
    said = [text for key in keys if (text := string(body, key))]
    return events.Notice(": ".join(filter(None, [subject, *(said or [kind])])))
