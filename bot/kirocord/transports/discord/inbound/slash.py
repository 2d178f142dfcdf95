"""Makes Lightbulb commands from the command table, and registers them."""

import asyncio
import logging
from dataclasses import dataclass
from functools import partial
from types import new_class
from typing import Any

import hikari
import lightbulb

from kirocord.chat.command import Command, Form, Option
from kirocord.chat.router import Router
from kirocord.transports.discord.directory import Directory
from kirocord.transports.discord.inbound import long_press
from kirocord.transports.discord.inbound.interactions import Interactions
from kirocord.transports.discord.pacer import with_known_errors
from kirocord_acp.backoff import Backoff

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SlashCommands:
    """The table's commands, as Discord knows them."""

    client: lightbulb.Client
    router: Router
    directory: Directory
    interactions: Interactions
    long_presses: long_press.LongPresses

    async def start(self) -> None:
        """Begin to take them. Do this before the Gateway connects, or an early one is lost."""
        for command in self.router.commands.values():
            self.client.register(self._class_for(command))
        self.client.register(self._long_press_class())
        self.client.sync_commands = False
        await self.client.start()

    async def register(self) -> None:
        """Tell Discord of them, until that works. A failure leaves the earlier ones in place."""
        self.client.sync_commands = True
        backoff = Backoff(first_seconds=1, longest_seconds=300)
        while True:
            try:
                await with_known_errors(self.client.sync_application_commands)
            except hikari.HTTPError as error:
                pause = backoff.next_pause()
                _log.error("Slash commands are not registered. Next try in %d s: %s", pause, error)
                await asyncio.sleep(pause)
            else:
                break
        registered = (each for group in self.client.created_commands.values() for each in group)
        self.directory.command_ids = {each.name: each.id for each in registered}

    def _class_for(self, command: Command) -> type[lightbulb.SlashCommand]:
        @lightbulb.invoke
        async def invoke(_self: lightbulb.SlashCommand, context: lightbulb.Context) -> None:
            self.interactions.on_command(command, context.interaction)

        keywords = {"name": command.name, "description": command.summary, **self._where()}
        required_first = sorted(command.options, key=lambda each: not each.is_required)
        members = {f"option_{each.name}": self._option(each) for each in required_first}
        members["invoke"] = invoke
        bases = (lightbulb.SlashCommand,)
        return new_class(command.name, bases, keywords, lambda body: body.update(members))

    def _long_press_class(self) -> type[lightbulb.MessageCommand]:
        on_press = self.long_presses.on_press

        class AskTheAgent(lightbulb.MessageCommand, name=long_press.NAME, **self._where()):
            """The command in a message's menu."""

            @lightbulb.invoke
            async def invoke(self, context: lightbulb.Context) -> None:
                await on_press(context.interaction)

        return AskTheAgent

    def _where(self) -> dict[str, Any]:
        contexts = [hikari.ApplicationContextType.GUILD]
        if self.directory.gate.allow_dm:
            contexts.append(hikari.ApplicationContextType.BOT_DM)
        installs = [hikari.ApplicationIntegrationType.GUILD_INSTALL]
        return {"contexts": contexts, "integration_types": installs}

    def _option(self, option: Option) -> Any:
        if option.form is Form.FILE:
            return lightbulb.attachment(option.name, option.summary, default=None)
        complete = partial(self.interactions.on_autocomplete, option)
        return lightbulb.string(
            option.name,
            option.summary,
            default=hikari.UNDEFINED if option.is_required else "",
            choices=[lightbulb.Choice(each, each) for each in option.words] or hikari.UNDEFINED,
            autocomplete=complete if option.suggest else hikari.UNDEFINED,
        )
