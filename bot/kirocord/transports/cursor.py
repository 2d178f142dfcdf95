"""How far a transport has read, so that after a gap nothing is missed or handled twice."""

import asyncio
import time
from collections.abc import Callable

from kirocord.concurrency import Tasks
from kirocord.store.events import Events

# A dead connection takes a while to be noticed.
_LAG_SECONDS = 120
_MEMORY_SECONDS = 600
_TIDY_SECONDS = 60
_PASSED_OVER = "?"


class Cursor:
    """A transport's read position. All that was sent before `position` is handled.

    From a little before it on, events are known by id. `now` is the service's clock, by which
    events are dated.
    """

    def __init__(
        self, events: Events, stream: str, tasks: Tasks, now: Callable[[], float] = time.time
    ) -> None:
        self.position = now()
        self._events = events
        self._stream = stream
        self._tasks = tasks
        self._now = now
        self._is_current = False
        self._seen: dict[str, float] = {}
        self._in_hand: dict[str, float] = {}
        self._unsaved: dict[str, float] = {}
        self._is_saving = False
        self._tidied_at = self.position

    async def load(self) -> None:
        """Read the stored position. At the very first start it is now: nothing older is read."""
        cursor, self._seen = await self._events.load(self._stream)
        self.position = self._tidied_at = cursor or self._now()
        await self._events.save(self._stream, self.position, {}, 0)

    def caught_up(self) -> None:
        """Let the position follow the clock, as events come in live."""
        self._is_current = True

    def fell_behind(self) -> None:
        """Hold the position, as events may go by unseen."""
        self._move()
        self._is_current = False

    def is_forgotten(self, sent_at: float) -> bool:
        """Whether an event is so old that a repeat of it would pass for new."""
        return sent_at < self.position - _MEMORY_SECONDS

    def claim(self, event_id: str, sent_at: float, *, has_changed: bool = False) -> bool:
        """Take an event in hand, unless it is a repeat. Then call `done` or `pass_over`.

        One that was passed over gets a second chance if it has changed.
        """
        was_passed_over = event_id + _PASSED_OVER in self._seen
        if event_id in self._seen or (was_passed_over and not has_changed):
            return False
        self._seen[event_id] = self._in_hand[event_id] = sent_at
        return True

    def done(self, event_id: str) -> None:
        """Count an event as handled, and store that."""
        self._unsaved[event_id] = self._in_hand.pop(event_id)
        if not self._is_saving:
            self._is_saving = True
            self._tasks.spawn(self._save_all())

    def done_with(self, work: asyncio.Future[None], event_id: str) -> None:
        """Count an event as handled when its work ends, unless a shutdown breaks that off."""

        def finish(_work: object) -> None:
            if not work.cancelled():
                self.done(event_id)

        work.add_done_callback(finish)

    def pass_over(self, event_id: str) -> None:
        """Count an event as ignored. That is stored only along with a later write."""
        self._seen.pop(event_id, None)
        passed = event_id + _PASSED_OVER
        self._seen[passed] = self._unsaved[passed] = self._in_hand.pop(event_id)
        self._move()

    def flush(self) -> None:
        """Store what was passed over, ahead of a change after which it would not be."""
        if self._unsaved:
            self._tasks.spawn(self._save())

    def _move(self) -> None:
        if self._is_current:
            safe = min([self._now(), *self._in_hand.values()]) - _LAG_SECONDS
            self.position = max(self.position, safe)
        if self.position > self._tidied_at + _TIDY_SECONDS:
            self._tidied_at = self.position
            self._seen, self._unsaved = (
                {key: at for key, at in each.items() if not self.is_forgotten(at)}
                for each in (self._seen, self._unsaved)
            )

    async def _save_all(self) -> None:
        try:
            while not all(key.endswith(_PASSED_OVER) for key in self._unsaved):
                await self._save()
        finally:
            self._is_saving = False

    async def _save(self) -> None:
        self._move()
        handled = self._unsaved
        self._unsaved = {}
        oldest = self.position - _MEMORY_SECONDS
        await self._events.save(self._stream, self.position, handled, oldest)
