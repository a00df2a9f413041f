"""The change in pass rate over a set of cases, overall and by kind.

A case is any object with the diff columns as attributes: a `CaseResult`, or a row from `DataFrame.itertuples`.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from math import fsum, isnan, nan
from typing import Any

lazy import numpy as np

from ..core import Change
lazy from ..stats import compute_mean_interval


@dataclass(frozen=True)
class RateChange:
    """Means over the cases that both arms scored; NaN if there are none."""

    base_rate: float
    cand_rate: float
    case_deltas: list[float]
    fixed_count: int

    @property
    def case_count(self) -> int:
        return len(self.case_deltas)

    @property
    def delta(self) -> float:
        return round(_compute_mean(self.case_deltas), 12)  # increases and decreases that cancel give exactly 0

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of `delta`."""
        return compute_mean_interval(np.array(self.case_deltas))

    @property
    def better_count(self) -> int:
        return sum(delta > 0 for delta in self.case_deltas)

    @property
    def worse_count(self) -> int:
        return sum(delta < 0 for delta in self.case_deltas)


def compute_rate_change(cases: Iterable[Any]) -> RateChange:
    compared = [case for case in cases if case.delta is not None and not isnan(case.delta)]
    return RateChange(
        _compute_mean([case.base_passes / case.base_runs for case in compared]),
        _compute_mean([case.cand_passes / case.cand_runs for case in compared]),
        [case.delta for case in compared],
        sum(case.change == Change.FIXED for case in compared),
    )


def compute_kind_changes(cases: Iterable[Any]) -> dict[str, RateChange]:
    """Return the change of each kind that has a compared case, worst first."""
    cases_by_kind = defaultdict(list)
    for case in cases:
        cases_by_kind[str(case.kind)].append(case)
    changes = [(kind, compute_rate_change(members)) for kind, members in cases_by_kind.items()]
    return dict(sorted((item for item in changes if item[1].case_count), key=lambda item: (item[1].delta, item[0])))


def _compute_mean(values: list[float]) -> float:
    return fsum(values) / len(values) if values else nan
