"""The smallest k per tier that meets a detection goal, within a false-block limit and a budget."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil, isnan, log, log1p, nan, prod
from typing import Annotated, Self

import pandas as pd
from pydantic import Field, model_validator

from .._utils import format_cost, format_percent
from .._utils.parsing import dump_yaml
from .._utils.validation import Proportion, Settings, validate
from ..core.enums import MAX_FALSE_BLOCK_RATE
from ..errors import InputError
from ..suite.policy import MAX_K
from ..suite.suite import SuiteLike
from .forecast import UNCHANGED, Forecast, Scenario, Usage
from .power import EffectSize
lazy from ..stats import compute_failure_rate_bound

_Probability = Annotated[Proportion, Field(gt=0, lt=1)]

_MAX_GATE_K = 60  # above this, the confirmation trials limit the power
_FALSE_BLOCK_ADVICE = {
    "block": "Move flaky cases to the gate tier.",
    "gate": "Lower or remove `bar`.",
}


class _Goal(Settings):
    fails: EffectSize | None = None
    sag: EffectSize | None = None
    miss_rate: _Probability | None = None
    chance: _Probability = 0.9

    @model_validator(mode="after")
    def _require_criterion(self) -> Self:
        if not (self.fails or self.sag or self.miss_rate):
            raise ValueError('`fails`, `sag` or `miss_rate` is required, as in {"fails": 0.2, "chance": 0.9}.')
        return self

    @property
    def scenarios(self) -> list[Scenario]:
        return [Scenario(count, size) for count, size in ((1, self.fails), (None, self.sag)) if size]

    @property
    def min_trial_count(self) -> int:
        """The number of trials without a failure at which the 95% upper bound reaches `miss_rate`."""
        return ceil(log(0.05) / log1p(-self.miss_rate)) if self.miss_rate else 1

    def __str__(self) -> str:
        effects = [f"a case that fails {self.fails:.3g} of trials"] if self.fails else []
        effects += [f"a decrease of {self.sag:.3g} in every case"] if self.sag else []
        parts = [f"{' and '.join(effects)}, with probability {self.chance:g}"] if effects else []
        return "; ".join(parts + ([f"a failure rate below {self.miss_rate:g}"] if self.miss_rate else []))


class _FalseBlockLimit(Settings):
    max_false_block: Proportion = Field(gt=0, le=1)


class _Budget(Settings):
    calls: float | None = Field(None, gt=0)
    tokens: float | None = Field(None, gt=0)
    cost: float | None = Field(None, gt=0)


@dataclass
class _TierPlan:
    tier: str
    goal: _Goal | None
    k: int  # what the goal requires, or the largest that was tried
    recommended_k: int
    is_met: bool
    advice: list[str]


def plan(
    baseline: pd.DataFrame,
    suite: SuiteLike | None = None,
    *,
    block: Mapping[str, float] | None = None,
    gate: Mapping[str, float] | None = None,
    max_false_block: float = MAX_FALSE_BLOCK_RATE,
    budget: Mapping[str, float] | None = None,
    price: Mapping[str, float] | None = None,
    repeats: int = 400,
    seed: int = 0,
) -> pd.DataFrame:
    """Find the smallest k per tier that meets a goal. No request is sent.

    Parameters
    ----------
    baseline, suite, price, repeats, seed
        As for `power`.
    block, gate : mapping, optional
        The tier's goal: any of ``fails`` (a relative decrease in one case), ``sag`` (in every case) and ``miss_rate``
        (a bound on the failure rate). ``chance`` is the required power, by default 0.9. Without a goal, k is kept.
    max_false_block : float
        The limit on the probability that the whole gate blocks an unchanged prompt. 1 disables it.
    budget : mapping, optional
        Limits on one gate's ``calls``, ``tokens`` or ``cost`` (in dollars).

    Returns
    -------
    DataFrame
        One row per gated tier. Where ``met`` is false, ``advice`` says what would meet the goal. ``suite_yaml`` is
        the tier's line under ``tiers:``.
    """
    goals = {tier: validate(_Goal, goal, tier) for tier, goal in (("block", block), ("gate", gate)) if goal is not None}
    if not goals:
        raise InputError('plan requires a goal for `block` or `gate`, such as gate={"fails": 0.2, "chance": 0.9}.')
    limits = validate(_Budget, budget or {}, "budget").model_dump(exclude_none=True)
    max_false_block = validate(_FalseBlockLimit, {"max_false_block": max_false_block}, "").max_false_block
    forecast = Forecast(baseline, suite, price, repeats, seed, is_detection_only=True)
    if empty_tiers := goals.keys() - forecast.gated_tiers:
        raise InputError(f"`baseline` has no case in the {min(empty_tiers)} tier. Pass its suite, or remove this goal.")
    with forecast.show_progress(repeats * 5):
        plans = [_plan_tier(forecast, tier, goals.get(tier)) for tier in forecast.gated_tiers]
        if limits:
            _apply_budget(forecast, plans, limits)
        whole_false_block = _apply_false_block_limit(forecast, plans, max_false_block)
    notes = ["This assumes the default policy: pass your suite if it has one."] if suite is None else []
    estimates = [forecast.estimate_tier(item.tier, item.k, UNCHANGED) for item in plans]
    return pd.DataFrame(
        {
            "tier": forecast.gated_tiers,
            "goal": [str(item.goal or "none") for item in plans],
            "k": [item.k for item in plans],
            "met": [item.is_met for item in plans],
            "chance": [_estimate_power(forecast, item.tier, item.k, item.goal) for item in plans],
            "false_block": [estimate.probabilities.block for estimate in estimates],
            "false_block_low": [estimate.low.block for estimate in estimates],
            "false_block_high": [estimate.high.block for estimate in estimates],
            "whole_false_block": whole_false_block,
            "miss_bound": forecast.compute_failure_bounds(estimates),
            **{name: [getattr(estimate.usage, name) for estimate in estimates] for name in Usage._fields},
            "suite_yaml": [_format_tier_yaml(forecast, item.tier, item.recommended_k) for item in plans],
            "advice": [" ".join(item.advice + notes) for item in plans],
        }
    )


def _format_tier_yaml(forecast: Forecast, tier: str, k: int) -> str:
    settings = forecast.policy.tiers[tier].model_dump(exclude_unset=True) | {"k": k}
    return f"{tier}: {dump_yaml(settings, inline=True).strip()}"


def _estimate_power(forecast: Forecast, tier: str, k: int, goal: _Goal | None) -> float:
    """Return the lowest detection probability among the goal's scenarios, or NaN if it has none."""
    scenarios = goal.scenarios if goal else []
    return min((forecast.estimate_tier(tier, k, item).probabilities.detection for item in scenarios), default=nan)


