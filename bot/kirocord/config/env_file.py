"""The `.env` beside the configuration, which holds the secrets."""

from io import StringIO
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from kirocord.config import files
from kirocord.errors import ConfigError

FILE_NAME = ".env"


def read(path: Path) -> dict[str, str]:
    """Read the variables, if there is such a file."""
    # A folder of that name is a virtual environment.
    if not files.is_present(path) or path.is_dir():
        return {}
    text = files.read_text(path)
    for binding in parse_stream(StringIO(text, newline=None)):
        # The library would skip such a line. It is not quoted, as it may hold a token.
        if binding.error or (binding.key and not _is_assignment(binding.key, binding.value)):
            written = binding.original.string
            line = binding.original.line + written.removesuffix(written.lstrip()).count("\n")
            raise ConfigError(f"{path}, line {line}: write it as NAME=value, and close any quote.")
    values = dotenv_values(stream=StringIO(text, newline=None))
    return {name: value for name, value in values.items() if value is not None}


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
