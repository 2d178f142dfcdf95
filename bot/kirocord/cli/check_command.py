"""Recognises the command that tests a repository, for `init` to offer."""

import re
from contextlib import suppress
from pathlib import Path

# A file, what it must hold, and the command. The first that fits counts.
_SIGNS = (
    ("Cargo.toml", "", "cargo test"),
    ("go.mod", "", "go test ./..."),
    # Not the placeholder that `npm init` writes.
    ("package.json", r'"test"\s*:\s*"(?!echo )', "npm test"),
    ("pytest.ini", "", "pytest -q"),
    ("conftest.py", "", "pytest -q"),
    ("tests/conftest.py", "", "pytest -q"),
    ("pyproject.toml", "pytest", "pytest -q"),
    ("setup.cfg", "pytest", "pytest -q"),
    ("Makefile", "(?m)^test:", "make test"),
)


def find_test_command(folder: str | None) -> str:
    """The command that most likely runs a folder's tests, or nothing."""
    if not folder:
        return ""
    for name, pattern, command in _SIGNS:
        with suppress(OSError):
            if re.search(pattern, Path(folder, name).read_text(errors="replace")):
                return command
    return ""
