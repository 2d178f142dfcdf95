"""Listings, and the outcomes of a switch."""

import time
from datetime import UTC, datetime
from math import ceil

from kirocord.chat.actions import Action
from kirocord.chat.outcomes import Effect, Listed, NotSwitched, Switched, Unknown
from kirocord.chat.ports import MAX_ENTRIES, MAX_LABEL, Button, Entry, Menu, Reply
from kirocord.entities import Person
from kirocord.markup import as_many_as_fit, cause, clip, code, cost, count, name, plain
from kirocord.models.offer import Offer, handle_of
from kirocord.models.pins import Source, TemporarySwitch
from kirocord.models.versions import family, newness
from kirocord_acp.catalog import SESSION_SETTINGS, Choice, Setting
from kirocord_acp.errors import UnsupportedError

_MAX_LINES = 25

_SOURCES = {
    Source.CONVERSATION: "chosen here",
    Source.MEMBER: "chosen here",
    Source.CHANNEL: "chosen for this channel",
    Source.CHANNEL_DEFAULTS: "this channel's configured default",
    Source.PROJECT: "the project's default",
    Source.DEFAULT: "the configured default",
    Source.AGENT: "the agent's default",
}
_RESTARTS = "The running turn restarts on it."
_EFFECTS = {
    Effect.NOW: "",
    Effect.RESTARTS: _RESTARTS,
    Effect.NEXT_TURN: "It applies from the next turn.",
    Effect.NEW_THREADS: "It applies to new threads in this channel; existing ones keep theirs.",
}


def details(choice: Choice, offer: Offer) -> list[str]:
    rate = [] if choice.rate is None else [f"{choice.rate:g}× credits"]
    return [*(clip(alias, 30) for alias in offer.aliases_of(choice)[:3]), *rate]


