"""Estimates of the gate's decisions and usage, for one tier, k and scenario at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import count
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from .._utils import format_list
from .._utils.progress import ProgressBar
from .._utils.validation import Settings, validate
from ..comparison.pairing import pair_frames
from ..core import TIERS, Decision, Rule
from ..decision.block_tier import MAX_DIAGNOSED_CASES
from ..decision.procedure import CaseLabels, Procedure
from ..errors import InputError
from ..sampling.estimate import estimate_uncached_costs
from ..stats import BoolArray, FloatArray, sample_posterior_rates
from ..suite.policy import Policy, Price
from ..suite.suite import Suite, SuiteLike, load_suite
from .simulation import CommonRandomTrialSource, SimulatedControlSource
lazy from ..stats import compute_failure_rate_bound, compute_wilson_interval

# The block tier needs no simulated gate, so it uses more posterior samples than `repeats`, within a memory limit.
_POSTERIOR_SAMPLE_COUNT, _MAX_POSTERIOR_SIZE = 4000, 400_000


class Scenario(NamedTuple):
    """A relative decrease of `effect_size` in the pass rate of `broken_count` cases, or of all if that is None."""

    broken_count: int | None
    effect_size: float

    @property
    def name(self) -> str:
        return {0: "unchanged", 1: "one", None: "all"}.get(self.broken_count, "several")


UNCHANGED = Scenario(0, 0.0)


class Probabilities(NamedTuple):
    alarm: float  # of any decision but PASS
    detection: float  # that a finding lists a broken case
    block: float


class Usage(NamedTuple):
    """The expected usage of one gate with a cached baseline; NaN if unknown. The fields are public column names."""

    calls: float
    input_tokens: float
    output_tokens: float
    cost: float


class Estimate(NamedTuple):
    tier: str
    k: int
    scenario: Scenario
    probabilities: Probabilities
    low: Probabilities  # the 95% interval: of the posterior in the block tier, of the simulation in the gate tier
    high: Probabilities
    usage: Usage


type _Result = tuple[FloatArray, Usage]  # the array is (estimate, low, high) × the fields of `Probabilities`


class _SimulationSettings(Settings):
    repeats: int = Field(ge=10, le=100_000)
    seed: int = Field(ge=0)


class Forecast:
    """Simulates gates from the posterior pass rates of a baseline run, and memoizes the `estimates`.

    Controls do not affect detection, so `is_detection_only` omits them from the scenarios with a regression.
    """

    def __init__(
        self,
        baseline: pd.DataFrame,
        suite: SuiteLike | None,
        price: Mapping[str, float] | None,
        repeats: int,
        seed: int,
        is_detection_only: bool = False,
    ) -> None:
        if isinstance(baseline, Suite):
            raise InputError("`baseline` must be a run frame, got a Suite. Swap the first two arguments.")
        settings = validate(_SimulationSettings, {"repeats": repeats, "seed": seed}, "")
        suite = None if suite is None else load_suite(suite)
        paired = pair_frames(baseline, baseline, suite)
        if absent := [case_id for case_id in paired.suite_cases if case_id not in paired.case_positions]:
            raise InputError(f"`baseline` has no trials of {format_list(absent)}. Run the whole suite first.")
        self._passes, self._trials = paired.counts.base_passes, paired.counts.base_trials
        if not self._passes.any():
            raise InputError("`baseline` has no passing trial, so no decrease can be simulated. Check its failures.")
        self.cases = {tier: np.flatnonzero(paired.tiers == tier) for tier in TIERS}
        self.gated_tiers = [tier for tier in ("block", "gate") if len(self.cases[tier])]
        if not self.gated_tiers:
            raise InputError("Every case is in the report tier. Move at least one to the block or gate tier.")
        self.policy = suite.policy if suite else Policy()
        self.estimates: dict[tuple[str, int, Scenario], Estimate] = {}
        self._kinds, self._seed, arm = paired.kinds.astype(str), settings.seed, paired.base
        rng = np.random.default_rng(self._seed)
        self._repeats, self._is_detection_only = settings.repeats, is_detection_only
        sample_count = max(self._repeats, min(_POSTERIOR_SAMPLE_COUNT, _MAX_POSTERIOR_SIZE // len(self._passes)))
        self._rates = sample_posterior_rates(self._passes, self._trials, sample_count, rng)
        self._model = next(filter(None, arm.get_case_values(arm.trials.model)), None)
        prices = {str(self._model): validate(Price, price, "price")} if price else self.policy.prices
        self._on_simulated: Callable[[], None] = lambda: None

        # A multi-choice request records its input tokens on one trial, and 0 on the others.
        input_tokens = pd.Series(arm.trials.input_tokens).groupby(arm.case_indices).max()
        output_tokens = pd.Series(arm.compute_means(arm.trials.output_tokens))
        self._tokens_per_request = input_tokens.fillna(input_tokens.mean()).to_numpy()
        self._tokens_per_trial = output_tokens.fillna(output_tokens.mean()).to_numpy()
        shares_request = (arm.trials.input_tokens == 0) & (self._tokens_per_request[arm.case_indices] > 0)
        self._supports_multi_choice = bool(shares_request.any())
        # The rates depend on the size of one request, so each case is priced separately.
        models, output_counts = [str(self._model)] * len(self._passes), np.maximum(np.ceil(self._tokens_per_trial), 1)
        self._cost_per_request, total_costs = (
            np.array(estimate_uncached_costs(zip(models, self._tokens_per_request, counts, strict=True), prices))
            for counts in (0 * output_counts, output_counts)
        )
        self._cost_per_trial = (total_costs - self._cost_per_request) * self._tokens_per_trial / output_counts

    @contextmanager
    def show_progress(self, expected_gate_count: int) -> Iterator[None]:
        with closing(ProgressBar("gate")) as bar:
            counter = count(1)
            self._on_simulated = lambda: bar.update(completed := next(counter), max(completed, expected_gate_count))
            yield

    def compute_failure_rate(self, tier: str) -> float:
        cases = self.cases[tier]
        return 1 - int(self._passes[cases].sum()) / max(int(self._trials[cases].sum()), 1)

    def compute_failure_bounds(self, estimates: Sequence[Estimate]) -> FloatArray:
        """Return the failure-rate bounds of runs without a failure; NaN where the baseline's rate exceeds them."""
        bounds = compute_failure_rate_bound(0, [item.k * len(self.cases.get(item.tier, ())) for item in estimates])
        rates = [self.compute_failure_rate(item.tier) if item.tier in self.cases else nan for item in estimates]
        return np.where(np.less(rates, bounds), bounds, nan)

    def estimate_tier(self, tier: str, k: int, scenario: Scenario) -> Estimate:
        if (key := (tier, k, scenario)) not in self.estimates:
            rows, usage = self._simulate_gate_tier(k, scenario) if tier == "gate" else self._compute_exact_result(*key)
            self.estimates[key] = _create_estimate(*key, rows, usage)
        return self.estimates[key]

    def estimate_all_tiers(self, k: Mapping[str, int]) -> Estimate:
        """Combine the independent tiers of an unchanged target. `k` has a value for each gated tier."""
        tier_k = {**k, "report": self.policy.tiers.report.k}
        estimates = [self.estimate_tier(tier, tier_k[tier], UNCHANGED) for tier in TIERS if len(self.cases[tier])]
        by_tier = np.array([(item.probabilities, item.low, item.high) for item in estimates], np.float64)
        rows = 1.0 - (1.0 - by_tier).prod(axis=0)
        usage = Usage(*map(sum, zip(*(estimate.usage for estimate in estimates), strict=True)))
        return _create_estimate("all", estimates[0].k, UNCHANGED, rows, usage)

    def build_frame(self, estimates: Sequence[Estimate]) -> pd.DataFrame:
        """Return the columns of `power`, except `miss_bound`."""
        rows = []
        for tier, k, scenario, probabilities, low, high, usage in estimates:
            broken_count = len(self.cases.get(tier, ())[: scenario.broken_count])
            rows.append(
                (tier, k, scenario.name, scenario.effect_size, broken_count, *probabilities, *usage, *low, *high)
            )
        events = ["caught", "named", "blocked"]
        columns = ["tier", "k", "scenario", "fails", "broken", *events, *Usage._fields]
        columns += [f"{event}_{bound}" for bound in ("low", "high") for event in events]
        return pd.DataFrame(rows, columns=columns).assign(model=self._model)

    def _select_broken_cases(self, tier: str, scenario: Scenario, sample_count: int) -> BoolArray:
        """Return a mask of sample × case that selects the highest pass rates, with ties broken at random."""
        cases = self.cases[tier]
        is_broken = np.full((sample_count, len(cases)), scenario.broken_count is None)
        if scenario.broken_count:
            pass_rates = self._passes[cases] / np.maximum(self._trials[cases], 1)
            order = np.argsort(np.random.default_rng(self._seed).random(is_broken.shape) * 1e-6 - pass_rates, axis=1)
            np.put_along_axis(is_broken, order[:, : scenario.broken_count], True, axis=1)
        return is_broken

    def _compute_usage(self, tier: str, request_counts: FloatArray, trial_counts: FloatArray) -> Usage:
        cases = self.cases[tier]
        input_tokens = float(request_counts @ self._tokens_per_request[cases])
        output_tokens = float(trial_counts @ self._tokens_per_trial[cases])
        cost = float(request_counts @ self._cost_per_request[cases] + trial_counts @ self._cost_per_trial[cases])
        return Usage(float(request_counts.sum()), input_tokens, output_tokens, cost)

    def _compute_exact_result(self, tier: str, k: int, scenario: Scenario) -> _Result:
        """Evaluate the block tier, which blocks on any failure, or the report tier, which never blocks."""
        cases, is_broken = self.cases[tier], self._select_broken_cases(tier, scenario, len(self._rates))
        trial_counts = np.full(len(cases), float(k))
        if tier == "report":
            request_counts = np.ones(len(cases)) if self._supports_multi_choice else trial_counts
            return np.zeros((3, 3)), self._compute_usage(tier, request_counts, trial_counts)
        base_rates = self._rates[:, cases]
        cand_rates = base_rates * (1 - scenario.effect_size * is_broken)
        samples = 1 - cand_rates.prod(axis=1) ** k
        mean, (low, high) = samples.mean(), np.quantile(samples, [0.025, 0.975])
        block = [mean, min(low, mean), max(high, mean)]  # the mean of a skewed posterior can lie outside its quantiles
        detection = 1 - (1 - scenario.effect_size) ** (k * int(is_broken[0].sum()))  # excludes baseline failures
        trial_counts += estimate_diagnosis_requests(base_rates, cand_rates, k)
        return np.column_stack([block, [detection] * 3, block]), self._compute_usage(tier, trial_counts, trial_counts)

    def _simulate_gate_tier(self, k: int, scenario: Scenario) -> _Result:
        cases = self.cases["gate"]
        labels = CaseLabels(np.full(len(cases), "gate"), self._kinds[cases], np.zeros(len(cases), bool))
        policy, slices = self.policy.tiers.gate, self.policy.slices
        policy_without_bar = policy.model_copy(update={"bar": None})
        broken_masks = self._select_broken_cases("gate", scenario, self._repeats)
        has_controls = not (self._is_detection_only and scenario.effect_size)
        events, totals = [], np.zeros((2, len(cases)))
        for repeat, is_broken in enumerate(broken_masks):
            base_rates, rng = self._rates[repeat, cases], np.random.default_rng([self._seed, 1, repeat])
            rates = np.array([base_rates, base_rates * (1 - scenario.effect_size * is_broken)])
            source = CommonRandomTrialSource(rates, self._supports_multi_choice, rng)
            controls = SimulatedControlSource(source, policy.controls) if has_controls else None
            screening = source.sample_initial_screening(k)
            result = Procedure(screening, labels, policy, slices, source, controls).run()
            totals += source.request_counts, source.trial_counts
            decision = result.decision
            if scenario.effect_size and any(finding.rule is Rule.BAR for finding in result.findings):
                # The bar's finding lists every flaky case, so detection is measured without it.
                result = Procedure(screening, labels, policy_without_bar, slices, source).run()
            is_detected = any(is_broken[finding.cases].any() for finding in result.findings)
            events.append((decision is not Decision.PASS, is_detected, decision is Decision.BLOCK))
            self._on_simulated()
        means = np.mean(events, axis=0)
        low, high = compute_wilson_interval(means, len(events))
        rows = np.array([means, np.minimum(low, means), np.maximum(high, means)])  # corrects rounding at 0 and 1
        rows[:, 1] *= bool(scenario.effect_size)  # without a broken case, detection is exactly 0
        return rows, self._compute_usage("gate", *totals / len(events))


def _create_estimate(tier: str, k: int, scenario: Scenario, rows: FloatArray, usage: Usage) -> Estimate:
    probabilities, low, high = map(Probabilities._make, rows.tolist())
    return Estimate(tier, k, scenario, probabilities, low, high, usage)


def estimate_diagnosis_requests(base_rates: FloatArray, cand_rates: FloatArray, k: int) -> FloatArray:
    """Return each case's expected requests in `diagnose_block_tier`, from pass rates of sample × case.

    A failing case gets 5 trials per arm, then 15 more unless they give 5/5 against 0/5 or the baseline never passes.
    """
    failure = 1 - cand_rates**k
    # An approximation of the limit: it applies to the expected number of failing cases.
    failure *= MAX_DIAGNOSED_CASES / np.maximum(failure.sum(axis=1, keepdims=True), MAX_DIAGNOSED_CASES)
    early_stop = (base_rates * (1 - cand_rates)) ** 5 + (1 - base_rates) ** (k + 5)
    return 2 * (failure * (20 - 15 * early_stop)).mean(axis=0)
