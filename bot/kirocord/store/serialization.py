"""Reads stored JSON so that a damaged value costs no more than itself."""

import json
import logging
from contextlib import suppress
from typing import TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

_log = logging.getLogger(__name__)
_T = TypeVar("_T")

# For an adapter that many runs never use. Each takes memory once it is built.
ON_FIRST_USE = ConfigDict(defer_build=True)


def parse_or_default(adapter: TypeAdapter[_T], text: str, fallback: _T) -> _T:
    """The stored value, else the same without its damaged fields, else the fallback."""
    try:
        return adapter.validate_json(text)
    except ValidationError as error:
        damaged = {each["loc"][0] for each in error.errors() if each["loc"]}
    _log.error("A stored value is damaged: %s", ", ".join(map(str, damaged)) or "all of it")
    with suppress(ValueError, TypeError, AttributeError):
        sound = {name: each for name, each in json.loads(text).items() if name not in damaged}
        return adapter.validate_json(json.dumps(sound))
    return fallback
