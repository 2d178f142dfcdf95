"""One run of the agent: whose it is, how far it has come, and what it has done."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from enum import StrEnum, auto

from kirocord.agents.profiles import Agent
from kirocord.amounts import Amounts
from kirocord.chat.outcomes import Result
from kirocord.chat.turns.log import Log
from kirocord.chat.turns.steering import Steering
from kirocord.chat.turns.stopwatch import Stopwatch
from kirocord.entities import Intent, Message, Person, Place
from kirocord.models.pins import Pins, TemporarySwitch
from kirocord.store.ledger import Charge
from kirocord.store.state import Location
from kirocord.store.turns import TurnChanges, TurnRecord, TurnText
from kirocord_acp.catalog import Setting
from kirocord_acp.events import Cost, ToolCall
from kirocord_acp.session import SessionRef


class StoppedError(Exception):
    """The turn was stopped before it had a prompt to send."""


class TurnKind(StrEnum):
    """What a turn is for."""

    ANSWER = Intent.ANSWER.value
    ONCE = Intent.ONCE.value
    RETRY = Intent.RETRY.value
    COMMAND = Intent.COMMAND.value
    ESCALATION = Intent.ESCALATION.value
    REVIEW = Intent.REVIEW.value
    COMPACTION = auto()
    UNPROMPTED = auto()
    # It is only stored: a fork's result, brought home.
    KEEP = auto()


# Those whose prompt is people's messages, under the bot's own notes.
ASKED = (TurnKind.ANSWER, TurnKind.ONCE, TurnKind.RETRY, TurnKind.ESCALATION)


class Phase(StrEnum):
    """How far a turn has come. `docs/contributing.md` has the diagram."""

    PREPARING = auto()
    SETTING_UP = auto()
    PROMPTED = auto()
    ENDED = auto()


_NEXT = {
    Phase.PREPARING: {Phase.PREPARING, Phase.SETTING_UP, Phase.ENDED},
    Phase.SETTING_UP: {Phase.PREPARING, Phase.PROMPTED, Phase.ENDED},
    Phase.PROMPTED: {Phase.PREPARING, Phase.PROMPTED, Phase.ENDED},
    Phase.ENDED: set(),
}


@dataclass
class Tally:
    """What a turn has done and cost so far."""

    session: SessionRef | None = None
    model: str = ""
    # A name for it from outside the catalog.
    real_model: str = ""
    tools: dict[str, ToolCall] = field(default_factory=dict)
    has_output: bool = False
    credits: float | None = None
    cost: Cost | None = None
    tokens: float | None = None
    context_percent: float | None = None

    @property
    def spent(self) -> Amounts:
        usd = self.cost.usd if self.cost else None
        # A cost of zero beside tokens only means that the agent doesn't know the price.
        if self.tokens and not usd:
            usd = None
        return Amounts(self.credits, usd, self.tokens)


class Turn:
    """One run of the agent. Its phase decides what a stop does to it."""

    def __init__(
        self, kind: TurnKind, authors: Sequence[Person], messages: Sequence[Message] = ()
    ) -> None:
        self.id = secrets.token_hex(8)
        self.kind = kind
        self.authors = tuple(authors)
        self.messages = list(messages)
        self.phase = Phase.PREPARING
        self.stop_cause: Result | None = None
        self.result: Result | None = None
        # What people are told went wrong, and what it has in common with others of its kind.
        self.problem = ""
        self.failure = ""
        # What a program printed about that.
        self.printed = ""
        # The turn before it failed in the same way.
        self.has_failed_again = False
        self.breaks_session = False
        # The pins that apply to this turn alone, over the conversation's.
        self.override: Pins = {}
        self.is_near_a_limit = False
        self.stepped_down_on = ""
        # The temporary switch that it runs under.
        self.temporary_switch: TemporarySwitch | None = None
        # The turn before it, if that still shows Retry.
        self.follows = ""
        # The conversation's notes that its prompt has passed on.
        self.told_notes: tuple[str, ...] = ()
        # Its comparison tells people when it has ended.
        self.is_compared = False
        self.has_stopped_a_check = False
        self.location: Location | None = None
        self.changes: TurnChanges | None = None
        # Why a checkpoint was skipped.
        self.unchecked = ""
        # What people should know of its effect on git.
        self.warnings: list[str] = []
        # What it waits for, before it has a session.
        self.awaits = "the agent to start"
        self.steering = Steering()
        self.log = Log()
        self.stopwatch = Stopwatch()
        self.agent: Agent | None = None
        self.project = ""
        self.tally = Tally()
        self.started_at = time.time()
        self._created_at = time.monotonic()
        self._ended_at: float | None = None
        self._on_stop: Callable[[], None] | None = None

    @property
    def seconds(self) -> float:
        return (self._ended_at or time.monotonic()) - self._created_at

    @property
    def model_label(self) -> str:
        if self.agent:
            return self.agent.label(self.tally.model)
        return ""

    @property
    def title(self) -> str:
        """What a new worktree's branch is named after."""
        return self.messages[0].text if self.messages else ""

    @property
    def is_away(self) -> bool:
        """Whether it runs in another session than its conversation's."""
        return Setting.AGENT in self.override or self.kind is TurnKind.REVIEW

    @property
    def is_running(self) -> bool:
        return self.phase is not Phase.ENDED

    @property
    def fate_of_input(self) -> Result | None:
        """Its result, unless a cancel or a shutdown has come since a switch stopped it."""
        if self.result is Result.SUPERSEDED:
            return self.stop_cause
        return self.result

    @property
    def has_prompted(self) -> bool:
        return self.phase in (Phase.PROMPTED, Phase.ENDED)

    @property
    def can_be_steered(self) -> bool:
        return (
            self.phase is Phase.PROMPTED
            and self.kind not in (TurnKind.COMPACTION, TurnKind.REVIEW)
            and not self.stop_cause
        )

    @property
    def can_be_cancelled(self) -> bool:
        is_pending = self.is_running or self.result is Result.SUPERSEDED
        return is_pending and self.stop_cause is not Result.CANCELLED

    def enter(self, phase: Phase, on_stop: Callable[[], None] | None = None) -> None:
        """Go on to a phase. With no `on_stop`, a stop waits for that phase's work."""
        assert phase in _NEXT[self.phase], f"{self.phase} can't lead to {phase}"
        self.phase = phase
        self._on_stop = on_stop

    @asynccontextmanager
    async def preparing(self) -> AsyncIterator[None]:
        """Run a wait that a stop breaks off, until the turn enters another phase."""
        if self.stop_cause:
            raise StoppedError
        try:
            # It never expires by itself.
            async with asyncio.timeout(None) as wait:
                self.enter(Phase.PREPARING, lambda: wait.reschedule(0))
                try:
                    yield
                finally:
                    if self.phase is Phase.PREPARING:
                        self.enter(Phase.PREPARING)
        except TimeoutError:
            if not wait.expired():
                raise
            raise StoppedError from None

    def charge(self, amounts: Amounts) -> Charge:
        """Spending as a charge to this turn's authors and model."""
        return Charge(self.authors, self.model_label, amounts)

    def to_record(self, place: Place, phase: Phase) -> TurnRecord:
        """What is kept of it for good."""
        return TurnRecord(
            self.id,
            *place.row,
            kind=self.kind,
            phase=phase,
            result=self.result or "",
            started_at=self.started_at,
            seconds=self.stopwatch.seconds,
            authors=" ".join(each.id for each in self.authors),
            project=self.project,
            agent=self.agent.key if self.agent else "",
            model=self.tally.model,
            session=self.tally.session.id if self.tally.session else "",
            credits=self.tally.credits,
            usd=self.tally.spent.usd,
            tokens=self.tally.tokens,
            real_model=self.tally.real_model,
        )

    def to_text(self, answer: str) -> TurnText:
        """Its text."""
        log = self.log.text(self.tally.tools)
        return TurnText(tuple(self.messages), answer, self.tally.model, log)

    def stop(self, cause: Result) -> None:
        """Ask the turn to stop. A later cause counts only against a restart or a correction."""
        if self.stop_cause in (None, Result.SUPERSEDED, Result.CORRECTED):
            self.stop_cause = cause
        on_stop = self._on_stop
        self._on_stop = None
        if on_stop:
            on_stop()

    def end(self, result: Result) -> None:
        """Enter the last phase."""
        self.enter(Phase.ENDED)
        self.result = result
        self._ended_at = time.monotonic()
