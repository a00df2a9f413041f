"""The comparison with controls, which separates an edit's effect from wording sensitivity.

`docs/decision.md` derives the tests and states their assumptions.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from ..comparison.pairing import ERROR, Measure, Outcomes
from ..core import ControlOutcome
from ..core.table import ObjectArray
from ..stats import BoolArray, FloatArray, IntArray, PassCounts, SequentialTest
from ..stats.exact import compute_binomial_tail, compute_rounded_mean
from .findings import NO_CASES
from .group_tests import Group

MAX_DECREASE = 0.10  # no control relaxes the block of a larger net decrease
_MAX_NEUTRAL_DECREASE = 0.20  # a control with a larger one did not preserve the meaning, and is discarded
EXCESS_ALPHA = 0.05
SENSITIVITY_ALPHA = 0.005
# A version breaks a case if the baseline passes at least this proportion, and the version fails its first trials.
_MIN_BASE_RATE, BREAK_TRIALS = 0.8, 3
# These only allocate the sensitivity test's trials. No value of them can increase its error rate.
_SELECTION_CASES, _SELECTION_TRIALS, _TESTED_CASES = 12, 2, 3
_SENSITIVITY_STAGES, _FUTILITY_P_VALUE = (5, 5, 10, 10, 20), 0.7
MAX_SENSITIVITY_TRIALS = 2 * (_SELECTION_CASES * _SELECTION_TRIALS + _TESTED_CASES * sum(_SENSITIVITY_STAGES))


class ControlSource:
    """Samples trials of the controls. `controls` and `cases` are parallel arrays of indices."""

    control_count: int
    max_trials = BREAK_TRIALS  # per control and case

    def sample_controls(self, controls: IntArray, cases: IntArray, trial: int) -> Outcomes:
        """Sample one trial of each pair. The arrays of the result have one element per pair."""
        raise NotImplementedError

    def sample_sensitivity(self, controls: IntArray, cases: IntArray, trials: range) -> PassCounts:
        """Sample confirmation trials of the baseline, and of each control as the candidate."""
        raise NotImplementedError

    def confirm_sensitivity(self, controls: IntArray, cases: IntArray) -> bool:
        """Test whether any of the controls, each on a distinct case, has a lower pass rate than the baseline."""
        if len(cases) > _TESTED_CASES:  # these trials select the pairs, so the test excludes them
            decreases = self.sample_sensitivity(controls, cases, range(_SELECTION_TRIALS)).decreases
            selected = np.argsort(-decreases, kind="stable")[:_TESTED_CASES]
            controls, cases = controls[selected], cases[selected]
        test = SequentialTest()
        for start, stop in pairwise(accumulate(_SENSITIVITY_STAGES, initial=_SELECTION_TRIALS)):
            null = self.sample_sensitivity(controls, cases, range(start, stop)).compute_null()
            alpha = SENSITIVITY_ALPHA * (stop - _SELECTION_TRIALS) / sum(_SENSITIVITY_STAGES)
            if test.add_stage(null, alpha) or test.p_value > _FUTILITY_P_VALUE:
                break
        return test.is_rejected


class ControlResult(NamedTuple):
    outcome: ControlOutcome
    break_counts: list[int]  # per control; empty if none was sampled
    broken_cases: IntArray  # the cases that some control breaks


@dataclass
class ControlTest:
    """Compares the candidate with the controls. Each trial is sampled once, however often `run` is called."""

    screening: Outcomes
    kinds: ObjectArray
    margin: float
    source: ControlSource

    def __post_init__(self) -> None:
        shape = self.source.control_count, len(self.kinds)
        self._passed = np.full((*shape, BREAK_TRIALS), np.nan)
        self._scores = {measure: np.full(shape, np.nan) for measure in self.screening.scores}  # of the first trial
        self._is_sensitive: bool | None = None

    def run(
        self, cases: IntArray, groups: Sequence[Group], confirmed: IntArray, errors_as_failures: bool
    ) -> ControlResult:
        """Decide whether the regressions in the gated `cases` exceed what the controls show.

        `groups` are those with a significant decrease, and `confirmed` the cases with one.
        """
        base, cand = np.where(self.screening.passed == ERROR, np.nan, self.screening.passed)
        cand = np.maximum(self.screening.passed[1], 0) if errors_as_failures else cand
        base_rates = _compute_row_means(base)
        net_decrease = compute_rounded_mean((base_rates - _compute_row_means(cand))[cases])
        decreases = {g: compute_rounded_mean(g.screening.decreases) for g in groups if g.kind or g.measure}
        if max([net_decrease, *(decrease for g, decrease in decreases.items() if g.measure)]) > MAX_DECREASE:
            return ControlResult(ControlOutcome.LARGE_DECREASE, [], NO_CASES)

        # Until it is sampled, a case that the baseline always fails counts as unchanged, which favours the candidate.
        self._sample_first_trials(cases[(base_rates[cases] > 0) | bool(decreases)])
        self._is_neutral = self._compute_decreases(None, cases)[0] <= _MAX_NEUTRAL_DECREASE
        breakable = np.union1d(cases[base_rates[cases] >= _MIN_BASE_RATE], confirmed)
        trial_count = min(self.source.max_trials, int(np.isfinite(self.screening.passed[1, cases]).sum(axis=1).max()))
        breaks = self._find_control_breaks(breakable, trial_count)

        def exceeds_controls() -> bool:
            return net_decrease > round(self._estimate_worst_decrease(None, cases) + self.margin, 12) or any(
                decrease > round(self._estimate_group_limit(group, cases), 12) for group, decrease in decreases.items()
            )

        outcome = ControlOutcome.WITHIN_CONTROLS
        if (self._passed == ERROR).sum() > 0.1 * np.isfinite(self._passed).sum():
            outcome = ControlOutcome.INCOMPLETE
        elif not breaks.any():
            outcome = ControlOutcome.INSENSITIVE
        elif (
            _compute_excess_p_value(_is_broken(cand[breakable, :trial_count]), breaks[self._is_neutral]) < EXCESS_ALPHA
        ):
            outcome = ControlOutcome.SPECIFIC_REGRESSIONS
        elif exceeds_controls() or (
            net_decrease > self.margin and self._sample_first_trials(cases) and exceeds_controls()
        ):
            outcome = ControlOutcome.NET_DECREASE
        elif not self._confirm_sensitivity(breakable, breaks, base_rates):
            outcome, breaks = ControlOutcome.INSENSITIVE, np.zeros_like(breaks)
        return ControlResult(outcome, breaks[self._is_neutral].sum(axis=1).tolist(), breakable[breaks.any(axis=0)])

    def _sample_trials(self, cases: IntArray, is_needed: BoolArray, trial: int) -> bool:
        """Sample `trial` where the mask of control × case is set, and return whether any was missing."""
        controls, columns = np.nonzero(is_needed & np.isnan(self._passed[:, cases, trial]))
        if len(controls):
            passed, scores = self.source.sample_controls(controls, cases[columns], trial)
            self._passed[controls, cases[columns], trial] = passed
            for measure, values in scores.items() if trial == 0 else ():
                self._scores[measure][controls, cases[columns]] = values
        return bool(len(controls))

    def _sample_first_trials(self, cases: IntArray) -> bool:
        return self._sample_trials(cases, np.ones((self.source.control_count, len(cases)), bool), 0)

    def _find_control_breaks(self, cases: IntArray, trial_count: int) -> BoolArray:
        """Return a mask of control × case. A pair is sampled only until it passes."""
        is_neutral = self._is_neutral[:, None]
        for trial in range(1, trial_count):
            self._sample_trials(cases, _is_broken(self._passed[:, cases, :trial]) & is_neutral, trial)
        return _is_broken(self._passed[:, cases, :trial_count]) & is_neutral

    def _compute_decreases(self, measure: Measure | None, cases: IntArray) -> tuple[FloatArray, float]:
        """Return each control's net decrease on `cases`, and the sampling variance of one."""
        first = self._scores[measure] if measure else np.where(self._passed == ERROR, np.nan, self._passed)[..., 0]
        passed = self.screening.passed[0, cases]
        base = self.screening.scores[measure][0, cases] if measure else np.where(passed == ERROR, np.nan, passed)
        means, trial_counts = _compute_row_means(base), np.isfinite(base).sum(axis=1)
        variances = np.nansum((base - means[:, None]) ** 2, axis=1) / np.maximum(trial_counts - 1, 1)
        return np.nan_to_num(means - first[:, cases]).mean(axis=1), variances.mean() / len(cases)

    def _estimate_group_limit(self, group: Group, cases: IntArray) -> float:
        """Any edit has a worst kind, so use the controls' worst on every kind of at least half its size."""
        kinds = [cases[self.kinds[cases] == kind] for kind in np.unique(self.kinds[cases])] if group.kind else []
        peers = [group.cases, *(members for members in kinds if 2 * len(members) >= len(group.cases))]
        return max(self._estimate_worst_decrease(group.measure, members) for members in peers) + group.margin

    def _estimate_worst_decrease(self, measure: Measure | None, cases: IntArray) -> float:
        """Estimate the largest net decrease of any control, discounting the spread that sampling noise explains."""
        decreases, variance = self._compute_decreases(measure, cases)
        decreases = decreases[self._is_neutral]
        spread = decreases.var(ddof=1) if len(decreases) > 1 else 0
        # Constrained shrinkage (Louis, 1984) scales the estimates to the variance of the true decreases.
        scale = np.sqrt(max(0, 1 - variance / spread)) if spread else 0
        return max(0.0, float(decreases.mean() + scale * (decreases.max() - decreases.mean())))

    def _confirm_sensitivity(self, cases: IntArray, breaks: BoolArray, base_rates: FloatArray) -> bool:
        """Confirm the strongest breaks, each under the control that breaks most cases."""
        if self._is_sensitive is None:
            order = np.lexsort([-breaks.sum(axis=0), -base_rates[cases]])
            columns = order[breaks.any(axis=0)[order]][:_SELECTION_CASES]
            controls = (breaks[:, columns] * breaks.sum(axis=1, keepdims=True)).argmax(axis=0)
            self._is_sensitive = self.source.confirm_sensitivity(controls, cases[columns])
        return self._is_sensitive


def _compute_row_means(values: FloatArray) -> FloatArray:
    """Return the mean of each row's non-NaN values, or NaN."""
    counts = np.isfinite(values).sum(axis=-1)
    return np.nansum(values, axis=-1) / np.where(counts > 0, counts, np.nan)


def _is_broken(passed: FloatArray) -> BoolArray:
    return (passed == 0).any(axis=-1) & ~(passed == 1).any(axis=-1)


def _compute_excess_p_value(cand_breaks: BoolArray, control_breaks: BoolArray) -> float:
    """Test the candidate's share of the cases that exactly one version breaks. Exchangeable versions share equally."""
    is_unique = cand_breaks + control_breaks.sum(axis=0) == 1
    return compute_binomial_tail(
        int((cand_breaks & is_unique).sum()), int(is_unique.sum()), 1 / (len(control_breaks) + 1)
    )
