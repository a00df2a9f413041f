"""Simulated trials from known pass rates."""

import numpy as np

from ..comparison.pairing import Outcomes, PairedRuns
from ..decision.controls import ControlSource
from ..decision.source import count_passes
from ..stats import FloatArray, IntArray, PassCounts, sample_posterior_rates
from ..storage.verdict import Stability
from ..suite.suite import Suite

_STABILITY_SAMPLE_COUNT = 1_000_000  # posterior samples, divided among the cases
_INITIAL_SCREENING, _RESCREENING, _CONFIRMATION = _STREAMS = range(3)


class SimulatedTrialSource:
    """A `TrialSource` with known pass `rates` (arm × case). It counts each case's requests and sampled trials."""

    def __init__(self, rates: FloatArray, supports_multi_choice: bool, rng: np.random.Generator) -> None:
        self.rates, self.supports_multi_choice, self.rng = rates, supports_multi_choice, rng
        self.request_counts, self.trial_counts = np.zeros((2, rates.shape[1]))

    def sample_initial_screening(self, k: int) -> Outcomes:
        """Sample k trials of every case. The baseline's are assumed to be cached, and are not counted."""
        self.request_counts += 1 if self.supports_multi_choice else k
        self.trial_counts += k
        return self._sample_stream(_INITIAL_SCREENING, slice(None), range(k), self.supports_multi_choice)

    def sample_screening(self, cases: IntArray, trials: range) -> Outcomes:
        self.request_counts[cases] += 2
        self.trial_counts[cases] += 2 * len(trials)
        return self._sample_stream(_RESCREENING, cases, trials, is_multi_choice=True)

    def sample_confirmation(self, cases: IntArray, trials: range) -> Outcomes:
        self.request_counts[cases] += 2 * len(trials)
        self.trial_counts[cases] += 2 * len(trials)
        return self._sample_stream(_CONFIRMATION, cases, trials, is_multi_choice=False)

    def _sample_stream(self, stream: int, cases: IntArray | slice, trials: range, is_multi_choice: bool) -> Outcomes:
        return self.sample_outcomes(self.rates[:, cases], len(trials), is_multi_choice)

    def sample_outcomes(self, rates: FloatArray, trial_count: int, is_multi_choice: bool) -> Outcomes:
        """Sample independent trials. Benchmarks override this to model correlation within a request."""
        return Outcomes((self.rng.random((*rates.shape, trial_count)) < rates[..., None]).astype(float))


class CommonRandomTrialSource(SimulatedTrialSource):
    """Uses common random numbers: a trial's variate depends only on the seed, stream, arm, case and trial index.

    Simulations with equal seeds therefore share their trials, whatever their k, rates or order of requests.
    """

    def __init__(self, rates: FloatArray, supports_multi_choice: bool, rng: np.random.Generator) -> None:
        super().__init__(rates, supports_multi_choice, rng)
        self._seeds = rng.bit_generator.random_raw((len(_STREAMS), *rates.shape))

    def _sample_stream(self, stream: int, cases: IntArray | slice, trials: range, is_multi_choice: bool) -> Outcomes:
        variates = generate_uniform_variates(self._seeds[stream][:, cases], trials)
        return Outcomes((variates < self.rates[:, cases, None]).astype(float))


def generate_uniform_variates(seeds: np.ndarray, indices: range) -> FloatArray:
    """Return the outputs at `indices` of SplitMix64 for each of the uint64 `seeds`, scaled to [0, 1).

    NumPy's generators have no vectorized random access.
    """
    state = seeds[..., None] + np.arange(indices.start + 1, indices.stop + 1, dtype=np.uint64) * 0x9E3779B97F4A7C15
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9
    state = (state ^ state >> 27) * 0x94D049BB133111EB
    return ((state ^ state >> 31) >> 11) * 2.0**-53


class SimulatedControlSource(ControlSource):
    """Controls with the baseline's pass rates, that is, without wording sensitivity. Adds its usage to `source`."""

    def __init__(self, source: SimulatedTrialSource, control_count: int) -> None:
        self._source, self.control_count = source, control_count

    def sample_controls(self, controls: IntArray, cases: IntArray, trial: int) -> Outcomes:
        return Outcomes(self._sample_trials(cases, 1, 1).ravel())

    def sample_sensitivity(self, controls: IntArray, cases: IntArray, trials: range) -> PassCounts:
        return count_passes(self._sample_trials(cases, 2, len(trials)))

    def _sample_trials(self, cases: IntArray, arm_count: int, trial_count: int) -> FloatArray:
        source = self._source
        for counts in (source.request_counts, source.trial_counts):
            np.add.at(counts, cases, arm_count * trial_count)
        return source.sample_outcomes(np.tile(source.rates[0, cases], (arm_count, 1)), trial_count, False).passed


def estimate_stability(paired: PairedRuns, suite: Suite) -> Stability:
    """Estimate the false-block probabilities from an A/A test, pooling the screening trials of both arms."""
    counts, case_ids = paired.counts, paired.case_ids.astype(str)
    passes, trials = counts.base_passes + counts.cand_passes, counts.base_trials + counts.cand_trials
    rng = np.random.default_rng(0)
    sample_count = int(np.clip(_STABILITY_SAMPLE_COUNT // len(case_ids), 100, 2000))
    rates = sample_posterior_rates(passes, trials, sample_count, rng)
    pass_k = rates ** np.array([suite.k[tier] for tier in paired.tiers])
    is_block, is_gate, has_failure = paired.tiers == "block", paired.tiers == "gate", passes < trials
    bar, below_bar_probability = suite.policy.tiers.gate.bar, None
    if bar and is_gate.any():
        tier_pass_k = (rng.random(pass_k.shape) < pass_k)[:, is_gate].mean(axis=1)
        below_bar_probability = float((tier_pass_k.round(12) < bar).mean())
    blocking = np.flatnonzero(is_block & has_failure)
    return Stability(
        flickering=case_ids[(passes > 0) & has_failure & (is_block | is_gate)].tolist(),
        block_chance=1 - float(pass_k[:, is_block].prod(axis=1).mean()) if is_block.any() else None,
        blocking_cases={str(case_ids[index]): 1 - float(pass_k[:, index].mean()) for index in blocking},
        bar=bar,
        bar_miss_chance=below_bar_probability,
    )
