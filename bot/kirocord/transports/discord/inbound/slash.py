"""Makes Lightbulb commands from the command table, and registers them."""

import asyncio
import logging
from dataclasses import dataclass
from functools import partial
from itertools import count, islice
from types import new_class
from typing import Any

import hikari
import lightbulb

from kirocord.chat.commands import ASK, COMMANDS, Call, Command
from kirocord.chat.hub import Hub
from kirocord.chat.outcomes import Listing
from kirocord.chat.outlet import Reply
from kirocord.chat.wording.choices import label
from kirocord.entities import Person
from kirocord.models.offer import handle_of
from kirocord.transports.discord.directory import Room
from kirocord.transports.discord.inbound.ask import Ask
from kirocord.transports.discord.inbound.responder import Responder
from kirocord.transports.discord.outbound.components import MAX_LABEL, MAX_OPTIONS
from kirocord_acp.catalog import Setting

_log = logging.getLogger(__name__)

_LONGEST_PAUSE_SECONDS = 300


@dataclass(frozen=True)
class SlashCommands:
    """Start before the Gateway connects, or an early command gets no answer."""

    hub: Hub
    responder: Responder
    ask: Ask
    client: lightbulb.Client

    async def start(self) -> None:
        for command in COMMANDS.values():
            self.client.register(self._class_for(command))
        self.client.sync_commands = False
        await self.client.start()

    async def register(self) -> None:
        """One request replaces them all, so a failure leaves the earlier ones in place."""
        self.client.sync_commands = True
        for failures in count():
            try:
                await self.client.sync_application_commands()
            except hikari.HTTPError as error:
                pause = min(2**failures, _LONGEST_PAUSE_SECONDS)
                _log.error("Slash commands are not registered. Next try in %d s: %s", pause, error)
                await asyncio.sleep(pause)
            else:
                return

    def _class_for(self, command: Command) -> type[lightbulb.SlashCommand]:
        @lightbulb.invoke
        async def invoke(_self: lightbulb.SlashCommand, context: lightbulb.Context) -> None:
            asked = context.interaction
            self.responder.handle(asked, partial(self._run, command, asked))

        contexts = [hikari.ApplicationContextType.GUILD]
        if self.hub.services.config.discord.allow_dm:
            contexts.append(hikari.ApplicationContextType.BOT_DM)
        keywords = {
            "name": command.name,
            "description": command.summary,
            "contexts": contexts,
            "integration_types": [hikari.ApplicationIntegrationType.GUILD_INSTALL],
        }
        members = {**self._options_of(command), "invoke": invoke}
        bases = (lightbulb.SlashCommand,)
        return new_class(command.name, bases, keywords, lambda body: body.update(members))

    def _options_of(self, command: Command) -> dict[str, Any]:
        def choice(name: str, setting: Setting) -> Any:
            suggest = partial(self._suggest, setting)
            return lightbulb.string(name, f"The {setting} to use", default="", autocomplete=suggest)

        if command.setting:
            return {"choice": choice("name", command.setting)}
        if command is ASK:
            prompt = lightbulb.string("prompt", "What to ask the agent")
            return {"prompt": prompt, "choice": choice("model", Setting.MODEL)}
        if word := command.argument.strip("[]"):
            choices = [lightbulb.Choice(word, word)]
            return {"word": lightbulb.string("scope", command.summary, default="", choices=choices)}
        return {}

    async def _run(
        self, command: Command, asked: hikari.CommandInteraction, room: Room, person: Person
    ) -> Reply:
        given = {each.name: str(each.value).strip() for each in asked.options}
        if command is ASK and given["prompt"]:
            return await self.ask.run(asked, given["prompt"], given.get("model", ""), room, person)
        argument = next(iter(given.values()), "")
        prefix = self.responder.outlet.prefix
        return await command.run(Call(self.hub, room.place, person, prefix, argument))

    async def _suggest(self, setting: Setting, context: lightbulb.AutocompleteContext[str]) -> None:
        typing, directory = context.interaction, self.responder.directory
        room, chooser = directory.room(typing.channel), self.hub.services.chooser
        person = directory.admit(room, typing.user, typing.member)
        listing = chooser.listing(room.place, setting)
        choices = []
        if person and isinstance(listing, Listing):
            found = chooser.suggestions(listing, person, str(context.focused.value))
            choices = [
                hikari.impl.AutocompleteChoiceBuilder(
                    label(each, listing.offer, MAX_LABEL), handle_of(each.id)
                )
                for each in islice(found, MAX_OPTIONS)
            ]
        try:
            await typing.create_response(choices)
        except hikari.HTTPError as error:
            _log.debug("An autocomplete got no answer: %s", error)
