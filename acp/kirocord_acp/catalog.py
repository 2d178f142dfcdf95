"""What a session lets people choose, in one shape for every agent."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache


class Setting(StrEnum):
    """Something that people choose for a conversation."""

    PROJECT = "project"
    AGENT = "agent"
    MODE = "mode"
    MODEL = "model"
    EFFORT = "effort"


# Those that a session can change, in order: a mode can bring a model, and a model its efforts.
SESSION_SETTINGS = (Setting.MODE, Setting.MODEL, Setting.EFFORT)


@dataclass(frozen=True)
class Choice:
    """One thing that a setting can be set to."""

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
        """The choice with this id, if there is one."""
        return self._by_id.get(choice_id)

    def __iter__(self) -> Iterator[Choice]:
        return iter(self._by_id.values())

    def __len__(self) -> int:
        return len(self._by_id)


NO_CHOICES = Choices.of()


@dataclass(frozen=True)
class Catalog:
    """A session's choices, what it is set to, and what it started with. An empty id is unknown."""

    choices: Mapping[Setting, Choices] = field(
        default_factory=lambda: dict.fromkeys(Setting, NO_CHOICES)
    )
    current: Mapping[Setting, str] = field(default_factory=lambda: dict.fromkeys(Setting, ""))
    default: Mapping[Setting, str] = field(default_factory=lambda: dict.fromkeys(Setting, ""))
    commands: Choices = NO_CHOICES
