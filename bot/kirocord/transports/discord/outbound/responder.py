"""Answers one interaction. These requests don't count towards the overall rate limit."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import hikari

from kirocord.chat.ports import Reply
from kirocord.masking import Secrets
from kirocord.transports.discord.outbound.layout import Post, lay_out
from kirocord.transports.discord.outbound.refusals import UploadsRefusedError, send_what_is_taken
from kirocord.transports.discord.pacer import (
    GarbledError,
    is_passing,
    seconds_for,
    time_limit,
    with_known_errors,
)

Interaction: TypeAlias = (
    hikari.CommandInteraction | hikari.ComponentInteraction | hikari.ModalInteraction
)

_ALREADY_ANSWERED = 40060
_KINDS = hikari.ResponseType


class Responder:
    """Answers one interaction. A command's deferral is public or private for good."""

    def __init__(self, interaction: Interaction, secrets: Secrets) -> None:
        self._interaction = interaction
        self._mask = secrets.mask
        self._is_click = isinstance(interaction, hikari.ComponentInteraction)
        self._is_deferred = False
        self._is_private = False

    async def defer(self, *, is_private: bool = False) -> None:
        """Gain time."""
        if self._is_deferred:
            return
        if self._is_click:
            await self._begin(_KINDS.DEFERRED_MESSAGE_UPDATE)
        else:
            flags = hikari.MessageFlag.EPHEMERAL if is_private else hikari.UNDEFINED
            await self._begin(_KINDS.DEFERRED_MESSAGE_CREATE, flags=flags)
        self._is_deferred = True
        self._is_private = is_private

    async def respond(self, reply: Reply | None) -> None:
        """Show the reply. With none, leave no trace."""
        if not reply or reply.is_empty:
            await self.defer(is_private=True)
            if not self._is_click:
                await _twice_if_need_be(self._interaction.delete_initial_response)
            return
        posts = lay_out(reply)
        if any(each.files for each in posts):
            # An upload can take longer than a first answer may.
            await self.defer(is_private=reply.is_private)
        if self._is_deferred and not self._is_click and reply.is_private and not self._is_private:
            # The first follow-up would fill the public deferral, so that is filled first.
            await self._edit(Post("…"))
            await self._show(posts, reply, partial(self._follow_up, reply))
            await _twice_if_need_be(self._interaction.delete_initial_response)
        else:
            await self._show(posts, reply, partial(self._first, reply))

    async def _show(
        self, posts: list[Post], reply: Reply, first: Callable[[Post], Awaitable[None]]
    ) -> None:
        shown = 0
        while shown < len(posts):
            send = partial(self._follow_up, reply) if shown else first
            try:
                await _send(posts[shown], send, is_private=reply.is_private)
                shown += 1
            except UploadsRefusedError as refusal:
                posts = lay_out(reply, no_uploads=str(refusal))
                shown = min(shown, len(posts) - 1)

    async def _first(self, reply: Reply, post: Post) -> None:
        is_update = reply.is_update and self._is_click
        if not self._is_deferred:
            kind = _KINDS.MESSAGE_UPDATE if is_update else _KINDS.MESSAGE_CREATE
            await self._begin(kind, **self._body(post), flags=_flags(reply))
        elif self._is_click and not is_update:
            await self._follow_up(reply, post)
        else:
            await self._edit(post)

    async def _begin(self, kind: hikari.ResponseType, **body: Any) -> None:
        respond: Callable[..., Awaitable[object]] = self._interaction.create_initial_response
        await _twice_if_need_be(partial(respond, kind, **body))

    async def _edit(self, post: Post) -> None:
        await _twice_if_need_be(
            partial(self._interaction.edit_initial_response, **self._body(post))
        )

    async def _follow_up(self, reply: Reply, post: Post) -> None:
        request = partial(self._interaction.execute, **self._body(post), flags=_flags(reply))
        await _twice_if_need_be(request)

    def _body(self, post: Post) -> dict[str, Any]:
        text = self._mask(post.text)
        return {"content": text, "components": post.rows(), "attachments": post.uploads()}


async def _send(post: Post, send: Callable[[Post], Awaitable[None]], *, is_private: bool) -> None:
    try:
        with time_limit(seconds_for(post.size)):
            await send_what_is_taken(post, send)
    except hikari.HTTPError as error:
        # A public reply is posted to the channel instead, where its files get more tries.
        if post.files and is_private and is_passing(error):
            raise UploadsRefusedError("the upload failed") from error
        raise


async def _twice_if_need_be(respond: Callable[[], Awaitable[object]]) -> None:
    """Try once more, as there is time for it. The first try may have taken effect all the same."""
    with suppress(GarbledError):
        try:
            await with_known_errors(respond)
        except hikari.HTTPError as first:
            if isinstance(first, GarbledError) or not is_passing(first):
                raise
            try:
                await with_known_errors(respond)
            except hikari.BadRequestError as second:
                if second.code != _ALREADY_ANSWERED:
                    raise


def _flags(reply: Reply) -> hikari.MessageFlag:
    flags = hikari.MessageFlag.SUPPRESS_EMBEDS
    if reply.is_private:
        return flags | hikari.MessageFlag.EPHEMERAL
    return flags
