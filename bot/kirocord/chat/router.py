"""Decides what a line of text is, for every transport, and sends it on its way."""

import asyncio
import logging
from collections.abc import Awaitable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import islice
from typing import TypeAlias

from kirocord.chat import replies
from kirocord.chat.command import Call, Command, Option, split_first_word
from kirocord.chat.hub import Hub
from kirocord.chat.outcomes import Ambiguous, Expired, NotSaved
from kirocord.chat.ports import MAX_ENTRIES, Entry, Outlet, Reply
from kirocord.chat.table import CommandTable
from kirocord.concurrency import Tasks, completed
from kirocord.entities import Message, Person, Place
from kirocord.spelling import closest
from kirocord.store.database import StoreError

_log = logging.getLogger(__name__)

_OTHER_NAMES = {"stop": "cancel"}
_LEAST_LIKENESS = 0.75


class PlaceKind(Enum):
    """The kinds of place that differ in what needs a mention."""

    CHANNEL = auto()
    THREAD = auto()
    DIRECT = auto()


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class Invocation:
    """A command, with the values of its options."""

    command: Command
    options: Mapping[str, str] = field(default_factory=dict)
    is_lasting = True

    @property
    def may_run_late(self) -> bool:
        return self.command.is_message


@dataclass(frozen=True)
class PromptText:
    """Text for the agent."""

    text: str
    may_run_late = True
    is_lasting = True


@dataclass(frozen=True)
class OverheardMessage:
    """Text that starts no turn, and is quoted in the next. It need not outlast a restart."""

    may_run_late = True
    is_lasting = False


@dataclass(frozen=True)
class Slip:
    """One word that is nearly a command's name. It costs no turn."""

    meant: str
    may_run_late = False
    is_lasting = True


Route: TypeAlias = Invocation | PromptText | Slip | OverheardMessage


