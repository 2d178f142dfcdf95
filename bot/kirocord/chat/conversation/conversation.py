"""One conversation: the only thing that starts, cancels or switches its turn."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from kirocord.amounts import Amounts
from kirocord.chat.choices.settings import Settings
from kirocord.chat.choices.switch import Switch
from kirocord.chat.conversation import titles
from kirocord.chat.conversation.mailbox import Mailbox
from kirocord.chat.conversation.queue import MAX_QUEUED, Queue
from kirocord.chat.conversation.record import ConversationRecord
from kirocord.chat.outbox import OutboxItem, send_all
from kirocord.chat.outcomes import Cancelled, CannotError, NotCompacted, Result
from kirocord.chat.ports import Mark, Outlet, Reply
from kirocord.chat.turns import wording as words
from kirocord.chat.turns.reconciler import Reconciler
from kirocord.chat.turns.runner import Runner
from kirocord.chat.turns.sessions import Sessions
from kirocord.chat.turns.transcript import Transcript
from kirocord.chat.turns.turn import Phase, Turn, TurnKind
from kirocord.concurrency import completed
from kirocord.entities import Message, Person, authors_of, without_message
from kirocord.store.database import Statement
from kirocord.store.ledger import Charge
from kirocord.store.state import Preferences, State
from kirocord_acp.catalog import Setting
from kirocord_acp.events import Cost, Event, ModeChanged, ModelChanged, Titled, Usage
from kirocord_acp.session import SessionRef

_P = ParamSpec("_P")
_T = TypeVar("_T")

_MAX_BOT_TURNS = 3


def _step(
    method: Callable[Concatenate["Conversation", _P], Coroutine[Any, Any, _T]],
) -> Callable[Concatenate["Conversation", _P], Awaitable[_T]]:
    """Make a method take its place in line when called."""

    @wraps(method)
    def post(self: "Conversation", /, *arguments: _P.args, **named: _P.kwargs) -> Awaitable[_T]:
        return self.in_order(lambda: method(self, *arguments, **named))

    return post


def _shielded(task: asyncio.Task[_T]) -> Awaitable[_T]:
    shield = asyncio.shield(task)
    # Nobody has to await it, and what the task raises is logged with the task.
    shield.add_done_callback(lambda _: shield.cancelled() or shield.exception())
    return shield


class Conversation:
    """One thread's state, queue and turn.

    Every change is a *step*. Steps run one at a time, and wait only for the store. Besides them, a
    conversation runs either a turn or an *exclusive job*, such as `undo`. Jobs go first.
    """

    def __init__(
        self,
        record: ConversationRecord,
        mailbox: Mailbox,
        outlet: Outlet,
        settings: Settings,
        sessions: Sessions,
        runner: Runner,
        *,
        on_event: Callable[[Event], None],
        on_turn_end: Callable[["Conversation", Turn], None],
        may_run: Callable[[], bool],
    ) -> None:
        self.place = record.place
        self._record = record
        self.outlet = outlet
        self.on_event = on_event
        self.turn: Turn | None = None
        self.queue = Queue()
        self._mailbox = mailbox
        self._settings = settings
        self._sessions = sessions
        self._runner = runner
        self._on_turn_end = on_turn_end
        self._may_run = may_run
        self._is_loaded = False
        self._is_refusing = False
        self._jobs: deque[asyncio.Event] = deque()

    @property
    def state(self) -> State:
        return self._record.state

    @property
    def preferences(self) -> Preferences:
        return self._record.preferences

    @property
    def is_running(self) -> bool:
        return bool(self.queue.to_repeat or (self.turn and self.turn.is_running))

    @property
    def is_busy(self) -> bool:
        return bool(self.turn or self._jobs)

    @property
    def is_at_work(self) -> bool:
        """Whether it has a turn, or messages that wait for one."""
        return bool(self.turn or self.queue)

    @property
    def people_served(self) -> tuple[Person, ...]:
        """Those whose messages wait or run."""
        running = self.turn.authors if self.turn else ()
        return *running, *authors_of(self.queue)

    @property
    def has_jobs(self) -> bool:
        return bool(self._jobs)

    # Steps and exclusive jobs

    def in_order(self, step: Callable[[], Awaitable[_T]]) -> Awaitable[_T]:
        """Run a step, which waits for the store alone. Giving up on it doesn't break it off."""

        async def loaded() -> _T:
            if not self._is_loaded:
                await self._load()
            return await step()

        return _shielded(self._mailbox.post(loaded))

    def add_job(self, job: Callable[[], Awaitable[_T]]) -> Awaitable[_T]:
        """Queue an exclusive job, from inside a step. Return what to await for its result."""
        may_start = asyncio.Event()

        async def finish() -> None:
            self._jobs.popleft()
            await self._advance()

        async def run() -> _T:
            await may_start.wait()
            try:
                return await job()
            finally:
                self.in_order(finish)

        self._jobs.append(may_start)
        if not self.turn:
            self._jobs[0].set()
        return _shielded(self._mailbox.spawn(run()))

    @_step
    async def schedule_exclusive(
        self, job: Callable[[], Awaitable[_T]], *, may_wait: bool = False
    ) -> Awaitable[_T]:
        """Queue an exclusive job. During a turn, that raises `CannotError` unless it may wait."""
        if self.is_running and not may_wait:
            raise CannotError("a turn is running. Wait for it, or cancel it")
        return self.add_job(job)

    async def run_exclusive(
        self, job: Callable[[], Awaitable[_T]], *, may_wait: bool = False
    ) -> _T:
        """Schedule an exclusive job, and wait for its result."""
        running = await self.schedule_exclusive(job, may_wait=may_wait)
        return await running

    async def run_beside(self, work: Callable[[], Awaitable[_T]]) -> _T:
        """Run work that a turn or a job may be waiting for, and so can't wait in their line."""

        async def run() -> _T:
            await self.in_order(lambda: completed(None))
            return await work()

        return await _shielded(self._mailbox.spawn(run()))

    def require_an_empty_queue(self) -> None:
        """Raise `CannotError` if messages wait, whose turn would change what a job has seen."""
        if self.queue:
            raise CannotError("a turn is about to start. Wait for it")

    async def store_switch(self, switch: Switch, *, is_accepted: bool) -> None:
        """Store a switch, from inside a step."""
        await self._record.pin(switch, is_accepted=is_accepted)

    @_step
    async def record(self, change: Callable[[State], State], *also: Statement) -> None:
        """Store what a turn or a job has done."""
        await self._record.record(change(self.state), *also)

    @_step
    async def report(
        self, key: str, replies: Sequence[Reply], change: Callable[[State], State], *also: Statement
    ) -> None:
        """Store what has happened outside a turn, in one write with the replies that tell of it.

        A reply's own key, if it has one, must start with this key.
        """
        items = [OutboxItem(replace(each, key=each.key or key)) for each in replies]
        await self._record.record(change(self.state), *also, *self._record.holding(key, items))
        self._deliver(key, items)

    # Messages

    @_step
    async def take(self, message: Message, *, steers: bool = False) -> bool:
        """Store a message and queue it, or steer the turn with it. A refusal is said once."""
        bot_turns = self._bot_turns_with(message)
        if await self._refuses_bot(message, bot_turns) or self._refuses_for_a_full_queue(message):
            return False
        turn = self.turn
        if steers and turn and turn.can_be_steered:
            await self._record.add(message, bot_turns, is_started=True)
            turn.steering.add(message)
            self.outlet.mark(message, Mark.QUEUED)
            return True
        await self._record.add(message, bot_turns, is_started=False)
        self.queue.waiting.append(message)
        if steers and turn and turn.kind is TurnKind.ANSWER and not turn.has_prompted:
            turn.stop(Result.SUPERSEDED)
        await self._advance()
        if self.queue.find(message.id):
            self.outlet.mark(message, Mark.QUEUED)
        return True

    @_step
    async def start_over(
        self,
        change: Callable[[State], State],
        messages: Sequence[Message],
        also: Sequence[Statement],
        preferences: Preferences | None = None,
    ) -> None:
        """Put messages at the head of the queue, in one write with what leads up to them."""
        await self._record.put_first(change(self.state), messages, also, preferences)
        self.queue.waiting[:0] = messages
        await self._advance()

    def holds(self, message_id: str) -> bool:
        """Whether a message is in its queue or its turn, by itself or as a quotation."""
        lists = self._message_lists()
        return any(without_message(each, message_id) != each for each in lists)

    @_step
    async def amend(self, message_id: str, now: Message) -> None:
        """Give a message that waits its new text."""
        for messages in self._message_lists():
            edited = [each.edited(now) if each.id == message_id else each for each in messages]
            await self._replace(messages, edited)

    @_step
    async def withdraw(self, message_id: str) -> None:
        """Drop a message, and all quotations of it."""
        for messages in self._message_lists():
            await self._replace(messages, without_message(messages, message_id))

    @_step
    async def note_person(self) -> None:
        """Take messages from bots again, as a person has written."""
        await self._record.count_bot_turns(0)

    @_step
    async def warm(self) -> None:
        """Have the session loaded, as a message is on its way."""
        if self._may_run() and not (self.is_busy or self.state.is_released):
            self._sessions.warm(self)

    # Commands

    @_step
    async def join(self) -> None:
        """Make the thread the bot's."""
        await self._record.join()

    @_step
    async def mute(self, *, is_muted: bool) -> None:
        """Set whether each message needs a mention."""
        await self._record.mute(is_muted=is_muted)

    @_step
    async def cancel(self, *, drop_queue: bool = False, turn_id: str = "") -> Cancelled:
        """Stop the turn and drop its input. With an id, stop only that turn."""
        if turn_id and not (self.turn and self.turn.id == turn_id):
            return Cancelled(had_turn=False)
        return await self._cancel(drop_queue=drop_queue)

    @_step
    async def rotate(self) -> None:
        """Cancel, and forget the session."""
        await self._record.rotate()
        await self._cancel(drop_queue=False)
        self._sessions.discard(self.place)

    @_step
    async def compact(self, person: Person) -> NotCompacted | None:
        """Start the agent's own compaction as a turn, or say why not."""
        if self.is_busy:
            return NotCompacted.BUSY
        if not self.state.session or self.state.is_broken:
            return NotCompacted.NO_SESSION
        self._start(Turn(TurnKind.COMPACTION, (person,)))
        return None

    async def delete(self) -> None:
        """Stop everything, and remove the session, the folder and the stored record."""

        async def remove() -> None:
            await self._sessions.remove(self.place, self.state)
            await self.in_order(self._record.remove)

        self.cancel(drop_queue=True)
        await self.run_exclusive(remove, may_wait=True)

    # The bot's own life

    @_step
    async def do_what_is_due(self) -> None:
        """Start on what the last run left, or end a temporary switch whose time is up."""
        await self._advance()

    @_step
    async def recheck_queue(self) -> None:
        """Put the messages that the agent doesn't have yet through the gate, before they run."""
        if self.is_at_work:
            self.add_job(lambda: self._recheck_all(self.queue))
        if self.turn and self.turn.messages and not self.turn.has_prompted:
            self.turn.stop(Result.SUPERSEDED)

    @_step
    async def interrupt(self) -> None:
        """Stop the turn, for a shutdown. The queue stays in the store."""
        if self.turn:
            self.turn.stop(Result.INTERRUPTED)

    # What a turn or its session reports

    @_step
    async def hear(self, event: Event) -> None:
        """Take what the session reports between turns, or its title."""
        state = self.state
        agent = self._settings.agent(self.preferences.pins)
        match event:
            case ModelChanged():
                self.outlet.say(self.place, words.model_changed(event))
            # The next turn takes it out of a mode that no owner chose.
            case ModeChanged(after=mode) if agent and not agent.is_for_owners(mode):
                self.outlet.say(self.place, words.mode_changed(event))
                await self._record.keep_mode(mode)
            case Usage(credits=spent, total_cost=total) if spent or total:
                usd = None
                if total and not state.has_outside_costs:
                    usd = total.since(state.total_cost).usd
                charge = Charge(state.last_authors, state.last_model, Amounts(spent or 0, usd))
                await self._record.spend(charge, total)
            case Titled(title) if named := titles.rename(self.outlet, self.place, state, title):
                await self._record.record(named)
        await self._advance()

    @_step
    async def begin(self, turn: Turn, session: SessionRef, reconciler: Reconciler) -> bool:
        """Mark the turn as started, unless the conversation wants something else by now."""
        if turn.stop_cause or reconciler.wanted != self.preferences.pins:
            return False
        turn.tally.session = session
        turn.temporary_switch = self.preferences.temporary_switch
        await self._record.begin(turn, reconciler)
        turn.enter(Phase.PROMPTED)
        return True

    def refuse(self, turn: Turn, refused: Sequence[Message]) -> None:
        """Take these messages out of a turn that hasn't begun, for good."""
        turn.messages = [each for each in turn.messages if each not in refused]
        turn.authors = authors_of(turn.messages) or turn.authors
        self.in_order(lambda: self._drop(refused))

    @_step
    async def put_in_words(self, turn: Turn, spoken: Message) -> None:
        """Give one of a turn's voice messages the text that was heard."""
        if any(each.id == spoken.id for each in turn.messages):
            turn.messages[:] = [spoken if each.id == spoken.id else each for each in turn.messages]
            await self._record.edit(spoken)

    @_step
    async def spend(self, charge: Charge, total: Cost | None = None) -> None:
        """Store a charge, and with it the session's total if that has grown."""
        await self._record.spend(charge, total)

    @_step
    async def keep_mode(self, mode: str) -> None:
        """Make a mode that the agent has entered the conversation's."""
        await self._record.keep_mode(mode)

    def _message_lists(self) -> list[list[Message]]:
        lists = [self.queue.waiting, self.queue.to_repeat]
        if self.turn:
            lists += [self.turn.messages, self.turn.steering.pending]
        return lists

    async def _replace(self, messages: list[Message], new: list[Message]) -> None:
        """Change one of the lists of messages. A turn that has not begun starts again."""
        if new == messages:
            return
        dropped = [each for each in messages if each.id not in {one.id for one in new}]
        edited = [each for each in new if each not in messages]
        messages[:] = new
        await self._record.forget(dropped)
        for message in edited:
            await self._record.edit(message)
        if self.turn and messages is self.turn.messages and not self.turn.has_prompted:
            self.turn.stop(Result.SUPERSEDED)

    async def _load(self) -> None:
        self.queue.waiting, held = await self._record.load()
        self._is_loaded = True
        for turn_id, items in held.items():
            self._deliver(turn_id, items)
        if left := list(self.queue):
            self.add_job(lambda: self._recheck_all(left))

    async def _recheck_all(self, messages: Iterable[Message]) -> None:
        await asyncio.gather(*map(self._recheck, messages))

    async def _recheck(self, message: Message) -> None:
        """Put a message that waits through the gate again, and read it anew."""
        sponsor = message.turn_options.sponsor
        asked = replace(message, author=sponsor, origin="") if sponsor else message
        if not (now := await self.outlet.recheck(self.place, asked)):
            self.outlet.mark(message, Mark.DROPPED)
            await self.withdraw(message.id)
        elif not sponsor:
            await self.amend(message.id, now)

    def _bot_turns_with(self, message: Message) -> int:
        if message.author.is_a_schedule or not message.author.is_bot:
            return 0
        shares_a_turn = any(each.author.is_bot for each in self.queue)
        if shares_a_turn:
            return self.preferences.bot_turns
        return self.preferences.bot_turns + 1

    async def _refuses_bot(self, message: Message, bot_turns: int) -> bool:
        if bot_turns <= _MAX_BOT_TURNS:
            return False
        if self.preferences.bot_turns == _MAX_BOT_TURNS:
            await self._record.count_bot_turns(bot_turns)
            self.outlet.say(self.place, words.ENOUGH_FROM_BOTS, message)
        return True

    def _refuses_for_a_full_queue(self, message: Message) -> bool:
        steering_is_full = bool(self.turn and len(self.turn.steering.pending) >= MAX_QUEUED)
        is_full = self.queue.is_full or steering_is_full
        if is_full and not self._is_refusing:
            self.outlet.say(self.place, words.queue_full(MAX_QUEUED), message)
        self._is_refusing = is_full
        return is_full

    async def _advance(self) -> None:
        """Start the next job or turn, unless a turn is under way."""
        if self.turn:
            return
        await self._end_temporary_switch_if_due()
        if self._jobs:
            self._jobs[0].set()
        elif self._may_run() and self._sessions.has_unprompted(self.place, self.state):
            self._start(Turn(TurnKind.UNPROMPTED, self.state.last_authors))
        elif self._may_run() and self.queue:
            messages = self.queue.take_next()
            for message in messages:
                self.outlet.mark(message, Mark.RUNNING)
            kind = TurnKind(messages[0].turn_options.intent)
            self._start(Turn(kind, authors_of(messages), messages))

    async def _end_temporary_switch_if_due(self) -> None:
        switch = self.preferences.temporary_switch
        if switch and switch.is_over and self._may_run():
            await self._record.end_temporary_switch()
            model = self._settings.current(self.place, Setting.MODEL)
            self.outlet.say(self.place, words.back_on(model))

    async def _cancel(self, *, drop_queue: bool) -> Cancelled:
        queue = self.queue
        had_turn = bool(queue.to_repeat)
        unwanted = queue.to_repeat
        queue.to_repeat = []
        dropped = 0
        if drop_queue:
            dropped = len(queue.waiting)
            unwanted = [*unwanted, *queue.waiting]
            queue.waiting = []
        if self.turn and self.turn.can_be_cancelled:
            had_turn = True
            unwanted = [*unwanted, *self.turn.messages, *self.turn.steering.pending]
            self.turn.stop(Result.CANCELLED)
        return Cancelled(had_turn, dropped, len(queue.waiting), await self._drop(unwanted))

    async def _drop(self, messages: Sequence[Message]) -> bool:
        for message in messages:
            self.outlet.mark(message, Mark.DROPPED)
        return await self._record.forget(messages)

    def _start(self, turn: Turn) -> None:
        async def run() -> None:
            await self._runner.run(turn, self, transcript)
            # Before the last checkpoint, so that no crash during it can lose the answer.
            await self._end(turn, transcript)
            await self._runner.measure(turn, transcript)
            self._finish(turn, transcript)

        self.turn = turn
        transcript = Transcript(self.outlet, self.place, turn)
        turn.follows = self.state.retry_at
        turn.is_compared = bool(self.preferences.comparison) and not self.state.last_turn
        self._mailbox.spawn(run())

    @_step
    async def _end(self, turn: Turn, transcript: Transcript) -> None:
        untaken = [] if turn.stop_cause is Result.CANCELLED else turn.steering.pending
        self.queue.waiting[:0] = untaken
        turn.steering.pending = []
        await self._record.end(turn, transcript, untaken)
        if turn.breaks_session:
            self._sessions.discard(self.place)

    @_step
    async def _finish(self, turn: Turn, transcript: Transcript) -> None:
        self._deliver(turn.id, await self._record.finish(turn, transcript), transcript.delivered())
        if turn.fate_of_input is Result.SUPERSEDED:
            self.queue.to_repeat = turn.messages
        self.turn = None
        self._on_turn_end(self, turn)
        await self._advance()

    def _deliver(self, turn_id: str, items: Sequence[OutboxItem], *also: Awaitable[object]) -> None:
        """Send stored outbox items, and delete them once people have them."""
        delivery = asyncio.gather(send_all(items, self.outlet, self.place), *also)

        async def wait() -> None:
            await delivery
            await self._record.delivered(turn_id, items)

        self._mailbox.spawn(wait())
