"""The owner of one conversation: the only thing that starts, cancels or switches its turn."""

import logging
from collections import deque
from collections.abc import Awaitable, Callable, Sequence

from kirocord.chat.change import Change
from kirocord.chat.choices.chooser import Pick
from kirocord.chat.mailbox import Mailbox
from kirocord.chat.outcomes import Cancelled, Effect, NotSaved, NotSwitched, Result, Switched
from kirocord.chat.services import Services, Venue
from kirocord.chat.stored import Stored
from kirocord.chat.turns.answering import Answering
from kirocord.chat.turns.compaction import Compaction
from kirocord.chat.turns.prompt import interruption_note
from kirocord.chat.turns.reconciler import Settlement
from kirocord.chat.turns.turn import Turn
from kirocord.chat.wording import turns as words
from kirocord.entities import Message, Person, authors_of
from kirocord.store.database import StoreError
from kirocord_acp.catalog import Setting
from kirocord_acp.session import Session, SessionRef

_log = logging.getLogger(__name__)

MAX_QUEUED = 50


class Conversation:
    """It is idle, running a `Turn`, or sending a `Change`. Changes go ahead of queued messages.

    It exists only while it has something to do. Its public coroutines are steps for its mailbox.
    """

    def __init__(self, services: Services, venue: Venue, on_idle: Callable[[], None]) -> None:
        self.venue, self.stored = venue, Stored(services, venue.place)
        self.work: Turn | Change | None = None
        self.queue: list[Message] = []
        self.is_closed = False
        self.mailbox = Mailbox(services.tasks, self._load, on_idle)
        self._services, self._key = services, venue.place.key
        self._changes: deque[Change] = deque()
        self._to_repeat: list[Message] = []

    @property
    def turn(self) -> Turn | None:
        return self.work if isinstance(self.work, Turn) else None

    @property
    def is_running(self) -> bool:
        return bool(self._to_repeat or (self.turn and not self.turn.has_ended))

    @property
    def is_busy(self) -> bool:
        return self.is_running or isinstance(self.work, Change)

    async def take(self, message: Message) -> bool:
        """False if the queue is full."""
        if len(self.queue) >= MAX_QUEUED:
            return False
        await self.stored.add(message)
        self.venue.outlet.acknowledge(message, is_queued=self.work is not None)
        self.queue.append(message)
        await self.advance()
        return True

    async def withdraw(self, message_id: str) -> None:
        waiting = [self.queue]
        if (turn := self.turn) and not turn.is_begun:
            waiting.append(turn.messages)
        for messages in waiting:
            if gone := [each for each in messages if each.id == message_id]:
                await self.stored.forget(gone)
                messages.remove(gone[0])
                if turn and messages is turn.messages:
                    turn.stop(Result.SUPERSEDED)

    async def change(self, pick: Pick) -> Awaitable[Switched | NotSwitched | NotSaved]:
        change, turn = Change(pick), self.turn
        if turn and not (turn.has_ended or self._changes):
            change.before = self._services.chooser.current(self.venue.place, pick.setting)
            if not self._supersedes(change, turn):
                is_late = turn.is_begun and pick.id != change.before
                await change.conclude(self.stored, Effect.NEXT_TURN if is_late else Effect.NOW)
                return change.outcome
            turn.stop(Result.SUPERSEDED)
        self._changes.append(change)
        await self.advance()
        return change.outcome

    async def cancel(self, *, drop_queue: bool = False, turn_id: str = "") -> Cancelled:
        """With an id, only that turn."""
        turn = self.turn
        if turn_id and not (turn and turn.id == turn_id):
            return Cancelled(had_turn=False)
        had_turn = bool(self._to_repeat or (turn and turn.stop_cause is not Result.CANCELLED))
        dropped = self.queue if drop_queue else []
        if turn:
            turn.stop(Result.CANCELLED)
        unwanted = [*self._to_repeat, *dropped, *(turn.messages if turn else ())]
        self._to_repeat, self.queue = [], [] if drop_queue else self.queue
        await self._despite_the_store(self.stored.forget(unwanted))
        return Cancelled(had_turn, len(dropped), len(self.queue))

    async def rotate(self) -> None:
        await self.stored.drop_session()
        await self.cancel()
        self._services.pool.discard(self._key)

    async def compact(self, person: Person) -> None:
        """Only while it is idle."""
        self._start(Compaction(self._services, self, [person]))

    async def close(self) -> None:
        """For a shutdown: the queue stays in the store."""
        self.is_closed = True
        if self.turn:
            self.turn.stop(Result.INTERRUPTED)

    async def advance(self) -> None:
        while not self.work and self._changes:
            change = self._changes.popleft()
            change.before = self._services.chooser.current(self.venue.place, change.pick.setting)
            if change.pick.id and (session := self._services.pool.hold(self._key)):
                self.work = change
                self.mailbox.spawn(self._send(change, session))
            else:
                await change.conclude(self.stored)
        if not (self.work or self.is_closed) and (messages := self._to_repeat + self.queue):
            self._to_repeat, self.queue = [], []
            self._start(Answering(self._services, self, messages))

    def begin(self, turn: Turn, session: SessionRef, settlement: Settlement) -> Awaitable[bool]:
        async def step() -> bool:
            if turn.stop_cause or settlement.wanted != self.stored.preferences.pins:
                return False
            await self.stored.begin(turn.messages, session, settlement)
            turn.is_begun = True
            return True

        return self.mailbox.post(step)

    def spend(self, authors: Sequence[Person], model: str, amount: float) -> None:
        self._services.meter.spent(model, amount)
        self.mailbox.post(
            lambda: self._despite_the_store(self.stored.spend(authors, model, amount))
        )

    async def _load(self) -> None:
        self.queue, started = await self.stored.load()
        if started:
            notice = words.interrupted(authors_of(started))
            delivery = self.venue.outlet.say(self.venue.place, notice, started[-1])
            self.mailbox.spawn(self._forget_after(delivery, started))

    def _supersedes(self, change: Change, turn: Turn) -> bool:
        return (
            self._services.config.models.while_busy == "supersede"
            and change.pick.setting is Setting.MODEL
            and isinstance(turn, Answering)
            and turn.is_begun
            and change.pick.id not in (change.before, turn.reporter.tally.model)
        )

    def _start(self, turn: Turn) -> None:
        async def run() -> None:
            result = await turn.run()
            self.mailbox.post(lambda: self._end(turn, result))

        self.work = turn
        self.mailbox.spawn(run())

    async def _end(self, turn: Turn, result: Result) -> None:
        if result is Result.SUPERSEDED:
            # A cancel or a shutdown may have come since the agent stopped.
            result = turn.stop_cause or result
        await self._despite_the_store(self._record(turn, result))
        if result is Result.SUPERSEDED:
            self._to_repeat = turn.messages
            if self._changes:
                self._changes[0].restarts = True
        elif result is not Result.INTERRUPTED:
            self.mailbox.spawn(self._forget_after(turn.reporter.delivered(), turn.messages))
        self.work = None
        await self.advance()

    async def _record(self, turn: Turn, result: Result) -> None:
        tally = turn.reporter.tally
        if turn.prompted and result is Result.FINISHED and tally.credits is None:
            self._services.budget.note_unmetered_turn()
            await self.stored.spend(turn.reporter.authors, tally.model, None)
        if turn.prompted and turn.prompted == self.stored.record.session:
            tools = list(tally.tools.values())
            is_cut_short = result is not Result.FINISHED and (result is not Result.FAILED or tools)
            note = interruption_note(tools) if is_cut_short else ""
            await self.stored.end(tally, note)

    async def _send(self, change: Change, session: Session) -> None:
        async def conclude() -> None:
            await change.conclude(self.stored)
            self.work = None
            await self.advance()

        await change.send(session, self._services.pool, self._key)
        self.mailbox.post(conclude)

    async def _forget_after(self, delivery: Awaitable[None], messages: Sequence[Message]) -> None:
        """Until people have the answer, a crash must still be reported to them."""
        await delivery
        self.mailbox.post(lambda: self._despite_the_store(self.stored.forget(messages)))

    async def _despite_the_store(self, write: Awaitable[None]) -> None:
        try:
            await write
        except StoreError as error:
            _log.error("In %s, %s", self._key, error)
