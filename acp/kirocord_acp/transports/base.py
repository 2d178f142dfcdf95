"""What a session needs from its line to the agent."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from kirocord_acp.errors import AgentError
from kirocord_acp.wire import Json

DEFAULT_PROJECT = "default"

_TRIAL = "trial "


@dataclass(frozen=True)
class Site:
    """Where an agent works: a project, and the name of a worktree in case it has those.

    With no name, it is the project's own folder.
    """

    project: str = DEFAULT_PROJECT
    worktree: str = ""

    @classmethod
    def trial(cls, project: str) -> "Site":
        """A site for one look at an agent. No conversation takes it, so it needs no set-up."""
        return cls(project, _TRIAL + uuid.uuid4().hex)

    @property
    def is_trial(self) -> bool:
        return self.worktree.startswith(_TRIAL)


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


@dataclass(frozen=True)
class Launch:
    """A started agent. Its site has no worktree if its folder is shared."""

    transport: Transport
    site: Site
    folder: str
    # What to add to an error if it fails to start or to sign in.
    advice: str = ""


class Launcher(Protocol):
    """Starts one agent's processes."""

    async def launch(self, site: Site, host: str) -> Launch:
        """Start one, if possible on the host that holds the session to be continued."""


async def close_whatever_comes(close: Callable[[], Awaitable[None]]) -> None:
    """Close even if cancelled meanwhile: a place is free only when its process is gone."""
    try:
        await close()
    except asyncio.CancelledError:
        await close()
        raise
