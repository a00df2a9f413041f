"""Tests for a decrease in the pass rate of individual cases."""

from collections import Counter
from functools import lru_cache
from operator import add

import numpy as np

from ..core import Decision
from ..stats import BoolArray, FloatArray, IntArray, PassCounts, SequentialTest, compute_fisher_p_value
from ..stats.exact import compute_count_tail, compute_fisher_null
from .source import CONFIRMATION_STAGES, RESCREENING_STAGES, StageCounts
lazy from ..stats import control_fdr

# The family-wise error rate (for recorded runs, the false discovery rate), by the decision for one confirmed case.
CONFIRMATION_ALPHAS = {Decision.WARN: 0.035, Decision.BLOCK: 0.0025}
RECORDED_ALPHAS = {Decision.WARN: 0.05, Decision.BLOCK: 0.005}
_FLAGGING_ALPHA = 0.1
_REGRESSION_THRESHOLDS = (0.005, 0.03, 0.2)  # at k=5: a decrease of 5, of 4 or more, and of 3 or more passes

# The Bayes factor only allocates trials and alpha. No value of these constants can increase the error rates.
_MIN_ODDS_TO_CONTINUE, _MIN_ODDS_AFTER_RESCREENING = 1.3, (1.5, 3)
_MAX_SCREENING_ODDS = 100  # screening trials may be stale or correlated
_RATES = np.array([0.999, 0.99, 0.97, 0.93, 0.87, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.02])
_RATE_PRIOR = np.array([0.50, 0.10, 0.05, 0.04, 0.035, 0.03, 0.03, 0.025, 0.025, 0.025, 0.025, 0.025, 0.03, 0.06])
_EFFECT_SIZES = np.array([0.2, 0.45, 0.75, 0.99])  # relative decreases in pass rate


@lru_cache(maxsize=65536)
def _compute_odds(base_passes: int, base_trials: int, cand_passes: int, cand_trials: int) -> float:
    """Return the Bayes factor of a regression against equal pass rates."""

    def compute_log_likelihood(rate: FloatArray, passes: int, trials: int) -> FloatArray:
        return passes * np.log(rate) + (trials - passes) * np.log1p(-rate)

    base = np.log(_RATE_PRIOR) + compute_log_likelihood(_RATES, base_passes, base_trials)
    equal = base + compute_log_likelihood(_RATES, cand_passes, cand_trials)
    regressed = base + compute_log_likelihood(np.outer(1 - _EFFECT_SIZES, _RATES), cand_passes, cand_trials)
    regressed -= np.log(len(_EFFECT_SIZES))
    return float(np.exp(min(50, np.logaddexp.reduce(regressed, axis=None) - np.logaddexp.reduce(equal))))


def _compute_case_odds(counts: PassCounts) -> FloatArray:
    return np.array([_compute_odds(*table) for table in counts.iter_tables()])


def flag_cases(cases: IntArray, screening: PassCounts) -> IntArray:
    """Return those of `cases` whose screening trials suggest a regression."""
    cases = cases[screening.decreases[cases] > 0]
    counts = screening[cases]
    is_extreme = (counts.base_passes == counts.base_trials) | (counts.cand_passes == 0)
    return cases[is_extreme | (counts.compute_case_p_values() < _FLAGGING_ALPHA)]


def rescreen_cases(
    cases: IntArray, counts: PassCounts, rescreening: StageCounts, errors_as_failures: bool
) -> tuple[IntArray, PassCounts]:
    """Return the cases that remain flagged after more screening trials, with their pooled counts."""
    for stage in range(len(RESCREENING_STAGES)):
        if not len(cases):
            break
        is_uncertain = _compute_case_odds(counts) < _MAX_SCREENING_ODDS
        counts[is_uncertain] += rescreening.get_passes(stage, cases[is_uncertain], errors_as_failures)
        is_flagged = _compute_case_odds(counts) >= _MIN_ODDS_AFTER_RESCREENING[stage]
        cases, counts = cases[is_flagged], counts[is_flagged]
    return cases, counts


