"""A valid request to switch, and what it does to a conversation's preferences."""

from dataclasses import dataclass, replace

from kirocord.chat.choices.defaults import agent_key_of
from kirocord.chat.outcomes import Effect, Switched
from kirocord.models.pins import Pins, TemporarySwitch
from kirocord.store.state import Preferences
from kirocord_acp.catalog import Setting


@dataclass(frozen=True)
class Switch:
    """A valid request: the pins that it changes, and what the new choice is called."""

    setting: Setting
    pins: Pins
    label: str
    is_hidden: bool = False
    is_reset: bool = False
    temporary: TemporarySwitch | None = None

    @property
    def id(self) -> str:
        return self.pins[self.setting].value

    @property
    def needs_new_session(self) -> bool:
        return Setting.AGENT in self.pins or Setting.PROJECT in self.pins

    def outcome(self, before: str, effect: Effect) -> Switched:
        """What is reported once it is stored."""
        return Switched(self.setting, self.label, before, effect, self.is_hidden, self.temporary)

    def applied_to(self, preferences: Preferences) -> Preferences:
        """The preferences after it. Another model or agent ends a temporary switch early."""
        overlay = preferences.temporary_switch
        if self.temporary:
            pins = {**overlay.pins, **self.pins} if overlay else self.pins
            return replace(preferences, temporary_switch=replace(self.temporary, pins=pins))
        if not overlay or self.setting in (Setting.EFFORT, Setting.MODE):
            return preferences.with_pins(self.pins)
        if self.setting is Setting.MODEL:
            # The name meant a model of the agent that the overlay may have brought.
            return replace(
                preferences, chosen={**preferences.pins, **self.pins}, temporary_switch=None
            )
        chosen = {**preferences.chosen, **self.pins}
        if agent_key_of(chosen) == agent_key_of(preferences.pins):
            return replace(preferences, chosen=chosen)
        if self.setting is Setting.AGENT:
            return replace(preferences, chosen=chosen, temporary_switch=None)
        # The project has another agent, so the overlay must name its own from now on.
        pins = {each: pin for each, pin in preferences.pins.items() if each is not Setting.PROJECT}
        return replace(preferences, chosen=chosen, temporary_switch=replace(overlay, pins=pins))
