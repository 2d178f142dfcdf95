"""`chat`'s outlet, in Buzz's terms."""

import asyncio
import hashlib
import logging
import uuid
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial

from kirocord.chat.access import Gate
from kirocord.chat.ports import Mark, Outlet, Reply
from kirocord.concurrency import Lanes, Tasks, completed
from kirocord.entities import Message, Place
from kirocord.markup import cause, storable
from kirocord.masking import Secrets
from kirocord.store.database import StoreError
from kirocord.store.receipts import Receipts
from kirocord.transports import pages, plain
from kirocord.transports.buzz.connection import RefusalError
from kirocord.transports.buzz.events import Draft, EventKind
from kirocord.transports.buzz.forums import Forums
from kirocord.transports.buzz.reactions import BuzzReactions
from kirocord.transports.buzz.relay import Relay
from kirocord.transports.buzz.telemetry import Telemetry

_log = logging.getLogger(__name__)

# At three bytes a character, a page stays well within the 64 KiB that relays commonly take.
_PAGE_LIMIT = 15_000
_FILES_LIMIT = 30_000
_TYPING_SECONDS = 3
_RETRY_SECONDS = 24 * 3600
# A page's receipt is the second at which it was last signed, and then this.
_ACCEPTED = "accepted"


class BuzzOutlet(Outlet):
    """Posts to Buzz. A message's origin is its thread's root, and empty at the top level."""

    def __init__(
        self,
        relay: Relay,
        reactions: BuzzReactions,
        telemetry: Telemetry,
        forums: Forums,
        gate: Callable[[], Gate],
        channels: Collection[str],
        receipts: Receipts,
        secrets: Secrets,
        tasks: Tasks,
    ) -> None:
        self._relay = relay
        self._telemetry = telemetry
        self._forums = forums
        self._gate = gate
        self._channels = channels
        self._receipts = receipts
        self._secrets = secrets
        self._tasks = tasks
        self._reactions = reactions
        self._lanes = Lanes(tasks)
        self._requests: dict[str, str] = {}
        self._typing: dict[str, asyncio.Task[None]] = {}

    def say(self, place: Place, reply: Reply, about: Message | None = None) -> Awaitable[None]:
        """Post a reply as text, behind the place's earlier ones."""
        if reply.is_interim:
            return completed(None)
        if typing := self._typing.pop(reply.key, None):
            typing.cancel()
        # A closing line alone isn't worth a message.
        if replace(reply, small_print=reply.small_print[1:]).is_empty:
            reply = replace(reply, small_print=())
        pinged = [each.id for each in reply.ping]
        if reply.is_request:
            pinged += self._gate().owners
        tags = [*self._tags(place, about), *(["p", each] for each in dict.fromkeys(pinged))]
        is_forum = self._forums.latest_post(place.channel)
        kind = EventKind.FORUM_COMMENT if is_forum else EventKind.MESSAGE
        deadline = asyncio.get_running_loop().time() + _RETRY_SECONDS
        delivery = self._lanes.run(
            place, partial(self._deliver, reply, Draft(kind, "", tags), deadline)
        )
        return asyncio.shield(delivery)

    def stream(
        self, place: Place, key: str, look: Callable[[], Reply], about: Message | None
    ) -> None:
        """Show typing: clients don't show edits, so an answer is sent when it is complete."""
        if key not in self._typing:
            self._typing[key] = self._tasks.spawn(self._type(self._tags(place, about)))

    def turn_running(self, place: Place, turn_id: str) -> AbstractContextManager[None]:
        return self._telemetry.turn_running(place.channel, turn_id)

    def mark(self, message: Message, mark: Mark) -> None:
        """Show whether a message waits. The relay takes too few events for more than that."""
        if message.is_posted:
            self._reactions.follow(message, mark)

    async def recheck(self, place: Place, message: Message) -> Message | None:
        """Put a message that an earlier run queued through the gate again."""
        if message.is_posted:
            self._reactions.recall(message)
        author = self._gate().admit(message.author.id, message.author.name, place.channel)
        is_served = not self._channels or place.channel in self._channels
        if author and is_served:
            return replace(message, author=author)
        return None

    def request_at(self, message_id: str) -> str:
        """The key of the waiting request that an event shows, if any."""
        return self._requests.get(message_id, "")

    async def open_thread(self, place: Place, title: str, on: Message | None = None) -> Place:
        """Make a message the root of a thread. There is no thread without one."""
        if on:
            return place.within(on.id)
        return await super().open_thread(place, title)

    async def _deliver(self, reply: Reply, blank: Draft, deadline: float) -> None:
        text = self._secrets.mask(plain.as_text(reply, _FILES_LIMIT))
        try:
            async with asyncio.timeout_at(deadline):
                for number, page in enumerate(pages.split(text, _PAGE_LIMIT)):
                    try:
                        await self._post(reply, number, page, blank)
                    except RefusalError as refusal:
                        _log.error("The relay refused a part of a reply: %s", refusal)
                        with suppress(RefusalError):
                            gap = f"A part of this reply could not be posted: {cause(refusal)}."
                            await self._post(reply, number, gap, blank)
        except TimeoutError:
            _log.error("A reply is given up, as the relay hasn't taken it in a day")
        if reply.is_update:
            self._requests = {k: key for k, key in self._requests.items() if key != reply.key}

    async def _post(self, reply: Reply, number: int, page: str, blank: Draft) -> None:
        """Publish a page, unless an earlier run has."""
        # The nonce keeps equal replies in one second apart. With a key, a restart finds it again.
        source = f"{reply.key or uuid.uuid4()} {number} {page}".encode(errors="replace")
        nonce = hashlib.sha256(source).hexdigest()[:16]
        draft = Draft(blank.kind, storable(page), [*blank.tags, ["nonce", nonce, "0"]])
        if not reply.key:
            await self._relay.publish(draft)
            return
        key = f"{reply.key} {nonce}"
        receipt = await self._receipt(key) if reply.is_repeat else ""
        if receipt == _ACCEPTED:
            return
        signed_at = int(receipt) if receipt.isdecimal() else 0
        await self._relay.publish(draft, signed_at, partial(self._remember, reply, key))
        await self._note(key, _ACCEPTED)

    async def _remember(self, reply: Reply, key: str, event_id: str, signed_at: int) -> None:
        """Note an event before it leaves: people can reply to it before the relay confirms it."""
        if reply.is_request:
            self._requests[event_id] = reply.key
        await self._note(key, signed_at)

    async def _receipt(self, key: str) -> str:
        try:
            return (await self._receipts.starting(key)).get(key, "")
        except StoreError as error:
            _log.error("A reply may appear twice, as its receipt can't be read: %s", error)
            return ""

    async def _note(self, key: str, receipt: int | str) -> None:
        try:
            await self._receipts.note(key, str(receipt))
        except StoreError as error:
            _log.error("A reply's receipt was not stored: %s", error)

    async def _type(self, tags: Sequence[list[str]]) -> None:
        while True:
            await self._relay.send_if_free(Draft(EventKind.TYPING, "", tags))
            await asyncio.sleep(_TYPING_SECONDS)

    def _tags(self, place: Place, about: Message | None) -> list[list[str]]:
        """Reply to the thread's root. A reply to any other message would open a sub-thread."""
        root = place.conversation
        if about and about.is_posted:
            root = about.origin or about.id
        elif root in ("", place.channel):
            root = self._forums.latest_post(place.channel)
        tags = [["h", place.channel]]
        if root:
            tags.append(["e", root, "", "reply"])
        return tags
