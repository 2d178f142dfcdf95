"""The one table of commands, grouped by job as `help` shows them."""

from kirocord.chat.command import Call, Command
from kirocord.chat.features import choosing, talking
from kirocord.chat.features import wording as words
from kirocord.chat.features.changes import commands as working
from kirocord.chat.features.compare import commands as comparing
from kirocord.chat.features.reports import status as reporting
from kirocord.chat.ports import Reply


async def _help(call: Call) -> Reply:
    shown = commands_for(has_buttons=call.outlet.has_buttons)
    groups = {
        job: [(each.usage, each.summary) for each in group if each.name in shown]
        for job, group in GROUPS.items()
    }
    return words.help_for(groups, call.outlet.prefix)


GROUPS = {
    "Choose": choosing.COMMANDS,
    "Compare": comparing.COMMANDS,
    "Talk": talking.COMMANDS,
    "Work": working.COMMANDS,
    "Look": (*reporting.COMMANDS, Command("help", "List the commands", _help)),
    "Owners": (*working.OWNERS, talking.SHUTDOWN),
}


def commands_for(*, has_buttons: bool) -> dict[str, Command]:
    """The commands of a transport, by name."""
    every = (command for group in GROUPS.values() for command in group)
    return {each.name: each for each in every if not (has_buttons and each.replaces_a_button)}
