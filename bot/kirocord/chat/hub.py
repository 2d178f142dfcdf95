"""The only door to `chat`: one method for each thing that a transport or a command can ask.

A method that changes a conversation takes its place in that conversation's line before it first
waits. Any method may raise `StoreError`, and has then changed nothing.
"""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial

from kirocord.chat import audit, outcomes
from kirocord.chat.choices.chooser import Chooser, Switch
from kirocord.chat.conversation.asides import Asides
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.outcomes import Ambiguous, Cancelled, Switched, Unknown
from kirocord.chat.policy.desk import Desk, Response
from kirocord.chat.ports import Entry, Meter, Outlet, Reply
from kirocord.chat.reports import Reports
from kirocord.chat.wording import choices as choice_words
from kirocord.chat.wording import turns as words
from kirocord.chat.wording.outcomes import describe
from kirocord.entities import Message, Person, Place
from kirocord.store.conversations import Conversations, Preferences
from kirocord.store.database import StoreError
from kirocord_acp.catalog import Setting

# With the outcomes that a transport has to tell apart itself.
__all__ = ["Ambiguous", "Cancelled", "Hub", "Switched", "Unknown"]


class Hub:
    """Passes each request to the part that answers it."""

    def __init__(
        self,
        registry: Registry,
        stored: Conversations,
        chooser: Chooser,
        desk: Desk,
        reports: Reports,
        meter: Meter,
    ) -> None:
        self.stop_requested = asyncio.Event()
        self._asides = Asides()
        self._registry, self._stored, self._chooser = registry, stored, chooser
        self._desk, self._reports, self._meter = desk, reports, meter

    # A transport's life

    def attach(self, transport: str, outlet: Outlet) -> None:
        """Take the outlet through which a transport's places are reached."""
        self._registry.outlets[transport] = outlet

    async def start(self, transport: str) -> None:
        """Run what the last process left queued, and report what it left unfinished."""
        for place in await self._stored.unfinished(transport):
            self._registry.wake(place).carry_on()

    async def until_ready(self) -> None:
        """Wait until the agent's models are known, or it has failed to start."""
        await self._chooser.offers.wait()

    async def close(self) -> None:
        """Interrupt the turns, stop the agents, and give the last posts a moment."""
        await self._registry.close()

    # Messages and places

    async def submit(self, place: Place, message: Message) -> bool:
        """Queue a message. On return it is stored and acknowledged, or its author told why not."""
        message = self._asides.quoted_in(place, message)
        if is_taken := await self._registry.submit(place, message):
            self._asides.forget(place, message)
        return is_taken

    def overhear(self, place: Place, message: Message) -> None:
        """Keep a message that starts no turn, for the next prompt to quote."""
        self._asides.hear(place, message)
        self._note_person(place)

    async def amend(self, place: Place, message: Message) -> None:
        """Give a message that still waits its edited text."""
        self._asides.amend(place, message.id, message.text)
        if conversation := self._registry.awake(place):
            await conversation.amend(message.id, message)

    def warm(self, place: Place, person: Person) -> None:
        """Load a stopped conversation's session ahead, as somebody is typing there."""
        if place.conversation and self.preferences(place).is_joined:
            self._registry.wake(place).warm()

    def note_refusal(self, place: Place, person_id: str) -> None:
        """Log that the gate has turned somebody away."""
        audit.record("refusal", Person(person_id, ""), place, by="gate")

    async def withdraw(self, place: Place, message_id: str) -> None:
        """Take a deleted message out of the queue."""
        self._asides.amend(place, message_id, None)
        if conversation := self._registry.awake(place):
            await conversation.amend(message_id, None)

    def report_missed(self, place: Place, count: int, about: Message | None = None) -> None:
        """Say that messages came too late to be run."""
        self._registry.outlets[place.transport].say(place, words.missed(count), about)

    async def join(self, place: Place) -> None:
        """Make a thread the bot's, for a command, which works even if this can't be stored."""
        self._note_person(place)
        if not self.preferences(place).is_joined:
            with suppress(StoreError):
                await self._registry.wake(place).join()

    async def mute(self, place: Place, *, is_muted: bool) -> None:
        """Set whether each message needs a mention."""
        await self._registry.wake(place).mute(is_muted=is_muted)

    async def delete(self, place: Place) -> None:
        """Stop and forget a conversation whose thread is gone."""
        if self._registry.awake(place) or self._stored.preferences(place):
            await self._registry.wake(place).delete()

    def preferences(self, place: Place) -> Preferences:
        """What people have asked for in a place, or what a new conversation would start with."""
        return self._chooser.defaults.preferences(place)

    async def conversations_in(self, channel: Place) -> list[Place]:
        """The conversations of a channel."""
        return await self._stored.in_channel(channel)

    async def latest(self, transport: str, count: int) -> list[Place]:
        """A transport's most recently active conversations."""
        return await self._stored.latest(transport, count)

    async def only_session_in(self, place: Place) -> Place | Ambiguous:
        """The session that a request to a channel means. With none, that is the channel."""
        return place if place.conversation else _narrow(place, await self.conversations_in(place))

    # Choices

    def listing(self, place: Place, setting: Setting) -> outcomes.Listed | outcomes.Refusal:
        """What is on offer in a place, and what its next turn will use."""
        return self._chooser.listing(place, setting)

    def suggestions(
        self, place: Place, person: Person, setting: Setting, typed: str
    ) -> Iterator[Entry]:
        """What this person may pick that fits the text, best first."""
        found = self._chooser.suggestions(place, person, setting, typed)
        return (choice_words.entry(*each) for each in found)

    async def check(
        self, place: Place, person: Person, named: Mapping[Setting, str]
    ) -> outcomes.Refusal | None:
        """Say why these switches, one after another, would be refused. Change nothing."""
        if named and not person.may_control:
            return outcomes.NotAllowed()
        return await self._chooser.check(place, person, named)

    async def switch(
        self, place: Place, person: Person, setting: Setting, typed: str, *, is_exact: bool = False
    ) -> outcomes.SwitchOutcome:
        """Change a setting, or in a channel its default. This is the one path of every switch."""
        resolve = partial(self._chooser.resolve, place, [person], setting, typed, is_exact=is_exact)
        outcome: outcomes.SwitchOutcome
        try:
            if not person.may_control:
                outcome = outcomes.NotAllowed()
            elif place.conversation:
                outcome = await asyncio.shield(await self._registry.wake(place).switch(resolve))
            elif isinstance(switch := resolve(), Switch):
                outcome = await self._chooser.set_channel_default(place, switch)
            else:
                outcome = switch
        except StoreError as error:
            outcome = outcomes.NotSaved(str(error))
        self._meter.switch_ended(setting, outcome.status)
        if isinstance(outcome, Switched):
            what = {"setting": setting, "before": outcome.before, "after": outcome.after}
            audit.record("switch", person, place, **what)
        return outcome

    def announce(self, place: Place, person: Person, switched: Switched) -> None:
        """Tell a place of a switch that was asked for elsewhere."""
        outlet = self._registry.outlets[place.transport]
        outlet.say(place, describe(switched, person, outlet.prefix))

    # Turns

    async def cancel(
        self, place: Place, person: Person, *, drop_queue: bool = False, turn_id: str = ""
    ) -> Cancelled | Ambiguous | outcomes.NotAllowed:
        """Stop a conversation's turn, or the only one that runs in a channel."""
        if not person.may_control:
            return outcomes.NotAllowed()
        target = _narrow(place, [each for each in self._registry.running() if place.holds(each)])
        if isinstance(target, Ambiguous):
            return target
        if not (conversation := self._registry.awake(target)):
            return Cancelled(had_turn=False)
        return await conversation.cancel(drop_queue=drop_queue, turn_id=turn_id)

    async def rotate(self, place: Place) -> str:
        """Cancel, and have the next message start a fresh session. Return its model."""
        await self._registry.wake(place).rotate()
        return self._chooser.current(place, Setting.MODEL)

    async def compact(self, place: Place, person: Person) -> Reply | None:
        """Start the agent's own compaction, or say why not."""
        return await self._registry.wake(place).compact(person)

    def respond(self, key: str, person: Person, response: Response) -> outcomes.Undecided | None:
        """Respond to an approval or a question, or say why that doesn't count."""
        return self._desk.respond(key, person, response)

    def oldest_request(self, place: Place, *, is_question: bool) -> str:
        """The key of the approval or the question that has waited longest in a place."""
        return self._desk.oldest(place, is_question=is_question)

    def is_question(self, place: Place, key: str) -> bool:
        """Whether a key is that of a question which waits in this place."""
        request = self._desk.waiting_in(place).get(key)
        return bool(request and request.is_question)

    def is_running(self, place: Place) -> bool:
        """Whether a cancel would find something to stop."""
        return place in self._registry.running()

    async def until_idle(self, place: Place) -> None:
        """Wait until the conversation has nothing more to do or to deliver."""
        await self._registry.until_idle(place)

    # Reports

    async def status(self, place: Place) -> Reply:
        """A conversation's settings and state."""
        return await self._reports.status(place)

    async def usage(self, place: Place) -> Reply:
        """What has been spent today and this month."""
        return await self._reports.usage(place)

    def load(self) -> outcomes.Load:
        """How busy the bot is."""
        return self._reports.load()

    def _note_person(self, place: Place) -> None:
        if self.preferences(place).bot_turns:
            self._registry.wake(place).note_person()


def _narrow(place: Place, fitting: list[Place]) -> Place | Ambiguous:
    if place.conversation or not fitting:
        return place
    return fitting[0] if len(fitting) == 1 else Ambiguous(len(fitting))
