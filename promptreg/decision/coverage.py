"""The rules that use no statistics: critical checks, and cases that the trials do not cover."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ..comparison.pairing import PairedRuns
from ..core import Change, Decision, Rule
from ..core.table import TrialTable
from ..stats import BoolArray
from ..suite.policy import Policy
from .findings import AbsentFinding, CheckFinding, Finding, QuarantineFinding

_MIN_BENCHMARK_CASES = 100

type Thresholds = dict[str, float]  # the lowest passing score, by case id


def find_critical_checks(paired: PairedRuns) -> dict[str, Thresholds]:
    """Return, by check name, the gated cases in which the check is critical."""
    checks: dict[str, Thresholds] = defaultdict(dict)
    for case in paired.suite_cases.values():
        for check in case.checks:
            if check.critical and case.tier != "report":
                checks[check.name][case.id] = check.min_score
    return checks


def check_critical(
    checks: dict[str, Thresholds], paired: PairedRuns, base: TrialTable, cand: TrialTable
) -> Iterator[Finding]:
    """Find cases that fail a critical check which the baseline never failed, or that have no score for it."""
    for name, thresholds in checks.items():
        if name not in cand.check_scores:
            yield CheckFinding(Rule.CRITICAL_UNSCORED, Decision.INCONCLUSIVE, check=name)
            continue
        guarded_ids = set(thresholds)
        if name in base.check_scores:
            guarded_ids -= set(map(str, base.case_id[_find_failures(base, name, thresholds)]))
        is_guarded = np.array([str(case_id) in guarded_ids for case_id in cand.case_id])
        failed_rows = np.flatnonzero(is_guarded & _find_failures(cand, name, thresholds))
        rows = failed_rows if len(failed_rows) else np.flatnonzero(is_guarded & np.isnan(cand.check_scores[name]))
        first_rows = {paired.case_positions[str(cand.case_id[row])]: row for row in rows[::-1]}
        cases = np.array(sorted(first_rows), np.int64)
        if len(failed_rows):
            examples = {case: (cand.output[row], cand.failure[row]) for case, row in first_rows.items()}
            yield CheckFinding(Rule.CRITICAL, Decision.BLOCK, cases, check=name, examples=examples)
        elif len(rows):
            yield CheckFinding(Rule.CRITICAL_UNSCORED, Decision.INCONCLUSIVE, cases, check=name)


def _find_failures(trials: TrialTable, check: str, thresholds: Thresholds) -> BoolArray:
    if check in trials.check_failures:
        return trials.check_failures[check]
    min_scores = np.array([thresholds.get(str(case_id), 0) for case_id in trials.case_id])
    return trials.check_scores[check] < min_scores - 1e-12


def check_coverage(paired: PairedRuns, is_unpaired: BoolArray, policy: Policy) -> Iterator[Finding]:
    """Find what the suite gates but the trials do not cover."""
    is_gate_tier, is_added = paired.tiers == "gate", paired.changes == Change.ADDED
    if (paired.tiers == "report").all():
        yield Finding(Rule.NOTHING_GATED, Decision.WARN)
    elif not ((paired.tiers == "block") | (is_gate_tier & ~is_unpaired)).any():
        yield Finding(Rule.NOTHING_COMPARED, Decision.INCONCLUSIVE)
    elif len(cases := np.flatnonzero(is_unpaired & is_gate_tier & ~is_added)):
        yield Finding(Rule.NOT_COMPARED, Decision.WARN, cases)

    counts, is_gated = paired.counts, paired.tiers != "report"
    is_compared = is_gated & (counts.base_trials * counts.cand_trials > 0)
    failing = np.flatnonzero(is_compared & (counts.base_passes + counts.cand_passes == 0))
    passing_count = int(is_compared.sum()) - len(failing)
    # A hard benchmark with many passing cases is still a useful gate.
    if len(failing) > passing_count * (3 if passing_count >= _MIN_BENCHMARK_CASES else 1):
        yield Finding(Rule.ALWAYS_FAILING, Decision.WARN, failing)

    lacks_baseline = is_gate_tier & is_added & paired.create_mask(paired.suite_cases)
    if 2 * lacks_baseline.sum() > is_gate_tier.sum():
        yield Finding(Rule.NO_BASELINE, Decision.INCONCLUSIVE, np.flatnonzero(lacks_baseline))
    elif len(cases := np.flatnonzero(lacks_baseline & (paired.counts.cand_passes < paired.counts.cand_trials))):
        yield Finding(Rule.NO_BASELINE, Decision.WARN, cases)

    suite_cases, trials = paired.suite_cases.values(), paired.cand.trials
    for name in sorted({check.name for case in suite_cases for check, judge in case.judges if judge.is_pairwise}):
        scores = trials.check_scores.get(name, trials.passed * np.nan)[trials.passed == 1]
        if len(scores) and np.isnan(scores).all():
            yield CheckFinding(Rule.UNJUDGED, Decision.INCONCLUSIVE, check=name)
    if absent := [case.id for case in suite_cases if case.tier != "report" and case.id not in paired.case_positions]:
        yield AbsentFinding(Rule.ABSENT, Decision.INCONCLUSIVE, case_ids=absent)
    for case_id, quarantine in policy.quarantine.items():
        if quarantine.has_expired and case_id in paired.case_positions:
            cases = np.array([paired.case_positions[case_id]])
            yield QuarantineFinding(Rule.QUARANTINE, Decision.WARN, cases, quarantine=quarantine)
