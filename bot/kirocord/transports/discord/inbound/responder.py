"""What slash commands and clicks share: the gate, and an answer within Discord's three seconds."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Final, TypeAlias

import hikari

from kirocord.chat.outlet import Outlet, Reply
from kirocord.chat.wording.commands import COMMAND_FAILED
from kirocord.chat.wording.outcomes import NOT_ALLOWED
from kirocord.concurrency import Tasks
from kirocord.entities import Person
from kirocord.masking import Secrets
from kirocord.transports.cursor import Cursor
from kirocord.transports.discord.directory import Directory, Room
from kirocord.transports.discord.outbound.outlet import posts_for
from kirocord.transports.discord.outbound.sender import Post
from kirocord.transports.discord.pacer import is_passing

_log = logging.getLogger(__name__)

_DEFER_SECONDS = 1
_ALREADY_ANSWERED = 40060

Interaction: TypeAlias = hikari.CommandInteraction | hikari.ComponentInteraction
# With no reply, the handler has answered the interaction itself.
Handler: TypeAlias = Callable[[Room, Person], Awaitable[Reply | None]]


@dataclass(frozen=True)
class Responder:
    """Answers to interactions don't count towards the overall rate limit, so they aren't paced."""

    directory: Directory
    outlet: Outlet
    cursor: Cursor
    secrets: Secrets
    tasks: Tasks

    def handle(self, interaction: Interaction, handler: Handler) -> None:
        if self.cursor.claim(str(interaction.id), interaction.created_at.timestamp()):
            room = self.directory.room(interaction.channel)
            person = self.directory.admit(room, interaction.user, interaction.member)
            work = self.tasks.spawn(_outcome(handler, room, person))
            self.tasks.spawn(self._answer(interaction, room, work))

    async def _answer(
        self, interaction: Interaction, room: Room, work: asyncio.Task[Reply | None]
    ) -> None:
        try:
            if not work.done():
                await asyncio.wait([work], timeout=_DEFER_SECONDS)
            if is_deferred := not work.done():
                deferral: Final = hikari.ResponseType.DEFERRED_MESSAGE_CREATE
                await twice_if_need_be(lambda: interaction.create_initial_response(deferral))
            if reply := await work:
                first, *rest = posts_for(reply)
                send = self._fill_in if is_deferred else self._respond
                await twice_if_need_be(partial(send, interaction, first, reply))
                for post in rest:
                    await self._follow_up(interaction, post, reply)
        except hikari.HTTPError as error:
            _log.error("An interaction in channel %d got no answer: %s", room.channel.id, error)
            if (reply := await work) and not reply.is_private:
                self.outlet.say(room.place, reply)
        finally:
            self.cursor.done(str(interaction.id))

    async def _respond(self, interaction: Interaction, post: Post, reply: Reply) -> None:
        await interaction.create_initial_response(
            hikari.ResponseType.MESSAGE_CREATE,
            self.secrets.mask(post.text),
            components=post.rows,
            flags=_flags(reply),
        )

    async def _fill_in(self, interaction: Interaction, post: Post, reply: Reply) -> None:
        await interaction.edit_initial_response(self.secrets.mask(post.text), components=post.rows)

    async def _follow_up(self, interaction: Interaction, post: Post, reply: Reply) -> None:
        text = self.secrets.mask(post.text)
        await interaction.execute(text, components=post.rows, flags=_flags(reply))


async def twice_if_need_be(respond: Callable[[], Awaitable[object]]) -> None:
    """There is time for one more try. The first may have taken effect though it failed."""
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


async def _outcome(handler: Handler, room: Room, person: Person | None) -> Reply | None:
    try:
        return await handler(room, person) if person else NOT_ALLOWED
    except Exception:
        _log.exception("An interaction failed")
        return COMMAND_FAILED


def _flags(reply: Reply) -> hikari.MessageFlag:
    flags = hikari.MessageFlag.SUPPRESS_EMBEDS
    return flags | hikari.MessageFlag.EPHEMERAL if reply.is_private else flags
