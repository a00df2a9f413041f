"""The migration note."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf, isnan, nan

from .._utils.formatting import format_cost, format_count, format_list, format_percent, format_points, truncate
from ..comparison.rates import RateChange, compute_kind_changes, compute_rate_change
from ..comparison.summary import OutputSummary
from ..core import MOCK_MODEL_NOTICE, CaseStatus, Decision, Rule
from ..storage.verdict import VerdictRecord
from .document import Block, Bullets, CodeBlock, Details, Document, Heading, Paragraph, Table
from .verdict import (
    build_breakdowns,
    build_case_card,
    format_arm,
    format_newly_failing,
    format_pass_rate_change,
    format_rates,
    format_reasons,
    format_signoffs,
    format_tier_notes,
)

_MAX_EXAMPLES, _MAX_OTHER_EXAMPLES = 10, 2  # case cards of the best candidate, and of each other one
_MAX_KINDS, _MAX_VISIBLE_CANDIDATES, _MAX_VISIBLE_REASONS, _MAX_REASON_LENGTH = 30, 12, 4, 400
_LARGE_RATIO, _MIN_LATENCY_INCREASE_S = 1.2, 0.1  # the thresholds for an increase that qualifies the recommendation
_CHANGE_HEADER = ("Pass rate", "Change (95% interval)")
_OUTPUT_STATISTICS: dict[str, tuple[str, Callable[[float], str]]] = {
    "word_count": ("Words per output", "{:,.1f}".format),
    "json_rate": ("JSON outputs", format_percent),
    "code_fence_rate": ("Outputs with a code fence", format_percent),
    "truncation_rate": ("Truncated by the token limit", format_percent),
    "refusal_rate": ("Refusals", format_percent),
    "tool_call_rate": ("Outputs with a tool call", format_percent),
    "median_latency_s": ("Median request latency", "{:.2f} s".format),
    "p95_latency_s": ("95th percentile latency", "{:.2f} s".format),
    "input_tokens": ("Input tokens per request", "{:,.0f}".format),
    "output_tokens": ("Output tokens per request", "{:,.0f}".format),
    "cost_per_1000": ("Cost per 1,000 requests", format_cost),
}


@dataclass(frozen=True)
class MigrationCandidate:
    name: str
    record: VerdictRecord
    base_outputs: OutputSummary
    cand_outputs: OutputSummary
    adaptations: list[str]  # a sentence for each parameter that the endpoint does not support

    @cached_property
    def change(self) -> RateChange:
        return compute_rate_change(self.record.cases)

    @cached_property
    def rates(self) -> tuple[float, float, float, float, float]:
        """Both pass rates, their difference and its 95% interval: over the gated cases, or else all cases."""
        if gated := self.record.pass_rate_change:
            return gated.base_rate, gated.cand_rate, gated.delta, gated.low, gated.high
        return _get_rates(self.change)

    @property
    def regression_count(self) -> int:
        return sum(case.confirmed for case in self.record.cases)

    @property
    def sort_key(self) -> tuple[float, ...]:
        tiebreakers = -round(self.rates[2], 9), self.cand_outputs.cost_per_1000
        return self.record.decision.severity, self.regression_count, *(inf if isnan(x) else x for x in tiebreakers)


def build_migration_report(candidates: Sequence[MigrationCandidate], rollback_prompt: str | None) -> Document:
    ranked = sorted(candidates, key=lambda candidate: candidate.sort_key)
    best, baseline = ranked[0], candidates[0].record.baseline
    base_name, record = baseline.model or baseline.name, best.record
    names = format_list(item.name for item in candidates) if len(ranked) <= 3 else f"{len(ranked)} candidates"
    source = record.suite.name if record.suite.type == "suite" else "the recorded runs"
    scope = f"Evaluated on {record.created[:10]}, over {format_count(len(record.cases), 'case')} of {source}."
    rollback_target = f"this prompt on {base_name}" if rollback_prompt else format_arm(baseline)
    rollback = [
        Paragraph(f"Revert to {rollback_target}{f', whose hash is {baseline.hash}' if baseline.hash else ''}."),
        CodeBlock(rollback_prompt) if rollback_prompt else Paragraph("It has no prompt file to show."),
    ]
    other_details = [_build_details(candidate, _MAX_OTHER_EXAMPLES) for candidate in ranked[1:]]
    return [
        Heading(f"Migration note: {base_name} → {names}", 1),
        Paragraph(_format_recommendation(best, base_name, len(ranked)), is_bold=True),
        _build_tradeoff_table(best, base_name),
        Paragraph(f"{scope} {_format_cost_basis(best)}"),
        *([Paragraph(MOCK_MODEL_NOTICE)] if any(candidate.record.simulated for candidate in candidates) else []),
        Bullets(_format_findings(best)),
        *(_build_ranking(ranked) if other_details else ()),
        _build_details(best, _MAX_EXAMPLES),
        *(
            [Details(f"Details of {format_count(len(other_details), 'other candidate')}", other_details)]
            if other_details
            else []
        ),
        Details("Rollback", rollback),
    ]


def _format_recommendation(best: MigrationCandidate, base_name: str, candidate_count: int) -> str:
    record, increases = best.record, " and ".join(_format_large_increases(best))
    suffix = f" Its {increases}." if increases else ""
    match record.decision:
        case Decision.BLOCK if candidate_count > 1:
            return f"Stay on {base_name}. Every candidate is blocked; the best is {best.name}.{suffix}"
        case Decision.BLOCK:
            return f"Stay on {base_name}. {best.name} is blocked.{suffix}"
        case Decision.INCONCLUSIVE:
            return f"Stay on {base_name} for now. The evidence on {best.name} is insufficient.{suffix}"
        case _ if record.partial:
            return f"Evaluate {best.name} on the whole suite before switching: {record.partial}.{suffix}"
        case Decision.WARN:
            return f"Switch to {best.name} only after the warnings below are reviewed and accepted.{suffix}"
    condition = f" only if you accept that its {increases}" if increases else ""
    worse_count = best.change.worse_count
    caveat = f", but the pass rate is lower on {format_count(worse_count, 'case')}" if worse_count else ""
    return f"Switch to {best.name}{condition}. It passes the gate{caveat}."


def _format_large_increases(candidate: MigrationCandidate) -> Iterator[str]:
    for label, field, min_increase in [
        ("cost", "cost_per_1000", 0),
        ("median latency", "median_latency_s", _MIN_LATENCY_INCREASE_S),
        ("95th percentile latency", "p95_latency_s", 10 * _MIN_LATENCY_INCREASE_S),
    ]:
        base, cand = getattr(candidate.base_outputs, field), getattr(candidate.cand_outputs, field)
        if cand >= _LARGE_RATIO * base and cand - base > min_increase:
            yield f"{label} is {_format_ratio(base, cand)} the baseline's" if base else f"{label} rises from zero"


def _format_ratio(base: float, cand: float) -> str:
    if not base or isnan(ratio := cand / base):
        return "unknown"
    return f"{ratio:,.1f}×" if ratio >= 2 else f"{ratio:.2f}×"


def _format_statistic(outputs: OutputSummary, field: str) -> str:
    return "unknown" if isnan(value := getattr(outputs, field)) else _OUTPUT_STATISTICS[field][1](value)


def _build_tradeoff_table(candidate: MigrationCandidate, base_name: str) -> Table:
    base_rate, cand_rate, delta, *_ = candidate.rates
    change = "unknown" if isnan(delta) else f"{format_points(delta)} points"
    rows = [["Pass rate", format_percent(base_rate), format_percent(cand_rate), change]]
    arms = candidate.base_outputs, candidate.cand_outputs
    for field in ("cost_per_1000", "median_latency_s"):
        ratio = _format_ratio(*(getattr(arm, field) for arm in arms))
        rows.append([_OUTPUT_STATISTICS[field][0], *(_format_statistic(arm, field) for arm in arms), ratio])
    return Table(["Measure", base_name, candidate.name, "Change"], rows)


def _format_cost_basis(candidate: MigrationCandidate) -> str:
    arms = [arm for arm in (candidate.base_outputs, candidate.cand_outputs) if isnan(arm.cost_per_1000)]
    if any(isnan(arm.input_tokens + arm.output_tokens) for arm in arms):
        return "Cost is not compared, because an arm has no token counts, or was not sampled."
    if arms:
        return "Cost is not compared: add each model to the suite's `prices`."
    return "Costs are without prompt caching."


def _format_case_counts(candidate: MigrationCandidate) -> str:
    cases, change = candidate.record.cases, candidate.change
    if not change.case_count:
        return "No case could be compared."
    text = f"Newly failing cases: {format_newly_failing(cases)}. Fixed cases: {change.fixed_count:,}."
    worse_cases = sorted((case for case in cases if case.is_worse), key=lambda case: (not case.confirmed, case.delta))
    return text + (f" Lower pass rate: {format_list(case.case_id for case in worse_cases)}." if worse_cases else "")


def _format_findings(candidate: MigrationCandidate) -> list[str]:
    record = candidate.record
    reasons = [truncate(text, _MAX_REASON_LENGTH) for text in format_reasons(record) + format_signoffs(record)]
    if len(reasons) > _MAX_VISIBLE_REASONS + 1:
        reasons[_MAX_VISIBLE_REASONS:] = [f"{len(reasons) - _MAX_VISIBLE_REASONS:,} more findings are in the details."]
    return [*format_pass_rate_change(record), _format_case_counts(candidate), *reasons, *candidate.adaptations]


def _get_rates(change: RateChange) -> tuple[float, float, float, float, float]:
    return change.base_rate, change.cand_rate, change.delta, *(change.interval if change.case_count else (nan, nan))


def _format_change(rates: Sequence[float]) -> tuple[str, str]:
    base_rate, cand_rate, *deltas = rates
    delta = "unknown" if isnan(deltas[0]) else "{} ({} to {})".format(*map(format_points, deltas))
    return format_rates(base_rate, cand_rate), delta


def _build_ranking(ranked: Sequence[MigrationCandidate]) -> Iterator[Block]:
    header = ["Candidate", "Verdict", *_CHANGE_HEADER, "Newly failing", "Confirmed worse", "Cost per 1,000", "Latency"]
    rows = [_build_candidate_row(candidate) for candidate in ranked]
    yield from (Heading("Candidates", 2), Table(header, rows[:_MAX_VISIBLE_CANDIDATES]))
    if other_rows := rows[_MAX_VISIBLE_CANDIDATES:]:
        yield Details(format_count(len(other_rows), "lower-ranked candidate"), [Table(header, other_rows)])
    if names := format_list(candidate.name for candidate in ranked[1:] if candidate.adaptations):
        yield Paragraph(f"Evaluated with adapted parameters, which the details list: {names}.")


def _build_candidate_row(candidate: MigrationCandidate) -> list[str]:
    record = candidate.record
    is_tested = all(case.status != CaseStatus.NOT_TESTED for case in record.cases)
    counts = format_newly_failing(record.cases), f"{candidate.regression_count:,}" if is_tested else "not tested"
    statistics = (_format_statistic(candidate.cand_outputs, field) for field in ("cost_per_1000", "median_latency_s"))
    return [candidate.name, record.decision, *_format_change(candidate.rates), *counts, *statistics]


def _build_details(candidate: MigrationCandidate, max_examples: int) -> Details:
    summary = f"{candidate.name}: {candidate.record.decision}. Kinds, regressions, outputs and parameters"
    return Details(summary, list(_build_sections(candidate, max_examples)))


def _build_sections(candidate: MigrationCandidate, max_examples: int) -> Iterator[Block]:
    record = candidate.record
    notes = [f"Candidate: {format_arm(record.candidate)}.", *format_pass_rate_change(record)]
    notes += [_format_case_counts(candidate), *format_reasons(record)]
    notes += [f"This covers part of the suite: {record.partial}."] if record.partial else []
    yield Bullets([*notes, *format_tier_notes(record), *record.notes])

    kind_changes = list(compute_kind_changes(record.cases).items())
    rows = [
        [
            kind,
            f"{change.case_count:,}",
            *_format_change(_get_rates(change)),
            f"{change.better_count:,}",
            f"{change.worse_count:,}",
        ]
        for kind, change in kind_changes[:_MAX_KINDS]
    ]
    yield from (Heading("Changes by kind"), Table(["Kind", "Cases", *_CHANGE_HEADER, "Better", "Worse"], rows))
    yield Paragraph("Better and Worse count the cases whose pass rate increased or decreased by any amount.")
    if omitted_count := len(kind_changes) - len(rows):
        yield Paragraph(f"Not shown: {format_count(omitted_count, 'kind')} with no larger decrease.")

    yield from _build_regressions(record, max_examples)
    yield from build_breakdowns(record, include_kinds=False)
    yield from _build_output_statistics(candidate)
    is_live = record.candidate.type == "prompt"
    default = "No parameter was adapted." if is_live else "The trials were recorded, so no parameter was tested."
    signoffs = format_signoffs(record) or ["No regression is signed off."]
    yield from (Heading("Parameters and sign-offs"), Bullets((candidate.adaptations or [default]) + signoffs))


def _build_regressions(record: VerdictRecord, max_examples: int) -> Iterator[Block]:
    blocking_ids, confirmed, unconfirmed = record.get_case_ids(Rule.BLOCK_TIER, Rule.CRITICAL), [], []
    for case in sorted(record.cases, key=lambda case: case.wording_sensitive):
        if case.confirmed or case.case_id in blocking_ids or case.status == CaseStatus.SIGNED_OFF:
            confirmed.append(case)
        elif case.is_worse:
            unconfirmed.append(case)
    yield Heading("Regressions")
    yield Paragraph(f"Confirmed, blocking or signed off: {format_list(case.case_id for case in confirmed) or 'none'}.")
    if unconfirmed:
        ids = format_list(case.case_id for case in unconfirmed)
        yield Paragraph(f"Lower pass rate, not confirmed individually ({len(unconfirmed):,}): {ids}.")
    examples = [case for case in confirmed or unconfirmed if case.cand_output is not None]
    yield from (build_case_card(case, record) for case in examples[:max_examples])


def _build_output_statistics(candidate: MigrationCandidate) -> Iterator[Block]:
    rows, unknown = [], []
    for field, (label, _) in _OUTPUT_STATISTICS.items():
        values = [_format_statistic(arm, field) for arm in (candidate.base_outputs, candidate.cand_outputs)]
        if set(values) == {"unknown"}:
            unknown.append(label)
        else:
            rows.append([label, *values])
    yield Heading("Output statistics")
    if rows:
        yield Table(["Statistic", "Baseline", "Candidate"], rows)
    if unknown:
        yield Paragraph(f"Unknown: {'; '.join(unknown)}." if rows else "The trials record only passes and failures.")
