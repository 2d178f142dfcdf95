"""Builds one catalog from the several ways in which a session advertises its settings."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from kirocord_acp import kiro
from kirocord_acp.catalog import NO_CHOICES, SESSION_SETTINGS, Catalog, Choice, Choices, Setting
from kirocord_acp.wire import Json, items, string

_CATEGORIES = {Setting.MODE: "mode", Setting.MODEL: "model", Setting.EFFORT: "thought_level"}
_USUAL_IDS = {
    Setting.MODE: ("mode",),
    Setting.MODEL: ("model",),
    Setting.EFFORT: ("effortLevel", "effort", "reasoning_effort"),
}
_BLOCKS = {
    Setting.MODE: ("modes", "availableModes", "id", "currentModeId"),
    Setting.MODEL: ("models", "availableModels", "modelId", "currentModelId"),
}


class Options:
    """A session's catalog, kept current from results and updates in wire order."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self.catalog = Catalog()
        self.config_ids: dict[Setting, str] = {}
        self.auto_approves = False
        # Until something is chosen, what a new session reports is the agent's own default.
        self.untouched: set[Setting] = set()
        self._on_change = on_change
        self._commands = NO_CHOICES
        self._configured: dict[Setting, Choices] = {}
        self._listed: dict[Setting, Choices] = {}
        self._current: dict[Setting, str] = {}

    def read_session(self, result: Json) -> None:
        """Take the result of opening a session."""
        for setting, (block, entries, id_key, current_key) in _BLOCKS.items():
            if block in result:
                self._listed[setting] = Choices.of(*_choices(items(result, block, entries), id_key))
                self._current[setting] = string(result, block, current_key)
        # An update that came ahead of the result is the fuller of the two.
        if self.config_ids:
            self._rebuild()
        else:
            self.read_config(items(result, "configOptions"))

    def read_config(self, config_options: list[Any]) -> None:
        """Each list replaces the one before."""
        selects = [each for each in config_options if string(each, "type") in ("select", "")]
        self.config_ids = {}
        self._configured = {}
        for setting in SESSION_SETTINGS:
            if option := _option_for(setting, selects):
                self.config_ids[setting] = string(option, "id")
                self._configured[setting] = Choices.of(*_choices(items(option, "options"), "value"))
                self._current[setting] = string(option, "currentValue")
        self.auto_approves = any(
            (string(each, "id"), string(each, "currentValue")) == (kiro.AUTOPILOT, "on")
            for each in selects
        )
        self._rebuild()

    def set_current(self, setting: Setting, choice_id: str) -> None:
        """Note what a setting is now. An empty id means unknown."""
        self._current[setting] = choice_id
        self._rebuild()

    def set_rates(self, rates: dict[str, float]) -> None:
        """Give the listed models their credit multipliers."""
        models = self._listed.get(Setting.MODEL, NO_CHOICES)
        rated = (replace(model, rate=rates.get(model.id)) for model in models)
        self._listed[Setting.MODEL] = Choices.of(*rated)
        self._rebuild()

    def set_efforts(self, levels: Iterable[Choice]) -> None:
        """Take the current model's effort levels."""
        self._listed[Setting.EFFORT] = Choices.of(*levels)
        self.set_current(Setting.EFFORT, "")

    def set_commands(self, commands: list[Any]) -> None:
        """Take the agent's own commands, prompts and skills."""
        named = ((string(e, "name").lstrip("/"), string(e, "description")) for e in commands)
        self._commands = Choices.of(*(Choice(name, "", text) for name, text in named if name))
        self._rebuild()

    def _rebuild(self) -> None:
        choices = {each: self._choices(each) for each in Setting}
        current = {each: self._current.get(each, "") if choices[each] else "" for each in Setting}
        untouched = {each: current[each] for each in self.untouched}
        default = {each: self.catalog.default[each] or untouched.get(each, "") for each in Setting}
        self.catalog = Catalog(choices, current, default, self._commands)
        self._on_change()

    def _choices(self, setting: Setting) -> Choices:
        """The option's choices, if there is one. Codex's older block has ids that it refuses."""
        return self._configured.get(setting) or self._listed.get(setting, NO_CHOICES)


def _option_for(setting: Setting, options: list[Any]) -> Any:
    named = (each for each in options if string(each, "id") in _USUAL_IDS[setting])
    filed = (each for each in options if string(each, "category") == _CATEGORIES[setting])
    return next(named, None) or next(filed, None)


def _choices(entries: list[Any], id_key: str) -> Iterator[Choice]:
    for entry in entries:
        if choice_id := string(entry, id_key):
            name = string(entry, "name")
            description = string(entry, "description")
            yield Choice(choice_id, name, description, kiro.rate_in(entry))
        else:
            yield from _choices(items(entry, "options"), id_key)
