"""Keeps the messages of one reply in line with what that reply says by now."""

import asyncio
from collections.abc import Awaitable, Callable

import hikari

from kirocord.chat.ports import Reply
from kirocord.transports.discord.outbound.layout import Post, lay_out
from kirocord.transports.discord.outbound.sender import Sender
from kirocord.transports.discord.pacer import Priority

# Just under the usual limit of five edits in five seconds.
_EDIT_SECONDS = 1.1
# An agent that answers sooner needs no sign of life.
_PATIENCE_SECONDS = 0.3
_TYPING_SECONDS = 8


class Showing:
    """One reply on show. At most one refresh waits, so what comes meanwhile is one edit."""

    def __init__(self, sender: Sender, channel: int) -> None:
        self._sender, self._channel = sender, channel
        self._loop = asyncio.get_running_loop()
        self._look: Callable[[], Reply] = Reply
        self._posted: list[tuple[int, Post]] = []
        self._is_growing = True
        self._has_text = False
        self._is_due = False
        self._not_before = self._loop.time() + _PATIENCE_SECONDS
        self._timer = self._loop.call_at(self._not_before, self._type)

    def grow(self, look: Callable[[], Reply]) -> None:
        """Show the reply's growth soon, and its first text at once."""
        self._look = look
        if self._has_text:
            self._refresh_soon()
        elif (reply := look()).answer.strip():
            self._has_text = True
            self._timer.cancel()
            self._refresh_now()
        elif reply.buttons or not reply.is_empty:
            self._refresh_soon()

    def settle(self, reply: Reply) -> Awaitable[None]:
        """Show the reply as it stays. Return what to await for its delivery."""
        self._timer.cancel()
        self._look, self._is_growing = lambda: reply, False
        return self._sender.in_order(self._channel, self._deliver)

    def has(self, message: int) -> bool:
        """Whether a message is one of this reply's."""
        return any(message == each for each, _ in self._posted)

    def _type(self) -> None:
        self._sender.show_typing(self._channel)
        self._timer = self._loop.call_later(_TYPING_SECONDS, self._type)

    def _refresh_soon(self) -> None:
        if not self._is_due:
            self._is_due = True
            self._timer.cancel()
            self._timer = self._loop.call_at(self._not_before, self._refresh_now)

    def _refresh_now(self) -> None:
        self._is_due = True
        self._sender.in_order(self._channel, self._refresh)

    async def _refresh(self) -> None:
        if not self._is_growing:
            return
        self._is_due, self._not_before = False, self._loop.time() + _EDIT_SECONDS
        try:
            await self._show(lay_out(self._look(), is_growing=True), Priority.EDIT)
        except (hikari.ForbiddenError, hikari.NotFoundError):
            # Each refused request counts towards a ban. The final delivery tries once more.
            self._timer.cancel()
            self._is_due = True
            raise

    async def _deliver(self) -> None:
        if self._posted or not self._look().is_update:
            await self._show(lay_out(self._look()), Priority.REPLY)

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
