"""Reference values, read through the public API."""

import random

import pytest
from helpers import make_runs
from scipy import stats

import promptreg as pr


@pytest.mark.parametrize(("count", "bound"), [(5, 0.451), (20, 0.139), (70, 0.042), (300, 0.010)])
def test_failure_rate_bound_without_failures_matches_the_closed_form(count, bound):
    # 1 - 0.05 ** (1 / count)
    assert pr.summarize(make_runs({"a": "1" * count})).loc[0, "miss_bound"] == pytest.approx(bound, abs=0.0005)


def test_failure_rate_bound_matches_clopper_pearson():
    expected = stats.binomtest(3, 40, alternative="less").proportion_ci(0.95, "exact").high
    assert pr.summarize(make_runs({"a": "000" + "1" * 37})).loc[0, "miss_bound"] == pytest.approx(expected)


def test_mcnemar_p_value_for_eight_broken_and_no_fixed_cases():
    base = make_runs({f"c{n}": "11111" for n in range(33)})
    cand = make_runs({f"c{n}": "11110" if n < 8 else "11111" for n in range(33)})
    assert pr.decide(base, cand).record.tiers[0].mcnemar_p == pytest.approx(2 / 2**8)  # 0.0078


def test_wilson_lower_bound_of_32_in_33():
    summary = pr.summarize(make_runs({f"c{n}": "11110" if n == 0 else "11111" for n in range(33)}))
    assert summary.loc[0, "pass_k_low"] == pytest.approx(stats.binomtest(32, 33).proportion_ci(0.95, "wilson").low)
    assert round(summary.loc[0, "pass_k_low"], 2) == 0.85


def compute_fisher_p_value(base_passes, base_trials, cand_passes, cand_trials):
    base = make_runs({"a": "1" * base_passes + "0" * (base_trials - base_passes)})
    return pr.diff(base, make_runs({"a": "1" * cand_passes + "0" * (cand_trials - cand_passes)})).loc[0, "p_value"]


def test_fisher_p_value_is_one_sided():
    assert 0 < compute_fisher_p_value(20, 20, 9, 20) < 0.001
    assert compute_fisher_p_value(16, 20, 15, 20) == pytest.approx(0.5)


def test_fisher_matches_scipy_on_unbalanced_tables():
    rng = random.Random(1)
    for _ in range(15):
        n, m = rng.randint(1, 30), rng.randint(1, 30)
        a, b = rng.randint(0, n), rng.randint(0, m)
        expected = stats.fisher_exact([[a, n - a], [b, m - b]], alternative="greater").pvalue
        assert compute_fisher_p_value(a, n, b, m) == pytest.approx(expected, rel=1e-9)


def test_mcnemar_matches_scipy():
    base = make_runs({f"c{n}": "1" if n < 30 else "0" for n in range(42)})
    verdict = pr.decide(base, base.assign(passed=[not passed for passed in base["passed"]]))
    assert verdict.record.tiers[0].mcnemar_p == pytest.approx(stats.binomtest(12, 42).pvalue, rel=1e-9)
