"""The message of each finding."""

import shlex
from collections.abc import Sequence

from .._utils.formatting import format_count, format_list, format_p_value, format_percent
from ..core import Decision, Rule
from ..decision import findings
from ..decision.findings import FailureCause
from ..storage.sidecars import WHOLE_SUITE
from ..storage.verdict import CaseResult, Reason
from .verdict import format_budget, format_control_comparison, format_counts

# {ids} and {count} describe the finding's cases.
_TEMPLATES = {
    Rule.UNSCORED: "No scored trial in one arm for {count}: {ids}.",
    Rule.UNRESOLVED: "Too many confirmation trials had errors to decide on {ids}.",
    Rule.REQUEST_LIMIT: (
        "--max-calls or --max-cost was reached. Increase it and run again: completed samples are cached."
    ),
    Rule.TOO_FEW_TRIALS: "Too few trials for even a total failure to be significant. Record more cases or trials.",
    Rule.SMALL_K: "{count} passed less often, but k is too small to confirm it per case: {ids}. Record more trials.",
    Rule.REGRESSION_COUNT: "{count} regressed, more than exchanging the arms' trials would give: {ids}.",
    Rule.NOT_COMPARED: "{count} in the gate tier could not be compared (removed or edited): {ids}.",
    Rule.NOTHING_COMPARED: "No gated case is the same in both arms, so nothing was compared.",
    Rule.ALWAYS_FAILING: "Most gated cases fail every trial in both arms, so they cannot detect a regression: {ids}.",
    Rule.NOTHING_GATED: "Every case is in the report tier, so nothing was gated.",
}
_CAUSE_TEMPLATES = {
    FailureCause.EDIT: "Caused by this change: {}. Fix the candidate.",
    FailureCause.ALREADY_FAILING: "Already failing in the baseline: {}. Fix the prompt or case, or change its tier.",
    FailureCause.FLAKY: "Flaky in the baseline too: {}. Make the case stable, or move it to the gate tier.",
    FailureCause.UNDETERMINED: "Too few failures to attribute: {}. Read the output, and gate again with a higher k.",
}


def build_reason(finding: findings.Finding, cases: Sequence[CaseResult]) -> Reason:
    """Convert `finding` to its stored form. `cases` is every case, in the order that `finding.cases` indexes."""
    if isinstance(finding, findings.RelaxationFinding):
        case_ids, message = finding.case_ids, finding.description
        worse_ids = {case.case_id for case in cases if case.is_worse}
        if finding.decision is Decision.BLOCK:
            signed = shlex.join(case_ids if len(case_ids) <= 8 else [WHOLE_SUITE])
            message += f" The policy relaxation may hide this. Revert it, or sign it off: promptreg accept {signed}"
            message += " --verdict FILE --owner NAME --reason TEXT"
        elif worse := [case_id for case_id in case_ids if case_id in worse_ids]:
            message += f" This change also made {len(worse):,} of them worse: {format_list(worse, 20)}."
    else:
        affected = [cases[index] for index in finding.cases]
        case_ids, message = [case.case_id for case in affected], _format_finding(finding, affected)
    return Reason(rule=finding.rule, decision=finding.decision, message=message, cases=case_ids)


