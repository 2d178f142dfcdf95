"""The stored half of one conversation. Only its owner calls what writes."""

from collections.abc import Callable, Collection, Coroutine, Sequence
from dataclasses import replace

from kirocord.chat.choices.defaults import agent_key_of
from kirocord.chat.conversation.letters import Letter, opened, sealed
from kirocord.chat.outcomes import Result
from kirocord.chat.turns.prompt import interruption_note
from kirocord.chat.turns.reconciler import Reconciler
from kirocord.chat.turns.turn import Phase, Turn
from kirocord.chat.wording import endings
from kirocord.entities import Message, Place
from kirocord.models.pins import Pin, Pins, Source
from kirocord.store.conversations import Preferences, State
from kirocord.store.database import Statement
from kirocord.store.ledger import Charge, today
from kirocord.store.store import Store
from kirocord.store.turns import Figures
from kirocord_acp.catalog import Setting
from kirocord_acp.events import Cost
from kirocord_acp.transports.base import Site


class Row:
    """Reads and writes it.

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
        self.place, self.state = place, State()
        self._store, self._conversations, self._turns = store, store.conversations, store.turns
        self._preferences, self._stay_awake = preferences, stay_awake

    @property
    def preferences(self) -> Preferences:
        return self._preferences()

    async def load(self) -> tuple[list[Message], dict[str, list[Letter]]]:
        """Return the queued messages, and by turn the letters that people have yet to get."""
        if not self._conversations.preferences(self.place):
            return [], {}
        self.state = await self._conversations.state(self.place)
        queued, started = await self._conversations.messages(self.place)
        held = await self._store.outbox.held(self.place)
        letters = {turn: opened(bodies) for turn, bodies in held.items()}
        if (unended := await self._turns.unended(self.place)) or started:
            turn = next(reversed(unended), self.state.last_turn) or started[-1].id
            letters[turn] = [*letters.get(turn, ()), *endings.interrupted(turn, started)]
            note = self.state.interruption or (interruption_note() if self.state.session else "")
            await self._insist(
                replace(self.state, interruption=note),
                self._turns.interrupting(self.place),
                *self._removing(started),
                *self._holding(turn, letters[turn]),
            )
        return queued, letters

    async def add(self, message: Message, bot_turns: int) -> None:
        """Store a message in the queue."""
        state = replace(self.state, called_in_by=self.state.called_in_by or message.emptied())
        wants = replace(self.preferences, is_joined=True, bot_turns=bot_turns)
        await self._save(state, *self._conversations.queueing(self.place, message), wants=wants)

    async def edit(self, message: Message) -> None:
        """Store a queued message's new text."""
        await self._insist(None, self._conversations.editing(self.place, message))

    async def forget(self, messages: Collection[Message]) -> bool:
        """Delete messages from the queue. Return false if that is not on disk yet."""
        return not messages or await self._insist(None, *self._removing(messages))

    async def count_bot_turns(self, number: int) -> None:
        """Store how many turns bots have asked for in a row."""
        await self._insist(wants=replace(self.preferences, bot_turns=number))

    async def join(self) -> None:
        """Make the thread the bot's."""
        await self._save(wants=replace(self.preferences, is_joined=True))

    async def mute(self, *, is_muted: bool) -> None:
        """Set whether each message needs a mention."""
        await self._save(wants=replace(self.preferences, is_muted=is_muted))

    async def pin(self, pins: Pins, *, is_accepted: bool) -> None:
        """Store choices. What one agent has accepted is nothing to fall back to on another."""
        before = self.preferences.pins
        stays = agent_key_of(before) == agent_key_of(after := {**before, **pins})
        accepted = {**(self.state.accepted if stays else {}), **(pins if is_accepted else {})}
        state = replace(self.state, accepted=accepted)
        await self._save(state, wants=replace(self.preferences, pins=after))

    async def keep_mode(self, mode: str) -> None:
        """Store a mode that the agent has entered."""
        pins = {Setting.MODE: Pin(mode, Source.CONVERSATION)}
        state = replace(self.state, accepted={**self.state.accepted, **pins})
        wants = replace(self.preferences, pins={**self.preferences.pins, **pins})
        await self._insist(state, wants=wants)

    async def adopt(self, site: Site) -> None:
        """Store which worktree is this conversation's."""
        worktrees = {**self.state.worktrees, site.project: site.worktree}
        await self._save(replace(self.state, worktrees=worktrees))

    async def begin(self, turn: Turn, reconciler: Reconciler) -> None:
        """Store that a turn has started, on which session, and how that was set up."""
        state, preferences, tally = (
            replace(self.state, has_prompted=True, last_turn=turn.id),
            self.preferences,
            turn.tally,
        )
        if Setting.AGENT not in turn.visit:
            state = replace(
                state if tally.session == state.session else _without_session(state),
                session=tally.session,
                session_of=(agent_key_of(preferences.pins), turn.project),
                accepted={**state.accepted, **reconciler.kept},
                missing=state.missing if turn.visit else tuple(reconciler.missing.values()),
            )
            preferences = replace(preferences, pins={**preferences.pins, **reconciler.kept})
        started = (self._conversations.starting(self.place, each) for each in turn.messages)
        await self._save(state, *started, *self._saving(turn, Phase.PROMPTED), wants=preferences)

    async def spend(self, charge: Charge, total: Cost | None) -> None:
        """Store a charge in the ledger and in the conversation's sums."""
        state = replace(self.state, total_cost=total or self.state.total_cost)
        if charge.credits is not None:
            state = replace(state, credits=(state.credits or 0) + charge.credits)
        await self._insist(state, *charge.statements(today()))

    async def end(self, turn: Turn, answer: str, letters: Sequence[Letter]) -> None:
        """Store how a turn ended, its last replies, and what the next prompt must be told."""
        state, tally, result = self.state, turn.tally, turn.result
        if tally.session and tally.session == state.session:
            tools = [each.title for each in tally.tools.values()]
            is_cut_short = result is not Result.FINISHED and (result is not Result.FAILED or tools)
            percent = (
                state.context_percent if tally.context_percent is None else tally.context_percent
            )
            state = replace(
                state,
                interruption=interruption_note(tools) if is_cut_short else "",
                last_failure=turn.failure,
                is_broken=turn.breaks_session,
                last_authors=turn.authors,
                last_model=turn.model_label,
                context_percent=percent,
            )
        is_done_with = turn.fate_of_input not in (Result.SUPERSEDED, Result.INTERRUPTED)
        await self._insist(
            state,
            *self._saving(turn, Phase.ENDED, answer),
            *self._removing(turn.messages if is_done_with else ()),
            *self._holding(turn.id, letters),
        )

    async def delivered(self, turn: str, letters: Sequence[Letter]) -> None:
        """Delete a turn's letters, now that people have them."""
        retired = (each.retires for each in letters if each.retires)
        await self._store.outbox.delivered(self.place, turn, [turn, *retired])
        self._stay_awake(self._store.until_paid())

    async def rotate(self) -> None:
        """Forget the session, and have no recap reach back past now."""
        recap_after = await self._turns.last_number()
        await self._save(replace(_without_session(self.state), recap_after=recap_after))

    async def remove(self) -> None:
        """Delete the conversation and its text."""
        await self._conversations.remove(self.place, self._turns.forgetting(self.place))

    def _removing(self, messages: Collection[Message]) -> list[Statement]:
        return [self._conversations.removing(self.place, each) for each in messages]

    def _holding(self, turn: str, letters: Sequence[Letter]) -> list[Statement]:
        return self._store.outbox.holding(self.place, turn, sealed(letters))

    def _saving(self, turn: Turn, phase: Phase, answer: str = "") -> Sequence[Statement]:
        tally = turn.tally
        figures = Figures(
            turn.id,
            *self.place.row,
            kind=turn.kind,
            phase=phase,
            result=turn.result or "",
            started_at=turn.started_at,
            seconds=turn.seconds,
            authors=" ".join(each.id for each in turn.authors),
            project=turn.project,
            agent=turn.agent.key if turn.agent else "",
            model=tally.model,
            session=tally.session.id if tally.session else "",
            credits=tally.credits,
            usd=tally.cost.usd if tally.cost else None,
        )
        return self._turns.saving(figures, turn.messages, answer)

    async def _save(
        self, state: State | None = None, *also: Statement, wants: Preferences | None = None
    ) -> None:
        state = state or self.state
        await self._conversations.save(self.place, wants or self.preferences, state, also)
        self.state = state

    async def _insist(
        self, state: State | None = None, *also: Statement, wants: Preferences | None = None
    ) -> bool:
        self.state, wants = state or self.state, wants or self.preferences
        if not (is_paid := await self._conversations.insist(self.place, wants, self.state, also)):
            # Asleep, it would be loaded again from a store that is behind.
            self._stay_awake(self._store.until_paid())
        return is_paid


def _without_session(state: State) -> State:
    state = replace(state, last_failure="", is_broken=False)
    return replace(state, session=None, interruption="", total_cost=None, context_percent=None)
