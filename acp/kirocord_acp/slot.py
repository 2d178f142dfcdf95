"""One place in the pool, from the start of its process until that process is gone."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from kirocord_acp.errors import AgentError, ExitedError
from kirocord_acp.events import Event
from kirocord_acp.session import Session, SessionRef
from kirocord_acp.transports.base import Site

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Need:
    """The session that a conversation asks for. A spare has no key."""

    key: str
    agent: str
    site: Site
    earlier: SessionRef | None = None
    # Any worktree will do, as the conversation has none yet.
    takes_spare: bool = False
    is_first: bool = False
    on_wait: Callable[[], None] = lambda: None
    on_no_host: Callable[[], None] = lambda: None
    on_event: Callable[[Event], None] = lambda _event: None


class Slot:
    """One agent process in the pool. Whoever waits for it may give up without harm."""

    def __init__(self, need: Need, start: Callable[["Slot"], Awaitable[Session]]) -> None:
        self.need = need
        self.session: Session | None = None
        self.failure: AgentError | None = None
        self.is_leased = False
        # It was started before anybody asked, and nobody has leased it yet.
        self.is_ahead = True
        self.is_unwanted = False
        self.asked_at = self.idle_since = time.monotonic()
        self._is_stopping = False
        self._settled = asyncio.Event()
        self.life = asyncio.create_task(self._live(start))
        self.life.add_done_callback(lambda _: self._settled.set())

    @property
    def is_spare(self) -> bool:
        return not self.need.key

    @property
    def is_usable(self) -> bool:
        is_dead = self.session is not None and not self.session.is_alive
        return not (self._is_stopping or self.is_unwanted or is_dead)

    @property
    def is_busy(self) -> bool:
        """Whether it is leased, or its agent has begun a turn that is about to be followed."""
        return self.is_leased or bool(
            self.session and self.session.is_in_a_turn and not self.is_ahead
        )

    @property
    def is_idle(self) -> bool:
        return self.is_usable and not self.is_busy

    def is_warmed_for(self, need: Need) -> bool:
        """Whether it was started ahead for just this. A load that failed may work by now."""
        mine = self.need
        earlier = need.earlier
        is_same = (mine.key, mine.agent, mine.site) == (need.key, need.agent, need.site)
        has_failed = self.session and earlier and earlier.id and self.session.ref != earlier
        return self.is_ahead and is_same and mine.earlier == earlier and not has_failed

    async def ready(self) -> Session:
        """Wait for the session, or raise why there is none."""
        await self._settled.wait()
        if self.session is None:
            raise self.failure or ExitedError("the agent was stopped while it started")
        return self.session

    def pass_on(self, event: Event) -> None:
        """Give an event from between turns to whoever has the slot by now."""
        self.need.on_event(event)

    def stop(self) -> None:
        """Stop the process, or its start. `life` ends when it is gone."""
        self.is_unwanted = True
        if not self._is_stopping:
            self._is_stopping = True
            self.life.cancel()

    async def _live(self, start: Callable[["Slot"], Awaitable[Session]]) -> None:
        try:
            self.session = await start(self)
            self._settled.set()
            await self.session.wait_for_end()
        except AgentError as error:
            self.failure = error
        except Exception:
            _log.exception("An agent's start failed unexpectedly")
        finally:
            self._is_stopping = True
            if self.session:
                await self.session.close()
