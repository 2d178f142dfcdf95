"""Copilot's habits: it speaks for itself inside the answer, and counts tokens by session."""

from kirocord_acp.events import Notice, Thought
from kirocord_acp.wire import Json, string, tokens_in

NAME = "Copilot"


def is_error(chunk: str) -> bool:
    """Whether a piece of the answer says that the turn has failed, if nothing follows it."""
    return chunk.startswith("Error: ")


def remark_in(chunk: str) -> Notice | Thought | None:
    """What a piece of the answer is, if it is Copilot's own remark and not its model's."""
    if chunk.startswith("Warning: "):
        return Notice(string(chunk.removeprefix("Warning: ")))
    if chunk.startswith("Info: "):
        return Thought(f"{string(chunk)}\n")
    return None


class TokenCounter:
    """Turns the running total of one process into each turn's tokens."""

    def __init__(self) -> None:
        self._total: float = 0

    def for_the_turn(self, result: Json) -> Json:
        """A prompt's result, with the tokens of that prompt alone."""
        if (total := tokens_in(result)) is None:
            return result
        before = self._total if self._total <= total else 0
        self._total = total
        return {**result, "usage": {"totalTokens": total - before}}
