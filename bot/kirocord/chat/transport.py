"""The life of a chat transport, as `kirocord run` drives it."""

from typing import Protocol


class Transport(Protocol):
    """A fault that the operator must fix is a `SetupError`."""

    @property
    def is_connected(self) -> bool: ...

    async def run(self) -> None:
        """Connect, and take messages until cancelled. Posting works until `close`."""

    async def close(self) -> None:
        """Give the last posts a moment, and disconnect."""
