"""Decides what a line of text is, for every transport, and sends it on its way."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import islice
from typing import TypeAlias

from kirocord.chat import outcomes
from kirocord.chat.command import Call
from kirocord.chat.command import Command as Command
from kirocord.chat.command import Option as Option
from kirocord.chat.features import responding as buttons
from kirocord.chat.features import wording as words
from kirocord.chat.features.help import commands_for
from kirocord.chat.hub import Hub
from kirocord.chat.ports import MAX_ENTRIES, Entry, Outlet, Reply
from kirocord.concurrency import Tasks
from kirocord.entities import Message, Person, Place
from kirocord.store.database import StoreError

_log = logging.getLogger(__name__)


class PlaceKind(Enum):
    """The kinds of place that differ in what needs a mention."""

    CHANNEL = auto()
    THREAD = auto()
    DIRECT = auto()


@dataclass(frozen=True, slots=True)
class Line:
    """What a transport can tell about a message. The text has no mention of the bot."""

    text: str
    kind: PlaceKind = PlaceKind.DIRECT
    mentions_bot: bool = True
    is_for_others: bool = False
    has_files: bool = False
    may_command: bool = True
    # The key of the waiting request that it replies to.
    request: str = ""
    # A forward with no words of its own.
    is_forward: bool = False
    is_from_a_bot: bool = False


@dataclass(frozen=True, slots=True)
class Invocation:
    """A command, with the values of its options."""

    command: Command
    options: Mapping[str, str] = field(default_factory=dict)
    is_lasting = True

    @property
    def may_run_late(self) -> bool:
        return self.command.is_message


@dataclass(frozen=True, slots=True)
class Words:
    """Text for the agent."""

    text: str
    may_run_late = True
    is_lasting = True


@dataclass(frozen=True, slots=True)
class OverheardMessage:
    """Something that starts no turn, and is quoted in the next. It need not outlast a restart."""

    may_run_late = True
    is_lasting = False


Route: TypeAlias = Invocation | Words | OverheardMessage


class Router:
    """One transport's way in for messages, commands, buttons and autocomplete."""

    def __init__(
        self, hub: Hub, outlet: Outlet, tasks: Tasks, *, channel_means_session: bool = False
    ) -> None:
        self.commands = commands_for(has_buttons=outlet.has_buttons)
        self._hub = hub
        self._outlet = outlet
        self._tasks = tasks
        self._channel_means_session = channel_means_session

    def route(self, place: Place, line: Line) -> Route | None:
        """Say what the line is, or None if it is none of the bot's business."""
        if line.is_from_a_bot:
            return Words(line.text.strip()) if line.mentions_bot else None
        invocation = parse(line.text, self._outlet.prefix, self.commands)
        is_command = invocation and (line.may_command or invocation.command.is_for_anyone)
        route = invocation if invocation and is_command else Words(line.text.strip())
        if not is_command and line.request and self._hub.is_question(place, line.request):
            options = {"text": line.text, "question": line.request}
            return Invocation(self.commands["answer"], options)
        if line.mentions_bot and not line.is_forward:
            return route
        return self._unaddressed(place, line, route)

    def _unaddressed(self, place: Place, line: Line, route: Route) -> Route | None:
        preferences = self._hub.preferences(place)
        if line.kind is PlaceKind.THREAD and not preferences.is_joined:
            return None
        if isinstance(route, Invocation):
            return route
        if line.is_forward:
            return OverheardMessage()
        if line.kind is PlaceKind.CHANNEL or not (line.text.strip() or line.has_files):
            return None
        return OverheardMessage() if preferences.is_muted or line.is_for_others else route

    async def take(self, place: Place, message: Message, route: Route) -> asyncio.Task[None]:
        """Start on a message, and return once the next may follow. The task ends with the work."""
        call = Call(self._hub, self._outlet, place, message)
        if isinstance(route, OverheardMessage):
            self._hub.overhear(place, message)
            return self._tasks.spawn(asyncio.sleep(0))
        if isinstance(route, Words):
            work = self._tasks.spawn(self._answer(call, lambda: call.submit(route.text)))
            # A channel doesn't wait for the thread that a mention opens.
            await (asyncio.wait([work]) if place.conversation else asyncio.sleep(0))
            return work
        if place.conversation:
            await self._hub.join(place)
        target = await self._target(place, route)
        work = self._tasks.spawn(self._answer(call, lambda: _run(call, route, target)))
        # Not to its end: a switch may take a while, and a cancel behind it must get through.
        await asyncio.sleep(0)
        return work

    async def call(self, place: Place, message: Message, invocation: Invocation) -> Reply | None:
        """Run a command that nobody saw being typed, and return its reply."""
        call = Call(self._hub, self._outlet, place, message, is_visible=False)
        return await _explained(call, lambda: _run(call, invocation, place))

    async def press(
        self, place: Place, message: Message, action: str, values: Sequence[str]
    ) -> Reply | None:
        """Act on a button or a menu, and return the reply if it needs one."""
        call = Call(self._hub, self._outlet, place, message, is_visible=False)
        return await _explained(call, lambda: buttons.press(call, action, values))

    async def suggest(
        self, place: Place, person: Person, option: Option, typed: str
    ) -> list[Entry]:
        """Complete what has been typed of an option."""
        call = Call(self._hub, self._outlet, place, Message("", person, ""))
        return (
            list(islice(await option.suggest(call, typed), MAX_ENTRIES)) if option.suggest else []
        )

    async def _target(self, place: Place, invocation: Invocation) -> Place | outcomes.Ambiguous:
        command = invocation.command
        if not (self._channel_means_session and (command.needs_conversation or command.setting)):
            return place
        target = await self._hub.only_session_in(place)
        is_listing = command.setting and not invocation.options
        return place if is_listing and isinstance(target, outcomes.Ambiguous) else target

    async def _answer(self, call: Call, work: Callable[[], Awaitable[Reply | None]]) -> None:
        if reply := await _explained(call, work):
            self._outlet.say(call.place, reply, call.message)


def parse(text: str, prefix: str, commands: Mapping[str, Command]) -> Invocation | None:
    """Find the command that is the text's first word."""
    first, rest = [*text.split(maxsplit=1), "", ""][:2]
    first = first.casefold()
    # Typed out rather than picked from Discord's list, `/model` arrives as a message.
    name = "model" if first == "/model" else first.removeprefix(prefix.casefold())
    command = commands.get(name) if name != first else None
    return Invocation(command, command.read(rest)) if command else None


async def _run(call: Call, invocation: Invocation, at: Place | outcomes.Ambiguous) -> Reply | None:
    if isinstance(at, outcomes.Ambiguous):
        return call.reply(at)
    return await invocation.command.run(replace(call, place=at, options=invocation.options))


async def _explained(call: Call, work: Callable[[], Awaitable[Reply | None]]) -> Reply | None:
    try:
        return await work()
    except StoreError as error:
        return call.reply(outcomes.NotSaved(str(error)))
    except Exception:
        _log.exception("A command in %s failed", call.place.key)
        return words.COMMAND_FAILED
