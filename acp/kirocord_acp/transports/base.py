"""What a session needs from its line to the agent."""

import asyncio
from pathlib import Path
from typing import Protocol

from kirocord_acp.errors import AgentError
from kirocord_acp.wire import Json


class Transport(Protocol):
    """A stream of JSON-RPC messages to one agent process."""

    host: str
    ending: asyncio.Event

    async def send(self, message: Json) -> None:
        """Raise `ConnectionError` if the agent is gone."""

    async def receive(self) -> Json | None:
        """Return None once there is no more."""

    async def close(self) -> None:
        """Return when the agent is gone. Safe to call again, and to cancel."""

    def cause_of_end(self) -> AgentError:
        """Ask after `close`."""


class Launcher(Protocol):
    """Starts agents."""

    async def launch(self, folder: Path, host: str) -> Transport:
        """The host is the one that holds the session to be continued, if any."""
