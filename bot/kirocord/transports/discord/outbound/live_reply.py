"""Keeps the messages of one reply in line with what that reply says by now."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

import hikari

from kirocord.chat.ports import Reply
from kirocord.concurrency import Lanes, Tasks
from kirocord.store.database import StoreError
from kirocord.store.receipts import Receipts
from kirocord.transports.discord.outbound import receipt
from kirocord.transports.discord.outbound.layout import Post, lay_out
from kirocord.transports.discord.outbound.refusals import UploadsRefusedError, send_what_is_taken
from kirocord.transports.discord.outbound.sender import Sender
from kirocord.transports.discord.pacer import A_DAY, GarbledError, Priority, is_passing

_log = logging.getLogger(__name__)

# Just under the usual limit of five edits in five seconds.
_EDIT_SECONDS = 1.1
# An agent that answers sooner needs no sign of life.
_TYPING_DELAY_SECONDS = 0.3
_RETRY_SECONDS = 3
_TYPING_SECONDS = 8
_STORE_SECONDS = 2
_UNKNOWN_MESSAGE = 0


@dataclass(frozen=True)
class Poster:
    """What all replies share: the way to Discord, their order in each channel, and the receipts."""

    sender: Sender
    receipts: Receipts
    tasks: Tasks
    lanes: Lanes

    def in_order(self, channel: int, job: Callable[[], Awaitable[object]]) -> Awaitable[None]:
        """Run a job after the channel's earlier ones. Only a shutdown cancels what is returned."""

        async def logged() -> None:
            try:
                async with asyncio.timeout_at(deadline):
                    await job()
            except hikari.HTTPError as error:
                _log.error("A post to channel %d failed: %s", channel, error)
            except TimeoutError:
                _log.error("A post to channel %d is given up after a day", channel)

        deadline = asyncio.get_running_loop().time() + A_DAY
        return asyncio.shield(self.lanes.run(channel, logged))

    async def stored(self, prefix: str) -> dict[str, str]:
        """The receipts whose keys start so. Without them, only nonces stand against a repeat."""
        try:
            return await self.receipts.starting(prefix)
        except StoreError as error:
            _log.error("What an earlier run posted is unknown: %s", error)
            return {}


