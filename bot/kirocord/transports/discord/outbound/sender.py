"""Every write to a channel: masked, paced, in order, and pinging only those named."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable

import hikari

from kirocord.concurrency import Lanes, Tasks
from kirocord.markup import clip
from kirocord.masking import Secrets
from kirocord.transports.discord.outbound.layout import Post
from kirocord.transports.discord.pacer import Pacer, Priority

_log = logging.getLogger(__name__)


# Discord's limit is 100, and an emoji counts twice.
_NAME_LENGTH = 50
_ALREADY_HAS_A_THREAD = 160004


class Sender:
    """Its coroutines raise what hikari raises. The jobs that call them log it."""

    def __init__(
        self, rest: hikari.api.RESTClient, pacer: Pacer, known_secrets: Secrets, tasks: Tasks
    ) -> None:
        self._rest, self._pacer, self._mask = rest, pacer, known_secrets.mask
        self._lanes = Lanes(tasks)

    def in_order(self, channel: int, job: Callable[[], Awaitable[object]]) -> Awaitable[None]:
        async def logged() -> None:
            try:
                await job()
            except hikari.HikariError as error:
                _log.error("A post to channel %d failed: %s", channel, error)

        # hikari's buckets don't survive a request that is cancelled while it waits.
        return asyncio.shield(self._lanes.run(channel, logged))

    async def post(self, channel: int, post: Post) -> hikari.Snowflake:
        # The same nonce in each try, so that one that failed after writing isn't posted twice.
        nonce = secrets.token_hex(12)
        message = await self._pacer.send(
            lambda: self._rest.create_message(
                channel,
                self._mask(post.text),
                components=post.rows() or hikari.UNDEFINED,
                attachments=post.uploads(),
                user_mentions=[int(each.id) for each in post.ping] or False,
                flags=hikari.MessageFlag.SUPPRESS_EMBEDS,
                nonce=nonce,
            )
        )
        return message.id

    async def edit(self, channel: int, message: int, post: Post, priority: Priority) -> None:
        await self._pacer.send(
            lambda: self._rest.edit_message(
                channel,
                message,
                self._mask(post.text),
                components=post.rows(),
                attachments=post.uploads() or None,
                user_mentions=False,
                flags=hikari.MessageFlag.SUPPRESS_EMBEDS,
            ),
            priority,
        )

    async def delete(self, channel: int, message: int) -> None:
        try:
            await self._pacer.send(lambda: self._rest.delete_message(channel, message))
        except hikari.ClientHTTPResponseError as error:
            _log.debug("A message of the bot's own was not deleted: %s", error)

    async def open_thread(self, parent: hikari.PartialChannel, title: str, on: int | None) -> int:
        name, kinds = (
            clip(self._mask(title), _NAME_LENGTH) or "New conversation",
            hikari.ChannelType,
        )
        if not on:
            is_news = parent.type is kinds.GUILD_NEWS
            kind = kinds.GUILD_NEWS_THREAD if is_news else kinds.GUILD_PUBLIC_THREAD
            return (
                await self._pacer.send(lambda: self._rest.create_thread(parent.id, kind, name))
            ).id
        try:
            await self._pacer.send(lambda: self._rest.create_message_thread(parent.id, on, name))
        except hikari.BadRequestError as error:
            if error.code != _ALREADY_HAS_A_THREAD:
                raise
        return on

    def react(self, channel: int, message: int, emoji: str) -> None:
        self._decorate(channel, lambda: self._rest.add_reaction(channel, message, emoji))

    def show_typing(self, channel: int) -> None:
        self._decorate(channel, lambda: self._rest.trigger_typing(channel))

    def _decorate(self, channel: int, request: Callable[[], Awaitable[None]]) -> None:
        async def job() -> None:
            try:
                await self._pacer.send(request, Priority.DECORATION)
            except hikari.HikariError as error:
                _log.warning("A reaction or typing in channel %d failed: %s", channel, error)

        self._lanes.run((channel, "decorations"), job)
