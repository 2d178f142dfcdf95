"""The conversations that have something to do. The others are only rows in the store."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from kirocord.chat.choices.settings import Settings
from kirocord.chat.conversation.conversation import Conversation
from kirocord.chat.conversation.mailbox import Mailbox
from kirocord.chat.conversation.record import ConversationRecord
from kirocord.chat.outcomes import CannotError, Load, NotKnownYetError
from kirocord.chat.ports import NoThreadError, Outlet
from kirocord.chat.turns import wording as words
from kirocord.chat.turns.changes import ChangeTracker
from kirocord.chat.turns.runner import Runner
from kirocord.chat.turns.sessions import Sessions
from kirocord.chat.turns.turn import Turn
from kirocord.concurrency import Changed, Signal, Tasks, completed
from kirocord.entities import Message, Place
from kirocord.masking import Secrets
from kirocord.store.database import StoreError
from kirocord.store.store import Store
from kirocord_acp.errors import AgentError
from kirocord_acp.events import Event

_log = logging.getLogger(__name__)

_CANCEL_SECONDS = 2
_DELIVERY_SECONDS = 2
# A conversation that can't be loaded falls asleep again with its timed switch still due.
_LEAST_ALARM_SECONDS = 0.5


class Registry:
    """Wakes a conversation when it is needed, and forgets it when it falls idle."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        sessions: Sessions,
        runner: Runner,
        tracker: ChangeTracker,
        secrets: Secrets,
        on_change: Callable[[Place], None],
    ) -> None:
        self.turn_ended: Signal[Conversation, Turn] = Signal()
        self._store = store
        self._settings = settings
        self._sessions = sessions
        self._runner = runner
        self._tracker = tracker
        self._secrets = secrets
        self._on_change = on_change
        self._outlets: dict[str, Outlet] = {}
        self._tasks = Tasks(StoreError, CannotError, NotKnownYetError, AgentError, NoThreadError)
        self._awake: dict[str, Conversation] = {}
        # The transports whose conversations may start turns.
        self._open: set[str] = set()
        # Unlike those that are open, these stay at a shutdown, so that no command waits for ever.
        self._recovered: set[str] = set()
        self._changed = Changed()
        self._alarms: dict[str, asyncio.TimerHandle] = {}

    def attach(self, transport: str, outlet: Outlet) -> None:
        """Take the outlet through which a transport's places are reached."""
        self._outlets[transport] = outlet

    def outlet(self, place: Place) -> Outlet:
        """The way to the people in a place."""
        return self._outlets[place.transport]

    def load(self) -> Load:
        """How busy the bot is."""
        queued = sum(len(each.queue.waiting) for each in self._awake.values())
        return replace(self._sessions.load(), queued=queued)

    def awake(self, place: Place) -> Conversation | None:
        """The conversation, if it has something to do."""
        return self._awake.get(place.key)

    def running(self) -> Iterator[Place]:
        """The places in which a turn runs."""
        return (each.place for each in self._awake.values() if each.is_running)

    def wake(self, place: Place) -> Conversation:
        """The conversation, awake. Give it a step at once: with none, it never sleeps again."""
        if conversation := self.awake(place):
            return conversation
        if alarm := self._alarms.pop(place.key, None):
            alarm.cancel()
        mailbox = Mailbox(self._tasks, partial(self._on_change, place), partial(self._drop, place))
        preferences = partial(self._settings.preferences, place)
        conversation = Conversation(
            ConversationRecord(self._store, place, preferences, mailbox.spawn),
            mailbox,
            self.outlet(place),
            self._settings,
            self._sessions,
            self._runner,
            on_event=partial(self._hear, place),
            on_turn_end=self.turn_ended.emit,
            may_run=lambda: place.transport in self._open,
        )
        self._awake[place.key] = conversation
        return conversation

    async def submit(self, place: Place, message: Message, *, steers: bool) -> bool:
        """Queue a message, or tell its author why not."""
        try:
            return await self.wake(place).take(message, steers=steers)
        except StoreError as error:
            _log.error("A message was not taken: %s", error)
            self.outlet(place).say(place, words.not_taken(str(error)), message)
            return False

    async def withdraw(self, place: Place, message_id: str) -> None:
        """Take a deleted message out of every conversation that has it, forks included."""
        holding = [
            each
            for each in self._awake.values()
            if each.place.key == place.key or each.holds(message_id)
        ]
        await asyncio.gather(*(each.withdraw(message_id) for each in holding))
        for conversation in await self._store.turns.erase_message(place.transport, message_id):
            if thread := await self._store.conversations.find(place.transport, conversation):
                # The agent has read the message, and would name the thread after it.
                await self.wake(thread).record(lambda state: replace(state, titles=()))

    def recheck_queues(self) -> None:
        """Drop the waiting messages of those who may no longer use the bot."""
        for conversation in self._awake.values():
            conversation.recheck_queue()

    async def is_working_for(self, person_id: str) -> bool:
        """Whether somebody's message waits or runs in any conversation."""
        await asyncio.gather(*(self.settled(each.place) for each in self._awake.values()))
        served = (person for each in self._awake.values() for person in each.people_served)
        return any(person.id == person_id for person in served)

    async def settled(self, place: Place) -> None:
        """Wait for the steps in line, so that a report includes the turn just seen to end."""
        if conversation := self.awake(place):
            await conversation.in_order(lambda: completed(None))

    async def until_idle(self, place: Place) -> None:
        """Wait until the conversation sleeps."""
        await self._changed.until(lambda: not self.awake(place))

    async def until_open(self, transport: str) -> None:
        """Wait until a transport's conversations are awake with what the last run left."""
        await self._changed.until(lambda: transport in self._recovered)

    async def recover_checkpoints(self, transport: str) -> None:
        """Take the last checkpoint of each turn that a kill kept from it."""
        await self._tracker.recover(transport, self._outlets[transport])

    async def open(self, transport: str) -> None:
        """Let a transport's conversations run what is due, and what the last run left."""
        unfinished = await self._store.conversations.unfinished(transport)
        self._open.add(transport)
        self._recovered.add(transport)
        for place in [*unfinished, *(each.place for each in self._awake.values())]:
            self.wake(place).do_what_is_due()
        self._changed.notify()

    async def close(self) -> None:
        """Interrupt the turns, stop the agents, and give the last posts a moment."""
        self._open.clear()
        for alarm in self._alarms.values():
            alarm.cancel()
        for conversation in self._awake.values():
            conversation.interrupt()
        await self._tasks.wait(_CANCEL_SECONDS)
        await self._sessions.close()
        await self._tasks.close(_DELIVERY_SECONDS)

    def _hear(self, place: Place, event: Event) -> None:
        self.wake(place).hear(self._secrets.mask_all(event))

    def _drop(self, place: Place) -> None:
        del self._awake[place.key]
        switch = self._settings.preferences(place).temporary_switch
        if switch and switch.until and place.transport in self._open:
            self._alarms[place.key] = asyncio.get_running_loop().call_later(
                max(switch.until - time.time(), _LEAST_ALARM_SECONDS),
                lambda: self.wake(place).do_what_is_due(),
            )
        self._changed.notify()