class Router:
    """One transport's way in for messages, commands, buttons and autocomplete."""

    def __init__(
        self,
        hub: Hub,
        table: CommandTable,
        outlet: Outlet,
        tasks: Tasks,
        *,
        channel_means_session: bool = False,
    ) -> None:
        self.commands = table.commands(has_buttons=outlet.has_buttons)
        self._buttons = table.buttons
        self._hub = hub
        self._outlet = outlet
        self._tasks = tasks
        self._channel_means_session = channel_means_session

    def route(self, place: Place, line: Line) -> Route | None:
        """Say what the line is, or None if it is none of the bot's business."""
        if line.is_from_a_bot:
            if line.mentions_bot:
                return PromptText(line.text.strip())
            return None
        route: Route = PromptText(line.text.strip())
        invocation = parse(line.text, self._outlet.prefix, self.commands)
        if invocation and (line.may_command or invocation.command.is_for_anyone):
            route = invocation
        elif line.request and self._hub.is_question(place, line.request):
            options = {"text": line.text, "question": line.request}
            return Invocation(self.commands["answer"], options)
        is_addressed = line.mentions_bot and not line.is_forward
        taken = route if is_addressed else self._route_without_mention(place, line, route)
        if isinstance(taken, PromptText) and line.may_command and not line.has_files:
            return find_slip(taken.text, self._outlet.prefix, self.commands) or taken
        return taken

    async def take(self, place: Place, message: Message, route: Route) -> asyncio.Future[None]:
        """Start on a message, and return once the next may follow.

        The future ends when the message is queued for the agent, or its command has replied.
        """
        if isinstance(route, OverheardMessage):
            self._hub.overhear(place, message)
            return completed(None)
        if isinstance(route, Slip):
            self._outlet.say(place, replies.did_you_mean(route.meant), message)
            return completed(None)
        call = Call(self._hub, self._outlet, place, message)
        work = self._tasks.spawn(self._answer(call, route))
        work.add_done_callback(lambda _: call.let_next_start())
        await call.next_may_start.wait()
        return work

    async def call(
        self,
        place: Place,
        message: Message,
        invocation: Invocation,
        pointed_at: Message | None = None,
    ) -> Reply | None:
        """Run a command that nobody saw being typed, and return its reply."""
        call = Call(
            self._hub,
            self._outlet,
            place,
            message,
            invocation.options,
            is_visible=False,
            pointed_at=pointed_at,
        )
        return await _explain_failure(call, invocation.command.run(call))

    async def press(
        self, place: Place, message: Message, action: str, values: Sequence[str]
    ) -> Reply | None:
        """Act on a button or a menu. With no reply, the message that has it shows the effect."""
        call = Call(self._hub, self._outlet, place, message, picked=tuple(values), is_visible=False)
        name, _, arguments = action.partition(":")
        if not (button := self._buttons.get(name)):
            return call.reply(Expired())
        parts = arguments.split(":", len(button.arguments) - 1)
        call = replace(call, options=dict(zip(button.arguments, parts, strict=False)))
        return await _explain_failure(call, button.command.run(call))

    async def suggest(
        self, place: Place, person: Person, option: Option, typed: str
    ) -> list[Entry]:
        """Complete what has been typed of an option."""
        if not option.suggest:
            return []
        call = Call(self._hub, self._outlet, place, Message("", person, ""))
        return list(islice(await option.suggest(call, typed), MAX_ENTRIES))

    def _route_without_mention(self, place: Place, line: Line, route: Route) -> Route | None:
        preferences = self._hub.preferences(place)
        if line.kind is PlaceKind.THREAD and not preferences.is_joined:
            return None
        if isinstance(route, Invocation):
            return route
        if line.is_forward:
            return OverheardMessage()
        if line.kind is PlaceKind.CHANNEL or not (line.text.strip() or line.has_files):
            return None
        if preferences.is_muted or line.is_for_others:
            return OverheardMessage()
        return route

    async def _answer(self, call: Call, route: Invocation | PromptText) -> None:
        if isinstance(route, PromptText):
            reply = await _explain_failure(call, call.submit(route.text))
        else:
            reply = await _explain_failure(call, self._run_typed(call, route))
        if reply:
            self._outlet.say(call.place, reply, call.message)

    async def _run_typed(self, call: Call, invocation: Invocation) -> Reply | None:
        if call.place.conversation:
            await self._hub.join(call.place)
        target = await self._target(call.place, invocation)
        if isinstance(target, Ambiguous):
            return call.reply(target)
        return await invocation.command.run(replace(call, place=target, options=invocation.options))

    async def _target(self, place: Place, invocation: Invocation) -> Place | Ambiguous:
        """The place that a command means. On Buzz, a channel stands for its only session."""
        command = invocation.command
        if not (self._channel_means_session and (command.needs_conversation or command.setting)):
            return place
        target = await self._hub.only_session_in(place)
        is_listing = command.setting and not invocation.options
        if is_listing and isinstance(target, Ambiguous):
            return place
        return target


def parse(text: str, prefix: str, commands: Mapping[str, Command]) -> Invocation | None:
    """Find the command that a text begins with, as a phone may type it."""
    first_word, rest = split_first_word(text)
    first_word = first_word.casefold()
    prefix = prefix.casefold()
    if first_word == prefix:
        # A phone puts a space after punctuation.
        name, rest = split_first_word(rest)
    elif first_word.startswith(prefix):
        name = first_word.removeprefix(prefix)
    elif first_word == "/model" or (first_word.startswith("/") and not rest):
        # Typed out and not picked from Discord's list, a slash command arrives as a message.
        name = first_word.removeprefix("/")
    else:
        return None
    name = name.casefold()
    if command := commands.get(_OTHER_NAMES.get(name, name)):
        return Invocation(command, command.read(rest))
    return None


def find_slip(text: str, prefix: str, commands: Collection[str]) -> Slip | None:
    """Find the command that a text of one unknown word most likely means, if any."""
    word, rest = split_first_word(text.casefold())
    name = word.removeprefix(prefix.casefold())
    if rest or name == word or name.startswith(tuple(commands)):
        return None
    meant = closest(name, commands, _LEAST_LIKENESS)
    return Slip(prefix + meant) if meant else None


async def _explain_failure(call: Call, work: Awaitable[Reply | None]) -> Reply | None:
    try:
        return await work
    except StoreError as error:
        return call.reply(NotSaved(str(error)))
    except Exception:
        _log.exception("A command in %s failed", call.place.key)
        return replies.COMMAND_FAILED
