"""Keeps what the bot sends within what the relay admits."""

import asyncio
import re
import time
from collections import deque

from kirocord.transports.buzz.events import EventKind

# The relay admits 50 frames in 5 s, among them those that the SDK sends by itself.
_FRAMES = 40
_FRAMES_SECONDS = 5
# It takes 60 events a minute, and the signs of life must leave half of those to replies.
_SIGNS_A_MINUTE = {EventKind.TYPING: 20, EventKind.FRAME: 12}
_LONGEST_HOLD_SECONDS = 120
_RETRY_IN = re.compile(r"retry in (\d{1,9}) ?s")


class _RateWindow:
    """So many uses in any stretch of so many seconds."""

    def __init__(self, uses: int, seconds: float) -> None:
        self._seconds = seconds
        self._renewals: deque[float] = deque([0] * uses, maxlen=uses)

    @property
    def next_at(self) -> float:
        """When it may next be used."""
        return self._renewals[0]

    def use(self) -> None:
        """Count a use, now."""
        self._renewals.append(time.monotonic() + self._seconds)


class Pace:
    """Lets frames go in the order in which they came. The relay counts across connections."""

    def __init__(self) -> None:
        self._frames = _RateWindow(_FRAMES, _FRAMES_SECONDS)
        self._signs = {kind: _RateWindow(uses, 60) for kind, uses in _SIGNS_A_MINUTE.items()}
        self._held_until = 0.0
        self._line = asyncio.Lock()

    async def admit(self) -> None:
        """Wait until a frame may be sent."""
        async with self._line:
            # The relay may ask for a longer wait meanwhile.
            while (left := self._free_at - time.monotonic()) > 0:  # noqa: ASYNC110
                await asyncio.sleep(left)
            self._frames.use()

    def admits_at_once(self, kind: EventKind) -> bool:
        """Take a place for a sign of life, if it is free at once and within its kind's budget."""
        budget = self._signs[kind]
        if self._line.locked() or max(self._free_at, budget.next_at) > time.monotonic():
            return False
        self._frames.use()
        budget.use()
        return True

    def obey(self, words: str) -> None:
        """Hold every frame back, if the relay's words ask for a wait."""
        if asked := _RETRY_IN.search(words):
            until = time.monotonic() + min(int(asked[1]), _LONGEST_HOLD_SECONDS)
            self._held_until = max(self._held_until, until)

    @property
    def _free_at(self) -> float:
        return max(self._held_until, self._frames.next_at)
