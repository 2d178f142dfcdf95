"""The alias file, and its live reload."""

import asyncio
import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from kirocord.config import files
from kirocord.errors import ConfigError
from kirocord.models.globs import is_a_list
from kirocord.models.offer import Naming

_log = logging.getLogger(__name__)

FILE_NAME = "aliases.toml"
RESET = "reset"

_POLL_SECONDS = 0.5
_EXAMPLE = 'opus = "claude-opus-*"'


def shipped_file() -> Path:
    """Find the shipped aliases: beside this module in a wheel, and at a checkout's root."""
    here = Path(__file__)
    beside = here.with_name(FILE_NAME)
    if beside.exists():
        return beside
    return here.parents[3] / FILE_NAME


def parse(text: str, path: Path) -> dict[str, tuple[str, ...]]:
    """Read each alias's ids and globs from the file's text."""

    def error(key: str, problem: str) -> ConfigError:
        found = re.search(rf"^[ \t\[\"']*{re.escape(key)}[ \t\"']*[=.\]]", text, re.MULTILINE)
        line = text.count("\n", 0, found.start()) + 1 if found else 1
        return ConfigError(f"{path}, line {line}: {problem}")

    document = files.parse(text, path)
    table = document.pop("aliases", None)
    if document or not isinstance(table, dict):
        stray = next(iter(document), "aliases")
        raise error(stray, f"the file must be one [aliases] table, with lines such as {_EXAMPLE}.")
    aliases = {}
    for key, value in table.items():
        name = key.strip().casefold()
        entries = value if isinstance(value, list) else [value]
        if isinstance(value, dict):
            raise error(key, f'a name with a dot needs quotes, as in "{key}.5" = "...".')
        if not entries or not all(isinstance(each, str) and each.strip() for each in entries):
            raise error(key, f"{key} must be a quoted id or glob, or a list of them.")
        if any(map(is_a_list, entries)):
            raise error(key, f'{key} has a comma inside a string. Write a list: ["a", "b"].')
        if name in ("", RESET):
            raise error(key, f'"{key}" can\'t be an alias. Pick another name.')
        if name in aliases:
            raise error(key, f"{key} is there twice. Letter case makes no difference.")
        aliases[name] = tuple(each.strip() for each in entries)
    return aliases


@dataclass(frozen=True)
class AliasSource:
    """Where the aliases are, and the `hide` globs that go with them."""

    path: Path
    hide: Sequence[str] = ()
    # If there is no such file, the shipped aliases apply.
    is_optional: bool = False

    def read(self) -> str:
        """The file's text."""
        is_absent = self.is_optional and not files.is_present(self.path)
        return files.read_text(shipped_file() if is_absent else self.path)


class AliasFile:
    """The last good aliases of a file that may change. A bad file at start is an error."""

    def __init__(self, source: Callable[[], AliasSource]) -> None:
        self.problem = ""
        self._source = source
        self._text = source().read()
        self.naming = Naming(parse(self._text, source().path), source().hide)

    async def follow(self, on_reload: Callable[[], None]) -> None:
        """Reload the file whenever it changes, until cancelled."""
        # Reading by name finds an editor's rename and a symlink swap, which watchers miss.
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if await asyncio.to_thread(self.reload):
                on_reload()

    def reload(self) -> bool:
        """Read the file again, and return whether the aliases have changed."""
        source = self._source()
        aliases = self.naming.aliases
        try:
            if (text := source.read()) != self._text:
                aliases = parse(text, source.path)
                self._text = text
            self.problem = ""
        except ConfigError as error:
            if str(error) != self.problem:
                _log.error("%s The last good aliases stay.", error)
            self.problem = str(error)
        is_changed = aliases is not self.naming.aliases or source.hide != self.naming.hide
        if is_changed:
            self.naming = Naming(aliases, source.hide)
        return is_changed