def _find_min_k(forecast: Forecast, tier: str, goal: _Goal) -> tuple[int, bool]:
    """Return the smallest k that meets `goal` and True, or the maximum k and False."""
    k = ceil(goal.min_trial_count / len(forecast.cases[tier]))
    if goal.fails and goal.fails < 1:  # detection requires at least one failure in screening
        k = max(k, ceil(log(1 - goal.chance) / log1p(-goal.fails) - 1e-9))
    max_k, lower = _MAX_GATE_K if tier == "gate" and goal.scenarios else MAX_K, k - 1
    if k > max_k:
        return max_k, False
    while _estimate_power(forecast, tier, k, goal) < goal.chance:
        if k == max_k:
            return k, False
        lower, k = k, min(max_k, 2 * k)
    while k - lower > (1 + k // 8 if tier == "gate" else 1):  # simulation noise limits the resolution
        middle = (lower + k) // 2
        lower, k = (middle, k) if _estimate_power(forecast, tier, middle, goal) < goal.chance else (lower, middle)
    return k, True


def _plan_tier(forecast: Forecast, tier: str, goal: _Goal | None) -> _TierPlan:
    current_k = forecast.policy.tiers[tier].k
    k, is_met = _find_min_k(forecast, tier, goal) if goal else (current_k, True)
    advice = _advise_on_unmet_goal(forecast, tier, k, goal) if goal and not is_met else []
    if goal and goal.miss_rate and (failure_rate := forecast.compute_failure_rate(tier)) >= goal.miss_rate:
        is_met = False
        advice.append(f"The baseline's failure rate is already {format_percent(failure_rate)}. Fix the failing cases.")
    return _TierPlan(tier, goal, k, k if is_met else current_k, is_met, advice)


def _advise_on_unmet_goal(forecast: Forecast, tier: str, k: int, goal: _Goal) -> list[str]:
    def estimate_detection(scenario: Scenario) -> float:
        return forecast.estimate_tier(tier, k, scenario).probabilities.detection

    if k * len(forecast.cases[tier]) < goal.min_trial_count:
        return [f"That `miss_rate` requires {goal.min_trial_count:,} trials without a failure. Add cases."]
    worst = min(goal.scenarios, key=estimate_detection)
    advice = [f"The power at k={k} is only {format_percent(estimate_detection(worst), 0)}."]
    for factor in (1.5, 2, 3, 5, 10):
        larger = Scenario(worst.broken_count, min(1, round(worst.effect_size * factor, 4)))
        if estimate_detection(larger) >= goal.chance:
            advice.append(f"It reaches `chance` for an effect size of {larger.effect_size:g}.")
            break
    if worst.broken_count is None:
        advice.append(f"For the requested `sag`, add cases{' or lower `margin`' if tier == 'gate' else ''}.")
    elif tier == "gate":
        advice.append("A smaller effect cannot be confirmed: move such cases to the block tier.")
    return advice


def _apply_false_block_limit(forecast: Forecast, plans: list[_TierPlan], limit: float) -> float:
    """Mark the tiers that make the gate's false-block probability exceed `limit` as unmet; return that probability."""
    estimates = [forecast.estimate_tier(item.tier, item.k, UNCHANGED) for item in plans]
    rates = {estimate.tier: estimate.probabilities.block for estimate in estimates}
    total = 1 - prod(1 - rate for rate in rates.values())
    unmet_tiers = [tier for tier, rate in rates.items() if rate > limit] or [max(rates, key=rates.__getitem__)]
    for item, estimate in zip(plans, estimates, strict=True):
        rate, low, high = estimate.probabilities.block, estimate.low.block, estimate.high.block
        interval = f"95% interval {format_percent(low)} to {format_percent(high)}"
        summary = (
            f"At k={item.k}, this tier blocks an unchanged prompt {format_percent(rate)} of the time ({interval})."
        )
        if total > limit and item.tier in unmet_tiers:
            # The unmet tiers share equally the part of `limit` that the other tier does not use.
            other_pass = prod(1 - value for tier, value in rates.items() if tier not in unmet_tiers)
            tier_limit = 1 - ((1 - limit) / other_pass) ** (1 / len(unmet_tiers))
            limit_text = f"`max_false_block` ({100 * limit:g}% for all tiers together)"
            item.advice += [summary, *_reduce_recommended_k(forecast, item, tier_limit, limit_text)]
            item.is_met = False
        elif high > limit:
            item.advice.append(summary)
        if low <= limit < high:
            remedy = "Plan from a baseline with more trials" if item.tier == "block" else "Increase `repeats`"
            item.advice.append(f"The interval includes the limit. {remedy} to narrow it.")
    return total


def _reduce_recommended_k(forecast: Forecast, item: _TierPlan, limit: float, limit_text: str) -> list[str]:
    """Reduce `item.recommended_k` to the largest k whose false-block probability is within `limit`; return advice."""

    def estimate_false_block(k: int) -> float:
        return forecast.estimate_tier(item.tier, k, UNCHANGED).probabilities.block

    if item.tier == "gate" and forecast.policy.tiers.gate.bar is None:  # the tests' error rate does not depend on k
        return [f"That exceeds {limit_text}. The tests block up to 0.5% at any k: increase the limit."]
    max_k = bisect_right(range(1, item.k), limit, key=estimate_false_block)
    advice = f"No k is within {limit_text}."
    if max_k:
        power = _estimate_power(forecast, item.tier, max_k, item.goal)
        advice = f"No k meets both the goal and {limit_text}, which" if item.goal else limit_text
        advice += f" allows k={max_k}" + ("." if isnan(power) else f", for a power of {format_percent(power, 0)}.")
    if item.goal:
        item.recommended_k = min(item.recommended_k, max_k or forecast.policy.tiers[item.tier].k)
    return [advice, _FALSE_BLOCK_ADVICE[item.tier]]


def _apply_budget(forecast: Forecast, plans: list[_TierPlan], limits: dict[str, float]) -> None:
    """If the plans exceed a limit, mark their goals as unmet and recommend the k that the budget covers."""

    def find_tightest_limit(k: Mapping[str, int]) -> tuple[float, str, float]:
        """Return the highest ratio of usage to limit, with the limit's name and the usage."""
        usage = forecast.estimate_all_tiers(k).usage
        values = {"calls": usage.calls, "tokens": usage.input_tokens + usage.output_tokens, "cost": usage.cost}
        if unknown := [name for name in limits if isnan(values[name])]:
            fix = "Limit `calls` instead" if isnan(values["tokens"]) else "Pass `price`, or set `prices` in the suite"
            raise InputError(f"budget.{unknown[0]} cannot be estimated from this baseline. {fix}.")
        return max((values[name] / limit, name, values[name]) for name, limit in limits.items())

    tier_k, adjustable = {item.tier: item.k for item in plans}, [item for item in plans if item.goal]
    ratio, name, required = find_tightest_limit(tier_k)
    if ratio <= 1:
        return
    while ratio > 1 and any(tier_k[item.tier] > 1 for item in adjustable):
        tier_k |= {item.tier: max(1, int(tier_k[item.tier] / ratio)) for item in adjustable}
        ratio, _, _ = find_tightest_limit(tier_k)
    amount = format_cost(required) if name == "cost" else f"{ceil(required):,}"
    bounds = compute_failure_rate_bound(0, [tier_k[item.tier] * len(forecast.cases[item.tier]) for item in adjustable])
    for item, bound in zip(adjustable, bounds, strict=True):
        item.is_met, item.recommended_k = False, forecast.policy.tiers[item.tier].k
        coverage = "The budget does not cover k=1."
        if ratio <= 1:
            item.recommended_k = k = tier_k[item.tier]
            power = _estimate_power(forecast, item.tier, k, item.goal)
            power_text = "" if isnan(power) else f"a power of {format_percent(power, 0)} and "
            coverage = f"The budget covers k={k}, for {power_text}a failure-rate bound of {format_percent(bound)}."
        item.advice[:0] = [f"The goals require a budget of {amount} in {name}.", coverage]
