"""The owner of one conversation: the only thing that starts, cancels or switches its turn."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Coroutine, Sequence
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from kirocord.chat.choices.chooser import Chooser, Switch
from kirocord.chat.conversation.letters import Letter, send_all
from kirocord.chat.conversation.mailbox import Mailbox
from kirocord.chat.conversation.queue import MAX_QUEUED, Queue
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
from kirocord.store.ledger import Charge
from kirocord_acp.catalog import Setting
from kirocord_acp.errors import AgentError
from kirocord_acp.events import Cost, Event, ModeChanged, ModelChanged, Usage
from kirocord_acp.session import SessionRef
from kirocord_acp.transports.base import Site

_P = ParamSpec("_P")
_T = TypeVar("_T")

_MAX_BOT_TURNS = 3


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
        self.queue = Queue()
        self._mailbox, self._chooser, self._sessions = mailbox, chooser, sessions
        self._runner, self._is_closed, self._is_loaded = runner, is_closed, False
        self._is_refusing = False
        self._errands: deque[asyncio.Event] = deque()

    @property
    def is_running(self) -> bool:
        return bool(self.queue.to_repeat or (self.turn and self.turn.is_running))

    @property
    def is_busy(self) -> bool:
        return bool(self.turn or self._errands)

    @_step
    async def take(self, message: Message) -> bool:
        """Store a message and queue it. Return false if it is refused, which is said once."""
        bot_turns = self._bot_turns_with(message)
        if bot_turns > _MAX_BOT_TURNS:
            if self.row.preferences.bot_turns == _MAX_BOT_TURNS:
                await self.row.count_bot_turns(bot_turns)
                self.outlet.say(self.place, words.ENOUGH_FROM_BOTS, message)
            return False
        was_refusing, self._is_refusing = self._is_refusing, self.queue.is_full
        if self._is_refusing:
            if not was_refusing:
                self.outlet.say(self.place, words.queue_full(MAX_QUEUED), message)
            return False
        await self.row.add(message, bot_turns)
        self.queue.waiting.append(message)
        self._advance()
        if self.queue.find(message.id):
            self.outlet.mark(message, Mark.QUEUED)
        return True

    @_step
    async def amend(self, message_id: str, now: Message | None) -> None:
        """Give a message that waits its new text, or with none drop it."""
        turn = self.turn
        for messages in (self.queue.waiting, self.queue.to_repeat, turn.messages if turn else []):
            if old := next((each for each in messages if each.id == message_id), None):
                if (new := now and old.edited(now)) == old:
                    return
                index = messages.index(old)
                messages[index : index + 1] = [new] if new else []
                await (self.row.edit(new) if new else self.row.forget([old]))
                if turn and messages is turn.messages and not turn.has_prompted:
                    turn.stop(Result.SUPERSEDED)

    @_step
    async def note_person(self) -> None:
        """Take messages from bots again, as a person has written."""
        await self.row.count_bot_turns(0)

    @_step
    async def warm(self) -> None:
        """Have the session loaded, as a message is on its way."""
        if not (self.is_busy or self._is_closed):
            self._sessions.warm(self)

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
                    await self.row.spend(charge, total)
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

    def refuse(self, turn: Turn, people: Collection[str]) -> None:
        """Take these people's messages out of a turn that hasn't begun, for good."""
        refused = [each for each in turn.messages if each.asker.id in people]
        turn.messages = [each for each in turn.messages if each not in refused]
        turn.authors = authors_of(turn.messages) or turn.authors
        self._post(lambda: self._drop(refused))

    def spend(self, charge: Charge, total: Cost | None = None) -> None:
        """Store a charge, and with it the session's total if that has grown."""
        self._post(lambda: self.row.spend(charge, total))

    def keep_mode(self, mode: str) -> None:
        """Make a mode that the agent has entered the conversation's."""
        self._post(lambda: self.row.keep_mode(mode))

    def _post(self, step: Callable[[], Awaitable[_T]]) -> asyncio.Task[_T]:
        async def loaded() -> _T:
            if not self._is_loaded:
                await self._load()
                self._is_loaded = True
            return await step()

        return self._mailbox.post(loaded)

    async def _load(self) -> None:
        self.queue.waiting, held = await self.row.load()
        for turn_id, letters in held.items():
            self._deliver(turn_id, letters)
        if left := list(self.queue):
            self._between_turns(lambda: asyncio.gather(*map(self._recheck, left)))

    async def _recheck(self, message: Message) -> None:
        """Put a message that an earlier run queued through the gate, and read it anew."""
        if not (now := await self.outlet.recheck(self.place, message)):
            self.outlet.mark(message, Mark.DROPPED)
        await self.amend(message.id, now)

    def _bot_turns_with(self, message: Message) -> int:
        if not message.author.is_bot:
            return 0
        shares_a_turn = any(each.author.is_bot for each in self.queue)
        return self.row.preferences.bot_turns + (not shares_a_turn)

    def _advance(self) -> None:
        if self.turn:
            return
        state = self.row.state
        if self._errands:
            self._errands[0].set()
        elif not self._is_closed and self._sessions.has_unprompted(self.place, state):
            self._start(Turn(Kind.UNPROMPTED, state.last_authors))
        elif not self._is_closed and self.queue:
            messages = self.queue.take_next()
            for message in messages:
                self.outlet.mark(message, Mark.RUNNING)
            self._start(Turn(Kind(messages[0].terms.intent), authors_of(messages), messages))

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
        turn, queue = self.turn, self.queue
        is_stoppable = turn and (turn.is_running or turn.result is Result.SUPERSEDED)
        turn = turn if turn and is_stoppable and turn.stop_cause is not Result.CANCELLED else None
        had_turn, dropped = bool(turn or queue.to_repeat), queue.waiting if drop_queue else []
        unwanted = [*queue.to_repeat, *dropped, *(turn.messages if turn else ())]
        queue.to_repeat, queue.waiting = [], [] if drop_queue else queue.waiting
        if turn:
            turn.stop(Result.CANCELLED)
        return Cancelled(had_turn, len(dropped), len(queue.waiting), await self._drop(unwanted))

    async def _drop(self, messages: Sequence[Message]) -> bool:
        for message in messages:
            self.outlet.mark(message, Mark.DROPPED)
        return await self.row.forget(messages)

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
        restarts = is_first and bool(self.queue.to_repeat)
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
        letters = transcript.ending()
        await self.row.end(turn, transcript.answer, [*transcript.undelivered(), *letters])
        self._deliver(turn.id, letters, transcript.delivered())
        if turn.breaks_session:
            self._sessions.discard(self.place)
        if turn.fate_of_input is Result.SUPERSEDED:
            self.queue.to_repeat = turn.messages
        self.turn = None
        self._advance()

    def _deliver(self, turn_id: str, letters: Sequence[Letter], *also: Awaitable[object]) -> None:
        """Send stored letters, and delete them once people have them."""
        delivery = asyncio.gather(send_all(letters, self.outlet, self.place), *also)

        async def wait() -> None:
            await delivery
            await self.row.delivered(turn_id, letters)

        self._mailbox.spawn(wait())
