"""Commands that list or switch a setting."""

import re
import time
from collections.abc import Iterable
from functools import partial

from kirocord.chat import outcomes
from kirocord.chat.command import Call, Command, Form, Option
from kirocord.chat.features import wording as words
from kirocord.chat.ports import Entry, Reply
from kirocord.models.pins import TemporarySwitch
from kirocord_acp.catalog import Setting


def option_for(setting: Setting, name: str = "", form: Form = Form.SLASH_ONLY) -> Option:
    """An option that names one of a setting's choices, with autocomplete."""

    async def suggest(call: Call, typed: str) -> Iterable[Entry]:
        return call.hub.suggestions(call.place, call.person, setting, typed)

    return Option(name or setting.value, f"The {setting} to use", form, suggest=suggest)


def parse_duration(term: str) -> TemporarySwitch | None:
    """Read `2 turns` or `30 minutes`."""
    found = re.fullmatch(
        r"(?:for\s+)?([0-9]{1,5})\s*(turn|minute|min)s?\.?", term.strip().casefold()
    )
    if not (found and (number := int(found[1]))):
        return None
    now = time.time()
    return (
        TemporarySwitch(now, turns=number)
        if found[2] == "turn"
        else TemporarySwitch(now, until=now + 60 * number)
    )


async def _choose(setting: Setting, call: Call) -> Reply:
    if call["for"] and not (call["name"] and parse_duration(call["for"])):
        return words.bad_term(call.outlet.prefix)
    if not call["name"]:
        return call.reply(await call.hub.listing(call.place, setting))
    if (temporary_switch := parse_duration(call["for"])) and not call.place.conversation:
        return call.reply(outcomes.NeedsConversation())
    return call.reply(
        await call.hub.switch(
            call.place, call.person, setting, call["name"], temporary_switch=temporary_switch
        )
    )


def _read_model(text: str) -> dict[str, str]:
    # A display name may hold the word too, but then no number follows it.
    name, *term = re.split(r"(?i)(?<=\s)for\s(?=\s*[-+.]?\d)", text, maxsplit=1)
    return {"name": name.strip(), "for": "".join(term).strip()}


def _command(setting: Setting, summary: str) -> Command:
    options = (option_for(setting, "name", Form.REST),)
    return Command(setting.value, summary, partial(_choose, setting), options, setting)


COMMANDS = (
    Command(
        "model",
        "List or switch models",
        partial(_choose, Setting.MODEL),
        (
            option_for(Setting.MODEL, "name"),
            Option("for", "How long it lasts, such as 2 turns or 30 minutes"),
        ),
        Setting.MODEL,
        syntax=("[name] [for 2 turns]", _read_model),
    ),
    _command(Setting.EFFORT, "List or set the reasoning effort"),
    _command(Setting.MODE, "List or set the agent's mode"),
    _command(Setting.AGENT, "List or switch agents"),
    _command(Setting.PROJECT, "List or switch projects"),
)
