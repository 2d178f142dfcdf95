"""Puts other people's text into the bot's sentences, as text."""

import re
from collections.abc import Iterable
from itertools import islice

from kirocord.entities import Person

_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_RULE = re.compile(r"([-=_*#─━])\1{7,}")
_MARKUP = re.compile(r"[\\`*_~|<>\[\]]")


def clip(text: str, length: int) -> str:
    """Put a text on one line, and cut it to a length."""
    line = " ".join(text[: 4 * length].split())
    if len(line) <= length:
        return line
    return f"{line[: length - 1]}…"


def storable(text: str) -> str:
    """Text with no NUL and no half of a surrogate pair, which git and databases refuse."""
    return text.replace("\0", "").encode(errors="replace").decode()


def code(text: str, length: int = 200) -> str:
    """A text as a code span."""
    return f"`{clip(text.replace('`', chr(39)), length) or ' '}`"


def plain(text: str, length: int = 200) -> str:
    """A text on one line, with its markup escaped."""
    return _MARKUP.sub(r"\\\g<0>", clip(text, length))


def block(text: str, language: str = "") -> str:
    """A text as a code block."""
    # A zero-width space keeps backticks in the text from closing the block.
    return f"```{language}\n{re.sub('`(?=`)', '`' + chr(0x200B), text)}\n```"


def cause(error: object) -> str:
    """The agent's own error text, which may have code spans but can't open a block."""
    return clip(re.sub("`{2,}", "`", str(error)), 800).rstrip(".")


def name(person: Person) -> str:
    """A person's name, which pings nobody."""
    return plain(person.name, 40)


def count(number: int, noun: str) -> str:
    """A number with its noun, in the singular or the plural."""
    if number == 1:
        return f"1 {noun}"
    return f"{number} {noun}s"


def amount(value: float) -> str:
    """Credits or money, to two places unless that would hide it."""
    if value >= 0.005 or not value:
        return f"{value:.2f}"
    return f"{value:.1g}"


def dotted(parts: Iterable[str]) -> str:
    """Facts on one line, with dots between them. Empty ones are left out."""
    return " · ".join(filter(None, parts))


def as_many_as_fit(rows: Iterable[str], total: int, lines: int, room: int = 1300) -> list[str]:
    """The first rows of a list, and a count of the rest."""
    kept: list[str] = []
    for row in islice(rows, lines):
        if (room := room - len(row) - 2) < 0:
            break
        kept.append(row)
    if len(kept) == total:
        return kept
    return [*kept, f"… and {total - len(kept)} more"]


def duration(seconds: float) -> str:
    """A length of time, in its two largest units."""
    minutes, rest = divmod(round(seconds), 60)
    hours = minutes // 60
    days = minutes // 1440
    if days:
        return f"{days} d {hours % 24} h"
    if hours:
        return f"{hours} h {minutes % 60} min"
    if minutes:
        return f"{minutes} min {rest} s"
    return f"{rest} s"


def last_lines(text: str, lines: int = 8, length: int = 600) -> str:
    """The end of a program's output, without its colours, or rules that a phone would wrap."""
    end = _RULE.sub(r"\1\1\1", _COLOUR.sub("", text[-8 * length :])).rstrip()
    return "\n".join([each for each in end.splitlines() if each.strip()][-lines:])[-length:]


def shorten(text: str, length: int) -> str:
    """Leave the middle out of a text that is too long."""
    half = (length - 5) // 2
    if len(text) <= length:
        return text
    return f"{text[:half]}\n[…]\n{text[-half:]}"
