"""`chat`'s outlet, in Buzz's terms."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable, Sequence

from kirocord.chat.ports import Mark, Outlet, Reply
from kirocord.concurrency import Lanes, Tasks
from kirocord.entities import Message, Place
from kirocord.masking import Secrets
from kirocord.transports import pages, plain
from kirocord.transports.buzz.events import Kind, reply_tags
from kirocord.transports.buzz.relay import Relay

# At three bytes a character, a page stays well within the 64 KiB that relays commonly take.
_PAGE_LIMIT = 15_000
_TYPING_SECONDS = 3


class BuzzOutlet(Outlet):
    """Posts to Buzz. A message's origin is its thread's root, and empty at the top level."""

    def __init__(self, relay: Relay, owner: str, secrets: Secrets, tasks: Tasks) -> None:
        self._relay, self._owner, self._secrets, self._tasks = relay, owner, secrets, tasks
        self._lanes = Lanes(tasks)
        self._requests: dict[str, str] = {}
        self._typing: dict[str, asyncio.Task[None]] = {}

    def say(self, place: Place, reply: Reply, about: Message | None = None) -> Awaitable[None]:
        if typing := self._typing.pop(reply.key, None):
            typing.cancel()
        pinged = dict.fromkeys(
            [*(each.id for each in reply.ping), *[self._owner] * reply.is_request]
        )
        tags = [*_tags(place, about), *(["p", each] for each in pinged)]
        # A closing line alone isn't worth a message.
        is_slight = not (reply.text or reply.answer.strip() or reply.small_print[1:])
        text = "" if is_slight else self._secrets.mask(plain.as_text(reply))

        async def job() -> None:
            for page in pages.split(text, _PAGE_LIMIT):
                # Or the same reply twice in a second would be one event.
                unique = ["nonce", uuid.uuid4().hex[:16], "0"]
                event_id = await self._relay.publish(Kind.MESSAGE, page, [*tags, unique])
                if reply.is_request:
                    self._requests[event_id] = reply.key
            if reply.is_update:
                self._requests = {k: key for k, key in self._requests.items() if key != reply.key}

        return asyncio.shield(self._lanes.run(place.channel, job))

    def stream(
        self, place: Place, key: str, look: Callable[[], Reply], about: Message | None
    ) -> None:
        """Show typing: clients don't show edits, so an answer is sent when it is complete."""
        if key not in self._typing:
            self._typing[key] = self._tasks.spawn(self._type(_tags(place, about)))

    def mark(self, message: Message, mark: Mark) -> None:
        """Do nothing: typing shows that the agent is at work."""

    def request_at(self, message_id: str) -> str:
        return self._requests.get(message_id, "")

    async def open_thread(self, place: Place, title: str, on: Message | None = None) -> Place:
        return place.within(on.id) if on else await super().open_thread(place, title)

    async def _type(self, tags: Sequence[list[str]]) -> None:
        while True:
            await self._relay.publish(Kind.TYPING, "", tags, is_fleeting=True)
            await asyncio.sleep(_TYPING_SECONDS)


def _tags(place: Place, about: Message | None) -> list[list[str]]:
    root = "" if place.conversation == place.channel else place.conversation
    thread = reply_tags(about.origin, about.id) if about else reply_tags(root, root)
    return [["h", place.channel], *thread]
