"""The table of all commands and buttons, which the features fill."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from kirocord.chat.actions import Action
from kirocord.chat.command import Command
from kirocord.entities import Place

_T = TypeVar("_T")


@dataclass(frozen=True)
class ButtonHandler:
    """What a button or a menu does. It runs a command, and so passes that command's checks."""

    action: Action
    command: Command
    # The options that the further parts of the button's id fill, in order.
    arguments: tuple[str, ...] = ()


class Feature:
    """The base class of what people can ask for. A feature overrides only what it needs.

    Apart from `commands` and `buttons`, these are the methods of the hub's `BackgroundWork`.
    """

    def commands(self) -> Iterable[Command]:
        """Its commands."""
        return ()

    def buttons(self) -> Iterable[ButtonHandler]:
        """What its buttons and menus do."""
        return ()

    async def recover(self, transport: str) -> None:
        """Finish what the last run left, before any turn starts."""

    def is_busy(self, place: Place) -> bool:
        """Whether it has work in a conversation that `cancel` would stop."""
        return False

    async def cancel(self, place: Place) -> bool:
        """Stop its work in a conversation. Return whether there was any."""
        return False

    async def until_idle(self, place: Place) -> None:
        """Wait until it has nothing more to do or to say in a conversation."""

    def forget_message(self, message_id: str) -> None:
        """Do no more for a message that was deleted."""

    async def close(self) -> None:
        """Break its work off, for a shutdown."""


class CommandTable:
    """Finds a command by its name, and a button's handler by its action."""

    def __init__(self, features: Sequence[Feature]) -> None:
        commands = (command for each in features for command in each.commands())
        buttons = (button for each in features for button in each.buttons())
        self._commands = _by_unique_name((each.name, each) for each in commands)
        self.buttons = _by_unique_name((each.action, each) for each in buttons)

    def commands(self, *, has_buttons: bool) -> dict[str, Command]:
        """The commands of a transport, by name."""
        return {
            name: command
            for name, command in self._commands.items()
            if not (has_buttons and command.replaces_a_button)
        }


def _by_unique_name(rows: Iterable[tuple[str, _T]]) -> dict[str, _T]:
    table: dict[str, _T] = {}
    for name, row in rows:
        if name in table:
            raise ValueError(f"two features claim {name}")
        table[name] = row
    return table
