"""The stored half of one conversation. Only its owner calls what writes."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from kirocord.chat.outcomes import Result
from kirocord.chat.turns.prompt import interruption_note
from kirocord.chat.turns.reconciler import Reconciler
from kirocord.chat.turns.turn import Turn
from kirocord.entities import Message, Person, Place
from kirocord.models.pins import Pin
from kirocord.store.conversations import Preferences, State, enqueue, mark_started
from kirocord.store.database import Statement
from kirocord.store.ledger import charge, today
from kirocord.store.store import Store
from kirocord_acp.catalog import Setting
from kirocord_acp.session import SessionRef


class Row:
    """A change is on disk before it shows here, so a `StoreError` leaves all as it was."""

    def __init__(self, store: Store, place: Place, preferences: Callable[[], Preferences]) -> None:
        self.place, self.state = place, State()
        self._conversations, self._preferences = store.conversations, preferences

    @property
    def preferences(self) -> Preferences:
        return self._preferences()

    async def load(self) -> tuple[list[Message], list[Message]]:
        """The messages still queued, and those of a turn that the last run didn't finish."""
        if not self._conversations.preferences(self.place):
            return [], []
        self.state = await self._conversations.state(self.place)
        queued, started = await self._conversations.messages(self.place)
        if started and self.state.session and not self.state.interruption:
            await self._save(state=replace(self.state, interruption=interruption_note()))
        return queued, started

    async def add(self, message: Message) -> None:
        joined = replace(self.preferences, is_joined=True)
        await self._save(joined, also=enqueue(self.place, message))

    async def forget(self, messages: Collection[Message]) -> None:
        await self._conversations.remove_messages(self.place, messages)

    async def join(self) -> None:
        await self._save(replace(self.preferences, is_joined=True))

    async def mute(self, *, is_muted: bool) -> None:
        await self._save(replace(self.preferences, is_muted=is_muted))

    async def pin(self, setting: Setting, pin: Pin, *, is_accepted: bool) -> None:
        preferences = replace(self.preferences, pins={**self.preferences.pins, setting: pin})
        accepted = {**self.state.accepted, **({setting: pin} if is_accepted else {})}
        await self._save(preferences, replace(self.state, accepted=accepted))

    async def begin(
        self, messages: Sequence[Message], session: SessionRef, reconciler: Reconciler
    ) -> None:
        state = replace(
            self.state if session == self.state.session else self._without_session(),
            session=session,
            accepted=reconciler.pins,
            missing=tuple(reconciler.missing.values()),
            has_prompted=True,
        )
        preferences = replace(self.preferences, pins=reconciler.pins)
        await self._save(preferences, state, mark_started(self.place, messages))

    async def spend(self, authors: Collection[Person], model: str, amount: float | None) -> None:
        total = self.state.credits if amount is None else (self.state.credits or 0) + amount
        charges = charge(today(), authors, model, amount)
        await self._save(state=replace(self.state, credits=total), also=charges)

    async def end(self, turn: Turn) -> None:
        tally, result = turn.tally, turn.result
        if not (tally.session and tally.session == self.state.session):
            return
        tools = [each.title for each in tally.tools.values()]
        is_cut_short = result is not Result.FINISHED and (result is not Result.FAILED or tools)
        interruption = interruption_note(tools) if is_cut_short else ""
        state = replace(
            self.state,
            interruption=interruption,
            total_cost=tally.total_cost or self.state.total_cost,
        )
        if tally.context_percent is not None:
            state = replace(state, context_percent=tally.context_percent)
        if state != self.state:
            await self._save(state=state)

    async def drop_session(self) -> None:
        await self._save(state=self._without_session())

    async def remove(self) -> None:
        await self._conversations.remove(self.place)

    def _without_session(self) -> State:
        return replace(
            self.state, session=None, interruption="", total_cost=None, context_percent=None
        )

    async def _save(
        self,
        preferences: Preferences | None = None,
        state: State | None = None,
        also: Sequence[Statement] = (),
    ) -> None:
        state = state or self.state
        await self._conversations.save(self.place, preferences or self.preferences, state, also)
        self.state = state
