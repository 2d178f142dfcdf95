"""Applies a switch to a conversation: at once, by restarting its turn, or for its next."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from kirocord.chat.choices.chooser import Chooser, Switch
from kirocord.chat.conversation.conversation import Conversation
from kirocord.chat.outcomes import Effect, NotSwitched, Refusal, Result, Switched, SwitchOutcome
from kirocord.chat.turns.sessions import Sessions
from kirocord.chat.turns.turn import Turn, TurnKind
from kirocord_acp.catalog import Setting
from kirocord_acp.errors import AgentError


@dataclass(frozen=True)
class Switching:
    """The name is resolved in the conversation's own order, after the switches ahead of it."""

    chooser: Chooser
    sessions: Sessions

    async def apply(
        self, conversation: Conversation, resolve: Callable[[], Switch | Refusal]
    ) -> SwitchOutcome:
        """Store a choice, or first have the agent agree to it."""
        decided = await conversation.in_order(partial(self._decide, conversation, resolve))
        return await decided if isinstance(decided, Awaitable) else decided

    async def _decide(
        self, conversation: Conversation, resolve: Callable[[], Switch | Refusal]
    ) -> SwitchOutcome | Awaitable[SwitchOutcome]:
        if not isinstance(switch := resolve(), Switch):
            return switch
        turn = conversation.turn
        is_first = not conversation.has_jobs
        before = self.chooser.current(conversation.place, switch.setting)
        if not (is_first and turn and turn.is_running):
            if is_first and switch.needs_new_session:
                return await _pin(conversation, switch, before, Effect.NOW)
        elif self._supersedes(switch, before, turn):
            turn.stop(Result.SUPERSEDED)
        else:
            is_late = turn.has_prompted and switch.label != before
            effect = Effect.NEXT_TURN if is_late else Effect.NOW
            switched = await _pin(conversation, switch, before, effect)
            # Whether it steps down was decided for the model that it had.
            if turn.is_near_a_limit and not turn.has_prompted:
                turn.stop(Result.SUPERSEDED)
            return switched
        return conversation.schedule_exclusive(
            partial(self._send, conversation, switch, is_first=is_first)
        )

    def _supersedes(self, switch: Switch, before: str, turn: Turn) -> bool:
        return (
            self.chooser.config.models.while_busy == "supersede"
            and switch.setting is Setting.MODEL
            and turn.kind is TurnKind.ANSWER
            and turn.has_prompted
            and switch.label not in (before, turn.tally.model, turn.model_label)
        )

    async def _send(
        self, conversation: Conversation, switch: Switch, *, is_first: bool
    ) -> SwitchOutcome:
        before = self.chooser.current(conversation.place, switch.setting)
        restarts = is_first and bool(conversation.queue.to_repeat)
        try:
            is_accepted = await self.sessions.choose(conversation.place, switch)
        except AgentError as error:
            return NotSwitched(switch.setting, switch.label, error, before, restarts)
        effect = Effect.RESTARTS if restarts else Effect.NOW
        pin = partial(_pin, conversation, switch, before, effect, is_accepted=is_accepted)
        return await conversation.in_order(pin)


async def _pin(
    conversation: Conversation,
    switch: Switch,
    before: str,
    effect: Effect,
    *,
    is_accepted: bool = False,
) -> Switched:
    await conversation.row.pin(switch, is_accepted=is_accepted)
    return switch.made(before, effect)
