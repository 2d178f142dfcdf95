"""What a turn may ask of its conversation."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from kirocord.chat.ports import Outlet
from kirocord.chat.turns.reconciler import Reconciler
from kirocord.chat.turns.turn import Turn
from kirocord.entities import Message, Place
from kirocord.store.ledger import Charge
from kirocord.store.state import Preferences, State
from kirocord_acp.events import Cost, Event
from kirocord_acp.session import SessionRef


class TurnContext(Protocol):
    """A turn's conversation. The turn reads its state, and asks it for every change."""

    place: Place
    outlet: Outlet
    on_event: Callable[[Event], None]

    @property
    def state(self) -> State:
        """What has happened in the conversation so far."""

    @property
    def preferences(self) -> Preferences:
        """What people have asked for in the conversation."""

    def begin(self, turn: Turn, session: SessionRef, reconciler: Reconciler, /) -> Awaitable[bool]:
        """Mark the turn as started, unless the conversation wants something else by now."""

    def record(self, change: Callable[[State], State], /) -> Awaitable[None]:
        """Store what the turn has done."""

    def refuse(self, turn: Turn, refused: Sequence[Message], /) -> None:
        """Take these messages out of a turn that hasn't begun, for good."""

    def put_in_words(self, turn: Turn, spoken: Message, /) -> Awaitable[None]:
        """Give one of a turn's voice messages the text that was heard."""

    def spend(self, charge: Charge, total: Cost | None = None, /) -> object:
        """Store a charge, and with it the session's total if that has grown."""

    def keep_mode(self, mode: str, /) -> object:
        """Make a mode that the agent has entered the conversation's."""