def confirm_cases(
    cases: IntArray, screening: PassCounts, alpha: float, confirmation: StageCounts, errors_as_failures: bool
) -> tuple[IntArray, IntArray]:
    """Return the confirmed cases, and the cases whose confirmation trials were mostly errors.

    `alpha` is divided using only `screening`, so that the allocation is independent of the confirmation trials.
    """
    if not len(cases):
        return cases, cases
    weights = np.minimum(_compute_case_odds(screening), _MAX_SCREENING_ODDS)
    alphas = (alpha * weights / weights.sum()).tolist()
    tests = active = list(map(_CaseTest, cases.tolist(), screening.iter_tables(), alphas, strict=True))
    for stage in range(len(CONFIRMATION_STAGES)):
        if not active:
            break
        tables = confirmation.get_passes(stage, np.array([t.case for t in active]), errors_as_failures).iter_tables()
        active = [test for test, table in zip(active, tables, strict=True) if test.add_stage(table, stage)]
    is_confirmed = np.array([test.test.is_rejected for test in tests], bool)
    return cases[is_confirmed], cases[np.array([test.lacks_scores for test in tests], bool) & ~is_confirmed]


class _CaseTest:
    """The sequential test of one case. It uses plain integers, because simulations create many."""

    def __init__(self, case: int, screening: tuple[int, int, int, int], alpha: float) -> None:
        self.case, self.test, self.lacks_scores = case, SequentialTest(), False
        self._alpha, self._screening, self._confirmation = alpha, screening, [0, 0, 0, 0]
        self._odds_discount = min(1, _MAX_SCREENING_ODDS / _compute_odds(*screening))

    def add_stage(self, table: tuple[int, int, int, int], stage: int) -> bool:
        """Add one stage's Fisher table, and return whether testing continues."""
        self._confirmation = list(map(add, self._confirmation, table, strict=True))
        _, base_trials, _, cand_trials = self._confirmation
        scored_count, requested_count = min(base_trials, cand_trials), sum(CONFIRMATION_STAGES[: stage + 1])
        self.lacks_scores = scored_count * 2 < requested_count
        alpha = self._alpha * (requested_count / sum(CONFIRMATION_STAGES)) ** 0.5
        if self.test.add_stage(compute_fisher_null(*table), alpha, compute_fisher_p_value(*table)):
            return False
        odds = _compute_odds(*map(add, self._screening, self._confirmation, strict=True)) * self._odds_discount
        return odds >= _MIN_ODDS_TO_CONTINUE and (scored_count > 0 or stage == 0)


def check_recorded_cases(counts: PassCounts, alpha: float) -> BoolArray:
    """Return which cases Benjamini-Hochberg rejects.

    A case with the same outcome in every trial of both arms is not counted as a test.
    """
    is_tested, is_rejected = counts.has_variation, np.zeros(len(counts), bool)
    is_rejected[is_tested] = control_fdr(counts[is_tested].compute_case_p_values(), alpha)
    return is_rejected


def compute_regression_count_p_value(counts: PassCounts, excluded_count: int = 0) -> tuple[float, BoolArray]:
    """Test the number of regressions, less `excluded_count`, against exchanging the arms' trials within each case.

    A regression is a case whose Fisher p-value is at most a threshold. Returns the smallest p-value over the
    thresholds, with Bonferroni's correction, and the regressions at that threshold.
    """
    p_values, results = counts.compute_case_p_values(), []
    tables = Counter(counts[counts.has_variation].iter_tables())
    for threshold in _REGRESSION_THRESHOLDS:
        event_counts: Counter[float] = Counter()
        for table, size in tables.items():
            tail = compute_fisher_null(*table).probabilities.cumsum()
            event_counts[float(tail[tail <= threshold].max(initial=0))] += size
        del event_counts[0]
        is_regression = p_values <= threshold
        results.append((compute_count_tail(int(is_regression.sum()) - excluded_count, event_counts), is_regression))
    p_value, is_regression = min(results, key=lambda result: result[0])
    return min(1.0, p_value * len(_REGRESSION_THRESHOLDS)), is_regression
