"""Kiro's extensions to ACP, turned into the same choices and events as everyone's."""

import re
from collections.abc import Iterator
from typing import Any

from kirocord_acp.catalog import Choice
from kirocord_acp.errors import RefusedError
from kirocord_acp.events import Allowance, Checklist, ModelChanged, Notice, Task, Usage
from kirocord_acp.rpc import Rpc
from kirocord_acp.wire import Json, dig, items, number, string

# V3 runs a repository's hooks, and asks in free text, only for a client that says so.
CLIENT_FLAGS = {"hooks": {"enabled": True, "v2": True}, "userInput": True}
AUTOPILOT = "autopilot"
METADATA = "_kiro.dev/metadata"
SESSION_UPDATE = "_kiro.dev/session/update"
COMMANDS_AVAILABLE = "_kiro.dev/commands/available"
COMPACTION_STATUS = "_kiro.dev/compaction/status"
AGENT_SWITCHED = "_kiro.dev/agent/switched"
LIST_SESSIONS = "_kiro.dev/session/list"
COMPACT = "_kiro/session/compact"
MCP_STATUS = "_kiro/mcp/status"
MCP_ELICITATION = "_kiro/mcp/elicitation"
USER_INPUT = "_kiro/userInput"
STEERING_TAKEN = ("steering_injected", "AgentExecutionSteeringInjected", "steering_consumed")

# Agents that aren't Kiro are asked too, and some never answer a method that they don't know.
_LISTING_SECONDS = 2
_RATE = re.compile(r"(\d+(?:\.\d+)?)x")
_RECEIPT = "[STEERING "
_LONGEST_RECEIPT = 2000


class SteeringReceipts:
    """Takes the note with which Kiro confirms steering out of an answer that comes in pieces."""

    def __init__(self) -> None:
        self._held = ""

    def strip(self, piece: str) -> str:
        """Return what can be shown so far."""
        text = re.sub(rf"{re.escape(_RECEIPT)}[^\]]*\]", "", self._held + piece)
        start = text.find(_RECEIPT) if _RECEIPT in text else text.rfind("[")
        tail = text[start:] if start >= 0 else ""
        may_be_one = _RECEIPT.startswith(tail[: len(_RECEIPT)]) and len(tail) < _LONGEST_RECEIPT
        self._held = tail if may_be_one else ""
        return text.removesuffix(self._held)

    def flush(self) -> str:
        """Return what was held back, and never became a note."""
        return self._held


def details_of(body: Any) -> Any:
    """Kiro's own part of an update or a request."""
    return dig(body, "_meta", "kiro")


def rate_in(option_value: Any) -> float | None:
    """A model's credit multiplier."""
    return number(details_of(option_value), "rateMultiplier")


def has_compact_method(capabilities: Any) -> bool:
    """Whether compaction is a request of its own."""
    return COMPACT in items(details_of(capabilities), "extensionMethods")


def is_question(update: Any) -> bool:
    """Whether a tool call only asks people something."""
    return string(details_of(update), "toolId") == "user_input"


def is_subagents(update: Any) -> bool:
    """Whether text is a subagent's."""
    return bool(dig(details_of(update), "agentSubtaskId"))


def reviewed_in(params: Any) -> list[tuple[str, str]]:
    """The files of a `Review changes`, each with the tool call that wrote it."""
    details = details_of(params)
    files = items(details, "files") if string(details, "type") == "turn_approval" else []
    return [(string(each, "path"), string(each, "toolCallId")) for each in files]


def compaction_in(params: Any) -> tuple[bool, str]:
    """Whether a compaction is over, and why it failed if it did."""
    status = string(params, "status") or string(params, "status", "type")
    failure = string(params, "status", "error") or f"it reported {status or 'nothing'}"
    if status in ("started", "completed"):
        return status == "completed", ""
    return True, failure


def usage_in(body: Any) -> Usage:
    """Credits and context use, from either engine."""
    details = details_of(body)
    spent = [*items(body, "meteringUsage"), *items(details, "promptTurnSummaries")]
    counted = [each for each in spent if string(each, "unit").lower().startswith("credit")]
    amounts = [number(each, "value") or number(each, "usage") or 0 for each in counted]
    percent = number(body, "contextUsagePercentage")
    if percent is None:
        percent = number(details, "contextUsage", "usagePercentage")
    if not amounts:
        return Usage(context_percent=percent)
    return Usage(credits=sum(amounts), context_percent=percent)