def _format_finding(finding: findings.Finding, cases: list[CaseResult]) -> str:
    ids, count = format_list(case.case_id for case in cases), format_count(len(cases), "case")
    is_warning = finding.decision == Decision.WARN
    match finding:
        case findings.CheckFinding(rule=Rule.CRITICAL, check=check):
            return f"The critical check {check} fails where the baseline never did: {ids}."
        case findings.CheckFinding(rule=Rule.CRITICAL_UNSCORED, check=check):
            return f"The critical check {check} has no score in {f'some trials of {ids}' if cases else 'the frames'}."
        case findings.CheckFinding(check=check):
            return f"The pairwise judge {check} was not run. Only `gate` can run it."
        case findings.WordingFinding(break_counts=break_counts):
            conclusion = "This is within the baseline's wording sensitivity, so it does not block."
            next_step = "Read their outputs. To promote the candidate, sign them off with `promptreg accept`."
            return f"{format_control_comparison(cases, break_counts, conclusion)} {next_step}"
        case findings.BlockTierFinding(causes=causes):
            return _format_block_tier_finding(cases, causes)
        case findings.BarFinding(pass_k=pass_k, k=k, bar=bar):
            proportion, minimum = format_percent(pass_k), format_percent(bar)
            return f"Only {proportion} of gate-tier cases passed all {k} trials, below the bar of {minimum}: {ids}."
        case findings.GroupFinding():
            return _format_group_finding(finding, ids)
        case findings.BudgetFinding():
            return _format_budget_finding(finding)
        case findings.QuarantineFinding(quarantine=entry):
            return f"The quarantine of {ids} (owner: {entry.owner}) expired on {entry.expires}, so the case is gated."
        case findings.AbsentFinding(case_ids=absent):
            return f"The frames have no trials of {len(absent):,} of the suite's gated cases, such as {absent[0]}."
    match finding.rule:
        case Rule.CASE:
            evidence = map(_format_evidence, sorted(cases, key=lambda case: case.wording_sensitive))
            return f"{format_count(len(cases), 'confirmed regression')}: {format_list(evidence)}."
        case Rule.ERRORS:
            outcome = "would be confirmed worse" if is_warning else "could block"
            return f"If the candidate's errors were failures, {ids} {outcome}. Run again to retry those trials."
        case Rule.NO_BASELINE:
            failures = " and failed some candidate trials" if is_warning else ""
            return f"{count} in the gate tier had no baseline trials{failures}: {ids}. Record them."
    return _TEMPLATES[finding.rule].format(ids=ids, count=count)


def _format_block_tier_finding(cases: list[CaseResult], causes: list[FailureCause]) -> str:
    parts = [f"{format_count(len(cases), 'block-tier case')} did not pass every trial."]
    for cause, template in _CAUSE_TEMPLATES.items():
        if members := [case for case, case_cause in zip(cases, causes, strict=True) if case_cause is cause]:
            parts.append(template.format(format_list(map(_format_evidence, members))))
    return " ".join(parts)


def _format_evidence(case: CaseResult) -> str:
    counts = format_counts(case, is_confirmation=bool(case.confirm_cand_runs))
    if case.tier == "block" and case.confirm_cand_runs:  # the failure that blocks is in the screening trials
        counts = f"{format_counts(case)}, then {counts}"
    return f"{case.case_id} ({counts}{' in confirmation trials' if case.confirm_cand_runs else ''})"


def _format_group_finding(finding: findings.GroupFinding, ids: str) -> str:
    change, p_value = f"pass rate decreased by {100 * finding.decrease:.1f} points", format_p_value(finding.p_value)
    if measure := finding.measure:
        decrease = finding.decrease * (measure.high - measure.low) * (measure.scale[1] - measure.scale[0])
        name = "score" if measure.check in (None, "score") else f"{measure.check} score"
        change = f"{name} decreased by {decrease:.3g}"
    change += " in confirmation trials" if finding.is_confirmation else ""
    if finding.rule == Rule.SCORE:
        return f"{ids} passes as often, but its {change} ({p_value})."
    group = "The gate tier" if finding.kind is None else f"The kind {finding.kind}"
    count = format_count(finding.case_count, "case")
    table_note = " The table shows the screening trials." if finding.is_confirmation else ""
    summary = "regressed" if finding.decision is Decision.BLOCK else "regressed, but no more than under the controls"
    return f"{group} {summary}: its {change}, over {count} other than the worst one ({p_value}).{table_note}"


def _format_budget_finding(finding: findings.BudgetFinding) -> str:
    statistic, values, limit = format_budget(finding.result)
    if finding.decision == Decision.INCONCLUSIVE:
        cost_fix = "The trials must record tokens, and a model that has a list price or is in `prices`."
        fix = cost_fix if finding.result.measure == "cost" else "The trials do not record it."
        return f"The budget on {statistic} cannot be checked, because the value is unknown. {fix}"
    caveat = " This is not confirmed, and may be noise." if finding.decision == Decision.WARN else ""
    largest = f" Largest increases: {format_list(finding.largest_increases)}." if finding.largest_increases else ""
    return f"Over budget: {statistic} is {values}, and the limit is {limit}.{caveat}{largest}"
