"""How a request ended. These are values: `wording` has the words."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import ClassVar, TypeAlias

from kirocord.entities import Place
from kirocord.models.offer import Offer
from kirocord.models.pins import Pin, TemporarySwitch
from kirocord.store.scores import Score
from kirocord.store.turns import TurnChanges
from kirocord.workspace.base import Rewound
from kirocord_acp.catalog import Setting
from kirocord_acp.errors import AgentError


class CannotError(Exception):
    """A command has changed nothing. The text says why, to follow "cannot undo: " and the like."""


@dataclass(frozen=True, slots=True)
class Listed:
    """What is on offer in a place, what its next turn will use, and a wanted id that is gone."""

    setting: Setting
    offer: Offer
    pin: Pin
    missing: str
    is_for_channel: bool
    other_agents: tuple[str, ...] = ()
    temporary_switch: TemporarySwitch | None = None
    # By id, the models that have run often enough here for their cost to be known.
    usual: Mapping[str, Score] = field(default_factory=dict)


class Effect(StrEnum):
    """When a change takes hold."""

    NOW = "now"
    RESTARTS = "restarts"
    NEXT_TURN = "next_turn"
    NEW_THREADS = "new_threads"


@dataclass(frozen=True, slots=True)
class Switched:
    """The choice is stored."""

    status: ClassVar[str] = "switched"
    setting: Setting
    after: str
    before: str
    effect: Effect
    is_hidden: bool = False
    temporary_switch: TemporarySwitch | None = None


@dataclass(frozen=True, slots=True)
class Unknown:
    """Nothing on offer goes by that name."""

    status: ClassVar[str] = "unsupported_model"
    typed: str
    listed: Listed


@dataclass(frozen=True, slots=True)
class NothingOffered:
    """The agent lists nothing for this setting."""

    status: ClassVar[str] = "nothing_offered"
    setting: Setting


@dataclass(frozen=True, slots=True)
class NotLoaded:
    """No agent has said yet what it offers."""

    status: ClassVar[str] = "not_loaded"
    cause: str
    default: str = ""


@dataclass(frozen=True, slots=True)
class NotSwitched:
    """The agent refused, lacks the method or didn't answer."""

    status: ClassVar[str] = "failure"
    setting: Setting
    wanted: str
    error: AgentError
    stays: str
    restarts: bool = False


@dataclass(frozen=True, slots=True)
class NotAllowed:
    """With nothing named, it is the command itself that this person may not use."""

    status: ClassVar[str] = "not_allowed"
    restricted: str = ""


@dataclass(frozen=True, slots=True)
class Ambiguous:
    """A request named a channel in which several sessions fit."""

    status: ClassVar[str] = "ambiguous_target"
    count: int


@dataclass(frozen=True, slots=True)
class NeedsConversation:
    """A parent channel has no session."""

    status: ClassVar[str] = "needs_conversation"


@dataclass(frozen=True, slots=True)
class NotConfigured:
    """The conversation's agent or project has left the configuration."""

    status: ClassVar[str] = "not_configured"
    setting: Setting
    name: str


@dataclass(frozen=True, slots=True)
class NotSaved:
    """The store failed, so nothing has changed."""

    status: ClassVar[str] = "not_saved"
    cause: str


@dataclass(frozen=True, slots=True)
class Cancelled:
    """What a cancel stopped, dropped and left."""

    had_turn: bool
    dropped: int = 0
    still_queued: int = 0
    # If not, the store is failing, and a restart would bring the messages back.
    is_lasting: bool = True


@dataclass(frozen=True, slots=True)
class Expired:
    """The agent no longer waits for that answer."""


@dataclass(frozen=True, slots=True)
class NotUnderstood:
    """A response doesn't fit its approval or question, which stays open."""

    why: str


@dataclass(frozen=True, slots=True)
class NotPassedOn:
    """The agent has no such command, or the bot has one of its own for that."""

    typed: str
    instead: str = ""


@dataclass(frozen=True, slots=True)
class Forked:
    """A fork is open. Outside a repository it shares its parent's folder."""

    link: str
    model: str
    shares: bool


@dataclass(frozen=True, slots=True)
class Kept:
    """A fork's result has come home, as a turn of its parent's."""

    parent: Place
    model: str
    turn_id: str
    changes: TurnChanges | None


@dataclass(frozen=True, slots=True)
class TakenBack:
    """What an `undo`, a `redo` or a `retry` did to the files."""

    turn_id: str
    rewound: Rewound
    is_in_a_shared_folder: bool
    # If the turn was a keep, the model that it kept.
    kept_model: str = ""
    # The other attempt at the same request, whose place a `redo` gave to this one.
    replaced_turn: str = ""


@dataclass(frozen=True, slots=True)
class Load:
    """How busy the bot is."""

    queued: int
    sessions: int
    busy_sessions: int
    max_sessions: int
    # By agent and URL, whether each host can be reached.
    hosts: Mapping[str, Mapping[str, bool]]


class Result(StrEnum):
    """How a turn ended."""

    FINISHED = "finished"
    FAILED = "failed"
    OVER_BUDGET = "over_budget"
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
Outcome: TypeAlias = SwitchOutcome | Listed | Ambiguous | Cancelled | Undecided | NotPassedOn