def fallback_in(body: Any) -> ModelChanged | Notice:
    """The agent's own fallback, or word that it had none."""
    before = string(body, "from")
    after = string(body, "to")
    cause = string(body, "cause") or string(body, "trigger")
    if after:
        return ModelChanged(before, after, cause)
    return Notice(f"{before} failed: {cause}")


def is_lasting(fallback: Any) -> bool:
    """Whether a fallback outlives its turn."""
    lasts = dig(fallback, "promoted") or string(fallback, "scope") not in ("", "turn")
    return bool(lasts and string(fallback, "to"))


def failed_servers_in(params: Any) -> Iterator[Notice]:
    """A warning for each MCP server that is down."""
    for server in items(params, "servers"):
        if string(server, "status") == "failed":
            failure = f"The MCP server {string(server, 'name')} failed"
            yield Notice(": ".join(filter(None, [failure, string(server, "errorMessage")])))


def checklist_in(update: Any) -> Checklist | None:
    """The to-do list in the output of Kiro's own tool."""
    output = dig(update, "rawOutput")
    listed = items(output, "tasks") or items(
        next(iter(items(output, "items")), None), "Json", "tasks"
    )
    tasks = tuple(
        Task(text, "completed" if dig(each, "completed") else "pending")
        for each in listed
        if (text := string(each, "task_description"))
    )
    return Checklist(tasks) if tasks else None


async def fetch_rates(rpc: Rpc, session_id: str) -> dict[str, float]:
    """Ask V2 for each model's credit multiplier."""
    return {
        string(option, "value"): float(rate[1])
        for option in await _command_options(rpc, session_id, "model")
        if (rate := _RATE.match(string(option, "group")))
    }


async def fetch_efforts(rpc: Rpc, session_id: str) -> list[Choice]:
    """Ask V2 for the current model's effort levels."""
    return [
        Choice(level, string(option, "label"), string(option, "description"))
        for option in await _command_options(rpc, session_id, "effort")
        if (level := string(option, "value"))
    ]


async def _command_options(rpc: Rpc, session_id: str, command: str) -> list[Any]:
    params = {"sessionId": session_id, "command": command, "partial": ""}
    return items(
        await rpc.request("_kiro.dev/commands/options", params, _LISTING_SECONDS), "options"
    )


async def set_effort(rpc: Rpc, session_id: str, level: str) -> None:
    """Set V2's reasoning effort."""
    result = await rpc.request(*_execution(session_id, "effort", value=level))
    if not result.get("success"):
        raise RefusedError(string(result, "message") or "the agent refused that level")


async def compact(rpc: Rpc, session_id: str) -> Json:
    """Run V3's compaction."""
    result = await rpc.request_patiently(COMPACT, {"sessionId": session_id})
    if result.get("success") is False:
        raise RefusedError(
            string(result, "message") or string(result, "error") or "it gave no cause"
        )
    return result


async def fetch_allowance(rpc: Rpc, session_id: str, *, is_v2: bool) -> Allowance | None:
    """Ask how much of its plan the account has used."""
    method, params = _execution(session_id, "usage") if is_v2 else ("_kiro/account/getUsage", {})
    data = (await rpc.request(method, params, _LISTING_SECONDS)).get("data")
    first = next(iter(items(data, "usageBreakdowns")), None)
    if (used := number(first, "used")) is None or not (limit := number(first, "limit")):
        return None
    return Allowance(string(data, "planName"), used, limit, string(data, "billingCycleReset"))


async def steer(rpc: Rpc, session_id: str, text: str) -> bool:
    """Queue a message for the running turn. Return whether the agent has it."""
    params = {"sessionId": session_id, "message": text}
    return bool((await rpc.request("_session/steer", params, _LISTING_SECONDS)).get("queued"))


async def drop_steering(rpc: Rpc, session_id: str) -> None:
    """Empty the queue that `steer` fills."""
    await rpc.request("_session/steer/clear", {"sessionId": session_id}, _LISTING_SECONDS)


def _execution(session_id: str, command: str, **arguments: str) -> tuple[str, Json]:
    params = {"sessionId": session_id, "command": {"command": command, "args": arguments}}
    return "_kiro.dev/commands/execute", params
