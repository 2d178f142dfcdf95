"""The owner of one conversation: the only thing that starts, cancels or switches its turn."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from kirocord.chat.choices.chooser import Chooser, Switch
from kirocord.chat.conversation.mailbox import Mailbox
from kirocord.chat.conversation.row import Row
from kirocord.chat.outcomes import (
    Cancelled,
    Effect,
    NotSwitched,
    Refusal,
    Result,
    Switched,
    SwitchOutcome,
)
from kirocord.chat.ports import Mark, Outlet, Reply
from kirocord.chat.turns.reconciler import Reconciler
from kirocord.chat.turns.runner import Runner
from kirocord.chat.turns.sessions import Sessions
from kirocord.chat.turns.transcript import Transcript
from kirocord.chat.turns.turn import Kind, Phase, Turn
from kirocord.chat.wording import commands as command_words
from kirocord.chat.wording import turns as words
from kirocord.entities import Message, Person, authors_of
from kirocord.models.pins import Pin, Source
from kirocord.store.database import StoreError
from kirocord.store.ledger import Charge
from kirocord_acp.catalog import Setting
from kirocord_acp.errors import AgentError
from kirocord_acp.events import Cost, Event, ModeChanged, ModelChanged, Usage
from kirocord_acp.session import SessionRef
from kirocord_acp.transports.base import Site

_log = logging.getLogger(__name__)
_P = ParamSpec("_P")
_T = TypeVar("_T")

MAX_QUEUED = 50


def _step(
    method: Callable[Concatenate["Conversation", _P], Coroutine[Any, Any, _T]],
) -> Callable[Concatenate["Conversation", _P], Awaitable[_T]]:
    """Make a method take its place in line when called. Giving up on it doesn't break it off."""

    @wraps(method)
    def post(self: "Conversation", /, *arguments: _P.args, **named: _P.kwargs) -> Awaitable[_T]:
        return asyncio.shield(self._post(lambda: method(self, *arguments, **named)))

    return post


def _done(result: _T) -> Awaitable[_T]:
    future: asyncio.Future[_T] = asyncio.Future()
    future.set_result(result)
    return future


