"""A catalog as people see it: what is listed, what a name means, and what to suggest."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from kirocord.models import versions
from kirocord.models.globs import matches
from kirocord.models.names import abbreviate, bare, could_be
from kirocord.spelling import closest
from kirocord_acp.catalog import Choice, Choices

MAX_HANDLE_LENGTH = 100

_DESCRIBED = "description:"
_HIDING_MARKS = ("[deprecated]", "[internal]")
_MODEL_NAME = r"(?P<family>[A-Za-z]+)(?: (?P<version>\d[\d.]*))?"
# The two ways in which a description says what its id is: `Opus 5.5 · …`, and `(currently Opus)`.
_IS_ONLY = re.compile(rf"{_MODEL_NAME}(?: \([^)]*\)| with \w+ context)?(?: · .*)?", re.DOTALL)
_IS_CURRENTLY = re.compile(rf"\(currently {_MODEL_NAME}")


@dataclass(frozen=True, eq=False)
class Naming:
    """The operator's aliases and `hide` globs. A reload makes a new one."""

    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)
    hide: Sequence[str] = ()


def handle_of(choice_id: str, suffix: str = "", room: int = MAX_HANDLE_LENGTH) -> str:
    """The id, or a token that always stands for it where the id is too long for a menu."""
    if len(choice_id + suffix) <= room:
        return choice_id + suffix
    return _token(choice_id) + suffix


def _token(choice_id: str) -> str:
    return "#" + hashlib.sha256(choice_id.encode()).hexdigest()[:24]


