"""What buttons and menus do: the same as commands, in the place where they are pressed."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from kirocord.chat import outcomes
from kirocord.chat.actions import Action
from kirocord.chat.choices import wording as choices
from kirocord.chat.command import Call
from kirocord.chat.features.changes import wording as work
from kirocord.chat.features.help import commands_for
from kirocord.chat.ports import MAX_ENTRIES, Reply
from kirocord_acp.catalog import Setting


async def press(call: Call, action: str, values: Sequence[str]) -> Reply | None:
    """Act on a button or a menu. With no reply, the message that has it shows the effect."""
    hub = call.hub
    place = call.place
    person = call.person
    match action.split(":"):
        case [Action.STOP, turn_id]:
            return call.reply(await hub.cancel(place, person, turn_id=turn_id))
        case [Action.PICK, setting]:
            outcome = await hub.switch(place, person, Setting(setting), values[0], is_exact=True)
            return call.reply(outcome)
        case [Action.PAGE, setting, page]:
            listing = await hub.listing(place, Setting(setting))
            if isinstance(listing, outcomes.Listed):
                return replace(choices.listing(listing, int(page)), is_update=True)
            return call.reply(listing)
        case [Action.APPROVE | Action.ANSWER, key, *index]:
            return call.respond(key, tuple(map(int, index or values)))
        case [Action.SKIP, key]:
            return call.respond(key, None)
        case [Action.RETRY, turn_id] if not values and person.may_control:
            if models := list(
                islice(hub.suggestions(place, person, Setting.MODEL, ""), MAX_ENTRIES)
            ):
                return work.retry_menu(turn_id, models)
    return await _as_a_command(call, action, values)


async def _as_a_command(call: Call, action: str, values: Sequence[str]) -> Reply | None:
    name, _, target = action.partition(":")
    if name not in (Action.DIFF, Action.UNDO, Action.REDO, Action.RETRY, Action.KEEP):
        return call.reply(outcomes.Expired())
    options = {"fork" if name == Action.KEEP else "turn": target, "model": "".join(values[:1])}
    return await commands_for(has_buttons=True)[name].run(replace(call, options=options))
