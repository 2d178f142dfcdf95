"""Picks the model that one turn runs on in place of its conversation's own."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from kirocord.agents.profiles import Agent
from kirocord.chat.choices.chooser import Chooser, Switch
from kirocord.chat.outcomes import NotAllowed
from kirocord.chat.turns.turn import Turn
from kirocord.entities import Person, Place
from kirocord.models.pins import Pins
from kirocord_acp.catalog import Choice, Setting
from kirocord_acp.errors import AgentError

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Overrides:
    """Each name is resolved when its turn starts, as the conversation may have moved by then."""

    chooser: Chooser

    async def asked_for(self, turn: Turn, place: Place) -> Pins:
        """The pins of the model that `once` or `retry` named, if any."""
        if not (name := turn.messages[0].turn_options.model):
            return {}
        found = await self.chooser.find_model(place, turn.authors, name)
        if not isinstance(found, Switch):
            why = "not allowed" if isinstance(found, NotAllowed) else "no longer available"
            raise AgentError(f"the model {name} is {why}")
        return found.pins

    async def step_down(self, turn: Turn, place: Place) -> Switch | None:
        """The operator's cheaper model, unless the turn's is no dearer."""
        name = self.chooser.config.budget.step_down
        if not isinstance(cheaper := await self.chooser.find_model(place, (), name), Switch):
            _log.warning("[budget] step_down = %r matches no model here, and is not used", name)
            return None
        own = self._model(place, turn.override)
        other = self._model(place, cheaper.pins)
        rate, lower = (choice.rate if choice else None for _, choice in (own, other))
        is_no_dearer = rate is not None and lower is not None and rate <= lower
        return None if own == other or is_no_dearer else cheaper

    def fallbacks(self) -> list[str]:
        """The names that `fallback` goes through."""
        return list(self.chooser.config.models.fallback)

    async def fallback(
        self,
        people: Sequence[Person],
        place: Place,
        names: list[str],
        tried: Collection[tuple[Agent | None, str]],
    ) -> Switch | None:
        """Take the first name that they may choose. An agent tried with no model is spent."""
        while names:
            switch = await self.chooser.find_model(place, people, names.pop(0))
            if isinstance(switch, Switch):
                agent = self.chooser.agent({**self.chooser.pins(place), **switch.pins})
                if (agent, switch.id) not in tried and (agent, "") not in tried:
                    return switch
        return None

    def _model(self, place: Place, override: Pins) -> tuple[Agent | None, Choice | None]:
        agent = self.chooser.agent({**self.chooser.pins(place), **override})
        name = (
            override[Setting.MODEL].value
            if override
            else self.chooser.current(place, Setting.MODEL)
        )
        offer = agent and self.chooser.offers.models(agent)
        return agent, offer.choices.get(name) if offer else None
