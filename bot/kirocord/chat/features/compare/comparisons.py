"""Runs one prompt in several forks, keeps their summary up to date, and has one of them win."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from kirocord.chat.choices.chooser import Switch
from kirocord.chat.conversation.conversation import Conversation
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.features import wording as command_words
from kirocord.chat.features.compare import wording as words
from kirocord.chat.features.compare.forks import ForkPoint, Forks
from kirocord.chat.features.compare.summary import SummaryReader
from kirocord.chat.outcomes import CannotError, Kept
from kirocord.chat.ports import NoThreadError, Reply
from kirocord.concurrency import Lanes, Tasks
from kirocord.entities import Message, Place
from kirocord.store.comparisons import Candidate, Comparison, Stage
from kirocord.store.database import Statement, StoreError
from kirocord.store.state import Preferences
from kirocord.store.store import Store
from kirocord.workspace.base import WorkspaceError

_DAY = 24 * 3600
_EXPIRY_SECONDS = 3600
_CANCELLED = "cancelled"


class Comparisons:
    """Each stage is stored before its work and is safe to repeat, so a start just carries on.

    All that changes one comparison runs in its lane.
    """

    def __init__(self, registry: Registry, store: Store, forks: Forks, rows: SummaryReader) -> None:
        self._registry = registry
        self._store = store
        self._stored = store.comparisons
        self._forks = forks
        self._summary_reader = rows
        self._tasks = Tasks(StoreError, CannotError, WorkspaceError)
        self._lanes = Lanes(self._tasks)
        # Those whose summary is not final yet, or not delivered.
        self._live: dict[str, Comparison] = {}
        # A hash of each summary as it was last shown.
        self._shown: dict[str, int] = {}
        self._started_at = time.time()
        self._due: set[str] = set()
        self._cancelled: set[str] = set()
        self._one_settled = asyncio.Event()
        self._is_closed = False

    def follow(self, news: asyncio.Queue[Place]) -> None:
        """Bring a summary up to date whenever there is news of one of its forks."""

        async def follow() -> None:
            while True:
                wants = self._store.conversations.preferences(await news.get())
                if wants and wants.comparison:
                    self._refresh_soon(wants.comparison)

        self._tasks.spawn(follow())

    async def recover(self, transport: str) -> None:
        """Go on with what the last run left."""
        for it in await self._stored.unfinished(transport):
            self._live[it.id] = it
            if it.stage is Stage.OPENING:
                self._lanes.run(it.id, partial(self._open, it))
            elif it.stage is Stage.DECIDED:
                self._lanes.run(it.id, partial(self._stop_the_others, it.id))
        self._tasks.spawn(self._expire(transport))

    async def refresh_all(self) -> None:
        """Bring the summaries of the last run up to date. Call this once their forks are awake."""
        for it in list(self._live.values()):
            await asyncio.gather(*map(self._registry.settled, it.forks), return_exceptions=True)
            self._refresh_soon(it.id)

    async def start(
        self, parent: Conversation, request: Message, switches: Sequence[Switch]
    ) -> None:
        """Store a comparison, and have its forks opened. This is an errand of its thread."""
        pins = parent.row.preferences.pins
        candidates = tuple(Candidate(each.label, {**pins, **each.pins}) for each in switches)
        source = await self._forks.source(parent, [each.pins for each in candidates], request.text)
        if not source.is_in_a_repository:
            raise CannotError(
                "each model needs a worktree of its own, and this folder is in no git repository"
            )
        at = source.location
        it = Comparison(
            secrets.token_hex(8),
            parent.place,
            at.site.project,
            time.time(),
            candidates,
            at,
            is_in_a_repository=True,
            request=request,
            snapshot=source.snapshot,
        )
        await self._stored.write(it)
        if not self._is_closed:
            self._live[it.id] = it
            self._lanes.run(it.id, partial(self._open, it))

    def forks_at_work(self, place: Place) -> list[Place]:
        """The forks of the comparisons that are under way in a thread."""
        return [fork for it in self._under_way(place) for fork in it.forks]

    def is_under_way(self, place: Place) -> bool:
        """Whether a thread has a comparison that `cancel` would stop."""
        return bool(self._under_way(place))

    async def cancel(self, place: Place) -> bool:
        """Stop all forks of a thread's comparisons. Return whether there was anything to stop."""
        opening = {it.id for it in self._under_way(place) if it.stage is Stage.OPENING}
        self._cancelled |= opening
        stops = [self._registry.wake(e).cancel(drop_queue=True) for e in self.forks_at_work(place)]
        stopped = await asyncio.gather(*stops)
        return bool(opening) or any(each.had_turn or each.dropped for each in stopped)

    async def fork_named(self, place: Place, label: str) -> Place:
        """The fork of a thread's last comparison whose model has this label."""
        it = await self._stored.last_in(place)
        for candidate in it.candidates if it else ():
            if candidate.conversation and candidate.label == label:
                return place.within(candidate.conversation)
        raise CannotError("this thread's last comparison has no such model")

    def withdraw(self, message_id: str) -> None:
        """Open no more forks for a request that was deleted."""
        for it in self._live.values():
            if it.request and it.request.id == message_id:
                self._cancelled.add(it.id)

    async def keep(
        self, comparison_id: str, fork: Place, by: str, keep: Callable[..., Awaitable[Kept]]
    ) -> Kept:
        """Make a fork the winner. `keep` brings it home, in one write with further statements."""

        async def decide() -> Kept:
            if not (it := await self._get(comparison_id)):
                return await keep()
            if it.winner not in ("", fork.conversation):
                raise CannotError(
                    "another model was kept, and a comparison has one winner. Undo that keep first"
                )
            if it.winner or it.stage is Stage.CLOSED:
                return await keep()
            decided = replace(it, stage=Stage.DECIDED, kept_by=by)
            kept = await keep(self._stored.saving(decided))
            self._live[it.id] = decided
            self._lanes.run(it.id, partial(self._stop_the_others, it.id))
            return kept

        return await asyncio.shield(self._lanes.run(comparison_id, decide))

    async def until_settled(self, place: Place) -> None:
        """Wait until each of a thread's comparisons has its summary as it stays."""
        while any(it.place == place for it in self._live.values()):
            await self._one_settled.wait()

    async def close(self) -> None:
        """Break off, for a shutdown. The next start carries on."""
        self._is_closed = True
        await self._tasks.close()

    def _under_way(self, place: Place) -> list[Comparison]:
        stages = Stage.OPENING, Stage.RUNNING
        return [it for it in self._live.values() if it.place == place and it.stage in stages]

    async def _get(self, comparison_id: str) -> Comparison | None:
        stored = await self._stored.get(comparison_id)
        if live := self._live.get(comparison_id):
            # An `undo` or a `redo` changes the winner in the store alone.
            return replace(live, winner=stored.winner) if stored else live
        return stored

    async def _save(self, it: Comparison) -> Comparison:
        self._live[it.id] = it
        await self._stored.record(it)
        return it

    async def _open(self, it: Comparison) -> None:
        for number, candidate in enumerate(it.candidates):
            if not (candidate.conversation or candidate.problem):
                it = self._live[it.id] = it.with_candidate(number, await self._enter(it, number))
        if it.id in self._cancelled:
            await self.cancel(it.place)
            self._cancelled.remove(it.id)
        await self._save(replace(it, request=None, stage=Stage.RUNNING))
        await self._refresh(it.id)

    async def _enter(self, it: Comparison, number: int) -> Candidate:
        """Open one model's fork, in one write with the comparison's note of it."""
        candidate = it.candidates[number]

        def noting(fork: Place) -> Statement:
            opened = replace(candidate, conversation=fork.conversation)
            return self._stored.saving(it.with_candidate(number, opened))

        if it.id in self._cancelled or not it.request:
            return replace(candidate, problem=_CANCELLED)
        source = ForkPoint(it.place, it.location, it.is_in_a_repository, it.snapshot)
        wants = Preferences(candidate.pins, comparison=it.id)
        try:
            fork = await self._forks.open(source, wants, candidate.label, it.request, noting)
        except (NoThreadError, StoreError) as error:
            return replace(candidate, problem=str(error))
        return replace(candidate, conversation=fork.conversation)

    async def _stop_the_others(self, comparison_id: str) -> None:
        """Stop the forks that were not kept, and show the winner."""
        if not (it := await self._get(comparison_id)):
            return
        others = (each for each in it.forks if each.conversation != it.winner)
        stored = filter(self._store.conversations.preferences, others)
        await asyncio.gather(*map(self._forks.stop, stored))
        it = await self._save(replace(it, stage=Stage.RUNNING))
        self._show(it, await self._summary(it))

    def _refresh_soon(self, comparison_id: str) -> None:
        if comparison_id not in self._due:
            self._due.add(comparison_id)
            self._lanes.run(comparison_id, partial(self._refresh, comparison_id))

    async def _refresh(self, comparison_id: str) -> None:
        self._due.discard(comparison_id)
        it = await self._get(comparison_id)
        if not it or it.stage not in (Stage.RUNNING, Stage.READY):
            return
        if not it.forks:
            failure = next((e.problem for e in it.candidates if e.problem != _CANCELLED), "")
            notice = command_words.no_thread(failure) if failure else Reply()
            self._show(replace(it, stage=Stage.CLOSED), notice)
        elif hash(summary := await self._summary(it)) != self._shown.get(it.id):
            if summary.is_interim and it.stage is Stage.READY:
                it = await self._save(replace(it, stage=Stage.RUNNING))
            self._show(it, summary)

    async def _summary(self, it: Comparison) -> Reply:
        outlet = self._registry.outlets[it.place.transport]
        prefix = "" if outlet.has_buttons else outlet.prefix
        return words.summary(it, await self._summary_reader.of(it), prefix)

    def _show(self, it: Comparison, summary: Reply) -> None:
        """Post or update the summary. Until a final one is delivered, a restart does it again."""
        self._live[it.id] = it
        self._shown[it.id] = hash(summary)
        keyed = replace(summary, key=it.key, is_repeat=it.started_at < self._started_at)
        delivery = self._registry.outlets[it.place.transport].say(it.place, keyed)

        async def settle() -> None:
            if self._live.get(it.id) is not it or self._shown.get(it.id) != hash(summary):
                return
            if it.stage is Stage.CLOSED:
                del self._shown[it.id]
            await self._stored.record(
                it if it.stage is Stage.CLOSED else replace(it, stage=Stage.READY)
            )
            del self._live[it.id]
            self._one_settled.set()
            self._one_settled.clear()

        async def wait() -> None:
            await delivery
            self._lanes.run(it.id, settle)

        if not summary.is_interim:
            self._tasks.spawn(wait())

    async def _expire(self, transport: str) -> None:
        """Take the buttons off the summaries that are older than `keep_days`, or a day."""

        async def close(comparison_id: str) -> None:
            if (it := await self._get(comparison_id)) and it.stage is Stage.READY:
                closed = replace(it, stage=Stage.CLOSED)
                self._show(closed, await self._summary(closed))

        while True:
            oldest = time.time() - max(self._store.turns.keep_seconds, _DAY)
            with suppress(StoreError):
                for it in await self._stored.still_open(transport, oldest):
                    await self._lanes.run(it.id, partial(close, it.id))
            await asyncio.sleep(_EXPIRY_SECONDS)
