"""What a command is: its options, how they are typed, and one use of it."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial

from kirocord.chat import audit, outcomes
from kirocord.chat.approvals.pending import Response
from kirocord.chat.features import wording as words
from kirocord.chat.hub import Hub
from kirocord.chat.ports import Entry, NoThreadError, Outlet, Reply
from kirocord.chat.replies import describe
from kirocord.entities import Message, Person, Place, TurnOptions
from kirocord.workspace.base import ForbiddenError
from kirocord_acp.catalog import Setting
from kirocord_acp.errors import AgentError


@dataclass(frozen=True, slots=True)
class Call:
    """One use of a command. A slash command or a click isn't visible to the others there."""

    hub: Hub
    outlet: Outlet
    place: Place
    message: Message
    options: Mapping[str, str] = field(default_factory=dict)
    is_visible: bool = True

    def __getitem__(self, option: str) -> str:
        return self.options.get(option, "")

    @property
    def person(self) -> Person:
        return self.message.author

    def reply(self, outcome: outcomes.Outcome) -> Reply:
        """Put an outcome into words."""
        if isinstance(outcome, outcomes.NotAllowed):
            audit.record("refusal", self.person, self.place, by=outcome.restricted or "owners only")
        return describe(outcome, self.person, self.outlet.prefix)

    def respond(self, key: str, response: Response) -> Reply | None:
        """Respond to an approval or a question. If that counts, its own message shows it."""
        refusal = self.hub.respond(key, self.person, response)
        return self.reply(refusal) if refusal else None

    async def submit(
        self, text: str, turn_options: TurnOptions | None = None, *, steers: bool = False
    ) -> Reply | None:
        """Send a message to the agent, in a new thread if need be."""
        return await self.in_a_thread(
            text, turn_options or TurnOptions(), partial(self.send, steers=steers)
        )

    async def send(self, place: Place, message: Message, *, steers: bool = False) -> Reply | None:
        """Hand a message over. If it is not taken, its thread is told why."""
        is_taken = await self.hub.submit(place, message, steers=steers)
        return None if is_taken or self.is_visible else words.NOT_TAKEN

    async def in_a_thread(
        self,
        text: str,
        turn_options: TurnOptions,
        act: Callable[[Place, Message], Awaitable[Reply | None]],
    ) -> Reply | None:
        """Act on a text as a message, in a new thread if need be. `act` may refuse it there."""
        typed = self.message.text.strip()
        place = self.place
        lead = typed.removesuffix(text) if self.is_visible and typed.endswith(text) else ""
        message = replace(self.message, text=text, turn_options=replace(turn_options, lead=lead))
        echo = (
            None if self.is_visible else words.asked(self.person, f"{turn_options.command} {text}")
        )
        if not place.conversation:
            if not (text or turn_options.command or message.attachments or message.quotes):
                return words.mention_needs_prompt(self.outlet.prefix)
            try:
                place, message = await self.hub.open_thread(place, message, is_on_it=not echo)
            except NoThreadError as error:
                return words.no_thread(error)
            if echo:
                # The ping adds them to the thread.
                self.outlet.say(place, replace(echo, ping=(self.person,)))
                echo = words.continued_in(self.outlet.link(place))
        return await act(place, message) or echo


class Form(Enum):
    """How an option is written after `!name`."""

    WORD = auto()
    REST = auto()
    SLASH_ONLY = auto()


@dataclass(frozen=True, slots=True)
class Option:
    """One value that a command takes: free text, a suggested value, or one of a few words."""

    name: str
    summary: str
    form: Form = Form.REST
    is_required: bool = False
    words: tuple[str, ...] = ()
    suggest: Callable[[Call, str], Awaitable[Iterable[Entry]]] | None = None

    def __str__(self) -> str:
        shown = "|".join(self.words) or self.name
        return f"<{shown}>" if self.is_required else f"[{shown}]"


@dataclass(frozen=True, slots=True)
class Command:
    """One row of the table. Slash commands, `!` parsing, autocomplete and help are made from it."""

    name: str
    summary: str
    handler: Callable[[Call], Awaitable[Reply | None]]
    options: tuple[Option, ...] = ()
    setting: Setting | None = None
    needs_conversation: bool = False
    is_control: bool = False
    is_for_owners: bool = False
    # It is a message to the agent, and so is run after an outage like one.
    is_message: bool = False
    replaces_a_button: bool = False
    # Where commands are the owner's alone, this one is anybody's.
    is_for_anyone: bool = False
    # Where its options aren't typed one after another: how they are, and what reads that.
    syntax: tuple[str, Callable[[str], dict[str, str]]] | None = None

    @property
    def usage(self) -> str:
        typed = (str(each) for each in self.options if each.form is not Form.SLASH_ONLY)
        return " ".join([self.name, *([self.syntax[0]] if self.syntax else typed)])

    def read(self, text: str) -> dict[str, str]:
        """Share out what was typed after the name among the options."""
        values = self.syntax[1](text) if self.syntax else {}
        for option in () if self.syntax else self.options:
            if option.form is Form.WORD:
                values[option.name], text = [*text.split(maxsplit=1), "", ""][:2]
            elif option.form is Form.REST:
                values[option.name] = text.strip()
                text = ""
        return {name: value for name, value in values.items() if value}

    async def run(self, call: Call) -> Reply | None:
        """Check who asks, where and with what, and then run the handler."""
        person = call.person
        if (self.is_control and not person.may_control) or (self.is_for_owners > person.is_owner):
            return call.reply(outcomes.NotAllowed())
        if self.needs_conversation and not call.place.conversation:
            return call.reply(outcomes.NeedsConversation())
        if lacking := [each for each in self.options if each.is_required and not call[each.name]]:
            return words.lacks_option(lacking[0].name, f"{call.outlet.prefix}{self.usage}")
        try:
            return await self.handler(call)
        except ForbiddenError as error:
            audit.record("refusal", person, call.place, by=self.name)
            return words.forbidden(error)
        except NoThreadError as error:
            return words.no_thread(error)
        except (outcomes.CannotError, AgentError) as error:
            audit.record("refusal", person, call.place, by=self.name)
            return words.cannot(self.name, error)
