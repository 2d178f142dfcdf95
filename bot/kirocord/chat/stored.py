"""The stored half of one conversation. Only its owner calls what writes."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from kirocord.chat.services import Services
from kirocord.chat.turns.prompt import interruption_note
from kirocord.chat.turns.reconciler import Settlement
from kirocord.chat.turns.reporter import Tally
from kirocord.entities import Message, Person, Place
from kirocord.models.pins import Pin
from kirocord.store.conversations import enqueue, mark_started
from kirocord.store.database import Statement
from kirocord.store.ledger import charge, today
from kirocord.store.records import Preferences, Record
from kirocord_acp.catalog import Setting
from kirocord_acp.session import SessionRef


class Stored:
    """A change is on disk before it shows here, so a `StoreError` leaves all as it was."""

    def __init__(self, services: Services, place: Place) -> None:
        self.record = Record()
        self._place, self._chooser = place, services.chooser
        self._conversations = services.store.conversations

    @property
    def preferences(self) -> Preferences:
        return self._chooser.preferences(self._place)

    async def load(self) -> tuple[list[Message], list[Message]]:
        """The messages still queued, and those of a turn that the last run didn't finish."""
        if not self._conversations.preferences(self._place):
            return [], []
        self.record = await self._conversations.record(self._place)
        queued, started = await self._conversations.messages(self._place)
        if started and self.record.session and not self.record.interruption:
            await self._save(record=replace(self.record, interruption=interruption_note()))
        return queued, started

    async def add(self, message: Message) -> None:
        joined = replace(self.preferences, is_joined=True)
        await self._save(joined, also=enqueue(self._place, message))

    async def forget(self, messages: Collection[Message]) -> None:
        await self._conversations.remove_messages(self._place, messages)

    async def join(self) -> None:
        await self._save(replace(self.preferences, is_joined=True))

    async def mute(self, *, is_muted: bool) -> None:
        await self._save(replace(self.preferences, is_muted=is_muted))

    async def pin(self, setting: Setting, pin: Pin, *, is_accepted: bool) -> None:
        preferences = replace(self.preferences, pins={**self.preferences.pins, setting: pin})
        accepted = {**self.record.accepted, **({setting: pin} if is_accepted else {})}
        await self._save(preferences, replace(self.record, accepted=accepted))

    async def begin(
        self, messages: Sequence[Message], session: SessionRef, settlement: Settlement
    ) -> None:
        record = replace(
            self.record if session == self.record.session else self._without_session(),
            session=session,
            accepted=settlement.pins,
            missing=tuple(settlement.missing.values()),
            has_prompted=True,
        )
        preferences = replace(self.preferences, pins=settlement.pins)
        await self._save(preferences, record, mark_started(self._place, messages))

    async def spend(self, authors: Collection[Person], model: str, amount: float | None) -> None:
        total = self.record.credits if amount is None else (self.record.credits or 0) + amount
        charges = charge(today(), authors, model, amount)
        await self._save(record=replace(self.record, credits=total), also=charges)

    async def end(self, tally: Tally, interruption: str) -> None:
        record = replace(
            self.record,
            interruption=interruption,
            total_cost=tally.total_cost or self.record.total_cost,
        )
        if tally.context_percent is not None:
            record = replace(record, context_percent=tally.context_percent)
        if record != self.record:
            await self._save(record=record)

    async def drop_session(self) -> None:
        await self._save(record=self._without_session())

    async def remove(self) -> None:
        await self._conversations.remove(self._place)

    def _without_session(self) -> Record:
        return replace(
            self.record, session=None, interruption="", total_cost=None, context_percent=None
        )

    async def _save(
        self,
        preferences: Preferences | None = None,
        record: Record | None = None,
        also: Sequence[Statement] = (),
    ) -> None:
        record = record or self.record
        await self._conversations.save(self._place, preferences or self.preferences, record, also)
        self.record = record
