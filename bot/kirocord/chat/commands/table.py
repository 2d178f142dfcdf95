"""The one table of commands, grouped by job as `help` shows them."""

from kirocord.chat.commands import choosing, comparing, reporting, talking, working
from kirocord.chat.commands.command import Call, Command
from kirocord.chat.ports import Reply
from kirocord.chat.wording import commands as words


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
