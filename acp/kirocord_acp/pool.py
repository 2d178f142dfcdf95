"""A bounded set of agent processes: one for each conversation, and spares for new ones."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from kirocord_acp.errors import HostsFullError, SignedOutError
from kirocord_acp.opener import Opener
from kirocord_acp.session import Session
from kirocord_acp.slot import Need, Slot

_LONGEST_BACKOFF_SECONDS = 300
# People who have just signed the agent in shouldn't sit out the whole back-off.
_LONGEST_WAIT_SECONDS = 2
_FULL_HOST_SECONDS = 1
# Starting the next spare at once would slow the first answer of the one just taken.
_SPARE_DELAY_SECONDS = 0.1


@dataclass(frozen=True)
class Limits:
    """Spares count towards `max_sessions`."""

    max_sessions: int
    spares: int
    idle_seconds: float


@dataclass(eq=False)
class _Waiter:
    need: Need
    served: asyncio.Event = field(default_factory=asyncio.Event)
    slot: Slot | None = None


class Pool:
    """Every change ends in `_settle`, which never waits, so there is no lock."""

    def __init__(self, opener: Opener, limits: Limits, spare_folder: Path) -> None:
        self.limits = limits
        self._opener, self._spare_need = opener, Need("", spare_folder)
        self._slots: set[Slot] = set()
        self._by_key: dict[str, Slot] = {}
        self._waiters: list[_Waiter] = []
        self._is_running = False
        self._has_opened_one = False
        self._failures = 0
        self._backoff_until = 0.0
        self._timer: asyncio.TimerHandle | None = None

    @property
    def size(self) -> int:
        return len(self._slots)

    @property
    def leased(self) -> int:
        return sum(slot.is_leased for slot in self._slots)

    def start(self) -> None:
        """Start the spares. With none wanted, one session is opened just to learn the catalog."""
        self._is_running = True
        self._settle()

    def live(self, key: str) -> Session | None:
        slot = self._by_key.get(key)
        return slot.session if slot and slot.is_usable else None

    def hold(self, key: str) -> Session | None:
        """Lease the conversation's session if it is live. Give it back with `release`."""
        if session := self.live(key):
            self._by_key[key].is_leased = True
        return session

    def release(self, key: str) -> None:
        if slot := self._by_key.get(key):
            self._release(slot)

    @asynccontextmanager
    async def lease(self, need: Need) -> AsyncIterator[Session]:
        waiter = _Waiter(need)
        if (own := self._by_key.get(need.key)) and own.is_usable:
            self._grant(waiter, own)
        else:
            self._waiters.append(waiter)
            self._settle()
        try:
            await waiter.served.wait()
            assert waiter.slot
            yield await waiter.slot.ready()
        except SignedOutError:
            # These processes have read the missing credentials, and may not look again.
            for slot in self._slots:
                if slot is waiter.slot or slot.is_spare:
                    slot.is_unwanted = True
            raise
        finally:
            if waiter.slot:
                self._release(waiter.slot)
            else:
                self._waiters.remove(waiter)
                self._settle()

    def discard(self, key: str) -> Collection[asyncio.Task[None]]:
        """Stop the conversation's process when its lease ends. Return what to wait for."""
        own = [slot for slot in self._slots if slot.need.key == key]
        for slot in own:
            slot.is_unwanted = True
        self._settle()
        return [slot.life for slot in own]

    async def close(self) -> None:
        self._is_running = False
        for slot in self._slots:
            slot.stop()
        self._settle()
        await asyncio.gather(*(slot.life for slot in self._slots), return_exceptions=True)

    def _settle(self) -> None:
        if self._timer:
            self._timer.cancel()
        if not self._is_running:
            return
        self._stop_the_unneeded()
        while self._waiters and (slot := self._slot_for(self._waiters[0].need)):
            self._grant(self._waiters.pop(0), slot)
        self._make_room()
        self._start_spares()
        now = time.monotonic()
        due = [self._expiry(slot) for slot in self._evictable() if not slot.is_spare]
        if due := [moment for moment in (*due, self._backoff_until) if moment > now]:
            self._timer = asyncio.get_running_loop().call_later(min(due) - now, self._settle)

    def _stop_the_unneeded(self) -> None:
        now = time.monotonic()
        for slot in self._slots:
            has_expired = not slot.is_spare and self._expiry(slot) <= now
            if not slot.is_leased and (slot.is_unwanted or has_expired):
                slot.stop()
        for slot in self._spares()[self._spares_wanted :]:
            slot.stop()

    def _slot_for(self, need: Need) -> Slot | None:
        fits_spare = need.earlier is None and need.folder == self._spare_need.folder
        if fits_spare and (spares := self._spares()):
            return spares[0]
        return self._add(need) if self.size < self.limits.max_sessions else None

    def _make_room(self) -> None:
        leaving = sum(not (slot.is_usable or slot.is_leased) for slot in self._slots)
        unserved = self._waiters[leaving:]
        victims = self._evictable()[: len(unserved)]
        for slot in victims:
            slot.stop()
        for waiter in unserved[len(victims) :]:
            waiter.need.on_wait()

    def _start_spares(self) -> None:
        if not self._waiters and time.monotonic() >= self._backoff_until:
            free = self.limits.max_sessions - self.size
            for _ in range(min(free, self._spares_wanted - len(self._spares()))):
                self._add(self._spare_need)

    @property
    def _spares_wanted(self) -> int:
        return self.limits.spares or int(not (self._has_opened_one or self.leased))

    def _spares(self) -> list[Slot]:
        return [slot for slot in self._evictable() if slot.is_spare]

    def _evictable(self) -> list[Slot]:
        idle = (slot for slot in self._slots if slot.is_usable and not slot.is_leased)
        return sorted(idle, key=lambda slot: (not slot.is_spare, slot.idle_since))

    def _expiry(self, slot: Slot) -> float:
        return slot.idle_since + self.limits.idle_seconds

    def _grant(self, waiter: _Waiter, slot: Slot) -> None:
        slot.need, slot.is_leased = waiter.need, True
        self._by_key[waiter.need.key] = waiter.slot = slot
        waiter.served.set()

    def _release(self, slot: Slot) -> None:
        slot.is_leased, slot.idle_since = False, time.monotonic()
        # The need's callback would keep a finished turn in memory.
        slot.need = replace(slot.need, on_wait=lambda: None)
        self._settle()

    def _add(self, need: Need) -> Slot:
        slot = Slot(need, self._open)
        self._slots.add(slot)
        slot.life.add_done_callback(lambda _: self._remove(slot))
        return slot

    def _remove(self, slot: Slot) -> None:
        self._slots.remove(slot)
        if self._by_key.get(slot.need.key) is slot:
            del self._by_key[slot.need.key]
        if slot.failure or (slot.is_spare and not slot.is_unwanted):
            self._failures += 1
            pause = min(2 ** (self._failures - 1), _LONGEST_BACKOFF_SECONDS)
            self._backoff_until = time.monotonic() + pause
        if slot.failure:
            self._opener.on_failure(slot.failure)
        self._settle()

    async def _open(self, slot: Slot) -> Session:
        await self._wait_to_start(slot)
        while True:
            try:
                session = await self._opener.open(
                    slot.need.folder,
                    slot.need.earlier,
                    slot.pass_on,
                )
                break
            except HostsFullError as error:
                if not slot.is_leased:
                    raise
                self._make_room_on(error.hosts, slot.need)
                await asyncio.sleep(_FULL_HOST_SECONDS)
        self._has_opened_one = True
        # A spare that starts well and then dies is no reason to start the next one sooner.
        if not slot.is_spare:
            self._failures, self._backoff_until = 0, 0
        asyncio.get_running_loop().call_soon(self._settle)
        return session

    async def _wait_to_start(self, slot: Slot) -> None:
        # Kiro won't load a session while the process that had it still runs.
        key = slot.need.key
        if before := [s.life for s in self._slots if key and s.need.key == key and s is not slot]:
            await asyncio.wait(before)
        if slot.is_spare and self._has_opened_one:
            await asyncio.sleep(_SPARE_DELAY_SECONDS)
        await asyncio.sleep(min(self._backoff_until - time.monotonic(), _LONGEST_WAIT_SECONDS))

    def _make_room_on(self, hosts: Collection[str], need: Need) -> None:
        there = (s for s in self._evictable() if s.session and s.session.ref.host in hosts)
        if victim := next(there, None):
            victim.stop()
            # Or a new spare would take the place that was just freed.
            self._backoff_until = time.monotonic() + 2 * _FULL_HOST_SECONDS
        else:
            need.on_wait()
