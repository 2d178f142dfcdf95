"""What kirocord knows about each agent. `presets.toml` has the data, and explains each key."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from typing import Any

import tomli
from pydantic import TypeAdapter

from kirocord.errors import ConfigError

FILES = Path(__file__).with_name("files")


@dataclass(frozen=True)
class Preset:
    """One table of `presets.toml`. The default is for an agent of which nothing is known."""

    command: str = ""
    install: str = ""
    remedy: str = "do that where it runs"
    args: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    inherit_env: tuple[str, ...] = ()
    always_inherit: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    json_env: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    wrapped_env: Mapping[str, str] = field(default_factory=dict)
    modes: tuple[str, ...] = ()
    owner_modes: tuple[str, ...] = ()
    owner_commands: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()
    sign_in: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    needs_models: bool = False
    retired: str = ""

    def environment(self, operators: Mapping[str, str]) -> dict[str, str]:
        """The preset's variables, together with those that the operator gives the agent."""
        variables = {name: Template(e).substitute(FILES=FILES) for name, e in self.env.items()}
        for name, value in operators.items():
            variables[self.wrapped_env.get(name, name)] = value
        for name, settings in self.json_env.items():
            overlay = _json_object(name, operators.get(name) or "{}")
            variables[name] = json.dumps(_merged(settings, overlay))
        return variables


NO_PRESET = Preset()
PRESETS = TypeAdapter(dict[str, Preset]).validate_python(
    tomli.loads(Path(__file__).with_name("presets.toml").read_text())
)


def preset_of_program(command: str) -> Preset:
    """The preset whose program a command runs."""
    program = Path(command).name
    fitting = (each for each in PRESETS.values() if program in (each.command, *each.programs))
    return next(fitting, NO_PRESET)


def _json_object(name: str, text: str) -> dict[str, Any]:
    try:
        return TypeAdapter(dict[str, Any]).validate_json(text)
    except ValueError:
        why = "as the agent's preset adds its own settings to it"
        raise ConfigError(f"The variable {name} must be a JSON object, {why}.") from None


def _merged(base: Mapping[str, Any], overlay: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**base, **overlay}
    for key in base.keys() & overlay.keys():
        if isinstance(base[key], Mapping) and isinstance(overlay[key], Mapping):
            merged[key] = _merged(base[key], overlay[key])
    return merged
