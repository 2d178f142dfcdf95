"""A bounded set of agent processes: one for each conversation, and spares for new ones."""

import asyncio
import math
import time
import uuid
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from kirocord_acp.backoff import Backoff
from kirocord_acp.errors import HostsFullError, SignedOutError, UnreachableError
from kirocord_acp.opener import Opener
from kirocord_acp.session import Session
from kirocord_acp.slot import Need, Slot
from kirocord_acp.transports.base import DEFAULT_PROJECT, Site

_LONGEST_BACKOFF_SECONDS = 300
# People who have just signed the agent in shouldn't sit out the whole back-off.
_LONGEST_WAIT_SECONDS = 2
_HOST_RETRY_SECONDS = 1
_NO_HOST_SECONDS = 600
# Starting the next spare at once would slow the first answer of the one just taken.
_SPARE_DELAY_SECONDS = 0.2
_LATE_CATALOG_SECONDS = 3


@dataclass(frozen=True)
class Limits:
    """How many processes run, spares included, and how long an idle one stays."""

    max_sessions: int
    spares: int
    idle_seconds: float


class _AgentAndProject(NamedTuple):
    """What a process must have been started for, to serve a need."""

    agent: str
    project: str

    @classmethod
    def of(cls, need: Need) -> "_AgentAndProject":
        return cls(need.agent, need.site.project)


@dataclass
class _Starts:
    """How one agent's starts have gone."""

    has_opened: bool = False
    backoff: Backoff = field(default_factory=lambda: Backoff(1, _LONGEST_BACKOFF_SECONDS))
    not_before: float = 0
    no_host_since: float = math.inf

    def back_off(self) -> None:
        """Put the next start off, for longer each time."""
        self.not_before = time.monotonic() + self.backoff.next_pause()


@dataclass(eq=False)
class _Waiter:
    """A lease that waits for a slot."""

    need: Need
    served: asyncio.Event = field(default_factory=asyncio.Event)
    asked_at: float = field(default_factory=time.monotonic)
    slot: Slot | None = None


