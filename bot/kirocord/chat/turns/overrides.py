"""Decides which model a turn runs on. Each of these overlays the ones before it:

1. The conversation's own choice.
2. A temporary switch, such as `model opus for 2 turns`.
3. The operator's model for the conversation's mode, unless a person chose one of those two.
4. The model that the turn's message names, as `once`, `retry` and `review` do.
5. The operator's model for mending a failed check.
6. The operator's cheaper model, near a budget's limit.
7. A fallback, after the model has failed.

The first two are the conversation's `Preferences.pins`. The others are overrides, which last for
one turn. None of them changes what lies below it, so nothing has to be put back.
"""

import logging
from collections.abc import AsyncGenerator, Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from kirocord.agents.profiles import Agent
from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.choices.offers import Offers
from kirocord.chat.choices.settings import Settings
from kirocord.chat.choices.switch import Switch
from kirocord.chat.outcomes import NotAllowed
from kirocord.chat.turns.turn import Turn, TurnKind
from kirocord.config.live import LiveConfig
from kirocord.entities import Person, Place
from kirocord_acp.catalog import Choice, Setting
from kirocord_acp.errors import AgentError

_log = logging.getLogger(__name__)


class Reason(Enum):
    """Why a turn runs on another model than its conversation's."""

    MODE = auto()
    REQUESTED = auto()
    ESCALATION = auto()
    STEP_DOWN = auto()


class Override(NamedTuple):
    """A model for one turn, and the reason for it."""

    switch: Switch
    reason: Reason


class Failure(NamedTuple):
    """A model that has failed a turn. With no model, its agent's whole plan is used up."""

    agent: Agent | None
    model: str


@dataclass(frozen=True)
class Overrides:
    """Picks the model that a turn runs on in place of its conversation's.

    Each name is resolved when its turn starts, as the conversation may have moved by then.
    """

    _config: LiveConfig
    _offers: Offers
    _settings: Settings
    _chooser: Chooser

    async def at_start(self, turn: Turn, place: Place) -> Override | None:
        """The override that a turn starts with, if any."""
        override = None
        for rule in (self._by_mode, self._requested, self._escalated, self._stepped_down):
            override = await rule(turn, place, override) or override
        return override

    async def fallbacks(
        self, people: Sequence[Person], place: Place, failures: Collection[Failure]
    ) -> AsyncGenerator[Switch, None]:
        """The fallbacks that these people may choose, apart from those that have failed by then."""
        for name in self._config.current.models.fallback:
            switch = await self._chooser.find_model(place, people, name)
            if isinstance(switch, Switch):
                agent = self._chooser.agent_after(place, switch)
                if Failure(agent, switch.id) not in failures and Failure(agent, "") not in failures:
                    yield switch

    async def step_down_from(self, place: Place, below: Switch | None) -> Switch | None:
        """The operator's cheaper model, unless a switch's model is no dearer."""
        name = self._config.current.budget.step_down
        switch = await self._chooser.find_model(place, (), name)
        if not isinstance(switch, Switch):
            _log.warning("[budget] step_down = %r matches no model here, and is not used", name)
            return None
        agent, model = self._model(place, below)
        cheaper_agent, cheaper_model = self._model(place, switch)
        is_the_same = agent is cheaper_agent and model == cheaper_model
        if is_the_same or _is_no_dearer(model, cheaper_model):
            return None
        return switch

    async def _by_mode(self, _turn: Turn, place: Place, _below: Override | None) -> Override | None:
        if not self._config.current.models.by_mode:
            return None
        await self._offers.wait(own=self._settings.agent(self._settings.pins(place)))
        if switch := self._chooser.model_for_the_mode(place):
            return Override(switch, Reason.MODE)
        return None

    async def _requested(
        self, turn: Turn, place: Place, _below: Override | None
    ) -> Override | None:
        if not (name := turn.messages[0].turn_options.model):
            return None
        return Override(await self._permitted(name, turn, place), Reason.REQUESTED)

    async def _escalated(
        self, turn: Turn, place: Place, _below: Override | None
    ) -> Override | None:
        if turn.kind is not TurnKind.ESCALATION:
            return None
        name = self._config.current.models.on_failed_check
        return Override(await self._permitted(name, turn, place), Reason.ESCALATION)

    async def _stepped_down(
        self, turn: Turn, place: Place, below: Override | None
    ) -> Override | None:
        if not turn.is_near_a_limit:
            return None
        if switch := await self.step_down_from(place, below.switch if below else None):
            return Override(switch, Reason.STEP_DOWN)
        return None

    async def _permitted(self, name: str, turn: Turn, place: Place) -> Switch:
        """The model of this name, or an error if the turn's authors can't have it."""
        switch = await self._chooser.find_model(place, turn.authors, name)
        if isinstance(switch, NotAllowed):
            raise AgentError(f"the model {name} is not allowed")
        if not isinstance(switch, Switch):
            raise AgentError(f"the model {name} is not available")
        return switch

    def _model(self, place: Place, switch: Switch | None) -> tuple[Agent | None, Choice | None]:
        """The agent and the model after a switch, or with none the conversation's own."""
        if switch:
            agent = self._chooser.agent_after(place, switch)
            model_id = switch.id
        else:
            agent = self._settings.agent(self._settings.pins(place))
            model_id = self._settings.current(place, Setting.MODEL)
        if agent and (offer := self._offers.models(agent)):
            return agent, offer.choices.get(model_id)
        return agent, None


def _is_no_dearer(model: Choice | None, other: Choice | None) -> bool:
    if not (model and other) or model.rate is None or other.rate is None:
        return False
    return model.rate <= other.rate
