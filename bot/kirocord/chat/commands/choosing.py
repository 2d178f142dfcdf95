"""Commands that list or switch a setting."""

from collections.abc import Iterable
from functools import partial

from kirocord.chat.commands.command import Call, Command, Form, Option
from kirocord.chat.ports import Entry, Reply
from kirocord_acp.catalog import Setting


def option_for(setting: Setting, name: str = "", form: Form = Form.SLASH_ONLY) -> Option:
    """An option that names one of a setting's choices, with autocomplete."""

    async def suggest(call: Call, typed: str) -> Iterable[Entry]:
        return call.hub.suggestions(call.place, call.person, setting, typed)

    return Option(name or setting.value, f"The {setting} to use", form, suggest=suggest)


async def _choose(setting: Setting, call: Call) -> Reply:
    if call["name"]:
        return call.reply(await call.hub.switch(call.place, call.person, setting, call["name"]))
    return call.reply(call.hub.listing(call.place, setting))


def _command(setting: Setting, summary: str) -> Command:
    options = (option_for(setting, "name", Form.REST),)
    return Command(setting.value, summary, partial(_choose, setting), options, setting)


COMMANDS = (
    _command(Setting.MODEL, "List the models, or switch to one"),
    _command(Setting.EFFORT, "List or set the reasoning effort"),
    _command(Setting.MODE, "List or set the agent's mode"),
    _command(Setting.AGENT, "List the agents, or move to one"),
    _command(Setting.PROJECT, "List the projects, or move to one"),
)
