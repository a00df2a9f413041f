"""Limits on latency, tokens and cost."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from math import ceil, isnan

import numpy as np
import pandas as pd

from ..comparison.pairing import ArmRuns, PairedRuns
from ..comparison.summary import compute_request_input_tokens
from ..core import Decision, Rule
from ..stats import BoolArray, FloatArray, IntArray, ScoreCounts
from ..storage.verdict import BudgetResult
from ..suite.policy import Limit, Policy, Price
from .findings import BudgetFinding
lazy from ..sampling.estimate import estimate_uncached_costs

ALPHA = 0.001  # divided among all budgets
_LATENCY_WARNING_ALPHA = 0.05
_MIN_CONFIRMATION_TRIALS = 40  # per arm, over all cases
_MAX_LATENCY_CASES = 40

type Resampler = Callable[[IntArray, int], PairedRuns]  # samples that many confirmation trials of those cases


@dataclass
class _Measurement:
    """One usage measure of the trials of the cases in `case_mask`."""

    paired: PairedRuns
    case_mask: BoolArray
    measure: str
    limit: Limit
    prices: Mapping[str, Price]
    is_resampled: bool = False

    def __post_init__(self) -> None:
        self.is_latency = self.measure == "latency_s"
        masks = [self.case_mask[arm.case_indices] & arm.is_scored for arm in self.paired.arms]
        self._values = [np.where(masks[i], self._get_values(arm), np.nan) for i, arm in enumerate(self.paired.arms)]
        self.base, self.cand = (self._aggregate(values[~np.isnan(values)]) for values in self._values)
        required = [self._values[i][masks[i]] for i in ([1] if self.limit.rise is None else [0, 1])]
        self.is_unknown = any(not len(values) or np.isnan(values).mean() > 0.5 for values in required)
        self.exceeds_max = self.limit.max is not None and self.cand > self.limit.max
        self.exceeds_rise = self.limit.rise is not None and self.cand > self.base * (1 + self.limit.rise) * (1 + 1e-9)

    def _get_values(self, arm: ArmRuns) -> FloatArray:
        input_tokens, output_tokens = compute_request_input_tokens(arm.trials), arm.trials.output_tokens
        if self.measure == "cost":
            requests = zip(arm.trials.model, input_tokens, output_tokens, strict=True)
            return np.array(estimate_uncached_costs(requests, self.prices))
        values = {"input_tokens": input_tokens, "output_tokens": output_tokens, "tokens": input_tokens + output_tokens}
        return (values | {"latency_s": arm.trials.latency_s})[self.measure]

    def _aggregate(self, values: FloatArray) -> float:
        percentile = self.limit.percentile or (50 if self.is_latency else None)
        return np.nan if not len(values) else float(np.percentile(values, percentile) if percentile else values.mean())

    def compute_case_means(self) -> list[FloatArray]:
        return [arm.compute_means(values) for arm, values in zip(self.paired.arms, self._values, strict=True)]

    def compute_p_value(self) -> float:
        """Test for an increase by permuting the arms within each case. Latency is log-transformed, for robustness."""
        table = np.full(self.paired.outcomes.passed.shape, np.nan)
        for index, (arm, values) in enumerate(zip(self.paired.arms, self._values, strict=True)):
            table[index, arm.case_indices, arm.rank_trials()] = np.log(values + 1e-4) if self.is_latency else values
        table -= np.fmin.reduce(table, axis=(0, 2))[:, None]
        return ScoreCounts.from_scores(1 - table / max(np.fmax.reduce(table, axis=None), 1e-12)).compute_p_value()

    def resample(self, resampler: Resampler) -> _Measurement:
        cases = np.flatnonzero(self.case_mask)
        if self.is_latency and len(cases) > _MAX_LATENCY_CASES:  # evenly spaced by rank, to keep the tail
            ranked = cases[np.argsort(self.compute_case_means()[1][cases])]
            cases = np.sort(ranked[np.linspace(0, len(ranked) - 1, _MAX_LATENCY_CASES).round().astype(int)])
        trial_count = 2 * min(10, ceil(_MIN_CONFIRMATION_TRIALS / 2 / len(cases)))  # even, to balance arm order
        paired = resampler(cases, trial_count)
        return replace(self, paired=paired, case_mask=np.ones(len(cases), bool), is_resampled=True)

    def decide(self, alpha: float) -> Decision:
        if self.exceeds_max and not self.is_latency:
            return Decision.BLOCK
        if self.is_unknown:
            return Decision.INCONCLUSIVE
        if not (self.exceeds_max or self.exceeds_rise):
            return Decision.PASS
        if self.is_latency and not self.is_resampled:  # latencies recorded at different times are not comparable
            return Decision.WARN
        p_value = self.compute_p_value()
        is_noise = self.is_latency and not self.exceeds_max and p_value > _LATENCY_WARNING_ALPHA
        return Decision.BLOCK if p_value < alpha else Decision.PASS if is_noise else Decision.WARN


def check_budgets(
    paired: PairedRuns, is_gated: BoolArray, policy: Policy, resampler: Resampler | None
) -> Iterator[BudgetFinding]:
    """Yield one finding per budget, PASS included. An increase, or any latency, must recur in confirmation trials."""
    limits = policy.budgets.get_limits()
    for (kind, measure), limit in limits.items():
        case_mask = is_gated & np.array([not kind or str(k).casefold() == kind.casefold() for k in paired.kinds])
        if not case_mask.any():
            continue
        usage = _Measurement(paired, case_mask, measure, limit, policy.prices)
        if resampler and (usage.is_latency if usage.exceeds_max else usage.exceeds_rise):
            usage = usage.resample(resampler)
        decision = usage.decide(ALPHA / len(limits))
        base, cand = (None if isnan(value) else value for value in (usage.base, usage.cand))
        result = BudgetResult(measure=measure, kind=kind, base=base, cand=cand, decision=decision, **limit.model_dump())
        base_means, cand_means = usage.compute_case_means()
        increases = pd.Series(cand_means - np.nan_to_num(base_means), usage.paired.case_ids).nlargest(3)
        yield BudgetFinding(Rule.BUDGET, decision, result=result, largest_increases=[*increases.index[increases > 0]])
