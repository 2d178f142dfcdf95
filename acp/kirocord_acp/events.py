"""What goes into a turn, and the typed events that come out of it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol, TypeAlias


@dataclass(frozen=True, slots=True)
class Text:
    """A part of a prompt, or a piece of an answer."""

    text: str


@dataclass(frozen=True, slots=True)
class Image:
    """A picture in a prompt or in an answer."""

    data: bytes
    media_type: str


@dataclass(frozen=True, slots=True)
class ToolCall:
    """All that is known so far about one use of a tool."""

    id: str
    title: str = "a tool"
    status: str = "pending"
    command: str = ""
    paths: tuple[str, ...] = ()
    diff: str = ""


@dataclass(frozen=True, slots=True)
class Cost:
    """An amount of money."""

    amount: float
    currency: str


@dataclass(frozen=True, slots=True)
class Usage:
    """Credits are those just spent. The cost is the session's so far."""

    credits: float | None = None
    total_cost: Cost | None = None
    context_percent: float | None = None


@dataclass(frozen=True, slots=True)
class ModelChanged:
    """The agent changed the model unasked."""

    before: str
    after: str
    cause: str = ""


@dataclass(frozen=True, slots=True)
class PermissionOption:
    """One answer that the agent would take."""

    id: str
    label: str
    kind: str


@dataclass(frozen=True, slots=True)
class PermissionRequest:
    """The agent asks before it uses a tool."""

    tool: ToolCall
    options: tuple[PermissionOption, ...]

    def once(self, *, allow: bool) -> PermissionOption | None:
        """The option that decides this call alone. Ids and order differ between agents."""
        kind = "allow_once" if allow else "reject_once"
        return next((option for option in self.options if option.kind == kind), None)


class StopReason(StrEnum):
    """Why a prompt returned."""

    FINISHED = "finished"
    CANCELLED = "cancelled"
    REFUSAL = "refusal"
    LIMIT = "limit"


Content: TypeAlias = Text | Image
Event: TypeAlias = Text | Image | ToolCall | Usage | ModelChanged


class Listener(Protocol):
    """Follows one turn."""

    def hear(self, event: Event) -> None:
        """Take the next event. It can't wait, which is what keeps events in order."""

    async def permit(self, request: PermissionRequest) -> PermissionOption | None:
        """Choose an option. Cancelled if the turn ends first."""
