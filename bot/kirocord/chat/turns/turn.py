"""One turn: get a session, bring it to the wanted state, prompt it, and report the end."""

import asyncio
import logging
import secrets
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Sequence
from typing import Protocol

from kirocord.chat.outcomes import Result
from kirocord.chat.outlet import Reply
from kirocord.chat.services import Services, Venue
from kirocord.chat.stored import Stored
from kirocord.chat.turns.reconciler import Reconciler, SessionLostError, Settlement
from kirocord.chat.turns.reporter import Reporter
from kirocord.chat.wording import choices as choice_words
from kirocord.chat.wording import turns as words
from kirocord.entities import Message, Person
from kirocord.store.database import StoreError
from kirocord.store.records import Record
from kirocord.workspace.base import WorkspaceError
from kirocord_acp.catalog import Setting
from kirocord_acp.errors import AgentError
from kirocord_acp.events import StopReason
from kirocord_acp.session import Session, SessionRef
from kirocord_acp.slot import Need

_log = logging.getLogger(__name__)

LONG_TURN_SECONDS = 60


class Owner(Protocol):
    """A turn reads its conversation's state, and asks the owner for every change to it."""

    venue: Venue
    stored: Stored

    def begin(self, turn: "Turn", session: SessionRef, settlement: Settlement) -> Awaitable[bool]:
        """False if the conversation wants something else by now."""

    def spend(self, authors: Sequence[Person], model: str, amount: float) -> None: ...


class Turn(ABC):
    """What all kinds of turn share. `is_begun` is the owner's to set."""

    def __init__(
        self,
        services: Services,
        owner: Owner,
        authors: Sequence[Person],
        messages: Sequence[Message] = (),
    ) -> None:
        self.id = secrets.token_hex(8)
        self.messages = list(messages)
        self.is_begun = False
        self.has_ended = False
        self.stop_cause: Result | None = None
        self.prompted: SessionRef | None = None
        about = messages[-1] if messages else None
        self.reporter = Reporter(services, owner.venue, self.id, authors, about, self._spend)
        self._services, self._owner, self._place = services, owner, owner.venue.place
        self._before = owner.stored.record
        self._session: Session | None = None
        self._preparation: asyncio.Timeout | None = None
        self._has_said_waiting = False

    def stop(self, cause: Result) -> None:
        """It has stopped when `run` returns. A later cause counts only against a restart."""
        if self.stop_cause in (None, Result.SUPERSEDED):
            self.stop_cause = cause
        if self._session:
            # A switch on its way is waited for: abandoned, it could overtake the next turn's.
            self._session.cancel()
        elif self._preparation and not self._preparation.expired():
            self._preparation.reschedule(0)

    async def run(self) -> Result:
        self.reporter.open()
        problem = ""
        try:
            result, problem = await self._run_until_stopped()
        except (AgentError, WorkspaceError, StoreError) as error:
            result, problem = Result.FAILED, self._services.secrets.mask(str(error))
            _log.warning("A turn in %s failed: %s", self._place.key, problem)
        except Exception:
            result, problem = Result.FAILED, words.INTERNAL_ERROR
            _log.exception("A turn in %s failed", self._place.key)
        if self.stop_cause is Result.INTERRUPTED and result is Result.FAILED:
            result, problem = Result.INTERRUPTED, ""
        self.has_ended = True
        self._report(result, problem)
        return result

    async def _prepare(self) -> bool:
        """All that needs no session. Return whether there is anything to do."""
        return True

    @abstractmethod
    async def _exchange(self, session: Session, before: Record) -> tuple[StopReason, str]:
        """Return why it stopped, and what is wrong with the answer, if anything."""

    async def _run_until_stopped(self) -> tuple[Result, str]:
        if not self.stop_cause:
            try:
                # It never expires by itself. `stop` uses it to break off the wait for a session.
                async with asyncio.timeout(None) as preparation:
                    self._preparation = preparation
                    return await self._run()
            except TimeoutError:
                if not preparation.expired():
                    raise
            finally:
                self._preparation = self._session = None
        return self.stop_cause or Result.CANCELLED, ""

    async def _run(self) -> tuple[Result, str]:
        if not await self._prepare():
            return Result.OVER_BUDGET, ""
        services, key = self._services, self._place.key
        if await services.workspace.prepare(key):
            services.pool.discard(key)
            self.reporter.say(words.worktree_restored(services.workspace.branch(key)))
        need = Need(key, services.workspace.folder(key), self._before.session, self._say_waiting)
        reconciler = Reconciler(services.chooser, self._place, self._before.accepted)
        while not self.stop_cause:
            try:
                async with services.pool.lease(need) as session:
                    self._session = session
                    await self._begin(session, reconciler)
                    return await self._exchange_in_time(session)
            except SessionLostError:
                self._session = None
        return self.stop_cause, ""

    async def _begin(self, session: Session, reconciler: Reconciler) -> None:
        while not self.stop_cause:
            settlement = await reconciler.bring(session, self._owner.stored.preferences.pins)
            if await self._owner.begin(self, session.ref, settlement):
                self._say_what_differs(session, reconciler, settlement)
                return

    def _say_what_differs(
        self, session: Session, reconciler: Reconciler, settlement: Settlement
    ) -> None:
        if self._before.session not in (None, session.ref):
            self.reporter.say(words.FRESH_SESSION)
        for refusal in reconciler.refusals(session):
            self.reporter.say(Reply(choice_words.not_switched(refusal)))
        for setting, wanted in settlement.missing.items():
            if wanted not in self._before.missing:
                instead = session.catalog[setting].current
                self.reporter.say(Reply(choice_words.missing(setting, wanted, instead)))

    async def _exchange_in_time(self, session: Session) -> tuple[Result, str]:
        if self.stop_cause:
            return self.stop_cause, ""
        if self._before.session != session.ref:
            self._before = Record()
        minutes = self._services.config.budget.turn_minutes
        loop = asyncio.get_running_loop()
        timer = loop.call_later(minutes * 60, self.stop, Result.OVERTIME) if minutes else None
        self.prompted = session.ref
        self.reporter.start(session.catalog[Setting.MODEL].current)
        try:
            reason, problem = await self._exchange(session, self._before)
        finally:
            if timer:
                timer.cancel()
        if reason is not StopReason.CANCELLED:
            return Result.FINISHED, problem
        result = self.stop_cause or Result.CANCELLED
        return result, words.overtime(minutes) if result is Result.OVERTIME else ""

    def _report(self, result: Result, problem: str) -> None:
        reporter, tally = self.reporter, self.reporter.tally
        prefix = self._owner.venue.outlet.prefix
        closing = words.closing(result, tally, self._before.total_cost, prefix)
        is_shown = self.prompted and (result is not Result.FAILED or tally.has_output)
        reporter.finish(closing if is_shown else "")
        if problem:
            reporter.say(words.problem(result, problem, reporter.authors))
        elif result is Result.FINISHED and reporter.seconds > LONG_TURN_SECONDS:
            reporter.say(words.long_turn_ended(reporter.seconds, reporter.authors))
        self._services.meter.turn_ended(tally.model, result)

    def _say_waiting(self) -> None:
        if not self._has_said_waiting:
            self._has_said_waiting = True
            self.reporter.say(words.WAITING)

    def _spend(self, amount: float) -> None:
        self._owner.spend(self.reporter.authors, self.reporter.tally.model, amount)
