"""The words for the outcomes of a switch."""

import time
from datetime import UTC, datetime
from math import ceil

from kirocord.chat.outcomes import Effect, NotLoaded, NotSwitched, Switched, Unknown
from kirocord.entities import Person
from kirocord.markup import as_many_as_fit, cause, code, count, name
from kirocord.models.pins import TemporarySwitch
from kirocord_acp.catalog import Setting
from kirocord_acp.errors import UnsupportedError

MAX_LISTED = 25

_RESTARTS = "The running turn restarts on it."
_EFFECTS = {
    Effect.RESTARTS: _RESTARTS,
    Effect.NEXT_TURN: "It applies from the next turn.",
    Effect.NEW_THREADS: "It applies to new threads in this channel; existing ones keep theirs.",
}


def time_left(switch: TemporarySwitch) -> str:
    """What is left of a switch that ends by itself."""
    if not switch.until:
        return f"for {count(switch.turns, 'more turn')}"
    minutes = max(ceil((switch.until - time.time()) / 60), 0)
    end = datetime.fromtimestamp(switch.until, UTC)
    return f"for {count(minutes, 'more minute')}, until {end:%H:%M} UTC"


def switched(outcome: Switched, by: Person) -> str:
    """Announces a switch."""
    after = code(outcome.after) if outcome.after else "the agent's default"
    text = f"{outcome.setting} updated to {after}"
    if outcome.before == outcome.after:
        text += " (already in use)"
    elif outcome.before:
        text += f" (was {code(outcome.before)})"
    text += f" by {name(by)}"
    if outcome.temporary:
        text += f", {time_left(outcome.temporary)}"
    text += "."
    if outcome.effect in _EFFECTS:
        text += f" {_EFFECTS[outcome.effect]}"
    if outcome.is_hidden:
        text += " ⚠️ It is hidden from the list, and may be deprecated or internal."
    return text


def unknown(outcome: Unknown, prefix: str) -> str:
    """Says that nothing goes by a name, and what does."""
    offer = outcome.listed.offer
    command = f"{prefix}{outcome.listed.setting}"
    lines = [
        f"{code(outcome.typed, 100)} is not supported — send '{command}' to list available ids."
    ]
    if offer.is_alias(outcome.typed):
        lines.append("It is an alias, but it matches none of this agent's models.")
    elif nearest := offer.nearest(outcome.typed):
        lines.append(f"Did you mean {code(nearest.id)}?")
    ids = as_many_as_fit((code(each.id) for each in offer.visible), len(offer.visible), MAX_LISTED)
    lines.append(f"available: {', '.join(ids)}")
    return "\n".join(lines)


def not_switched(outcome: NotSwitched) -> str:
    """Says that the agent did not take a switch."""
    if isinstance(outcome.error, UnsupportedError):
        text = f"backend does not support {outcome.setting} switching."
    else:
        text = f"could not switch to {code(outcome.wanted)}: {cause(outcome.error)}."
    stays = code(outcome.stays) if outcome.stays else "as it is"
    text += f" The {outcome.setting} stays {stays}."
    if outcome.restarts:
        text += f" {_RESTARTS}"
    return text


def not_loaded(outcome: NotLoaded) -> str:
    """Says that the agent has not given its catalog yet."""
    text = f"catalog not loaded yet: {cause(outcome.cause)}."
    if outcome.default:
        text += f" The default is {code(outcome.default)}."
    return text


def not_configured(setting: Setting, gone: str, prefix: str) -> str:
    """Says that a conversation's agent or project has left the configuration."""
    return (
        f"The {setting} {code(gone)} is no longer configured, so nothing runs here. "
        f"Pick another with {code(f'{prefix}{setting}')}."
    )


def nothing_offered(setting: Setting) -> str:
    """Says that the agent lists nothing for a setting."""
    if setting is Setting.EFFORT:
        return (
            "_(no effort levels reported by agent — this model may not support effort switching)_"
        )
    return f"_(no {setting}s reported by agent — backend may not support {setting} switching)_"


def missing(setting: Setting, wanted: str, instead: str) -> str:
    """Says that a conversation's choice has left the catalog."""
    text = f"The {setting} {code(wanted)} is no longer available"
    if instead:
        text += f", so {code(instead)} is used"
    return f"{text}. The choice is kept in case it comes back."
