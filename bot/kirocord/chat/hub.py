"""Where transports meet conversations. Each call takes its place in line before it first waits."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from kirocord.chat import outcomes
from kirocord.chat.choices.chooser import Pick
from kirocord.chat.conversation import MAX_QUEUED, Conversation
from kirocord.chat.outlet import Archive, Outlet
from kirocord.chat.services import Services, Venue
from kirocord.chat.wording import turns as words
from kirocord.entities import Message, Person, Place
from kirocord.store.database import StoreError
from kirocord_acp.catalog import Setting
from kirocord_acp.events import ModelChanged

_log = logging.getLogger(__name__)
_T = TypeVar("_T")

_CANCEL_SECONDS = 2
_DELIVERY_SECONDS = 2


class Hub:
    """Holds the conversations that have something to do. The others are rows in the store."""

    def __init__(self, services: Services) -> None:
        self.services = services
        self.stop_requested = asyncio.Event()
        self._transports: dict[str, tuple[Outlet, Archive | None]] = {}
        self._awake: dict[str, Conversation] = {}
        self._one_fell_idle = asyncio.Event()
        self._told_queue_is_full: set[str] = set()
        self._is_closed = False
        services.pool.on_model_change = self._announce

    @property
    def queued(self) -> int:
        return sum(len(each.queue) for each in self._awake.values())

    def attach(self, transport: str, outlet: Outlet, archive: Archive | None = None) -> None:
        self._transports[transport] = outlet, archive

    async def resume(self, transport: str) -> None:
        """Run what the last process left queued, and report what it left unfinished."""
        for place in await self.services.store.conversations.with_messages(transport):
            self.tell(place, Conversation.advance)

    def awake(self, place: Place) -> Conversation | None:
        """For reading only."""
        return self._awake.get(place.key)

    def tell(self, place: Place, step: Callable[[Conversation], Awaitable[_T]]) -> Awaitable[_T]:
        """Run a step of the conversation. Giving up on the result doesn't break it off."""
        conversation = self._wake(place)
        return asyncio.shield(conversation.mailbox.post(lambda: step(conversation)))

    async def settled(self, place: Place) -> None:
        """Wait for the steps in line, so that a report includes the turn just seen to end."""
        if conversation := self.awake(place):
            await asyncio.shield(conversation.mailbox.post(lambda: asyncio.sleep(0)))

    async def submit(self, place: Place, message: Message) -> None:
        """On return, the message is stored and acknowledged, or its author is told why not."""
        outlet, _ = self._transports[place.transport]
        try:
            is_taken = await self.tell(place, lambda each: each.take(message))
        except StoreError as error:
            _log.error("A message was not taken: %s", error)
            outlet.say(place, words.not_taken(str(error)), message)
            return
        if is_taken:
            self._told_queue_is_full.discard(place.key)
        elif place.key not in self._told_queue_is_full:
            self._told_queue_is_full.add(place.key)
            outlet.say(place, words.queue_full(MAX_QUEUED), message)

    async def join(self, place: Place) -> None:
        """The bot was called into a thread by a command, which works even if this isn't stored."""
        if not self.services.chooser.preferences(place).is_joined:
            with suppress(StoreError):
                await self.tell(place, lambda each: each.stored.join())

    async def switch(
        self, place: Place, person: Person, setting: Setting, typed: str, *, is_exact: bool = False
    ) -> outcomes.SwitchOutcome:
        """The one path of every change of model, effort or mode."""
        pick = self.services.chooser.pick(place, person, setting, typed, is_exact=is_exact)
        outcome: outcomes.SwitchOutcome
        try:
            if not isinstance(pick, Pick):
                outcome = pick
            elif place.conversation:
                outcome = await asyncio.shield(await self.tell(place, lambda c: c.change(pick)))
            else:
                outcome = await self._set_channel_default(place, pick)
        except StoreError as error:
            outcome = outcomes.NotSaved(str(error))
        self.services.meter.switch_ended(setting, outcome.status)
        return outcome

    async def cancel(
        self, place: Place, person: Person, *, drop_queue: bool = False, turn_id: str = ""
    ) -> outcomes.Cancelled | outcomes.Ambiguous | outcomes.NotAllowed:
        if not person.may_control:
            return outcomes.NotAllowed()
        running = [each.venue.place for each in self._awake.values() if each.is_running]
        target = _narrow(place, [each for each in running if place.holds(each)])
        if isinstance(target, outcomes.Ambiguous):
            return target
        if not self.awake(target):
            return outcomes.Cancelled(had_turn=False)
        return await self.tell(target, lambda c: c.cancel(drop_queue=drop_queue, turn_id=turn_id))

    async def only_session_in(self, place: Place) -> Place | outcomes.Ambiguous:
        """For a request that names a channel and means a session. With none, it is the channel."""
        if place.conversation:
            return place
        return _narrow(place, await self.services.store.conversations.in_channel(place))

    async def delete(self, place: Place) -> None:
        """Its thread is gone."""
        services = self.services
        if not (self.awake(place) or services.store.conversations.preferences(place)):
            return
        await self.tell(place, lambda each: each.cancel(drop_queue=True))
        await self.until_idle(place)
        await asyncio.gather(*services.pool.discard(place.key), return_exceptions=True)
        await services.workspace.remove(place.key)
        await self.tell(place, lambda each: each.stored.remove())

    async def until_idle(self, place: Place) -> None:
        while self.awake(place):
            await self._one_fell_idle.wait()

    async def close(self) -> None:
        """Interrupt the turns, stop the agents, and give the last posts a moment."""
        self._is_closed = True
        for conversation in self._awake.values():
            conversation.mailbox.post(conversation.close)
        await self.services.tasks.wait(_CANCEL_SECONDS)
        await self.services.pool.close()
        await self.services.tasks.close(_DELIVERY_SECONDS)

    def _wake(self, place: Place) -> Conversation:
        if not (conversation := self.awake(place)):
            venue = Venue(place, *self._transports[place.transport])
            conversation = Conversation(self.services, venue, lambda: self._drop(place))
            conversation.is_closed = self._is_closed
            self._awake[place.key] = conversation
        return conversation

    def _drop(self, place: Place) -> None:
        del self._awake[place.key]
        self._told_queue_is_full.discard(place.key)
        self._one_fell_idle.set()
        self._one_fell_idle.clear()

    async def _set_channel_default(self, place: Place, pick: Pick) -> outcomes.Switched:
        before = self.services.chooser.current(place, Setting.MODEL)
        chosen = "" if pick.is_reset else pick.id
        await self.services.store.conversations.set_channel_model(place, chosen)
        effect = outcomes.Effect.NEW_THREADS
        return outcomes.Switched(pick.setting, pick.id, before, effect, pick.is_hidden)

    def _announce(self, key: str, change: ModelChanged) -> None:
        async def announce() -> None:
            if place := await self.services.store.conversations.find(key):
                masked = replace(change, cause=self.services.secrets.mask(change.cause))
                self._transports[place.transport][0].say(place, words.model_changed(masked))

        self.services.tasks.spawn(announce())


def _narrow(place: Place, fitting: list[Place]) -> Place | outcomes.Ambiguous:
    if place.conversation or not fitting:
        return place
    return fitting[0] if len(fitting) == 1 else outcomes.Ambiguous(len(fitting))
