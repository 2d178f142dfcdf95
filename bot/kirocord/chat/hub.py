"""The only door to `chat`: one method for each thing that a transport or a command can ask.

A method that changes a conversation takes its place in that conversation's line before it first
waits. Any method may raise `StoreError`, and one that does work `CannotError` or `AgentError`. It
has then changed nothing.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar, TypeVarTuple

from kirocord.chat import audit, outcomes
from kirocord.chat.approvals.pending import PendingRequests, Response
from kirocord.chat.choices import wording as choice_words
from kirocord.chat.choices.chooser import Switch
from kirocord.chat.choices.defaults import project_of
from kirocord.chat.conversation.conversation import Conversation
from kirocord.chat.conversation.overheard import OverheardMessages
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.conversation.switching import Switching
from kirocord.chat.conversation.titles import fingerprint, title_of
from kirocord.chat.features import agent_commands
from kirocord.chat.features.changes.diffs import Diffs
from kirocord.chat.features.changes.history import History
from kirocord.chat.features.compare.comparisons import Comparisons
from kirocord.chat.features.compare.forks import Forks
from kirocord.chat.features.compare.keeping import Rewrites
from kirocord.chat.features.files import Files
from kirocord.chat.features.handoff import Handoff
from kirocord.chat.features.reports.commands import Reports
from kirocord.chat.outcomes import Ambiguous, Cancelled, CannotError, Switched, TakenBack, Unknown
from kirocord.chat.ports import Entry, File, Meter, Outlet, Reply
from kirocord.chat.replies import describe
from kirocord.chat.turns import wording as words
from kirocord.entities import Message, Person, Place
from kirocord.masking import Secrets
from kirocord.models.pins import TemporarySwitch
from kirocord.store.conversations import Conversations
from kirocord.store.database import StoreError
from kirocord.store.state import Preferences
from kirocord.store.turns import TurnText
from kirocord.workspace.base import Changes
from kirocord_acp.catalog import Choice, Setting

# With the outcomes that a transport has to tell apart itself.
__all__ = ["Ambiguous", "Cancelled", "Hub", "Switched", "Unknown"]

_T = TypeVar("_T")
_Given = TypeVarTuple("_Given")


@dataclass(frozen=True)
class Work:
    """The parts that do what people ask for between turns."""

    diffs: Diffs
    history: History
    files: Files
    forks: Forks
    comparisons: Comparisons
    rewrites: Rewrites
    terminal: Handoff


class Hub:
    """Passes each request to the part that answers it."""

    def __init__(
        self,
        registry: Registry,
        stored: Conversations,
        switching: Switching,
        requests: PendingRequests,
        work: Work,
        reports: Reports,
        secrets: Secrets,
        meter: Meter,
    ) -> None:
        self.stop_requested = asyncio.Event()
        self._overheard = OverheardMessages()
        self._registry = registry
        self._stored = stored
        self._requests = requests
        self._switching = switching
        self._chooser = switching.chooser
        self._work = work
        self._reports = reports
        self._secrets = secrets
        self._meter = meter

    # A transport's life

    def attach(self, transport: str, outlet: Outlet) -> None:
        """Take the outlet through which a transport's places are reached."""
        self._registry.outlets[transport] = outlet

    async def start(self, transport: str) -> None:
        """Finish what the last process left. No turn starts before its files are in order."""
        await asyncio.gather(
            self._work.rewrites.recover(transport), self._work.comparisons.recover(transport)
        )
        await self._registry.open(transport)
        await self._work.comparisons.refresh_all()

    async def until_ready(self) -> None:
        """Wait until the agent's models are known, or it has failed to start."""
        await self._chooser.offers.wait()

    async def close(self) -> None:
        """Interrupt the turns, stop the agents, and give the last posts a moment."""
        await self._work.comparisons.close()
        await self._registry.close()

    # Messages and places

    async def open_thread(
        self, place: Place, message: Message, *, is_on_it: bool
    ) -> tuple[Place, Message]:
        """Open a thread for a message in a channel. Return it, and the message as it goes there."""
        message = self._overheard.quoted_in(place, message)
        title = title_of(self._secrets.mask(message.text))
        outlet = self._registry.outlets[place.transport]
        thread = await outlet.open_thread(place, title, message if is_on_it else None)
        self._overheard.forget(place, message)
        return thread, replace(
            message, turn_options=replace(message.turn_options, thread_title=fingerprint(title))
        )

    async def submit(self, place: Place, message: Message, *, steers: bool = False) -> bool:
        """Queue a message. On return it is stored and acknowledged, or its author told why not."""
        if steers:
            self._requests.reject_all(place, message.author)
        message = self._overheard.quoted_in(place, message)
        if is_taken := await self._registry.submit(place, message, steers=steers):
            self._overheard.forget(place, message)
        return is_taken

    def overhear(self, place: Place, message: Message) -> None:
        """Keep a message that starts no turn, for the next prompt to quote."""
        self._overheard.hear(place, message)
        self._note_person(place)

    async def amend(self, place: Place, message: Message) -> None:
        """Give a message that still waits its edited text."""
        self._overheard.amend(place, message.id, message.text)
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
        """Forget a deleted message: in the queues, and in every turn that holds or quotes it."""
        self._overheard.amend(place, message_id, None)
        self._work.comparisons.withdraw(message_id)
        await self._registry.withdraw(place, message_id)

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

    async def listing(self, place: Place, setting: Setting) -> outcomes.Listed | outcomes.Refusal:
        """What is on offer in a place, and what its next turn will use."""
        return await self._reports.listing(place, setting)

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
        self,
        place: Place,
        person: Person,
        setting: Setting,
        typed: str,
        *,
        is_exact: bool = False,
        temporary_switch: TemporarySwitch | None = None,
    ) -> outcomes.SwitchOutcome:
        """Change a setting, or in a channel its default. This is the one path of every switch."""

        def resolve() -> Switch | outcomes.Refusal:
            found = self._chooser.resolve(place, [person], setting, typed, is_exact=is_exact)
            return (
                replace(found, temporary_switch=temporary_switch)
                if isinstance(found, Switch)
                else found
            )

        outcome: outcomes.SwitchOutcome
        try:
            if not person.may_control:
                outcome = outcomes.NotAllowed()
            elif place.conversation:
                outcome = await self._switching.apply(self._registry.wake(place), resolve)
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

    def name_model(self, place: Place, person: Person, typed: str) -> str | outcomes.Refusal:
        """The full name of a model that a person may choose, for `once`, `retry` or `compare`."""
        found = self._find_model(place, person, typed)
        return self._chooser.full_name(place, found) if isinstance(found, Switch) else found

    def label_of(self, place: Place, model: str) -> str:
        """What a model is called in a place: with its agent only if that is another."""
        found = self._chooser.resolve(place, (), Setting.MODEL, model)
        return found.label if isinstance(found, Switch) else model

    def announce(self, place: Place, person: Person, switched: Switched) -> None:
        """Tell a place of a switch that was asked for elsewhere."""
        outlet = self._registry.outlets[place.transport]
        outlet.say(place, describe(switched, person, outlet.prefix))

    # Turns

    async def cancel(
        self, place: Place, person: Person, *, drop_queue: bool = False, turn_id: str = ""
    ) -> Cancelled | Ambiguous | outcomes.NotAllowed:
        """Stop a conversation's turn and its comparisons, or the only turn in a channel."""
        if not person.may_control:
            return outcomes.NotAllowed()
        target = _narrow(place, [each for each in self._registry.running() if place.holds(each)])
        if isinstance(target, Ambiguous):
            return target
        cancelled = Cancelled(had_turn=False)
        if conversation := self._registry.awake(target):
            cancelled = await conversation.cancel(drop_queue=drop_queue, turn_id=turn_id)
        if not turn_id and await self._work.comparisons.cancel(target):
            return replace(cancelled, had_turn=True)
        return cancelled

    async def rotate(self, place: Place) -> str:
        """Cancel, and have the next message start a fresh session. Return its model."""
        await self._registry.wake(place).rotate()
        return self._chooser.current(place, Setting.MODEL)

    async def compact(self, place: Place, person: Person) -> Reply | None:
        """Start the agent's own compaction, or say why not."""
        return await self._registry.wake(place).compact(person)

    def respond(self, key: str, person: Person, response: Response) -> outcomes.Undecided | None:
        """Respond to an approval or a question, or say why that doesn't count."""
        return self._requests.respond(key, person, response)

    def oldest_request(self, place: Place, *, is_question: bool) -> str:
        """The key of the approval or the question that waits longest, here or in a comparison."""
        places = [place, *self._work.comparisons.forks_at_work(place)]
        keys = (self._requests.oldest(each, is_question=is_question) for each in places)
        return next(filter(None, keys), "")

    def is_question(self, place: Place, key: str) -> bool:
        """Whether a key is that of a question which waits in this place."""
        request = self._requests.waiting_in(place).get(key)
        return bool(request and request.is_question)

    def is_running(self, place: Place) -> bool:
        """Whether a cancel would find something to stop."""
        return place in self._registry.running() or self._work.comparisons.is_under_way(place)

    async def until_idle(self, place: Place) -> None:
        """Wait until the conversation has nothing more to do or to deliver."""
        await self._registry.until_idle(place)
        await self._work.comparisons.until_settled(place)

    # The agent's own commands

    def agent_commands(self, place: Place, person: Person) -> list[Choice]:
        """Those that a person may run."""
        commands, for_owners = self._chooser.agent_commands(place)
        return agent_commands.offered(commands, person, for_owners)

    def agent_command(
        self, place: Place, person: Person, typed: str
    ) -> str | outcomes.NotAllowed | outcomes.NotPassedOn:
        """The text that starts one, or why it may not be run."""
        commands, for_owners = self._chooser.agent_commands(place)
        return agent_commands.check(typed, commands, person, for_owners)

    # Changes and files

    async def diff(self, place: Place, turn_id: str = "") -> Changes:
        """What a turn changed: with no id, the last one that changed anything."""
        await self._registry.settled(place)
        return await self._work.diffs.of_turn(place, await self._stored.state(place), turn_id)

    async def diff_all(self, place: Place) -> Changes:
        """What has changed since a conversation began."""
        state = await self._stored.state(place)
        return await self._work.diffs.in_all(place, state)

    async def undo(self, place: Place, person: Person, turn_id: str = "") -> TakenBack | None:
        """Take back the last turn's changes that still stand, if there are any."""
        return await self._run_exclusive(place, self._work.history.undo, person, turn_id)

    async def redo(self, place: Place, person: Person, turn_id: str = "") -> TakenBack | None:
        """Make again what was last taken back, if anything was."""
        return await self._run_exclusive(place, self._work.history.redo, person, turn_id)

    async def model_last_asked_for(self, place: Place) -> str:
        """The model that the last turn had to itself, if it had one."""
        return await self._work.history.last_asked(place)

    async def retry(
        self, place: Place, person: Person, model: str, turn_id: str = ""
    ) -> TakenBack | Reply | None:
        """Take the last turn back and run it again, if there is one, or say why it couldn't run."""
        pins = self._chooser.pins(place)
        if not (model or self._chooser.agent(pins)):
            raise CannotError("this thread's agent is no longer configured")
        if project_of(pins) not in self._chooser.defaults.projects:
            raise CannotError("this thread's project is no longer configured")
        limits = await self._reports.budget.limits_for([person])
        if reached := [each for each in limits if each.has_reached()]:
            audit.record("refusal", person, place, by="budget")
            return words.budget_reached(reached)
        return await self._run_exclusive(place, self._work.history.retry, person, model, turn_id)

    async def file(self, place: Place, person: Person, path: str) -> File:
        """A file from the working folder."""
        return await self._work.files.read(place, person, path)

    async def paths(self, place: Place, person: Person, typed: str) -> list[str]:
        """The paths that `file` would serve, best match first."""
        return await self._work.files.complete(place, person, typed)

    # Forks

    async def fork(
        self, place: Place, person: Person, model: str
    ) -> outcomes.Forked | outcomes.Refusal:
        """Open a thread that goes on from here, on that model or with none on this one."""
        switch = self._find_model(place, person, model) if model else None
        if switch is None or isinstance(switch, Switch):
            return await self._run_exclusive(place, self._work.forks.fork, person, switch)
        return switch

    async def compare(
        self, place: Place, message: Message, models: Sequence[str]
    ) -> outcomes.Refusal | None:
        """Run a message in a fork for each model. The summary follows by itself."""
        switches = []
        for model in models:
            if not isinstance(found := self._find_model(place, message.author, model), Switch):
                return found
            switches.append(found)
        await self.join(place)
        request = self._overheard.quoted_in(place, message)
        await self._run_exclusive(place, self._work.comparisons.start, request, switches)
        return None

    async def fork_of(self, place: Place, conversation: str, model: str) -> Place:
        """One of a thread's forks: by its conversation, or by its model in the last comparison."""
        if conversation:
            return place.within(conversation)
        return await self._work.comparisons.fork_named(place, self.label_of(place, model))

    async def keep(self, fork: Place, person: Person) -> outcomes.Kept:
        """Bring a fork's result home."""
        return await self._work.rewrites.keep(fork, person)

    # To and from a terminal

    async def sessions(self, place: Place) -> list[Choice]:
        """The agent's sessions for a conversation's folder."""
        return await self._run_exclusive(place, self._work.terminal.sessions_in)

    async def resume(self, place: Place, session_id: str) -> None:
        """Make one of those sessions the conversation's."""
        await self._run_exclusive(place, self._work.terminal.resume, session_id)

    async def release(self, place: Place) -> str:
        """Stop a conversation's process, for a terminal. Return its session's id."""
        return await self._run_exclusive(place, self._work.terminal.release)

    # Reports

    async def status(self, place: Place) -> Reply:
        """A conversation's settings and state."""
        return await self._reports.status(place)

    async def threads(self, place: Place) -> Reply:
        """A channel's recent conversations."""
        return await self._reports.threads(place)

    async def last_exchange(self, place: Place) -> TurnText | None:
        """A conversation's latest turn in full."""
        return await self._reports.last_exchange(place)

    async def scores(self, place: Place) -> Reply:
        """How each model has done in a place's project."""
        return await self._reports.scores(place)

    async def usage(self, place: Place) -> Reply:
        """What has been spent today and this month."""
        return await self._reports.usage(place)

    def load(self) -> outcomes.Load:
        """How busy the bot is."""
        return self._reports.load()

    def _find_model(self, place: Place, person: Person, typed: str) -> Switch | outcomes.Refusal:
        if not person.may_control:
            return outcomes.NotAllowed()
        return self._chooser.resolve(place, [person], Setting.MODEL, typed)

    async def _run_exclusive(
        self, place: Place, work: Callable[[Conversation, *_Given], Awaitable[_T]], *given: *_Given
    ) -> _T:
        conversation = self._registry.wake(place)
        return await conversation.run_exclusive(lambda: work(conversation, *given))

    def _note_person(self, place: Place) -> None:
        if self.preferences(place).bot_turns:
            self._registry.wake(place).note_person()


def _narrow(place: Place, fitting: list[Place]) -> Place | Ambiguous:
    if place.conversation or not fitting:
        return place
    return fitting[0] if len(fitting) == 1 else Ambiguous(len(fitting))
