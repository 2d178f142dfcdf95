"""The one table of commands, behind `/name` and `!name` on every transport."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from kirocord.chat import outcomes
from kirocord.chat.conversation import Conversation
from kirocord.chat.hub import Hub
from kirocord.chat.outlet import Reply, Verdict
from kirocord.chat.wording import commands as words
from kirocord.chat.wording import reports
from kirocord.chat.wording.outcomes import describe
from kirocord.entities import Person, Place
from kirocord.store.database import StoreError
from kirocord.store.ledger import today
from kirocord_acp.catalog import Setting


@dataclass(frozen=True, slots=True)
class Call:
    """One use of a command."""

    hub: Hub
    place: Place
    person: Person
    prefix: str
    argument: str = ""

    def reply(self, outcome: outcomes.Outcome) -> Reply:
        return describe(outcome, self.person, self.prefix)


@dataclass(frozen=True, slots=True)
class Command:
    """`argument` is how help shows what it takes."""

    name: str
    summary: str
    handler: Callable[[Call], Awaitable[Reply]]
    argument: str = ""
    setting: Setting | None = None
    needs_conversation: bool = False
    is_control: bool = False

    async def run(self, call: Call) -> Reply:
        if self.is_control and not call.person.may_control:
            return call.reply(outcomes.NotAllowed())
        if self.needs_conversation and not call.place.conversation:
            return call.reply(outcomes.NeedsConversation())
        try:
            return await self.handler(call)
        except StoreError as error:
            return call.reply(outcomes.NotSaved(str(error)))


async def _choose(setting: Setting, call: Call) -> Reply:
    if call.argument:
        return call.reply(await call.hub.switch(call.place, call.person, setting, call.argument))
    return call.reply(call.hub.services.chooser.listing(call.place, setting))


async def _ask(call: Call) -> Reply:
    """Reached only without a prompt: with one, `ask` is a message."""
    return words.ask_needs_prompt(call.prefix)


async def _cancel(call: Call) -> Reply:
    drop_queue = call.argument.casefold() == "all"
    return call.reply(await call.hub.cancel(call.place, call.person, drop_queue=drop_queue))


async def _rotate(call: Call) -> Reply:
    await call.hub.tell(call.place, lambda each: each.rotate())
    return words.rotated(call.person, call.hub.services.chooser.current(call.place, Setting.MODEL))


async def _compact(call: Call) -> Reply:
    async def step(conversation: Conversation) -> Reply:
        if conversation.work:
            return words.TOO_BUSY_TO_COMPACT
        if not conversation.stored.record.session:
            return words.NOTHING_TO_COMPACT
        await conversation.compact(call.person)
        return words.compacting(call.person)

    return await call.hub.tell(call.place, step)


async def _mute(call: Call, *, is_muted: bool) -> Reply:
    await call.hub.tell(call.place, lambda each: each.stored.mute(is_muted=is_muted))
    return words.muted(call.person) if is_muted else words.unmuted(call.person)


async def _status(call: Call) -> Reply:
    services, place = call.hub.services, call.place
    await call.hub.settled(place)
    record = await services.store.conversations.record(place)
    conversation = call.hub.awake(place)
    status = reports.Status(
        settings={setting: services.chooser.current(place, setting) for setting in Setting},
        is_busy=bool(conversation and conversation.is_busy),
        queued=len(conversation.queue) if conversation else 0,
        is_muted=services.chooser.preferences(place).is_muted,
        record=record,
        folder=None if services.config.agent.urls else services.workspace.folder(place.key),
        branch=services.workspace.branch(place.key),
        alias_problem=services.chooser.aliases.problem,
    )
    return reports.status(status)


async def _usage(call: Call) -> Reply:
    services = call.hub.services
    await call.hub.settled(call.place)
    return reports.usage(await services.store.ledger.month_until(today()), services.budget)


async def _shutdown(call: Call) -> Reply:
    if not call.person.is_owner:
        return call.reply(outcomes.NotAllowed())
    call.hub.stop_requested.set()
    return words.shutting_down(call.person)


async def _help(call: Call) -> Reply:
    rows = ((each.name, each.argument, each.summary) for each in COMMANDS.values())
    return words.help_for(rows, call.prefix)


async def _approve(call: Call, *, allow: bool) -> Reply:
    match call.hub.services.approvals.answer(call.place, call.person, allow=allow):
        case Verdict() as verdict:
            return Reply(words.verdict(verdict))
        case outcomes.NotAllowed() as refusal:
            return call.reply(refusal)
    return words.NOTHING_TO_APPROVE


def _setting(setting: Setting, argument: str, summary: str) -> Command:
    return Command(setting.value, summary, partial(_choose, setting), argument, setting)


def _table(*commands: Command) -> dict[str, Command]:
    return {command.name: command for command in commands}


ASK = Command("ask", "Ask the agent, in a new thread if need be", _ask, "<prompt>")

COMMANDS = _table(
    _setting(Setting.MODEL, "[name|reset]", "List the models, or switch to one"),
    _setting(Setting.EFFORT, "[level]", "List or set the reasoning effort"),
    _setting(Setting.MODE, "[id]", "List or set the agent's mode"),
    ASK,
    Command("cancel", "Stop the turn; with all, drop the queue too", _cancel, "[all]"),
    Command("rotate", "Start a fresh session", _rotate, needs_conversation=True, is_control=True),
    Command(
        "compact", "Shorten the agent's history", _compact, needs_conversation=True, is_control=True
    ),
    Command("status", "Show this conversation's state", _status, needs_conversation=True),
    Command("usage", "Show credits by person and by model", _usage),
    Command(
        "mute", "Answer only mentions here", partial(_mute, is_muted=True), needs_conversation=True
    ),
    Command(
        "unmute", "Answer every message", partial(_mute, is_muted=False), needs_conversation=True
    ),
    Command("shutdown", "Stop the bot (owners only)", _shutdown),
    Command("help", "List the commands", _help),
)

WITHOUT_BUTTONS = COMMANDS | _table(
    Command("allow", "Let the waiting tool run, once", partial(_approve, allow=True)),
    Command("deny", "Refuse the waiting tool", partial(_approve, allow=False)),
)
