"""The approvals and questions that wait for a person."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from kirocord.chat.outcomes import Expired, Undecided
from kirocord.entities import Person, Place
from kirocord_acp.events import Answer

# To an approval, a plain yes or no will do too.
Response: TypeAlias = Answer | bool


@dataclass(frozen=True)
class Request:
    """Something that waits. `take` acts on a response, or says why it doesn't count."""

    place: Place
    is_question: bool
    take: Callable[[Person, Response], Undecided | None]
    taken: asyncio.Event = field(default_factory=asyncio.Event)


class PendingRequests:
    """Holds requests by key, in memory: after a restart, no agent waits for a response."""

    def __init__(self, on_change: Callable[[Place], None]) -> None:
        self._on_change = on_change
        self._open: dict[str, Request] = {}

    async def wait(self, key: str, request: Request, seconds: float) -> bool:
        """Wait until a response is taken. Return false if none came in time."""
        self._open[key] = request
        self._on_change(request.place)
        try:
            async with asyncio.timeout(seconds):
                return await request.taken.wait()
        except TimeoutError:
            return request.taken.is_set()
        finally:
            self._open.pop(key, None)
            self._on_change(request.place)

    def respond(self, key: str, person: Person, response: Response) -> Undecided | None:
        """Respond to a request. The first response that counts wins."""
        if not (request := self._open.get(key)):
            return Expired()
        if refusal := request.take(person, response):
            return refusal
        self._open.pop(key).taken.set()
        return None

    def reject_all(self, place: Place, person: Person) -> None:
        """Reject a conversation's approvals, and skip its questions."""
        for key, request in self.waiting_in(place).items():
            self.respond(key, person, None if request.is_question else False)

    def waiting_in(self, place: Place) -> dict[str, Request]:
        """The requests of a conversation or of a channel, oldest first."""
        return {key: each for key, each in self._open.items() if place.holds(each.place)}

    def oldest(self, place: Place, *, is_question: bool) -> str:
        """The key of the request that a command means. In a channel, one thread must be asking."""
        fitting = {
            k: e.place for k, e in self.waiting_in(place).items() if e.is_question == is_question
        }
        return next(iter(fitting)) if len(set(fitting.values())) == 1 else ""
