"""Works out how a turn ended, since a prompt's result alone doesn't say so on every agent."""

from kirocord_acp import wire
from kirocord_acp.events import Event, StopReason, Text, Usage
from kirocord_acp.failures import kind_of

_MAX_CAUSE = 8000


class Ending:
    """Collects what a turn's events say about its end."""

    def __init__(self) -> None:
        # One of its tools was refused.
        self.has_refusal = False
        self._has_failed = False
        self._cause = ""
        self._tokens: float | None = None
        self._is_model_named = False

    def mark(self, *, has_failed: bool) -> str:
        """Note whether the turn has failed. If it hasn't after all, return the text held back."""
        self._has_failed = has_failed
        if has_failed:
            return ""
        held = self._cause
        self._cause = ""
        return held

    def takes(self, event: Event) -> bool:
        """Note an event. Return whether it belongs to the ending alone."""
        if isinstance(event, Text) and self._has_failed and len(self._cause) < _MAX_CAUSE:
            self._cause = self._cause + wire.string(event.text)
            return True
        if isinstance(event, Usage) and event.tokens is not None:
            self._tokens = (self._tokens or 0) + event.tokens
            return True
        if isinstance(event, Usage) and event.model:
            self._is_model_named = True
        return False

    def usage(self, result: wire.Json) -> Usage:
        """The turn's tokens, and the model that answered unless an event has named that."""
        tokens = wire.tokens_in(result) or self._tokens
        if self._is_model_named:
            return Usage(tokens=tokens)
        return Usage(tokens=tokens, model=wire.model_in(result))

    def stop_reason(self, result: wire.Json) -> StopReason:
        """Why a turn that nobody cancelled has stopped. If it failed, raise why."""
        if self._has_failed:
            cause = self._cause.strip() or "the agent reported an error, and gave no cause"
            raise kind_of(cause)(cause)
        reason = wire.stop_reason_in(result)
        # Codex and opencode end a turn at a refusal, as if it had been cancelled.
        if self.has_refusal and reason in (StopReason.FINISHED, StopReason.CANCELLED):
            return StopReason.DECLINED
        return reason
