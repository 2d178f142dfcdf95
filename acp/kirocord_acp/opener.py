"""Starts an agent and opens a session on it, or leaves nothing running."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass

from kirocord_acp.catalog import Catalog
from kirocord_acp.errors import AgentError, LoadError, advised
from kirocord_acp.events import Event
from kirocord_acp.session import Session, SessionConfig, SessionRef
from kirocord_acp.transports.base import Launcher, Site, close_whatever_comes

_log = logging.getLogger(__name__)

_LOAD_PAUSES = (1, 2)


@dataclass(frozen=True)
class Opener:
    """Opens one agent's sessions, and is told what they offer or why they didn't start."""

    launcher: Launcher
    session_config: SessionConfig
    on_catalog: Callable[[Catalog], None] = lambda _catalog: None
    on_failure: Callable[[AgentError], None] = lambda _error: None
    # Whether the agent is known to list models.
    expects_models: Callable[[], bool] = lambda: False

    async def open(
        self,
        site: Site,
        earlier: SessionRef | None = None,
        on_event: Callable[[Event], None] = lambda _event: None,
    ) -> Session:
        """Continue the earlier session if that works, else start another. Its `ref` tells which."""
        pauses = list(_LOAD_PAUSES)
        while True:
            # Each try has a new process, as the last may be stuck in its load.
            host = earlier.host if earlier else ""
            launch = await self.launcher.launch(site, host)
            session = Session(launch, self.session_config, self.on_catalog, on_event)
            try:
                with advised(launch.advice):
                    await session.open(earlier)
            except BaseException as error:
                await close_whatever_comes(session.close)
                if not isinstance(error, LoadError):
                    raise
                _log.warning("An earlier session could not be loaded: %s", error)
                if error.may_pass and pauses:
                    await asyncio.sleep(pauses.pop(0))
                elif earlier:
                    # On the same host, which has the conversation's files.
                    earlier = SessionRef("", earlier.host)
            else:
                return session
