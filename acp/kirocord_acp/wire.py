"""Translates standard ACP payloads. What is malformed or unknown is passed over."""

import base64
import difflib
import json
import math
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeAlias

from kirocord_acp import errors
from kirocord_acp.events import (
    Content,
    Cost,
    Image,
    PermissionOption,
    StopReason,
    Text,
    ToolCall,
    Usage,
)

Json: TypeAlias = dict[str, Any]

PROTOCOL_VERSION = 1
MAX_MESSAGE_BYTES = 32 << 20

_METHOD_NOT_FOUND = -32601
_AUTH_REQUIRED = -32000
_MODEL_DOWN = re.compile(
    r"model\b.{0,200}(not available|unavailable)|temporarily unavailable|high load|overloaded",
    re.IGNORECASE,
)
_OUT_OF_CREDITS = re.compile(
    r"usage.?limit|credit balance|insufficient.?(quota|credits)|exceeded your current quota",
    re.IGNORECASE,
)
_STOP_REASONS = {
    "cancelled": StopReason.CANCELLED,
    "refusal": StopReason.REFUSAL,
    "max_tokens": StopReason.LIMIT,
    "max_turn_requests": StopReason.LIMIT,
}


def message_in(data: str | bytes) -> Json | None:
    """The JSON-RPC message, or None for the banners and bare objects that agents also print."""
    try:
        message = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return message if isinstance(message, dict) and "jsonrpc" in message else None


def dig(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def string(value: Any, *path: str) -> str:
    found = dig(value, *path)
    # Agents written in JavaScript cut strings in the middle of a surrogate pair.
    return found.encode(errors="replace").decode() if isinstance(found, str) else ""


def number(value: Any, *path: str) -> float | None:
    found = dig(value, *path)
    return found if isinstance(found, int | float) and 0 <= found < math.inf else None


def items(value: Any, *path: str) -> list[Any]:
    found = dig(value, *path)
    return found if isinstance(found, list) else []


def block_of(content: Content) -> Json:
    if isinstance(content, Text):
        return {"type": "text", "text": content.text}
    data = base64.b64encode(content.data).decode()
    return {"type": "image", "data": data, "mimeType": content.media_type}


def content_in(block: Any) -> Content | None:
    match block:
        case {"type": "text", "text": str(text)} | {"resource": {"text": str(text)}}:
            return Text(text)
        case {"type": "resource_link", "uri": str(uri)}:
            return Text(f"<{uri}>")
        case {"type": "image", "data": str(data), "mimeType": str(media_type)}:
            return Image(base64.b64decode(data), media_type)
    return None


def tool_call_in(update: Any, known: ToolCall) -> ToolCall:
    """Updates carry only what changed."""
    command = dig(update, "rawInput", "command")
    return replace(
        known,
        title=string(update, "title") or known.title,
        status=string(update, "status") or known.status,
        command=(
            string(shlex.join(map(str, command))) if isinstance(command, list) else string(command)
        )
        or known.command,
        paths=tuple(string(each, "path") for each in items(update, "locations")) or known.paths,
        diff="\n".join(_diff_lines(items(update, "content"))) or known.diff,
    )


def _diff_lines(content: list[Any]) -> Iterator[str]:
    for part in content:
        if string(part, "type") == "diff":
            old, new = string(part, "oldText").splitlines(), string(part, "newText").splitlines()
            path = string(part, "path")
            yield from difflib.unified_diff(old, new, path, path, lineterm="")


def permission_options_in(params: Any) -> tuple[PermissionOption, ...]:
    return tuple(
        PermissionOption(option_id, string(each, "name") or option_id, string(each, "kind"))
        for each in items(params, "options")
        if (option_id := string(each, "optionId"))
    )


def permission_result(option: PermissionOption | None) -> Json:
    if option is None:
        return {"outcome": {"outcome": "cancelled"}}
    return {"outcome": {"outcome": "selected", "optionId": option.id}}


def usage_in(update: Any) -> Usage:
    used, size = number(update, "used"), number(update, "size")
    amount = number(update, "cost", "amount")
    return Usage(
        total_cost=None if amount is None else Cost(amount, string(update, "cost", "currency")),
        context_percent=100 * used / size if used is not None and size else None,
    )


def stop_reason_in(result: Json) -> StopReason:
    return _STOP_REASONS.get(string(result, "stopReason"), StopReason.FINISHED)


def error_from(code: int, message: str, data: Any) -> errors.AgentError:
    detail = string(data) or string(data, "details") or string(data, "message")
    cause = ": ".join(filter(None, (string(message), detail))).removeprefix("Internal error: ")
    kind = string(data, "errorType")
    if code == _METHOD_NOT_FOUND:
        return errors.UnsupportedError(cause)
    if _MODEL_DOWN.search(cause):
        return errors.ModelDownError(cause)
    if _OUT_OF_CREDITS.search(f"{cause} {kind}"):
        return errors.OutOfCreditsError(cause)
    # Kiro V3 uses this code for every failure, and tells them apart by `errorType`.
    if errors.means_signed_out(f"{cause} {kind}") or (code == _AUTH_REQUIRED and not kind):
        return errors.SignedOutError(cause)
    return errors.RefusedError(cause or f"error {code}")
