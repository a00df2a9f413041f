"""Findings about a suite's weaknesses."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date

import pandas as pd

from .._utils import format_count
from ..checks.factory import fold_case
from ..core import Case
from ..core.table import TrialTable
from .policy import Policy

_MIN_CASES_PER_KIND = 5
_SMOKE_CASES_PER_KIND = 2
_EXPIRY_WARNING_DAYS = 30


def build_health_frame(cases: Sequence[Case], policy: Policy, runs: pd.DataFrame | None) -> pd.DataFrame:
    pass_rates: dict[str, float] = {}
    if runs is not None:
        table = TrialTable.from_frame(runs, "runs")
        pass_rates = pd.Series(table.passed).groupby(table.case_id.astype(str)).mean().dropna().to_dict()
    return pd.DataFrame(_iter_findings(cases, policy, pass_rates), columns=["finding", "detail", "cases"])


def _iter_findings(
    cases: Sequence[Case], policy: Policy, pass_rates: dict[str, float]
) -> Iterator[tuple[str, str, list[str]]]:
    for kind, group in _group_cases((case for case in cases if case.tier == "gate"), lambda case: case.kind).items():
        if len(group) < max(_MIN_CASES_PER_KIND, policy.slices.get_settings(kind).min_cases or 0):
            detail = f"{kind} has {format_count(len(group), 'gated case')}, so only a large decrease is detectable."
            yield "thin kind", f"{detail} Add more.", [case.id for case in group]
    for group in _group_cases(cases, lambda c: fold_case(str([c.display_input.split(), c.variables]))).values():
        if len(group) > 1 and all(case.fixtures == group[0].fixtures for case in group):
            checks_differ = len({case.checks_hash for case in group}) > 1
            detail = "Same input with different checks. Merge them." if checks_differ else "Keep one of them."
            yield "duplicates", detail, [case.id for case in group]
    if failing_ids := [case.id for case in cases if pass_rates.get(case.id) == 0]:
        yield "always fails", "These cases cannot detect a regression. Review their checks.", failing_ids
    for case_id, quarantine in policy.quarantine.items():
        if (quarantine.expires - date.today()).days <= _EXPIRY_WARNING_DAYS:
            status = "Expired" if quarantine.has_expired else "Expires"
            yield "quarantine", f"{status} on {quarantine.expires}. Owner: {quarantine.owner}.", [case_id]
    stable = [
        case for case in cases if case.tier != "report" and not case.is_held_out and pass_rates.get(case.id, 1) == 1
    ]
    stable.sort(key=lambda case: (case.tier, len(case.display_input), case.id))
    groups = _group_cases(stable, lambda case: case.kind).values()
    detail = f"The shortest stable cases, {_SMOKE_CASES_PER_KIND} of each kind. Tag them `smoke`."
    yield "smoke selection", detail, [case.id for group in groups for case in group[:_SMOKE_CASES_PER_KIND]]


def _group_cases(cases: Iterable[Case], get_key: Callable[[Case], str]) -> dict[str, list[Case]]:
    groups = defaultdict(list)
    for case in cases:
        groups[get_key(case)].append(case)
    return groups
