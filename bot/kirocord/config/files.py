"""Reads an operator's file, or says what is wrong with it and where."""

import unicodedata
from pathlib import Path
from typing import Any

import tomli

from kirocord.errors import ConfigError, explain

_MAX_BYTES = 1 << 20


def is_present(path: Path) -> bool:
    """Whether an optional file is there. One that can't even be looked for is an error."""
    try:
        return path.exists()
    except OSError as error:
        raise ConfigError(explain(error)) from error


def read_text(path: Path) -> str:
    """Read a small UTF-8 file."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(explain(error)) from error
    if len(data) > _MAX_BYTES:
        raise ConfigError(f"{path} is too large: over 1 MiB.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}, line {line}: not UTF-8. Save the file as UTF-8.") from error


def parse(text: str, path: Path) -> dict[str, Any]:
    """Parse TOML. The path is for the error message."""
    try:
        return tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        # The line itself is left out, as it may hold a token.
        where = f"{path}, line {error.lineno}, column {error.colno}"
        hint = _hint(text[error.pos : error.pos + 1], error.msg)
        raise ConfigError(f"{where}: not valid TOML. {error.msg}. {hint}".rstrip()) from error
    except RecursionError as error:
        raise ConfigError(f"{path}: not valid TOML. It is nested too deeply.") from error


def _hint(character: str, problem: str) -> str:
    """For what comes with pasted text, and can't be seen or looks right."""
    if character == "`":
        return "Remove the backticks."
    if character == "\r":
        return "Save the file with LF or CRLF line ends."
    if not character.isascii():
        return f"Type a plain character in place of the {unicodedata.name(character, 'one')} there."
    if "value" in problem:
        return 'Text goes in straight quotes: key = "text".'
    return ""
