"""Comparisons: which forks belong together, how far they have come, and which was kept."""

import json
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from typing import Annotated

from pydantic import Field, TypeAdapter

from kirocord.entities import BY_ALIAS, Message, Person, Place
from kirocord.masking import Secrets
from kirocord.models.pins import Pins
from kirocord.store.database import Database, Statement
from kirocord.store.events import seen
from kirocord.store.receipts import dropping_receipts
from kirocord.store.serialization import ON_FIRST_USE, parse_or_default
from kirocord.store.state import Location


class Stage(StrEnum):
    """How far a comparison has come. A start carries on with any but `READY` and `CLOSED`."""

    OPENING = auto()
    RUNNING = auto()
    READY = auto()
    # A fork has been kept, and the others are being stopped.
    DECIDED = auto()
    CLOSED = auto()


@dataclass(frozen=True)
class Candidate:
    """One of its models: with its fork's conversation, or with why it has none."""

    label: str
    pins: Pins
    conversation: str = ""
    problem: str = ""


@dataclass(frozen=True)
class Comparison:
    """One prompt on several models. `request` is kept only until each fork has its copy."""

    __pydantic_config__ = BY_ALIAS

    id: str
    place: Place
    project: str
    started_at: float
    candidates: Annotated[tuple[Candidate, ...], Field(alias="entrants")]
    location: Location
    is_in_a_repository: bool
    request: Message | None = None
    stage: Stage = Stage.OPENING
    # The fork whose keep still stands, which is read from the turns, and who last kept one.
    winner: str = ""
    kept_by: str = ""
    # The checkpoint that all its forks start from.
    snapshot: str = ""
    # Who is still to be told that it is ready.
    asker: Person | None = None

    @property
    def key(self) -> str:
        """The key of its summary."""
        return f"comparison-{self.id}"

    @property
    def forks(self) -> list[Place]:
        return [
            self.place.within(each.conversation) for each in self.candidates if each.conversation
        ]

    def with_candidate(self, number: int, candidate: Candidate) -> "Comparison":
        """The same, with news of one model."""
        candidates = (*self.candidates[:number], candidate, *self.candidates[number + 1 :])
        return replace(self, candidates=candidates)


_COMPARISON: TypeAdapter[Comparison | None] = TypeAdapter(Comparison | None, config=ON_FIRST_USE)
_KEPT_FORKS = (
    "SELECT json_group_array(fork) FROM turns WHERE turns.transport = comparisons.transport "
    "AND turns.conversation = comparisons.conversation AND fork != '' AND fate = ''"
)


class StoredComparisons:
    """The table of comparisons. Each is read and written whole."""

    def __init__(self, database: Database, secrets: Secrets) -> None:
        self._database = database
        self._secrets = secrets

    def saving(self, comparison: Comparison) -> Statement:
        """The statement that stores one as it is now."""
        request = comparison.request and comparison.request.masked(self._secrets.mask)
        body = _COMPARISON.dump_json(replace(comparison, request=request)).decode()
        row = (
            comparison.id,
            *comparison.place.row,
            comparison.project,
            comparison.stage,
            comparison.started_at,
            body,
        )
        return "REPLACE INTO comparisons VALUES (?, ?, ?, ?, ?, ?, ?)", row

    async def write(self, comparison: Comparison) -> None:
        """Store what is about to be done. Its command counts as seen, so it can't run twice."""
        request = []
        if comparison.request:
            request.append(
                seen(comparison.place.transport, comparison.request.id, comparison.request.sent_at)
            )
        await self._database.write(self.saving(comparison), *request)

    async def record(self, comparison: Comparison) -> None:
        """Store what has become of one."""
        done_with = [dropping_receipts(comparison.key)] if comparison.stage is Stage.CLOSED else []
        await self._database.write_or_retry(self.saving(comparison), *done_with)

    async def get(self, comparison_id: str) -> Comparison | None:
        """The one with this id, unless it is damaged."""
        return next(iter(await self._select("id = ?", comparison_id)), None)

    async def last_in(self, place: Place) -> Comparison | None:
        """A thread's latest."""
        condition = "transport = ? AND conversation = ? ORDER BY started_at DESC LIMIT 1"
        return next(iter(await self._select(condition, *place.row)), None)

    async def unfinished(self, transport: str) -> list[Comparison]:
        """Those that the last run was still working on."""
        stages = "('opening', 'running', 'decided')"
        return await self._select(f"transport = ? AND phase IN {stages}", transport)

    async def still_open(self, transport: str, started_before: float) -> list[Comparison]:
        """The older ones whose summary still follows their forks."""
        condition = "transport = ? AND phase = 'ready' AND started_at < ?"
        return await self._select(condition, transport, started_before)

    async def _select(self, condition: str, *values: object) -> list[Comparison]:
        query = f"SELECT phase, body, ({_KEPT_FORKS}) FROM comparisons WHERE {condition}"
        found = []
        for phase, body, kept in await self._database.read(query, *values):
            if comparison := parse_or_default(_COMPARISON, body, None):
                forks = (each.conversation for each in comparison.forks)
                winner = next((each for each in forks if each in json.loads(kept)), "")
                # A restore closes them by the column alone.
                found.append(replace(comparison, stage=Stage(phase), winner=winner))
        return found
