"""The stored half of one conversation. Only its owner calls what writes."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from kirocord.chat.choices.defaults import agent_key_of
from kirocord.chat.outcomes import Result
from kirocord.chat.turns.prompt import interruption_note
from kirocord.chat.turns.reconciler import Reconciler
from kirocord.chat.turns.turn import Phase, Turn
from kirocord.entities import Message, Place
from kirocord.models.pins import Pins
from kirocord.store.conversations import Preferences, State, mark_started
from kirocord.store.database import Statement
from kirocord.store.ledger import Charge, today
from kirocord.store.store import Store
from kirocord.store.turns import Figures
from kirocord_acp.catalog import Setting
from kirocord_acp.events import Cost
from kirocord_acp.transports.base import Site


class Row:
    """Reads and writes it. A change shows here once it is on disk, so a failure changes nothing."""

    def __init__(self, store: Store, place: Place, preferences: Callable[[], Preferences]) -> None:
        self.place, self.state = place, State()
        self._conversations, self._turns = store.conversations, store.turns
        self._preferences = preferences

    @property
    def preferences(self) -> Preferences:
        return self._preferences()

    async def load(self) -> tuple[list[Message], list[Message]]:
        """Return the queued messages, and those of a turn that the last run didn't finish."""
        if not self._conversations.preferences(self.place):
            return [], []
        self.state = state = await self._conversations.state(self.place)
        queued, started = await self._conversations.messages(self.place)
        if started:
            note = state.interruption or (interruption_note() if state.session else "")
            await self._save(
                replace(state, interruption=note), self._turns.interrupting(self.place)
            )
        return queued, started

    async def add(self, message: Message) -> None:
        """Store a message in the queue."""
        joined = replace(self.preferences, is_joined=True)
        await self._save(None, *self._conversations.queueing(self.place, message), wants=joined)

    async def forget(self, messages: Collection[Message]) -> None:
        """Delete messages from the queue."""
        await self._conversations.remove_messages(self.place, messages)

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

    async def adopt(self, site: Site) -> None:
        """Store which worktree is this conversation's."""
        worktrees = {**self.state.worktrees, site.project: site.worktree}
        await self._save(replace(self.state, worktrees=worktrees))

    async def begin(self, turn: Turn, reconciler: Reconciler) -> None:
        """Store that a turn has started, on which session, and how that was set up."""
        state, preferences, tally = (
            replace(self.state, has_prompted=True),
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
        started = mark_started(self.place, turn.messages)
        await self._save(state, *started, *self._saving(turn, Phase.PROMPTED), wants=preferences)

    async def spend(self, charge: Charge, total: Cost | None) -> None:
        """Store a charge in the ledger and in the conversation's sums."""
        state = replace(self.state, total_cost=total or self.state.total_cost)
        if charge.credits is not None:
            state = replace(state, credits=(state.credits or 0) + charge.credits)
        await self._save(state, *charge.statements(today()))

    async def end(self, turn: Turn, answer: str) -> None:
        """Store how a turn ended, and what its session's next prompt must be told."""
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
        await self._save(state, *self._saving(turn, Phase.ENDED, answer))

    async def rotate(self) -> None:
        """Forget the session, and have no recap reach back past now."""
        recap_after = await self._turns.last_number()
        await self._save(replace(_without_session(self.state), recap_after=recap_after))

    async def remove(self) -> None:
        """Delete the conversation and its text."""
        await self._conversations.remove(self.place, self._turns.forgetting(self.place))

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


def _without_session(state: State) -> State:
    state = replace(state, last_failure="", is_broken=False)
    return replace(state, session=None, interruption="", total_cost=None, context_percent=None)
