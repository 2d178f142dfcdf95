"""The owner of one conversation: the only thing that starts, cancels or switches its turn."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Coroutine, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.conversation import titles
from kirocord.chat.conversation.mailbox import Mailbox
from kirocord.chat.conversation.queue import MAX_QUEUED, Queue
from kirocord.chat.conversation.record import ConversationRecord
from kirocord.chat.features import wording as command_words
from kirocord.chat.outbox import OutboxItem, send_all
from kirocord.chat.outcomes import Cancelled, CannotError, Result
from kirocord.chat.ports import Mark, Outlet, Reply
from kirocord.chat.turns import wording as words
from kirocord.chat.turns.reconciler import Reconciler
from kirocord.chat.turns.runner import Runner
from kirocord.chat.turns.sessions import Sessions
from kirocord.chat.turns.transcript import Transcript
from kirocord.chat.turns.turn import Phase, Turn, TurnKind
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
    """Does one thing at a time: a turn, or an errand between turns. Errands go first."""

    def __init__(
        self,
        row: ConversationRecord,
        mailbox: Mailbox,
        outlet: Outlet,
        chooser: Chooser,
        sessions: Sessions,
        runner: Runner,
        *,
        on_event: Callable[[Event], None],
        may_run: Callable[[], bool],
    ) -> None:
        self.place = row.place
        self.row = row
        self.outlet = outlet
        self.on_event = on_event
        self.turn: Turn | None = None
        self.queue = Queue()
        self._mailbox = mailbox
        self._chooser = chooser
        self._sessions = sessions
        self._runner = runner
        self._may_run = may_run
        self._is_loaded = False
        self._is_refusing = False
        self._jobs: deque[asyncio.Event] = deque()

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
    def has_jobs(self) -> bool:
        return bool(self._jobs)

    # Steps and errands

    def in_order(self, step: Callable[[], Awaitable[_T]]) -> Awaitable[_T]:
        """Run a step, which waits for the store alone. Giving up on it doesn't break it off."""

        async def loaded() -> _T:
            if not self._is_loaded:
                await self._load()
            return await step()

        return _shielded(self._mailbox.post(loaded))

    def schedule_exclusive(self, job: Callable[[], Awaitable[_T]]) -> Awaitable[_T]:
        """Line up work that no turn may overlap. Call this in a step."""

        async def finish() -> None:
            self._jobs.popleft()
            await self._advance()

        async def run() -> _T:
            await its_turn.wait()
            try:
                return await job()
            finally:
                self.in_order(finish)

        self._jobs.append(its_turn := asyncio.Event())
        if not self.turn:
            self._jobs[0].set()
        return _shielded(self._mailbox.spawn(run()))

    async def run_exclusive(
        self, job: Callable[[], Awaitable[_T]], *, may_wait: bool = False
    ) -> _T:
        """Run an errand. While a turn runs, wait for its end or raise `CannotError`."""

        async def step() -> Awaitable[_T]:
            if self.is_running and not may_wait:
                raise CannotError("a turn is running. Wait for it, or cancel it")
            return self.schedule_exclusive(job)

        return await (await self.in_order(step))

    @_step
    async def record(self, change: Callable[[State], State], *also: Statement) -> None:
        """Store what a turn or an errand has done."""
        await self.row.record(change(self.row.state), *also)

    # Messages

    @_step
    async def take(self, message: Message, *, steers: bool = False) -> bool:
        """Store a message and queue it, or steer the turn with it. A refusal is said once."""
        bot_turns = self._bot_turns_with(message)
        turn = self.turn
        if bot_turns > _MAX_BOT_TURNS:
            if self.row.preferences.bot_turns == _MAX_BOT_TURNS:
                await self.row.count_bot_turns(bot_turns)
                self.outlet.say(self.place, words.ENOUGH_FROM_BOTS, message)
            return False
        is_full = self.queue.is_full or bool(turn and len(turn.steering.pending) >= MAX_QUEUED)
        was_refusing = self._is_refusing
        self._is_refusing = is_full
        if is_full:
            if not was_refusing:
                self.outlet.say(self.place, words.queue_full(MAX_QUEUED), message)
            return False
        steered = turn if steers and turn and turn.can_be_steered else None
        await self.row.add(message, bot_turns, is_started=bool(steered))
        if steered:
            steered.steering.add(message)
        else:
            self.queue.waiting.append(message)
            if steers and turn and turn.kind is TurnKind.ANSWER and not turn.has_prompted:
                turn.stop(Result.SUPERSEDED)
            await self._advance()
        if steered or self.queue.find(message.id):
            self.outlet.mark(message, Mark.QUEUED)
        return True

    @_step
    async def start_over(
        self,
        state: Callable[[State], State],
        messages: Sequence[Message],
        also: Sequence[Statement],
        wants: Preferences | None = None,
    ) -> None:
        """Put messages at the head of the queue, in one write with what leads up to them."""
        await self.row.put_first(state(self.row.state), messages, also, wants)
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
            await self._replace(
                messages, [e.edited(now) if e.id == message_id else e for e in messages]
            )

    @_step
    async def withdraw(self, message_id: str) -> None:
        """Drop a message, and all quotations of it."""
        for messages in self._message_lists():
            await self._replace(messages, without_message(messages, message_id))

    @_step
    async def note_person(self) -> None:
        """Take messages from bots again, as a person has written."""
        await self.row.count_bot_turns(0)

    @_step
    async def warm(self) -> None:
        """Have the session loaded, as a message is on its way."""
        if self._may_run() and not (self.is_busy or self.row.state.is_released):
            self._sessions.warm(self)

    # Commands

    @_step
    async def join(self) -> None:
        """Make the thread the bot's."""
        await self.row.join()

    @_step
    async def mute(self, *, is_muted: bool) -> None:
        """Set whether each message needs a mention."""
        await self.row.mute(is_muted=is_muted)

    @_step
    async def cancel(self, *, drop_queue: bool = False, turn_id: str = "") -> Cancelled:
        """Stop the turn and drop its input. With an id, stop only that turn."""
        if turn_id and not (self.turn and self.turn.id == turn_id):
            return Cancelled(had_turn=False)
        return await self._cancel(drop_queue=drop_queue)

    @_step
    async def rotate(self) -> None:
        """Cancel, and forget the session."""
        await self.row.rotate()
        await self._cancel(drop_queue=False)
        self._sessions.discard(self.place)

    @_step
    async def compact(self, person: Person) -> Reply | None:
        """Start the agent's own compaction as a turn, or say why not."""
        if self.is_busy:
            return command_words.TOO_BUSY_TO_COMPACT
        if not self.row.state.session or self.row.state.is_broken:
            return command_words.NOTHING_TO_COMPACT
        self._start(Turn(TurnKind.COMPACTION, (person,)))
        return None

    async def delete(self) -> None:
        """Stop everything, and remove the session, the folder and the row."""

        async def remove() -> None:
            await self._sessions.remove(self.place, self.row.state)
            await self.in_order(self.row.remove)

        self.cancel(drop_queue=True)
        await self.run_exclusive(remove, may_wait=True)

    # The bot's own life

    @_step
    async def recover(self) -> None:
        """Do what is due: what the last process left, or the end of a loan."""
        await self._advance()

    @_step
    async def interrupt(self) -> None:
        """Stop the turn, for a shutdown. The queue stays in the store."""
        if self.turn:
            self.turn.stop(Result.INTERRUPTED)

    # What a turn or its session reports

    @_step
    async def hear(self, event: Event) -> None:
        """Take what the session reports between turns, or its title."""
        state = self.row.state
        agent = self._chooser.agent(self.row.preferences.pins)
        match event:
            case ModelChanged():
                self.outlet.say(self.place, words.model_changed(event))
            # The next turn takes it out of a mode that no owner chose.
            case ModeChanged(after=mode) if agent and not agent.is_for_owners(mode):
                self.outlet.say(self.place, words.mode_changed(event))
                await self.row.keep_mode(mode)
            case Usage(credits=spent, total_cost=total) if spent or total:
                usd = total.since(state.total_cost).usd if total else None
                charge = Charge(state.last_authors, state.last_model, spent or 0, usd)
                await self.row.spend(charge, total)
            case Titled(title) if named := titles.rename(self.outlet, self.place, state, title):
                await self.row.record(named)
        await self._advance()

    @_step
    async def begin(self, turn: Turn, session: SessionRef, reconciler: Reconciler) -> bool:
        """Mark the turn as started, unless the conversation wants something else by now."""
        if turn.stop_cause or reconciler.wanted != self.row.preferences.pins:
            return False
        turn.tally.session = session
        turn.temporary_switch = self.row.preferences.temporary_switch
        await self.row.begin(turn, reconciler)
        turn.enter(Phase.PROMPTED)
        return True

    def refuse(self, turn: Turn, people: Collection[str]) -> None:
        """Take these people's messages out of a turn that hasn't begun, for good."""
        refused = [each for each in turn.messages if each.asker.id in people]
        turn.messages = [each for each in turn.messages if each not in refused]
        turn.authors = authors_of(turn.messages) or turn.authors
        self.in_order(lambda: self._drop(refused))

    @_step
    async def spend(self, charge: Charge, total: Cost | None = None) -> None:
        """Store a charge, and with it the session's total if that has grown."""
        await self.row.spend(charge, total)

    @_step
    async def keep_mode(self, mode: str) -> None:
        """Make a mode that the agent has entered the conversation's."""
        await self.row.keep_mode(mode)

    def _message_lists(self) -> list[list[Message]]:
        queued = [self.queue.waiting, self.queue.to_repeat]
        return [*queued, self.turn.messages, self.turn.steering.pending] if self.turn else queued

    async def _replace(self, messages: list[Message], new: list[Message]) -> None:
        """Change one of the lists of messages. A turn that has not begun starts again."""
        if new == messages:
            return
        dropped = [each for each in messages if each.id not in {one.id for one in new}]
        edited = [each for each in new if each not in messages]
        messages[:] = new
        await self.row.forget(dropped)
        for message in edited:
            await self.row.edit(message)
        if self.turn and messages is self.turn.messages and not self.turn.has_prompted:
            self.turn.stop(Result.SUPERSEDED)

    async def _load(self) -> None:
        self.queue.waiting, held = await self.row.load()
        self._is_loaded = True
        for turn_id, items in held.items():
            self._deliver(turn_id, items)
        if left := list(self.queue):
            self.schedule_exclusive(lambda: asyncio.gather(*map(self._recheck, left)))

    async def _recheck(self, message: Message) -> None:
        """Put a message that an earlier run queued through the gate, and read it anew."""
        sponsor = message.turn_options.sponsor
        asked = replace(message, author=sponsor, origin="") if sponsor else message
        if not (now := await self.outlet.recheck(self.place, asked)):
            self.outlet.mark(message, Mark.DROPPED)
            await self.withdraw(message.id)
        elif not sponsor:
            await self.amend(message.id, now)

    def _bot_turns_with(self, message: Message) -> int:
        if not message.author.is_bot:
            return 0
        shares_a_turn = any(each.author.is_bot for each in self.queue)
        return self.row.preferences.bot_turns + (not shares_a_turn)

    async def _advance(self) -> None:
        if self.turn:
            return
        if (
            (temporary_switch := self.row.preferences.temporary_switch)
            and temporary_switch.is_over
            and self._may_run()
        ):
            await self.row.end_temporary_switch(temporary_switch)
            self.outlet.say(
                self.place, words.back_on(self._chooser.current(self.place, Setting.MODEL))
            )
        state = self.row.state
        if self._jobs:
            self._jobs[0].set()
        elif self._may_run() and self._sessions.has_unprompted(self.place, state):
            self._start(Turn(TurnKind.UNPROMPTED, state.last_authors))
        elif self._may_run() and self.queue:
            messages = self.queue.take_next()
            for message in messages:
                self.outlet.mark(message, Mark.RUNNING)
            self._start(
                Turn(TurnKind(messages[0].turn_options.intent), authors_of(messages), messages)
            )

    async def _cancel(self, *, drop_queue: bool) -> Cancelled:
        queue = self.queue
        turn = self.turn if self.turn and self.turn.can_be_cancelled else None
        had_turn = bool(turn or queue.to_repeat)
        dropped = queue.waiting if drop_queue else []
        unwanted = [*queue.to_repeat, *dropped]
        queue.to_repeat = []
        queue.waiting = [] if drop_queue else queue.waiting
        if turn:
            unwanted += [*turn.messages, *turn.steering.pending]
            turn.stop(Result.CANCELLED)
        return Cancelled(had_turn, len(dropped), len(queue.waiting), await self._drop(unwanted))

    async def _drop(self, messages: Sequence[Message]) -> bool:
        for message in messages:
            self.outlet.mark(message, Mark.DROPPED)
        return await self.row.forget(messages)

    def _start(self, turn: Turn) -> None:
        async def run() -> None:
            await self._runner.run(turn, self, transcript)
            # Before the last checkpoint, so that no crash during it can lose the answer.
            await self._end(turn, transcript)
            await self._runner.measure(turn, self.place)
            self._finish(turn, transcript)

        self.turn = turn
        transcript = Transcript(self.outlet, self.place, turn)
        turn.follows = self.row.state.retry_at
        self._mailbox.spawn(run())

    @_step
    async def _end(self, turn: Turn, transcript: Transcript) -> None:
        untaken = [] if turn.stop_cause is Result.CANCELLED else turn.steering.pending
        self.queue.waiting[:0] = untaken
        turn.steering.pending = []
        await self.row.end(turn, transcript, untaken)
        if turn.breaks_session:
            self._sessions.discard(self.place)

    @_step
    async def _finish(self, turn: Turn, transcript: Transcript) -> None:
        self._deliver(turn.id, await self.row.finish(turn, transcript), transcript.delivered())
        if turn.fate_of_input is Result.SUPERSEDED:
            self.queue.to_repeat = turn.messages
        self.turn = None
        await self._advance()

    def _deliver(self, turn_id: str, items: Sequence[OutboxItem], *also: Awaitable[object]) -> None:
        """Send stored letters, and delete them once people have them."""
        delivery = asyncio.gather(send_all(items, self.outlet, self.place), *also)

        async def wait() -> None:
            await delivery
            await self.row.delivered(turn_id, items)

        self._mailbox.spawn(wait())
