"""What a command is: its options, how they are typed, and one use of it."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from kirocord.chat import audit, outcomes
from kirocord.chat.hub import Hub
from kirocord.chat.policy.desk import Response
from kirocord.chat.ports import Entry, NoThreadError, Outlet, Reply
from kirocord.chat.wording import commands as words
from kirocord.chat.wording.outcomes import describe
from kirocord.entities import Message, Person, Place
from kirocord_acp.catalog import Setting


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
        self, text: str, first: Callable[[Place], Awaitable[Reply | None]] | None = None
    ) -> Reply | None:
        """Send a message to the agent, in a new thread if need be. `first` may refuse it there."""
        message, place = replace(self.message, text=text), self.place
        echo = None if self.is_visible else words.asked(self.person, text)
        if not place.conversation:
            if not (text or message.attachments or message.quotes):
                return words.mention_needs_prompt(self.outlet.prefix)
            try:
                place = await self.outlet.open_thread(place, text, None if echo else message)
            except NoThreadError as error:
                return words.no_thread(error)
            if echo:
                # The ping adds them to the thread.
                self.outlet.say(place, replace(echo, ping=(self.person,)))
                echo = words.continued_in(place)
        if first and (refusal := await first(place)):
            return refusal
        return echo if await self.hub.submit(place, message) else words.NOT_TAKEN if echo else None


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

    @property
    def usage(self) -> str:
        typed = (str(each) for each in self.options if each.form is not Form.SLASH_ONLY)
        return " ".join([self.name, *typed])

    def read(self, text: str) -> dict[str, str]:
        """Share out what was typed after the name among the options."""
        values = {}
        for option in self.options:
            if option.form is Form.WORD:
                values[option.name], text = [*text.split(maxsplit=1), "", ""][:2]
            elif option.form is Form.REST:
                values[option.name], text = text.strip(), ""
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
        return await self.handler(call)
