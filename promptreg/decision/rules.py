"""The entry point that applies every decision rule to paired runs."""

from dataclasses import dataclass

import numpy as np

from .._utils import truncate
from ..comparison.pairing import PairedRuns
from ..core import CaseStatus, Change, Decision, ErrorKind, Rule
from ..core.table import ObjectArray
from ..errors import SuiteError
from ..stats import BoolArray, PassCounts
from ..storage.sidecars import SignOff, read_signoffs
from ..storage.verdict import BudgetResult
from ..suite.policy import Policy
from ..suite.suite import Suite
from .controls import ControlResult, ControlSource
from .coverage import check_coverage, check_critical, find_critical_checks
from .findings import Finding, derive_decision
from .procedure import CaseLabels, Procedure, ProcedureResult
lazy from .budgets import check_budgets
lazy from .live_source import LiveTrialSource
lazy from .relaxation import RelaxationCheck


@dataclass(frozen=True)
class DecisionResult:
    paired: PairedRuns
    findings: list[Finding]  # most severe first
    statuses: ObjectArray  # a `CaseStatus` or None per case
    confirmation_counts: PassCounts
    budgets: list[BudgetResult]
    signoffs: list[SignOff]
    controls: ControlResult | None

    @property
    def decision(self) -> Decision:
        return derive_decision(self.findings)


def apply_decision_rules(
    paired: PairedRuns,
    suite: Suite | None,
    source: LiveTrialSource | None = None,
    relaxation_check: RelaxationCheck | None = None,
    controls: ControlSource | None = None,
) -> DecisionResult:
    """Apply every rule to the screening trials in `paired`, sampling confirmation trials from `source` if given."""
    _require_passing_trial(paired)
    policy, base, cand = suite.policy if suite else Policy(), paired.base.trials, paired.cand.trials
    # Once the candidate is the baseline, its sign-offs no longer apply: a further decrease is a new regression.
    new_hashes = set(cand.target_hash) - set(base.target_hash) - {None}
    signoffs = find_valid_signoffs(suite, new_hashes.pop()) if suite and len(new_hashes) == 1 else {}
    is_signed_off, critical_checks = paired.create_mask(signoffs), find_critical_checks(paired)
    # A case that is still in the suite but has no candidate trials is unscored, not removed.
    is_unpaired = np.isin(paired.changes, [Change.EDITED, Change.ADDED])
    is_unpaired |= (paired.changes == Change.REMOVED) & ~paired.create_mask(paired.suite_cases)

    labels = CaseLabels(paired.tiers.astype(str), paired.kinds.astype(str), is_unpaired | is_signed_off)
    procedure = Procedure(paired.outcomes, labels, policy.tiers.gate, policy.slices, source, controls)
    result = procedure.run(list(check_critical(critical_checks, paired, base, cand)))
    resampler = source.sample_paired_runs if source and result.decision is not Decision.BLOCK else None
    is_budgeted = (paired.tiers != "report") & ~is_unpaired
    budgets = list(check_budgets(paired, is_budgeted, policy, resampler)) if policy.budgets.get_limits() else []
    findings = [*result.findings, *check_coverage(paired, is_unpaired, policy)]
    findings += [finding for finding in budgets if finding.decision is not Decision.PASS]

    if source and critical_checks and derive_decision(findings) is not Decision.BLOCK:  # they cover every trial
        findings = [finding for finding in findings if finding.rule is not Rule.CRITICAL_UNSCORED]
        findings[:0] = check_critical(critical_checks, paired, *source.build_tables())
    error_kinds = source.error_kinds if source else base.error_counts + cand.error_counts
    if ErrorKind.REQUEST_LIMIT in error_kinds and derive_decision(findings) is not Decision.BLOCK:
        findings = [finding for finding in findings if finding.rule not in (Rule.UNRESOLVED, Rule.ERRORS)]
        findings.insert(0, Finding(Rule.REQUEST_LIMIT, Decision.INCONCLUSIVE))

    used_signoffs = list(signoffs.values())
    if relaxation_check:
        relaxations, suite_signoffs = relaxation_check.run(findings, paired, cand.target_hash[0])
        findings, used_signoffs = findings + relaxations, used_signoffs + suite_signoffs

    is_quarantined = paired.create_mask(policy.quarantine) & (paired.tiers == "report")
    return DecisionResult(
        paired,
        sorted(findings, key=lambda finding: -finding.decision.severity),
        _assign_statuses(result, is_signed_off, is_quarantined),
        procedure.confirmation.sum_passes()
        if procedure.confirmation
        else paired.counts.create_zeros(len(labels.tiers)),
        [finding.result for finding in budgets],
        used_signoffs,
        result.controls,
    )


def find_valid_signoffs(suite: Suite, candidate_hash: str | None) -> dict[str, SignOff]:
    """Return, by case id, the sign-offs for `candidate_hash` whose gate-tier case is unchanged."""
    signoffs = [signoff for signoff in read_signoffs(suite.path) if signoff.candidate_hash == candidate_hash]
    case_hashes = {case.id: case.hash for case in suite if case.tier == "gate"} if signoffs else {}
    return {signoff.case_id: signoff for signoff in signoffs if case_hashes.get(signoff.case_id) == signoff.case_hash}


def _assign_statuses(result: ProcedureResult, is_signed_off: BoolArray, is_quarantined: BoolArray) -> ObjectArray:
    statuses = np.full(len(is_signed_off), None)
    statuses[result.flagged] = CaseStatus.NOT_TESTED if result.confirmed is None else CaseStatus.NOT_CONFIRMED
    statuses[[] if result.confirmed is None else result.confirmed] = CaseStatus.CONFIRMED
    statuses[is_signed_off] = CaseStatus.SIGNED_OFF
    statuses[is_quarantined] = CaseStatus.QUARANTINED
    return statuses


def _require_passing_trial(paired: PairedRuns) -> None:
    counts = paired.counts
    if (counts.base_trials + counts.cand_trials).any() and not (counts.base_passes + counts.cand_passes).any():
        failure = next(filter(None, [*paired.cand.trials.failure, *paired.base.trials.failure]), None)
        raise SuiteError(
            "No trial passes in either arm, so there is nothing to compare. "
            "Check that `expected` and the checks match the format of the outputs.",
            excerpt=f" For example, {truncate(str(failure), 300)}." if failure else "",
        )
