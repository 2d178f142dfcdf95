"""`help`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kirocord.chat.command import Call, Command, Group
from kirocord.chat.ports import Reply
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
            lines += [
                f"{code(call.outlet.prefix + command.usage)} {command.summary}"
                for command in commands
                if command.group is group
            ]
        return Reply("\n".join(lines), is_private=True)
