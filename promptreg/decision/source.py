"""The interface through which the tests request more trials, and their accumulated counts."""

from collections.abc import Callable, Iterable
from itertools import accumulate, pairwise
from typing import Protocol

import numpy as np

from ..comparison.pairing import ERROR, Measure, Outcomes
from ..stats import FloatArray, IntArray, PassCounts
from ..stats.exact import Counts
lazy from ..stats import ScoreCounts

CONFIRMATION_STAGES = (2, 3, 5, 5, 5, 10, 10, 20, 40)  # trials per arm in each stage of every sequential test
RESCREENING_STAGES = (5, 10)


class TrialSource(Protocol):
    """Samples more trials of both arms: from the targets in `gate`, and from known pass rates in `power`."""

    @property
    def supports_multi_choice(self) -> bool:
        """Whether multi-choice requests make additional screening trials cheap."""

    def sample_screening(self, cases: IntArray, trials: range) -> Outcomes:
        """Sample additional screening trials, indexed from the end of the initial screening."""

    def sample_confirmation(self, cases: IntArray, trials: range) -> Outcomes:
        """Sample confirmation trials: interleaved between the arms, one request each."""


def count_passes(passed: FloatArray, errors_as_failures: bool = False) -> PassCounts:
    """Count an array of arm × case × trial. Errors are excluded, or the candidate's count as failures."""
    ones = np.ones(passed.shape[2], np.int64)  # a matrix product is faster than a sum along a short axis
    trials, passes = (passed >= 0) @ ones, (passed == 1) @ ones
    cand_trials = trials[1] + (passed[1] == ERROR) @ ones if errors_as_failures else trials[1]
    return PassCounts(trials[0], cand_trials, passes[0], passes[1])


class StageCounts:
    """The counts of consecutive stages of trials. Each is sampled at most once, however many tests read it."""

    def __init__(self, sample: Callable[[IntArray, range], Outcomes], stages: Iterable[int], case_count: int) -> None:
        self._sample, self._case_count = sample, case_count
        self._trials = [range(*bounds) for bounds in pairwise(accumulate(stages, initial=0))]
        self._is_sampled = np.zeros((len(self._trials), case_count), bool)
        self._passes: dict[int, PassCounts] = {}
        self._scores: dict[tuple[int, Measure], Counts] = {}
        self.cand_errors: dict[int, IntArray] = {}  # by stage; a stage without errors is absent

    def sample_stage(self, stage: int, cases: IntArray) -> None:
        if stage not in self._passes:
            self._passes[stage] = PassCounts(*np.zeros((4, self._case_count), np.int64))
        if not len(cases := cases[~self._is_sampled[stage, cases]]):
            return
        passed, scores = self._sample(cases, self._trials[stage])
        self._is_sampled[stage, cases] = True
        self._passes[stage][cases] = count_passes(passed)
        if (is_error := passed[1] == ERROR).any():
            self.cand_errors.setdefault(stage, np.zeros(self._case_count, np.int64))[cases] = is_error.sum(axis=1)
        for measure, values in scores.items():
            counts = ScoreCounts.from_scores(values)
            self._scores.setdefault((stage, measure), counts.create_zeros(self._case_count))[cases] = counts

    def get_passes(self, stage: int, cases: IntArray, errors_as_failures: bool) -> PassCounts:
        """Return the pass counts of one stage, sampling it if necessary."""
        self.sample_stage(stage, cases)
        counts = self._passes[stage][cases]
        if errors_as_failures and stage in self.cand_errors:
            counts.cand_trials += self.cand_errors[stage][cases]
        return counts

    def get_counts(self, stage: int, cases: IntArray, errors_as_failures: bool, measure: Measure | None) -> Counts:
        """Return the counts of `measure` in one stage, or the pass counts if it is None."""
        passes = self.get_passes(stage, cases, errors_as_failures)
        return passes if measure is None else self._scores[stage, measure][cases]

    def sum_passes(self) -> PassCounts:
        return sum(self._passes.values(), PassCounts(*np.zeros((4, self._case_count), np.int64)))
