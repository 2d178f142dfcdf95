"""What is stored of one conversation. Only that conversation's steps write it."""

from collections.abc import Callable, Collection, Coroutine, Sequence
from dataclasses import replace

from kirocord import amounts
from kirocord.amounts import Amounts
from kirocord.chat.choices.defaults import agent_key_of
from kirocord.chat.choices.switch import Switch
from kirocord.chat.outbox import OutboxItem, deserialize, serialize
from kirocord.chat.outcomes import Result
from kirocord.chat.turns import endings
from kirocord.chat.turns.prompt import interruption_note, review_note
from kirocord.chat.turns.reconciler import Reconciler
from kirocord.chat.turns.transcript import Transcript
from kirocord.chat.turns.turn import ASKED, Phase, Turn, TurnKind
from kirocord.entities import Intent, Message, Place
from kirocord.models.pins import Pin, Pins, Source
from kirocord.store.database import Statement
from kirocord.store.ledger import Charge, today
from kirocord.store.receipts import dropping_receipts
from kirocord.store.state import Preferences, State
from kirocord.store.store import Store
from kirocord_acp.catalog import Setting
from kirocord_acp.events import Cost

# A message whose files the bot has died on so often is not taken up again.
_MAX_DEATHS = 2


class ConversationRecord:
    """Reads and writes one conversation's state, preferences, messages and turns.

    What people ask for shows here once it is on disk, so a failure changes nothing. What has
    happened anyway shows at once, and is written as soon as the store allows.
    """

    def __init__(
        self,
        store: Store,
        place: Place,
        preferences: Callable[[], Preferences],
        stay_awake: Callable[[Coroutine[None, None, None]], object],
    ) -> None:
        self.place = place
        self.state = State()
        self._store = store
        self._conversations = store.conversations
        self._turns = store.turns
        self._preferences = preferences
        self._stay_awake = stay_awake
        self._is_kept = bool(store.turns.keep_seconds)

    @property
    def preferences(self) -> Preferences:
        return self._preferences()

    async def load(self) -> tuple[list[Message], dict[str, list[OutboxItem]]]:
        """Return the queued messages, and by turn the replies that people have yet to get."""
        if not self._conversations.exists(self.place):
            return [], {}
        self.state = await self._conversations.state(self.place)
        queued, started = await self._conversations.messages(self.place)
        held = await self._store.outbox.held(self.place)
        items = {turn_id: deserialize(bodies) for turn_id, bodies in held.items()}
        unended = await self._turns.unended(self.place)
        if unended or started:
            turn_id = next(reversed(unended), self.state.last_turn) or started[-1].id
            items[turn_id] = await self._end_interrupted(turn_id, started, items.get(turn_id, []))
        for message in list(queued):
            if self.state.fetches.get(message.id, 0) >= _MAX_DEATHS:
                queued.remove(message)
                key = f"{message.id}-given-up"
                items[key] = endings.given_up(key, message)
                await self.record(None, *self._removing([message]), *self.holding(key, items[key]))
        return queued, items

    async def record(
        self, state: State | None = None, *also: Statement, preferences: Preferences | None = None
    ) -> bool:
        """Store a fact now, or as soon as the store recovers. Return whether it is on disk."""
        self.state = state or self.state
        preferences = preferences or self.preferences
        is_written = await self._conversations.write_or_retry(
            self.place, preferences, self.state, also
        )
        if not is_written:
            # Asleep, it would be loaded again from a store that is behind.
            self._stay_awake(self._store.until_flushed())
        return is_written

    # Messages

    async def add(self, message: Message, bot_turns: int, *, is_started: bool) -> None:
        """Store a message in the queue, or as one that the agent may have."""
        state = replace(self.state, called_in_by=self.state.called_in_by or message.emptied())
        if title := message.turn_options.thread_title:
            state = replace(state, titles=(title,))
        queueing = self._conversations.queueing(self.place, message)
        if is_started:
            queueing.append(self._conversations.starting(self.place, message))
        preferences = replace(self.preferences, is_joined=True, bot_turns=bot_turns)
        await self._save(state, *queueing, preferences=preferences)

    async def put_first(
        self,
        state: State,
        messages: Sequence[Message],
        also: Sequence[Statement],
        preferences: Preferences | None,
    ) -> None:
        """Store messages that a command has made, with what it did for them."""
        queueing = (s for each in messages for s in self._conversations.queueing(self.place, each))
        await self._save(state, *also, *queueing, preferences=preferences)

    async def edit(self, message: Message) -> None:
        """Store a queued message's new text."""
        await self.record(None, self._conversations.editing(self.place, message))

    async def forget(self, messages: Collection[Message]) -> bool:
        """Delete messages from the queue. Return false if that is not on disk yet."""
        return not messages or await self.record(None, *self._removing(messages))

    # Preferences

    async def count_bot_turns(self, number: int) -> None:
        """Store how many turns bots have asked for in a row."""
        await self.record(preferences=replace(self.preferences, bot_turns=number))

    async def join(self) -> None:
        """Make the thread the bot's."""
        await self._save(preferences=replace(self.preferences, is_joined=True))

    async def mute(self, *, is_muted: bool) -> None:
        """Set whether each message needs a mention."""
        await self._save(preferences=replace(self.preferences, is_muted=is_muted))

    async def pin(self, switch: Switch, *, is_accepted: bool) -> None:
        """Store a switch."""
        preferences = switch.applied_to(self.preferences)
        accepted = switch.pins if is_accepted else {}
        state = self._state_for(preferences, accepted=accepted)
        await self._save(state, preferences=preferences)

    async def end_temporary_switch(self) -> None:
        """Take the overlay off the conversation's own choice."""
        preferences = replace(self.preferences, temporary_switch=None)
        await self.record(self._state_for(preferences, accepted={}), preferences=preferences)

    async def keep_mode(self, mode: str) -> None:
        """Store a mode that the agent has entered."""
        pins = {Setting.MODE: Pin(mode, Source.CONVERSATION)}
        preferences = self.preferences.with_pins(pins)
        await self.record(self._state_for(preferences, accepted=pins), preferences=preferences)

    # Turns

    async def begin(self, turn: Turn, reconciler: Reconciler) -> None:
        """Store that a turn has started, on which session, and how that was set up."""
        state = self.state
        preferences = self.preferences
        if turn.kind is not TurnKind.REVIEW:
            state = replace(state, has_prompted=True, last_turn=turn.id)
        if not turn.is_away:
            if turn.tally.session != state.session:
                state = state.without_session()
            if not turn.override:
                state = replace(state, missing=tuple(reconciler.missing.values()))
            state = replace(
                state,
                session=turn.tally.session,
                session_of=(agent_key_of(preferences.pins), turn.project),
                is_released=False,
                accepted={**state.accepted, **reconciler.kept},
            )
            preferences = preferences.with_pins(reconciler.kept)
        started = (self._conversations.starting(self.place, each) for each in turn.messages)
        await self._save(
            state, *started, *self._saving(turn, Phase.PROMPTED), preferences=preferences
        )

    async def spend(self, charge: Charge, total: Cost | None) -> None:
        """Store a charge in the ledger and in the conversation's sums."""
        before = Amounts(credits=self.state.credits, tokens=self.state.tokens)
        sums = amounts.total([before, charge.amounts])
        state = replace(self.state, credits=sums.credits, tokens=sums.tokens)
        if total:
            state = replace(state, total_cost=total, has_outside_costs=False)
        await self.record(state, *charge.statements(today()))

    async def end(self, turn: Turn, transcript: Transcript, untaken: Sequence[Message]) -> None:
        """Store how a turn ended, its last replies, and the corrections that wait again."""
        preferences = self.preferences
        is_superseded = turn.fate_of_input is Result.SUPERSEDED
        switch = preferences.temporary_switch
        counts = turn.kind in (TurnKind.ANSWER, TurnKind.COMMAND) and not is_superseded
        if counts and switch and switch.is_same_as(turn.temporary_switch):
            preferences = replace(preferences, temporary_switch=switch.after_a_turn())
        is_done_with = not (is_superseded or turn.fate_of_input is Result.INTERRUPTED)
        also = [self._conversations.requeueing(self.place, each) for each in untaken]
        if is_done_with:
            also += self._removing(turn.messages)
        state = _after(turn, self.state)
        if turn.kind is TurnKind.REVIEW and turn.result is Result.FINISHED and transcript.answer:
            afterwords = (each.turn_options.afterword for each in turn.messages)
            state = state.with_note(review_note("\n".join([transcript.answer, *afterwords])))
        await self._store_ending(turn, transcript, state, *also, preferences=preferences)

    async def finish(self, turn: Turn, transcript: Transcript) -> list[OutboxItem]:
        """Store what the last checkpoint has added. Return the items that end the turn."""
        if turn.changes:
            await self._store_ending(turn, transcript, self.state)
        return transcript.ending(is_kept=self._is_kept)

    def holding(self, key: str, items: Sequence[OutboxItem]) -> list[Statement]:
        """The statements that keep replies until people have them."""
        return self._store.outbox.holding(self.place, key, serialize(items))

    async def delivered(self, turn: str, items: Sequence[OutboxItem]) -> None:
        """Delete the items that people have by now, and the receipts that are done with."""
        settled = [each.retires for each in items if each.retires]
        if not endings.has_only_retry(items):
            settled.append(turn)
        await self._store.outbox.delivered(self.place, turn, settled)
        self._stay_awake(self._store.until_flushed())

    async def rotate(self) -> None:
        """Forget the session, and have no recap reach back past now."""
        recap_after = await self._turns.last_number()
        await self._save(replace(self.state.without_session(), recap_after=recap_after, notes=()))

    async def remove(self) -> None:
        """Delete the conversation and its text."""
        statements = [self._turns.forgetting(self.place)]
        if self.state.retry_at:
            statements.append(dropping_receipts(self.state.retry_at))
        await self._conversations.remove(self.place, *statements)

    async def _end_interrupted(
        self, turn_id: str, started: Sequence[Message], undelivered: Sequence[OutboxItem]
    ) -> list[OutboxItem]:
        """End the turn that a restart cut short. Return all that people have yet to get of it."""
        state = self.state
        may_retry = self._is_kept and turn_id == state.last_turn
        notice = endings.interrupted(turn_id, started, state.retry_at, may_retry=may_retry)
        items = [*undelivered, *notice]
        was_a_review = any(each.turn_options.intent is Intent.REVIEW for each in started)
        if state.session and not (state.interruption or was_a_review):
            state = replace(state, interruption=interruption_note())
        await self.record(
            replace(state, retry_at=turn_id if may_retry else ""),
            self._turns.interrupting(self.place),
            *self._removing(started),
            *self.holding(turn_id, items),
        )
        return items

    def _state_for(self, preferences: Preferences, *, accepted: Pins) -> State:
        """The state under new preferences, with the pins that the agent has just accepted."""
        # What one agent has accepted is nothing to fall back to on another.
        if agent_key_of(preferences.pins) != agent_key_of(self.preferences.pins):
            return replace(self.state, accepted=accepted)
        return replace(self.state, accepted={**self.state.accepted, **accepted})

    async def _store_ending(
        self,
        turn: Turn,
        transcript: Transcript,
        state: State,
        *also: Statement,
        preferences: Preferences | None = None,
    ) -> None:
        items = transcript.ending(is_kept=self._is_kept)
        await self.record(
            replace(state, retry_at=turn.id if endings.has_only_retry(items) else ""),
            *also,
            *self._saving(turn, Phase.ENDED, transcript.answer),
            *self.holding(turn.id, [*transcript.undelivered(), *items]),
            preferences=preferences,
        )

    def _removing(self, messages: Collection[Message]) -> list[Statement]:
        return [self._conversations.removing(self.place, each) for each in messages]

    def _saving(self, turn: Turn, phase: Phase, answer: str = "") -> Sequence[Statement]:
        record = turn.to_record(self.place, phase)
        return self._turns.saving(record, turn.to_text(answer), turn.changes)

    async def _save(
        self, state: State | None = None, *also: Statement, preferences: Preferences | None = None
    ) -> None:
        state = state or self.state
        await self._conversations.save(self.place, preferences or self.preferences, state, also)
        self.state = state


def _after(turn: Turn, state: State) -> State:
    """The state after a turn: above all, what its session's next prompt must be told."""
    tally = turn.tally
    result = turn.result
    state = replace(state, stepped_down_on=turn.stepped_down_on or state.stepped_down_on)
    if not tally.session or tally.session != state.session:
        return state
    if turn.kind in ASKED and (result is not Result.FAILED or tally.has_output):
        state = replace(state.without_notes(turn.told_notes), interruption="")
    tools = [each.title for each in tally.tools.values()]
    if result is not Result.FINISHED and (result is not Result.FAILED or tools):
        state = replace(state, interruption=interruption_note(tools))
    if tally.context_percent is not None:
        state = replace(state, context_percent=tally.context_percent)
    return replace(
        state,
        last_failure=turn.failure,
        is_broken=turn.breaks_session,
        last_authors=turn.authors,
        last_model=turn.model_label,
    )
