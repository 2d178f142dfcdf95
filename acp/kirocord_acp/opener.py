"""Starts an agent and opens a session on it, or leaves nothing running."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kirocord_acp.catalog import Catalog
from kirocord_acp.errors import AgentError, LoadError
from kirocord_acp.events import Event
from kirocord_acp.session import Session, SessionRef, Timeouts
from kirocord_acp.transports.base import Launcher

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Opener:
    """The caller tells a fresh session from a continued one by its `ref`."""

    launcher: Launcher
    timeouts: Timeouts
    on_catalog: Callable[[Catalog], None] = lambda _catalog: None
    on_failure: Callable[[AgentError], None] = lambda _error: None

    async def open(
        self,
        folder: Path,
        earlier: SessionRef | None = None,
        on_event: Callable[[Event], None] = lambda _event: None,
    ) -> Session:
        transport = await self.launcher.launch(folder, earlier.host if earlier else "")
        session = Session(transport, self.timeouts, self.on_catalog, on_event)
        try:
            await session.open(folder, earlier)
        except BaseException as error:
            await _close_whatever_comes(session)
            if not isinstance(error, LoadError):
                raise
            # In a new process, as the old one may be stuck in the load.
            _log.warning("An earlier session could not be loaded: %s", error)
            return await self.open(folder, None, on_event)
        return session


async def _close_whatever_comes(session: Session) -> None:
    """A slot is free only when its process is gone, so a cancel has to wait."""
    try:
        await session.close()
    except asyncio.CancelledError:
        await session.close()
        raise
