"""The probability of detecting a regression, as a function of k."""

from collections.abc import Iterable, Mapping
from itertools import product
from typing import Annotated

import pandas as pd
from pydantic import Field

from .._utils.validation import ListOf, Proportion, Settings, validate
from ..suite.policy import TrialCount
from ..suite.suite import SuiteLike
from .forecast import UNCHANGED, Forecast, Scenario
lazy from ..stats import compute_failure_rate_bound

EffectSize = Annotated[Proportion, Field(gt=0, le=1)]


class _Grid(Settings):
    k: ListOf[TrialCount] = Field(min_length=1)
    fails: ListOf[EffectSize] = Field(min_length=1)
    cases: int = Field(ge=1)
    several: int = Field(ge=2)
    sag: EffectSize


def power(
    baseline: pd.DataFrame | None = None,
    suite: SuiteLike | None = None,
    *,
    k: int | Iterable[int] = (1, 2, 3, 5, 10, 20),
    fails: float | Iterable[float] = 0.45,
    cases: int = 1,
    several: int = 3,
    sag: float = 0.05,
    price: Mapping[str, float] | None = None,
    repeats: int = 200,
    seed: int = 0,
) -> pd.DataFrame:
    """Compute the probability of detecting a regression at each k. No request is sent.

    Parameters
    ----------
    baseline : DataFrame or Baseline, optional
        A run from which to simulate the gate. Without it, the probabilities are exact binomial ones.
    suite : Suite, str or Path, optional
        Supplies the tiers, policy and prices.
    k : int or iterable of int
        Trials per case.
    fails, sag : float
        The relative decrease in pass rate of a broken case (one or more values), and of every case in scenario "all".
    cases, several : int
        The number of cases without `baseline`, and of broken cases in scenario "several".
    price : mapping, optional
        ``input`` and ``output``, in dollars per million tokens. The default is the suite's, or the list price.
    repeats, seed : int
        The number of simulated gates per row, and their random seed.

    Returns
    -------
    DataFrame
        Without `baseline`, one row per `fails` and k: ``seen`` is the probability of at least one failure, and
        ``miss_bound`` the 95% upper bound on the failure rate if every trial passes. With it, one row per ``tier``,
        ``scenario`` and k: ``caught`` is the probability of WARN or BLOCK, ``named`` that a reason lists a broken
        case, and ``blocked`` of BLOCK. Each has a 95% interval, such as ``blocked_low`` to ``blocked_high``. Usage is
        for one gate with a cached baseline, and includes controls, which are assumed to have the baseline's pass
        rates. Tier "all" is the whole gate.
    """
    grid = validate(_Grid, {"k": k, "fails": fails, "cases": cases, "several": several, "sag": sag}, "power")
    if baseline is None:
        rows = [(size, rate, 1 - (1 - rate) ** size, grid.cases) for rate, size in product(grid.fails, grid.k)]
        frame = pd.DataFrame(rows, columns=["k", "fails", "seen", "cases"])
        return frame.assign(miss_bound=compute_failure_rate_bound(0, frame["k"].to_numpy(float) * grid.cases))
    forecast = Forecast(baseline, suite, price, repeats, seed)
    case_scenarios = [Scenario(*values) for values in product([1, grid.several], grid.fails)]
    scenarios = [UNCHANGED, *case_scenarios, Scenario(None, grid.sag)]
    with forecast.show_progress(repeats * len(grid.k) * len(scenarios)):
        combinations = product(forecast.gated_tiers, scenarios, grid.k)
        estimates = [forecast.estimate_tier(tier, size, scenario) for tier, scenario, size in combinations]
    estimates += [forecast.estimate_all_tiers({"block": size, "gate": size}) for size in grid.k]
    frame = forecast.build_frame(estimates)
    frame.insert(list(frame).index("calls"), "miss_bound", forecast.compute_failure_bounds(estimates))
    return frame
