"""Seeded checks of the gate's error rates and invariances."""

import random

import numpy as np
import pandas as pd
import pytest
from helpers import make_cases, make_runs

import promptreg as pr


def sample_baseline(rates, seed=0):
    rng = np.random.default_rng(seed)
    return make_runs(
        {f"c{n:03}": "".join(str(int(rng.random() < rate)) for _ in range(5)) for n, rate in enumerate(rates)}
    )


@pytest.mark.parametrize(
    ("rates", "k"), [([0.9] * 3, 5), ([0.5] * 19, 2), ([1] * 25 + [0.7] * 9, 5), ([0.93] * 60, 10)]
)
def test_false_block_rate_is_within_its_bound(rates, k):
    # The bounds are 0.5% and 4%; the thresholds are their 99th percentiles over 1,000 simulated gates.
    table = pr.power(sample_baseline(rates), k=k, fails=1, sag=1, repeats=1000).set_index(["tier", "scenario"])
    assert table.loc[("gate", "unchanged"), "blocked"] <= 0.011
    assert table.loc[("gate", "unchanged"), "caught"] <= 0.055
    assert table.loc[("gate", "all"), "blocked"] > 0.8


def make_seeded_target(rates, arm):
    """Return a target with one rng per case, so that its trials are independent of request order."""
    rng = {case: random.Random(f"{arm}{case}") for case in rates}

    async def target(case):
        return "ok" if rng[case].random() < rates[case] else "wrong"

    return target


@pytest.mark.parametrize("seed", range(6))
def test_verdict_is_independent_of_case_order(seed):
    rng = random.Random(seed)
    suite = make_cases(24, kind=[rng.choice("ab") for _ in range(24)])
    base_rates = {case: rng.choice([1, 1, 0.8]) for case in suite["id"]}
    cand_rates = {case: rate * rng.choice([1] * 6 + [0.9, 0.4]) for case, rate in base_rates.items()}
    first, second = (
        pr.gate(make_seeded_target(base_rates, "old"), make_seeded_target(cand_rates, "new"), order, concurrency=1)
        for order in (suite, suite.sample(frac=1, random_state=seed))
    )
    assert first.reasons == second.reasons
    pd.testing.assert_frame_equal(first.cases, second.cases)


def test_block_tier_decision_is_monotonic_in_candidate_failures():
    rng, order, observed_severities = random.Random(0), ["PASS", "INCONCLUSIVE", "BLOCK"], set()
    for _ in range(12):
        outcomes = [["1"] * 3 for _ in range(3)]
        base = make_runs({case: "".join(rng.choices("1110", k=2)) + "1" for case in "abc"}, tier="block")
        severities = []
        for _ in range(5):
            cand = make_runs(dict(zip("abc", map("".join, outcomes), strict=True)))
            severities.append(order.index(pr.decide(base, cand).decision))
            row, trial = rng.choice(outcomes), rng.randrange(3)
            row[trial] = rng.choice("e0") if row[trial] == "1" else "0"
        assert severities == sorted(severities)
        observed_severities.update(severities)
    assert observed_severities == {0, 1, 2}
