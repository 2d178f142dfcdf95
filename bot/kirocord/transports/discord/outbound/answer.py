"""Streams an answer, by bringing its messages to what the draft says."""

import asyncio
import mimetypes
from collections.abc import Awaitable, Callable

import hikari

from kirocord.transports.discord.outbound.components import stop_button
from kirocord.transports.discord.outbound.draft import Draft
from kirocord.transports.discord.outbound.sender import Post, Sender
from kirocord.transports.discord.pacer import Priority
from kirocord_acp.events import Image, ToolCall

# Just under the usual limit of five edits in five seconds.
_EDIT_SECONDS = 1.1
# An agent that answers sooner needs no sign of life.
_PATIENCE_SECONDS = 0.3
_TYPING_SECONDS = 8


class StreamedAnswer:
    """At most one refresh is waiting, so what arrives meanwhile merges into one edit."""

    def __init__(self, sender: Sender, channel: int, turn_id: str) -> None:
        self._sender, self._channel, self._stop = sender, channel, stop_button(turn_id)
        self._loop = asyncio.get_running_loop()
        self._draft = Draft()
        self._images: list[Image] = []
        self._posted: list[tuple[int, Post]] = []
        self._closing: str | None = None
        self._has_text = False
        self._is_due = False
        self._not_before = 0.0
        self._timer = self._loop.call_later(_PATIENCE_SECONDS, self._type)

    def start(self) -> None:
        self._refresh_at(self._loop.time() + _PATIENCE_SECONDS)

    def write(self, text: str) -> None:
        self._draft.write(text)
        if not self._has_text and text.strip():
            self._has_text, self._is_due = True, False
            self._timer.cancel()
            self._refresh_now()
        else:
            self._refresh_at(self._not_before)

    def show_tool(self, tool: ToolCall) -> None:
        self._draft.show_tool(tool)
        self._refresh_at(self._not_before)

    def attach(self, image: Image) -> None:
        self._images.append(image)

    def finish(self, closing: str) -> Awaitable[None]:
        self._timer.cancel()
        self._closing = closing
        return self._sender.in_order(self._channel, self._deliver)

    def _type(self) -> None:
        self._sender.show_typing(self._channel)
        self._set_timer(self._loop.time() + _TYPING_SECONDS, self._type)

    def _set_timer(self, moment: float, action: Callable[[], None]) -> None:
        self._timer.cancel()
        self._timer = self._loop.call_at(moment, action)

    def _refresh_at(self, moment: float) -> None:
        if not self._is_due:
            self._is_due = True
            self._set_timer(moment, self._refresh_now)

    def _refresh_now(self) -> None:
        self._is_due = True
        self._sender.in_order(self._channel, self._refresh)

    async def _refresh(self) -> None:
        if self._closing is not None:
            return
        self._is_due, self._not_before = False, self._loop.time() + _EDIT_SECONDS
        *earlier, last = self._draft.messages(None)
        try:
            await self._show([*map(Post, earlier), Post(last, self._stop)], Priority.EDIT)
        except (hikari.ForbiddenError, hikari.NotFoundError):
            # Each refused request counts towards a ban. The final delivery tries once more.
            self._timer.cancel()
            self._is_due = True
            raise

    async def _deliver(self) -> None:
        posts = list(map(Post, self._draft.messages(self._closing)))
        if self._draft.is_too_long:
            file = hikari.Bytes(self._draft.text.encode(), "answer.md")
            posts[-1] = Post(posts[-1].text, file=file)
        await self._show(posts, Priority.REPLY)
        for image in self._images:
            name = f"image{mimetypes.guess_extension(image.media_type) or '.png'}"
            await self._sender.post(self._channel, Post("", file=hikari.Bytes(image.data, name)))

    async def _show(self, posts: list[Post], priority: Priority) -> None:
        for index, post in enumerate(posts):
            if index == len(self._posted):
                self._posted.append((await self._sender.post(self._channel, post), post))
            elif post != self._posted[index][1]:
                await self._edit(index, post, priority)
        await self._drop_from(len(posts))

    async def _edit(self, index: int, post: Post, priority: Priority) -> None:
        message, _ = self._posted[index]
        # Unknown until Discord answers: an edit can take effect and still fail.
        self._posted[index] = message, Post("")
        try:
            await self._sender.edit(self._channel, message, post, priority)
            self._posted[index] = message, post
        except (hikari.BadRequestError, hikari.NotFoundError):
            # Deleted, too old to edit, or in an archived thread, which a new post wakes.
            replacement = await self._sender.post(self._channel, post)
            await self._drop_from(index)
            self._posted.append((replacement, post))

    async def _drop_from(self, index: int) -> None:
        while len(self._posted) > index:
            await self._sender.delete(self._channel, self._posted.pop()[0])
