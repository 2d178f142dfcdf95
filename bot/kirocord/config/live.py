"""The one current configuration, which follows `kirocord.toml` while the bot runs."""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeVar, cast

from pydantic import BaseModel

from kirocord.concurrency import Signal
from kirocord.config import files, loading
from kirocord.config.schema import Config, ProjectConfig, Sections
from kirocord.errors import ConfigError

_log = logging.getLogger(__name__)
_T = TypeVar("_T")
_Table = TypeVar("_Table", bound=BaseModel)

_POLL_SECONDS = 0.4

_LIVE_SECTIONS = ("models", "budget", "schedules")
_ACCESS_KEYS = {
    "discord": (
        *("owners", "allowed_users", "allowed_roles", "allowed_bots", "allowed_channels"),
        *("allow_everyone", "owner_only_controls"),
    ),
    "buzz": ("allowed_users",),
}
_LIVE_PROJECT_KEYS = ("check", "check_minutes", "ship", "after_ship", "fetch_seconds")


class LiveConfig:
    """The configuration as it was at the start, with the keys that can change as they are now.

    Without `load`, it never changes.
    """

    def __init__(self, config: Config, load: Callable[[], Config] | None = None) -> None:
        self.current = config
        # What is wrong with the file, while the last good one stays.
        self.problem = ""
        # The keys that have changed in the file, and can't while the bot runs.
        self.restart_keys: list[str] = []
        self.changed: Signal[()] = Signal()
        self.access_changed: Signal[()] = Signal()
        self._load = load
        self._file = config.file or config.folder / loading.FILE_NAME
        self._derived: dict[Callable[[Config], Any], Any] = {}
        self._loaded_text = self._text()
        self._has_had_keys = _has_keys(self._loaded_text or "")

    def derive(self, make: Callable[[Config], _T]) -> Callable[[], _T]:
        """Keep something that is made from the configuration current. Return what gives it.

        `make` may refuse a changed file, by raising `ConfigError`.
        """
        self._derived[make] = make(self.current)
        return lambda: cast("_T", self._derived[make])

    async def follow(self) -> None:
        """Reload the file whenever it changes, until cancelled."""
        seen = self._loaded_text
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            text = await asyncio.to_thread(self._text)
            # Only when it has stood still: half of a file may be valid, and lack the lists.
            if text == seen and text != self._loaded_text:
                self.reload()
            seen = text

    def reload(self) -> None:
        """Read the file now, and apply all that can be."""
        if not self._load:
            return
        self._loaded_text = self._text()
        try:
            self._check_presence()
            wanted = self._load()
            config = _with_live_keys(self.current, wanted)
            self._derived = {make: make(config) for make in self._derived}
        except ConfigError as error:
            self.problem = str(error)
            _log.error("%s The last good configuration stays.", error)
            return
        before = self.current
        self.current = config
        self.problem = ""
        self.restart_keys = list(_changed_keys(config, wanted))
        _log.info("Read %s again", self._file)
        if self.restart_keys:
            _log.warning("The change to %s needs a restart", ", ".join(self.restart_keys))
        self.changed.emit()
        if (before.discord, before.buzz) != (config.discord, config.buzz):
            self.access_changed.emit()

    def _check_presence(self) -> None:
        """An emptied file is valid TOML, and would open every channel."""
        has_keys = files.is_present(self._file) and _has_keys(files.read_text(self._file))
        if self._has_had_keys and not has_keys:
            raise ConfigError(f"{self._file} is empty or gone.")
        self._has_had_keys = has_keys

    def _text(self) -> str | None:
        try:
            return files.read_text(self._file)
        except ConfigError:
            return None


def _has_keys(text: str) -> bool:
    lines = (each.strip() for each in text.splitlines())
    return any(each and not each.startswith("#") for each in lines)


def _with_live_keys(running: Config, wanted: Config) -> Config:
    update: dict[str, Any] = {name: getattr(wanted, name) for name in _LIVE_SECTIONS}
    for name, keys in _ACCESS_KEYS.items():
        if name in running.transports and name in wanted.transports:
            update[name] = _with_keys(getattr(running, name), getattr(wanted, name), keys)
    update["projects"] = dict(running.projects)
    for name in running.all_projects.keys() & wanted.all_projects.keys():
        table = running.projects.get(name, ProjectConfig())
        update["projects"][name] = _with_keys(table, wanted.all_projects[name], _LIVE_PROJECT_KEYS)
    return running.model_copy(update=update)


def _with_keys(table: _Table, source: _Table, keys: Collection[str]) -> _Table:
    return table.model_copy(update={key: getattr(source, key) for key in keys})


def _changed_keys(running: Config, wanted: Config) -> Iterator[str]:
    """Each key that differs, by name alone: its value may be a secret."""
    before = _tables_of(running)
    after = _tables_of(wanted)
    for title in {**before, **after}:
        if title not in before or title not in after:
            yield f"[{title}]"
        else:
            yield from (
                f"[{title}] {key}"
                for key, was in before[title]
                if was != getattr(after[title], key)
            )


def _tables_of(config: Config) -> dict[str, BaseModel]:
    tables: dict[str, BaseModel] = {}
    for name in Sections.model_fields:
        section = config.all_projects if name == "projects" else getattr(config, name)
        if isinstance(section, dict):
            tables |= {f"{name}.{key}": each for key, each in section.items()}
        elif name not in _ACCESS_KEYS or name in config.transports:
            tables[name] = section
    return tables
