"""The kinds of value in `kirocord.toml`, each as forgiving as it can be without guessing."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    StringConstraints,
    TypeAdapter,
    ValidationError,
)

from kirocord.config.cron import checked_cron, checked_time_zone
from kirocord.models.globs import is_a_list

_BUZZ_CHANNEL = re.compile("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Address(NamedTuple):
    """Where to listen."""

    host: str
    port: int

    def __str__(self) -> str:
        if ":" in self.host:
            return f"[{self.host}]:{self.port}"
        return f"{self.host}:{self.port}"


def _as_list(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return value
    return [] if value == "" else [value]


def _as_text(value: Any) -> Any:
    if isinstance(value, bool | int | float):
        return str(value).lower()
    return value


def _discord_id(value: Any) -> str:
    text = str(value).strip()
    if not (text.isascii() and text.isdigit()):
        raise ValueError(f"{text!r} is not an id. Turn on Developer Mode in Discord, and Copy ID")
    return str(int(text))


def _channel_id(value: Any) -> str:
    text = str(value).strip()
    if _BUZZ_CHANNEL.fullmatch(text.lower()):
        return text.lower()
    # The console has one channel, of this name.
    if text == "console":
        return text
    return _discord_id(text)


def _person_or_role_id(value: Any) -> str:
    text = str(value).strip()
    if re.fullmatch("[0-9a-f]{64}", text.lower()):
        return text.lower()
    if text.startswith("npub1"):
        raise ValueError(f"write {text!r} as 64 hex digits here")
    return _discord_id(text)


def _one_name(text: str) -> str:
    if is_a_list(text):
        apart = ", ".join(f'"{each.strip()}"' for each in text.split(","))
        raise ValueError(f"{text!r} is one string with a comma. Write each by itself: {apart}")
    return text


def _shell_command(text: str) -> str:
    # It comes with pasted text, and a shell takes it for part of a word.
    if "\N{NO-BREAK SPACE}" in text:
        raise ValueError("has a no-break space. Type a plain space in its place")
    return text


def auto_or_boolean(value: Any) -> Literal["auto"] | bool:
    """Read a key that is true, false or "auto"."""
    if isinstance(value, str) and value.strip().lower() == "auto":
        return "auto"
    try:
        return TypeAdapter(bool).validate_python(value)
    except ValidationError:
        raise ValueError('must be true, false or "auto"') from None


def checked_name(name: str) -> str:
    """Refuse what can't be typed as the name of an agent or a project."""
    if not re.fullmatch(r"\w[\w.-]{0,39}", name) or name.casefold() == "reset":
        raise ValueError(f"{name!r} can't be a name. Use up to 40 letters, digits, - and _")
    return name


def expanded(path: str | Path) -> Path:
    """Put the home folder in place of `~`, as a shell does."""
    # `Path.expanduser` raises for a user who doesn't exist.
    return Path(os.path.expanduser(path))  # noqa: PTH111


def _address(value: Any) -> Address | None:
    if value == "":
        return None
    host, _, port = str(value).strip().rpartition(":")
    if not (host and "/" not in host and port.isdecimal() and int(port) < 1 << 16):
        raise ValueError('must be host:port, such as "127.0.0.1:8080"')
    return Address(host.strip("[]"), int(port))


def url_with(*schemes: str) -> AfterValidator:
    """Make a check that a URL has a host, and one of these schemes."""

    def check(url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in schemes or not parts.hostname or parts.port == 0:
            raise ValueError(
                f"must start with {' or '.join(f'{s}://' for s in schemes)} and a host"
            )
        return url

    return AfterValidator(check)


ONE_OR_MANY = BeforeValidator(_as_list)
ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)

Text: TypeAlias = Annotated[str, BeforeValidator(_as_text)]
Word: TypeAlias = Annotated[
    str, StringConstraints(strip_whitespace=True), BeforeValidator(_as_text)
]
Name: TypeAlias = Annotated[Word, AfterValidator(checked_name)]
ShellCommand: TypeAlias = Annotated[Word, AfterValidator(_shell_command)]
Words: TypeAlias = Annotated[tuple[Word, ...], ONE_OR_MANY]
Glob: TypeAlias = Annotated[Word, AfterValidator(_one_name)]
Globs: TypeAlias = Annotated[tuple[Glob, ...], ONE_OR_MANY]
DiscordId: TypeAlias = Annotated[str, PlainValidator(_discord_id)]
DiscordIds: TypeAlias = Annotated[tuple[DiscordId, ...], ONE_OR_MANY]
ChannelId: TypeAlias = Annotated[str, PlainValidator(_channel_id)]
ChannelIds: TypeAlias = Annotated[tuple[ChannelId, ...], ONE_OR_MANY]
PersonOrRoleIds: TypeAlias = Annotated[
    tuple[Annotated[str, PlainValidator(_person_or_role_id)], ...], ONE_OR_MANY
]
Cron: TypeAlias = Annotated[Word, AfterValidator(checked_cron)]
TimeZone: TypeAlias = Annotated[Word, AfterValidator(checked_time_zone)]
SocketUrl: TypeAlias = Annotated[Word, url_with("ws", "wss")]
Listen: TypeAlias = Annotated[Address | None, PlainValidator(_address)]
Amount: TypeAlias = Annotated[float, Field(ge=0, le=1e9)]
Duration: TypeAlias = Annotated[float, Field(gt=0, le=1e9)]
