"""The report of a verdict. Imports neither numpy nor pandas."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial

from .._utils.formatting import (
    format_cost,
    format_count,
    format_list,
    format_number,
    format_p_value,
    format_percent,
    format_points,
    truncate,
)
from ..comparison.rates import compute_kind_changes
from ..core import MOCK_MODEL_NOTICE, TIERS, CaseStatus, Change, ControlOutcome, Decision, Rule
from ..core.enums import MAX_FALSE_BLOCK_RATE
from ..storage.verdict import BudgetResult, CaseResult, Stability, Subject, VerdictRecord
from .calibration import format_agreement
from .document import Banner, Block, Bullets, CaseCard, Document, Heading, Output, Paragraph, Table

_MAX_ITEMS = 20  # in a table or list
_HEADLINES = {
    Decision.PASS: "No regression detected.",
    Decision.WARN: "Review required before release.",
    Decision.BLOCK: "The change violates a blocking rule.",
    Decision.INCONCLUSIVE: "Insufficient evidence to decide.",
}
_BLOCK_EXPLANATIONS = {
    ControlOutcome.LARGE_DECREASE: "the decrease exceeds 10 points, so it was not compared with neutral rewrites",
    ControlOutcome.INCOMPLETE: "too many trials of the neutral rewrites had errors; run again to retry them",
    ControlOutcome.INSENSITIVE: "no neutral rewrite of the baseline was shown to break a case",
    ControlOutcome.SPECIFIC_REGRESSIONS: "this change breaks too many cases that no rewrite breaks",
    ControlOutcome.NET_DECREASE: "the net decrease exceeds that of the worst rewrite by more than the margin",
}


def build_verdict_report(record: VerdictRecord, include_cases: bool = True) -> Document:
    blocks = build_verdict_summary(record)
    if record.steadiness:
        blocks += _build_list("A/A test: is this suite stable enough to gate on?", _format_stability(record.steadiness))
    blocks += [Heading("Tiers"), _build_tier_table(record)]
    if tier_notes := list(format_tier_notes(record)):
        blocks.append(Bullets(tier_notes))
    blocks += build_breakdowns(record)
    if include_cases and (cases := _select_changed_cases(record)):
        blocks += [Heading(f"Changed cases ({len(cases):,})"), *(build_case_card(case, record) for case in cases)]
    elif include_cases:
        blocks += [Heading("Changed cases"), Paragraph("None.")]
    usage = record.usage
    cost = format_cost(usage.cost if usage.calls else 0)
    usage_text = (
        f"{format_count(usage.calls, 'request')}, {usage.input_tokens:,} input and {usage.output_tokens:,} output "
        f"tokens, {format_count(usage.cached_samples, 'cached sample')}. Cost: {cost}."
    )
    usage_text += f" {format_count(usage.expired_samples, 'cached sample')} had expired." * bool(usage.expired_samples)
    return [*blocks, *_build_list("Notes", _format_case_notes(record)), Heading("Usage"), Paragraph(usage_text)]


def build_verdict_summary(record: VerdictRecord) -> list[Block]:
    """Return the decision, its reasons and the identity of both arms."""
    is_signed_off = record.signoffs and record.decision == Decision.PASS
    headline = "No regression detected, apart from those signed off." if is_signed_off else _HEADLINES[record.decision]
    blocks: list[Block] = [Banner(record.decision, headline)]
    if reasons := format_reasons(record) + format_signoffs(record):
        blocks.append(Bullets(reasons))
    lines = format_pass_rate_change(record)
    lines += [f"{format_arm(record.baseline)} → {format_arm(record.candidate)}, on {record.suite.name}."]
    lines += [f"This is a partial verdict: {record.partial}."] if record.partial else []
    lines += [MOCK_MODEL_NOTICE] if record.simulated else []
    return [*blocks, *map(Paragraph, lines + record.notes)]


def format_reasons(record: VerdictRecord) -> list[str]:
    errors = [f"{format_count(count, 'trial')} had an error: {error}" for error, count in record.errors.items()]
    reasons = [reason.message for reason in record.reasons] + format_control_outcome(record)
    return errors + reasons if record.decision == Decision.INCONCLUSIVE else reasons + errors  # the cause is first


def format_control_outcome(record: VerdictRecord) -> list[str]:
    """Explain why the controls did not relax a block. A relaxed block has the reason `wording_sensitivity` instead."""
    if not record.controls or record.controls.outcome is ControlOutcome.WITHIN_CONTROLS:
        return []
    text = f"The block stands: {_BLOCK_EXPLANATIONS[record.controls.outcome]}."
    if record.controls.outcome in (ControlOutcome.SPECIFIC_REGRESSIONS, ControlOutcome.NET_DECREASE):
        ids = record.get_case_ids(Rule.CASE, Rule.REGRESSION_COUNT, Rule.OVERALL, Rule.KIND, Rule.SCORE)
        # The overall test lists every decrease, however small, so the flagged cases take precedence.
        flagged = [case for case in record.cases if case.status == CaseStatus.NOT_TESTED]
        regressions = flagged or [case for case in record.cases if case.case_id in ids]
        text = format_control_comparison(regressions, record.controls.break_counts, text)
    return [text]


def format_control_comparison(regressions: list[CaseResult], break_counts: list[int], conclusion: str) -> str:
    specific = [case.case_id for case in regressions if not case.wording_sensitive]
    shared = [case.case_id for case in regressions if case.wording_sensitive]
    if not shared:
        overlap = "but none of these" if len(specific) != 1 else "but not this one"
    elif len(regressions) == 1:
        overlap = "including this one"
    else:
        overlap = f"including {'' if specific else 'all '}{len(shared):,} of these"
    low, high = min(break_counts), max(break_counts)
    text = (
        f"{format_count(len(regressions), 'case')} regressed. Neutral rewrites of the baseline break "
        f"{low if low == high else f'{low} to {high}'}, {overlap}. {conclusion}"
    )
    groups = {"Specific to this change": specific, "Wording-sensitive": shared}
    return text + "".join(f" {label}: {format_list(ids)}." for label, ids in groups.items() if ids)


def format_pass_rate_change(record: VerdictRecord) -> list[str]:
    if not (change := record.pass_rate_change):
        return []
    margin = f"the margin of {100 * change.margin:g} {'point' if change.margin == 0.01 else 'points'}"
    if change.conclusion == "better":
        conclusion = "On average the candidate is better."
    elif change.conclusion:
        conclusion = f"On average the candidate is no worse than {margin}."
    elif change.low > -change.margin:
        conclusion = "The evidence is incomplete, so no conclusion is drawn."
    elif change.high < -change.margin:
        conclusion = f"The decrease exceeds {margin}."
    else:
        conclusion = f"A decrease larger than {margin} is not ruled out."
    count, rates = format_count(change.case_count, "gated case"), format_rates(change.base_rate, change.cand_rate)
    count += ", including those signed off" if record.signoffs else ""
    delta, low, high = map(format_points, (change.delta, change.low, change.high))
    return [f"Pass rate over {count}: {rates}, {delta} points (95% interval {low} to {high}). {conclusion}"]


def format_newly_failing(cases: Iterable[CaseResult]) -> str:
    """Count the cases that passed every screening trial in the baseline only, and the unconfirmed ones among them."""
    statuses = [case.status for case in cases if case.change == Change.BROKE]
    unconfirmed_count = statuses.count(CaseStatus.NOT_CONFIRMED)
    return f"{len(statuses):,}" + f" ({unconfirmed_count:,} not confirmed)" * bool(unconfirmed_count)


def format_signoffs(record: VerdictRecord) -> list[str]:
    return [f"{item.case_id} was signed off by {item.owner} on {item.date}: {item.reason}" for item in record.signoffs]


def format_arm(arm: Subject) -> str:
    served = f", served as {format_list(arm.served_models, 3)}" if arm.served_models not in ([], [arm.model]) else ""
    return f"{arm.name} ({arm.model}{served})" if arm.model else arm.name


def format_rates(base_rate: float | None, cand_rate: float | None) -> str:
    return f"{format_percent(base_rate)} → {format_percent(cand_rate)}"


def format_counts(case: CaseResult, is_confirmation: bool = False) -> str:
    if is_confirmation:
        return (
            f"{case.confirm_base_passes}/{case.confirm_base_runs} → {case.confirm_cand_passes}/{case.confirm_cand_runs}"
        )
    return f"{case.base_passes}/{case.base_runs} → {case.cand_passes}/{case.cand_runs}"


def format_budget(budget: BudgetResult) -> tuple[str, str, str]:
    """Return the statistic's name, its values in both arms, and its limit."""
    name = f"p{budget.percentile:g}" if budget.percentile else "median" if budget.measure == "latency_s" else "mean"
    name += f" {budget.measure} for {budget.kind}" if budget.kind else f" {budget.measure}"
    format_value = partial(format_cost, digits=3) if budget.measure == "cost" else format_number
    values = " → ".join("unknown" if value is None else format_value(value) for value in (budget.base, budget.cand))
    limits = [format_value(budget.max)] if budget.max else []
    limits += [] if budget.rise is None else [f"an increase of {100 * budget.rise:g}%"]
    return name, values, " and ".join(limits)


