"""Puts other people's text into the bot's sentences, as text."""

import re

from kirocord.entities import Person

_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_MARKUP = re.compile(r"[\\`*_~|<>\[\]]")


def clip(text: str, length: int) -> str:
    """On one line."""
    line = " ".join(text[: 4 * length].split())
    return line if len(line) <= length else f"{line[: length - 1]}…"


def code(text: str, length: int = 200) -> str:
    return f"`{clip(text.replace('`', chr(39)), length) or ' '}`"


def plain(text: str, length: int = 200) -> str:
    return _MARKUP.sub(r"\\\g<0>", clip(text, length))


def block(text: str, language: str = "") -> str:
    # A zero-width space keeps backticks in the text from closing the block.
    return f"```{language}\n{re.sub('`(?=`)', '`' + chr(0x200B), text)}\n```"


def cause(error: object) -> str:
    """The agent's own error text, which may have code spans but can't open a block."""
    return clip(re.sub("`{2,}", "`", str(error)), 600).rstrip(".")


def name(person: Person) -> str:
    return plain(person.name, 40)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def amount(value: float) -> str:
    return f"{value:.2f}" if value >= 0.005 or not value else f"{value:.1g}"


def last_lines(text: str, lines: int = 8, length: int = 600) -> str:
    """The end of a program's output, without its colours."""
    end = _COLOUR.sub("", text[-8 * length :]).rstrip()
    return "\n".join([each for each in end.splitlines() if each.strip()][-lines:])[-length:]


def shorten(text: str, length: int) -> str:
    """Leave the middle out of a text that is too long."""
    half = (length - 5) // 2
    return text if len(text) <= length else f"{text[:half]}\n[…]\n{text[-half:]}"
