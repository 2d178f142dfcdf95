"""The options that several features' commands take."""

from collections.abc import Iterable, Iterator

from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.command import Call, Form, Option
from kirocord.chat.ports import MAX_LABEL, Entry
from kirocord.markup import clip
from kirocord.models.offer import Offer, handle_of
from kirocord_acp.catalog import Choice, Setting

PROMPT = Option("prompt", "What to ask the agent", is_required=True)
FILE = Option("file", "A file or a picture to go with it", Form.FILE)


def setting_option(chooser: Chooser, setting: Setting, form: Form = Form.REST) -> Option:
    """An option that names one of a setting's choices, with autocomplete."""

    async def suggest(call: Call, typed: str) -> Iterable[Entry]:
        return suggestions(chooser, call, setting, typed)

    return Option(setting.value, f"The {setting} to use", form, suggest=suggest, is_control=True)


def suggestions(chooser: Chooser, call: Call, setting: Setting, typed: str) -> Iterator[Entry]:
    """What the caller may pick that fits a text, best first."""
    for choice, offer, suffix in chooser.suggestions(call.place, call.person, setting, typed):
        yield entry(choice, offer, suffix)


def entry(choice: Choice, offer: Offer, suffix: str = "") -> Entry:
    """A choice as a line of a menu. A long id is shortened, and never loses its price."""
    details = [clip(alias, 30) for alias in offer.aliases_of(choice)[:3]]
    if model := offer.stands_for(choice):
        details.insert(0, clip(model, 20))
    if choice.rate is not None:
        details.append(f"{choice.rate:g}× credits")
    ending = suffix + "".join(f" · {each}" for each in details)[: MAX_LABEL // 2]
    name = offer.short_id(choice, MAX_LABEL - len(ending))
    return Entry(name + ending, handle_of(choice.id, suffix), clip(choice.description, MAX_LABEL))