def _format_stability(stability: Stability) -> Iterator[str]:
    is_bar_too_high = (stability.bar_miss_chance or 0) > MAX_FALSE_BLOCK_RATE
    if stability.blocking_cases or is_bar_too_high:
        yield "No: an unchanged prompt will often be blocked."
    elif (stability.block_chance or 0) > MAX_FALSE_BLOCK_RATE:
        yield "Too few trials to assess the block tier. Run again with a higher k."
    else:
        yield "Yes, based on these trials."
    yield f"Flaky gated cases: {format_list(stability.flickering, _MAX_ITEMS) or 'none'}."
    if stability.blocking_cases:
        cases = format_list(f"{name} ({format_percent(p, 0)} of gates)" for name, p in stability.blocking_cases.items())
        yield f"These block-tier cases block an unchanged prompt: {cases}. Fix them, or move them to another tier."
    if stability.block_chance is not None:
        yield f"Block tier: the estimated false block rate is {format_percent(stability.block_chance, 0)}."
    if stability.bar_miss_chance is not None:
        bar, rate = format_percent(stability.bar), format_percent(stability.bar_miss_chance, 0)
        advice = " Lower or remove the bar." if is_bar_too_high else ""
        yield f"Bar of {bar}: the estimated false block rate is {rate}.{advice}"


