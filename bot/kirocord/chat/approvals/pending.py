"""The approvals and questions that wait for a person."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar, Generic, Protocol, TypeAlias, TypeVar

from kirocord.chat.approvals.wording import Audience
from kirocord.chat.outcomes import Expired, Undecided
from kirocord.chat.ports import Reply
from kirocord.entities import Person, Place
from kirocord_acp.events import Answer

_T = TypeVar("_T")

_REMEMBERED_GRANTS = 1000


class Grant(Enum):
    """A response that reaches further than its own request."""

    EDITS = auto()


# To an approval, a plain yes or no will do too.
Response: TypeAlias = Answer | bool | Grant


class RequestDisplay(Protocol):
    """Where a turn's requests are shown. `Transcript` says what each method does."""

    @property
    def audience(self) -> Audience: ...
    def new_key(self) -> str: ...
    def say(self, reply: Reply) -> None: ...
    def drop_tool(self, tool_id: str) -> None: ...
    def show_if_it_fails(self, tool_id: str) -> None: ...


@dataclass(frozen=True)
class RequestScope:
    """Where a turn's requests can be answered, and for how long."""

    place: Place
    timeout_seconds: float
    # What "Allow edits this turn" is given for: the turn's id, or its comparison's.
    grant_id: str
    # In a comparison, the thread that began it. People can respond from there too.
    parent: Place | None = None


@dataclass(frozen=True)
class Decision(Generic[_T]):
    """A response that counts, and who gave it."""

    value: _T
    by: Person


class PendingRequest(ABC, Generic[_T]):
    """Something that the agent waits on. Its future ends with the first response that counts."""

    is_question: ClassVar[bool]
    # "Allow edits this turn" settles it.
    is_a_plain_edit = False

    def __init__(self, key: str, scope: RequestScope) -> None:
        self.key = key
        self.scope = scope
        self.future: asyncio.Future[Decision[_T]] = asyncio.Future()

    @property
    def decision(self) -> Decision[_T] | None:
        if self.future.done():
            return self.future.result()
        return None

    @abstractmethod
    def decide(self, person: Person, response: Response) -> Decision[_T] | Undecided:
        """Make a decision of a response, or say why it doesn't count."""


class PendingRequests:
    """All waiting requests, oldest first. They are in memory, as no agent outlives a restart."""

    def __init__(self, on_change: Callable[[Place], None]) -> None:
        self._on_change = on_change
        self._waiting: dict[str, PendingRequest[Any]] = {}
        self._grants: dict[str, Person] = {}

    async def wait(self, request: PendingRequest[Any]) -> None:
        """Take responses to a request, until it has a decision or its time is up."""
        self._waiting[request.key] = request
        self._on_change(request.scope.place)
        try:
            await asyncio.wait([request.future], timeout=request.scope.timeout_seconds)
        finally:
            self._waiting.pop(request.key, None)
            self._on_change(request.scope.place)

    def respond(self, key: str, person: Person, response: Response) -> Undecided | None:
        """Respond to a request, or say why that doesn't count."""
        if not (request := self._waiting.get(key)):
            return Expired()
        decision = request.decide(person, response)
        if not isinstance(decision, Decision):
            return decision
        del self._waiting[key]
        request.future.set_result(decision)
        if response is Grant.EDITS:
            self._grant(request.scope.grant_id, person)
        return None

    def granter_for(self, scope: RequestScope) -> Person | None:
        """Who has allowed a turn's edits, if anybody has."""
        return self._grants.get(scope.grant_id)

    def reject_all(self, place: Place, person: Person) -> None:
        """Reject a conversation's approvals, and skip its questions."""
        for request in self.waiting_in(place):
            refusal = None if request.is_question else False
            self.respond(request.key, person, refusal)

    def waiting_in(self, place: Place) -> list[PendingRequest[Any]]:
        """The requests of a conversation or of a channel."""
        return [each for each in self._waiting.values() if place.holds(each.scope.place)]

    def oldest(self, place: Place, *, is_question: bool) -> str:
        """The key of the request that a command means: the oldest here, or in a comparison's forks.

        In a channel, there is one only if just one thread is asking.
        """
        fitting = [
            request
            for request in self._waiting.values()
            if request.is_question == is_question
            and (place.holds(request.scope.place) or place == request.scope.parent)
        ]
        threads = {each.scope.place for each in fitting}
        if not fitting or (len(threads) > 1 and not place.conversation):
            return ""
        return fitting[0].key

    def _grant(self, grant_id: str, person: Person) -> None:
        self._grants[grant_id] = person
        if len(self._grants) > _REMEMBERED_GRANTS:
            del self._grants[next(iter(self._grants))]
        for key, request in list(self._waiting.items()):
            if request.is_a_plain_edit and request.scope.grant_id == grant_id:
                self.respond(key, person, True)
