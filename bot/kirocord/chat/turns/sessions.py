"""Gets a conversation its session from the pool, brought to what the conversation wants."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from typing import Protocol

from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.conversation.row import Row
from kirocord.chat.ports import Outlet, Reply
from kirocord.chat.turns.reconciler import Reconciler, SessionLostError
from kirocord.chat.turns.turn import Phase, Turn
from kirocord.chat.wording import turns as words
from kirocord.entities import Person, Place
from kirocord.workspace.base import Workspace
from kirocord_acp.catalog import Setting
from kirocord_acp.events import Event
from kirocord_acp.pool import Pool
from kirocord_acp.session import Session, SessionRef
from kirocord_acp.slot import Need


class StoppedError(Exception):
    """The turn was stopped before it had a prompt to send."""


class Owner(Protocol):
    """A turn's conversation. The turn reads its row, and asks it for every change."""

    place: Place
    row: Row
    outlet: Outlet
    on_event: Callable[[Event], None]

    def begin(self, turn: Turn, session: SessionRef, reconciler: Reconciler, /) -> Awaitable[bool]:
        """Mark the turn as started, unless the conversation wants something else by now."""

    def spend(self, authors: Sequence[Person], model: str, amount: float | None) -> None:
        """Charge credits."""


@asynccontextmanager
async def preparing(turn: Turn) -> AsyncIterator[None]:
    """Run a wait that a stop breaks off, until the turn enters another phase."""
    if turn.stop_cause:
        raise StoppedError
    try:
        # It never expires by itself.
        async with asyncio.timeout(None) as wait:
            turn.enter(Phase.PREPARING, lambda: wait.reschedule(0))
            try:
                yield
            finally:
                if turn.phase is Phase.PREPARING:
                    turn.enter(Phase.PREPARING)
    except TimeoutError:
        if not wait.expired():
            raise
        raise StoppedError from None


@dataclass(frozen=True)
class Sessions:
    """The pool, in a conversation's terms."""

    pool: Pool
    workspace: Workspace
    chooser: Chooser

    @asynccontextmanager
    async def lease(
        self, turn: Turn, owner: Owner, say: Callable[[Reply], None]
    ) -> AsyncIterator[Session]:
        """Hold a session that is ready for the turn's prompt, with the turn marked as started."""
        key, before = owner.place.key, owner.row.state
        reconciler = Reconciler(self.chooser, owner.place, before.accepted)
        say_waiting = cache(lambda: say(words.WAITING))
        folder = self.workspace.folder(key)
        need = Need(key, folder, before.session, say_waiting, owner.on_event)
        while True:
            async with preparing(turn):
                if await self.workspace.prepare(key):
                    self.pool.discard(key)
                    say(words.worktree_restored(self.workspace.branch(key)))
                async with self.pool.lease(need) as session:
                    try:
                        await self._set_up(turn, owner, session, reconciler)
                    except SessionLostError:
                        continue
                    if before.session not in (None, session.ref):
                        say(words.FRESH_SESSION)
                    for notice in reconciler.notices(session, before.missing):
                        say(notice)
                    yield session
                    return

    async def choose(self, place: Place, setting: Setting, choice_id: str) -> bool:
        """Ask an idle session to switch. Return false if there is none to ask."""
        if not (choice_id and (session := self.pool.hold(place.key))):
            return False
        try:
            await session.choose(setting, choice_id)
        finally:
            self.pool.release(place.key)
        return True

    def discard(self, place: Place) -> None:
        """Stop the conversation's process, once its turn has ended."""
        self.pool.discard(place.key)

    async def remove(self, place: Place) -> None:
        """Stop the conversation's process, and remove its worktree."""
        await asyncio.gather(*self.pool.discard(place.key), return_exceptions=True)
        await self.workspace.remove(place.key)

    async def close(self) -> None:
        """Stop every process."""
        await self.pool.close()

    async def _set_up(
        self, turn: Turn, owner: Owner, session: Session, reconciler: Reconciler
    ) -> None:
        # A switch on its way is waited for: abandoned, it could overtake the next turn's.
        turn.enter(Phase.SETTING_UP)
        while not turn.stop_cause:
            await reconciler.bring(session, owner.row.preferences.pins)
            if await owner.begin(turn, session.ref, reconciler):
                return
        raise StoppedError