def _build_tier_table(record: VerdictRecord) -> Table:
    rows = []
    for tier in record.tiers:
        rates = format_rates(tier.base_pass_rate, tier.pass_rate), format_rates(tier.base_pass_k, tier.pass_k)
        k = str(tier.k) if tier.base_k in (None, tier.k) or tier.base_pass_k is None else f"{tier.base_k} → {tier.k}"
        newly_failing = format_newly_failing(case for case in record.cases if case.tier == tier.tier)
        rows.append([tier.tier, f"{tier.cases:,}", k, *rates, newly_failing, f"{tier.fixed:,}"])
    return Table(["Tier", "Cases", "k", "Pass rate", "pass^k", "Newly failing", "Fixed"], rows)


def format_tier_notes(record: VerdictRecord) -> Iterator[str]:
    gated_tiers = [tier for tier in record.tiers if tier.tier != "report"]
    for tier in gated_tiers:
        if tier.tier == "block" and tier.passes == tier.runs > 0:
            yield (
                f"Block tier: all {format_count(tier.runs, 'trial')} passed. The 95% upper bound on the failure rate "
                f"is {format_percent(tier.miss_bound)} overall, and {format_percent(tier.case_miss_bound)} per case."
            )
        if tier.tier == "gate" and tier.pass_k is not None:
            yield (
                f"Gate tier: {format_percent(tier.pass_k)} of cases pass every trial (pass^{tier.k}; Wilson lower "
                f"bound {format_percent(tier.pass_k_low)}). {tier.broke:,} newly failing and {tier.fixed:,} "
                f"fixed in screening (McNemar {format_p_value(tier.mcnemar_p)}, not used in the decision)."
            )
    if record.decision == Decision.PASS and gated_tiers:
        k = gated_tiers[-1].k
        yield (
            f"Detection limit at k={k}: a case with a 20% failure rate passes all {k} trials with probability "
            f"{format_percent(0.8**k, 0)}, and one with a 45% failure rate with {format_percent(0.55**k, 0)}."
        )


