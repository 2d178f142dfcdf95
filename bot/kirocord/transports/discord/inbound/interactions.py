"""Slash commands and clicks: through the gate, and answered within Discord's three seconds."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Final, TypeAlias

import hikari

from kirocord.chat.ports import Outlet, Reply
from kirocord.chat.router import Command, Invocation, Router
from kirocord.concurrency import Tasks
from kirocord.entities import Message, Place
from kirocord.masking import Secrets
from kirocord.transports.cursor import Cursor
from kirocord.transports.discord.directory import Directory
from kirocord.transports.discord.outbound.layout import Post, lay_out
from kirocord.transports.discord.pacer import is_passing

_log = logging.getLogger(__name__)

_DEFER_SECONDS = 1
_ALREADY_ANSWERED = 40060
_NOT_ALLOWED = Reply("not allowed: you can't use this bot here.", is_private=True)

_Interaction: TypeAlias = hikari.CommandInteraction | hikari.ComponentInteraction
_Handler: TypeAlias = Callable[[Place, Message], Awaitable[Reply | None]]


@dataclass(frozen=True)
class Interactions:
    """Answers them. Answers don't count towards the overall rate limit, so they aren't paced."""

    router: Router
    directory: Directory
    outlet: Outlet
    cursor: Cursor
    secrets: Secrets
    tasks: Tasks

    def on_command(self, command: Command, asked: hikari.CommandInteraction) -> None:
        """Take a slash command."""
        given = {each.name: text for each in asked.options if (text := str(each.value).strip())}
        self._take(asked, partial(self.router.call, invocation=Invocation(command, given)))

    async def on_click(self, event: hikari.ComponentInteractionCreateEvent) -> None:
        """Take a button or a menu."""
        click = event.interaction
        self._take(click, partial(self.router.press, action=click.custom_id, values=click.values))

    def _take(self, interaction: _Interaction, handler: _Handler) -> None:
        async def work() -> Reply | None:
            if not (person := self.directory.admit(channel, interaction.user, interaction.member)):
                return _NOT_ALLOWED
            return await handler(channel.place, Message(str(interaction.id), person, "", "", at))

        if self.cursor.claim(str(interaction.id), at := interaction.created_at.timestamp()):
            channel = self.directory.channel(interaction.channel)
            self.tasks.spawn(self._answer(interaction, channel.place, self.tasks.spawn(work())))

    async def _answer(
        self, interaction: _Interaction, place: Place, work: asyncio.Task[Reply | None]
    ) -> None:
        try:
            if not work.done():
                await asyncio.wait([work], timeout=_DEFER_SECONDS)
            if work.done():
                await self._respond(interaction, work.result())
            else:
                await self._respond_late(interaction, work)
        except hikari.HTTPError as error:
            _log.error("An interaction in %s got no answer: %s", place.key, error)
            if (reply := await work) and not reply.is_private:
                self.outlet.say(place, reply)
        finally:
            self.cursor.done(str(interaction.id))

    async def _respond(self, interaction: _Interaction, reply: Reply | None) -> None:
        respond: Callable[..., Awaitable[object]] = interaction.create_initial_response
        kinds = hikari.ResponseType
        if not reply:
            await _twice_if_need_be(partial(respond, kinds.DEFERRED_MESSAGE_UPDATE))
            return
        first, *rest = lay_out(reply)
        kind = kinds.MESSAGE_UPDATE if reply.is_update else kinds.MESSAGE_CREATE
        await _twice_if_need_be(partial(respond, kind, **self._body(first), flags=_flags(reply)))
        for post in rest:
            await interaction.execute(**self._body(post), flags=_flags(reply))

    async def _respond_late(self, interaction: _Interaction, work: Awaitable[Reply | None]) -> None:
        deferral: Final = hikari.ResponseType.DEFERRED_MESSAGE_CREATE
        await _twice_if_need_be(lambda: interaction.create_initial_response(deferral))
        if reply := await work:
            first, *rest = lay_out(reply)
            await _twice_if_need_be(lambda: interaction.edit_initial_response(**self._body(first)))
            for post in rest:
                await interaction.execute(**self._body(post), flags=_flags(reply))

    def _body(self, post: Post) -> dict[str, Any]:
        text = self.secrets.mask(post.text)
        return {"content": text, "components": post.rows(), "attachments": post.uploads()}


async def _twice_if_need_be(respond: Callable[[], Awaitable[object]]) -> None:
    """Try once more, as there is time for it. The first try may have taken effect all the same."""
    try:
        await respond()
    except hikari.HTTPError as first:
        if not is_passing(first):
            raise
        try:
            await respond()
        except hikari.BadRequestError as second:
            if second.code != _ALREADY_ANSWERED:
                raise


def _flags(reply: Reply) -> hikari.MessageFlag:
    flags = hikari.MessageFlag.SUPPRESS_EMBEDS
    return flags | hikari.MessageFlag.EPHEMERAL if reply.is_private else flags
