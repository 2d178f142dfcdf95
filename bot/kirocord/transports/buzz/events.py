"""Buzz's event kinds and tags."""

from dataclasses import dataclass
from enum import IntEnum

from pydantic import TypeAdapter


class Kind(IntEnum):
    """Those that the bot reads or writes."""

    PROFILE = 0
    MESSAGE = 9
    TYPING = 20002
    FRAME = 24200
    MEMBERS = 39002
    ADDED = 44100
    REMOVED = 44101


@dataclass(frozen=True, slots=True)
class Event:
    """One whose signature has been verified."""

    id: str
    pubkey: str
    created_at: int
    kind: int
    tags: list[list[str]]
    content: str

    def values(self, name: str) -> list[str]:
        return [tag[1] for tag in self.tags if tag[:1] == [name] and tag[1:]]

    def value(self, name: str) -> str:
        return next(iter(self.values(name)), "")

    @property
    def root(self) -> str:
        """Empty at the top level. A direct reply names the root only as what it replies to."""
        return self._marked("root") or self.parent

    @property
    def parent(self) -> str:
        return self._marked("reply")

    def _marked(self, marker: str) -> str:
        return next((tag[1] for tag in self.tags if tag[:1] == ["e"] and tag[3:4] == [marker]), "")


event_from_json = TypeAdapter(Event).validate_json


def reply_tags(root: str, parent: str) -> list[list[str]]:
    if root and root != parent:
        return [["e", root, "", "root"], ["e", parent, "", "reply"]]
    return [["e", parent, "", "reply"]] if parent else []
