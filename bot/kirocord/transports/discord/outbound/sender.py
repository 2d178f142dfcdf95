"""Every write to a channel's messages: masked, paced, and pinging only those named."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial

import hikari

from kirocord.masking import Secrets
from kirocord.transports.discord.connections import Clock
from kirocord.transports.discord.directory import Directory
from kirocord.transports.discord.outbound.layout import Post
from kirocord.transports.discord.outbound.receipt import UnconfirmedPost, digest_of
from kirocord.transports.discord.outbound.refusals import UploadsRefusedError
from kirocord.transports.discord.pacer import (
    A_DAY,
    GarbledError,
    Pacer,
    Priority,
    Request,
    is_passing,
    seconds_for,
    time_limit,
    with_known_errors,
)
from kirocord_acp.backoff import Backoff

_log = logging.getLogger(__name__)

# Discord remembers a nonce for "a few minutes".
NONCE_SECONDS = 60

_MESSAGES_SEARCHED = 500
_QUICK_UPLOAD_SECONDS = 5
_UPLOAD_TRIES = 3


class SlowUploadError(Exception):
    """Files that went with a text have not arrived at once. The text must not wait for them."""


class Sender:
    """Posts, edits and deletes messages, or raises `hikari.HTTPError`.

    Only the edits of a stream give up in an outage.
    """

    def __init__(
        self,
        rest: hikari.api.RESTClient,
        pacer: Pacer,
        directory: Directory,
        clock: Clock,
        secrets: Secrets,
    ) -> None:
        self._rest = rest
        self._pacer = pacer
        self._directory = directory
        self._clock = clock
        self._mask = secrets.mask
        self._latest_post = 0

    def describe_unconfirmed(self, post: Post) -> UnconfirmedPost:
        """What would find a post that is about to be sent."""
        after = max(self._latest_post, self._clock.id_before_now())
        return UnconfirmedPost(digest_of(self._mask(post.text).strip(), *post.actions), int(after))

    def is_made_by(self, unconfirmed: UnconfirmedPost, message: hikari.PartialMessage) -> bool:
        """Whether a message is the one that an unconfirmed post made."""
        is_own = bool(message.author and message.author.id == self._directory.own_id)
        return is_own and message.id > unconfirmed.after and _digest(message) == unconfirmed.digest

    async def post(
        self, channel: int, post: Post, nonce: str, unconfirmed: UnconfirmedPost, priority: Priority
    ) -> int:
        """Post once, though a try that fails may have taken effect."""

        async def create(channel: int) -> hikari.Message:
            is_forgotten = time.monotonic() > began + NONCE_SECONDS
            return (is_forgotten and await self._search(channel, unconfirmed)) or (
                await self._rest.create_message(
                    channel,
                    self._mask(post.text),
                    components=post.rows() or hikari.UNDEFINED,
                    attachments=post.uploads(),
                    user_mentions=[int(each.id) for each in post.ping] or False,
                    flags=hikari.MessageFlag.SUPPRESS_EMBEDS,
                    nonce=nonce,
                )
            )

        began = time.monotonic()
        # A stream's first post is no edit that could be left out.
        priority = Priority.REPLY if priority is Priority.EDIT else priority
        message = await self._write(partial(create, channel), post, priority)
        self._latest_post = max(self._latest_post, message.id)
        has_stray_files = bool(message.attachments) and not post.files
        if has_stray_files or _digest(message) != unconfirmed.digest:
            # The nonce has brought back what an earlier try posted.
            await self.edit(channel, message.id, post, Priority.REPLY)
        return message.id

    async def search(self, channel: int, unconfirmed: UnconfirmedPost) -> hikari.Message | None:
        """The message that an unconfirmed post made, if it made one and history can be read."""
        return await self._pacer.send(
            partial(self._search, channel, unconfirmed), retry_seconds=A_DAY
        )

    async def edit(self, channel: int, message: int, post: Post, priority: Priority) -> None:
        """Make a message show a post."""
        request = partial(
            self._rest.edit_message,
            channel,
            message,
            self._mask(post.text),
            components=post.rows(),
            attachments=post.uploads() or None,
            user_mentions=False,
            flags=hikari.MessageFlag.SUPPRESS_EMBEDS,
        )
        await self._write(request, post, priority)

    async def remove_buttons(self, channel: int, message: int) -> None:
        """Take a message's buttons off, unless it is gone or can't be edited."""
        request = partial(self._rest.edit_message, channel, message, components=[])
        try:
            await self._pacer.send(request, Priority.EDIT, retry_seconds=A_DAY)
        except hikari.HTTPError as error:
            _log.debug("A message keeps its buttons: %s", error)

    async def delete(self, channel: int, message: int) -> None:
        """Delete a message of the bot's, if that can be done."""
        request = partial(self._rest.delete_message, channel, message)
        try:
            await self._pacer.send(request, retry_seconds=A_DAY)
        except hikari.HTTPError as error:
            _log.debug("A message of the bot's own was not deleted: %s", error)

    async def show_typing(self, channel: int) -> None:
        """Give a sign of life, which lasts ten seconds."""
        with suppress(hikari.HTTPError):
            await self._pacer.send(partial(self._trigger_typing, channel), Priority.OPTIONAL)

    async def _write(
        self, request: Request[hikari.Message], post: Post, priority: Priority
    ) -> hikari.Message:
        """Send a text, which the channel's later ones wait for. With files, it gets one try."""
        if priority is Priority.UPLOAD:
            return await self._upload(request, post)
        if not post.files:
            retry_seconds = A_DAY if priority is Priority.REPLY else 0
            return await self._pacer.send(request, priority, retry_seconds=retry_seconds)
        try:
            with time_limit(seconds_for(post.size, _QUICK_UPLOAD_SECONDS)):
                return await self._pacer.send(request, priority)
        except hikari.HTTPError as error:
            if is_passing(error):
                raise SlowUploadError from error
            raise

    async def _upload(self, request: Request[hikari.Message], post: Post) -> hikari.Message:
        """Send files alone. Only a failure while other requests get through counts against it."""
        backoff = Backoff(first_seconds=0.5, longest_seconds=15)
        failures = 0
        while True:
            try:
                with time_limit(seconds_for(post.size)):
                    return await self._pacer.send(request, Priority.UPLOAD)
            except hikari.HTTPError as error:
                if isinstance(error, GarbledError) or not is_passing(error):
                    raise
                _log.warning("An upload failed: %s", error)
            with suppress(hikari.HTTPError):
                await self._directory.fetch(request.args[0])
                failures += 1
            if failures == _UPLOAD_TRIES:
                raise UploadsRefusedError(f"the upload failed {failures} times")
            await asyncio.sleep(backoff.next_pause())

    async def _trigger_typing(self, channel: int) -> None:
        await self._rest.trigger_typing(channel)

    async def _search(self, channel: int, unconfirmed: UnconfirmedPost) -> hikari.Message | None:
        async def scan() -> hikari.Message | None:
            history = self._rest.fetch_messages(channel, after=unconfirmed.after)
            async for each in history.limit(_MESSAGES_SEARCHED):
                if self.is_made_by(unconfirmed, each):
                    return each
            return None

        # Better to risk a repeat than to lose the post.
        with suppress(hikari.ForbiddenError, GarbledError):
            return await with_known_errors(scan)
        return None


def _digest(message: hikari.PartialMessage) -> str:
    rows = (e for e in message.components or () if isinstance(e, hikari.ActionRowComponent))
    actions = (getattr(part, "custom_id", "") for row in rows for part in row.components)
    return digest_of((message.content or "").strip(), *actions)
