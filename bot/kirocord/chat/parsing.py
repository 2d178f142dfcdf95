"""Tells a command from an ordinary message."""

from collections.abc import Mapping
from dataclasses import dataclass

from kirocord.chat.commands import ASK, Command


@dataclass(frozen=True, slots=True)
class Invocation:
    """A command, and the text after it."""

    command: Command
    argument: str = ""


@dataclass(frozen=True, slots=True)
class Words:
    """Text for the agent. `ask` addresses the bot as a mention does."""

    text: str
    is_asked: bool = False


def parse(text: str, prefix: str, table: Mapping[str, Command]) -> Invocation | Words:
    """A leading mention of the bot must be gone already."""
    first, argument = [*text.split(maxsplit=1), "", ""][:2]
    first, prefix, argument = first.casefold(), prefix.casefold(), argument.strip()
    # Typed out rather than picked from Discord's list, `/model` arrives as a message.
    name = "model" if first == "/model" else first.removeprefix(prefix)
    if name == first or not (command := table.get(name)):
        return Words(text.strip())
    if command is ASK and argument:
        return Words(argument, is_asked=True)
    return Invocation(command, argument)
