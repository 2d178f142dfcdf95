"""`help`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kirocord.chat.command import Call, Command, Group
from kirocord.chat.ports import Outlet, Reply
from kirocord.chat.table import CommandTable, Feature
from kirocord.markup import code


@dataclass(frozen=True)
class HelpFeature(Feature):
    """Lists the other features' commands, and its own."""

    _others: Sequence[Feature]

    def commands(self) -> Iterator[Command]:
        yield Command("help", "List the commands", Group.LOOK, self._help, is_read_only=True)

    async def _help(self, call: Call) -> Reply:
        table = CommandTable([*self._others, self])
        commands = table.commands(has_buttons=call.outlet.has_buttons).values()
        lines = []
        for group in Group:
            lines.append(f"**{group}**")
            lines += [_line(each, call.outlet) for each in commands if each.group is group]
        small_print: tuple[str, ...] = ()
        if call.outlet.command_link("help"):
            typed = code(f"{call.outlet.prefix}model opus")
            small_print = (f"Each can be typed too, as in {typed}.",)
        return Reply("\n".join(lines), small_print=small_print, is_private=True)


def _line(command: Command, outlet: Outlet) -> str:
    if link := outlet.command_link(command.name):
        return f"{link} {command.summary}"
    return f"{code(outlet.prefix + command.usage)} {command.summary}"
