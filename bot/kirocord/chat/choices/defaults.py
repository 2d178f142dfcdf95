"""What a conversation starts with: its channel's choices, then the configuration's."""

from collections.abc import Iterator, Mapping

from kirocord.agents.profiles import Agent, Agents
from kirocord.chat.choices.offers import Offers
from kirocord.config.live import LiveConfig
from kirocord.config.schema import ProjectConfig
from kirocord.entities import Place
from kirocord.models.pins import Pin, Pins, Source
from kirocord.store.conversations import Conversations
from kirocord.store.state import Preferences
from kirocord_acp.catalog import Setting
from kirocord_acp.transports.base import DEFAULT_PROJECT

Chosen = Mapping[Setting, str]


def project_of(pins: Pins) -> str:
    """The project that pins name. A conversation from before there were several names none."""
    return pins.get(Setting.PROJECT, Pin()).value or DEFAULT_PROJECT


def agent_key_of(pins: Pins) -> str:
    """The key of the agent that pins name."""
    return pins.get(Setting.AGENT, Pin()).value


def moved_to(agent: Pin, model: Pin) -> Pins:
    """The pins for going to another agent, whose efforts and modes are its own."""
    return {Setting.AGENT: agent, Setting.MODEL: model, Setting.EFFORT: Pin(), Setting.MODE: Pin()}


class Defaults:
    """Ranks the defaults. `chosen` is what people have picked in the channel."""

    def __init__(
        self, config: LiveConfig, agents: Agents, offers: Offers, stored: Conversations
    ) -> None:
        self.projects = config.current.all_projects
        self._stored = stored
        self._config = config
        self._offers = offers
        self._agents = agents

    def preferences(self, place: Place) -> Preferences:
        """What a conversation has, or if it isn't stored yet, what it would start with."""
        if stored := self._stored.preferences(place):
            return stored
        chosen = self._stored.channel_choices(place)
        project = self.project(place, chosen)
        agent, source = self.agent(place, project.value, chosen)
        model = next(self.models(place, project.value, agent, chosen), Pin())
        return Preferences({Setting.PROJECT: project, **moved_to(Pin(agent.key, source), model)})

    def chosen_in_channel(self, place: Place) -> Chosen:
        """What people have picked for the new threads of a place's channel."""
        return self._stored.channel_choices(place)

    async def choose_in_channel(self, place: Place, chosen: Chosen) -> None:
        """Replace what people have picked for the new threads of a place's channel."""
        await self._stored.set_channel_choices(place, chosen)

    def inherited_by(self, place: Place) -> Chosen:
        """The channel's choices, which are defaults for its threads but not for itself."""
        if place.conversation:
            return self.chosen_in_channel(place)
        return {}

    def is_usable(self, project: str, place: Place) -> bool:
        """Whether a project may be picked in a place's channel."""
        table = self.projects.get(project)
        return bool(table and (not table.channels or place.channel in table.channels))

    def project(self, place: Place, chosen: Chosen) -> Pin:
        """The channel's project."""
        name = chosen.get(Setting.PROJECT, "")
        if self.is_usable(name, place):
            return Pin(name, Source.CHANNEL)
        own = (name for name, table in self.projects.items() if place.channel in table.channels)
        if name := next(own, ""):
            return Pin(name, Source.CHANNEL_DEFAULTS)
        return Pin(DEFAULT_PROJECT, Source.DEFAULT)

    def agent(self, place: Place, project: str, chosen: Chosen) -> tuple[Agent, Source]:
        """The first agent that is named, by itself or by a default model."""
        table = self.projects.get(project, ProjectConfig())
        home = self._agents.named(table.agent) or self._agents.default
        names = {Source.CHANNEL: chosen.get(Setting.AGENT, ""), Source.PROJECT: table.agent}
        for typed, source in self._model_names(place, project, chosen):
            by_model = self._offers.locate(typed, home)[0] if typed else None
            if named := by_model or self._agents.named(names.get(source, "")):
                return named, source
        return self._agents.default, Source.DEFAULT

    def models(self, place: Place, project: str, agent: Agent, chosen: Chosen) -> Iterator[Pin]:
        """The default models that apply to an agent, in order."""
        table = self.projects.get(project, ProjectConfig())
        offer = self._offers.models(agent)
        for typed, source in self._model_names(place, project, chosen):
            named, name = self._offers.locate(typed, agent)
            home = self._agents.named(table.agent) if source is Source.PROJECT else None
            # One that was written for another agent isn't missed where it means nothing.
            is_meant = agent is (named or home or self._agents.default)
            if name and (is_meant or (not named and offer and offer.resolve(name))):
                yield Pin(name, source)

    def _model_names(self, place: Place, project: str, chosen: Chosen) -> list[tuple[str, Source]]:
        models = self._config.current.models
        return [
            (chosen.get(Setting.MODEL, ""), Source.CHANNEL),
            (models.channel_defaults.get(place.channel, ""), Source.CHANNEL_DEFAULTS),
            (self.projects.get(project, ProjectConfig()).model, Source.PROJECT),
            (models.default, Source.DEFAULT),
        ]
