"""What transports ask of `chat`, and the core's verbs: submit, switch, cancel and respond.

A method that changes a conversation takes its place in that conversation's order before it first
waits. Any method may raise `StoreError`, and has then changed nothing.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Protocol, TypeVar

from kirocord.chat import audit, replies
from kirocord.chat.approvals.pending import PendingRequests, Response
from kirocord.chat.choices.settings import Settings
from kirocord.chat.conversation.conversation import Conversation
from kirocord.chat.conversation.overheard import OverheardMessages
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.conversation.switching import Switching
from kirocord.chat.conversation.titles import fingerprint, title_of
from kirocord.chat.outcomes import (
    Ambiguous,
    Cancelled,
    Load,
    Switched,
    SwitchOutcome,
    SwitchRequest,
    Undecided,
)
from kirocord.chat.ports import Outlet
from kirocord.entities import Message, Person, Place
from kirocord.masking import Secrets
from kirocord.store.conversations import Conversations
from kirocord.store.database import StoreError
from kirocord.store.state import Preferences

_T = TypeVar("_T")


class BackgroundWork(Protocol):
    """All that the hub knows of a feature. `Feature` says what each method does."""

    async def recover(self, transport: str) -> None: ...
    def is_busy(self, place: Place) -> bool: ...
    async def cancel(self, place: Place) -> bool: ...
    async def until_idle(self, place: Place) -> None: ...
    def forget_message(self, message_id: str) -> None: ...
    async def close(self) -> None: ...


class Hub:
    """The core of `chat`, as transports and commands see it."""

    def __init__(
        self,
        registry: Registry,
        conversations: Conversations,
        settings: Settings,
        switching: Switching,
        requests: PendingRequests,
        overheard: OverheardMessages,
        features: Sequence[BackgroundWork],
        secrets: Secrets,
    ) -> None:
        self.stop_requested = asyncio.Event()
        self._registry = registry
        self._conversations = conversations
        self._settings = settings
        self._switching = switching
        self._requests = requests
        self._overheard = overheard
        self._features = features
        self._secrets = secrets

    # A transport's life

    def attach(self, transport: str, outlet: Outlet) -> None:
        """Take the outlet through which a transport's places are reached."""
        self._registry.attach(transport, outlet)

    async def start(self, transport: str) -> None:
        """Finish what the last run left. No turn starts before its files are in order."""
        await self._registry.recover_checkpoints(transport)
        await asyncio.gather(*(each.recover(transport) for each in self._features))
        await self._registry.open(transport)

    async def until_ready(self) -> None:
        """Wait until the agent's models are known, or it has failed to start."""
        await self._settings.until_known()

    async def close(self) -> None:
        """Interrupt the turns, stop the agents, and give the last posts a moment."""
        await asyncio.gather(*(each.close() for each in self._features))
        await self._registry.close()

    def load(self) -> Load:
        """How busy the bot is."""
        return self._registry.load()

    # Messages

    async def open_thread(
        self, place: Place, message: Message, starter: Message | None
    ) -> tuple[Place, Message]:
        """Open a thread for a message in a channel. Return it, and the message as it goes there."""
        message = self._overheard.quoted_in(place, message)
        title = title_of(self._secrets.mask(message.text))
        outlet = self._registry.outlet(place)
        thread = await outlet.open_thread(place, title, starter)
        self._overheard.forget(place, message)
        turn_options = replace(message.turn_options, thread_title=fingerprint(title))
        return thread, replace(message, turn_options=turn_options)

    async def submit(self, place: Place, message: Message, *, steers: bool = False) -> bool:
        """Queue a message. On return it is stored and acknowledged, or its author told why not."""
        if steers:
            self._requests.reject_all(place, message.author)
        message = self._overheard.quoted_in(place, message)
        is_taken = await self._registry.submit(place, message, steers=steers)
        if is_taken:
            self._overheard.forget(place, message)
        return is_taken

    def overhear(self, place: Place, message: Message) -> None:
        """Keep a message that starts no turn, for the next prompt to quote."""
        self._overheard.add(place, message)
        self._note_person(place)

    async def amend(self, place: Place, message: Message) -> None:
        """Give a message that still waits its edited text."""
        self._overheard.edit(place, message)
        if conversation := self._registry.awake(place):
            await conversation.amend(message.id, message)

    async def withdraw(self, place: Place, message_id: str) -> None:
        """Forget a deleted message: in the queues, and in every turn that holds or quotes it."""
        self._overheard.remove(place, message_id)
        for feature in self._features:
            feature.forget_message(message_id)
        await self._registry.withdraw(place, message_id)

    def warm(self, place: Place) -> None:
        """Load a stopped conversation's session ahead, as somebody is typing there."""
        if place.conversation and self.preferences(place).is_joined:
            self._registry.wake(place).warm()

    def note_refusal(self, place: Place, person_id: str) -> None:
        """Log that the gate has turned somebody away."""
        audit.record("refusal", Person(person_id, ""), place, by="gate")

    def report_missed(self, place: Place, count: int, about: Message | None = None) -> None:
        """Say that messages came too late to be run."""
        self._registry.outlet(place).say(place, replies.missed(count), about)

    # Places

    async def join(self, place: Place) -> None:
        """Make a thread the bot's, for a command, which works even if this can't be stored."""
        self._note_person(place)
        if not self.preferences(place).is_joined:
            with suppress(StoreError):
                await self._registry.wake(place).join()

    async def delete(self, place: Place) -> None:
        """Stop and forget a conversation whose thread is gone."""
        if self._registry.awake(place) or self._conversations.exists(place):
            await self._registry.wake(place).delete()

    def preferences(self, place: Place) -> Preferences:
        """What people have asked for in a place, or what a new conversation would start with."""
        return self._settings.preferences(place)

    async def conversations_in(self, channel: Place) -> list[Place]:
        """The conversations of a channel."""
        return await self._conversations.in_channel(channel)

    async def latest(self, transport: str, count: int) -> list[Place]:
        """A transport's most recently active conversations."""
        return await self._conversations.latest(transport, count)

    async def only_session_in(self, place: Place) -> Place | Ambiguous:
        """The session that a request to a channel means. With none, that is the channel."""
        if place.conversation:
            return place
        return _only_one(place, await self.conversations_in(place))

    # Switches, jobs and turns

    async def start_switch(self, request: SwitchRequest) -> Awaitable[SwitchOutcome]:
        """Give a switch its place in order. Return what to await for its outcome."""
        return await self._switching.start(request)

    def announce(self, place: Place, person: Person, switched: Switched) -> None:
        """Tell a place of a switch that was asked for elsewhere."""
        outlet = self._registry.outlet(place)
        outlet.say(place, replies.describe(switched, person, outlet.prefix))

    async def schedule_exclusive(
        self, place: Place, job: Callable[[Conversation], Awaitable[_T]]
    ) -> Awaitable[_T]:
        """Give a job that no turn may overlap its place in order. Return what to await for it."""
        # Until then, what it stores would be taken for something that the last run left.
        await self._registry.until_open(place.transport)
        conversation = self._registry.wake(place)
        return await conversation.schedule_exclusive(partial(job, conversation))

    async def cancel(
        self, place: Place, *, drop_queue: bool = False, turn_id: str = ""
    ) -> Cancelled | Ambiguous:
        """Stop a conversation's turn and its features' work, or the only turn in a channel."""
        target = _only_one(place, [each for each in self._registry.running() if place.holds(each)])
        if isinstance(target, Ambiguous):
            return target
        cancelled = Cancelled(had_turn=False)
        if conversation := self._registry.awake(target):
            cancelled = await conversation.cancel(drop_queue=drop_queue, turn_id=turn_id)
        if not turn_id and any([await each.cancel(target) for each in self._features]):
            return replace(cancelled, had_turn=True)
        return cancelled

    def respond(self, key: str, person: Person, response: Response) -> Undecided | None:
        """Respond to an approval or a question, or say why that doesn't count."""
        return self._requests.respond(key, person, response)

    def oldest_request(self, place: Place, *, is_question: bool) -> str:
        """The key of the approval or the question that waits longest, here or in a comparison."""
        return self._requests.oldest(place, is_question=is_question)

    def is_question(self, place: Place, key: str) -> bool:
        """Whether a key is that of a question which waits in this place."""
        return any(each.key == key for each in self._requests.waiting_in(place) if each.is_question)

    def is_running(self, place: Place) -> bool:
        """Whether a cancel would find something to stop."""
        has_turn = place in self._registry.running()
        return has_turn or any(each.is_busy(place) for each in self._features)

    async def is_working_for(self, person_id: str) -> bool:
        """Whether somebody's message waits or runs anywhere, or waits for an approval."""
        return await self._registry.is_working_for(person_id)

    async def until_idle(self, place: Place) -> None:
        """Wait until the conversation has nothing more to do or to deliver."""
        while True:
            await self._registry.until_idle(place)
            for feature in self._features:
                await feature.until_idle(place)
            # A feature's work may have led to another turn, as a failed check can.
            if not (self._registry.awake(place) or self.is_running(place)):
                return

    def _note_person(self, place: Place) -> None:
        if self.preferences(place).bot_turns:
            self._registry.wake(place).note_person()


def _only_one(place: Place, fitting: list[Place]) -> Place | Ambiguous:
    """The one conversation that a request to a channel can mean, or else the place itself."""
    if place.conversation or not fitting:
        return place
    if len(fitting) > 1:
        return Ambiguous(len(fitting))
    return fitting[0]
