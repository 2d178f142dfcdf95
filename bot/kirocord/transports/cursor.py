"""How far a transport has read, so that after a gap nothing is missed or handled twice."""

import asyncio
import logging
import time

from kirocord.concurrency import Tasks
from kirocord.store.database import StoreError
from kirocord.store.events import Events

_log = logging.getLogger(__name__)

# A dead connection takes a while to be noticed, and clocks differ.
_LAG_SECONDS = 120
_MEMORY_SECONDS = 600


class Cursor:
    """All sent before `position` is handled. From a little before it on, events are known by id."""

    def __init__(self, events: Events, stream: str, tasks: Tasks) -> None:
        self.position = time.time()
        self._events, self._stream, self._tasks = events, stream, tasks
        self._is_current = False
        self._seen: dict[str, float] = {}
        self._in_hand: dict[str, float] = {}
        self._unsaved: dict[str, float] = {}
        self._is_saving = False

    async def load(self) -> None:
        """At the very first start the cursor is now, so nothing from before it is ever read."""
        cursor, self._seen = await self._events.load(self._stream)
        self.position = cursor or self.position
        await self._events.save(self._stream, self.position, {}, 0)

    def caught_up(self) -> None:
        self._is_current = True

    def fell_behind(self) -> None:
        self._move_cursor()
        self._is_current = False

    def is_forgotten(self, sent_at: float) -> bool:
        """Whether an event is so old that a repeat of it would pass for new."""
        return sent_at < self.position - _MEMORY_SECONDS

    def claim(self, event_id: str, sent_at: float) -> bool:
        """False for a repeat. Call `done` after a true one."""
        if event_id in self._seen:
            return False
        self._seen[event_id] = self._in_hand[event_id] = sent_at
        return True

    def done(self, event_id: str) -> None:
        self._unsaved[event_id] = self._in_hand.pop(event_id)
        if not self._is_saving:
            self._is_saving = True
            self._tasks.spawn(self._save())

    def done_with(self, work: asyncio.Task[None], event_id: str) -> None:
        """Count an event as handled when its work ends, unless a shutdown breaks that off."""
        work.add_done_callback(lambda _: None if work.cancelled() else self.done(event_id))

    def _move_cursor(self) -> None:
        if self._is_current:
            safe = min([time.time(), *self._in_hand.values()]) - _LAG_SECONDS
            self.position = max(self.position, safe)

    async def _save(self) -> None:
        try:
            while self._unsaved:
                self._move_cursor()
                handled, oldest = dict(self._unsaved), self.position - _MEMORY_SECONDS
                await self._events.save(self._stream, self.position, handled, oldest)
                self._unsaved = {k: at for k, at in self._unsaved.items() if k not in handled}
                self._seen = {k: at for k, at in self._seen.items() if at >= oldest}
        except StoreError as error:
            _log.error("How far %s was read is not stored: %s", self._stream, error)
        finally:
            self._is_saving = False
