"""What `kirocord init` asks on a terminal."""

import shutil
import sys
from collections.abc import Callable
from typing import Any

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import PathCompleter, WordCompleter

from kirocord.agents.presets import PRESETS
from kirocord.config import tokens
from kirocord.config.values import expanded


async def ask_for_agent() -> dict[str, str]:
    """Have a preset picked. Return the keys of `[agent]` that start it."""
    found = {
        name: program
        for name, preset in PRESETS.items()
        for program in (*preset.programs, preset.command)
        if shutil.which(program)
    }
    sys.stdout.write(f"Agents found here: {', '.join(found) or 'none'}.\n")
    default = next(iter(found or PRESETS))
    known = ", ".join(PRESETS)
    name = await _ask(
        f"Agent ({known}) [{default}]: ",
        lambda typed: typed.strip().casefold() or default,
        lambda name: "" if name in PRESETS else f"Type one of: {known}.",
        completer=WordCompleter(list(PRESETS)),
    )
    has_other_name = name in found and found[name] != PRESETS[name].command
    return {"preset": name, "command": found[name] if has_other_name else ""}


async def ask_for_repository() -> str:
    """Have the working folder named, or none."""

    def read(typed: str) -> str:
        # A folder that is dragged into a terminal comes in quotes, or with its spaces escaped.
        path = typed.strip().strip("'\"").replace("\\ ", " ")
        return path and str(expanded(path).resolve())

    return await _ask(
        "Repository to work in [a scratch folder]: ",
        read,
        lambda path: f"There is no folder {path}." if path and not expanded(path).is_dir() else "",
        completer=PathCompleter(only_directories=True, expanduser=True),
    )


async def ask_for_check(command: str) -> bool:
    """Ask whether a command is to test each change."""
    answer = await _ask(
        f"Test each change with `{command}`? [Y/n]: ",
        lambda typed: typed.strip().casefold()[:1] or "y",
        lambda letter: "" if letter in "yn" else "Type y or n.",
    )
    return answer == "y"


async def ask_for_token() -> str:
    """Have the bot's token pasted, or none."""
    sys.stdout.write(
        "\nCreate an application at https://discord.com/developers/applications.\n"
        f"{tokens.WHERE_TO_GET_ONE}. Switch on Message Content Intent there too.\n"
    )
    return await _ask(
        "Bot token [later]: ",
        tokens.unwrapped,
        lambda token: token and tokens.flaw_in(token),
        is_password=True,
    )


async def _ask(
    question: str, read: Callable[[str], str], flaw_in: Callable[[str], str], **options: Any
) -> str:
    session: PromptSession[str] = PromptSession(question, complete_while_typing=False, **options)
    while True:
        answer = read(await session.prompt_async())
        if not (flaw := flaw_in(answer)):
            return answer
        sys.stdout.write(f"{flaw}\n")
