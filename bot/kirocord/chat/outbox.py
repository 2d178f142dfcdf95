"""Replies in the form in which they are stored until people have them."""

import asyncio
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from pydantic import ConfigDict, TypeAdapter

from kirocord.chat.ports import Mark, Outlet, Reply
from kirocord.concurrency import completed
from kirocord.entities import Message, Place
from kirocord.store.serialization import parse_or_default


@dataclass(frozen=True)
class OutboxItem:
    """A reply, a mark for a message, or the start of the keys whose buttons are to go."""

    __pydantic_config__ = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    reply: Reply = field(default_factory=Reply)
    about: Message | None = None
    mark: Mark | None = None
    retires: str = ""

    def send(self, outlet: Outlet, place: Place) -> Awaitable[None]:
        """Hand it to the transport. Return what to await for its delivery."""
        if self.retires:
            return outlet.retire(place, self.retires)
        if self.mark and self.about:
            outlet.mark(self.about, self.mark)
            return completed(None)
        return outlet.say(place, self.reply, self.about)


_ITEM = TypeAdapter(OutboxItem)


def serialize(items: Iterable[OutboxItem]) -> list[str]:
    """The items as they are stored, with nothing of what people wrote."""
    bare = (replace(each, about=each.about and each.about.emptied()) for each in items)
    return [_ITEM.dump_json(each).decode() for each in bare]


def deserialize(bodies: Iterable[str]) -> list[OutboxItem]:
    """The items that an earlier run stored, and may have begun to send."""
    items = (parse_or_default(_ITEM, each, OutboxItem()) for each in bodies)
    return [replace(each, reply=replace(each.reply, is_repeat=True)) for each in items]


def send_all(items: Sequence[OutboxItem], outlet: Outlet, place: Place) -> Awaitable[object]:
    """Send items in order. Return what to await until all are delivered."""
    return asyncio.gather(*(each.send(outlet, place) for each in items))
