"""Keeps the bot's secrets out of logs, posts and the agent's environment."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import IO, Any, TypeVar, cast
from urllib.parse import unquote

_T = TypeVar("_T")

_SECRET_NAME = re.compile("TOKEN|SECRET|PASSWORD|API_?KEY|(^|_)KEY$|PRIVATE_KEY", re.IGNORECASE)
# A proxy's address may have no scheme.
_USER_AND_PASSWORD = re.compile(r"(?:://|^)([^\s/:@]*):(?!//)([^\s/]+)@[\w\[]")
_MASK = "[secret]"
# Masking something as short as a word would only garble the text around it.
_SHORTEST_SECRET = 8
_PIECE_BYTES = 1 << 20


def is_secret_name(name: str) -> bool:
    """Whether a variable is named like a token, secret, password or key."""
    return bool(_SECRET_NAME.search(name)) and not name.upper().endswith(("_FILE", "_PATH", "_DIR"))


def passwords_in_urls(text: str) -> Iterator[str]:
    """Each password in a text's URLs, as written and decoded. A short one has its user's name."""
    for user, password in _USER_AND_PASSWORD.findall(text):
        yield password if len(password) >= _SHORTEST_SECRET else f"{user}:{password}@"
        yield unquote(password)


class Secrets:
    """The strings that must never be shown."""

    def __init__(self, *values: str) -> None:
        self._values: list[str] = []
        self.add(values)

    def add(self, values: Iterable[str]) -> None:
        """Mask these strings too."""
        worth_masking = {value for value in values if len(value) >= _SHORTEST_SECRET}
        # As it stands in a tool's arguments, too.
        worth_masking |= {json.dumps(value, ensure_ascii=False)[1:-1] for value in worth_masking}
        self._values = sorted({*self._values, *worth_masking}, key=len, reverse=True)

    def mask(self, text: str) -> str:
        """The text with each secret replaced."""
        for value in self._values:
            text = text.replace(value, _MASK)
        return text

    def mask_bytes(self, data: bytes) -> bytes:
        """Mask a file's contents, whether or not they are text."""
        return self.mask(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def mask_all(self, value: _T) -> _T:
        """Mask every string in a value that is made of dataclasses and tuples."""
        masked: Any = value
        if type(value) is str:
            masked = self.mask(masked)
        elif type(value) is tuple:
            masked = tuple(map(self.mask_all, masked))
        elif is_dataclass(value) and not isinstance(value, type):
            masked = replace(
                value, **{e.name: self.mask_all(getattr(value, e.name)) for e in fields(value)}
            )
        return cast("_T", masked)

    def found_in(self, file: IO[bytes], length: int) -> set[bytes]:
        """The secrets in the next so many bytes of a file."""
        wanted = [each.encode(errors="surrogateescape") for each in self._values]
        overlap = max(map(len, wanted), default=1)
        found = set()
        data = b""
        while length > 0 and (piece := file.read(min(length, _PIECE_BYTES))):
            length -= len(piece)
            data = data[-overlap:] + piece
            found |= {each for each in wanted if each in data}
        return found

    def unfinished(self, text: str) -> int:
        """The length of the longest end of the text that could grow into a secret."""
        longest = 0
        for value in self._values:
            start = text.find(value[0], max(len(text) - len(value) + 1, 0))
            while start >= 0 and not value.startswith(text[start:]):
                start = text.find(value[0], start + 1)
            if start >= 0:
                longest = max(longest, len(text) - start)
        return longest


def without_secrets(variables: Mapping[str, str], secrets: Collection[str]) -> dict[str, str]:
    """The variables that hold none of these secrets."""
    mask = Secrets(*secrets).mask
    exact = set(secrets) - {""}
    return {
        name: value
        for name, value in variables.items()
        if value not in exact and mask(value) == value
    }


class MaskedStream:
    """Masks text that arrives in pieces, by holding back what may be the start of a secret."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._held = ""

    def feed(self, piece: str) -> str:
        """Take a piece, and return what can be shown so far."""
        text = self._secrets.mask(self._held + piece)
        safe = len(text) - self._secrets.unfinished(text)
        self._held = text[safe:]
        return text[:safe]

    def flush(self) -> str:
        """Return what was held back."""
        rest = self._held
        self._held = ""
        # An answer that was cut off in the middle of a secret would give most of it away.
        if len(rest) >= 2 * _SHORTEST_SECRET:
            return _MASK
        return rest
