"""Runs one prompt in several forks, keeps their summary up to date, and has one of them win."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial

from kirocord.chat import replies
from kirocord.chat.choices.switch import Switch
from kirocord.chat.conversation.conversation import Conversation
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.features.checks.checks import Checks
from kirocord.chat.features.compare import wording as words
from kirocord.chat.features.compare.forks import ForkPoint, Forks
from kirocord.chat.features.compare.summary import Summaries
from kirocord.chat.outcomes import CannotError
from kirocord.chat.ports import NoThreadError, Reply
from kirocord.chat.turns.sessions import Sessions
from kirocord.concurrency import Changed, Lanes, Tasks
from kirocord.entities import Message, Person, Place
from kirocord.store.comparisons import Candidate, Comparison, Stage
from kirocord.store.database import Statement, StoreError
from kirocord.store.state import Preferences
from kirocord.store.store import Store
from kirocord.workspace.base import WorkspaceError

_DAY = 24 * 3600
_EXPIRY_SECONDS = 3600
_CANCELLED = "cancelled"


class Comparisons:
    """Takes comparisons through their stages. All that changes one runs in its lane.

    Each stage is stored before its work and is safe to repeat, so the next start just goes on.
    """

    def __init__(
        self,
        registry: Registry,
        store: Store,
        sessions: Sessions,
        forks: Forks,
        summaries: Summaries,
        checks: Checks,
    ) -> None:
        self._registry = registry
        self._store = store
        self._stored = store.comparisons
        self._sessions = sessions
        self._forks = forks
        self._summaries = summaries
        self._checks = checks
        self._tasks = Tasks(StoreError, CannotError, WorkspaceError)
        self._lanes = Lanes(self._tasks)
        # Those whose summary is not final yet, or not delivered.
        self._live: dict[str, Comparison] = {}
        # A hash of each summary as it was last shown.
        self._shown: dict[str, int] = {}
        self._started_at = time.time()
        self._due: set[str] = set()
        self._cancelled: set[str] = set()
        self._settled = Changed()
        self._is_closed = False

    def note_change(self, place: Place) -> None:
        """Bring a summary up to date, if this place is one of its forks."""
        preferences = self._store.conversations.preferences(place)
        if preferences and preferences.comparison and not self._is_closed:
            self._refresh_soon(preferences.comparison)

    async def recover(self, transport: str) -> None:
        """Go on with what the last run left."""
        unfinished = await self._stored.unfinished(transport)
        for comparison in unfinished:
            self._live[comparison.id] = comparison
            if comparison.stage is Stage.OPENING:
                self._lanes.run(comparison.id, partial(self._open, comparison))
            elif comparison.stage is Stage.DECIDED:
                self._lanes.run(comparison.id, partial(self._stop_the_others, comparison.id))
        self._tasks.spawn(self._refresh_once_awake(transport, unfinished))
        self._tasks.spawn(self._keep_expiring(transport))

    async def start(
        self, request: Message, switches: Sequence[Switch], parent: Conversation
    ) -> None:
        """Store a comparison, and have its forks opened. This is an exclusive job of its thread."""
        pins = parent.preferences.pins
        candidates = tuple(Candidate(each.label, {**pins, **each.pins}) for each in switches)
        point = await self._forks.prepare(parent, [each.pins for each in candidates], request.text)
        if not point.is_in_a_repository:
            raise CannotError(
                "each model needs a worktree of its own, and this folder is in no git repository"
            )
        comparison = Comparison(
            secrets.token_hex(8),
            parent.place,
            point.location.site.project,
            time.time(),
            candidates,
            point.location,
            is_in_a_repository=True,
            request=request,
            snapshot=point.snapshot,
            asker=request.author,
        )
        await self._stored.write(comparison)
        if not self._is_closed:
            self._live[comparison.id] = comparison
            self._lanes.run(comparison.id, partial(self._open, comparison))

    def is_under_way(self, place: Place) -> bool:
        """Whether a thread has a comparison that `cancel` would stop."""
        return bool(self._under_way(place))

    async def cancel(self, place: Place) -> bool:
        """Stop all forks of a thread's comparisons. Return whether there was anything to stop."""
        under_way = self._under_way(place)
        opening = {each.id for each in under_way if each.stage is Stage.OPENING}
        self._cancelled |= opening
        forks = [fork for each in under_way for fork in each.forks]
        return any([*await asyncio.gather(*map(self._cancel_fork, forks)), *opening])

    async def fork_named(self, place: Place, label: str) -> Place:
        """The fork of a thread's last comparison whose model has this label."""
        if comparison := await self._stored.last_in(place):
            for candidate in comparison.candidates:
                if candidate.conversation and candidate.label == label:
                    return place.within(candidate.conversation)
        raise CannotError("this thread's last comparison has no such model")

    def withdraw(self, message_id: str) -> None:
        """Open no more forks for a request that was deleted."""
        for comparison in self._live.values():
            if comparison.request and comparison.request.id == message_id:
                self._cancelled.add(comparison.id)

    @asynccontextmanager
    async def deciding(
        self, comparison_id: str, fork: Place, by: Person
    ) -> AsyncIterator[list[Statement]]:
        """Hold a comparison still while a fork is kept. Give what to store with that keep."""
        if not comparison_id:
            yield []
            return
        async with self._lanes.hold(comparison_id):
            comparison = await self._get(comparison_id)
            if comparison and comparison.winner not in ("", fork.conversation):
                raise CannotError(
                    "another model was kept, and a comparison has one winner. Undo that keep first"
                )
            if not comparison or comparison.winner or comparison.stage is Stage.CLOSED:
                yield []
                return
            decided = replace(comparison, stage=Stage.DECIDED, kept_by=by.name)
            yield [self._stored.saving(decided)]
            self._live[comparison_id] = decided
            if not self._is_closed:
                self._lanes.run(comparison_id, partial(self._stop_the_others, comparison_id))

    async def until_settled(self, place: Place) -> None:
        """Wait until each of a thread's comparisons has its summary as it stays."""
        await self._settled.until(lambda: all(e.place != place for e in self._live.values()))

    async def close(self) -> None:
        """Break off, for a shutdown. The next start goes on."""
        self._is_closed = True
        await self._tasks.close()

    def _under_way(self, place: Place) -> list[Comparison]:
        stages = (Stage.OPENING, Stage.RUNNING)
        return [e for e in self._live.values() if e.place == place and e.stage in stages]

    async def _get(self, comparison_id: str) -> Comparison | None:
        stored = await self._stored.get(comparison_id)
        live = self._live.get(comparison_id)
        if live and stored:
            # An `undo` or a `redo` changes the winner in the store alone.
            return replace(live, winner=stored.winner)
        return live or stored

    async def _save(self, comparison: Comparison) -> Comparison:
        self._live[comparison.id] = comparison
        await self._stored.record(comparison)
        return comparison

    # The stages

    async def _open(self, comparison: Comparison) -> None:
        for number, candidate in enumerate(comparison.candidates):
            if not (candidate.conversation or candidate.problem):
                opened = await self._open_fork(comparison, number)
                comparison = comparison.with_candidate(number, opened)
                self._live[comparison.id] = comparison
        if comparison.id in self._cancelled:
            await self.cancel(comparison.place)
            self._cancelled.remove(comparison.id)
        await self._save(replace(comparison, request=None, stage=Stage.RUNNING))
        await self._refresh(comparison.id)

    async def _open_fork(self, comparison: Comparison, number: int) -> Candidate:
        """Open one model's fork, in one write with the comparison's note of it."""
        candidate = comparison.candidates[number]

        def noting(fork: Place) -> Statement:
            opened = replace(candidate, conversation=fork.conversation)
            return self._stored.saving(comparison.with_candidate(number, opened))

        if comparison.id in self._cancelled or not (request := comparison.request):
            return replace(candidate, problem=_CANCELLED)
        point = ForkPoint(
            comparison.place,
            comparison.location,
            comparison.is_in_a_repository,
            comparison.snapshot,
        )
        preferences = Preferences(candidate.pins, comparison=comparison.id)
        try:
            fork = await self._forks.open(point, preferences, candidate.label, request, noting)
        except (NoThreadError, StoreError) as error:
            return replace(candidate, problem=str(error))
        return replace(candidate, conversation=fork.conversation)

    async def _stop_the_others(self, comparison_id: str) -> None:
        """Stop the forks that were not kept, and show the winner."""
        if not (comparison := await self._get(comparison_id)):
            return
        others = (each for each in comparison.forks if each.conversation != comparison.winner)
        still_stored = filter(self._store.conversations.preferences, others)
        await asyncio.gather(*map(self._stop_fork, still_stored))
        comparison = await self._save(replace(comparison, stage=Stage.RUNNING))
        self._show(comparison, await self._summaries.of(comparison))

    async def _cancel_fork(self, place: Place) -> bool:
        """Stop a fork's turn and its check. Return whether it had either."""
        cancelled = await self._registry.wake(place).cancel(drop_queue=True)
        had_a_check = await self._checks.stop(place)
        return bool(cancelled.had_turn or cancelled.dropped or had_a_check)

    async def _stop_fork(self, place: Place) -> None:
        """Stop a fork's turn and its agent. Its worktree stays, so that it can still be kept."""
        conversation = self._registry.wake(place)
        conversation.cancel(drop_queue=True)
        await conversation.run_exclusive(partial(self._sessions.stop, place), may_wait=True)
        await self._checks.stop(place)

    async def _keep_expiring(self, transport: str) -> None:
        """Take the buttons off the summaries that are older than `keep_days`, or a day."""
        while True:
            oldest = time.time() - max(self._store.turns.keep_seconds, _DAY)
            with suppress(StoreError):
                for comparison in await self._stored.still_open(transport, oldest):
                    await self._lanes.run(comparison.id, partial(self._expire, comparison.id))
            await asyncio.sleep(_EXPIRY_SECONDS)

    async def _expire(self, comparison_id: str) -> None:
        comparison = await self._get(comparison_id)
        if comparison and comparison.stage is Stage.READY:
            closed = replace(comparison, stage=Stage.CLOSED)
            self._show(closed, await self._summaries.of(closed))

    # The summary

    async def _refresh_once_awake(self, transport: str, comparisons: Sequence[Comparison]) -> None:
        await self._registry.until_open(transport)
        for comparison in comparisons:
            settled = map(self._registry.settled, comparison.forks)
            await asyncio.gather(*settled, return_exceptions=True)
            self._refresh_soon(comparison.id)

    def _refresh_soon(self, comparison_id: str) -> None:
        if comparison_id not in self._due:
            self._due.add(comparison_id)
            self._lanes.run(comparison_id, partial(self._refresh, comparison_id))

    async def _refresh(self, comparison_id: str) -> None:
        self._due.discard(comparison_id)
        comparison = await self._get(comparison_id)
        if not comparison or comparison.stage not in (Stage.RUNNING, Stage.READY):
            return
        if not comparison.forks:
            problems = [e.problem for e in comparison.candidates if e.problem != _CANCELLED]
            notice = replies.no_thread(problems[0]) if problems else Reply()
            self._show(replace(comparison, stage=Stage.CLOSED), notice)
            return
        summary = await self._summaries.of(comparison)
        if hash(summary) != self._shown.get(comparison_id):
            if summary.is_interim and comparison.stage is Stage.READY:
                comparison = await self._save(replace(comparison, stage=Stage.RUNNING))
            self._show(comparison, summary)
        if comparison.asker and not summary.is_interim:
            await self._tell_the_asker(comparison, comparison.asker)

    async def _tell_the_asker(self, comparison: Comparison, asker: Person) -> None:
        """Ping whoever asked, once. An edit of the summary would notify nobody."""
        comparison = replace(comparison, asker=None)
        self._live[comparison.id] = comparison
        reply = words.ready(await self._summaries.rows(comparison), asker)
        is_there = self._store.conversations.exists(comparison.place)
        if reply and is_there and not comparison.winner:
            await self._registry.wake(comparison.place).report(
                f"ready-{comparison.id}",
                [reply],
                lambda state: state,
                self._stored.saving(comparison),
            )

    def _show(self, comparison: Comparison, summary: Reply) -> None:
        """Post or update the summary. Until a final one is delivered, a restart does it again."""
        self._live[comparison.id] = comparison
        self._shown[comparison.id] = hash(summary)
        is_repeat = comparison.started_at < self._started_at
        keyed = replace(summary, key=comparison.key, is_repeat=is_repeat)
        delivery = self._registry.outlet(comparison.place).say(comparison.place, keyed)
        if not summary.is_interim:
            self._tasks.spawn(self._settle_after(delivery, comparison, summary))

    async def _settle_after(
        self, delivery: Awaitable[None], comparison: Comparison, summary: Reply
    ) -> None:
        """Store that a final summary has arrived, unless another has been shown since."""
        await delivery
        async with self._lanes.hold(comparison.id):
            is_latest = self._shown.get(comparison.id) == hash(summary)
            live = self._live.get(comparison.id)
            if not (is_latest and live and live.stage is comparison.stage):
                return
            comparison = live
            if comparison.stage is Stage.CLOSED:
                del self._shown[comparison.id]
                await self._stored.record(comparison)
            else:
                await self._stored.record(replace(comparison, stage=Stage.READY))
            del self._live[comparison.id]
            self._settled.notify()
