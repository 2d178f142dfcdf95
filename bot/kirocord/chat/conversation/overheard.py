"""What people said without starting a turn. It goes with the next message, as quotations."""

import time
from collections import OrderedDict
from dataclasses import replace

from kirocord.entities import Message, Place, Quote, Relation

MAX_OVERHEARD = 20

_MAX_PLACES = 1000
_FORWARD_SECONDS = 60


class OverheardMessages:
    """Holds them in memory: by conversation, and in a parent channel by author."""

    def __init__(self) -> None:
        self._heard: OrderedDict[str, list[tuple[float, Message]]] = OrderedDict()

    def hear(self, place: Place, message: Message) -> None:
        """Keep a message for the next one that starts a turn."""
        key = _key(place, message)
        self._heard[key] = [*self._heard.pop(key, ()), (time.monotonic(), message)][-MAX_OVERHEARD:]
        if len(self._heard) > _MAX_PLACES:
            self._heard.popitem(last=False)

    def quoted_in(self, place: Place, message: Message) -> Message:
        """The message, with what was said before it. It may itself have been, before an edit."""
        oldest = 0 if _key(place, message) == place.key else time.monotonic() - _FORWARD_SECONDS
        heard = (each for at, each in self._heard.get(_key(place, message), ()) if at >= oldest)
        quotes = [quote for each in heard if each.id != message.id for quote in _quotes_of(each)]
        return replace(message, quotes=(*quotes, *message.quotes))

    def forget(self, place: Place, message: Message) -> None:
        """Drop the asides that a message has taken along."""
        key = _key(place, message)
        quoted = {message.id, *(each.id for each in message.quotes)}
        if rest := [each for each in self._heard.pop(key, ()) if each[1].id not in quoted]:
            self._heard[key] = rest

    def amend(self, place: Place, message_id: str, text: str | None) -> None:
        """Give an aside its edited text. With none, it was deleted."""
        if heard := self._heard.get(place.key):
            heard[:] = [
                (at, replace(each, text=text or "") if each.id == message_id else each)
                for at, each in heard
                if each.id != message_id or text is not None
            ]


def _key(place: Place, message: Message) -> str:
    # A mention in a channel arrives with the thread that was opened on it, which has its id.
    is_in_channel = place.conversation in ("", message.id)
    return f"{place.channel_key} {message.author.id}" if is_in_channel else place.key


def _quotes_of(aside: Message) -> list[Quote]:
    where = {"id": aside.id, "origin": aside.origin}
    forwards = [each for each in aside.quotes if each.relation is Relation.FORWARD]
    quotes = [replace(each, id=aside.id, origin=aside.origin) for each in forwards]
    if aside.text or aside.attachments or not quotes:
        name = aside.author.name
        files = aside.attachments
        quotes.append(Quote(name, aside.text, Relation.EARLIER, False, files, **where))
    return quotes