def build_breakdowns(record: VerdictRecord, include_kinds: bool = True) -> Iterator[Block]:
    """Yield the optional sections: metrics, kinds, scores, judges, budgets and paraphrase groups."""
    rows = []
    for metric in record.metrics:
        values = (
            format_percent(x) if metric.is_share or x is None else f"{x:,.4g}" for x in (metric.base, metric.cand)
        )
        rows.append([metric.name, *values])
    yield from _build_table("Metrics", ["Metric", "Baseline", "Candidate"], rows, max_rows=len(rows))

    if include_kinds and len(changes := compute_kind_changes(record.cases)) > 1:
        rows = [
            [kind, f"{change.case_count:,}", format_rates(change.base_rate, change.cand_rate)]
            for kind, change in changes.items()
            if change.delta < 0
        ]
        yield from _build_table("Kinds with a lower pass rate (screening)", ["Kind", "Cases", "Pass rate"], rows)

    rows = []
    for score in sorted(record.scores, key=lambda s: (s.check, 0 if s.base is None else s.score - s.base)):
        means = f"{'unknown' if score.base is None else f'{score.base:.2f}'} → {score.score:.2f}"
        worst_case = f"{score.worst_case} ({format_number(score.worst_score)})"
        rows.append([score.check, score.kind, means, f"{score.score_sd:.2f}", worst_case])
    yield from _build_table("Scores", ["Check", "Kind", "Mean", "SD", "Worst case"], rows)

    yield from _build_list("Judges", _format_judges(record))
    rows = [[*format_budget(budget), budget.decision] for budget in record.budgets]
    yield from _build_table("Budgets", ["Per request", "Measured", "Limit", "Result"], rows)
    yield from _build_table("Paraphrase groups", ["Group", "Candidate", "Passes"], _build_group_rows(record.cases))


def _build_table(title: str, header: list[str], rows: list[list[str]], max_rows: int = _MAX_ITEMS) -> Iterator[Block]:
    if rows:
        yield from (Heading(title), Table(header, rows[:max_rows]))
    if len(rows) > max_rows:
        yield Paragraph(f"Not shown: {format_count(len(rows) - max_rows, 'more row')}.")


def _build_list(title: str, lines: Iterator[str]) -> list[Block]:
    return [Heading(title), Bullets(items)] if (items := list(lines)) else []


def _format_judges(record: VerdictRecord) -> Iterator[str]:
    for judge in record.judges[:_MAX_ITEMS]:
        status = format_agreement(judge.calibration) if judge.calibration else "not calibrated"
        yield f"{judge.name} ({judge.model}, version {judge.hash[:8]}) is {status}."
    if len(record.judges) > _MAX_ITEMS:
        yield f"Not shown: {format_count(len(record.judges) - _MAX_ITEMS, 'more judge')}."


def _build_group_rows(cases: list[CaseResult]) -> list[list[str]]:
    """Describe paraphrase groups. In an inconsistent one, only some cases pass a majority of their trials."""
    groups, inconsistent, changed = defaultdict(list), [], []
    for case in sorted(cases, key=lambda case: case.case_id):
        if case.group and case.cand_runs:
            groups[case.group].append(case)
    for name, members in groups.items():
        counts = format_list(f"{case.case_id} {format_counts(case)}" for case in members)
        if len({2 * case.cand_passes > case.cand_runs for case in members}) > 1:
            inconsistent.append([name, "inconsistent", counts])
        elif len(members) > 1 and any(case.delta for case in members):
            changed.append([name, "consistent", counts])
    return inconsistent + changed


