"""Gives the operator's `on_failed_check` model one turn to mend a new failure."""

import logging
from dataclasses import dataclass
from functools import partial

from kirocord.chat import budget
from kirocord.chat.budget import Budget
from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.choices.settings import Settings
from kirocord.chat.choices.switch import Switch
from kirocord.chat.conversation.conversation import Conversation
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.features.checks import wording as words
from kirocord.chat.outcomes import NotAllowed, Result
from kirocord.chat.turns.overrides import Overrides
from kirocord.chat.turns.turn import Turn, TurnKind
from kirocord.config.live import LiveConfig
from kirocord.entities import Intent, Message, Place, TurnOptions, humans_in
from kirocord.store.turns import StoredTurn

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Escalation:
    """Decides whether a failure is escalated, and queues the turn. `Overrides` picks its model."""

    _config: LiveConfig
    _registry: Registry
    _settings: Settings
    _chooser: Chooser
    _overrides: Overrides
    _budget: Budget

    async def consider(self, place: Place, last: Turn, maker: StoredTurn) -> None:
        """Escalate, unless a rule is against it. `maker` left the files, and `last` ran last."""
        is_a_persons = last.messages and humans_in(last.authors)
        has_escalated = TurnKind.ESCALATION in (last.kind, maker.record.kind)
        if not is_a_persons or has_escalated or last.result is not Result.FINISHED:
            return
        if self._settings.preferences(place).comparison:
            return
        if not (switch := await self._model_for(place, last, maker)):
            return
        limits = await self._budget.limits_for(last.authors)
        if reached := [each for each in limits if each.has_reached()]:
            self._registry.outlet(place).say(place, budget.refuse(reached, place))
            return
        is_near_a_limit = self._budget.calls_for_a_step_down(limits)
        if not (is_near_a_limit and await self._overrides.step_down_from(place, switch)):
            conversation = self._registry.wake(place)
            await conversation.run_exclusive(partial(_queue, conversation, last, switch))

    async def _model_for(self, place: Place, last: Turn, maker: StoredTurn) -> Switch | None:
        """The operator's model, if these people may have it and it didn't make the failure."""
        if not (name := self._config.current.models.on_failed_check):
            return None
        switch = await self._chooser.find_model(place, last.authors, name)
        if not isinstance(switch, Switch):
            if not isinstance(switch, NotAllowed):
                _log.warning("[models] on_failed_check = %r matches no model here", name)
            return None
        agent = self._chooser.agent_after(place, switch)
        if agent and (agent.key, switch.id) == (maker.record.agent, maker.record.model):
            return None
        return switch


async def _queue(conversation: Conversation, last: Turn, switch: Switch) -> None:
    """Queue the turn, unless people have gone on by themselves. This is an exclusive job."""
    if conversation.queue or conversation.state.last_turn != last.id:
        return
    options = TurnOptions(Intent.ESCALATION)
    messages = [Message.on_behalf_of(each, words.FIX_REQUEST, options) for each in last.authors]
    conversation.outlet.say(conversation.place, words.escalating(switch.label))
    await conversation.start_over(lambda state: state, messages, [])
