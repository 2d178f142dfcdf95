"""Takes a turn from its messages to its end, on a fallback model if it must."""

import logging
import re
from dataclasses import dataclass

from kirocord.agents.catalog import explained
from kirocord.agents.profiles import Agent
from kirocord.chat import audit
from kirocord.chat.budget import Budget
from kirocord.chat.outcomes import Result
from kirocord.chat.ports import Meter
from kirocord.chat.turns import wording as words
from kirocord.chat.turns.attempts import Attempts
from kirocord.chat.turns.changes import ChangeTracker
from kirocord.chat.turns.context import TurnContext
from kirocord.chat.turns.overrides import Overrides
from kirocord.chat.turns.prompt import Prompt
from kirocord.chat.turns.transcript import Transcript
from kirocord.chat.turns.turn import StoppedError, Turn, TurnKind
from kirocord.entities import Place
from kirocord.masking import Secrets
from kirocord.store.database import StoreError
from kirocord.store.ledger import today
from kirocord_acp import errors

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Runner:
    """Runs turns. All that is particular to one is in the `Turn`."""

    attempts: Attempts
    overrides: Overrides
    tracker: ChangeTracker
    budget: Budget
    secrets: Secrets
    meter: Meter

    async def run(self, turn: Turn, context: TurnContext, transcript: Transcript) -> None:
        """Run the turn to its end, whatever happens."""
        transcript.open()
        try:
            result = await self._run(turn, context, transcript)
        except StoppedError:
            result = turn.stop_cause or Result.CANCELLED
        except (errors.AgentError, StoreError) as error:
            result = Result.FAILED
            turn.printed = self.secrets.mask(getattr(error, "output", ""))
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

    async def measure(self, turn: Turn, place: Place) -> None:
        """Find out what an ended turn has changed."""
        await self.tracker.leave(turn, place)
        turn.warnings = [self.secrets.mask(each) for each in turn.warnings]

    async def _run(self, turn: Turn, context: TurnContext, transcript: Transcript) -> Result:
        prompt = Prompt()
        if turn.kind not in (TurnKind.COMPACTION, TurnKind.UNPROMPTED):
            async with turn.preparing():
                prompt = await self._prepare(turn, context, transcript)
            if not prompt.messages:
                return Result.OVER_BUDGET
        fallbacks = self.overrides.fallbacks() if prompt.messages else []
        tried: set[tuple[Agent | None, str]] = set()
        while True:
            try:
                return await self.attempts.make(turn, context, transcript, prompt)
            except errors.AgentError as error:
                is_spent = isinstance(error, errors.OutOfCreditsError)
                is_outage = is_spent or isinstance(error, errors.ModelDownError)
                # A tool may have had effects, which a second run would repeat.
                if turn.tally.tools or not (is_outage or (tried and not turn.has_prompted)):
                    raise
                tried.add((turn.agent, "" if is_spent else turn.tally.model))
                async with turn.preparing():
                    switch = await self.overrides.fallback(
                        turn.authors, context.place, fallbacks, tried
                    )
                if not switch:
                    raise
            transcript.say(words.falling_back(turn.model_label, switch.label))
            turn.override = switch.pins

    async def _prepare(self, turn: Turn, context: TurnContext, transcript: Transcript) -> Prompt:
        """Settle whose messages run and on which model, and fetch what they bring."""
        if not await context.outlet.can_post(context.place):
            _log.warning("No turn starts in %s, as the bot can't post there", context.place.key)
            raise StoppedError
        limits = await self.budget.limits_for(turn.authors)
        if reached := [each for each in limits if each.has_reached()]:
            transcript.say(words.budget_reached(reached))
            stopped = {person for each in reached for person in each.people}
            for person in stopped:
                audit.record("refusal", person, context.place, by="budget")
            context.refuse(turn, {each.id for each in stopped})
        if not turn.messages:
            return Prompt()
        turn.override = await self.overrides.asked_for(turn, context.place)
        turn.is_near_a_limit = self.budget.calls_for_a_step_down(set(limits) - set(reached))
        state = context.row.state
        discussion = None
        if turn.is_near_a_limit and (
            cheaper := await self.overrides.step_down(turn, context.place)
        ):
            turn.override = cheaper.pins
            turn.stepped_down_on = today().isoformat()
            if state.stepped_down_on != turn.stepped_down_on:
                transcript.say(words.stepping_down(cheaper.label))
        if state.called_in_by and not state.has_prompted:
            discussion = await context.outlet.discussion(context.place, state.called_in_by)
        await (prompt := Prompt(turn.messages, discussion)).fetch_files(context.outlet)
        return prompt

    def _diagnose(self, turn: Turn, context: TurnContext, error: Exception) -> None:
        """Note why a turn failed, and whether its session is past saving."""
        turn.problem = self.secrets.mask(explained(error, turn.agent) if turn.agent else str(error))
        _log.warning("A turn in %s failed: %s", context.place.key, turn.problem)
        state = context.row.state
        if (
            turn.has_prompted
            and turn.tally.session == state.session
            and errors.blames_the_session(error)
        ):
            # Ids and figures differ between two failures that are otherwise the same.
            turn.failure = re.sub(r"[\w-]*\d[\w-]*", "", turn.problem[:300])
            is_broken = isinstance(error, errors.BrokenSessionError)
            turn.breaks_session = is_broken or turn.failure == state.last_failure

    def _count(self, turn: Turn, context: TurnContext) -> None:
        tally = turn.tally
        is_unmetered = tally.credits is None and tally.cost is None and turn.messages
        if tally.session and turn.result is Result.FINISHED and is_unmetered:
            self.budget.note_unmetered_turn()
            context.spend(turn.charge(None, None))
        self.meter.turn_ended(turn.model_label, turn.result or "")
