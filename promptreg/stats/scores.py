"""The stratified permutation test for graded scores."""

from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import batched
from math import comb, sqrt
from statistics import NormalDist
from typing import Self

import numpy as np

from .exact import Counts, FloatArray, IntArray, NullDistribution, compute_decreases, convolve

_BINS = np.arange(41)  # a score in [0, 1] is rounded to one of these before testing
# Above these trial counts in the smaller arm, the p-value uses a normal approximation.
_MAX_EXACT_TRIALS, _MAX_EXACT_TRIALS_PER_CASE = 2000, 30


@dataclass
class ScoreCounts(Counts):
    base_sums: FloatArray
    cand_sums: FloatArray
    base_histograms: IntArray
    cand_histograms: IntArray

    @classmethod
    def from_scores(cls, scores: FloatArray) -> Self:
        """Bin an array of arm × case × trial, in which NaN is a missing score."""
        is_scored, case_count = ~np.isnan(scores), scores.shape[1]
        arm, case, _ = np.nonzero(is_scored)
        bins = np.rint(scores[is_scored].clip(0, 1) * _BINS[-1]).astype(int)
        histograms = np.bincount((arm * case_count + case) * len(_BINS) + bins, minlength=2 * case_count * len(_BINS))
        return cls(*is_scored.sum(axis=2), *np.nansum(scores, axis=2), *histograms.reshape(2, case_count, -1))

    @property
    def decreases(self) -> FloatArray:
        return compute_decreases(self.base_sums, self.base_trials, self.cand_sums, self.cand_trials)

    def _select_informative(self) -> Self:
        has_variation = np.count_nonzero(self.base_histograms + self.cand_histograms, axis=1) > 1
        return self[has_variation & (self.base_trials > 0) & (self.cand_trials > 0)]

    def compute_null(self) -> NullDistribution:
        counts, terms, observed_index = self._select_informative(), [np.ones(1)], 0
        for base, cand in zip(counts.base_histograms, counts.cand_histograms, strict=True):
            probabilities, min_sum = _compute_subset_sums(tuple((base + cand).tolist()), int(cand.sum()))
            terms.append(probabilities)
            observed_index += int(cand @ _BINS) - min_sum
        while len(terms) > 1:  # pairwise, so that long arrays are convolved only a few times
            terms = [reduce(convolve, pair) for pair in batched(terms, 2, strict=False)]
        return NullDistribution(terms[0], observed_index)

    def compute_p_value(self) -> float:
        counts = self._select_informative()
        smaller_arm = np.minimum(counts.base_trials, counts.cand_trials)
        if smaller_arm.sum() <= _MAX_EXACT_TRIALS and smaller_arm.max(initial=0) <= _MAX_EXACT_TRIALS_PER_CASE:
            return super().compute_p_value()
        pooled, trials = counts.base_histograms + counts.cand_histograms, counts.base_trials + counts.cand_trials
        means = pooled @ _BINS / trials
        variances = (pooled @ _BINS**2 / trials - means**2) * counts.cand_trials * counts.base_trials / (trials - 1)
        continuity_correction = np.gcd.reduce(np.diff(np.flatnonzero(pooled.any(axis=0)))) / 2
        null = NormalDist(counts.cand_trials @ means, sqrt(variances.sum()))
        return null.cdf((counts.cand_histograms @ _BINS).sum() + continuity_correction)


@lru_cache(maxsize=8192)
def _compute_subset_sums(histogram: tuple[int, ...], size: int) -> tuple[FloatArray, int]:
    """Return the distribution of the sum of a random subset of `size` values, and its minimum."""
    values = np.repeat(_BINS, histogram)
    min_sum, max_sum = int(values[:size].sum()), int(values[-size:].sum())
    if 2 * size > len(values):  # the complement is smaller, and determines the sum
        return _compute_subset_sums(histogram, len(values) - size)[0][::-1], min_sum
    subset_counts = np.zeros((size + 1, max_sum + 1))
    subset_counts[0, 0] = 1
    for value in values.tolist():
        subset_counts[1:, value:] += subset_counts[:-1, : max_sum + 1 - value].copy()
    return subset_counts[size, min_sum:] / float(comb(len(values), size)), min_sum
