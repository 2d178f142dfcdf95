"""The catalog that an agent last gave, for places that have no live session."""

import asyncio
import hashlib
import logging
from dataclasses import dataclass

from pydantic import TypeAdapter

from kirocord.agents.profiles import Agent
from kirocord.concurrency import Tasks
from kirocord.markup import clip
from kirocord.store.database import StoreError
from kirocord.store.notes import Notes
from kirocord.store.serialization import parse_or_default
from kirocord_acp.catalog import NO_CHOICES, SESSION_SETTINGS, Catalog, Choice, Choices, Setting
from kirocord_acp.errors import AgentError, SignedOutError

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _StoredChoices:
    """One setting's choices and default, as they are stored."""

    choices: tuple[Choice, ...]
    default: str


_COMMANDS = "commands"
_STORED = TypeAdapter(dict[str, _StoredChoices])


class KnownCatalog:
    """What one agent offers, kept in the store. Effort levels are kept for each model."""

    def __init__(self, agent: Agent, notes: Notes, tasks: Tasks) -> None:
        self.why_unknown = "the agent is still starting"
        self._agent = agent
        self._notes = notes
        self._tasks = tasks
        self._note = f"catalog:{agent.key}" if agent.key else "catalog"
        self._program_note = f"program of {self._note}"
        # The catalog came from the agent as it is configured now.
        self._is_confirmed = False
        self._choices: dict[str, Choices] = {}
        self._defaults: dict[str, str] = {}
        self._has_news = asyncio.Event()

    async def load(self) -> None:
        """Read what the last run learnt."""
        self._is_confirmed = await self._notes.get(self._program_note) == _fingerprint(self._agent)
        stored = await self._notes.get(self._note)
        for name, entry in parse_or_default(_STORED, stored or "{}", {}).items():
            self._choices[name] = Choices.of(*entry.choices)
            self._defaults[name] = entry.default

    async def wait(self) -> None:
        """Wait until there is a catalog, or the agent has failed to give one."""
        if not self._choices:
            await self._has_news.wait()

    def choices(self, setting: Setting, model: str = "") -> Choices | None:
        """What is on offer for a setting, if the agent has ever said."""
        return self._choices.get(_name(setting, model))

    @property
    def commands(self) -> Choices:
        return self._choices.get(_COMMANDS, NO_CHOICES)

    def default(self, setting: Setting, model: str = "") -> str:
        """What a new session starts with."""
        return self._defaults.get(_name(setting, model), "")

    def has_models(self) -> bool:
        """Whether the agent, as it is configured now, is known to list models."""
        return self._is_confirmed and bool(self.choices(Setting.MODEL))

    def learn(self, catalog: Catalog) -> None:
        """Take what a session reports, unless it has come without the agent's models."""
        if self.has_models() and not catalog.choices[Setting.MODEL]:
            return
        model = catalog.current[Setting.MODEL]
        before = (dict(self._choices), dict(self._defaults))
        is_mid_switch = bool(catalog.choices[Setting.MODEL]) and not model
        for setting in SESSION_SETTINGS:
            if not (setting is Setting.EFFORT and is_mid_switch):
                name = _name(setting, model)
                self._choices[name] = catalog.choices[setting]
                self._defaults[name] = catalog.default[setting] or self._defaults.get(name, "")
        # They come a moment after a session has opened.
        if catalog.commands:
            self._choices[_COMMANDS] = catalog.commands
            self._defaults[_COMMANDS] = ""
        self._has_news.set()
        if (self._choices, self._defaults) != before or not self._is_confirmed:
            self._is_confirmed = True
            self._tasks.spawn(self._save())

    def note_failure(self, error: AgentError) -> None:
        """Take the reason why a session didn't start."""
        self.why_unknown = explained(error, self._agent)
        self._has_news.set()
        _log.error("The agent %s did not start: %s", self._agent.name, self.why_unknown)

    async def _save(self) -> None:
        entries = {
            n: _StoredChoices(tuple(each), self._defaults[n]) for n, each in self._choices.items()
        }
        try:
            await self._notes.set(self._note, _STORED.dump_json(entries).decode())
            await self._notes.set(self._program_note, _fingerprint(self._agent))
        except StoreError as error:
            _log.error("The catalog was not stored: %s", error)


def explained(error: Exception, agent: Agent) -> str:
    """An error's text, with this agent's remedy if it is signed out, and any further advice."""
    text = str(error)
    if isinstance(error, SignedOutError):
        text = f"the agent is not signed in. {agent.remedy} It said: {clip(error.detail, 300)}"
    if isinstance(error, AgentError) and error.advice:
        text = f"{clip(text, 600).rstrip('.')}. {error.advice}"
    return text


def _fingerprint(agent: Agent) -> str:
    """A value that changes when the operator points an agent at another program or account."""
    config = agent.config
    started_as = config.command, config.args, config.urls, sorted(config.env), config.inherit_env
    return hashlib.sha256(repr(started_as).encode()).hexdigest()


def _name(setting: Setting, model: str) -> str:
    if setting is Setting.EFFORT:
        return f"{setting}:{model}"
    return setting.value
