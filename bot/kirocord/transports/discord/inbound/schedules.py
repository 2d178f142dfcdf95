"""Runs each schedule's prompt at its times, as an `/ask` in the schedule's name."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass, replace

import hikari
from pydantic import TypeAdapter

from kirocord.chat.hub import Hub
from kirocord.chat.ports import Outlet
from kirocord.chat.router import Invocation, Router
from kirocord.concurrency import Tasks
from kirocord.config.live import LiveConfig
from kirocord.config.schema import ScheduleConfig
from kirocord.entities import Message, Person, TurnOptions
from kirocord.markup import plain
from kirocord.store.database import StoreError
from kirocord.store.notes import Notes
from kirocord.store.serialization import ON_FIRST_USE, parse_or_default
from kirocord.transports.discord.directory import Directory
from kirocord.transports.discord.pacer import MIN_RETRY_SECONDS
from kirocord.transports.discord.remedies import reason_for

_log = logging.getLogger(__name__)

_NOTE = "schedules"
# The machine may sleep, or its clock be set, so no wait is longer.
_LONGEST_WAIT_SECONDS = 30
_STORE_RETRY_SECONDS = 5
# A run that is no later than this was not missed, however short `catch_up_minutes` is.
_ON_TIME_SECONDS = 2 * _LONGEST_WAIT_SECONDS


@dataclass(frozen=True)
class _Progress:
    """Up to when a schedule's runs have been started or skipped. Other times begin anew."""

    times: str
    until: float


_STORED = TypeAdapter(dict[str, _Progress], config=ON_FIRST_USE)


class Schedules:
    """Starts the runs that are due. Each is stored before it starts, so that none is repeated."""

    def __init__(
        self,
        config: LiveConfig,
        hub: Hub,
        router: Router,
        outlet: Outlet,
        directory: Directory,
        notes: Notes,
    ) -> None:
        self._config = config
        self._hub = hub
        self._router = router
        self._outlet = outlet
        self._directory = directory
        self._notes = notes
        self._tasks = Tasks()
        self._starting: dict[str, asyncio.Task[None]] = {}
        self._has_changed = asyncio.Event()
        config.changed.connect(self._has_changed.set)

    async def keep(self) -> None:
        """Follow the clock and the configuration, until cancelled."""
        try:
            while True:
                self._has_changed.clear()
                try:
                    seconds = await self._start_what_is_due()
                except StoreError as error:
                    _log.error("No schedule runs for now: %s", error)
                    seconds = _STORE_RETRY_SECONDS
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._has_changed.wait(), seconds)
        finally:
            await self._tasks.close()

    async def _start_what_is_due(self) -> float:
        """Return how long it is until the next run."""
        config = self._config.current
        before = parse_or_default(_STORED, await self._notes.get(_NOTE) or "{}", {})
        now = time.time()
        progress = {
            name: _advanced(before.get(name), schedule, now)
            for name, schedule in config.schedules.items()
        }
        if progress != before:
            await self._notes.set(_NOTE, _STORED.dump_json(progress).decode())
        longest_delay = max(config.discord.catch_up_minutes * 60, _ON_TIME_SECONDS)
        for name, after in progress.items():
            if name in before and before[name].times == after.times and before[name] != after:
                if now - after.until <= longest_delay:
                    _log.info("The schedule %s is due, for %s", name, time.ctime(after.until))
                    await self._start(name, config.schedules[name])
                else:
                    _log.warning("The schedule %s has missed a run by too long", name)
        coming = filter(None, (each.first_after(now) for each in config.schedules.values()))
        waits = [each.timestamp() - time.time() for each in coming]
        return min([*waits, _LONGEST_WAIT_SECONDS])

    async def _start(self, name: str, schedule: ScheduleConfig) -> None:
        asker = Person.for_schedule(name)
        is_starting = name in self._starting and not self._starting[name].done()
        if is_starting or await self._hub.is_working_for(asker.id):
            _log.info("The schedule %s skips a run, as the one before is still at work", name)
        else:
            self._starting[name] = self._tasks.spawn(self._run(asker, schedule))

    async def _run(self, asker: Person, schedule: ScheduleConfig) -> None:
        try:
            channel = await self._directory.find(int(schedule.channel), MIN_RETRY_SECONDS)
        except hikari.HTTPError as error:
            why = reason_for(error, "View Channel")
            _log.error("The schedule %s has no channel to run in: %s", asker.name, why)
            return
        if not self._directory.serves(channel):
            _log.error("The channel of the schedule %s is not in allowed_channels", asker.name)
            return
        options = {"prompt": schedule.prompt, "model": schedule.model, "project": schedule.project}
        message = Message.on_behalf_of(asker, "", TurnOptions())
        asking = Invocation(self._router.commands["ask"], options)
        if reply := await self._router.call(channel.place, message, asking):
            text = f"⏰ {plain(asker.name)}: {reply.text}"
            self._outlet.say(channel.place, replace(reply, text=text))


def _advanced(progress: _Progress | None, schedule: ScheduleConfig, now: float) -> _Progress:
    """A schedule's progress, with its latest run counted. A new schedule has missed nothing."""
    times = f"{schedule.cron} {schedule.timezone}"
    if not progress or progress.times != times:
        return _Progress(times, now)
    if latest := schedule.last_until(now):
        return _Progress(times, max(progress.until, latest.timestamp()))
    return progress
