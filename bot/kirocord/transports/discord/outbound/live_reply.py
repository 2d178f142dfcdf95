"""Keeps the messages of one reply in line with what that reply says by now."""

import asyncio
from collections.abc import Awaitable, Callable

import hikari

from kirocord.chat.ports import Reply
from kirocord.transports.discord.outbound.layout import Post, lay_out, text_and_files
from kirocord.transports.discord.outbound.posted import PostedMessages, Poster
from kirocord.transports.discord.outbound.refusals import UploadsRefusedError
from kirocord.transports.discord.outbound.sender import SlowUploadError
from kirocord.transports.discord.pacer import GarbledError, Priority, is_passing

# Just under the usual limit of five edits in five seconds.
_EDIT_SECONDS = 1.1
# An agent that answers sooner needs no sign of life.
_TYPING_DELAY_SECONDS = 0.3
_RETRY_SECONDS = 3
_TYPING_SECONDS = 8
# More would take a slow line over two seconds, which the thread's text would have to wait.
_MAX_BYTES_WITH_TEXT = 256 << 10


class LiveReply:
    """One reply on show. At most one refresh waits, so what comes meanwhile is one edit."""

    def __init__(self, poster: Poster, channel: int, key: str) -> None:
        self.channel = channel
        # It neither grows nor waits for a response, and its receipt is all there is to know.
        self.is_at_rest = True
        self._poster = poster
        self._messages = PostedMessages(poster, channel, key)
        self._files = PostedMessages(poster, channel, key and f"{key}/files")
        self._loop = asyncio.get_running_loop()
        self._lock = asyncio.Lock()
        self._look: Callable[[], Reply] = Reply
        self._undelivered: Reply | None = None
        # The reply whose files are still to follow its text, and those files.
        self._unsent: tuple[Reply, list[Post]] | None = None
        self._no_uploads = ""
        self._may_post = False
        self._has_text = False
        self._is_due = False
        self._not_before = self._loop.time() + _TYPING_DELAY_SECONDS
        self._timer: asyncio.TimerHandle | None = None

    def grow(self, look: Callable[[], Reply]) -> None:
        """Show the reply's growth soon, and its first text at once."""
        if not (self._messages.is_recalled or self._undelivered):
            self._messages.begin_stream()
            self._may_post = True
            self.is_at_rest = False
            self._set_timer(self._not_before, self._type)
        if not self._messages.is_growing:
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
        self._messages.is_growing = False
        self.is_at_rest = False
        text = self._poster.in_order(self.channel, self._deliver)
        return asyncio.shield(self._poster.tasks.spawn(self._upload_after(text)))

    async def retire(self) -> None:
        """Take its buttons off."""
        async with self._lock:
            await self._messages.remove_buttons()

    def has(self, message: hikari.PartialMessage) -> bool:
        """Whether a message is one of this reply's."""
        return self._messages.has(message)

    def _set_timer(self, at: float, callback: Callable[[], None]) -> None:
        self._stop_timer()
        self._timer = self._loop.call_at(at, callback)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _type(self) -> None:
        self._poster.tasks.spawn(self._poster.sender.show_typing(self.channel))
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
            if not self._messages.is_growing:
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
                await self._messages.recall()
                if self._may_post or self._messages.receipt.messages:
                    await self._show(reply, is_growing=False)
            finally:
                self.is_at_rest = not (self._undelivered or reply.is_request)

    async def _show(self, reply: Reply, *, is_growing: bool) -> None:
        posts = lay_out(reply, is_growing=is_growing, no_uploads=self._no_uploads)
        receipt = self._messages.receipt
        size = sum(each.size for each in posts)
        self._unsent = None
        if size > _MAX_BYTES_WITH_TEXT:
            receipt.files_follow = True
        if receipt.files_follow and any(each.files for each in posts):
            posts, files = text_and_files(posts)
            self._unsent = reply, files
        try:
            await self._messages.show(posts, Priority.EDIT if is_growing else Priority.REPLY)
        except UploadsRefusedError as refusal:
            self._no_uploads = str(refusal)
            await self._show(reply, is_growing=is_growing)
        except SlowUploadError:
            receipt.files_follow = True
            await self._show(reply, is_growing=is_growing)

    async def _upload_after(self, text: Awaitable[None]) -> None:
        """Send the files that didn't go with the text, in a lane that holds up no text."""
        await text
        if self._unsent:
            await self._poster.in_order(self.channel, self._upload, lane="files")

    async def _upload(self) -> None:
        if not self._unsent:
            return
        reply, files = self._unsent
        try:
            await self._files.recall()
            await self._files.show(files, Priority.UPLOAD)
        except UploadsRefusedError as refusal:
            self._no_uploads = str(refusal)
            # Unless a later reply has taken its place, the text now says what is missing.
            if self._unsent and not self._undelivered:
                self._undelivered = self._unsent[0]
                await self._poster.in_order(self.channel, self._deliver)
        if self._unsent and self._unsent[0] is reply:
            self._unsent = None
