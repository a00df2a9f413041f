"""Estimates, intervals and multiple-testing control. statsmodels calls are slow: pass arrays, and avoid loops."""

from math import sqrt
from statistics import NormalDist

import numpy as np
lazy from statsmodels.stats.contingency_tables import mcnemar
lazy from statsmodels.stats.inter_rater import cohens_kappa
lazy from statsmodels.stats.multitest import fdrcorrection
lazy from statsmodels.stats.proportion import proportion_confint

from .exact import BoolArray, FloatArray, IntArray

_PRIOR_MEANS = 1 / (1 + np.exp(-np.linspace(-7, 9, 65)))
_PRIOR_CONCENTRATIONS = np.geomspace(0.1, 200, 25)


def compute_failure_rate_bound(failure_count: IntArray | int, trial_count: IntArray | list[int] | int) -> FloatArray:
    """Return the one-sided 95% Clopper-Pearson upper bound on the failure rate; 1.0 where `trial_count` is 0."""
    sizes = np.maximum(trial_count, 1)
    # Without failures the bound has a closed form, which saves importing statsmodels.
    upper = (
        proportion_confint(failure_count, sizes, 0.1, "beta")[1] if np.any(failure_count) else 1 - 0.05 ** (1 / sizes)
    )
    return np.where(np.equal(trial_count, 0), 1.0, upper)


def compute_wilson_interval(
    proportion: FloatArray | float, sample_size: IntArray | int
) -> tuple[FloatArray, FloatArray]:
    """Return Wilson's two-sided 95% interval; NaN where `sample_size` is 0."""
    size = np.where(np.equal(sample_size, 0), np.nan, sample_size)
    lower, upper = proportion_confint(np.multiply(proportion, size), size, method="wilson")
    return np.clip(lower, 0, 1), np.clip(upper, 0, 1)


def compute_mean_interval(differences: FloatArray) -> tuple[float, float]:
    """Return a 95% interval for the mean of per-case differences in [-1, 1], with cases as the sampling unit.

    Two pseudo-observations are added (Agresti and Min), so that identical differences give a nonzero width.
    """
    size = len(differences) + 2
    center = float(differences.sum()) / size
    half_width = NormalDist().inv_cdf(0.975) * sqrt(((float((differences**2).sum()) + 1) / size - center**2) / size)
    return max(-1.0, center - half_width), min(1.0, center + half_width)


def compute_mcnemar_p_value(broken_count: int, fixed_count: int) -> float:
    """Return McNemar's exact two-sided p-value."""
    return float(mcnemar([[0, broken_count], [fixed_count, 0]]).pvalue)


def compute_pass_k(passes: IntArray, trials: IntArray, k: int) -> FloatArray:
    """Return C(passes, k) / C(trials, k), the probability that k trials all pass; NaN where `trials` < k."""
    probability = np.where(trials >= k, 1.0, np.nan)
    for index in range(k):
        probability *= np.maximum(passes - index, 0) / np.maximum(trials - index, 1)
    return probability


def control_fdr(p_values: FloatArray, alpha: float) -> BoolArray:
    """Return which hypotheses the Benjamini-Hochberg procedure rejects at false discovery rate `alpha`."""
    return fdrcorrection(p_values, alpha)[0] if len(p_values) else np.zeros(0, bool)


def compute_kappa(table: IntArray) -> tuple[float, float, float]:
    """Return Cohen's kappa and its 95% interval for a square table of counts; NaN if only one label occurs.

    The interval adds 0.5 to each cell, so that perfect agreement on few items gives a nonzero width.
    """
    if np.diag(table).max() == table.sum():
        return np.nan, np.nan, np.nan
    kappa, smoothed = float(cohens_kappa(table, return_results=False)), cohens_kappa(table + 0.5)
    return kappa, max(-1.0, min(kappa, float(smoothed.kappa_low))), min(1.0, max(kappa, float(smoothed.kappa_upp)))


def sample_posterior_rates(
    passes: IntArray, trials: IntArray, sample_count: int, rng: np.random.Generator
) -> FloatArray:
    """Sample each case's pass rate from a hierarchical beta-binomial posterior; returns sample × case.

    The hyperparameters lie on a grid, with Jeffreys' prior on the mean and a log-uniform prior on the concentration.
    Unlike a maximum-likelihood fit, this gives a nonzero failure rate to a baseline with no observed failure.
    """
    mean, concentration = (grid.ravel() for grid in np.meshgrid(_PRIOR_MEANS, _PRIOR_CONCENTRATIONS))
    a, b = mean * concentration, (1 - mean) * concentration

    def sum_log_pochhammer(start: FloatArray, lengths: IntArray) -> FloatArray:
        multiplicities = len(lengths) - np.bincount(lengths).cumsum()[:-1]
        return np.log(start[:, None] + np.arange(len(multiplicities))) @ multiplicities

    log_likelihood = sum_log_pochhammer(a, passes) + sum_log_pochhammer(b, trials - passes)
    log_likelihood -= sum_log_pochhammer(concentration, trials)
    weights = np.exp(log_likelihood - log_likelihood.max()) * np.sqrt(mean * (1 - mean))
    indices = rng.choice(len(weights), sample_count, p=weights / weights.sum())
    return rng.beta(a[indices, None] + passes, b[indices, None] + trials - passes)
