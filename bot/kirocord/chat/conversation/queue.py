"""The messages that wait for a turn, and which of them share the next."""

from collections.abc import Iterator
from itertools import takewhile

from kirocord.entities import Intent, Message

MAX_QUEUED = 50

_SHARING_A_TURN = (Intent.ANSWER, Intent.RETRY, Intent.ESCALATION)


class Queue:
    """A conversation's waiting messages. Those in `to_repeat` had a turn that was stopped."""

    def __init__(self) -> None:
        self.waiting: list[Message] = []
        self.to_repeat: list[Message] = []

    def __iter__(self) -> Iterator[Message]:
        return iter([*self.to_repeat, *self.waiting])

    def __bool__(self) -> bool:
        return bool(self.to_repeat or self.waiting)

    @property
    def is_full(self) -> bool:
        return len(self.waiting) >= MAX_QUEUED

    def find(self, message_id: str) -> Message | None:
        """The message with this id, if it waits."""
        return next((each for each in self if each.id == message_id), None)

    def take_next(self) -> list[Message]:
        """Take out the messages of the next turn."""
        first = next(iter(self))
        intent = first.turn_options.intent
        shared = takewhile(lambda each: each.turn_options.intent is intent, self)
        batch = list(shared) if intent in _SHARING_A_TURN else [first]
        self.waiting = list(self)[len(batch) :]
        self.to_repeat = []
        return batch