class Pool:
    """Leases sessions of any agent. Every change ends in `_settle`, which never waits."""

    def __init__(self, openers: Mapping[str, Opener], limits: Limits) -> None:
        self.limits = limits
        self._openers = openers
        self._starts = {agent: _Starts() for agent in openers}
        # Spares are for whatever the latest new conversation wanted.
        self._spare_kind = _AgentAndProject(next(iter(openers)), DEFAULT_PROJECT)
        self._slots: set[Slot] = set()
        self._by_key: dict[str, Slot] = {}
        self._waiters: list[_Waiter] = []
        self._is_running = False
        self._timer: asyncio.TimerHandle | None = None

    @property
    def size(self) -> int:
        return len(self._slots)

    @property
    def leased(self) -> int:
        return sum(slot.is_leased for slot in self._slots)

    def start(self) -> None:
        """Start the spares, and one session of each agent to learn its catalog."""
        self._is_running = True
        self._settle()

    def live(self, key: str, agent: str, project: str) -> Session | None:
        """The conversation's session, if a process of that agent runs for it in that project."""
        slot = self._by_key.get(key)
        fits = slot and slot.is_usable and _AgentAndProject.of(slot.need) == (agent, project)
        return slot.session if slot and fits else None

    def any_of(self, agent: str) -> Session | None:
        """A live session of an agent, if possible an idle one, to ask about its account."""
        fitting = (s for s in self._slots if s.need.agent == agent and s.is_usable and s.session)
        slot = min(fitting, key=lambda each: each.is_busy, default=None)
        return slot.session if slot else None

    def hold(self, key: str, agent: str, project: str) -> Session | None:
        """Lease the conversation's session if it is live. Give it back with `release`."""
        if session := self.live(key, agent, project):
            self._by_key[key].is_leased = True
        return session

    def release(self, key: str) -> None:
        """Give back what `hold` leased."""
        if slot := self._by_key.get(key):
            self._release(slot)

    @asynccontextmanager
    async def lease(self, need: Need) -> AsyncIterator[Session]:
        """Hold a session that fits the need, waiting in line for a slot if need be."""
        waiter = _Waiter(need)
        warmed = (s for s in self._slots if s.is_warmed_for(need))
        own = next(warmed, self._by_key.get(need.key))
        if own and own.is_usable and _AgentAndProject.of(own.need) == _AgentAndProject.of(need):
            self._grant(waiter, own)
        else:
            self._spare_kind = _AgentAndProject.of(need) if need.is_first else self._spare_kind
            self._waiters.append(waiter)
            self.discard(need.key)
        try:
            await waiter.served.wait()
            assert waiter.slot
            yield await waiter.slot.ready()
        except SignedOutError:
            # Its processes have read the missing or stale credentials, and may not look again.
            for slot in self._slots:
                if slot.need.agent == need.agent:
                    slot.is_unwanted = True
            raise
        finally:
            if waiter.slot:
                self._release(waiter.slot)
            else:
                self._waiters.remove(waiter)
                self._settle()

    def warm(self, need: Need) -> None:
        """Start a stopped conversation's process ahead of its lease, on a spare's terms."""
        has_room = self._is_running and self.size < self.limits.max_sessions
        is_stopped = all(slot.need.key != need.key for slot in self._slots)
        is_backing_off = time.monotonic() < self._starts[need.agent].not_before
        if has_room and is_stopped and not (need.takes_spare or is_backing_off):
            self._add(need)

    def discard(self, key: str) -> Collection[asyncio.Task[None]]:
        """Stop the conversation's process when its lease ends. Return what to wait for."""
        own = [slot for slot in self._slots if slot.need.key == key]
        for slot in own:
            slot.is_unwanted = True
        self._settle()
        return [slot.life for slot in own]

    async def close(self) -> None:
        """Stop every process."""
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
        now = time.monotonic()
        for slot in self._slots:
            has_expired = not slot.is_spare and self._expiry(slot) <= now
            if (slot.is_unwanted and not slot.is_leased) or (has_expired and not slot.is_busy):
                slot.stop()
        while self._waiters and (found := self._slot_for(self._waiters[0].need)):
            self._grant(self._waiters.pop(0), found)
        if self._waiters:
            self._make_room()
        else:
            self._keep_spares(now)
        due = [self._expiry(slot) for slot in self._slots if slot.is_idle and not slot.is_spare]
        due += [each.not_before for each in self._starts.values()]
        if due := [moment for moment in due if moment > now]:
            self._timer = asyncio.get_running_loop().call_later(min(due) - now, self._settle)

    def _slot_for(self, need: Need) -> Slot | None:
        spares = self._spares() if need.takes_spare else []
        for spare in spares:
            fits = _AgentAndProject.of(spare.need) == _AgentAndProject.of(need)
            if fits and not (spare.need.site.is_trial or self._lacks_catalog(spare)):
                return spare
        if self.size < self.limits.max_sessions:
            return self._add(need)
        return None

    def _make_room(self) -> None:
        leaving = sum(not (slot.is_usable or slot.is_leased) for slot in self._slots)
        unserved = self._waiters[leaving:]
        victims = self._evictable()[: len(unserved)]
        for slot in victims:
            slot.stop()
        for waiter in unserved[len(victims) :]:
            waiter.need.on_wait()

    def _keep_spares(self, now: float) -> None:
        room = self.limits.max_sessions - sum(not slot.is_spare for slot in self._slots)
        lacking = self._spares_wanted()[:room]
        for slot in self._spares():
            if (kind := _AgentAndProject.of(slot.need)) in lacking:
                lacking.remove(kind)
            else:
                slot.stop()
        due = [kind for kind in lacking if now >= self._starts[kind.agent].not_before]
        for kind in due[: self.limits.max_sessions - self.size]:
            site = Site(kind.project, uuid.uuid4().hex)
            if kind != self._spare_kind:
                # It only learns a catalog.
                site = Site.trial(kind.project)
            self._add(Need("", kind.agent, site))

    def _spares_wanted(self) -> list[_AgentAndProject]:
        """By rank: a first look at each agent, the spares, and more tries at those that failed."""
        in_use = {slot.need.agent for slot in self._slots if not slot.is_spare}
        spares = [self._spare_kind] * self.limits.spares
        first_looks: list[_AgentAndProject] = []
        retries: list[_AgentAndProject] = []
        for agent, starts in self._starts.items():
            if not (starts.has_opened or agent in in_use):
                kind = _AgentAndProject(agent, DEFAULT_PROJECT)
                if spares and agent == self._spare_kind.agent:
                    # One of the spares will do.
                    kind = spares.pop()
                if starts.backoff.failures:
                    retries.append(kind)
                else:
                    first_looks.append(kind)
        return [*first_looks, *spares, *retries]

    def _spares(self) -> list[Slot]:
        idle = (slot for slot in self._slots if slot.is_spare and slot.is_idle)
        return sorted(idle, key=lambda slot: slot.idle_since)

    def _evictable(self) -> list[Slot]:
        idle = (slot for slot in self._slots if slot.is_idle)
        return sorted(
            idle, key=lambda slot: (not slot.is_ahead, not slot.is_spare, slot.idle_since)
        )

    def _expiry(self, slot: Slot) -> float:
        return slot.idle_since + self.limits.idle_seconds

    def _grant(self, waiter: _Waiter, slot: Slot) -> None:
        slot.need = replace(waiter.need, site=slot.need.site)
        slot.is_leased = True
        slot.is_ahead = False
        slot.asked_at = waiter.asked_at
        self._by_key[waiter.need.key] = waiter.slot = slot
        waiter.served.set()

    def _release(self, slot: Slot) -> None:
        slot.is_leased = False
        slot.idle_since = time.monotonic()
        # Those callbacks would keep a finished turn in memory.
        slot.need = replace(slot.need, on_wait=lambda: None, on_no_host=lambda: None)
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
            self._starts[slot.need.agent].back_off()
        if slot.failure:
            self._openers[slot.need.agent].on_failure(slot.failure)
        self._settle()

    async def _open(self, slot: Slot) -> Session:
        starts = self._starts[slot.need.agent]
        await self._wait_to_start(slot, starts)
        session = await self._open_when_there_is_a_host(slot, starts)
        starts.has_opened = True
        starts.no_host_since = math.inf
        # A spare that starts well and then dies is no reason to start the next one sooner.
        if not slot.is_spare:
            starts.backoff.reset()
            starts.not_before = 0
        loop = asyncio.get_running_loop()
        loop.call_soon(self._settle)
        if not session.has_models:
            loop.call_later(_LATE_CATALOG_SECONDS, self._replace_if_it_lacks_catalog, slot)
        return session

    def _lacks_catalog(self, slot: Slot) -> bool:
        """Whether its session has come without the models that its agent usually lists."""
        if not slot.session or slot.session.has_models:
            return False
        return self._openers[slot.need.agent].expects_models()

    def _replace_if_it_lacks_catalog(self, slot: Slot) -> None:
        if slot.is_spare and slot.is_idle and self._lacks_catalog(slot):
            self._starts[slot.need.agent].back_off()
            slot.stop()

    async def _wait_to_start(self, slot: Slot, starts: _Starts) -> None:
        # Kiro won't load a session while the process that had it still runs.
        key = slot.need.key
        if before := [s.life for s in self._slots if key and s.need.key == key and s is not slot]:
            await asyncio.wait(before)
        if slot.is_spare and starts.has_opened:
            await asyncio.sleep(_SPARE_DELAY_SECONDS)
        await asyncio.sleep(min(starts.not_before - time.monotonic(), _LONGEST_WAIT_SECONDS))

    async def _open_when_there_is_a_host(self, slot: Slot, starts: _Starts) -> Session:
        """Wait for a host that is full or away, as long as somebody waits for the slot."""
        opener = self._openers[slot.need.agent]
        moves_at = math.inf
        is_moving = False
        while True:
            earlier = None if is_moving else slot.need.earlier
            is_moving = False
            try:
                return await opener.open(slot.need.site, earlier, slot.pass_on)
            except HostsFullError as error:
                if not slot.is_leased:
                    raise
                self._make_room_on(error.hosts, slot.need)
            except UnreachableError as error:
                now = time.monotonic()
                retry_seconds = error.retry_seconds
                starts.no_host_since = min(starts.no_host_since, now)
                waited = now - max(starts.no_host_since, slot.asked_at)
                if not slot.is_leased or (waited >= _NO_HOST_SECONDS and retry_seconds == math.inf):
                    raise
                # The wait for its own host runs out only while another is in reach.
                if retry_seconds == math.inf:
                    moves_at = math.inf
                else:
                    moves_at = min(moves_at, now + retry_seconds)
                if is_moving := now >= moves_at:
                    continue
                slot.need.on_no_host()
            await asyncio.sleep(_HOST_RETRY_SECONDS)

    def _make_room_on(self, hosts: Collection[str], need: Need) -> None:
        there = (s for s in self._evictable() if s.session and s.session.ref.host in hosts)
        if victim := next(there, None):
            victim.stop()
            # Or a new spare would take the place that was just freed.
            self._starts[need.agent].not_before = time.monotonic() + 2 * _HOST_RETRY_SECONDS
        else:
            need.on_wait()
