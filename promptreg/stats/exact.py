"""Fisher's exact test for one case, and the stratified exact test for many.

These run in the inner loop of simulations, where a library call costs over 100 times as much.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import comb
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.float64]
type IntArray = NDArray[np.int64]
type BoolArray = NDArray[np.bool_]

_MIN_FFT_MULTIPLICATIONS = 250_000  # below this, direct convolution is faster


class NullDistribution(NamedTuple):
    """The probabilities of a statistic's consecutive values under the null hypothesis, and the observed index."""

    probabilities: FloatArray
    observed_index: int

    @property
    def p_value(self) -> float:
        """The lower-tail probability."""
        return min(1.0, float(self.probabilities[: self.observed_index + 1].sum()))


@lru_cache(maxsize=65536)
def compute_fisher_null(base_passes: int, base_trials: int, cand_passes: int, cand_trials: int) -> NullDistribution:
    """Return the hypergeometric distribution of `cand_passes`, given the total passes of both arms."""
    passes = base_passes + cand_passes
    support = range(max(0, passes - base_trials), min(passes, cand_trials) + 1)
    total = comb(base_trials + cand_trials, passes)
    probabilities = [comb(cand_trials, count) * comb(base_trials, passes - count) / total for count in support]
    return NullDistribution(np.array(probabilities), cand_passes - support.start)


@lru_cache(maxsize=65536)
def compute_fisher_p_value(base_passes: int, base_trials: int, cand_passes: int, cand_trials: int) -> float:
    """Return Fisher's one-sided p-value for a decrease in pass rate."""
    return compute_fisher_null(base_passes, base_trials, cand_passes, cand_trials).p_value


@dataclass
class Counts:
    """Per-case sufficient statistics of both arms. Indexing and addition apply to every field."""

    base_trials: IntArray
    cand_trials: IntArray

    def __len__(self) -> int:
        return len(self.base_trials)

    def __getitem__(self, cases: IntArray | BoolArray) -> Self:
        return type(self)(*[field[cases] for field in vars(self).values()])

    def __setitem__(self, cases: IntArray | BoolArray, counts: Self) -> None:
        for name, field in vars(self).items():
            field[cases] = getattr(counts, name)

    def __add__(self, other: Self) -> Self:
        return type(self)(*[field + getattr(other, name) for name, field in vars(self).items()])

    def create_zeros(self, case_count: int) -> Self:
        return type(self)(*[np.zeros((case_count, *field.shape[1:]), field.dtype) for field in vars(self).values()])

    @property
    def decreases(self) -> FloatArray:
        """Each case's baseline mean minus its candidate mean; NaN if an arm has no scored trial."""
        raise NotImplementedError

    @property
    def mean_decrease(self) -> float:
        return compute_rounded_mean(self.decreases)

    def compute_null(self) -> NullDistribution:
        """Return the distribution of the candidate's total when the arms are permuted within each case."""
        raise NotImplementedError

    def compute_p_value(self) -> float:
        """Return the one-sided p-value of the stratified test for a decrease."""
        return self.compute_null().p_value


@dataclass
class PassCounts(Counts):
    base_passes: IntArray
    cand_passes: IntArray

    def __getitem__(self, cases: IntArray | BoolArray) -> Self:  # unrolled, because simulations call it most
        return type(self)(
            self.base_trials[cases], self.cand_trials[cases], self.base_passes[cases], self.cand_passes[cases]
        )

    @property
    def decreases(self) -> FloatArray:
        return compute_decreases(self.base_passes, self.base_trials, self.cand_passes, self.cand_trials)

    @property
    def table_columns(self) -> tuple[IntArray, IntArray, IntArray, IntArray]:
        """The fields in the order of the parameters of `compute_fisher_p_value`."""
        return self.base_passes, self.base_trials, self.cand_passes, self.cand_trials

    def iter_tables(self) -> Iterator[tuple[int, int, int, int]]:
        return zip(*[column.tolist() for column in self.table_columns], strict=True)

    def compute_case_p_values(self) -> FloatArray:
        return np.array([compute_fisher_p_value(*table) for table in self.iter_tables()])

    @property
    def has_variation(self) -> BoolArray:
        """Whether each case has both a pass and a failure in the pooled arms."""
        passes = self.base_passes + self.cand_passes
        return (passes > 0) & (passes < self.base_trials + self.cand_trials)

    def compute_null(self) -> NullDistribution:
        tables = Counter(self[self.has_variation].iter_tables())
        strata = [(compute_fisher_null(*table), count) for table, count in tables.items()]
        probabilities = _compute_convolution_power([(null.probabilities, count) for null, count in strata])
        return NullDistribution(probabilities, sum(null.observed_index * count for null, count in strata))


def compute_binomial_tail(count: int, size: int, probability: float) -> float:
    """Return the probability of at least `count` successes in `size` independent trials."""
    return compute_count_tail(count, Counter({probability: size}))


def compute_count_tail(count: int, event_counts: Counter[float]) -> float:
    """Return the probability that at least `count` independent events occur, given their number by probability."""
    terms = [(np.array([1 - probability, probability]), size) for probability, size in event_counts.items()]
    return min(1.0, float(_compute_convolution_power(terms)[max(count, 0) :].sum()))


def compute_decreases(
    base_totals: IntArray | FloatArray, base_trials: IntArray, cand_totals: IntArray | FloatArray, cand_trials: IntArray
) -> FloatArray:
    denominator = base_trials * cand_trials
    return (base_totals * cand_trials - cand_totals * base_trials) / np.where(denominator > 0, denominator, np.nan)


def compute_rounded_mean(values: FloatArray) -> float:
    """Average the non-NaN values, rounded so that floating-point error cannot exceed an equal margin."""
    values = values[~np.isnan(values)]
    return round(float(values.sum() / len(values)), 12) if len(values) else 0.0


def convolve(first: FloatArray, second: FloatArray) -> FloatArray:
    if len(first) * len(second) < _MIN_FFT_MULTIPLICATIONS:
        return np.convolve(first, second)
    return _compute_convolution_power([(first, 1), (second, 1)])


def _compute_convolution_power(terms: Sequence[tuple[FloatArray, int]]) -> FloatArray:
    """Return the distribution of a sum of independent counts. Each term is a distribution and its multiplicity."""
    size = 1 + sum((len(probabilities) - 1) * count for probabilities, count in terms)
    if size * size < _MIN_FFT_MULTIPLICATIONS:
        total = np.ones(1)
        for probabilities, count in terms:
            for _ in range(count):
                total = np.convolve(total, probabilities)
        return total
    length = 1 << size.bit_length()
    spectrum = np.ones(length // 2 + 1, complex)
    for probabilities, count in terms:
        spectrum *= np.fft.rfft(probabilities, length) ** count
    return np.maximum(np.fft.irfft(spectrum, length)[:size], 0)
