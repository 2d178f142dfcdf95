"""What goes into a turn, and the typed events that come out of a session."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol, TypeAlias


@dataclass(frozen=True)
class Text:
    """A part of a prompt, or a piece of an answer."""

    text: str
    starts_message: bool = False


@dataclass(frozen=True)
class Image:
    """A picture in a prompt or in an answer."""

    data: bytes
    media_type: str


@dataclass(frozen=True)
class Thought:
    """A piece of the agent's thinking, or of what a subagent says."""

    text: str


@dataclass(frozen=True)
class Edit:
    """A change to a file. With no old text it is written whole, and with no new text deleted."""

    path: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class ToolCall:
    """All that is known so far about one use of a tool. Paths in the folder are relative to it."""

    id: str
    title: str = "a tool"
    status: str = "pending"
    command: str = ""
    reason: str = ""
    paths: tuple[str, ...] = ()
    edits: tuple[Edit, ...] = ()
    # Whatever of its input the fields above don't say, as JSON.
    arguments: str = ""
    # What it shows before it runs, such as a plan, and afterwards its output.
    text: str = ""
    # What ACP calls it, such as "read", "edit" or "execute".
    kind: str = ""
    # If all that it does is write files, each path that it names, exactly as it names it.
    written_paths: tuple[str, ...] = ()

    @property
    def has_ended(self) -> bool:
        return self.status in ("completed", "failed")


@dataclass(frozen=True)
class Task:
    """One item of a to-do list."""

    text: str
    status: str


@dataclass(frozen=True)
class Checklist:
    """The agent's whole to-do list."""

    tasks: tuple[Task, ...]


@dataclass(frozen=True)
class Cost:
    """An amount of money."""

    amount: float
    currency: str

    @property
    def usd(self) -> float | None:
        if self.currency.upper() in ("USD", ""):
            return self.amount
        return None

    def since(self, earlier: "Cost | None") -> "Cost":
        """The growth of a running total. One that has shrunk was started again from zero."""
        before = earlier.amount if earlier and earlier.amount <= self.amount else 0
        return Cost(self.amount - before, self.currency)


@dataclass(frozen=True)
class Usage:
    """Credits and tokens just spent, the session's cost so far, and the model that answered."""

    credits: float | None = None
    total_cost: Cost | None = None
    context_percent: float | None = None
    model: str = ""
    tokens: float | None = None


@dataclass(frozen=True)
class Allowance:
    """How much of its plan an account has used."""

    plan: str
    used: float
    limit: float
    resets: str


@dataclass(frozen=True)
class ModelChanged:
    """The agent changed the model unasked."""

    before: str
    after: str
    cause: str = ""


@dataclass(frozen=True)
class ModeChanged:
    """The agent changed the mode unasked."""

    before: str
    after: str


@dataclass(frozen=True)
class Notice:
    """A warning from the agent."""

    text: str


@dataclass(frozen=True)
class Titled:
    """The agent has named the session."""

    title: str


@dataclass(frozen=True)
class Steered:
    """The agent has taken up a message that was sent into its turn."""

    text: str


@dataclass(frozen=True)
class Unprompted:
    """The agent has begun a turn by itself. What it does is held for `Session.follow`."""


@dataclass(frozen=True)
class PermissionOption:
    """One answer that the agent would take."""

    id: str
    label: str
    kind: str

    @property
    def allows(self) -> bool:
        return self.kind.startswith("allow")


@dataclass(frozen=True)
class PermissionRequest:
    """The agent asks before it uses a tool, or has writes reviewed: each a path and a tool's id."""

    tool: ToolCall
    options: tuple[PermissionOption, ...]
    reviewed: tuple[tuple[str, str], ...] = ()

    def once(self, *, allow: bool) -> PermissionOption | None:
        """The option that decides this call alone."""
        kind = "allow_once" if allow else "reject_once"
        return next((option for option in self.options if option.kind == kind), None)


class Takes(StrEnum):
    """What a field takes besides its choices."""

    NOTHING = "nothing"
    TEXT = "text"
    NUMBER = "number"
    INTEGER = "integer"


@dataclass(frozen=True)
class Field:
    """One thing that a question asks. Each choice is a label and a description."""

    label: str
    choices: tuple[tuple[str, str], ...] = ()
    takes: Takes = Takes.NOTHING
    is_multiple: bool = False
    is_required: bool = True


@dataclass(frozen=True)
class Question:
    """Something that only a person can tell the agent."""

    text: str
    fields: tuple[Field, ...]
    # The tool call that only asks it, if there is one.
    tool_id: str = ""


class StopReason(StrEnum):
    """Why a prompt returned."""

    FINISHED = "finished"
    CANCELLED = "cancelled"
    # It finished or gave up after one of its tools was refused.
    DECLINED = "declined"
    REFUSAL = "refusal"
    LIMIT = "limit"


# The indexes of the choices picked, or free text, or nothing for a field that was skipped.
Answer: TypeAlias = tuple[int, ...] | str | None
Content: TypeAlias = Text | Image
Work: TypeAlias = Text | Image | Thought | ToolCall | Checklist
Event: TypeAlias = (
    Work | Usage | ModelChanged | ModeChanged | Notice | Titled | Steered | Unprompted
)


class Listener(Protocol):
    """Follows one turn. What it is asked is cancelled if the turn ends first."""

    def hear(self, event: Event) -> None:
        """Take the next event. It can't wait, which is what keeps events in order."""

    async def permit(self, request: PermissionRequest) -> PermissionOption | None:
        """Choose one of the request's options, or none."""

    async def ask(self, question: Question) -> list[Answer] | None:
        """Get an answer for each field, or decline."""
