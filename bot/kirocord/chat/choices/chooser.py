"""Answers every question about choices from memory, so that none waits for an agent."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from kirocord.agents.profiles import Agent
from kirocord.chat import outcomes
from kirocord.chat.access import may_choose, permitted_modes
from kirocord.chat.choices.defaults import Chosen, Defaults, agent_key_of, moved_to, project_of
from kirocord.chat.choices.offers import NO_NAMING, Offers
from kirocord.chat.outcomes import Listed
from kirocord.config.aliases import RESET
from kirocord.config.schema import Config
from kirocord.entities import Person, Place
from kirocord.models.globs import matches
from kirocord.models.offer import Offer, bare, name_in
from kirocord.models.pins import Pin, Pins, Source, TemporarySwitch, first_available
from kirocord_acp.catalog import NO_CHOICES, SESSION_SETTINGS, Catalog, Choice, Choices, Setting
from kirocord_acp.pool import Pool


@dataclass(frozen=True, slots=True)
class Switch:
    """A valid request: the pins that it changes, and what the new choice is called."""

    setting: Setting
    pins: Pins
    label: str
    is_hidden: bool = False
    is_reset: bool = False
    temporary_switch: TemporarySwitch | None = None

    @property
    def id(self) -> str:
        return self.pins[self.setting].value

    @property
    def needs_new_session(self) -> bool:
        return Setting.AGENT in self.pins or Setting.PROJECT in self.pins

    def made(self, before: str, effect: outcomes.Effect) -> outcomes.Switched:
        """The outcome, once it is stored."""
        return outcomes.Switched(
            self.setting, self.label, before, effect, self.is_hidden, self.temporary_switch
        )


@dataclass(frozen=True)
class Chooser:
    """Lists and resolves. A place's catalog is its live session's, or else the one last seen."""

    config: Config
    offers: Offers
    defaults: Defaults
    pool: Pool

    def pins(self, place: Place) -> Pins:
        """What a place wants."""
        return self.defaults.preferences(place).pins

    def agent(self, pins: Pins) -> Agent | None:
        """The agent that pins name, unless it has left the configuration."""
        return self.offers.agents.get(agent_key_of(pins))

    def listing(self, place: Place, setting: Setting) -> Listed | outcomes.Refusal:
        """What is on offer in a place, and what its next turn will use."""
        pins = self.pins(place)
        if setting not in SESSION_SETTINGS:
            return self._configured(place, pins, setting)
        if setting is not Setting.MODEL and not place.conversation:
            return outcomes.NeedsConversation()
        if not (agent := self.agent(pins)):
            return outcomes.NotConfigured(Setting.AGENT, agent_key_of(pins))
        return self._offered(place, pins, agent, setting)

    def current(self, place: Place, setting: Setting) -> str:
        """The id that a place's next turn will use, if that is known."""
        listed = self.listing(place, setting)
        return listed.pin.value if isinstance(listed, Listed) else ""

    def available(
        self, place: Place, agent: Agent, setting: Setting, pin: Pin, catalog: Catalog
    ) -> tuple[Pin, str]:
        """What a pin comes to in a catalog, and its value if the catalog lacks that."""
        pins = [pin] if pin.value else []
        default = catalog.default[setting] or self.offers.catalogs[agent.key].default(setting)
        if setting is Setting.MODEL:
            pins += self._default_models(place, agent) if pin.source is not Source.AGENT else ()
            own = default or catalog.current[setting]
        else:
            own = catalog.current[setting] or catalog.default[setting]
        offer = self.offers.of(agent, setting, catalog.choices[setting])
        if setting is Setting.MODE:
            return first_available(offer, permitted_modes(agent, pin, own, offer.choices))
        return first_available(offer, [*pins, Pin(own)])

    def suggestions(
        self, place: Place, person: Person, setting: Setting, typed: str
    ) -> Iterator[tuple[Choice, Offer, str]]:
        """What this person may pick, best first. Another agent's come last, with its suffix."""
        own = self.agent(self.pins(place))
        listed = self.listing(place, setting)
        offers = [(own, listed.offer, "")] if isinstance(listed, Listed) else []
        for agent in self.offers.agents if setting is Setting.MODEL else ():
            offer = None if agent is own else self.offers.models(agent)
            offers += [(agent, offer, f"@{agent.name}")] if offer else []
        name, at, rest = bare(typed).casefold().rpartition("@")
        for each, offer, suffix in offers:
            names_it = at and suffix.casefold().startswith(at + rest)
            found = offer.search(name if names_it else typed)
            if not (bare(typed) or suffix) and isinstance(listed, Listed):
                first = [c for c in offer.visible if c.id == listed.pin.value]
                found = chain(first, (c for c in offer.visible if c.id != listed.pin.value))
            for choice in found:
                # An id of this agent's own that is spelt the same would win.
                if suffix and offers[0][1].choices.get(choice.id + suffix):
                    continue
                if not each or may_choose(person, self.config.models, each, setting, choice.id):
                    yield choice, offer, suffix

    def resolve(
        self,
        place: Place,
        people: Collection[Person],
        setting: Setting,
        typed: str,
        *,
        is_exact: bool = False,
    ) -> Switch | outcomes.Refusal:
        """Make a switch of a name, if all these people may choose it.

        An exact name comes from a menu, where an alias of the same spelling must not match.
        """
        name = name_in(typed)
        pins = self.pins(place)
        agent = own = self.agent(pins)
        if setting is Setting.MODEL and not is_exact:
            named, name = self.offers.locate(name, own)
            agent = named or own
        is_elsewhere = agent and agent is not own
        listed = self._offered(place, {}, agent, setting) if agent and is_elsewhere else None
        if not isinstance(listed := listed or self.listing(place, setting), Listed):
            return listed
        choice = listed.offer.exactly(name) if is_exact else listed.offer.resolve(name)
        if choice:
            pin = Pin(choice.id, Source.CONVERSATION)
        elif bare(typed).casefold() == RESET and not is_exact:
            pin = self._default(place, listed)
        elif setting is Setting.PROJECT and bare(name) in self.defaults.projects:
            return outcomes.NotAllowed(bare(name))
        else:
            return outcomes.Unknown(bare(typed), listed)
        for person in people if choice else ():
            if agent and not may_choose(person, self.config.models, agent, setting, pin.value):
                return outcomes.NotAllowed(pin.value)
        is_risky = (
            setting is Setting.MODE and agent and matches(pin.value, agent.config.owner_modes)
        )
        if choice and is_risky and not all(each.is_owner for each in people):
            pin = Pin(pin.value, Source.MEMBER)
        changes = self._changes(place, setting, pin)
        label = pin.value
        if agent and is_elsewhere:
            changes = moved_to(Pin(agent.key, pin.source), pin)
            label = f"{label}@{agent.name}"
        is_hidden = bool(choice and listed.offer.is_hidden(choice))
        return Switch(setting, changes, label, is_hidden, is_reset=not choice)

    async def find_model(
        self, place: Place, people: Collection[Person], typed: str
    ) -> Switch | outcomes.Refusal:
        """Resolve a model's name, once its agent has given its catalog or failed to."""
        await self.offers.wait(typed, self.agent(self.pins(place)))
        return self.resolve(place, people, Setting.MODEL, typed)

    def full_name(self, place: Place, switch: Switch) -> str:
        """What a switch's model is called wherever the conversation may move: `<id>@<agent>`."""
        agent = self.agent({**self.pins(place), **switch.pins})
        return f"{switch.id}@{agent.name}" if agent else switch.id

    def agent_commands(self, place: Place) -> tuple[Choices, Sequence[str]]:
        """The agent's own commands, and the globs of those that are for owners."""
        if not (agent := self.agent(pins := self.pins(place))):
            return NO_CHOICES, ()
        session = self.pool.live(place.key, agent.key, project_of(pins))
        known = (session and session.catalog.commands) or self.offers.catalogs[agent.key].commands
        return known, agent.config.owner_commands

    async def check(
        self, place: Place, person: Person, named: Mapping[Setting, str]
    ) -> outcomes.Refusal | None:
        """Say why a project and then a model would be refused: the one may bring an agent."""
        agent = self.agent(self.pins(place))
        for setting, typed in named.items():
            name = name_in(typed)
            if setting is Setting.MODEL and agent:
                other, name = self.offers.locate(name, agent)
                name += f"@{(other or agent).name}"
                await self.offers.wait(name)
            if not isinstance(switch := self.resolve(place, [person], setting, name), Switch):
                return (
                    replace(switch, typed=bare(typed))
                    if isinstance(switch, outcomes.Unknown)
                    else switch
                )
            agent = self.agent({**self.pins(place), **switch.pins})
        return None

    async def set_channel_default(self, place: Place, switch: Switch) -> outcomes.Switched:
        """Store a switch as the default for a channel's new threads."""
        chosen = dict(self.defaults.stored.channel_choices(place))
        value = switch.label
        if switch.setting is Setting.AGENT:
            chosen.pop(Setting.MODEL, None)
        elif switch.setting is Setting.MODEL and len(self.offers.agents) > 1:
            value = self.full_name(place, switch)
        chosen[switch.setting] = "" if switch.is_reset else value
        before = self.current(place, switch.setting)
        await self.defaults.stored.set_channel_choices(place, chosen)
        return switch.made(before, outcomes.Effect.NEW_THREADS)

    def _configured(self, place: Place, pins: Pins, setting: Setting) -> Listed:
        if setting is Setting.PROJECT:
            wanted = project_of(pins)
            usable = self.defaults.is_usable
            # A conversation keeps its project when that is given to other channels.
            names = [n for n in self.defaults.projects if n == wanted or usable(n, place)]
        else:
            wanted = agent.name if (agent := self.agent(pins)) else agent_key_of(pins)
            names = [each.name for each in self.offers.agents]
        offer = Offer.of(Choices.of(*map(Choice, names)), NO_NAMING)
        source = pins.get(setting, Pin(source=Source.DEFAULT)).source
        pin, missing = first_available(offer, [Pin(wanted, source)])
        return Listed(setting, offer, pin, missing, not place.conversation)

    def _offered(
        self, place: Place, pins: Pins, agent: Agent, setting: Setting
    ) -> Listed | outcomes.Refusal:
        pin = pins.get(setting, Pin())
        known = self.offers.catalogs[agent.key]
        if (catalog := self._catalog(place, agent, setting)) is None:
            if known.choices(Setting.MODEL) is not None:
                return outcomes.NotLoaded("the agent has not run on this model yet")
            return outcomes.NotLoaded(known.why_unknown, pin.value)
        if not catalog.choices[setting]:
            return outcomes.NothingOffered(setting)
        offer = self.offers.of(agent, setting, catalog.choices[setting])
        others = [each.name for each in self.offers.agents if each is not agent]
        used, missing = self.available(place, agent, setting, pin, catalog)
        elsewhere = tuple(others) if setting is Setting.MODEL else ()
        return Listed(setting, offer, used, missing, not place.conversation, elsewhere)

    def _catalog(self, place: Place, agent: Agent, setting: Setting) -> Catalog | None:
        session = self.pool.live(place.key, agent.key, project_of(self.pins(place)))
        model = self.current(place, Setting.MODEL) if setting is Setting.EFFORT else ""
        if session and model in ("", session.catalog.current[Setting.MODEL]):
            return session.catalog
        known = self.offers.catalogs[agent.key]
        if (choices := known.choices(setting, model)) is None:
            return None
        return Catalog({setting: choices}, default={setting: known.default(setting, model)})

    def _inherited(self, place: Place) -> Chosen:
        """The channel's choices, which are defaults for its threads but not for itself."""
        return self.defaults.stored.channel_choices(place) if place.conversation else {}

    def _default_models(self, place: Place, agent: Agent) -> Iterator[Pin]:
        project = project_of(self.pins(place))
        return self.defaults.models(place, project, agent, self._inherited(place))

    def _default(self, place: Place, listed: Listed) -> Pin:
        """What applies once this place's own choice is dropped."""
        setting = listed.setting
        pins = self.pins(place)
        chosen = self._inherited(place)
        if setting is Setting.PROJECT:
            return self.defaults.project(place, chosen)
        if setting is Setting.AGENT or not (agent := self.agent(pins)):
            agent, source = self.defaults.agent(place, project_of(pins), chosen)
            return Pin(agent.name, source)
        model = self.current(place, Setting.MODEL)
        own = (self._catalog(place, agent, setting) or Catalog()).default[setting]
        own = own or self.offers.catalogs[agent.key].default(setting, model)
        if setting is Setting.MODE:
            modes = permitted_modes(agent, Pin(), own, listed.offer.choices)
            return first_available(listed.offer, modes)[0]
        defaults = self._default_models(place, agent) if setting is Setting.MODEL else ()
        return first_available(listed.offer, [*defaults, Pin(own)])[0]

    def _changes(self, place: Place, setting: Setting, pin: Pin) -> Pins:
        """The pins that a choice brings with it."""
        pins = self.pins(place)
        chosen = self.defaults.stored.channel_choices(place)
        if setting in SESSION_SETTINGS:
            return {setting: pin}
        own = self.agent(pins)
        changes = {setting: pin}
        is_chosen = {each for each in pins if pins[each].source is Source.CONVERSATION}
        if setting is Setting.AGENT:
            project = project_of(pins)
            agent = self.offers.agents.named(pin.value)
            source = pin.source
        elif is_chosen & {Setting.AGENT, Setting.MODEL}:
            return changes
        else:
            project = pin.value
            (agent, source) = self.defaults.agent(place, pin.value, chosen)
        assert agent
        model = next(self.defaults.models(place, project, agent, chosen), Pin())
        if agent is not own:
            return {**changes, **moved_to(Pin(agent.key, source), model)}
        changes[Setting.AGENT] = Pin(agent.key, source)
        return changes if setting is Setting.AGENT else {**changes, Setting.MODEL: model}
