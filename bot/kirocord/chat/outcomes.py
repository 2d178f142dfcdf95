"""A request to switch, and how requests end. These are values, and `replies` has their words."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import ClassVar, TypeAlias

from kirocord.entities import Person, Place
from kirocord.models.offer import Offer
from kirocord.models.pins import Pin, TemporarySwitch
from kirocord_acp.catalog import Setting
from kirocord_acp.errors import AgentError


class CannotError(Exception):
    """A command has changed nothing. The text says why, to follow "cannot undo: " and the like."""


class NotKnownYetError(Exception):
    """A command may or may not have taken effect. The thread will be told which."""


@dataclass(frozen=True)
class SwitchRequest:
    """What somebody has asked to switch: a conversation's setting, or a channel's default."""

    place: Place
    person: Person
    setting: Setting
    typed: str
    # The name comes from a menu, where an alias of the same spelling must not match.
    is_exact: bool = False
    temporary: TemporarySwitch | None = None


@dataclass(frozen=True)
class Listed:
    """What is on offer in a place, what its next turn will use, and a wanted id that is gone."""

    setting: Setting
    offer: Offer
    pin: Pin
    missing: str
    is_for_channel: bool
    other_agents: tuple[str, ...] = ()


class Effect(StrEnum):
    """When a change takes hold."""

    NOW = "now"
    RESTARTS = "restarts"
    NEXT_TURN = "next_turn"
    NEW_THREADS = "new_threads"


@dataclass(frozen=True)
class Switched:
    """The choice is stored."""

    status: ClassVar[str] = "switched"
    setting: Setting
    after: str
    before: str
    effect: Effect
    is_hidden: bool = False
    temporary: TemporarySwitch | None = None


@dataclass(frozen=True)
class Unknown:
    """Nothing on offer goes by that name."""

    status: ClassVar[str] = "unsupported_model"
    typed: str
    listed: Listed


@dataclass(frozen=True)
class NothingOffered:
    """The agent lists nothing for this setting."""

    status: ClassVar[str] = "nothing_offered"
    setting: Setting


@dataclass(frozen=True)
class NotLoaded:
    """No agent has said yet what it offers."""

    status: ClassVar[str] = "not_loaded"
    cause: str
    default: str = ""


@dataclass(frozen=True)
class NotSwitched:
    """The agent refused, lacks the method or didn't answer."""

    status: ClassVar[str] = "failure"
    setting: Setting
    wanted: str
    error: AgentError
    stays: str
    restarts: bool = False


@dataclass(frozen=True)
class NotAllowed:
    """This person may not pick `restricted`, or with nothing named, use the command."""

    status: ClassVar[str] = "not_allowed"
    restricted: str = ""


@dataclass(frozen=True)
class Ambiguous:
    """A request named a channel in which several sessions fit."""

    status: ClassVar[str] = "ambiguous_target"
    count: int


@dataclass(frozen=True)
class NeedsConversation:
    """A parent channel has no session."""

    status: ClassVar[str] = "needs_conversation"


@dataclass(frozen=True)
class NotConfigured:
    """The conversation's agent or project has left the configuration."""

    status: ClassVar[str] = "not_configured"
    setting: Setting
    name: str


@dataclass(frozen=True)
class NotSaved:
    """The store failed, so nothing has changed."""

    status: ClassVar[str] = "not_saved"
    cause: str


@dataclass(frozen=True)
class Cancelled:
    """What a cancel stopped, dropped and left."""

    had_turn: bool
    dropped: int = 0
    still_queued: int = 0
    # If not, the store is failing, and a restart would bring the messages back.
    is_lasting: bool = True


@dataclass(frozen=True)
class Expired:
    """The agent no longer waits for that answer."""


@dataclass(frozen=True)
class NotUnderstood:
    """A response doesn't fit its approval or question, which stays open."""

    why: str


class NotCompacted(Enum):
    """Why a compaction did not start."""

    BUSY = auto()
    NO_SESSION = auto()


@dataclass(frozen=True)
class Load:
    """How busy the bot is."""

    sessions: int
    busy_sessions: int
    max_sessions: int
    # By agent and URL, whether each host can be reached.
    hosts: Mapping[str, Mapping[str, bool]]
    queued: int = 0


class Result(StrEnum):
    """How a turn ended."""

    FINISHED = "finished"
    FAILED = "failed"
    OVER_BUDGET = "over_budget"
    UNHEARD = "unheard"
    CANCELLED = "cancelled"
    SUPERSEDED = "superseded"
    CORRECTED = "corrected"
    OVERTIME = "overtime"
    INTERRUPTED = "interrupted"


Refusal: TypeAlias = (
    Unknown | NothingOffered | NotLoaded | NotAllowed | NeedsConversation | NotConfigured
)
SwitchOutcome: TypeAlias = Switched | NotSwitched | NotSaved | Refusal
Undecided: TypeAlias = Expired | NotAllowed | NotUnderstood
Outcome: TypeAlias = SwitchOutcome | Ambiguous | Undecided
