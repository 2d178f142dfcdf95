import random
from collections import Counter

import pytest

from kirocord.amounts import Unit
from kirocord.models.evidence import Entrant, Evidence, ModelKey

ONE, TWO, THREE = (ModelKey("", each) for each in ("one", "two", "three"))


def with_record(wins, losses):
    return Evidence(Counter({(ONE, TWO): wins, (TWO, ONE): losses}))


def with_costs(one, two, units=(Unit.CREDITS, Unit.CREDITS)):
    return Evidence(costs={(units[0], ONE): one, (units[1], TWO): two})


@pytest.mark.parametrize(("wins", "losses"), [(9, 0), (12, 1), (15, 2)])
def test_these_records_are_just_enough(wins, losses):
    assert with_record(wins, losses).verdict() == ("better", (ONE, TWO, wins, losses))
    assert not with_record(wins - 1, losses).verdict()


def test_equal_models_seldom_get_a_winner_although_people_always_look():
    chance, runs, false_winners = random.Random(0), 600, 0
    for _ in range(runs):
        evidence = Evidence(costs={(Unit.USD, ONE): [], (Unit.USD, TWO): []})
        for _ in range(150):
            evidence.wins[chance.choice([(ONE, TWO), (TWO, ONE)])] += 1
            for costs in evidence.costs.values():
                costs.append(chance.lognormvariate(0, 1))
            if evidence.verdict():
                false_winners += 1
                break
    assert 0 < false_winners <= 0.05 * runs


def test_more_pairs_need_more_evidence_and_a_beaten_model_is_not_named():
    close = Counter({(TWO, THREE): 5, (THREE, TWO): 5})
    assert not (with_record(9, 0) + Evidence(close)).verdict()
    chain = with_record(12, 0) + Evidence(Counter({(TWO, THREE): 30}))
    assert chain.verdict().record.leader == ONE
    assert chain.verdict(lambda key: key != ONE).record.leader == TWO


def test_a_keep_decides_and_else_the_check_does():
    def wins(*entrants):
        return Evidence.of([], [[Entrant(key, "", *rest) for key, *rest in entrants]]).wins

    assert wins((ONE, "passed", False), (TWO, "failed", True)) == {(TWO, ONE): 1}
    assert wins((ONE, "passed", False), (TWO, "timed_out", False)) == {(ONE, TWO): 1}
    for tie in ("passed", ""):
        assert not wins((ONE, "passed", False), (TWO, tie, False))


def test_cheaper_needs_one_unit_and_a_lower_mean_and_comes_second():
    assert with_costs([1] * 9, [10] * 20).verdict() == ("cheaper", (ONE, TWO, 9, 0))
    assert not with_costs([1] * 20, [10] * 20, (Unit.CREDITS, Unit.USD)).verdict()
    assert not with_costs([1] * 19 + [500], [10] * 20).verdict()
    assert (with_costs([1] * 20, [10] * 20) + with_record(0, 9)).verdict().record.leader == TWO
