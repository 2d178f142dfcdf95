"""What people said without starting a turn. It goes with the next message, as quotations."""

import time
from collections import OrderedDict
from dataclasses import replace
from typing import NamedTuple

from kirocord.entities import Message, Place, Quote, Relation

MAX_OVERHEARD = 20

_MAX_PLACES = 1000
_FORWARD_SECONDS = 60


class _Heard(NamedTuple):
    """A message, and when it came."""

    message: Message
    at: float


class OverheardMessages:
    """Holds overheard messages in memory: by conversation, and in a parent channel by author."""

    def __init__(self) -> None:
        self._heard: OrderedDict[str, list[_Heard]] = OrderedDict()

    def add(self, place: Place, message: Message) -> None:
        """Keep a message for the next one that starts a turn."""
        key = _key(place, message)
        heard = [*self._heard.pop(key, ()), _Heard(message, time.monotonic())]
        self._heard[key] = heard[-MAX_OVERHEARD:]
        if len(self._heard) > _MAX_PLACES:
            self._heard.popitem(last=False)

    def quoted_in(self, place: Place, message: Message) -> Message:
        """The message, with what was said before it as quotations."""
        key = _key(place, message)
        heard = self._heard.get(key, [])
        if key != place.key:
            heard = [each for each in heard if each.at >= time.monotonic() - _FORWARD_SECONDS]
        # The message itself may have been overheard, before an edit added a mention.
        others = [each.message for each in heard if each.message.id != message.id]
        quotes = [quote for each in others for quote in _quotes_of(each)]
        return replace(message, quotes=(*quotes, *message.quotes))

    def forget(self, place: Place, message: Message) -> None:
        """Drop those that a message has taken along."""
        key = _key(place, message)
        quoted = {message.id, *(quote.id for quote in message.quotes)}
        if rest := [each for each in self._heard.pop(key, ()) if each.message.id not in quoted]:
            self._heard[key] = rest

    def edit(self, place: Place, edited: Message) -> None:
        """Give an overheard message its new text."""
        heard = self._heard.get(place.key, [])
        for index, (message, at) in enumerate(heard):
            if message.id == edited.id:
                heard[index] = _Heard(replace(message, text=edited.text), at)

    def remove(self, place: Place, message_id: str) -> None:
        """Drop an overheard message that was deleted."""
        if heard := self._heard.get(place.key):
            heard[:] = [each for each in heard if each.message.id != message_id]


def _key(place: Place, message: Message) -> str:
    # A mention in a channel arrives with the thread that was opened on it, which has its id.
    if place.conversation in ("", message.id):
        return f"{place.channel_key} {message.author.id}"
    return place.key


def _quotes_of(message: Message) -> list[Quote]:
    forwards = [each for each in message.quotes if each.relation is Relation.FORWARD]
    quotes = list(forwards)
    if message.text or message.attachments or not forwards:
        author = message.author.name
        quotes.append(
            Quote(author, message.text, Relation.EARLIER, attachments=message.attachments)
        )
    return [replace(each, id=message.id, origin=message.origin) for each in quotes]
