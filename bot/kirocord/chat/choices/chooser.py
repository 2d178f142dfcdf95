"""Turns a typed name into a switch, if the people who ask may choose it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from kirocord.agents.profiles import Agent, Agents
from kirocord.chat.access import may_use_model
from kirocord.chat.choices.defaults import Defaults, moved_to, project_of
from kirocord.chat.choices.offers import Offers
from kirocord.chat.choices.settings import Settings
from kirocord.chat.choices.switch import Switch
from kirocord.chat.outcomes import (
    Effect,
    Listed,
    NotAllowed,
    Refusal,
    Switched,
    SwitchRequest,
    Unknown,
)
from kirocord.config.aliases import RESET
from kirocord.config.live import LiveConfig
from kirocord.entities import Person, Place
from kirocord.models.globs import matches
from kirocord.models.names import bare, name_in
from kirocord.models.offer import Offer
from kirocord.models.pins import Pin, Pins, Source
from kirocord_acp.catalog import SESSION_SETTINGS, Choice, Setting


class Suggestion(NamedTuple):
    """A choice that fits what was typed. Another agent's has a suffix, such as `@codex`."""

    choice: Choice
    offer: Offer
    suffix: str


@dataclass(frozen=True)
class Chooser:
    """Resolves and completes names from memory, so that nobody waits for an agent."""

    _config: LiveConfig
    _agents: Agents
    _offers: Offers
    _defaults: Defaults
    _settings: Settings

    def resolve_request(self, request: SwitchRequest) -> Switch | Refusal:
        """Make a switch of a request."""
        switch = self.resolve(
            request.place,
            [request.person],
            request.setting,
            request.typed,
            is_exact=request.is_exact,
        )
        if isinstance(switch, Switch):
            return replace(switch, temporary=request.temporary)
        return switch

    def resolve(
        self,
        place: Place,
        people: Collection[Person],
        setting: Setting,
        typed: str,
        *,
        is_exact: bool = False,
    ) -> Switch | Refusal:
        """Make a switch of a name, if all these people may choose it."""
        name = name_in(typed)
        own_agent = self._settings.agent(self._settings.pins(place))
        other_agent = None
        if setting is Setting.MODEL and not is_exact:
            named_agent, name = self._offers.locate(name, own_agent)
            if named_agent is not own_agent:
                other_agent = named_agent
        if other_agent:
            listed = self._settings.listing_of(other_agent, place, setting, Pin())
        else:
            listed = self._settings.listing(place, setting)
        if not isinstance(listed, Listed):
            return listed
        choice = listed.offer.exactly(name) if is_exact else listed.offer.resolve(name)
        if choice:
            return self._switch_to(choice, place, people, listed, other_agent)
        if bare(typed).casefold() == RESET and not is_exact:
            pin = self._settings.default(place, listed)
            return Switch(
                setting, self._changed_pins(place, setting, pin), pin.value, is_reset=True
            )
        if setting is Setting.PROJECT and bare(name) in self._settings.projects:
            return NotAllowed(bare(name))
        return Unknown(bare(typed), listed)

    async def find_model(
        self, place: Place, people: Collection[Person], typed: str
    ) -> Switch | Refusal:
        """Resolve a model's name, once its agent has given its catalog or failed to."""
        await self._offers.wait(typed, self._settings.agent(self._settings.pins(place)))
        return self.resolve(place, people, Setting.MODEL, typed)

    def check_current_model(self, place: Place, person: Person) -> NotAllowed | None:
        """Refuse a model that somebody chose in a place, if this person couldn't have."""
        listed = self._settings.listing(place, Setting.MODEL)
        if not isinstance(listed, Listed) or listed.pin.source is not Source.CONVERSATION:
            return None
        switch = self.resolve(place, [person], Setting.MODEL, listed.pin.value, is_exact=True)
        return switch if isinstance(switch, NotAllowed) else None

    def model_for_the_mode(self, place: Place) -> Switch | None:
        """The model that `by_mode` gives a conversation, unless a person has chosen one there."""
        by_mode = self._config.current.models.by_mode
        pin = self._settings.pins(place).get(Setting.MODEL, Pin())
        if not by_mode or pin.source is Source.CONVERSATION:
            return None
        mode = self._settings.current(place, Setting.MODE)
        for glob, name in by_mode.items():
            if mode and matches(mode, [glob]):
                switch = self.resolve(place, (), Setting.MODEL, name)
                # On another agent the turn would be in another mode, which might not ask or plan.
                if isinstance(switch, Switch) and not switch.needs_new_session:
                    return switch
        return None

    def listing(self, place: Place, setting: Setting) -> Listed | Refusal:
        """What is on offer in a place, and what its next turn will use once `by_mode` applies."""
        listed = self._settings.listing(place, setting)
        switch = self.model_for_the_mode(place) if setting is Setting.MODEL else None
        if switch and isinstance(listed, Listed):
            return replace(listed, pin=Pin(switch.id, Source.MODE))
        return listed

    def in_use(self, place: Place, setting: Setting) -> str:
        """The id that a place's next turn will use once `by_mode` applies, if that is known."""
        listed = self.listing(place, setting)
        return listed.pin.value if isinstance(listed, Listed) else ""

    def agent_after(self, place: Place, switch: Switch) -> Agent | None:
        """The agent that a place would have after a switch."""
        return self._settings.agent({**self._settings.pins(place), **switch.pins})

    def full_name(self, place: Place, switch: Switch) -> str:
        """What a switch's model is called wherever the conversation may move: `<id>@<agent>`."""
        if agent := self.agent_after(place, switch):
            return f"{switch.id}@{agent.name}"
        return switch.id

    def label_of(self, place: Place, model: str) -> str:
        """What a model is called in a place: with its agent only if that is another."""
        switch = self.resolve(place, (), Setting.MODEL, model)
        if isinstance(switch, Switch):
            return switch.label
        return model

    async def check(
        self, place: Place, person: Person, named: Mapping[Setting, str]
    ) -> Refusal | None:
        """Say why a project and then a model would be refused. The project may bring an agent."""
        agent = self._settings.agent(self._settings.pins(place))
        for setting, typed in named.items():
            name = name_in(typed)
            if setting is Setting.MODEL and agent:
                named_agent, name = self._offers.locate(name, agent)
                name += f"@{(named_agent or agent).name}"
                await self._offers.wait(name)
            switch = self.resolve(place, [person], setting, name)
            if isinstance(switch, Unknown):
                return replace(switch, typed=bare(typed))
            if not isinstance(switch, Switch):
                return switch
            agent = self.agent_after(place, switch)
        return None

    def suggestions(
        self, place: Place, person: Person, setting: Setting, typed: str
    ) -> Iterator[Suggestion]:
        """What this person may pick, best first. Other agents' models come last."""
        own_agent = self._settings.agent(self._settings.pins(place))
        listed = self._settings.listing(place, setting)
        if isinstance(listed, Listed):
            for choice in _own_matches(listed, typed):
                if self._may_choose(person, own_agent, listed, choice):
                    yield Suggestion(choice, listed.offer, "")
        if setting is not Setting.MODEL:
            return
        for agent in self._agents:
            if agent is own_agent or not (offer := self._offers.models(agent)):
                continue
            suffix = f"@{agent.name}"
            for choice in offer.search(_without_suffix(typed, suffix)):
                # An id of the place's own agent that is spelt the same would win.
                is_taken = isinstance(listed, Listed) and listed.offer.exactly(choice.id + suffix)
                if not is_taken and may_use_model(
                    person, self._config.current.models, offer, choice
                ):
                    yield Suggestion(choice, offer, suffix)

    async def set_channel_default(self, place: Place, switch: Switch) -> Switched:
        """Store a switch as the default for a channel's new threads."""
        chosen = dict(self._defaults.chosen_in_channel(place))
        if switch.is_reset:
            chosen[switch.setting] = ""
        elif switch.setting is Setting.MODEL and len(self._agents) > 1:
            chosen[switch.setting] = self.full_name(place, switch)
        else:
            chosen[switch.setting] = switch.label
        if switch.setting is Setting.AGENT:
            chosen.pop(Setting.MODEL, None)
        before = self._settings.current(place, switch.setting)
        await self._defaults.choose_in_channel(place, chosen)
        return switch.outcome(before, Effect.NEW_THREADS)

    def _switch_to(
        self,
        choice: Choice,
        place: Place,
        people: Collection[Person],
        listed: Listed,
        other_agent: Agent | None,
    ) -> Switch | NotAllowed:
        setting = listed.setting
        agent = other_agent or self._settings.agent(self._settings.pins(place))
        if not all(self._may_choose(person, agent, listed, choice) for person in people):
            return NotAllowed(choice.id)
        pin = Pin(choice.id, Source.CONVERSATION)
        if setting is Setting.MODE and agent and agent.is_owner_mode(choice.id):
            is_by_owners = all(person.is_owner for person in people)
            pin = pin if is_by_owners else Pin(choice.id, Source.MEMBER)
        is_hidden = listed.offer.is_hidden(choice)
        if other_agent:
            pins = moved_to(Pin(other_agent.key, pin.source), pin)
            return Switch(setting, pins, f"{choice.id}@{other_agent.name}", is_hidden)
        pins = self._changed_pins(place, setting, pin)
        if setting is Setting.AGENT and (refusal := self._check_own_default(place, people, pins)):
            return refusal
        return Switch(setting, pins, choice.id, is_hidden)

    def _may_choose(
        self, person: Person, agent: Agent | None, listed: Listed, choice: Choice
    ) -> bool:
        if listed.setting is Setting.MODEL:
            return may_use_model(person, self._config.current.models, listed.offer, choice)
        if listed.setting is Setting.MODE and agent:
            return person.is_owner or not agent.is_for_owners(choice.id)
        return True

    def _check_own_default(
        self, place: Place, people: Collection[Person], pins: Pins
    ) -> NotAllowed | None:
        """Refuse a move to an agent that would start on a restricted model of its own choice."""
        agent = self._settings.agent(pins)
        if not agent or pins.get(Setting.MODEL) != Pin():
            return None
        project = project_of(self._settings.pins(place))
        usual, _source = self._defaults.agent(place, project, self._defaults.inherited_by(place))
        model = self._offers.known_catalog(agent).default(Setting.MODEL)
        if agent is usual or not model:
            return None
        switch = self.resolve(place, people, Setting.MODEL, f"{model}@{agent.name}")
        return switch if isinstance(switch, NotAllowed) else None

    def _changed_pins(self, place: Place, setting: Setting, pin: Pin) -> Pins:
        """The pins that a choice brings with it."""
        if setting in SESSION_SETTINGS:
            return {setting: pin}
        pins = self._settings.preferences(place).chosen
        if setting is Setting.AGENT:
            agent = self._agents.named(pin.value)
            assert agent
            agent_pin = Pin(agent.key, pin.source)
            if agent is self._settings.agent(pins):
                return {Setting.AGENT: agent_pin}
            return moved_to(agent_pin, self._default_model(place, project_of(pins), agent))
        # A project brings its own agent and model, unless a person has chosen either.
        chosen_here = {each for each in pins if pins[each].source is Source.CONVERSATION}
        if chosen_here & {Setting.AGENT, Setting.MODEL}:
            return {Setting.PROJECT: pin}
        in_channel = self._defaults.chosen_in_channel(place)
        agent, source = self._defaults.agent(place, pin.value, in_channel)
        agent_pin = Pin(agent.key, source)
        model = self._default_model(place, pin.value, agent)
        if agent is self._settings.agent(pins):
            return {Setting.PROJECT: pin, Setting.AGENT: agent_pin, Setting.MODEL: model}
        return {Setting.PROJECT: pin, **moved_to(agent_pin, model)}

    def _default_model(self, place: Place, project: str, agent: Agent) -> Pin:
        in_channel = self._defaults.chosen_in_channel(place)
        return next(self._defaults.models(place, project, agent, in_channel), Pin())


def _own_matches(listed: Listed, typed: str) -> Iterator[Choice]:
    """The choices that fit a text. With no text, the current one comes first."""
    if bare(typed):
        yield from listed.offer.search(typed)
    else:
        yield from (each for each in listed.offer.visible if each.id == listed.pin.value)
        yield from (each for each in listed.offer.visible if each.id != listed.pin.value)


def _without_suffix(typed: str, suffix: str) -> str:
    """A typed name without the start of an agent's suffix, if it ends with that."""
    name, at_sign, rest = bare(typed).casefold().rpartition("@")
    if at_sign and suffix.casefold().startswith(at_sign + rest):
        return name
    return typed
