"""Measures how long an agent works, without the time that it waits for people."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    """Counts the seconds in which it is running, and not paused."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._is_running = False
        self._pauses = 0
        self._read_at = time.monotonic()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Count the time of a block."""
        self._catch_up()
        self._is_running = True
        try:
            yield
        finally:
            self._catch_up()
            self._is_running = False

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the time of a block out. Pauses may overlap."""
        self._catch_up()
        self._pauses += 1
        try:
            yield
        finally:
            self._catch_up()
            self._pauses -= 1

    def _catch_up(self) -> None:
        now = time.monotonic()
        if self._is_running and not self._pauses:
            self.seconds += now - self._read_at
        self._read_at = now