class Conversation:
    """Does one thing at a time: a turn, or an errand between turns. Errands go first."""

    def __init__(
        self,
        row: Row,
        mailbox: Mailbox,
        outlet: Outlet,
        chooser: Chooser,
        sessions: Sessions,
        runner: Runner,
        *,
        on_event: Callable[[Event], None],
        is_closed: bool,
    ) -> None:
        self.place, self.row, self.outlet, self.on_event = row.place, row, outlet, on_event
        self.turn: Turn | None = None
        self.queue: list[Message] = []
        self._mailbox, self._chooser, self._sessions = mailbox, chooser, sessions
        self._runner, self._is_closed, self._is_loaded = runner, is_closed, False
        self._errands: deque[asyncio.Event] = deque()
        self._to_repeat: list[Message] = []

    @property
    def is_running(self) -> bool:
        return bool(self._to_repeat or (self.turn and self.turn.is_running))

    @property
    def is_busy(self) -> bool:
        return bool(self.turn or self._errands)

    @_step
    async def take(self, message: Message) -> bool:
        """Store a message and queue it. Return false if the queue is full."""
        if len(self.queue) >= MAX_QUEUED:
            return False
        await self.row.add(message)
        self.outlet.mark(message, Mark.QUEUED if self.is_busy else Mark.RUNNING)
        self.queue.append(message)
        self._advance()
        return True

    @_step
    async def withdraw(self, message_id: str) -> None:
        """Drop a message. A turn that has it runs without it, unless its prompt has gone out."""
        turn = self.turn
        for messages in (self.queue, self._to_repeat, turn.messages if turn else []):
            if gone := [each for each in messages if each.id == message_id]:
                await self.row.forget(gone)
                messages.remove(gone[0])
                if turn and messages is turn.messages and not turn.has_prompted:
                    turn.stop(Result.SUPERSEDED)

    @_step
    async def join(self) -> None:
        """Make the thread the bot's."""
        await self.row.join()

    @_step
    async def mute(self, *, is_muted: bool) -> None:
        """Set whether each message needs a mention."""
        await self.row.mute(is_muted=is_muted)

    @_step
    async def switch(self, resolve: Callable[[], Switch | Refusal]) -> Awaitable[SwitchOutcome]:
        """Store a choice, or line it up to be sent. Return what to await for the outcome."""
        if not isinstance(switch := resolve(), Switch):
            return _done(switch)
        turn, before = self.turn, self._chooser.current(self.place, switch.setting)
        if self._errands or not (turn and turn.is_running):
            if not self._errands and switch.needs_new_session:
                return _done(await self._pin(switch, before, Effect.NOW))
        elif self._supersedes(switch, before, turn):
            turn.stop(Result.SUPERSEDED)
        else:
            is_late = turn.has_prompted and switch.label != before
            return _done(
                await self._pin(switch, before, Effect.NEXT_TURN if is_late else Effect.NOW)
            )
        return self._between_turns(partial(self._send, switch, is_first=not self._errands))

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
        self._start(Turn(Kind.COMPACTION, (person,)))
        return None

    @_step
    async def settled(self) -> None:
        """Do nothing, after the steps that are in line."""

    async def delete(self) -> None:
        """Stop everything, and remove the session, the folder and the row."""

        async def remove() -> None:
            await self._sessions.remove(self.place, self.row.state)
            await self._post(self.row.remove)

        async def step() -> Awaitable[None]:
            await self._cancel(drop_queue=True)
            return self._between_turns(remove)

        await asyncio.shield(await asyncio.shield(self._post(step)))

    def carry_on(self) -> None:
        """Pick up what the last process left."""

        async def step() -> None:
            self._advance()

        self._post(step)

    def close(self) -> None:
        """Interrupt the turn and start no other, for a shutdown. The queue stays in the store."""

        async def step() -> None:
            self._is_closed = True
            if self.turn:
                self.turn.stop(Result.INTERRUPTED)

        self._post(step)

    def hear(self, event: Event) -> None:
        """Take what the session reports between turns."""

        async def step() -> None:
            state, agent = self.row.state, self._chooser.agent(self.row.preferences.pins)
            match event:
                case ModelChanged():
                    self.outlet.say(self.place, words.model_changed(event))
                # The next turn takes it out of a mode that no owner chose.
                case ModeChanged(after=mode) if agent and not agent.is_for_owners(mode):
                    self.outlet.say(self.place, words.mode_changed(event))
                    self.keep_mode(mode)
                case Usage(credits=spent, total_cost=total) if spent or total:
                    usd = total.since(state.total_cost).usd if total else None
                    charge = Charge(state.last_authors, state.last_model, spent or 0, usd)
                    await self._despite_the_store(self.row.spend(charge, total))
            self._advance()

        self._post(step)

    @_step
    async def begin(self, turn: Turn, session: SessionRef, reconciler: Reconciler) -> bool:
        """Mark the turn as started, unless the conversation wants something else by now."""
        if turn.stop_cause or reconciler.wanted != self.row.preferences.pins:
            return False
        turn.tally.session = session
        await self.row.begin(turn, reconciler)
        turn.enter(Phase.PROMPTED)
        return True

    @_step
    async def adopt(self, site: Site) -> None:
        """Make a worktree this conversation's."""
        await self.row.adopt(site)

    def spend(self, charge: Charge, total: Cost | None = None) -> None:
        """Store a charge, and with it the session's total if that has grown."""
        self._post(lambda: self._despite_the_store(self.row.spend(charge, total)))

    def keep_mode(self, mode: str) -> None:
        """Make a mode that the agent has entered the conversation's."""
        pins = {Setting.MODE: Pin(mode, Source.CONVERSATION)}
        self._post(lambda: self._despite_the_store(self.row.pin(pins, is_accepted=True)))

    def _post(self, step: Callable[[], Awaitable[_T]]) -> asyncio.Task[_T]:
        async def loaded() -> _T:
            if not self._is_loaded:
                await self._load()
                self._is_loaded = True
            return await step()

        return self._mailbox.post(loaded)

    async def _load(self) -> None:
        self.queue, started = await self.row.load()
        if started:
            notice = words.interrupted(authors_of(started))
            delivery = self.outlet.say(self.place, notice, started[-1])
            self._mailbox.spawn(self._forget_after(delivery, started))

    def _advance(self) -> None:
        if self.turn:
            return
        state = self.row.state
        if self._errands:
            self._errands[0].set()
        elif not self._is_closed and self._sessions.has_unprompted(self.place, state):
            self._start(Turn(Kind.UNPROMPTED, state.last_authors))
        elif not self._is_closed and (messages := self._to_repeat + self.queue):
            self._to_repeat, self.queue = [], []
            self._start(Turn(Kind.ANSWER, authors_of(messages), messages))

    def _between_turns(self, errand: Callable[[], Awaitable[_T]]) -> asyncio.Task[_T]:
        """Line up work that no turn may overlap. Call this in a step."""

        async def finish() -> None:
            self._errands.popleft()
            self._advance()

        async def run() -> _T:
            await its_turn.wait()
            try:
                return await errand()
            finally:
                self._post(finish)

        self._errands.append(its_turn := asyncio.Event())
        self._advance()
        return self._mailbox.spawn(run())

    async def _cancel(self, *, drop_queue: bool) -> Cancelled:
        turn = self.turn
        had_turn = bool(self._to_repeat or (turn and turn.stop_cause is not Result.CANCELLED))
        dropped = self.queue if drop_queue else []
        if turn:
            turn.stop(Result.CANCELLED)
        unwanted = [*self._to_repeat, *dropped, *(turn.messages if turn else ())]
        self._to_repeat, self.queue = [], [] if drop_queue else self.queue
        await self._despite_the_store(self.row.forget(unwanted))
        return Cancelled(had_turn, len(dropped), len(self.queue))

    def _supersedes(self, switch: Switch, before: str, turn: Turn) -> bool:
        return (
            self._chooser.config.models.while_busy == "supersede"
            and switch.setting is Setting.MODEL
            and turn.kind is Kind.ANSWER
            and turn.has_prompted
            and switch.label not in (before, turn.tally.model, turn.model_label)
        )

    async def _send(self, switch: Switch, *, is_first: bool) -> SwitchOutcome:
        before = self._chooser.current(self.place, switch.setting)
        restarts = is_first and bool(self._to_repeat)
        try:
            is_accepted = await self._sessions.choose(self.place, switch)
        except AgentError as error:
            return NotSwitched(switch.setting, switch.label, error, before, restarts)
        effect = Effect.RESTARTS if restarts else Effect.NOW
        return await self._post(lambda: self._pin(switch, before, effect, is_accepted=is_accepted))

    async def _pin(
        self, switch: Switch, before: str, effect: Effect, *, is_accepted: bool = False
    ) -> Switched:
        await self.row.pin(switch.pins, is_accepted=is_accepted)
        return switch.made(before, effect)

    def _start(self, turn: Turn) -> None:
        async def run() -> None:
            await self._runner.run(turn, self, transcript)
            self._post(lambda: self._end(turn, transcript))

        self.turn, transcript = turn, Transcript(self.outlet, self.place, turn)
        self._mailbox.spawn(run())

    async def _end(self, turn: Turn, transcript: Transcript) -> None:
        # A cancel or a shutdown may have come since the agent stopped.
        result = turn.stop_cause if turn.result is Result.SUPERSEDED else turn.result
        await self._despite_the_store(self.row.end(turn, transcript.answer))
        if turn.breaks_session:
            self._sessions.discard(self.place)
        if result is Result.SUPERSEDED:
            self._to_repeat = turn.messages
        elif result is not Result.INTERRUPTED:
            self._mailbox.spawn(self._forget_after(transcript.delivered(), turn.messages))
        self.turn = None
        self._advance()

    async def _forget_after(self, delivery: Awaitable[None], messages: Sequence[Message]) -> None:
        """Until people have the answer, a crash must still be reported to them."""
        await delivery
        self._post(lambda: self._despite_the_store(self.row.forget(messages)))

    async def _despite_the_store(self, write: Awaitable[None]) -> None:
        try:
            await write
        except StoreError as error:
            _log.error("In %s, %s", self.place.key, error)
