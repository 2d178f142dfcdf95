"""Reads the figures by which a project's models are scored."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from math import inf
from typing import Any

from kirocord.amounts import Amounts, median
from kirocord.models.evidence import Entrant, Evidence, ModelKey, TurnFigures
from kirocord.store.database import Database
from kirocord.store.turns import ASKED_KINDS, Turns

DAYS = 30

_ENOUGH_TURNS = 5
_FRESH_SECONDS = 3600
# A turn that was stopped says nothing about its model, unless it was then taken back.
_SCORED = (
    f"kind IN {ASKED_KINDS} AND model != '' "
    "AND (result IN ('finished', 'failed', 'overtime') OR fate != '')"
)
_HAS_CHANGES = (
    "iif(may_have_changed AND json_valid(footprint), json_extract(footprint, '$.count') > 0, 0)"
)
_TURNS = (
    "SELECT agent, model, real_model, conversation, result = 'finished', "
    f"result IN ('failed', 'overtime'), {_HAS_CHANGES}, fate != '', "
    "iif(failed_before, '', check_outcome), seconds, credits, usd, tokens FROM turns "
    f"WHERE project = ? AND started_at > ? AND started_at <= ? AND {_SCORED} ORDER BY started_at"
)
_IS_KEPT = (
    "SELECT 1 FROM turns AS keep WHERE keep.transport = comparisons.transport "
    "AND keep.conversation = comparisons.conversation AND keep.fork = turns.conversation "
    "AND keep.fate = ''"
)
_TURNS_OF_FORKS = (
    "SELECT comparisons.id, turns.conversation, agent, model, real_model, "
    f"{_HAS_CHANGES} AND fate = '', check_outcome, EXISTS ({_IS_KEPT}) "
    "FROM comparisons CROSS JOIN json_each(iif(json_valid(body), body, '{}'), '$.entrants') "
    "CROSS JOIN turns ON turns.transport = comparisons.transport "
    "AND turns.conversation = json_extract(value, '$.conversation') "
    "WHERE comparisons.project = ? AND comparisons.started_at > ? AND comparisons.started_at <= ? "
    f"AND kind IN {ASKED_KINDS} AND model != '' ORDER BY comparisons.id, turns.conversation, number"
)


class Scores:
    """Reads a project's turns and comparisons. What is older than `DAYS` is read only once."""

    def __init__(self, database: Database, turns: Turns) -> None:
        self._database = database
        self._turns = turns
        # By project: up to which time the older evidence has been read, and that evidence.
        self._older: dict[str, tuple[float, Evidence]] = {}
        self._usual_costs: dict[str, tuple[object, Mapping[ModelKey, Amounts]]] = {}

    async def recent(self, project: str) -> tuple[list[TurnFigures], list[list[Entrant]]]:
        """The turns and the comparisons of the last `DAYS` days."""
        return await self._between(project, _start_of_the_window(), inf)

    async def older(self, project: str) -> Evidence:
        """All that the time before those days says."""
        read_until, known = self._older.get(project, (-inf, Evidence()))
        until = _start_of_the_window()
        evidence = known + Evidence.of(*await self._between(project, read_until, until))
        self._older[project] = until, evidence
        return evidence

    async def usual_costs(self, project: str) -> Mapping[ModelKey, Amounts]:
        """By agent and id, the median cost of the models that have run often enough to know it."""
        version = self._turns.version, time.time() // _FRESH_SECONDS
        known_version, costs = self._usual_costs.get(project, (None, {}))
        if known_version != version:
            turns = await self._turns_between(project, _start_of_the_window(), inf)
            costs = _median_costs(turns)
            self._usual_costs[project] = version, costs
        return costs

    async def _between(
        self, project: str, start: float, end: float
    ) -> tuple[list[TurnFigures], list[list[Entrant]]]:
        turns = await self._turns_between(project, start, end)
        rows = await self._database.read(_TURNS_OF_FORKS, project, start, end)
        comparisons = []
        for _id, of_a_comparison in groupby(rows, key=lambda row: row[0]):
            forks = groupby(of_a_comparison, key=lambda row: row[1])
            comparisons.append([_entrant(list(its_turns)) for _fork, its_turns in forks])
        return turns, comparisons

    async def _turns_between(self, project: str, start: float, end: float) -> list[TurnFigures]:
        rows = await self._database.read(_TURNS, project, start, end)
        return list(map(TurnFigures._make, rows))


def _start_of_the_window() -> float:
    return time.time() - DAYS * 24 * 3600


def _entrant(oldest_first: Sequence[Sequence[Any]]) -> Entrant:
    """A fork as its turns show it. After a fallback, its model is not the one that was named."""
    _id, fork, agent, model, real_model, *_, is_kept = oldest_first[0]
    outcomes = [
        outcome for *_, has_standing_changes, outcome, _ in oldest_first if has_standing_changes
    ]
    key = ModelKey(agent, real_model or model)
    return Entrant(key, fork, outcomes[-1] if outcomes else "", bool(is_kept))


def _median_costs(turns: Iterable[TurnFigures]) -> dict[ModelKey, Amounts]:
    costs = defaultdict(list)
    for turn in turns:
        if turn.has_finished:
            costs[ModelKey(turn.agent, turn.model)].append(turn.spent)
    return {key: median(each) for key, each in costs.items() if len(each) >= _ENOUGH_TURNS}
