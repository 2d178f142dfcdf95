"""Takes a turn from its messages to its closing line."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass

from kirocord.agents.catalog import explained
from kirocord.agents.profiles import Agent
from kirocord.chat.choices.chooser import Chooser, Switch
from kirocord.chat.outcomes import Result
from kirocord.chat.policy.approvals import Approvals
from kirocord.chat.policy.budget import Budget
from kirocord.chat.ports import Meter
from kirocord.chat.turns.prompt import MAX_RECAP, Prompt, recap_of
from kirocord.chat.turns.reporter import Reporter
from kirocord.chat.turns.sessions import Owner, Sessions, StoppedError, preparing
from kirocord.chat.turns.transcript import Transcript
from kirocord.chat.turns.turn import Kind, Phase, Turn
from kirocord.chat.wording import turns as words
from kirocord.entities import Place, authors_of
from kirocord.masking import Secrets
from kirocord.store.database import StoreError
from kirocord.store.turns import Turns
from kirocord_acp.catalog import Setting
from kirocord_acp.errors import (
    AgentError,
    ModelDownError,
    OutOfCreditsError,
    UnsupportedError,
)
from kirocord_acp.events import StopReason
from kirocord_acp.session import Session

_log = logging.getLogger(__name__)

LONG_TURN_SECONDS = 60


@dataclass(frozen=True)
class Runner:
    """Runs turns. All that is particular to one is in the `Turn`."""

    sessions: Sessions
    chooser: Chooser
    turns: Turns
    budget: Budget
    approvals: Approvals
    secrets: Secrets
    meter: Meter

    async def run(self, turn: Turn, owner: Owner, transcript: Transcript) -> None:
        """Run the turn to its end, whatever happens, and report that end."""
        reporter = Reporter(turn, owner, transcript, self.approvals, self.secrets, self.meter)
        transcript.open()
        output = ""
        try:
            result, problem = await self._run(turn, owner, reporter)
        except StoppedError:
            result, problem = turn.stop_cause or Result.CANCELLED, ""
        except (AgentError, StoreError) as error:
            problem = self.secrets.mask(explained(error, turn.agent) if turn.agent else str(error))
            result, output = Result.FAILED, self.secrets.mask(getattr(error, "output", ""))
            _log.warning("A turn in %s failed: %s", owner.place.key, problem)
        except Exception:
            result, problem = Result.FAILED, words.INTERNAL_ERROR
            _log.exception("A turn in %s failed", owner.place.key)
        if turn.stop_cause is Result.INTERRUPTED and result is Result.FAILED:
            result, problem = Result.INTERRUPTED, ""
        turn.end(result)
        reporter.flush()
        self._report(turn, owner, transcript, result)
        if problem:
            transcript.say(words.problem(result, problem, output, turn.authors))
        elif result is Result.FINISHED and turn.seconds > LONG_TURN_SECONDS:
            transcript.say(words.long_turn_ended(turn.seconds, turn.authors))

    async def _run(self, turn: Turn, owner: Owner, reporter: Reporter) -> tuple[Result, str]:
        prompt = Prompt([])
        if turn.kind is Kind.ANSWER:
            async with preparing(turn):
                prompt = await self._prepare(turn, owner, reporter.transcript)
            if not prompt.messages:
                return Result.OVER_BUDGET, ""
        fallbacks = list(self.chooser.config.models.fallback) if prompt.messages else []
        tried: set[tuple[Agent | None, str]] = set()
        while True:
            try:
                return await self._attempt(turn, owner, prompt, reporter)
            except AgentError as error:
                # A tool may have had effects, which a second run would repeat.
                is_outage = isinstance(error, ModelDownError | OutOfCreditsError)
                if turn.tally.tools or not (is_outage or (tried and not turn.has_prompted)):
                    raise
                tried.add(
                    (turn.agent, "" if isinstance(error, OutOfCreditsError) else turn.tally.model)
                )
                async with preparing(turn):
                    switch = await self._next_fallback(turn, owner.place, fallbacks, tried)
                if not switch:
                    raise
            reporter.transcript.say(words.falling_back(turn.model_label, switch.label))
            turn.visit = switch.pins

    async def _next_fallback(
        self, turn: Turn, place: Place, names: list[str], tried: set[tuple[Agent | None, str]]
    ) -> Switch | None:
        """Take the first that the authors may choose. An agent tried with no model is spent."""
        while names:
            await self.chooser.offers.wait(name := names.pop(0))
            switch = self.chooser.resolve(place, turn.authors, Setting.MODEL, name)
            if isinstance(switch, Switch):
                agent = self.chooser.agent({**self.chooser.pins(place), **switch.pins})
                if tried.isdisjoint({(agent, switch.id), (agent, "")}):
                    return switch
        return None

    async def _attempt(
        self, turn: Turn, owner: Owner, prompt: Prompt, reporter: Reporter
    ) -> tuple[Result, str]:
        earlier = owner.row.state.session
        async with self.sessions.lease(turn, owner, reporter.transcript.say) as session:
            recap = await self._recap(owner, session) if prompt.messages else ""
            is_own = session.ref == owner.row.state.session
            if is_own and earlier != session.ref and (earlier or recap):
                reporter.transcript.say(words.fresh_session(has_recap=bool(recap)))
            if turn.stop_cause:
                raise StoppedError
            turn.enter(Phase.PROMPTED, session.cancel)
            reporter.transcript.open()
            minutes, loop = self.budget.config.turn_minutes, asyncio.get_running_loop()
            timer = loop.call_later(minutes * 60, turn.stop, Result.OVERTIME) if minutes else None
            try:
                if turn.kind is Kind.COMPACTION:
                    reason, problem = await _compact(turn, session, reporter)
                else:
                    notes = [recap, owner.row.state.interruption if is_own else ""]
                    reason, problem = await _answer(turn, session, prompt, notes, reporter)
            finally:
                if timer:
                    timer.cancel()
        if reason is not StopReason.CANCELLED:
            return Result.FINISHED, problem
        result = turn.stop_cause or Result.CANCELLED
        return result, words.overtime(minutes) if result is Result.OVERTIME else ""

    async def _recap(self, owner: Owner, session: Session) -> str:
        after = owner.row.state.recap_after
        return recap_of(await self.turns.unheard(owner.place, session.ref.id, after, MAX_RECAP))

    async def _prepare(self, turn: Turn, owner: Owner, transcript: Transcript) -> Prompt:
        """Leave out the messages of people past their budget, and fetch what the rest bring."""
        prompt = Prompt(list(turn.messages))
        if exhausted := await self.budget.check(turn.authors):
            transcript.say(words.budget_reached(exhausted))
            stopped = {person.id for person in exhausted.people}
            prompt = Prompt([each for each in turn.messages if each.author.id not in stopped])
            turn.authors = authors_of(prompt.messages)
        await prompt.fetch_files(owner.outlet)
        if prompt.messages and not owner.row.state.has_prompted:
            prompt.discussion = await owner.outlet.discussion(owner.place, prompt.messages[0])
        return prompt

    def _report(self, turn: Turn, owner: Owner, transcript: Transcript, result: Result) -> None:
        tally, state = turn.tally, owner.row.state
        cost_before = state.total_cost if tally.session == state.session else None
        closing = words.closing(result, turn.model_label, tally, cost_before, owner.outlet.prefix)
        is_shown = tally.session and (result is not Result.FAILED or tally.has_output)
        transcript.finish(closing if is_shown else "")
        if tally.session and result is Result.FINISHED and tally.credits is None:
            self.budget.note_unmetered_turn()
            owner.spend(turn.authors, turn.model_label, None)
        self.meter.turn_ended(turn.model_label, result)


async def _compact(turn: Turn, session: Session, reporter: Reporter) -> tuple[StopReason, str]:
    try:
        reason = await session.compact(reporter)
    except UnsupportedError:
        turn.tally.session = None
        return StopReason.FINISHED, words.NO_COMPACTION
    if reason is StopReason.FINISHED:
        reporter.transcript.say(words.COMPACTED)
    return reason, ""


async def _answer(
    turn: Turn, session: Session, prompt: Prompt, notes: Sequence[str], reporter: Reporter
) -> tuple[StopReason, str]:
    if skipped := prompt.newly_skipped(takes_images=session.takes_images):
        reporter.transcript.say(words.skipped(skipped))
        reporter.transcript.open()
    reason = await session.prompt(prompt.parts(notes, takes_images=session.takes_images), reporter)
    return reason, words.flaw(reason, turn.tally)
