"""Builds the verdict from a decision result. A verdict is never modified afterwards."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import isnan, nan
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .. import __version__
from .._utils import to_text, truncate
from .._utils.formatting import truncate_at_difference
from ..comparison.diff import COUNT_COLUMNS, compute_diff_columns, sort_worst_first
from ..comparison.pairing import PairedRuns
from ..comparison.rates import compute_rate_change
from ..comparison.summary import extract_metric_values, summarize_passes, summarize_scores
from ..core import TIERS, CaseStatus, Change, Decision, Prompt, is_mock_model
from ..core.table import MAX_TEXT_LENGTH, TrialTable
from ..decision.findings import CheckFinding
from ..decision.rules import DecisionResult
from ..reports.findings import build_reason
from ..stats import compute_failure_rate_bound, compute_mcnemar_p_value, compute_wilson_interval
from ..storage import verdict as stored
from ..storage.baseline import BaselineRecord
from ..storage.record import get_timestamp
from ..storage.sidecars import read_calibrations
from ..storage.verdict import CaseResult, Subject
from ..suite.policy import Policy
from ..suite.suite import Suite
from .verdict import Verdict
lazy from ..providers.target import Target
lazy from ..sampling.jobs import UsageCounter

_RECORDED_RUNS = Subject(name="recorded runs")
_SUBJECT_TYPES: dict[type, Any] = {Prompt: "prompt", BaselineRecord: "baseline", Suite: "suite"}
_TEXT_COLUMNS = ["case_id", "kind", "group", "input"] + [
    f"{arm}_{column}" for arm in ("base", "cand") for column in ("output", "failure", "context", "model")
]


def describe_subject(subject: Target | Suite) -> Subject:
    subject_type, sources = _SUBJECT_TYPES.get(type(subject), "function"), subject.sources
    return Subject(
        name=Path(subject.name).name if sources and subject_type != "function" else subject.name,
        type=subject_type,
        hash=subject.hash,
        hashes=getattr(subject, "hashes", {}),
        files={str(path): file_hash for path, file_hash in sources.items()},
    )


def build_verdict(
    result: DecisionResult,
    suite: Suite | None,
    *,
    baseline: Subject = _RECORDED_RUNS,
    candidate: Subject = _RECORDED_RUNS,
    usage: UsageCounter | None = None,
    notes: Sequence[str] = (),
    stability: stored.Stability | None = None,
    ref_suite_hash: str | None = None,
) -> Verdict:
    paired, columns = result.paired, compute_diff_columns(result.paired)
    base, cand = paired.base.trials, paired.cand.trials
    cases, judges = _build_cases(result, columns), _build_judges(suite) if suite else []
    baseline, candidate = _add_models(baseline, base), _add_models(candidate, cand)
    if (
        baseline.model == candidate.model
        and baseline.served_models
        and {*candidate.served_models} - {*baseline.served_models}
    ):
        served = (", ".join(subject.served_models) for subject in (baseline, candidate))
        notes = [*notes, "The served model changed from {} to {}.".format(*served)]
    messages = [*base.error[np.isnan(base.passed)], *cand.error[np.isnan(cand.passed)]]
    errors = Counter(truncate(text, 400) if isinstance(text, str) else "no result was recorded" for text in messages)
    policy = suite.policy if suite else Policy()
    record = stored.VerdictRecord(
        format=1,
        decision=result.decision,
        reasons=[build_reason(finding, cases) for finding in result.findings],
        created=get_timestamp(),
        promptreg=__version__,
        simulated=any(map(is_mock_model, {*base.model, *cand.model, *(judge.model for judge in judges)})),
        notes=list(notes),
        partial=suite.partial if suite else None,
        valid_until=min((entry.expires for entry in policy.quarantine.values() if not entry.has_expired), default=None),
        baseline=baseline,
        candidate=candidate,
        suite=describe_subject(suite) if suite else Subject(name="no suite"),
        ref_suite_hash=ref_suite_hash,
        usage=_build_usage(usage) if usage else stored.Usage(),
        errors=dict(errors.most_common(5)),
        error_kinds={kind.value: count for kind, count in (base.error_counts + cand.error_counts).items()},
        tiers=[_build_tier(tier, paired) for tier in TIERS if tier in paired.tiers],
        metrics=list(_build_metrics(paired, suite)) if suite else [],
        scores=list(_build_scores(paired)),
        budgets=result.budgets,
        judges=judges,
        pass_rate_change=_build_pass_rate_change(result, cases, policy.tiers.gate.margin),
        controls=result.controls and stored.ControlSummary(**result.controls._asdict()),
        steadiness=stability,
        signoffs=result.signoffs,
        cases=[cases[index] for index in sort_worst_first(columns)],
    )
    return Verdict(record)


def _build_cases(result: DecisionResult, diff_columns: dict[str, Any]) -> list[CaseResult]:
    confirmation = zip(COUNT_COLUMNS, result.confirmation_counts.table_columns, strict=True)
    arrays = diff_columns | {f"confirm_{name}": counts for name, counts in confirmation}
    arrays |= {"status": result.statuses, "confirmed": result.statuses == CaseStatus.CONFIRMED}
    is_broken_by_control = np.isin(range(len(result.statuses)), result.controls.broken_cases if result.controls else [])
    arrays["wording_sensitive"] = is_broken_by_control & (diff_columns["delta"] < 0)
    columns = {name: np.where(pd.isna(values), np.array(None), values).tolist() for name, values in arrays.items()}
    for finding in result.findings:
        for index, example in finding.examples.items() if isinstance(finding, CheckFinding) else ():
            columns["cand_output"][index], columns["cand_failure"][index] = example
    for index, outputs in enumerate(zip(columns["base_output"], columns["cand_output"], strict=True)):
        if any(isinstance(output, str) and len(output) > MAX_TEXT_LENGTH for output in outputs) and None not in outputs:
            texts = [to_text(getattr(output, "full_text", output)) for output in outputs]
            columns["base_output"][index], columns["cand_output"][index] = truncate_at_difference(
                texts, MAX_TEXT_LENGTH
            )
    for name in _TEXT_COLUMNS:
        columns[name] = [None if text is None else truncate(to_text(text), MAX_TEXT_LENGTH) for text in columns[name]]
    return [CaseResult(**dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]


def _build_pass_rate_change(
    result: DecisionResult, cases: list[CaseResult], margin: float
) -> stored.PassRateChange | None:
    change = compute_rate_change(case for case in cases if case.tier != "report")
    if not change.case_count:
        return None
    low, high = change.interval
    # The interval omits trials with errors, which can bias it.
    is_supported = low > -margin and all(finding.decision is not Decision.INCONCLUSIVE for finding in result.findings)
    return stored.PassRateChange(
        case_count=change.case_count,
        base_rate=change.base_rate,
        cand_rate=change.cand_rate,
        delta=change.delta,
        low=low,
        high=high,
        margin=margin,
        conclusion=("better" if low > 0 else "no_worse_than_margin") if is_supported else None,
    )


def _add_models(subject: Subject, trials: TrialTable) -> Subject:
    models, served_models = (sorted(map(str, {*column} - {None})) for column in (trials.model, trials.served_model))
    return subject.replace(model=", ".join(models) or None, served_models=served_models)


def _build_usage(usage: UsageCounter) -> stored.Usage:
    return stored.Usage(
        calls=usage.request_count,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cached_samples=usage.cached_sample_count,
        expired_samples=usage.expired_sample_count,
        cost=_nan_to_none(usage.cost),
    )


def _build_tier(tier: str, paired: PairedRuns) -> stored.TierResult:
    in_tier = paired.tiers == tier
    counts, (base_errors, cand_errors) = paired.counts[in_tier], (a.count_trials(~a.is_scored) for a in paired.arms)
    base_counts = counts.base_passes, counts.base_trials, base_errors[in_tier]
    cand_counts = counts.cand_passes, counts.cand_trials, cand_errors[in_tier]
    cand = summarize_passes(*cand_counts)
    base = summarize_passes(*base_counts, min(summarize_passes(*base_counts).k, cand.k))
    broke, fixed = (int((paired.changes[in_tier] == change).sum()) for change in (Change.BROKE, Change.FIXED))
    return stored.TierResult(
        tier=tier,
        cases=cand.cases,
        k=cand.k,
        base_k=base.k,
        base_pass_rate=_nan_to_none(base.pass_rate),
        pass_rate=_nan_to_none(cand.pass_rate),
        base_pass_k=_nan_to_none(base.pass_k),
        pass_k=_nan_to_none(cand.pass_k),
        pass_k_low=_nan_to_none(float(compute_wilson_interval(cand.pass_k, cand.complete_case_count)[0])),
        passes=cand.passes,
        runs=cand.runs,
        broke=broke,
        fixed=fixed,
        mcnemar_p=compute_mcnemar_p_value(broke, fixed),
        miss_bound=float(compute_failure_rate_bound(cand.runs - cand.passes, cand.runs)),
        case_miss_bound=float(compute_failure_rate_bound(0, int(counts.cand_trials.min()))),
    )


def _build_metrics(paired: PairedRuns, suite: Suite) -> Iterator[stored.MetricResult]:
    for name, metric in suite.policy.metrics.items():
        arms = [extract_metric_values(arm.trials.output, paired.kinds[arm.case_indices], metric) for arm in paired.arms]
        base, cand = (float(np.mean(values)) if values else None for values in arms)
        is_proportion = all(isinstance(value, bool) for values in arms for value in values)
        yield stored.MetricResult(name=name, base=base, cand=cand, is_share=is_proportion)


def _build_scores(paired: PairedRuns) -> Iterator[stored.ScoreResult]:
    for check, _, _, (low, high) in paired.measures:
        base_scores, cand_scores = (low + (high - low) * arm.get_scores(check) for arm in paired.arms)
        base_means = np.where(paired.is_edited, nan, paired.base.compute_means(base_scores))  # the judge may differ
        means, mean_squares = paired.cand.compute_means(cand_scores), paired.cand.compute_means(cand_scores**2)
        for kind, cases in pd.Series(means).groupby(paired.kinds.astype(str)).indices.items():
            shared = cases[~np.isnan(base_means[cases] + means[cases])]
            cases, base = (shared, base_means[shared].mean()) if len(shared) else (cases, None)
            if summary := summarize_scores(paired.case_ids[cases].astype(str), means[cases], mean_squares[cases]):
                yield stored.ScoreResult(check=check or "score", kind=kind, base=base, **summary._asdict())


def _build_judges(suite: Suite) -> list[stored.JudgeResult]:
    judges = {judge.hash: (check.name, judge) for case in suite for check, judge in case.judges}
    calibrations = read_calibrations(suite.path) if judges else {}
    return [
        stored.JudgeResult(name=name, model=str(judge.prompt.model), hash=key, calibration=calibrations.get(key))
        for key, (name, judge) in judges.items()
    ]


def _nan_to_none(value: float) -> float | None:
    return None if isnan(value) else value
