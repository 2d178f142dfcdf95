"""A run of messages in a channel, and the receipt by which a restart finds them again."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

import hikari

from kirocord.concurrency import Lanes, Tasks
from kirocord.store.database import StoreError
from kirocord.store.receipts import Receipts
from kirocord.transports.discord.outbound import receipt
from kirocord.transports.discord.outbound.layout import Post
from kirocord.transports.discord.outbound.refusals import TO_POST, send_what_is_taken
from kirocord.transports.discord.outbound.sender import Sender
from kirocord.transports.discord.pacer import A_DAY, GarbledError, Priority
from kirocord.transports.discord.remedies import reason_for

_log = logging.getLogger(__name__)

_STORE_SECONDS = 2
_UNKNOWN_MESSAGE = 0


@dataclass(frozen=True)
class Poster:
    """What all replies share: the way to Discord, their order in each channel, and the receipts."""

    sender: Sender
    receipts: Receipts
    tasks: Tasks
    lanes: Lanes

    def in_order(
        self, channel: int, job: Callable[[], Awaitable[object]], lane: str = "text"
    ) -> Awaitable[None]:
        """Run a job after the lane's earlier ones. Only a shutdown cancels what is returned."""

        async def logged() -> None:
            try:
                async with asyncio.timeout_at(deadline):
                    await job()
            except hikari.HTTPError as error:
                why = reason_for(error, TO_POST)
                _log.error("A post to channel %d failed: %s. %s", channel, why, error)
            except TimeoutError:
                _log.error("A post to channel %d is given up after a day", channel)

        deadline = asyncio.get_running_loop().time() + A_DAY
        return asyncio.shield(self.lanes.run((channel, lane), logged))

    async def stored(self, prefix: str) -> dict[str, str]:
        """The receipts whose keys start so. Without them, only nonces stand against a repeat."""
        try:
            return await self.receipts.starting(prefix)
        except StoreError as error:
            _log.error("What an earlier run posted is unknown: %s", error)
            return {}


class PostedMessages:
    """Posts, edits and deletes until its messages show some posts. One call runs at a time."""

    def __init__(self, poster: Poster, channel: int, key: str) -> None:
        self.receipt = receipt.Receipt()
        self.is_growing = False
        self._poster = poster
        self._sender = poster.sender
        self._channel = channel
        self._key = key
        self._nonce_key = key or secrets.token_hex()
        # The receipt as it is in the store, once that is known.
        self._stored: str | None = None
        self._hashes: dict[int, int] = {}

    @property
    def is_recalled(self) -> bool:
        return self._stored is not None

    def begin_stream(self) -> None:
        """Start to grow. No stream outlives its run, so there is no receipt to wait for."""
        self.is_growing = True
        self._stored = self.receipt.dump()

    async def recall(self) -> None:
        """Learn what an earlier run has posted for this key."""
        if self.is_recalled:
            return
        stored = (await self._poster.stored(self._key)).get(self._key) if self._key else None
        self._stored = stored or self.receipt.dump()
        self.receipt = receipt.parse(self._stored)
        if (unconfirmed := self.receipt.unconfirmed) and (
            found := await self._sender.search(self._channel, unconfirmed)
        ):
            self.receipt.confirm(found.id, has_buttons=bool(found.components))

    async def show(self, posts: Sequence[Post], priority: Priority) -> None:
        """Make the messages show these posts, and nothing else."""
        try:
            for index, post in enumerate(posts):
                if index == len(self.receipt.messages):
                    await self._add(post, priority)
                elif hash(post) != self._hashes.get(self.receipt.messages[index]):
                    await self._change(index, post, priority)
            await self._drop(self.receipt.messages[len(posts) :])
        finally:
            await self._note()

    async def remove_buttons(self) -> None:
        """Take the buttons off."""
        await self.recall()
        for message in list(self.receipt.with_buttons):
            self._hashes.pop(message, None)
            await self._sender.remove_buttons(self._channel, message)
        # Not noted: by now the store may be rid of the receipt, and must stay so.
        self.receipt.with_buttons.clear()

    def has(self, message: hikari.PartialMessage) -> bool:
        """Whether a message is one of these. People can see it before it is confirmed."""
        unconfirmed = self.receipt.unconfirmed if message.channel_id == self._channel else None
        is_unconfirmed = unconfirmed is not None and self._sender.is_made_by(unconfirmed, message)
        return is_unconfirmed or message.id in self.receipt.messages

    async def _add(self, post: Post, priority: Priority) -> None:
        async def send(taken: Post) -> int:
            self.receipt.unconfirmed = unconfirmed = self._sender.describe_unconfirmed(taken)
            await self._note()
            nonce = self.receipt.next_nonce(self._nonce_key)
            return await self._sender.post(self._channel, taken, nonce, unconfirmed, priority)

        try:
            message = await send_what_is_taken(post, send)
        except GarbledError as error:
            if self.is_growing:
                raise
            _log.error("A post to channel %d may be missing: %s", self._channel, error)
            message = _UNKNOWN_MESSAGE
        self.receipt.confirm(message, has_buttons=bool(post.actions))
        self._hashes[message] = hash(post)

    async def _change(self, index: int, post: Post, priority: Priority) -> None:
        outdated = self.receipt.messages[index:]
        message = outdated[0]
        # Unknown until Discord answers: an edit can take effect and still fail.
        self._hashes.pop(message, None)
        if post.actions:
            self.receipt.with_buttons.add(message)
            await self._note()
        try:
            edit = partial(self._sender.edit, self._channel, message, priority=priority)
            await send_what_is_taken(post, edit)
        except GarbledError as error:
            _log.warning("An edit in channel %d is unconfirmed: %s", self._channel, error)
        except (hikari.BadRequestError, hikari.NotFoundError):
            # Deleted, too old to edit, or in an archived thread, which a new post wakes.
            await self._add(post, priority)
            await self._drop(outdated)
        else:
            self._hashes[message] = hash(post)
            if not post.actions:
                self.receipt.with_buttons.discard(message)

    async def _drop(self, messages: list[int]) -> None:
        for message in reversed(messages):
            await self._sender.delete(self._channel, message)
            self.receipt.messages.remove(message)
            self.receipt.with_buttons.discard(message)

    async def _note(self) -> None:
        """Store the receipt. A stream waits only briefly for a store that is in trouble."""
        if self._key and (stored := self.receipt.dump()) != self._stored:
            self._stored = stored
            writing = self._poster.tasks.spawn(self._poster.receipts.note(self._key, stored))
            timeout = _STORE_SECONDS if self.is_growing else None
            await asyncio.wait([writing], timeout=timeout)