def entry(choice: Choice, offer: Offer, suffix: str = "") -> Entry:
    """Plain text. A long id loses its start, which its neighbours share, and not its price."""
    rest = suffix + "".join(f" · {each}" for each in details(choice, offer))[: MAX_LABEL // 2]
    room = MAX_LABEL - len(rest)
    label = (choice.id if len(choice.id) <= room else f"…{choice.id[1 - room :]}") + rest
    return Entry(label, handle_of(choice.id, suffix), clip(choice.description, MAX_LABEL))


def listing(shown: Listed, page: int = 0) -> Reply:
    pin = shown.pin
    offer = shown.offer
    scope = ", for new threads" if shown.is_for_channel else ""
    current = code(pin.value) if pin.value else "not reported"
    why = term(shown.temporary_switch) if shown.temporary_switch else _SOURCES[pin.source] + scope
    lines = [f"{shown.setting}: **{current}** ({why})"]
    if shown.missing:
        how = "available" if shown.setting in SESSION_SETTINGS else "configured"
        lines.append(f"{code(shown.missing)} is no longer {how}.")
    text = "\n".join([*lines, "available:", *_rows(shown)])
    if shown.other_agents:
        text += (
            f"\nother agents, as {code('model@agent')}: {', '.join(map(code, shown.other_agents))}"
        )
    last = max(len(offer.visible) - 1, 0) // MAX_ENTRIES
    page = min(max(page, 0), last)
    where = f" (page {page + 1} of {last + 1})" if last else ""
    entries = tuple(
        entry(each, offer) for each in offer.visible[page * MAX_ENTRIES :][:MAX_ENTRIES]
    )
    menu = Menu(Action.PICK.on(shown.setting), f"Switch the {shown.setting}{where}", entries)
    arrows = tuple(
        Button(label, Action.PAGE.on(shown.setting, target), is_enabled=0 <= target <= last)
        for label, target in (("‹ Previous", page - 1), ("Next ›", page + 1))
    )
    legend = ("× is the rate at which a model uses credits",) * any(e.rate for e in offer.visible)
    return Reply(
        text, small_print=legend, buttons=arrows if last else (), menu=menu if entries else None
    )


def term(temporary_switch: TemporarySwitch) -> str:
    """What is left of a switch that ends by itself."""
    if not temporary_switch.until:
        return f"for {count(temporary_switch.turns, 'more turn')}"
    minutes = max(ceil((temporary_switch.until - time.time()) / 60), 0)
    end = datetime.fromtimestamp(temporary_switch.until, UTC)
    return f"for {count(minutes, 'more minute')}, until {end:%H:%M} UTC"


def switched(outcome: Switched, by: Person) -> str:
    after = code(outcome.after) if outcome.after else "the agent's default"
    before = f" (was {code(outcome.before)})" if outcome.before else ""
    if outcome.before == outcome.after:
        before = " (already in use)"
    until = f", {term(outcome.temporary_switch)}" if outcome.temporary_switch else ""
    sentences = [f"{outcome.setting} updated to {after}{before} by {name(by)}{until}."]
    sentences.append(_EFFECTS[outcome.effect])
    if outcome.is_hidden:
        sentences.append("⚠️ It is hidden from the list, and may be deprecated or internal.")
    return " ".join(filter(None, sentences))


def unknown(outcome: Unknown, prefix: str) -> str:
    setting = outcome.listed.setting
    offer = outcome.listed.offer
    typed = code(outcome.typed, 100)
    lines = [f"{typed} is not supported — send '{prefix}{setting}' to list available ids."]
    if offer.is_alias(outcome.typed):
        lines.append("It is an alias, but it matches none of this agent's models.")
    elif nearest := offer.nearest(outcome.typed):
        lines.append(f"Did you mean {code(nearest.id)}?")
    ids = as_many_as_fit((code(each.id) for each in offer.visible), len(offer.visible), _MAX_LINES)
    return "\n".join([*lines, f"available: {', '.join(ids)}"])


def not_switched(outcome: NotSwitched) -> str:
    if isinstance(outcome.error, UnsupportedError):
        problem = f"backend does not support {outcome.setting} switching."
    else:
        problem = f"could not switch to {code(outcome.wanted)}: {cause(outcome.error)}."
    stays = code(outcome.stays) if outcome.stays else "as it is"
    restarts = f" {_RESTARTS}" if outcome.restarts else ""
    return f"{problem} The {outcome.setting} stays {stays}.{restarts}"


def not_configured(setting: Setting, gone: str, prefix: str) -> str:
    """For a conversation whose agent or project has left the configuration."""
    return (
        f"The {setting} {code(gone)} is no longer configured, so nothing runs here. "
        f"Pick another with {code(f'{prefix}{setting}')}."
    )


def nothing_offered(setting: Setting) -> str:
    noun = "effort levels" if setting is Setting.EFFORT else f"{setting}s"
    owner = "this model" if setting is Setting.EFFORT else "backend"
    return f"_(no {noun} reported by agent — {owner} may not support {setting} switching)_"


def missing(setting: Setting, wanted: str, instead: str) -> str:
    meanwhile = f", so {code(instead)} is used" if instead else ""
    return (
        f"The {setting} {code(wanted)} is no longer available{meanwhile}. "
        "The choice is kept in case it comes back."
    )


def _rows(shown: Listed) -> list[str]:
    """Each family of models together, its newest first. Those with no kin come first."""
    visible = shown.offer.visible
    families: dict[str, list[Choice]] = {}
    for each in visible:
        families.setdefault(family(each.id) if shown.setting is Setting.MODEL else "", []).append(
            each
        )
    groups = [[kin[0] for kin in families.values() if len(kin) == 1]]
    for label, kin in families.items():
        if len(kin) > 1:
            groups.append(sorted(kin, key=lambda e: newness(e.id), reverse=True) if label else kin)
    rows = (
        "\n" * bool(number and not index) + _row(each, shown)
        for number, group in enumerate(filter(None, groups))
        for index, each in enumerate(group)
    )
    return as_many_as_fit(rows, len(visible), _MAX_LINES)


def _row(choice: Choice, shown: Listed) -> str:
    usual = shown.usual.get(choice.id)
    spent = cost(usual.credits, None if usual.credits else usual.usd) if usual else ""
    facts = [
        "" if choice.rate is None else f"{choice.rate:g}×",
        *(plain(alias, 30) for alias in shown.offer.aliases_of(choice)[:3]),
        spent and f"{spent} a turn",
    ]
    row = f"{code(choice.id)} {' · '.join(filter(None, facts))}".rstrip()
    return f"✅ **{row}**" if choice.id == shown.pin.value else row
