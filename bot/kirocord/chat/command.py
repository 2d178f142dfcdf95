"""What a command is, who may run it, and one use of it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from functools import partial
from typing import TypeAlias, TypeVar

from kirocord.chat import audit, replies
from kirocord.chat.conversation.conversation import Conversation
from kirocord.chat.hub import Hub
from kirocord.chat.outcomes import (
    CannotError,
    NeedsConversation,
    NotAllowed,
    NotKnownYetError,
    Outcome,
    SwitchOutcome,
    SwitchRequest,
)
from kirocord.chat.ports import Entry, NoThreadError, Outlet, Reply
from kirocord.entities import Message, Person, Place, TurnOptions, humans_in
from kirocord.models.names import take_name
from kirocord.workspace.base import ForbiddenError
from kirocord_acp.catalog import Setting
from kirocord_acp.errors import AgentError

_T = TypeVar("_T")

# Acts on a message in its thread, and may refuse it with a reply.
MessageHandler: TypeAlias = Callable[[Place, Message], Awaitable[Reply | None]]


@dataclass(frozen=True)
class Call:
    """One use of a command or a button.

    The place's next message waits until the call has ended, or has called `let_next_start`. So a
    handler must call that before it waits for an agent, a host or a chat service.
    """

    hub: Hub
    outlet: Outlet
    place: Place
    message: Message
    options: Mapping[str, str] = field(default_factory=dict)
    # The values that were picked from a menu.
    picked: tuple[str, ...] = ()
    # The others in the place don't see a slash command or a click.
    is_visible: bool = True
    # The message of a long press, on which a thread is opened.
    pointed_at: Message | None = None
    next_may_start: asyncio.Event = field(default_factory=asyncio.Event)

    def __getitem__(self, option: str) -> str:
        return self.options.get(option, "")

    @property
    def person(self) -> Person:
        return self.message.author

    def let_next_start(self) -> None:
        """Let the place's next message go ahead, so that a `cancel` gets through."""
        self.next_may_start.set()

    def reply(self, outcome: Outcome) -> Reply:
        """Put an outcome into words."""
        if isinstance(outcome, NotAllowed):
            audit.record("refusal", self.person, self.place, by=outcome.restricted or "owners only")
        return replies.describe(outcome, self.person, self.outlet.prefix)

    async def switch(self, request: SwitchRequest) -> SwitchOutcome:
        """Change a setting. The next message follows it in order, and doesn't wait for its end."""
        switching = await self.hub.start_switch(request)
        self.let_next_start()
        return await switching

    async def run_exclusive(self, job: Callable[[Conversation], Awaitable[_T]]) -> _T:
        """Run a job that no turn may overlap, or raise `CannotError` if a turn is running."""
        running = await self.hub.schedule_exclusive(self.place, job)
        self.let_next_start()
        return await running

    async def submit(
        self, text: str, turn_options: TurnOptions | None = None, *, steers: bool = False
    ) -> Reply | None:
        """Send a message to the agent, in a new thread if need be."""
        send = partial(self.send, steers=steers)
        return await self.in_a_thread(text, turn_options or TurnOptions(), send)

    async def send(self, place: Place, message: Message, *, steers: bool = False) -> Reply | None:
        """Hand a message over. If it is not taken, its thread is told why."""
        is_taken = await self.hub.submit(place, message, steers=steers)
        if is_taken or self.is_visible:
            return None
        return replies.NOT_TAKEN

    async def in_a_thread(
        self, text: str, turn_options: TurnOptions, handle: MessageHandler
    ) -> Reply | None:
        """Make a message of a text, and have it handled here or in a new thread."""
        turn_options = replace(turn_options, lead=self._typed_ahead_of(text))
        message = replace(self.message, text=text, turn_options=turn_options)
        echo = None
        if not self.is_visible:
            echo = replies.asked(self.person, f"{turn_options.command} {text}", message.attachments)
        if self.place.conversation:
            return await handle(self.place, message) or echo
        if not (text or turn_options.command or message.attachments or message.quotes):
            return replies.mention_needs_prompt(self.outlet.prefix)
        self.let_next_start()
        starter = message if self.is_visible else self.pointed_at
        try:
            thread, message = await self.hub.open_thread(self.place, message, starter)
        except NoThreadError as error:
            return replies.no_thread(error)
        if echo:
            # The ping adds them to the thread.
            self.outlet.say(thread, replace(echo, ping=humans_in([self.person])))
            echo = replies.continued_in(self.outlet.link(thread))
        return await handle(thread, message) or echo

    def _typed_ahead_of(self, text: str) -> str:
        typed = self.message.text.strip()
        if self.is_visible and typed.endswith(text):
            return typed.removesuffix(text)
        return ""


