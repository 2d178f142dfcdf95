"""The catalog last seen, for places that have no live session."""

import asyncio
import logging
from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from kirocord.concurrency import Tasks
from kirocord.store.database import StoreError
from kirocord.store.notes import Notes
from kirocord_acp.catalog import Catalog, Choice, Choices, Selection, Setting
from kirocord_acp.errors import AgentError

_log = logging.getLogger(__name__)

_NOTE = "catalog"


@dataclass(frozen=True)
class _Entry:
    choices: tuple[Choice, ...]
    default: str


_STORED = TypeAdapter(dict[str, _Entry])


class KnownCatalog:
    """Effort levels are kept for each model, as they differ."""

    def __init__(self, notes: Notes, tasks: Tasks) -> None:
        self.why_unknown = "the agent is still starting"
        self._notes, self._tasks = notes, tasks
        self._selections: dict[str, Selection] = {}
        self._has_news = asyncio.Event()

    async def load(self) -> None:
        stored = _STORED.validate_json(await self._notes.get(_NOTE) or "{}")
        self._selections = {
            name: Selection(Choices.of(*entry.choices), default=entry.default)
            for name, entry in stored.items()
        }

    async def wait(self) -> None:
        """Until there is a catalog, or the agent has failed to give one."""
        if not self._selections:
            await self._has_news.wait()

    def selection(self, setting: Setting, model: str = "") -> Selection | None:
        return self._selections.get(_name(setting, model))

    def learn(self, catalog: Catalog) -> None:
        models, before = catalog[Setting.MODEL], dict(self._selections)
        for setting, selection in catalog.items():
            is_mid_switch = bool(models.choices) and not models.current
            if setting is Setting.EFFORT and is_mid_switch:
                continue
            name = _name(setting, models.current)
            default = selection.default or before.get(name, Selection()).default
            self._selections[name] = replace(selection, current="", default=default)
        self._has_news.set()
        if self._selections != before:
            self._tasks.spawn(self._save())

    def note_failure(self, error: AgentError) -> None:
        self.why_unknown = str(error)
        self._has_news.set()
        _log.error("The agent did not start: %s", error)

    async def _save(self) -> None:
        entries = {
            name: _Entry(tuple(selection.choices), selection.default)
            for name, selection in self._selections.items()
        }
        try:
            await self._notes.set(_NOTE, _STORED.dump_json(entries).decode())
        except StoreError as error:
            _log.error("The catalog was not stored: %s", error)


def _name(setting: Setting, model: str) -> str:
    return f"{setting}:{model}" if setting is Setting.EFFORT else setting.value
