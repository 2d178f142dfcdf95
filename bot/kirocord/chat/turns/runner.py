"""Takes a turn from its messages to its end, on a fallback model if it must."""

import logging
import re
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial

from kirocord.agents.catalog import explained
from kirocord.chat import budget
from kirocord.chat.budget import Budget
from kirocord.chat.outcomes import Result
from kirocord.chat.ports import Meter
from kirocord.chat.turns import wording as words
from kirocord.chat.turns.answer_files import AnswerFiles
from kirocord.chat.turns.attempts import Attempts
from kirocord.chat.turns.changes import ChangeTracker
from kirocord.chat.turns.context import TurnContext
from kirocord.chat.turns.overrides import Failure, Overrides, Reason
from kirocord.chat.turns.prompt import Prompt
from kirocord.chat.turns.transcript import Transcript
from kirocord.chat.turns.turn import StoppedError, Turn, TurnKind
from kirocord.chat.turns.voice import VoiceMessages
from kirocord.masking import Secrets
from kirocord.store.database import StoreError
from kirocord.store.ledger import today
from kirocord_acp import errors

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Runner:
    """Runs turns. All that is particular to one is in the `Turn`."""

    _attempts: Attempts
    _overrides: Overrides
    _tracker: ChangeTracker
    _voice: VoiceMessages
    _answer_files: AnswerFiles
    _budget: Budget
    _secrets: Secrets
    _meter: Meter

    async def run(self, turn: Turn, context: TurnContext, transcript: Transcript) -> None:
        """Run the turn to its end, whatever happens."""
        transcript.open()
        try:
            with context.outlet.turn_running(context.place, turn.id):
                result = await self._run(turn, context, transcript)
        except StoppedError:
            result = turn.stop_cause or Result.CANCELLED
        except (errors.AgentError, StoreError) as error:
            result = Result.FAILED
            self._diagnose(turn, context, error)
        except Exception:
            result = Result.FAILED
            turn.problem = words.INTERNAL_ERROR
            _log.exception("A turn in %s failed", context.place.key)
        if turn.stop_cause is Result.INTERRUPTED and result is Result.FAILED:
            result = Result.INTERRUPTED
            turn.problem = ""
            turn.breaks_session = False
        turn.end(result)
        transcript.close()
        self._count(turn, context)

    async def measure(self, turn: Turn, transcript: Transcript) -> None:
        """Find out what an ended turn has changed, and fetch the files of its answer."""
        place = transcript.place
        await self._tracker.leave(turn, place)
        if turn.location and turn.result is Result.FINISHED:
            transcript.attach(*await self._answer_files.of(transcript.answer, place, turn.location))
        turn.warnings = [self._secrets.mask(each) for each in turn.warnings]

    async def _run(self, turn: Turn, context: TurnContext, transcript: Transcript) -> Result:
        if turn.kind in (TurnKind.COMPACTION, TurnKind.UNPROMPTED):
            return await self._attempts.run(turn, context, transcript, Prompt())
        async with turn.preparing():
            if refusal := await self._admit(turn, context, transcript):
                return refusal
            prompt = await self._prepare(turn, context, transcript)
        return await self._run_with_fallbacks(turn, context, transcript, prompt)

    async def _run_with_fallbacks(
        self, turn: Turn, context: TurnContext, transcript: Transcript, prompt: Prompt
    ) -> Result:
        failures: set[Failure] = set()
        fallbacks = self._overrides.fallbacks(turn.authors, context.place, failures)
        async with aclosing(fallbacks):
            while True:
                try:
                    return await self._attempts.run(turn, context, transcript, prompt)
                except errors.AgentError as error:
                    if not _may_fall_back(turn, error, is_on_a_fallback=bool(failures)):
                        raise
                    is_plan_used_up = isinstance(error, errors.OutOfCreditsError)
                    model = "" if is_plan_used_up else turn.tally.model
                    failures.add(Failure(turn.agent, model))
                    async with turn.preparing():
                        switch = await anext(fallbacks, None)
                    if not switch:
                        raise
                transcript.say(words.falling_back(turn.model_label, switch.label))
                turn.override = switch.pins

    async def _admit(
        self, turn: Turn, context: TurnContext, transcript: Transcript
    ) -> Result | None:
        """Settle which messages run. If none does, return why."""
        if not await context.outlet.can_post(context.place):
            _log.warning("No turn starts in %s, as the bot can't post there", context.place.key)
            raise StoppedError
        await self._apply_budget(turn, context, transcript)
        if not turn.messages:
            return Result.OVER_BUDGET
        await self._voice.hear(turn, context, transcript)
        return None if turn.messages else Result.UNHEARD

    async def _prepare(self, turn: Turn, context: TurnContext, transcript: Transcript) -> Prompt:
        """Settle on which model the turn runs, and fetch what its messages bring."""
        await self._apply_override(turn, context, transcript)
        state = context.state
        discussion = None
        if state.called_in_by and not state.has_prompted and turn.kind is not TurnKind.REVIEW:
            discussion = await context.outlet.discussion(context.place, state.called_in_by)
        prompt = Prompt(turn.messages, discussion)
        await _fetch_files(prompt, context)
        return prompt

    async def _apply_budget(self, turn: Turn, context: TurnContext, transcript: Transcript) -> None:
        """Take out the messages of those who are past a limit."""
        limits = await self._budget.limits_for(turn.authors)
        if reached := [each for each in limits if each.has_reached()]:
            transcript.say(budget.refuse(reached, context.place))
            people = {person.id for person in budget.people_under(reached)}
            context.refuse(turn, [each for each in turn.messages if each.asker.id in people])
        turn.is_near_a_limit = self._budget.calls_for_a_step_down(set(limits) - set(reached))

    async def _apply_override(
        self, turn: Turn, context: TurnContext, transcript: Transcript
    ) -> None:
        if not (override := await self._overrides.at_start(turn, context.place)):
            return
        turn.override = override.switch.pins
        if override.reason is Reason.STEP_DOWN:
            turn.stepped_down_on = today().isoformat()
            if context.state.stepped_down_on != turn.stepped_down_on:
                transcript.say(words.stepping_down(override.switch.label))

    def _diagnose(self, turn: Turn, context: TurnContext, error: Exception) -> None:
        """Note why a turn failed, and whether its session is past saving."""
        cause = explained(error, turn.agent) if turn.agent else str(error)
        turn.problem = self._secrets.mask(cause)
        turn.printed = self._secrets.mask(getattr(error, "output", ""))
        _log.warning("A turn in %s failed: %s", context.place.key, turn.problem)
        if not (turn.has_prompted and turn.tally.session == context.state.session):
            return
        # The thread's own model may have a larger context.
        if isinstance(error, errors.ContextFullError) and (turn.override or turn.temporary_switch):
            return
        is_to_blame = errors.blames_the_session(error)
        if is_to_blame or type(error) is errors.RefusedError:
            # Ids and figures differ between two failures that are otherwise the same.
            turn.failure = re.sub(r"[\w-]*\d[\w-]*", "", turn.problem[:300])
            turn.has_failed_again = turn.failure == context.state.last_failure
        is_broken = isinstance(error, errors.BrokenSessionError)
        turn.breaks_session = is_broken or (is_to_blame and turn.has_failed_again)

    def _count(self, turn: Turn, context: TurnContext) -> None:
        tally = turn.tally
        if tally.session and turn.result is Result.FINISHED and turn.messages:
            self._budget.note_turn(tally.spent)
            if not tally.spent.reported():
                context.spend(replace(turn.charge(tally.spent), unmetered_turns=1))
        self._meter.turn_ended(turn.model_label, turn.result or "")


async def _fetch_files(prompt: Prompt, context: TurnContext) -> None:
    """Fetch a prompt's files, with a stored count of the tries that the bot has died in."""
    with_files = [
        each.id
        for each in prompt.messages
        if each.attachments or any(quote.attachments for quote in each.quotes)
    ]
    if not with_files:
        return
    before = context.state.fetches
    begun = {each: before.get(each, 0) + 1 for each in with_files}
    try:
        await context.record(partial(replace, fetches=begun))
        await prompt.fetch_files(context.outlet)
        before = {}
    finally:
        # A turn that is being stopped can't wait, and the step runs all the same.
        context.record(partial(replace, fetches=before))


def _may_fall_back(turn: Turn, error: errors.AgentError, *, is_on_a_fallback: bool) -> bool:
    # A tool may have had effects, which a second run would repeat.
    if turn.tally.tools:
        return False
    if isinstance(error, errors.ModelDownError | errors.OutOfCreditsError):
        return True
    # A fallback that can't even be set up gives way to the next.
    return is_on_a_fallback and not turn.has_prompted
