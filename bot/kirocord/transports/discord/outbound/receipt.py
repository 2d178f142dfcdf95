"""Which messages show a reply, in the form in which that outlasts the process."""

from dataclasses import dataclass, field
from hashlib import sha256
from typing import Annotated

from pydantic import Field, TypeAdapter

from kirocord.entities import BY_ALIAS
from kirocord.store.serialization import parse_or_default


@dataclass(frozen=True)
class UnconfirmedPost:
    """A post that Discord has not confirmed: if it took effect, this finds it in the history."""

    digest: str
    after: int


@dataclass
class Receipt:
    """The ids of the messages that show one reply. It has no text."""

    __pydantic_config__ = BY_ALIAS

    messages: list[int] = field(default_factory=list)
    # Those that have buttons, or may have.
    with_buttons: set[int] = field(default_factory=set)
    # How many were ever posted, deleted ones too.
    posts: int = 0
    unconfirmed: Annotated[UnconfirmedPost | None, Field(alias="doubt")] = None
    # The reply's files are in messages of their own, under another receipt.
    files_follow: bool = False

    def next_nonce(self, key: str) -> str:
        """The same in every run, so that Discord itself drops a repeat within minutes."""
        return digest_of(key, str(self.posts))

    def confirm(self, message: int, *, has_buttons: bool) -> None:
        """Add the message that was in doubt."""
        self.messages.append(message)
        self.posts = self.posts + 1
        self.unconfirmed = None
        if has_buttons:
            self.with_buttons.add(message)

    def dump(self) -> str:
        """As it is stored."""
        return _STORED.dump_json(self).decode()


_STORED = TypeAdapter(Receipt)


def parse(stored: str) -> Receipt:
    """A stored receipt, or what is sound of it."""
    return parse_or_default(_STORED, stored, Receipt())


def digest_of(*texts: str) -> str:
    """A short hash, which fits a nonce."""
    return sha256("\0".join(texts).encode(errors="replace")).hexdigest()[:24]
