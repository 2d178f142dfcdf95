"""A catalog as people see it: what is listed, what a name means, and what to suggest."""

import difflib
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from kirocord.models.globs import matches
from kirocord.models.versions import newness
from kirocord_acp.catalog import Choice, Choices

MAX_HANDLE_LENGTH = 100

_HIDING_MARKS = ("[deprecated]", "[internal]")
_WRAPPING = " \t\r\n`'\"‘’“”«»"  # noqa: RUF001


@dataclass(frozen=True, eq=False)
class Naming:
    """The operator's aliases and `hide` globs. A reload makes a new one."""

    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)
    hide: Sequence[str] = ()


def bare(typed: str) -> str:
    return typed.strip(_WRAPPING)


def handle_of(choice_id: str) -> str:
    """The id, or a token that always stands for it where the id is too long for a menu."""
    if len(choice_id) <= MAX_HANDLE_LENGTH:
        return choice_id
    return "#" + hashlib.sha256(choice_id.encode()).hexdigest()[:24]


class Offer:
    """Worked out once for each catalog and naming, so that lookups do next to nothing."""

    def __init__(self, choices: Choices, naming: Naming) -> None:
        self.choices = choices
        self.visible = tuple(each for each in choices if not _is_hidden(each, naming))
        self._visible_ids = {each.id for each in self.visible}
        self._by_handle = {handle_of(each.id): each for each in choices}
        self._by_folded_id = {each.id.casefold(): each for each in choices}
        self._by_name = {each.name.casefold(): each for each in reversed(self.visible)}
        self.aliases = {name: self._meaning(entries) for name, entries in naming.aliases.items()}
        self._aliases_by_id: dict[str, list[str]] = {}
        for name, choice in self.aliases.items():
            if choice and name != choice.id.casefold():
                self._aliases_by_id.setdefault(choice.id, []).append(name)

    @staticmethod
    @lru_cache(maxsize=32)
    def of(choices: Choices, naming: Naming) -> "Offer":
        return Offer(choices, naming)

    def exactly(self, handle: str) -> Choice | None:
        return self.choices.get(handle) or self._by_handle.get(handle)

    def resolve(self, typed: str) -> Choice | None:
        """An exact id first, then an alias, then a display name."""
        folded = bare(typed).casefold()
        if choice := self.exactly(bare(typed)) or self._by_folded_id.get(folded):
            return choice
        if folded in self.aliases:
            return self.aliases[folded]
        return self._by_name.get(" ".join(folded.split())) if folded else None

    def is_alias(self, typed: str) -> bool:
        return bare(typed).casefold() in self.aliases

    def is_hidden(self, choice: Choice) -> bool:
        return choice.id not in self._visible_ids

    def aliases_of(self, choice: Choice) -> Sequence[str]:
        return self._aliases_by_id.get(choice.id, ())

    def nearest(self, typed: str) -> Choice | None:
        folded = bare(typed).casefold()[: 2 * MAX_HANDLE_LENGTH]
        by_term = {term: choice for choice, terms in self._terms for term in terms}
        close = difflib.get_close_matches(folded, by_term, n=1)
        return by_term[close[0]] if close else next(self.search(folded), None)

    def search(self, typed: str) -> Iterator[Choice]:
        """Those with the text in an alias, id or name: whole first, then at the start."""
        folded = bare(typed).casefold().replace("\n", " ")
        whole, start = f"\n{folded}\n", f"\n{folded}"
        found = [(choice, text) for choice, text in self._texts if folded in text]
        yield from (choice for choice, text in found if whole in text)
        yield from (choice for choice, text in found if start in text and whole not in text)
        yield from (choice for choice, text in found if start not in text)

    @cached_property
    def _terms(self) -> list[tuple[Choice, list[str]]]:
        return [
            (each, [*self.aliases_of(each), each.id.casefold(), (each.name or each.id).casefold()])
            for each in self.visible
        ]

    @cached_property
    def _texts(self) -> list[tuple[Choice, str]]:
        return [(choice, "\n".join(["", *terms, ""])) for choice, terms in self._terms]

    def _meaning(self, entries: Sequence[str]) -> Choice | None:
        for entry in entries:
            if exact := self._by_folded_id.get(entry.casefold()):
                return exact
            if found := [each for each in self.visible if matches(each.id, [entry])]:
                return max(found, key=lambda each: newness(each.id))
        return None


def _is_hidden(choice: Choice, naming: Naming) -> bool:
    label = f"{choice.name} {choice.description}".casefold()
    return any(mark in label for mark in _HIDING_MARKS) or matches(choice.id, naming.hide)
