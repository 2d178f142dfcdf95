"""How each model has done in a project, from the figures of its recent turns."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import median

from kirocord.amounts import Amounts
from kirocord.store.comparisons import StoredComparisons
from kirocord.store.database import Database
from kirocord.store.turns import Turns
from kirocord_acp.catalog import Setting

DAYS = 30
ENOUGH_TURNS = 5

_FRESH_SECONDS = 3600
_QUERY = (
    "SELECT conversation, agent, model, result, fate, seconds, credits, usd, tokens FROM turns "
    "WHERE project = ? AND started_at > ? AND kind IN ('answer', 'once', 'retry') AND model != '' "
    "AND (result IN ('finished', 'failed', 'overtime') OR fate != '') ORDER BY started_at"
)


@dataclass(frozen=True, slots=True)
class Score:
    """One model's turns. The medians are of those that finished."""

    agent: str
    model: str
    turns: int
    failed: int
    taken_back: int
    seconds: float | None
    cost: Amounts
    won: int
    decided: int

    @property
    def is_telling(self) -> bool:
        return self.turns >= ENOUGH_TURNS


class Scores:
    """Works out each model's score. A turn that was stopped says nothing about its model."""

    def __init__(self, database: Database, turns: Turns, comparisons: StoredComparisons) -> None:
        self._database = database
        self._turns = turns
        self._comparisons = comparisons
        self._known: dict[str, tuple[tuple[int, float], list[Score]]] = {}

    async def of(self, project: str) -> list[Score]:
        """A score for each model that ran in a project."""
        since = time.time() - DAYS * 24 * 3600
        rows = defaultdict(list)
        # A fork's first turn. After a fallback, its model is not the one that was named.
        entered: dict[str, tuple[str, str]] = {}
        for fork, agent, model, *figures in await self._database.read(_QUERY, project, since):
            rows[agent, model].append(figures)
            entered.setdefault(fork, (agent, model))
        outcomes: Mapping[tuple[str, str], list[bool]] = defaultdict(list)
        for comparison in await self._comparisons.decided(project, since):
            for each in comparison.candidates:
                agent = each.pins[Setting.AGENT].value if Setting.AGENT in each.pins else ""
                if each.conversation:
                    ran = entered.get(each.conversation, (agent, each.pins[Setting.MODEL].value))
                    outcomes[ran].append(each.conversation == comparison.winner)
        scores = []
        for key, turns in rows.items():
            finished = [figures for result, _, *figures in turns if result == "finished"]
            failed = sum(result in ("failed", "overtime") for result, *_ in turns)
            taken_back = sum(bool(fate) for _, fate, *_ in turns)
            seconds, *spent = (_median(each[n] for each in finished) for n in range(4))
            wins = sum(outcomes[key]), len(outcomes[key])
            scores.append(
                Score(*key, len(turns), failed, taken_back, seconds, Amounts(*spent), *wins)
            )
        return scores

    async def costs_in(self, project: str) -> list[Score]:
        """The same, read again only after a turn. Of these, only the costs are up to date."""
        version = self._turns.version, time.time() // _FRESH_SECONDS
        if project not in self._known or self._known[project][0] != version:
            self._known[project] = version, await self.of(project)
        return self._known[project][1]


def _median(values: Iterable[float | None]) -> float | None:
    reported = [each for each in values if each is not None]
    return median(reported) if reported else None
