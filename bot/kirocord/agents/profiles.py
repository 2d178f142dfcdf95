"""Works out from the configuration and the presets what each agent is."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from string import Template

from kirocord.agents.presets import NO_PRESET, PRESETS, Preset, preset_of_program
from kirocord.config.schema import FOLLOWING_KEYS, Config, ProgramConfig
from kirocord.masking import without_secrets
from kirocord.models.globs import matches
from kirocord_acp.session import SessionConfig

DEFAULT = ""

_INHERITED = (
    *("HOME", "PATH", "USER", "LANG", "TMPDIR", "XDG_*"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "*_CA_BUNDLE"),
)
_XDG_DEFAULTS = {
    "XDG_CACHE_HOME": ".cache",
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
}


@dataclass(frozen=True, eq=False)
class Agent:
    """One configured agent. The store knows it by its key, which a renamed default agent keeps."""

    key: str
    name: str
    config: ProgramConfig
    preset: Preset
    environment: Mapping[str, str]
    withheld: tuple[str, ...]

    @property
    def table(self) -> str:
        if self.key:
            return f"[agents.{self.key}]"
        return "[agent]"

    @property
    def session_config(self) -> SessionConfig:
        config = self.config
        methods: list[str] = []
        for variable, ids in self.preset.sign_in.items():
            # A remote agent's keys are its host's to know.
            if config.urls or variable in self.environment:
                methods += ids
        return SessionConfig(
            config.request_timeout_seconds,
            config.silence_timeout_seconds,
            tuple(methods),
            self.preset.needs_models,
        )

    @property
    def remedy(self) -> str:
        """How to sign it in."""
        how = self.preset.remedy
        if self.preset is NO_PRESET and not self.key:
            how += " (for Kiro: `kiro-cli login`)"
        names = ", ".join(self.withheld)
        hint = (
            names and f" The bot has {names}, but inherit_env in {self.table} doesn't pass it on."
        )
        return f"To sign in, {how}.{hint}"

    def is_for_owners(self, mode: str) -> bool:
        """Whether a mode skips approvals that would otherwise be asked for."""
        return self.config.permissions != "allow" and self.is_owner_mode(mode)

    def is_owner_mode(self, mode: str) -> bool:
        """Whether the configuration or the preset lists a mode as one that skips approvals."""
        if matches(mode, self.config.owner_modes):
            return True
        return mode not in self.preset.modes and matches(mode, self.preset.owner_modes)

    def is_owner_command(self, name: str) -> bool:
        """Whether only owners may run one of the agent's own commands."""
        return matches(name, (*self.config.owner_commands, *self.preset.owner_commands))

    def always_asking(self) -> "Agent":
        """The same agent, set up to ask before it acts whatever the operator allows it."""
        return replace(
            self, config=self.config.model_copy(update={"permissions": "ask", "mode": ""})
        )

    def label(self, model: str) -> str:
        """A model's name in a closing line or a report."""
        if self.key and model:
            return f"{model}@{self.name}"
        return model


def expand_paths(templates: Iterable[str], environment: Mapping[str, str]) -> list[Path]:
    """Put variables into paths. One with an unset variable is left out; XDG's have defaults."""
    variables = {name: value for name, value in environment.items() if value}
    home = variables.setdefault("HOME", str(Path.home()))
    usual = {name: f"{home}/{path}" for name, path in _XDG_DEFAULTS.items()}
    found = []
    for each in templates:
        with suppress(KeyError):
            found.append(Path(Template(each).substitute(usual | variables)))
    return [each for each in found if each.is_absolute()]


class Agents:
    """The configured agents, the default one first."""

    def __init__(self, config: Config, environment: Mapping[str, str]) -> None:
        tables = {DEFAULT: config.agent, **config.agents}
        self._by_key = {key: _agent(key, each, config, environment) for key, each in tables.items()}
        self._by_name = {each.name.casefold(): each for each in self}
        self.default = self._by_key[DEFAULT]

    def __iter__(self) -> Iterator[Agent]:
        return iter(self._by_key.values())

    def __len__(self) -> int:
        return len(self._by_key)

    def get(self, key: str) -> Agent | None:
        """The agent that the store means, unless it has left the configuration."""
        return self._by_key.get(key)

    def named(self, name: str) -> Agent | None:
        """The agent that people mean."""
        return self._by_name.get(name.casefold())


def _agent(key: str, table: ProgramConfig, config: Config, variables: Mapping[str, str]) -> Agent:
    defaults = {name: getattr(config.agent, name) for name in FOLLOWING_KEYS}
    if named := PRESETS.get(table.preset):
        defaults |= {name: getattr(named, name) for name in ("command", "args", "inherit_env")}
    unwritten = {
        name: each for name, each in defaults.items() if name not in table.model_fields_set
    }
    table = table.model_copy(update=unwritten)
    preset = named or preset_of_program(table.command)
    # With no preset, the default agent may be Kiro behind a wrapper.
    heir = PRESETS["kiro"] if not (key or named) else preset
    globs = (*_INHERITED, *table.inherit_env, *heir.always_inherit)
    given = {name: variables[name] for name in _matching(variables, globs)} | table.env
    # No glob in inherit_env, and no ${NAME} in env, lets the bot's secrets through.
    given = without_secrets(given, config.secrets)
    wanted = _matching(variables, () if table.urls else preset.inherit_env)
    withheld = tuple(name for name in wanted if name not in given)
    environment = preset.environment(given)
    return Agent(key, key or config.agent.known_as, table, preset, environment, withheld)


def _matching(names: Iterable[str], globs: Iterable[str]) -> list[str]:
    return [name for name in names if any(fnmatchcase(name, glob) for glob in globs)]
