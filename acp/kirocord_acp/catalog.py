"""What a session lets people choose, in one shape for every agent."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import TypeAlias


class Setting(StrEnum):
    """In the order to apply them: a mode can bring a model, and a model its effort levels."""

    MODE = "mode"
    MODEL = "model"
    EFFORT = "effort"


@dataclass(frozen=True, slots=True)
class Choice:
    """A model, a mode or an effort level."""

    id: str
    name: str = ""
    description: str = ""
    rate: float | None = None


class Choices:
    """An ordered list without duplicates.

    Equal lists are one object, so sessions share the memory, and identity is a cheap cache key.
    """

    def __init__(self, choices: Iterable[Choice]) -> None:
        self._by_id: dict[str, Choice] = {}
        for choice in choices:
            self._by_id.setdefault(choice.id, choice)

    @staticmethod
    @lru_cache(maxsize=32)
    def of(*choices: Choice) -> "Choices":
        return Choices(choices)

    def get(self, choice_id: str) -> Choice | None:
        return self._by_id.get(choice_id)

    def __iter__(self) -> Iterator[Choice]:
        return iter(self._by_id.values())

    def __len__(self) -> int:
        return len(self._by_id)


NO_CHOICES = Choices.of()


@dataclass(frozen=True, slots=True)
class Selection:
    """One setting's choices. An empty id means that it isn't known."""

    choices: Choices = NO_CHOICES
    current: str = ""
    default: str = ""


Catalog: TypeAlias = Mapping[Setting, Selection]
