"""What buttons and menus do: the same as commands, in the place where they are pressed."""

from collections.abc import Sequence
from dataclasses import replace

from kirocord.chat import outcomes
from kirocord.chat.commands.command import Call
from kirocord.chat.ports import Reply
from kirocord.chat.wording import choices
from kirocord.chat.wording.actions import Action
from kirocord_acp.catalog import Setting


async def press(call: Call, action: str, values: Sequence[str]) -> Reply | None:
    """Act on a button or a menu. With no reply, the message that has it shows the effect."""
    hub, place, person = call.hub, call.place, call.person
    match action.split(":"):
        case [Action.STOP, turn_id]:
            return call.reply(await hub.cancel(place, person, turn_id=turn_id))
        case [Action.PICK, setting]:
            outcome = await hub.switch(place, person, Setting(setting), values[0], is_exact=True)
            return call.reply(outcome)
        case [Action.PAGE, setting, page]:
            listing = hub.listing(place, Setting(setting))
            if isinstance(listing, outcomes.Listed):
                return replace(choices.listing(listing, int(page)), is_update=True)
            return call.reply(listing)
        case [Action.APPROVE | Action.ANSWER, key, *index]:
            return call.respond(key, tuple(map(int, index or values)))
        case [Action.SKIP, key]:
            return call.respond(key, None)
    return call.reply(outcomes.Expired())
