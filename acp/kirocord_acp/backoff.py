"""The one back-off: how long to wait after each failure in a row."""


class Backoff:
    """Gives pauses that double, up to a longest one."""

    def __init__(self, first_seconds: float, longest_seconds: float) -> None:
        self.failures = 0
        self._first_seconds = first_seconds
        self._longest_seconds = longest_seconds
        self._seconds = first_seconds

    def next_pause(self) -> float:
        """Count a failure, and return the seconds to wait after it."""
        pause = self._seconds
        self.failures += 1
        self._seconds = min(2 * pause, self._longest_seconds)
        return pause

    def reset(self) -> None:
        """Start again from the first pause, after a success."""
        self.failures = 0
        self._seconds = self._first_seconds