def _select_changed_cases(record: VerdictRecord) -> list[CaseResult]:
    """Return the changed cases, most severe first, with the cases of a paraphrase group adjacent."""
    blocking_ids = record.get_case_ids(Rule.BLOCK_TIER, Rule.CRITICAL)
    group_test_ids = record.get_case_ids(Rule.OVERALL, Rule.KIND, Rule.SCORE)
    cases = [
        case
        for case in record.cases
        if case.change in (Change.BROKE, Change.WORSE, Change.BETTER, Change.FIXED)
        or case.case_id in blocking_ids
        or (case.case_id in group_test_ids and case.broken_checks)
    ]
    cases.sort(key=lambda case: case.wording_sensitive)
    cases.sort(key=lambda c: (c.case_id not in blocking_ids, not c.confirmed, (c.delta or 0) > 0, TIERS.index(c.tier)))
    groups = defaultdict(list)
    for index, case in enumerate(cases):
        groups[case.group or index].append(case)
    return [case for members in groups.values() for case in members]


def _format_case_change(case: CaseResult) -> str:
    if case.tier == "block" and case.delta is not None and case.cand_passes < case.cand_runs:
        return "failed"  # the block-tier reason gives the cause, which may not be the change
    if case.status == CaseStatus.NOT_CONFIRMED and case.is_worse:
        return "lower in screening" if case.confirm_cand_runs else "lower pass rate"
    return case.change


def _format_untested_status(record: VerdictRecord) -> str:
    cause = (
        "the gate had already blocked" if record.decision == Decision.BLOCK else "the overall test found the decrease"
    )
    return f"tested individually because {cause}"


def build_case_card(case: CaseResult, record: VerdictRecord) -> CaseCard:
    summary = f"{format_counts(case)}  {_format_case_change(case)} ({case.tier} tier, {case.kind})"
    if case.wording_sensitive:
        summary += ", wording-sensitive"
    if case.broken_checks:
        summary += f", check {case.broken_checks}"
        if case.change == Change.SAME and case.base_score is not None and case.cand_score is not None:
            summary += f", mean score {case.base_score:.2f} → {case.cand_score:.2f}"
    if case.group:
        summary += f", paraphrase group {case.group}"
    if case.context_changed:
        summary += ", context changed"
    if case.status:
        summary += (
            f", not {_format_untested_status(record)}" if case.status == CaseStatus.NOT_TESTED else f", {case.status}"
        )
    if case.confirm_cand_runs:
        summary += f"; confirmation trials {format_counts(case, is_confirmation=True)}"
    arms = [("baseline", case.base_output, case.base_failure), ("candidate", case.cand_output, case.cand_failure)]
    outputs = [Output(label, text or "(empty)", failure) for label, text, failure in arms if text is not None]
    contexts = [("baseline", case.base_context), ("candidate", case.cand_context)]
    inputs = [case.input, *(f"[{label} context] {truncate(text, 600)}" for label, text in contexts if text)]
    return CaseCard(case.case_id, summary, "\n".join(filter(None, inputs)) or None, outputs)


def _format_case_notes(record: VerdictRecord) -> Iterator[str]:
    cases, flaky, always_failing = record.cases, [], []
    for case in cases:
        base = case.base_passes + case.confirm_base_passes, case.base_runs + case.confirm_base_runs
        cand = case.cand_passes + case.confirm_cand_passes, case.cand_runs + case.confirm_cand_runs
        if case.tier == "gate" and not case.confirmed:
            if all(0 < passes < trials for passes, trials in (base, cand)):
                flaky.append(case)
            elif all(0 == passes < trials for passes, trials in (base, cand)):
                always_failing.append(case)
    notes = {
        "Flaky in both arms (consider a quarantine)": flaky,
        "Always failing in both arms": always_failing,
        f"Not {_format_untested_status(record)}": [c for c in cases if c.status == CaseStatus.NOT_TESTED],
        "Retrieved context differs between the arms": [case for case in cases if case.context_changed],
        "Quarantined": [case for case in cases if case.status == CaseStatus.QUARANTINED],
    }
    for change in (Change.ADDED, Change.REMOVED, Change.EDITED):
        notes[f"Not compared ({change})"] = [case for case in cases if case.change == change]
    for label, members in notes.items():
        if members:
            yield f"{label}: {format_list((case.case_id for case in members), _MAX_ITEMS)}."
