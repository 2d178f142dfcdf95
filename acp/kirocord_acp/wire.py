"""Translates standard ACP payloads. What is malformed or unknown is passed over."""

import base64
import json
import math
from typing import Any, TypeAlias

from kirocord_acp.events import (
    Content,
    Cost,
    Image,
    PermissionOption,
    StopReason,
    Text,
    Usage,
)

Json: TypeAlias = dict[str, Any]

PROTOCOL_VERSION = 1
MAX_MESSAGE_BYTES = 32 << 20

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
    if isinstance(message, dict) and "jsonrpc" in message:
        return message
    return None


def dig(value: Any, *path: str) -> Any:
    """The value at a path of keys, or None."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def string(value: Any, *path: str) -> str:
    """The string at a path of keys, or an empty one."""
    found = dig(value, *path)
    # Agents written in JavaScript cut strings in the middle of a surrogate pair.
    if isinstance(found, str):
        return found.encode(errors="replace").decode()
    return ""


def number(value: Any, *path: str) -> float | None:
    """The finite, non-negative number at a path of keys, or None."""
    found = dig(value, *path)
    if isinstance(found, int | float) and 0 <= found < math.inf:
        return found
    return None


def items(value: Any, *path: str) -> list[Any]:
    """The list at a path of keys, or an empty one."""
    found = dig(value, *path)
    return found if isinstance(found, list) else []


def block_of(content: Content) -> Json:
    """A part of a prompt as a content block."""
    if isinstance(content, Text):
        return {"type": "text", "text": content.text}
    data = base64.b64encode(content.data).decode()
    return {"type": "image", "data": data, "mimeType": content.media_type}


def content_in(block: Any) -> Content | None:
    """What a content block shows, if anything."""
    match block:
        case {"type": "text", "text": str(text)} | {"resource": {"text": str(text)}}:
            return Text(text)
        case {"type": "resource_link", "uri": str(uri)}:
            return Text(f"<{uri}>")
        case {"type": "image", "data": str(data), "mimeType": str(media_type)}:
            try:
                return Image(base64.b64decode(data), media_type)
            except ValueError:
                return Text("(an image that could not be read)")
        case {"type": str(kind)} if kind != "text":
            return Text(f"({kind[:40]} content, which can't be shown here)")
    return None


def permission_options_in(params: Any) -> tuple[PermissionOption, ...]:
    """The options of a permission request."""
    return tuple(
        PermissionOption(option_id, string(each, "name") or option_id, string(each, "kind"))
        for each in items(params, "options")
        if (option_id := string(each, "optionId"))
    )


def permission_result(option: PermissionOption | None) -> Json:
    """The response that picks an option, or with none cancels the request."""
    if option is None:
        return {"outcome": {"outcome": "cancelled"}}
    return {"outcome": {"outcome": "selected", "optionId": option.id}}


def usage_in(update: Any) -> Usage:
    """What a `usage_update` reports."""
    used = number(update, "used")
    size = number(update, "size")
    amount = number(update, "cost", "amount")
    return Usage(
        total_cost=None if amount is None else Cost(amount, string(update, "cost", "currency")),
        context_percent=100 * used / size if used is not None and size else None,
        model=string(update, "_meta", "_claude/model"),
    )


def tokens_in(result: Any) -> float | None:
    """The tokens that a prompt's result reports."""
    return number(result, "usage", "totalTokens")


def model_in(result: Json) -> str:
    """The model that a prompt's result names. Of several, it is the one that wrote the most."""

    def written(entry: Any) -> float:
        counts = dig(entry, "token_count")
        return number(counts, "output_tokens") or number(counts, "outputTokens") or 0

    used = items(result, "_meta", "quota", "model_usage")
    return string(max(used, key=written, default=None), "model")


def stop_reason_in(result: Json) -> StopReason:
    """Why a prompt returned."""
    return _STOP_REASONS.get(string(result, "stopReason"), StopReason.FINISHED)


def lacks_a_cause(error: Any) -> bool:
    """Whether an error response says only that something went wrong."""
    is_generic = string(error, "message").lower() in ("", "internal error")
    return isinstance(error, dict) and is_generic and not detail_in(error.get("data"))


def detail_in(data: Any) -> str:
    """What an error's `data` says."""
    named = (string(data, key) for key in ("details", "message", "error"))
    return string(data) or next(filter(None, named), "")