class Offer:
    """One agent's choices under the operator's naming.

    Where several providers have a model, a name means that of `provider` if it can.
    """

    def __init__(
        self, choices: Choices, naming: Naming, agent: str = "", provider: str = ""
    ) -> None:
        self.choices = choices
        self._naming = naming
        self._agent = agent
        self._provider = provider
        self._by_folded_id = {each.id.casefold(): each for each in choices}
        self.visible = tuple(each for each in choices if not self._should_hide(each))
        self._visible_ids = {each.id for each in self.visible}
        self._by_name = {each.name.casefold(): each for each in reversed(self.visible)}
        self.aliases = {name: self.meaning(entries) for name, entries in naming.aliases.items()}
        self._aliases_by_id: dict[str, list[str]] = {}
        for name, choice in self.aliases.items():
            if choice and name != choice.id.casefold():
                self._aliases_by_id.setdefault(choice.id, []).append(name)

    @staticmethod
    @lru_cache(maxsize=32)
    def of(choices: Choices, naming: Naming, agent: str = "", provider: str = "") -> "Offer":
        """An offer, which is made only once for the same arguments."""
        return Offer(choices, naming, agent, provider)

    # What a name means

    def resolve(self, typed: str) -> Choice | None:
        """An exact id first, then an alias, then a display name, then a family and version."""
        folded = bare(typed).casefold()
        if not folded:
            return None
        if choice := self.by_id(typed):
            return choice
        if folded in self.aliases:
            return self.aliases[folded]
        return self._by_name.get(" ".join(folded.split())) or self._by_version(folded)

    def exactly(self, handle: str) -> Choice | None:
        """The choice that a menu's value stands for."""
        if choice := self.choices.get(handle):
            return choice
        if handle.startswith("#"):
            return next((each for each in self.choices if _token(each.id) == handle), None)
        return None

    def by_id(self, typed: str) -> Choice | None:
        """Find an id in any letter case, or as a label has shortened it."""
        text = bare(typed)
        if found := self.exactly(text) or self._by_folded_id.get(text.casefold()):
            return found
        if 0 < text.count("…") <= 2:
            fitting = [each for each in self.choices if could_be(text, each.id)]
            if len(fitting) == 1:
                return fitting[0]
        return None

    def meaning(self, entries: Sequence[str]) -> Choice | None:
        """What the first of an alias's entries that matches anything comes to."""
        for entry in entries:
            if exact := self._by_folded_id.get(self._without_agent(entry)):
                return exact
            if found := [each for each in self.visible if self._fits_entry(each, entry)]:
                return self._best_of(found)
        return None

    def is_alias(self, typed: str) -> bool:
        """Whether a name is an alias, even one that matches nothing."""
        return bare(typed).casefold() in self.aliases

    def aliases_of(self, choice: Choice) -> Sequence[str]:
        """The aliases that mean a choice."""
        return self._aliases_by_id.get(choice.id, ())

    def short_id(self, choice: Choice, width: int) -> str:
        """An id of at most this width, which `by_id` still finds."""
        if len(choice.id) <= width:
            return choice.id
        return abbreviate(choice.id, [each.id for each in self.choices], width)

    # What an id stands for

    def is_hidden(self, choice: Choice) -> bool:
        """Whether a choice is left out of listings."""
        return choice.id not in self._visible_ids

    def would_hide(self, glob: str) -> bool:
        """Whether a glob of `hide` matches any choice."""
        with_the_glob = Offer(self.choices, Naming(hide=[glob]), self._agent)
        return with_the_glob.visible != Offer(self.choices, Naming(), self._agent).visible

    def is_covered(self, choice: Choice, key: str) -> bool:
        """Whether a key of `restrict` covers a choice: as a glob, or as the name of an alias."""
        entries = self._naming.aliases.get(self._without_agent(key), ())
        if any(self._fits_entry(choice, each) for each in entries):
            return True
        return any(matches(name, [key, *entries], self._agent) for name in self._names_of(choice))

    def stands_for(self, choice: Choice) -> str:
        """The model that an id with no version is, if the catalog says, such as `Opus 5.5`."""
        if versions.has_version(choice.id):
            return ""
        for text in (choice.description, choice.name):
            found = _IS_CURRENTLY.search(text) or _IS_ONLY.fullmatch(text)
            if found and (found["version"] or self._is_another_family(found["family"], choice)):
                return " ".join(filter(None, [found["family"], found["version"]]))
        return ""

    # Suggestions

    def nearest(self, typed: str) -> Choice | None:
        """The choice that a mistyped name most likely means."""
        folded = bare(typed).casefold()[: 2 * MAX_HANDLE_LENGTH]
        found = next(self.search(folded), None)
        if found and versions.has_version(folded):
            return found
        by_term = {term: choice for choice, terms in self._terms for term in terms}
        if close := closest(folded, by_term):
            return by_term[close]
        return found

    def search(self, typed: str) -> Iterator[Choice]:
        """Those with the text in an alias, id or name: whole first, then at the start."""
        wanted = _searchable(bare(typed).replace("\n", " "))
        whole = f"\n{wanted}\n"
        start = f"\n{wanted}"
        found = [(choice, text) for choice, text in self._texts if wanted in text]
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
        return [(choice, _searchable("\n".join(["", *terms, ""]))) for choice, terms in self._terms]

    def _by_version(self, typed: str) -> Choice | None:
        """The model whose id or name ends with a family and a version, such as `sonnet 4.6`."""
        if not (typed[0].isalpha() and versions.has_version(typed)):
            return None
        ending = f"-{versions.spelt_alike(typed)}"
        found = [
            choice
            for choice in self.visible
            for name in (choice.id.replace("/", "-"), choice.name, self.stands_for(choice))
            if f"-{versions.spelt_alike(name)}".endswith(ending)
        ]
        return self._best_of(found) if found else None

    def _best_of(self, choices: Sequence[Choice]) -> Choice:
        """The newest, of the own provider's if it has any."""
        own = [each for each in choices if versions.provider_of(each.id) == self._provider]
        return max(own or choices, key=lambda each: versions.newness(each.id))

    def _without_agent(self, entry: str) -> str:
        return entry.casefold().removesuffix(f"@{self._agent.casefold()}")

    def _fits_entry(self, choice: Choice, entry: str) -> bool:
        plain = self._without_agent(entry)
        if plain.startswith(_DESCRIBED):
            return matches(choice.description, [plain.removeprefix(_DESCRIBED)])
        return matches(choice.id, [entry], self._agent)

    def _is_another_family(self, word: str, choice: Choice) -> bool:
        """Whether a description's one word names a model, and isn't a word such as `Fast`."""
        if choice.id.casefold() == "default":
            return word.casefold() != "default"
        return word.casefold() != choice.id.casefold() and word.casefold() in self._by_folded_id

    def _names_of(self, choice: Choice) -> list[str]:
        """A choice's id, and the ids that would name what it stands for."""
        if not (model := self.stands_for(choice)):
            return [choice.id]
        family = model.split()[0]
        ending = f"-{versions.spelt_alike(model)}"
        listed = (e.id for e in self.choices if versions.spelt_alike(e.id).endswith(ending))
        return [choice.id, family, model.replace(" ", "-"), *listed]

    def _should_hide(self, choice: Choice) -> bool:
        label = f"{choice.name} {choice.description}".casefold()
        if any(mark in label for mark in _HIDING_MARKS):
            return True
        hide = self._naming.hide
        return bool(hide) and any(matches(e, hide, self._agent) for e in self._names_of(choice))


def _searchable(text: str) -> str:
    """A text in which letter case makes no difference, and nor do spaces, dots and hyphens."""
    return text.casefold().replace(" ", "-").replace(".", "-")
