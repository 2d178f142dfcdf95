"""Kiro's extensions to ACP, turned into the same choices and events as everyone's."""

import re
from typing import Any

from kirocord_acp.catalog import Choice
from kirocord_acp.errors import RefusedError
from kirocord_acp.events import ModelChanged, Usage
from kirocord_acp.rpc import Rpc
from kirocord_acp.wire import dig, items, number, string

AUTOPILOT = "autopilot"
METADATA = "_kiro.dev/metadata"
SESSION_UPDATE = "_kiro.dev/session/update"
COMMANDS_AVAILABLE = "_kiro.dev/commands/available"
COMPACTION_STATUS = "_kiro.dev/compaction/status"
COMPACT = "_kiro/session/compact"

# Any agent with a `models` block is asked, and some never answer a method that they don't know.
_LISTING_SECONDS = 2
_RATE = re.compile(r"(\d+(?:\.\d+)?)x")


def rate_in(option_value: Any) -> float | None:
    return number(option_value, "_meta", "kiro", "rateMultiplier")


def has_compact_method(capabilities: Any) -> bool:
    return COMPACT in items(capabilities, "_meta", "kiro", "extensionMethods")


def is_compacting(params: Any) -> bool:
    return "started" in (string(params, "status"), string(params, "status", "type"))


def v2_usage_in(params: Any) -> Usage:
    return Usage(
        credits=_credits(items(params, "meteringUsage"), "value"),
        context_percent=number(params, "contextUsagePercentage"),
    )


def v3_usage_in(update: Any) -> Usage:
    details = dig(update, "_meta", "kiro")
    return Usage(
        credits=_credits(items(details, "promptTurnSummaries"), "usage"),
        context_percent=number(details, "contextUsage", "usagePercentage"),
    )


def _credits(entries: list[Any], key: str) -> float | None:
    counted = [each for each in entries if string(each, "unit").lower().startswith("credit")]
    return sum(number(each, key) or 0 for each in counted) if counted else None


def fallback_in(update: Any) -> ModelChanged:
    return ModelChanged(string(update, "from"), string(update, "to"), string(update, "cause"))


async def fetch_rates(rpc: Rpc, session_id: str) -> dict[str, float]:
    return {
        string(option, "value"): float(rate[1])
        for option in await _command_options(rpc, session_id, "model")
        if (rate := _RATE.match(string(option, "group")))
    }


async def fetch_efforts(rpc: Rpc, session_id: str) -> list[Choice]:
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
    params = {"sessionId": session_id, "command": {"command": "effort", "args": {"value": level}}}
    result = await rpc.request("_kiro.dev/commands/execute", params)
    if not result.get("success"):
        raise RefusedError(string(result, "message") or "the agent refused that level")
