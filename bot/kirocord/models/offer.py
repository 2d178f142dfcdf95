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

_DESCRIBED = "description:"
_HIDING_MARKS = ("[deprecated]", "[internal]")
_WRAPPING = " \t\r\n`'\"‘’“”«»"  # noqa: RUF001


@dataclass(frozen=True, eq=False)
class Naming:
    """The operator's aliases and `hide` globs. A reload makes a new one."""

    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)
    hide: Sequence[str] = ()


def bare(typed: str) -> str:
    """A typed name without the quotes and spaces around it."""
    return typed.strip(_WRAPPING)


def name_in(typed: str) -> str:
    """The name that leads a suggestion's label: Discord's apps may send that for its value."""
    return typed.partition(" · ")[0]


def handle_of(choice_id: str, suffix: str = "") -> str:
    """The id, or a token that always stands for it where the id is too long for a menu."""
    return (
        choice_id if len(choice_id + suffix) <= MAX_HANDLE_LENGTH else _token(choice_id)
    ) + suffix


def _token(choice_id: str) -> str:
    return "#" + hashlib.sha256(choice_id.encode()).hexdigest()[:24]


class Offer:
    """One agent's choices under the operator's naming. Lookups do next to nothing."""

    def __init__(self, choices: Choices, naming: Naming, agent: str = "") -> None:
        self.choices = choices
        self._agent = agent
        self.visible = tuple(each for each in choices if not _is_hidden(each, naming, agent))
        self._visible_ids = {each.id for each in self.visible}
        self._by_folded_id = {each.id.casefold(): each for each in choices}
        self._by_name = {each.name.casefold(): each for each in reversed(self.visible)}
        self.aliases = {name: self.meaning(entries) for name, entries in naming.aliases.items()}
        self._aliases_by_id: dict[str, list[str]] = {}
        for name, choice in self.aliases.items():
            if choice and name != choice.id.casefold():
                self._aliases_by_id.setdefault(choice.id, []).append(name)

    @staticmethod
    @lru_cache(maxsize=32)
    def of(choices: Choices, naming: Naming, agent: str = "") -> "Offer":
        return Offer(choices, naming, agent)

    def exactly(self, handle: str) -> Choice | None:
        """The choice that a menu's value stands for."""
        tokens = (each for each in self.choices if _token(each.id) == handle)
        return self.choices.get(handle) or (next(tokens, None) if handle.startswith("#") else None)

    def by_id(self, typed: str) -> Choice | None:
        """Find an id in any letter case, or by its end if a label had to drop its start."""
        text = bare(typed)
        ends = (
            [each for each in self.choices if each.id.endswith(text[1:])] if text[:1] == "…" else []
        )
        found = self.exactly(text) or self._by_folded_id.get(text.casefold())
        return found or (ends[0] if len(ends) == 1 else None)

    def resolve(self, typed: str) -> Choice | None:
        """An exact id first, then an alias, then a display name."""
        folded = bare(typed).casefold()
        if choice := self.by_id(typed):
            return choice
        if folded in self.aliases:
            return self.aliases[folded]
        if folded:
            return self._by_name.get(" ".join(folded.split()))
        return None

    def is_alias(self, typed: str) -> bool:
        """Whether a name is an alias, even one that matches nothing."""
        return bare(typed).casefold() in self.aliases

    def is_hidden(self, choice: Choice) -> bool:
        """Whether a choice is left out of listings."""
        return choice.id not in self._visible_ids

    def aliases_of(self, choice: Choice) -> Sequence[str]:
        """The aliases that mean a choice."""
        return self._aliases_by_id.get(choice.id, ())

    def nearest(self, typed: str) -> Choice | None:
        """The choice that a mistyped name most likely means."""
        folded = bare(typed).casefold()[: 2 * MAX_HANDLE_LENGTH]
        by_term = {term: choice for choice, terms in self._terms for term in terms}
        close = difflib.get_close_matches(folded, by_term, n=1)
        if close:
            return by_term[close[0]]
        return next(self.search(folded), None)

    def search(self, typed: str) -> Iterator[Choice]:
        """Those with the text in an alias, id or name: whole first, then at the start."""
        folded = bare(typed).casefold().replace("\n", " ")
        whole = f"\n{folded}\n"
        start = f"\n{folded}"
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

    def meaning(self, entries: Sequence[str]) -> Choice | None:
        """What the first of an alias's entries that matches anything comes to."""
        for entry in entries:
            plain = entry.casefold().removesuffix(f"@{self._agent.casefold()}")
            if exact := self._by_folded_id.get(plain):
                return exact
            if plain.startswith(_DESCRIBED):
                glob = plain.removeprefix(_DESCRIBED)
                found = [each for each in self.visible if matches(each.description, [glob])]
            else:
                found = [each for each in self.visible if matches(each.id, [entry], self._agent)]
            if found:
                return max(found, key=lambda each: newness(each.id))
        return None


def _is_hidden(choice: Choice, naming: Naming, agent: str) -> bool:
    label = f"{choice.name} {choice.description}".casefold()
    return any(mark in label for mark in _HIDING_MARKS) or matches(choice.id, naming.hide, agent)
