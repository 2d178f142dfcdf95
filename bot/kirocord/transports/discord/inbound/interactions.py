"""Slash commands and clicks: through the gate, and answered within Discord's three seconds."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import hikari
import lightbulb

from kirocord.chat.command import Command, Form, Option
from kirocord.chat.hub import Hub
from kirocord.chat.ports import Entry, Outlet, Reply
from kirocord.chat.router import Invocation, PlaceKind, Router
from kirocord.concurrency import Tasks
from kirocord.entities import Message, Person, Place
from kirocord.masking import Secrets
from kirocord.transports.cursor import Cursor
from kirocord.transports.discord import reading
from kirocord.transports.discord.directory import LOCKED, Channel, Directory
from kirocord.transports.discord.outbound.responder import Interaction, Responder
from kirocord.transports.discord.pacer import with_known_errors

_log = logging.getLogger(__name__)

_DEFER_SECONDS = 1
_NOT_ALLOWED = Reply("not allowed: you can't use this bot here.", is_private=True)

_Handler: TypeAlias = Callable[[Place, Message], Awaitable[Reply | None]]


@dataclass(frozen=True)
class Interactions:
    """Answers each slash command and click once.

    `said` is the cursor of messages, whose meaning a command may change.
    """

    hub: Hub
    router: Router
    directory: Directory
    outlet: Outlet
    cursor: Cursor
    said: Cursor
    secrets: Secrets
    tasks: Tasks

    def on_command(self, command: Command, asked: hikari.CommandInteraction) -> None:
        """Take a slash command."""

        async def run(place: Place, message: Message) -> Reply | None:
            values = {
                each.name: await self._value_of(text, each, place, message.author)
                for each in command.options
                if each.form is not Form.FILE
                if (text := reading.with_names(typed.get(each.name, ""), users, self.directory))
            }
            message = replace(message, attachments=reading.as_attachments(files))
            return await self.router.call(place, message, Invocation(command, values))

        typed = {each.name: str(each.value) for each in asked.options}
        users = asked.resolved.users if asked.resolved else {}
        files = asked.resolved.attachments.values() if asked.resolved else ()
        self.take(asked, run)

    async def on_click(self, event: hikari.ComponentInteractionCreateEvent) -> None:
        """Take a button or a menu."""
        click = event.interaction
        self.take(click, partial(self.router.press, action=click.custom_id, values=click.values))

    async def on_autocomplete(
        self, option: Option, context: lightbulb.AutocompleteContext[str]
    ) -> None:
        """Offer values for what has been typed. Whoever isn't allowed gets none."""
        typing = context.interaction
        entries = []
        channel = self.directory.channel(typing.channel)
        if person := self.directory.admit(channel, typing.user, typing.member):
            entries = await self._suggest(channel.place, person, option, str(context.focused.value))
        choices = [hikari.impl.AutocompleteChoiceBuilder(e.label, e.value) for e in entries]
        try:
            await with_known_errors(partial(typing.create_response, choices))
        except hikari.HTTPError as error:
            _log.debug("An autocomplete got no answer: %s", error)

    def take(self, interaction: Interaction, handler: _Handler) -> None:
        """Put an interaction through the gate, run its handler, and answer with the reply."""

        async def work() -> Reply | None:
            if not (person := self.directory.admit(channel, interaction.user, interaction.member)):
                self.hub.note_refusal(channel.place, str(interaction.user.id))
                return _NOT_ALLOWED
            if obstacle := await self._obstacle(interaction, channel):
                return Reply(f"Nothing was done, as {obstacle}.", is_private=True)
            return await handler(channel.place, Message(str(interaction.id), person, "", "", at))

        at = interaction.created_at.timestamp()
        if self.cursor.claim(str(interaction.id), at):
            channel = self.directory.channel(interaction.channel)
            self.said.flush()
            self.tasks.spawn(self._answer(interaction, channel.place, self.tasks.spawn(work())))

    async def _suggest(
        self, place: Place, person: Person, option: Option, typed: str
    ) -> list[Entry]:
        try:
            return await self.router.suggest(place, person, option, typed)
        except Exception:
            _log.exception("Suggestions in %s failed", place.key)
            return []

    async def _value_of(self, text: str, option: Option, place: Place, person: Person) -> str:
        """Clients sometimes submit a suggestion's label, which starts with what it stands for."""
        start, *rest = text.split()
        if not (option.suggest and rest):
            return text
        offered = await self._suggest(place, person, option, start.strip("…"))
        return next((each.value for each in offered if each.label == text), text)

    async def _obstacle(self, interaction: Interaction, channel: Channel) -> str:
        """Interactions come from places too where the bot can't post."""
        if channel.is_locked:
            return LOCKED
        if channel.is_private and (obstacle := await self.directory.obstacle_in(channel.raw.id)):
            return obstacle
        granted = interaction.app_permissions
        if granted is None or channel.kind is PlaceKind.DIRECT or not channel.place.conversation:
            return ""
        rights = hikari.Permissions
        needed = {rights.VIEW_CHANNEL: "View Channel"}
        if channel.kind is PlaceKind.THREAD:
            needed[rights.SEND_MESSAGES_IN_THREADS] = "Send Messages in Threads"
        else:
            needed[rights.SEND_MESSAGES] = "Send Messages"
        if lacking := [name for right, name in needed.items() if not granted & right]:
            return f"the bot lacks the permission to post here. Give it {' and '.join(lacking)}"
        return ""

    async def _answer(
        self, interaction: Interaction, place: Place, work: asyncio.Task[Reply | None]
    ) -> None:
        responder = Responder(interaction, self.secrets)
        try:
            if not work.done():
                await asyncio.wait([work], timeout=_DEFER_SECONDS)
            if not work.done():
                await responder.defer()
            await responder.respond(await work)
        except hikari.HTTPError as error:
            _log.error("An interaction in %s got no answer: %s", place.key, error)
            if (reply := await work) and not reply.is_private:
                self.outlet.say(place, reply)
        finally:
            self.cursor.done(str(interaction.id))
