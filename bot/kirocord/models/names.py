"""Reads names as people type them, and shortens ids for people to read."""

import re
from collections.abc import Collection, Iterator

from kirocord.models.globs import matches

_WRAPPING = " \t\r\n`'\"‘’“”«»"  # noqa: RUF001
# A phone may turn either quote into any of its kin.
_QUOTED = r"""["“”„«][^"“”«»]+["“”»]|['‘’][^'‘’]+['‘’]|`[^`]+`"""  # noqa: RUF001
_WORD = re.compile(rf"\s*((?:{_QUOTED})(?=\s|$)|\S*)")
_LISTED = re.compile(rf"(?:{_QUOTED})(?=[\s,]|$)|(?:\[[^\]\s]*(?:,\s*[^\]\s]*)*\]|[^\s,])*")
_COMMA = re.compile(r",\s*")


def bare(typed: str) -> str:
    """A typed name without the quotes and spaces around it."""
    return typed.strip(_WRAPPING)


def name_in(typed: str) -> str:
    """The name that leads a suggestion's label: Discord's apps may send that for its value."""
    return typed.partition(" · ")[0]


def take_name(text: str) -> tuple[str, str]:
    """A text's first word, or its first words in quotes, and then the rest."""
    found = _WORD.match(text)
    assert found
    return found[1], text[found.end() :].lstrip()


def take_names(text: str) -> tuple[list[str], str]:
    """The names that begin a text with commas between them, and then the rest.

    A name may be quoted, and a comma inside brackets is part of its name.
    """
    text = text.lstrip()
    names = []
    while True:
        found = _LISTED.match(text)
        assert found
        if found[0]:
            names.append(found[0])
        text = text[found.end() :]
        if not (comma := _COMMA.match(text)):
            return names, text.strip()
        text = text[comma.end() :]


def abbreviate(name: str, among: Collection[str], width: int) -> str:
    """Shorten a name to a width, if possible so that it could be none of the others."""
    if len(name) <= width:
        return name
    forms = list(_short_forms(name, width))
    for form in forms:
        if not any(could_be(form, other) for other in among if other != name):
            return form
    return forms[0]


def could_be(short: str, name: str) -> bool:
    """Whether a name fits an abbreviation."""
    return matches(name, [short.replace("…", "*")])


def _short_forms(name: str, width: int) -> Iterator[str]:
    """The ways to cut a name, the most readable first."""
    _provider, slash, model = name.rpartition("/")
    if slash and len(model) < width:
        yield f"…{model}"
    elif slash:
        yield f"…{model[: width - 2]}…"
    yield f"{name[: width - 1]}…"
    yield f"…{name[1 - width :]}"
    for start in range(width // 4, width - 1):
        yield f"{name[:start]}…{name[start + 1 - width :]}"
