"""What a project's history says about its models, and whether that is enough to name one.

Both verdicts use the sign test with a uniform Beta mixture (Robbins, 1970). By Ville's inequality,
two equal models ever reach its threshold at most 2.5% of the time, however often people look.
"""

import math
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, permutations
from typing import Literal, NamedTuple

from kirocord.amounts import Amounts, Unit

PASSED = "passed"

# One over 2.5%, so that the two verdicts together are wrong at most 5% of the time.
_THRESHOLD = 40
# With fewer wins than this no pair reaches the threshold, so it needs no share of it.
_LEAST_WINS = 9


class ModelKey(NamedTuple):
    """A model, by its agent's key and its name."""

    agent: str
    name: str


class TurnFigures(NamedTuple):
    """What counts of one turn."""

    agent: str
    model: str
    real_model: str
    conversation: str
    has_finished: bool
    has_failed: bool
    has_changes: bool
    is_taken_back: bool
    # Empty if no check ran, or if the files failed before the turn too.
    check_outcome: str
    seconds: float
    credits: float | None
    usd: float | None
    tokens: float | None

    @property
    def key(self) -> ModelKey:
        """The model that really answered."""
        return ModelKey(self.agent, self.real_model or self.model)

    @property
    def spent(self) -> Amounts:
        return Amounts(self.credits, self.usd, self.tokens)


class Entrant(NamedTuple):
    """One model's part in a comparison."""

    key: ModelKey
    conversation: str
    check_outcome: str
    is_kept: bool


class Record(NamedTuple):
    """How often one model has beaten another, and lost to it. Ties count for neither."""

    leader: ModelKey
    other: ModelKey
    wins: int
    losses: int

    @property
    def log_evidence(self) -> float:
        """The logarithm of 2^(w+l) · w! · l! / (w+l+1)!"""
        count = self.wins + self.losses
        factorials = math.lgamma(self.wins + 1) + math.lgamma(self.losses + 1)
        return count * math.log(2) + factorials - math.lgamma(count + 2)


class Verdict(NamedTuple):
    """A claim that the data supports."""

    claim: Literal["better", "cheaper"]
    record: Record


@dataclass(frozen=True)
class Evidence:
    """The part of a project's history that verdicts rest on."""

    # By winner and loser, the comparisons won.
    wins: Counter[tuple[ModelKey, ModelKey]] = field(default_factory=Counter)
    # What each finished turn cost, oldest first. Tokens are left out, as their prices differ.
    costs: Mapping[tuple[Unit, ModelKey], Sequence[float]] = field(default_factory=dict)
    # The id by which each model was last picked.
    ids: Mapping[ModelKey, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls, turns: Iterable[TurnFigures], comparisons: Iterable[Sequence[Entrant]]
    ) -> "Evidence":
        """The evidence in some turns and comparisons."""
        costs = defaultdict(list)
        ids: dict[ModelKey, str] = {}
        for turn in turns:
            key = turn.key
            # What `default` stands for may change.
            if turn.model != "default" or key not in ids:
                ids[key] = turn.model
            if turn.has_finished and turn.credits is not None:
                costs[Unit.CREDITS, key].append(turn.credits)
            if turn.has_finished and turn.usd is not None:
                costs[Unit.USD, key].append(turn.usd)
        wins = Counter(pair for each in comparisons for pair in _winners_and_losers(each))
        return cls(wins, dict(costs), ids)

    def __add__(self, later: "Evidence") -> "Evidence":
        costs = dict(self.costs)
        for key, more in later.costs.items():
            costs[key] = [*costs.get(key, ()), *more]
        return Evidence(self.wins + later.wins, costs, {**self.ids, **later.ids})

    def records(self) -> list[Record]:
        """The record of each two models that have met, those with the most meetings first."""
        pairs = sorted({tuple(sorted(pair)) for pair in self.wins})
        found = (_record(one, two, self.wins[one, two], self.wins[two, one]) for one, two in pairs)
        return sorted(found, key=lambda each: each.wins + each.losses, reverse=True)

    def verdict(
        self, is_on_offer: Callable[[ModelKey], bool] = lambda _key: True
    ) -> Verdict | None:
        """The model that is better than another, or failing that cheaper, if the data shows one."""
        if record := _best_of(_significant(self.records()), is_on_offer):
            return Verdict("better", record)
        if record := _best_of(self._cheaper(), is_on_offer):
            return Verdict("cheaper", record)
        return None

    def _cheaper(self) -> list[Record]:
        """Set each model's nth turn against each other's nth, in one unit."""
        records = {}
        for (unit, one), (other_unit, two) in combinations(self.costs, 2):
            if unit is other_unit:
                first = self.costs[unit, one]
                second = self.costs[unit, two]
                wins = sum(map(operator.lt, first, second))
                losses = sum(map(operator.gt, first, second))
                records[_record(one, two, wins, losses)] = unit
        cheaper = []
        for record in _significant(list(records)):
            unit = records[record]
            # A model that is cheaper on most tasks can still be dearer in all.
            if _mean(self.costs[unit, record.leader]) < _mean(self.costs[unit, record.other]):
                cheaper.append(record)
        return cheaper


def _winners_and_losers(entrants: Sequence[Entrant]) -> set[tuple[ModelKey, ModelKey]]:
    """A model wins by being kept, or while none is, by passing the check that another failed."""
    is_decided = any(each.is_kept for each in entrants)
    pairs = set()
    for one, other in permutations(entrants, 2):
        has_passed_alone = one.check_outcome == PASSED and other.check_outcome not in ("", PASSED)
        has_won = one.is_kept if is_decided else has_passed_alone
        if has_won and one.key != other.key:
            pairs.add((one.key, other.key))
    return pairs


def _record(one: ModelKey, two: ModelKey, wins: int, losses: int) -> Record:
    if wins >= losses:
        return Record(one, two, wins, losses)
    return Record(two, one, losses, wins)


def _significant(records: Sequence[Record]) -> list[Record]:
    """The records that chance doesn't explain, given how many pairs are tested."""
    tested = [each for each in records if each.wins + each.losses >= _LEAST_WINS]
    return [each for each in tested if each.log_evidence >= math.log(_THRESHOLD * len(tested))]


def _best_of(records: Sequence[Record], is_on_offer: Callable[[ModelKey], bool]) -> Record | None:
    """The strongest record of a model that no other has beaten."""
    current = [each for each in records if is_on_offer(each.leader)]
    beaten = {each.other for each in current}
    unbeaten = (each for each in current if each.leader not in beaten)
    return max(unbeaten, key=lambda each: each.log_evidence, default=None)


def _mean(values: Collection[float]) -> float:
    return sum(values) / len(values)