class Form(Enum):
    """How an option is written after `!name`."""

    WORD = auto()
    REST = auto()
    SLASH_ONLY = auto()
    # A slash command's attachment. It goes with the call's message, as a typed one's does.
    FILE = auto()


@dataclass(frozen=True)
class Option:
    """One value that a command takes: free text, a suggested value, or one of a few words."""

    name: str
    summary: str
    form: Form = Form.REST
    is_required: bool = False
    words: tuple[str, ...] = ()
    suggest: Callable[[Call, str], Awaitable[Iterable[Entry]]] | None = None
    # Giving it makes the command a control, as naming a model does.
    is_control: bool = False
    # What to call it when it is missing, if not by its name.
    noun: str = ""

    def __str__(self) -> str:
        shown = "|".join(self.words) or self.name
        if self.is_required:
            return f"<{shown}>"
        return f"[{shown}]"


@dataclass(frozen=True)
class Syntax:
    """How a command's options are typed, where that is not one after another."""

    usage: str
    read: Callable[[str], dict[str, str]]


class Access(Enum):
    """Who may run a command."""

    ANYONE = auto()
    # Anyone but bots, or with `owner_only_controls` only owners.
    CONTROL = auto()
    OWNERS = auto()


class Group(StrEnum):
    """The headings of `help`, in order."""

    CHOOSE = "Choose"
    COMPARE = "Compare"
    TALK = "Talk"
    WORK = "Work"
    LOOK = "Look"
    OWNERS = "Owners"


@dataclass(frozen=True)
class Command:
    """One row of the command table.

    Slash commands, `!` parsing, autocomplete and `help` are all made from it.
    """

    name: str
    summary: str
    group: Group
    handler: Callable[[Call], Awaitable[Reply | None]]
    options: tuple[Option, ...] = ()
    access: Access = Access.ANYONE
    needs_conversation: bool = False
    # It changes nothing, so the next message doesn't wait for it.
    is_read_only: bool = False
    # The setting that it lists or switches.
    setting: Setting | None = None
    # It is a message to the agent, and so is run after an outage like one.
    is_message: bool = False
    # Only a transport with no buttons has it.
    replaces_a_button: bool = False
    # On Buzz, where commands are the owner's alone, this one is still anybody's.
    is_for_anyone: bool = False
    syntax: Syntax | None = None
    # What follows "cannot" when it fails, if not its name.
    verb: str = ""

    @property
    def usage(self) -> str:
        if self.syntax:
            return f"{self.name} {self.syntax.usage}"
        typed = (str(each) for each in self.options if each.form in (Form.WORD, Form.REST))
        return " ".join([self.name, *typed])

    def read(self, text: str) -> dict[str, str]:
        """Share out what was typed after the name among the options."""
        read = self.syntax.read if self.syntax else self._read_in_order
        return {name: value for name, value in read(text).items() if value}

    def permits(self, call: Call) -> bool:
        """Whether the caller may run it with these options. No other code decides that."""
        if self.access is Access.OWNERS:
            return call.person.is_owner
        has_control_option = any(each.is_control and call[each.name] for each in self.options)
        if self.access is Access.CONTROL or has_control_option:
            return call.person.may_control
        return True

    async def run(self, call: Call) -> Reply | None:
        """Check who asks, where and with what, and then run the handler."""
        if not self.permits(call):
            return call.reply(NotAllowed())
        if self.needs_conversation and not call.place.conversation:
            return call.reply(NeedsConversation())
        for option in self.options:
            if option.is_required and not call[option.name]:
                usage = call.outlet.prefix + self.usage
                return replies.lacks_option(option.noun or option.name, usage)
        if self.is_read_only:
            call.let_next_start()
        try:
            return await self.handler(call)
        except ForbiddenError as error:
            audit.record("refusal", call.person, call.place, by=self.name)
            return replies.forbidden(error)
        except NoThreadError as error:
            return replies.no_thread(error)
        except NotKnownYetError as error:
            return replies.not_known_yet(self.name, error)
        except (CannotError, AgentError) as error:
            audit.record("refusal", call.person, call.place, by=self.name)
            return replies.cannot(self.name, self.verb or self.name, error)

    def _read_in_order(self, text: str) -> dict[str, str]:
        values = {}
        for option in self.options:
            if option.form is Form.WORD:
                values[option.name], text = take_name(text)
            elif option.form is Form.REST:
                values[option.name] = text.strip()
                text = ""
        return values


def split_first_word(text: str) -> tuple[str, str]:
    """A text's first word, and the rest. Either may be empty."""
    words = text.split(maxsplit=1)
    return "".join(words[:1]), "".join(words[1:])
