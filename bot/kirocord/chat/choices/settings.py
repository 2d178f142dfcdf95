"""What each setting is in a place, and what is on offer there. It all comes from memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kirocord.agents.profiles import Agent, Agents
from kirocord.chat.access import permitted_modes
from kirocord.chat.choices.defaults import Defaults, agent_key_of, project_of
from kirocord.chat.choices.offers import NO_NAMING, Offers
from kirocord.chat.outcomes import (
    Listed,
    NeedsConversation,
    NotConfigured,
    NothingOffered,
    NotLoaded,
    Refusal,
)
from kirocord.entities import Place
from kirocord.models.offer import Offer
from kirocord.models.pins import Pin, Pins, Source, first_available
from kirocord.store.state import Preferences
from kirocord_acp.catalog import SESSION_SETTINGS, Catalog, Choice, Choices, Setting
from kirocord_acp.pool import Pool


@dataclass(frozen=True)
class Settings:
    """Reads a place's settings. Its catalog is its live session's, or else the one last seen."""

    _agents: Agents
    _offers: Offers
    _defaults: Defaults
    _pool: Pool

    @property
    def projects(self) -> Sequence[str]:
        """The names of the configured projects."""
        return list(self._defaults.projects)

    async def until_known(self) -> None:
        """Wait until the default agent has given its catalog, or has failed to."""
        await self._offers.wait()

    def preferences(self, place: Place) -> Preferences:
        """What a conversation has, or if it isn't stored yet, what it would start with."""
        return self._defaults.preferences(place)

    def pins(self, place: Place) -> Pins:
        """What a place wants each setting to be."""
        return self.preferences(place).pins

    def agent(self, pins: Pins) -> Agent | None:
        """The agent that pins name, unless it has left the configuration."""
        return self._agents.get(agent_key_of(pins))

    def find_unconfigured(self, pins: Pins) -> NotConfigured | None:
        """The agent or the project that pins name, if it has left the configuration."""
        if not self.agent(pins):
            return NotConfigured(Setting.AGENT, agent_key_of(pins))
        if project_of(pins) not in self._defaults.projects:
            return NotConfigured(Setting.PROJECT, project_of(pins))
        return None

    def current(self, place: Place, setting: Setting) -> str:
        """The id that a place's next turn will use, if that is known."""
        listed = self.listing(place, setting)
        if isinstance(listed, Listed):
            return listed.pin.value
        return ""

    def listing(self, place: Place, setting: Setting) -> Listed | Refusal:
        """What is on offer in a place, and what its next turn will use."""
        pins = self.pins(place)
        if setting not in SESSION_SETTINGS:
            return self._configured(place, pins, setting)
        if setting is not Setting.MODEL and not place.conversation:
            return NeedsConversation()
        if not (agent := self.agent(pins)):
            return NotConfigured(Setting.AGENT, agent_key_of(pins))
        return self.listing_of(agent, place, setting, pins.get(setting, Pin()))

    def listing_of(
        self, agent: Agent, place: Place, setting: Setting, pin: Pin
    ) -> Listed | Refusal:
        """What one agent offers in a place, and what a pin comes to there."""
        known = self._offers.known_catalog(agent)
        if (catalog := self._catalog(place, agent, setting)) is None:
            if known.choices(Setting.MODEL) is not None:
                return NotLoaded("the agent has not run on this model yet")
            return NotLoaded(known.why_unknown, pin.value)
        if not catalog.choices[setting]:
            return NothingOffered(setting)
        used, missing = self.available(place, agent, setting, pin, catalog)
        offer = self._offers.of(agent, setting, catalog.choices[setting], used.value)
        other_agents: tuple[str, ...] = ()
        if setting is Setting.MODEL:
            other_agents = tuple(each.name for each in self._agents if each is not agent)
        return Listed(setting, offer, used, missing, not place.conversation, other_agents)

    def available(
        self, place: Place, agent: Agent, setting: Setting, pin: Pin, catalog: Catalog
    ) -> tuple[Pin, str]:
        """What a pin comes to in a catalog, and its value if the catalog lacks that."""
        offer = self._offers.of(agent, setting, catalog.choices[setting])
        agents_own = catalog.current[setting] or catalog.default[setting]
        if setting is Setting.MODE:
            return first_available(offer, permitted_modes(agent, pin, agents_own, offer.choices))
        pins = [pin] if pin.value else []
        if setting is Setting.MODEL:
            known_default = self._offers.known_catalog(agent).default(setting)
            agents_own = catalog.default[setting] or known_default or catalog.current[setting]
            if pin.source is not Source.AGENT:
                pins += self._default_models(place, agent)
        return first_available(offer, [*pins, Pin(agents_own)])

    def default(self, place: Place, listed: Listed) -> Pin:
        """What applies once a place's own choice is dropped."""
        setting = listed.setting
        pins = self.pins(place)
        inherited = self._defaults.inherited_by(place)
        if setting is Setting.PROJECT:
            return self._defaults.project(place, inherited)
        if setting is Setting.AGENT or not (agent := self.agent(pins)):
            agent, source = self._defaults.agent(place, project_of(pins), inherited)
            return Pin(agent.name, source)
        catalog = self._catalog(place, agent, setting) or Catalog()
        model = self.current(place, Setting.MODEL)
        known = self._offers.known_catalog(agent)
        agents_own = catalog.default[setting] or known.default(setting, model)
        candidates = [Pin(agents_own)]
        if setting is Setting.MODE:
            candidates = permitted_modes(agent, Pin(), agents_own, listed.offer.choices)
        elif setting is Setting.MODEL:
            candidates = [*self._default_models(place, agent), *candidates]
        pin, _missing = first_available(listed.offer, candidates)
        return pin

    def agent_commands(self, place: Place, agent: Agent) -> Choices:
        """An agent's own commands, prompts and skills."""
        session = self._pool.live(place.key, agent.key, project_of(self.pins(place)))
        if session and session.catalog.commands:
            return session.catalog.commands
        return self._offers.known_catalog(agent).commands

    def _configured(self, place: Place, pins: Pins, setting: Setting) -> Listed:
        """The listing of the projects or of the agents."""
        if setting is Setting.PROJECT:
            wanted = project_of(pins)
            # A conversation keeps its project when that is given to other channels.
            names = [
                name
                for name in self._defaults.projects
                if name == wanted or self._defaults.is_usable(name, place)
            ]
        else:
            agent = self.agent(pins)
            wanted = agent.name if agent else agent_key_of(pins)
            names = [each.name for each in self._agents]
        offer = Offer.of(Choices.of(*map(Choice, names)), NO_NAMING)
        source = pins.get(setting, Pin(source=Source.DEFAULT)).source
        pin, missing = first_available(offer, [Pin(wanted, source)])
        return Listed(setting, offer, pin, missing, not place.conversation)

    def _catalog(self, place: Place, agent: Agent, setting: Setting) -> Catalog | None:
        session = self._pool.live(place.key, agent.key, project_of(self.pins(place)))
        # Each model has its own efforts.
        model = self.current(place, Setting.MODEL) if setting is Setting.EFFORT else ""
        if session and model in ("", session.catalog.current[Setting.MODEL]):
            return session.catalog
        known = self._offers.known_catalog(agent)
        if (choices := known.choices(setting, model)) is None:
            return None
        return Catalog({setting: choices}, default={setting: known.default(setting, model)})

    def _default_models(self, place: Place, agent: Agent) -> Iterator[Pin]:
        project = project_of(self.pins(place))
        return self._defaults.models(place, project, agent, self._defaults.inherited_by(place))
