"""The size (false-positive rate) of the sequential test, by exact enumeration of the null distribution."""

from collections import defaultdict
from itertools import accumulate, product
from math import comb, sqrt

import pytest

from promptreg import stats
from promptreg.stats.exact import compute_fisher_null


def run_sequential_test(tables, alphas, *, use_shortcut=False):
    """Return the rejection flag after each round, and the final p-value. The only function that calls internals.

    Each of `tables` is (base_passes, base_trials, cand_passes, cand_trials). `alphas` are cumulative.
    """
    test = stats.SequentialTest()
    rejections = [
        test.add_stage(compute_fisher_null(*table), alpha, stats.compute_fisher_p_value(*table) if use_shortcut else 0)
        for table, alpha in zip(tables, alphas, strict=False)
    ]
    return rejections, test.p_value


# Trials per arm in each round, and the alpha-spending schedules, from docs/decision.md.
ROUND_SIZES = (2, 3, 5, 5, 5, 10, 10, 20, 40)
CASE_SCHEDULE = [sqrt(trial_count / 100) for trial_count in accumulate(ROUND_SIZES)]
OVERALL_SCHEDULE = [trial_count / 20 for trial_count in accumulate(ROUND_SIZES[:5])]


def enumerate_tables(trial_count):
    """Yield each table in which half of all trials pass, with its hypergeometric probability."""
    for cand_passes in range(trial_count + 1):
        probability = comb(trial_count, cand_passes) ** 2 / comb(2 * trial_count, trial_count)
        yield (trial_count - cand_passes, trial_count, cand_passes, trial_count), probability


def compute_size(alphas):
    """Return the null probability that any round rejects, given that half of each round's trials pass.

    The statistic is the candidate's total pass count, so unrejected paths with equal totals are merged.
    """
    size, paths, probabilities = 0.0, {0: []}, {0: 1.0}
    for trial_count in ROUND_SIZES[: len(alphas)]:
        next_paths, next_probabilities = {}, defaultdict(float)
        for total, (table, probability) in product(paths, enumerate_tables(trial_count)):
            path = [*paths[total], table]
            rejections, _ = run_sequential_test(path, alphas)
            if rejections[-1]:
                size += probabilities[total] * probability
            else:
                next_paths[total + table[2]] = path
                next_probabilities[total + table[2]] += probabilities[total] * probability
        paths, probabilities = next_paths, next_probabilities
    assert size + sum(probabilities.values()) == pytest.approx(1)
    return size


@pytest.mark.parametrize(
    ("alpha", "schedule", "expected_size"),
    [
        # The reference values were computed independently, in rational arithmetic.
        pytest.param(0.035, CASE_SCHEDULE, 0.029089812362820253, id="case-warns"),
        pytest.param(0.0025, CASE_SCHEDULE, 0.00208920288942727, id="case-blocks"),
        pytest.param(0.0125, OVERALL_SCHEDULE, 0.005106789923494383, id="overall"),
    ],
)
def test_size_is_at_most_alpha_and_equals_the_reference(alpha, schedule, expected_size):
    size = compute_size([alpha * proportion for proportion in schedule])
    assert size <= alpha
    assert size == pytest.approx(expected_size, rel=1e-9)


@pytest.mark.parametrize("alpha", [0.035, 0.0025])
def test_single_round_p_value_shortcut_never_changes_a_result(alpha):
    alphas = [alpha * proportion for proportion in CASE_SCHEDULE]
    rounds = [
        [(base_passes, count, cand_passes, count) for base_passes, cand_passes in product(range(count + 1), repeat=2)]
        for count in ROUND_SIZES[:3]
    ]
    # Every outcome of the first three rounds. A fourth round without failures adds alpha but no evidence.
    final_rejections = set()
    for path in product(*rounds, [(5, 5, 5, 5)]):
        expected = run_sequential_test(path, alphas)
        assert run_sequential_test(path, alphas, use_shortcut=True) == expected, path
        final_rejections.add(expected[0][-1])
    assert final_rejections == {False, True}
