"""What is stored of a conversation. It is JSON, so it may only gain fields, with defaults."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated

from pydantic import Field

from kirocord.entities import BY_ALIAS, Message, Person, Place
from kirocord.models.pins import Pins, TemporarySwitch
from kirocord_acp.events import Cost
from kirocord_acp.session import SessionRef
from kirocord_acp.transports.base import DEFAULT_PROJECT, Site

_MAX_NOTES = 10


@dataclass(frozen=True)
class Preferences:
    """What people have asked for. It is small, and always in memory."""

    __pydantic_config__ = BY_ALIAS

    # What lasts. A temporary switch lies over it, and never changes it.
    chosen: Annotated[Pins, Field(alias="pins")] = field(default_factory=dict)
    is_joined: bool = False
    is_muted: bool = False
    # How many turns bots have asked for since a person last wrote.
    bot_turns: int = 0
    temporary_switch: Annotated[TemporarySwitch | None, Field(alias="loan")] = None
    # The id of the comparison that it is a fork of.
    comparison: str = ""

    @property
    def pins(self) -> Pins:
        """What applies now."""
        if self.temporary_switch:
            return {**self.chosen, **self.temporary_switch.pins}
        return self.chosen

    def with_pins(self, pins: Pins) -> "Preferences":
        """The same with these pins, each in the layer that decides its setting now."""
        if not (overlay := self.temporary_switch):
            return replace(self, chosen={**self.chosen, **pins})
        overlaid = {setting: pin for setting, pin in pins.items() if setting in overlay.pins}
        lasting = {setting: pin for setting, pin in pins.items() if setting not in overlay.pins}
        overlay = replace(overlay, pins={**overlay.pins, **overlaid})
        return replace(self, chosen={**self.chosen, **lasting}, temporary_switch=overlay)


@dataclass(frozen=True)
class Location:
    """A working folder: the agent and the host that reach it, and its path there."""

    agent: str
    host: str
    site: Site
    path: str = ""


@dataclass(frozen=True)
class Fork:
    """Where a conversation branched off."""

    parent: Place
    model: str
    # The parent's folder. With none, the two share it.
    origin: Location | None = None
    # The checkpoint that its worktree began with. With none, that is still to be made.
    base: str = ""
    # The parent's checkpoint that its worktree is made from.
    snapshot: str = ""

    @property
    def lacks_worktree(self) -> bool:
        return bool(self.origin and not self.base)


@dataclass(frozen=True)
class FailedCheck:
    """A check that has failed, and the note that tells the agent of it."""

    id: str
    note: str


@dataclass(frozen=True)
class LastShip:
    """What a conversation last shipped, where to, and when."""

    commit: str
    branch: str
    at: float


@dataclass(frozen=True)
class State:
    """What has happened so far."""

    session: SessionRef | None = None
    # The key of that session's agent, and its project.
    session_of: tuple[str, str] = ("", DEFAULT_PROJECT)
    # The host of the session that it last had, which still has its folders.
    last_host: str = ""
    # A terminal may have the session open, so only a message loads it.
    is_released: bool = False
    # How its last turn failed, if that may be the session's fault, and whether it is past saving.
    last_failure: str = ""
    is_broken: bool = False
    # Who and what the last turn was, for what the agent spends or does after it.
    last_turn: str = ""
    last_authors: tuple[Person, ...] = ()
    last_model: str = ""
    # The turn whose only button is Retry, which goes when another turn ends.
    retry_at: str = ""
    # The name of its worktree in each project that it has worked in. Empty: the shared folder.
    worktrees: Mapping[str, str] = field(default_factory=dict)
    fork: Fork | None = None
    # The number of the last turn that no recap may reach.
    recap_after: int = 0
    # The pins that the agent last agreed to, to go back to when it refuses a new one.
    accepted: Pins = field(default_factory=dict)
    # Wanted ids that the catalog lacked at the last turn, so that this is said only once.
    missing: tuple[str, ...] = ()
    stepped_down_on: str = ""
    has_prompted: bool = False
    # Its first message, emptied. What was said before that is the thread's discussion.
    called_in_by: Message | None = None
    # By message, how many times the fetching of its files has begun and not ended.
    fetches: Mapping[str, int] = field(default_factory=dict)
    # What the next prompt must tell the agent about the one before, and what people did since.
    interruption: str = ""
    notes: tuple[str, ...] = ()
    # What a Fix would tell the agent, while the last check stands as failed.
    failed_check: FailedCheck | None = None
    last_ship: LastShip | None = None
    # The fingerprints of the names that the bot has given its thread.
    titles: tuple[str, ...] = ()
    renamed_at: float = 0
    credits: float | None = None
    tokens: float | None = None
    total_cost: Cost | None = None
    # A terminal may have added to the session's total, so its next growth is not the bot's alone.
    has_outside_costs: bool = False
    context_percent: float | None = None

    @property
    def host(self) -> str:
        """The host that has its folders. Empty for this machine, and before its first turn."""
        return self.session.host if self.session else self.last_host

    def with_note(self, note: str) -> "State":
        """The same, with one more thing for the next prompt to say."""
        return replace(self, notes=(*self.notes, note)[-_MAX_NOTES:])

    def without_notes(self, told: Collection[str]) -> "State":
        """The same, without some things that the next prompt was to say."""
        return replace(self, notes=tuple(each for each in self.notes if each not in told))

    def with_failed_check(self, failed: FailedCheck | None) -> "State":
        """The same, with the next prompt telling of this failure and of no earlier one."""
        state = self.without_notes([self.failed_check.note] if self.failed_check else [])
        state = replace(state, failed_check=failed)
        return state.with_note(failed.note) if failed else state

    def with_worktree(self, site: Site) -> "State":
        """The same, working in this site's folder from now on."""
        return replace(self, worktrees={**self.worktrees, site.project: site.worktree})

    def without_session(self) -> "State":
        """The same, with nothing of its session."""
        state = replace(self, last_host=self.host)
        state = replace(state, last_failure="", is_broken=False, is_released=False)
        state = replace(state, total_cost=None, has_outside_costs=False)
        return replace(state, session=None, interruption="", context_percent=None)
