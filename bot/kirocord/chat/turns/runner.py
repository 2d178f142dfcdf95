"""Takes a turn from its messages to its closing line."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.outcomes import Result
from kirocord.chat.policy.approvals import Approvals
from kirocord.chat.policy.budget import Budget
from kirocord.chat.ports import Meter
from kirocord.chat.turns.prompt import Prompt
from kirocord.chat.turns.reporter import Reporter
from kirocord.chat.turns.sessions import Owner, Sessions, StoppedError, preparing
from kirocord.chat.turns.transcript import Transcript
from kirocord.chat.turns.turn import Kind, Phase, Turn
from kirocord.chat.wording import turns as words
from kirocord.entities import authors_of
from kirocord.masking import Secrets
from kirocord.store.database import StoreError
from kirocord.workspace.base import WorkspaceError
from kirocord_acp.catalog import Setting
from kirocord_acp.errors import AgentError, ModelDownError, RefusedError, UnsupportedError
from kirocord_acp.events import Content, StopReason
from kirocord_acp.session import Session

_log = logging.getLogger(__name__)

LONG_TURN_SECONDS = 60


@dataclass(frozen=True)
class Runner:
    """Runs turns. All that is particular to one is in the `Turn`."""

    sessions: Sessions
    chooser: Chooser
    budget: Budget
    approvals: Approvals
    secrets: Secrets
    meter: Meter

    async def run(self, turn: Turn, owner: Owner, transcript: Transcript) -> None:
        """Run the turn to its end, whatever happens, and report that end."""
        reporter = Reporter(turn, owner, transcript, self.approvals, self.secrets, self.meter)
        transcript.open()
        try:
            result, problem = await self._run(turn, owner, reporter)
        except StoppedError:
            result, problem = turn.stop_cause or Result.CANCELLED, ""
        except (AgentError, WorkspaceError, StoreError) as error:
            result, problem = Result.FAILED, self.secrets.mask(str(error))
            _log.warning("A turn in %s failed: %s", owner.place.key, problem)
        except Exception:
            result, problem = Result.FAILED, words.INTERNAL_ERROR
            _log.exception("A turn in %s failed", owner.place.key)
        if turn.stop_cause is Result.INTERRUPTED and result is Result.FAILED:
            result, problem = Result.INTERRUPTED, ""
        turn.end(result)
        reporter.flush()
        self._report(turn, owner, transcript, result, problem)

    async def _run(self, turn: Turn, owner: Owner, reporter: Reporter) -> tuple[Result, str]:
        prompt = Prompt([])
        if turn.kind is Kind.ANSWER:
            async with preparing(turn):
                prompt = await self._prepare(turn, owner, reporter.transcript)
            if not prompt.messages:
                return Result.OVER_BUDGET, ""
        async with self.sessions.lease(turn, owner, reporter.transcript.say) as session:
            if turn.stop_cause:
                raise StoppedError
            turn.enter(Phase.PROMPTED, session.cancel)
            turn.tally.session = session.ref
            reporter.start(session.catalog[Setting.MODEL].current)
            minutes, loop = self.budget.config.turn_minutes, asyncio.get_running_loop()
            timer = loop.call_later(minutes * 60, turn.stop, Result.OVERTIME) if minutes else None
            try:
                if turn.kind is Kind.COMPACTION:
                    reason, problem = await _compact(turn, session, reporter)
                else:
                    reason, problem = await self._answer(turn, owner, session, prompt, reporter)
            finally:
                if timer:
                    timer.cancel()
        if reason is not StopReason.CANCELLED:
            return Result.FINISHED, problem
        result = turn.stop_cause or Result.CANCELLED
        return result, words.overtime(minutes) if result is Result.OVERTIME else ""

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

    async def _answer(
        self, turn: Turn, owner: Owner, session: Session, prompt: Prompt, reporter: Reporter
    ) -> tuple[StopReason, str]:
        if not session.takes_images:
            prompt.refuse_images()
        if skipped := prompt.skipped():
            reporter.transcript.say(words.skipped(skipped))
            reporter.transcript.open()
        parts = prompt.parts(owner.row.state.interruption)
        reason = await self._prompt_with_fallback(turn, session, parts, reporter)
        return reason, words.flaw(reason, turn.tally)

    async def _prompt_with_fallback(
        self, turn: Turn, session: Session, parts: Sequence[Content], reporter: Reporter
    ) -> StopReason:
        fallbacks = self._fallbacks(turn, session, turn.tally.model)
        while not turn.stop_cause:
            try:
                return await session.prompt(parts, reporter)
            except ModelDownError:
                # A tool may have had effects, which a second run would repeat.
                if turn.tally.tools or not await _fall_back(turn, session, fallbacks, reporter):
                    raise
        return StopReason.CANCELLED

    def _fallbacks(self, turn: Turn, session: Session, failed: str) -> Iterator[str]:
        chooser, tried = self.chooser, {failed}
        offer = chooser.offer(Setting.MODEL, session.catalog[Setting.MODEL])
        for choice in filter(None, map(offer.resolve, chooser.config.models.fallback)):
            is_allowed = all(chooser.may_choose(p, Setting.MODEL, choice.id) for p in turn.authors)
            if is_allowed and choice.id not in tried:
                tried.add(choice.id)
                yield choice.id

    def _report(
        self, turn: Turn, owner: Owner, transcript: Transcript, result: Result, problem: str
    ) -> None:
        tally = turn.tally
        closing = words.closing(result, tally, owner.row.state.total_cost, owner.outlet.prefix)
        is_shown = tally.session and (result is not Result.FAILED or tally.has_output)
        transcript.finish(closing if is_shown else "")
        if problem:
            transcript.say(words.problem(result, problem, turn.authors))
        elif result is Result.FINISHED and turn.seconds > LONG_TURN_SECONDS:
            transcript.say(words.long_turn_ended(turn.seconds, turn.authors))
        if tally.session and result is Result.FINISHED and tally.credits is None:
            self.budget.note_unmetered_turn()
            owner.spend(turn.authors, tally.model, None)
        self.meter.turn_ended(tally.model, result)


async def _compact(turn: Turn, session: Session, reporter: Reporter) -> tuple[StopReason, str]:
    try:
        reason = await session.compact(reporter)
    except UnsupportedError:
        turn.tally.session = None
        return StopReason.FINISHED, words.NO_COMPACTION
    if reason is StopReason.FINISHED:
        reporter.transcript.say(words.COMPACTED)
    return reason, ""


async def _fall_back(
    turn: Turn, session: Session, fallbacks: Iterator[str], reporter: Reporter
) -> bool:
    for model in fallbacks:
        try:
            await session.choose(Setting.MODEL, model)
        except RefusedError:
            continue
        reporter.transcript.say(words.falling_back(turn.tally.model, model))
        reporter.start(model)
        return True
    return False
