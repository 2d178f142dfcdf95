"""The `.env` beside the configuration, which holds the secrets."""

import os
import re
from io import StringIO
from pathlib import Path

from dotenv.parser import parse_stream
from dotenv.variables import parse_variables

from kirocord.config import files
from kirocord.errors import ConfigError

FILE_NAME = ".env"

_IN_SINGLE_QUOTES = re.compile(r"[^=]*=\s*'((?:\\'|[^'])*)'")


def read(path: Path) -> dict[str, str]:
    """Read the variables, if there is such a file."""
    # A folder of that name is a virtual environment.
    if not files.is_present(path) or path.is_dir():
        return {}
    text = files.read_text(path)
    values: dict[str, str] = {}
    for binding in parse_stream(StringIO(text, newline=None)):
        # The library would skip such a line. It is not quoted, as it may hold a token.
        if binding.error or (binding.key and not _is_assignment(binding.key, binding.value)):
            written = binding.original.string
            line = binding.original.line + written.removesuffix(written.lstrip()).count("\n")
            raise ConfigError(f"{path}, line {line}: write it as NAME=value, and close any quote.")
        if not (binding.key and binding.value is not None):
            continue
        # The library would expand variables and backslashes in single quotes too.
        if quoted := _IN_SINGLE_QUOTES.match(binding.original.string):
            values[binding.key] = quoted[1]
        else:
            known = {**os.environ, **values}
            values[binding.key] = "".join(e.resolve(known) for e in parse_variables(binding.value))
    return values


def append(path: Path, name: str, value: str) -> None:
    """Add a variable, to a file that only its owner can read."""
    path.touch(mode=0o600)
    path.chmod(0o600)
    earlier = files.read_text(path)
    with path.open("a", encoding="utf-8") as file:
        if earlier and not earlier.endswith("\n"):
            file.write("\n")
        file.write(f"{name}={value}\n")


def _is_assignment(name: str, value: str | None) -> bool:
    return name.isidentifier() and value is not None and "\0" not in value
