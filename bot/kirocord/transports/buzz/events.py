"""Buzz's event kinds and tags."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from pydantic import TypeAdapter


class EventKind(IntEnum):
    """The kinds of event that the bot reads or writes."""

    PROFILE = 0
    DELETION = 5
    REACTION = 7
    MESSAGE = 9
    LISTING = 10100
    TYPING = 20002
    AUTH = 22242
    FRAME = 24200
    MEMBERS = 39002
    ADDED = 44100
    REMOVED = 44101
    FORUM_POST = 45001
    FORUM_COMMENT = 45003


WRITTEN_KINDS = (EventKind.MESSAGE, EventKind.FORUM_POST, EventKind.FORUM_COMMENT)


@dataclass(frozen=True)
class Draft:
    """An event that is yet to be dated and signed."""

    kind: EventKind
    content: str
    tags: Sequence[list[str]] = ()


@dataclass(frozen=True)
class Event:
    """An event whose signature has been verified."""

    id: str
    pubkey: str
    created_at: int
    kind: int
    tags: list[list[str]]
    content: str

    def values(self, name: str) -> list[str]:
        """The values of its tags of that name."""
        return [tag[1] for tag in self.tags if tag[:1] == [name] and tag[1:]]

    def value(self, name: str) -> str:
        """The value of its first tag of that name, if it has one."""
        return next(iter(self.values(name)), "")

    @property
    def fields(self) -> dict[str, Any]:
        """Its content, if that is a JSON object."""
        try:
            fields = json.loads(self.content)
        except (ValueError, RecursionError):
            return {}
        if isinstance(fields, dict):
            return fields
        return {}

    @property
    def root(self) -> str:
        """The id of its thread's first message, or nothing at the top level."""
        # A direct reply names the root only as what it replies to.
        return self._marked("root") or self.parent

    @property
    def parent(self) -> str:
        """The id of the message that it replies to, if any."""
        return self._marked("reply")

    def _marked(self, marker: str) -> str:
        return next((tag[1] for tag in self.tags if tag[:1] == ["e"] and tag[3:4] == [marker]), "")


event_from_json = TypeAdapter(Event).validate_json
