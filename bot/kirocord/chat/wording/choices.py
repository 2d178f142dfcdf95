"""Listeds, and the outcomes of a switch."""

from collections.abc import Iterable

from kirocord.chat.outcomes import Effect, Listed, NotSwitched, Switched, Unknown
from kirocord.chat.ports import MAX_ENTRIES, MAX_LABEL, Button, Entry, Menu, Reply
from kirocord.chat.wording.actions import Action
from kirocord.entities import Person
from kirocord.markup import cause, clip, code, name
from kirocord.models.offer import Offer, handle_of
from kirocord.models.pins import Source
from kirocord_acp.catalog import SESSION_SETTINGS, Choice, Setting
from kirocord_acp.errors import UnsupportedError

_MAX_LINES = 25
_MAX_LIST_CHARACTERS = 1300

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
    pin, offer = shown.pin, shown.offer
    scope = ", for new threads" if shown.is_for_channel else ""
    current = code(pin.value) if pin.value else "not reported"
    lines = [f"{shown.setting}: {current} ({_SOURCES[pin.source]}{scope})"]
    if shown.missing:
        how = "available" if shown.setting in SESSION_SETTINGS else "configured"
        lines.append(f"{code(shown.missing)} is no longer {how}.")
    rows = (
        " · ".join(
            [f"{'▸' if each.id == pin.value else '•'} {code(each.id)}", *details(each, offer)]
        )
        for each in offer.visible
    )
    text = "\n".join([*lines, "available:", *_as_many_as_fit(rows, len(offer.visible))])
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
    return Reply(text, buttons=arrows if last else (), menu=menu if entries else None)


def switched(outcome: Switched, by: Person) -> str:
    after = code(outcome.after) if outcome.after else "the agent's default"
    before = f" (was {code(outcome.before)})" if outcome.before else ""
    if outcome.before == outcome.after:
        before = " (already in use)"
    sentences = [f"{outcome.setting} updated to {after}{before} by {name(by)}."]
    sentences.append(_EFFECTS[outcome.effect])
    if outcome.is_hidden:
        sentences.append("⚠️ It is hidden from the list, and may be deprecated or internal.")
    return " ".join(filter(None, sentences))


def unknown(outcome: Unknown, prefix: str) -> str:
    setting, offer = outcome.listed.setting, outcome.listed.offer
    typed = code(outcome.typed, 100)
    lines = [f"{typed} is not supported — send '{prefix}{setting}' to list available ids."]
    if offer.is_alias(outcome.typed):
        lines.append("It is an alias, but it matches none of this agent's models.")
    elif nearest := offer.nearest(outcome.typed):
        lines.append(f"Did you mean {code(nearest.id)}?")
    ids = _as_many_as_fit((code(each.id) for each in offer.visible), len(offer.visible))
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


def _as_many_as_fit(rows: Iterable[str], total: int) -> list[str]:
    kept: list[str] = []
    room = _MAX_LIST_CHARACTERS
    for row in rows:
        room -= len(row) + 2
        if room < 0 or len(kept) == _MAX_LINES:
            break
        kept.append(row)
    return kept if len(kept) == total else [*kept, f"… and {total - len(kept)} more"]