class LiveReply:
    """One reply on show. At most one refresh waits, so what comes meanwhile is one edit."""

    def __init__(self, poster: Poster, channel: int, key: str) -> None:
        self.channel = channel
        # It neither grows nor waits for a response, and its receipt is all there is to know.
        self.is_at_rest = True
        self._poster = poster
        self._sender = poster.sender
        self._key = key
        self._loop = asyncio.get_running_loop()
        self._lock = asyncio.Lock()
        self._look: Callable[[], Reply] = Reply
        self._undelivered: Reply | None = None
        self._receipt = receipt.Receipt()
        # The receipt as it is in the store, once that is known.
        self._stored: str | None = None
        self._hashes: dict[int, int] = {}
        self._no_uploads = ""
        self._is_growing = False
        self._may_post = False
        self._has_text = False
        self._is_due = False
        self._not_before = self._loop.time() + _TYPING_DELAY_SECONDS
        self._timer: asyncio.TimerHandle | None = None

    def grow(self, look: Callable[[], Reply]) -> None:
        """Show the reply's growth soon, and its first text at once."""
        if self._stored is None and not self._undelivered:
            self._is_growing = True
            self._may_post = True
            self.is_at_rest = False
            # No stream outlives its run, so there is no receipt to wait for.
            self._stored = self._receipt.dump()
            self._set_timer(self._not_before, self._type)
        if not self._is_growing:
            return
        self._look = look
        if self._has_text:
            self._refresh_soon()
        elif (reply := look()).answer.strip():
            self._has_text = True
            self._refresh_now()
        elif reply.buttons or not reply.is_empty:
            self._refresh_soon()

    def settle(self, reply: Reply) -> Awaitable[None]:
        """Show the reply as it stays. Return what to await for its delivery."""
        self._stop_timer()
        # A request that ends before it is posted never is.
        is_moot = bool(self._undelivered and self._undelivered.is_request and not reply.is_request)
        self._may_post = not reply.is_update or (self._may_post and not is_moot)
        self._look = Reply
        self._undelivered = reply
        self._is_growing = False
        self.is_at_rest = False
        return self._poster.in_order(self.channel, self._deliver)

    async def retire(self) -> None:
        """Take its buttons off."""
        async with self._lock:
            await self._recall()
            for message in list(self._receipt.with_buttons):
                self._hashes.pop(message, None)
                await self._sender.remove_buttons(self.channel, message)
            # Not noted: by now the store may be rid of the receipt, and must stay so.
            self._receipt.with_buttons.clear()

    def has(self, message: hikari.PartialMessage) -> bool:
        """Whether a message is one of this reply's. People can see it before it is confirmed."""
        unconfirmed = self._receipt.unconfirmed if message.channel_id == self.channel else None
        is_unconfirmed = unconfirmed is not None and self._sender.is_made_by(unconfirmed, message)
        return is_unconfirmed or message.id in self._receipt.messages

    def _set_timer(self, at: float, callback: Callable[[], None]) -> None:
        self._stop_timer()
        self._timer = self._loop.call_at(at, callback)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _type(self) -> None:
        self._poster.tasks.spawn(self._sender.show_typing(self.channel))
        self._set_timer(self._loop.time() + _TYPING_SECONDS, self._type)

    def _refresh_soon(self) -> None:
        if not self._is_due:
            self._is_due = True
            self._set_timer(self._not_before, self._refresh_now)

    def _refresh_now(self) -> None:
        self._is_due = True
        self._stop_timer()
        self._poster.in_order(self.channel, self._refresh)

    async def _refresh(self) -> None:
        async with self._lock:
            if not self._is_growing:
                return
            self._is_due = False
            self._not_before = self._loop.time() + _EDIT_SECONDS
            try:
                await self._show(self._look(), is_growing=True)
            except (hikari.ForbiddenError, hikari.NotFoundError):
                # Each refused request counts towards a ban. The final delivery tries once more.
                self._stop_timer()
                self._is_due = True
                raise
            except hikari.HTTPError as error:
                # A silent agent brings no next edit. A garbled post is most likely there.
                if is_passing(error) and not (self._is_due or isinstance(error, GarbledError)):
                    self._set_timer(self._loop.time() + _RETRY_SECONDS, self._refresh_now)
                raise

    async def _deliver(self) -> None:
        async with self._lock:
            if not self._undelivered:
                return
            reply = self._undelivered
            self._undelivered = None
            try:
                await self._recall()
                if self._may_post or self._receipt.messages:
                    await self._show(reply, is_growing=False)
            finally:
                self.is_at_rest = not (self._undelivered or reply.is_request)

    async def _recall(self) -> None:
        """Learn what an earlier run has posted for this key."""
        if self._stored is not None:
            return
        stored = (await self._poster.stored(self._key)).get(self._key) if self._key else None
        self._stored = stored or self._receipt.dump()
        self._receipt = receipt.parse(self._stored)
        if (unconfirmed := self._receipt.unconfirmed) and (
            found := await self._sender.search(self.channel, unconfirmed)
        ):
            self._receipt.confirm(found.id, has_buttons=bool(found.components))

    async def _show(self, reply: Reply, *, is_growing: bool) -> None:
        posts = lay_out(reply, is_growing=is_growing, no_uploads=self._no_uploads)
        priority = Priority.EDIT if is_growing else Priority.REPLY
        try:
            for index, post in enumerate(posts):
                if index == len(self._receipt.messages):
                    await self._add(post)
                elif hash(post) != self._hashes.get(self._receipt.messages[index]):
                    await self._change(index, post, priority)
            await self._drop(self._receipt.messages[len(posts) :])
        except UploadsRefusedError as refusal:
            self._no_uploads = str(refusal)
            await self._show(reply, is_growing=is_growing)
        finally:
            await self._note()

    async def _add(self, post: Post) -> None:
        async def send(taken: Post) -> int:
            self._receipt.unconfirmed = unconfirmed = self._sender.describe_unconfirmed(taken)
            await self._note()
            nonce = self._receipt.next_nonce(self._key or secrets.token_hex())
            return await self._sender.post(self.channel, taken, nonce, unconfirmed)

        try:
            message = await send_what_is_taken(post, send)
        except GarbledError as error:
            if self._is_growing:
                raise
            _log.error("A post to channel %d may be missing: %s", self.channel, error)
            message = _UNKNOWN_MESSAGE
        self._receipt.confirm(message, has_buttons=bool(post.actions))
        self._hashes[message] = hash(post)

    async def _change(self, index: int, post: Post, priority: Priority) -> None:
        outdated = self._receipt.messages[index:]
        message = outdated[0]
        # Unknown until Discord answers: an edit can take effect and still fail.
        self._hashes.pop(message, None)
        if post.actions:
            self._receipt.with_buttons.add(message)
            await self._note()
        try:
            edit = partial(self._sender.edit, self.channel, message, priority=priority)
            await send_what_is_taken(post, edit)
        except GarbledError as error:
            _log.warning("An edit in channel %d is unconfirmed: %s", self.channel, error)
        except (hikari.BadRequestError, hikari.NotFoundError):
            # Deleted, too old to edit, or in an archived thread, which a new post wakes.
            await self._add(post)
            await self._drop(outdated)
        else:
            self._hashes[message] = hash(post)
            if not post.actions:
                self._receipt.with_buttons.discard(message)

    async def _drop(self, messages: list[int]) -> None:
        for message in reversed(messages):
            await self._sender.delete(self.channel, message)
            self._receipt.messages.remove(message)
            self._receipt.with_buttons.discard(message)

    async def _note(self) -> None:
        """Store the receipt. A stream waits only briefly for a store that is in trouble."""
        if self._key and (stored := self._receipt.dump()) != self._stored:
            self._stored = stored
            writing = self._poster.tasks.spawn(self._poster.receipts.note(self._key, stored))
            timeout = _STORE_SECONDS if self._is_growing else None
            await asyncio.wait([writing], timeout=timeout)
