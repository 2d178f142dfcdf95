"""Says what kind of failure an agent reports: by its code or data first, and then by its words."""

import re
from typing import Any

from kirocord_acp import errors
from kirocord_acp.errors import AgentError
from kirocord_acp.wire import detail_in, string

_METHOD_NOT_FOUND = -32601
_AUTH_REQUIRED = -32000

# ACP's own codes, and the HTTP statuses that Gemini sends in their place.
_BY_CODE: dict[int, type[AgentError]] = {
    -32003: errors.OutOfCreditsError,
    -32004: errors.ModelDownError,
    401: errors.SignedOutError,
    402: errors.OutOfCreditsError,
    **dict.fromkeys((500, 502, 503, 504, 529), errors.ModelDownError),
}
# The keys of `data` in which Claude, the retired Codex adapter and opencode name a failure.
_NAMING_KEYS = ("errorKind", "codex_error_info", "errorName")
_BY_NAME: dict[str, type[AgentError]] = {
    "server_error": errors.ModelDownError,
    "overloaded": errors.ModelDownError,
    "server_overloaded": errors.ModelDownError,
    "billing_error": errors.OutOfCreditsError,
    "usage_limit_exceeded": errors.OutOfCreditsError,
    "authentication_failed": errors.SignedOutError,
    "unauthorized": errors.SignedOutError,
    # opencode has no provider.
    "CatalogNotReady": errors.SignedOutError,
    "context_window_exceeded": errors.ContextFullError,
}
# These stand both for a used-up plan and for a short wait, so the words must tell which.
_RATE_LIMITS = (429, "rate_limit")

# The first that matches an error's text is its kind.
_BY_WORDS: dict[type[AgentError], str] = {
    errors.ModelDownError: r"model\b.{0,200}(not available|unavailable)|temporarily unavailable"
    r"|high (load|demand)|overloaded|\b(at|no) capacity|service unavailable"
    r"|\b(status|error|code|http)\W{0,3}(503|529)\b",
    errors.OutOfCreditsError: r"usage.?limit|credit balance|insufficient.?(quota|credits)"
    r"|exceeded your (current|monthly) quota|quota.{0,20}(exceeded|exhausted)"
    r"|exhausted your .{0,20}(quota|capacity)|(hit|reached) your (?!rate)[\w -]{0,30}limit",
    errors.SignedOutError: r"not (logged|signed) in|(sign.?in|authentication).?required"
    r"|please (log|sign).?in|token\b.{0,40}\b(invalid|expired)|(invalid|expired).?token"
    r"|Token(Expired|Invalid)Error|(invalid|incorrect) (x-)?api.key|api key not valid"
    r"|authentication_error",
    errors.ContextFullError: r"prompt is too long|content length exceeds|exceeds? the context"
    r"|context.?(window|length).{0,40}exceed|maximum context length|token count.{0,40}exceeds",
    # A picture that the model refuses stays in the history, and fails every later prompt.
    errors.BrokenSessionError: r"session\b.{0,60}not found|(unknown|no such) session"
    r"|(could not process|invalid|bad) image|image.{0,40}exceed",
    errors.PassingError: r"throttl|rate.?limit|too many requests|active in another process"
    r"|\block(ed)?\b|network|dispatch failure|connection|\bE(CONN|TIMEDOUT|NOTFOUND|AI_AGAIN)"
    r"|timed out",
}


def error_from(code: int, message: str, data: Any) -> AgentError:
    """The error that a JSON-RPC error response stands for."""
    cause = ": ".join(filter(None, (string(message), detail_in(data))))
    cause = cause.removeprefix("Internal error: ") or f"error {code}"
    if code == _METHOD_NOT_FOUND:
        return errors.UnsupportedError(cause)
    printed = string(data, "stderr")
    name = next(filter(None, (string(data, key) for key in _NAMING_KEYS)), "")
    if kind := _BY_CODE.get(code) or _BY_NAME.get(name):
        return kind(cause, printed)
    kiros_kind = string(data, "errorType")
    kind = kind_of(f"{cause} {kiros_kind} {printed}")
    if code in _RATE_LIMITS or name in _RATE_LIMITS:
        if kind not in (errors.OutOfCreditsError, errors.ModelDownError):
            kind = errors.PassingError
    # Kiro V3 uses this code for every failure, and tells them apart by `errorType`.
    elif kind is errors.RefusedError and code == _AUTH_REQUIRED and not kiros_kind:
        kind = errors.SignedOutError
    return kind(cause, printed)


def kind_of(text: str) -> type[AgentError]:
    """The kind of error that an agent's words describe."""
    for kind, words in _BY_WORDS.items():
        if re.search(words, text[:8000], re.IGNORECASE):
            return kind
    return errors.RefusedError
