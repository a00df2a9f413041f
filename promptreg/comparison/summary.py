"""Summary statistics of one arm: pass rates, scores, metrics and output features."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._utils import get_field
from ..core import FinishReason, Reply
from ..core.table import ObjectArray, TrialTable
from ..stats import BoolArray, FloatArray, IntArray, compute_pass_k
lazy from ..checks.expected import match_value
lazy from ..checks.text import is_refusal
lazy from ..suite.policy import Metric


class PassSummary(NamedTuple):
    """The fields are named as the columns of `summarize`, in which `runs` counts scored trials."""

    cases: int
    runs: int
    passes: int
    errors: int
    pass_rate: float
    k: int
    pass_k: float
    pass_at_k: float
    flaky: int
    scored_case_count: int  # the sample size of `pass_rate`
    complete_case_count: int  # the sample size of `pass_k`: cases with at least k scored trials


def summarize_passes(passes: IntArray, trials: IntArray, errors: IntArray, k: int | None = None) -> PassSummary:
    """Summarize per-case counts. `k` defaults to the most frequent number of scored `trials`."""
    is_scored = trials > 0
    k = k or (int(np.bincount(trials[is_scored]).argmax()) if is_scored.any() else max(int(errors.max()), 1))
    return PassSummary(
        cases=len(trials),
        runs=int(trials.sum()),
        passes=int(passes.sum()),
        errors=int(errors.sum()),
        pass_rate=compute_mean(passes[is_scored] / trials[is_scored]),
        k=k,
        pass_k=compute_mean(compute_pass_k(passes, trials, k)),
        pass_at_k=1 - compute_mean(compute_pass_k(trials - passes, trials, k)),
        flaky=int(((passes > 0) & (passes < trials)).sum()),
        scored_case_count=int(is_scored.sum()),
        complete_case_count=int((trials >= k).sum()),
    )


class ScoreSummary(NamedTuple):
    score: float
    score_sd: float
    worst_case: object
    worst_score: float


def summarize_scores(case_ids: ObjectArray, means: FloatArray, mean_squares: FloatArray) -> ScoreSummary | None:
    """Summarize each case's mean score and mean squared score; None if there are no scores."""
    if np.isnan(means).all():
        return None
    mean, worst_index = compute_mean(means), np.nanargmin(means)
    deviation = float(np.sqrt(max(compute_mean(mean_squares) - mean**2, 0)))
    return ScoreSummary(mean, deviation, case_ids[worst_index], float(means[worst_index]))


def extract_metric_values(outputs: ObjectArray, kinds: ObjectArray, metric: Metric) -> list[float | bool]:
    """Return the metric's value in each output that has its field. `kinds` gives each output's kind."""
    metric_kinds = {kind.casefold() for kind in metric.kinds}
    selected = outputs[[not metric_kinds or str(kind).casefold() in metric_kinds for kind in kinds]]
    values: list[float | bool] = []
    for output, count in Counter(selected).items():
        try:
            value = get_field(Reply(output).data, metric.field)
        except LookupError:
            continue
        if metric.equals is not None:
            value = match_value(metric.equals, value)
        if isinstance(value, int | float) and abs(value) < 1e300:
            values += [value] * count
    return values


class OutputSummary(NamedTuple):
    """Means and proportions over the scored trials; NaN where the trials do not record the value."""

    word_count: float
    json_rate: float
    code_fence_rate: float
    truncation_rate: float
    refusal_rate: float
    tool_call_rate: float
    median_latency_s: float
    p95_latency_s: float
    input_tokens: float
    output_tokens: float
    cost_per_1000: float  # dollars, without prompt caching


def summarize_outputs(trials: TrialTable, compute_cost: Callable[[Reply], float | None]) -> OutputSummary:
    """Summarize `trials`. `compute_cost` prices one request, as a price may depend on the length of the input."""
    is_scored = ~np.isnan(trials.passed)
    has_output = is_scored & pd.notna(trials.output)
    keys = list(zip(trials.output[has_output], trials.finish_reason[has_output], strict=True))
    features = {key: _extract_features(Reply(key[0], finish_reason=key[1])) for key in set(keys)}
    word_counts, is_json, has_fence, is_refused = np.reshape([features[key] for key in keys], (-1, 4)).T
    finish_reasons, latencies = trials.finish_reason[is_scored], pd.Series(trials.latency_s[is_scored])
    input_tokens, output_tokens = compute_request_input_tokens(trials)[is_scored], trials.output_tokens[is_scored]
    has_usage = np.isfinite(input_tokens + output_tokens)
    usages = list(zip(input_tokens[has_usage], output_tokens[has_usage], strict=True))
    costs = {key: compute_cost(Reply(input_tokens=int(key[0]), output_tokens=int(key[1]))) for key in set(usages)}
    return OutputSummary(
        word_count=compute_mean(word_counts),
        json_rate=compute_mean(is_json),
        code_fence_rate=compute_mean(has_fence),
        truncation_rate=compute_mean(finish_reasons == FinishReason.LENGTH) if any(finish_reasons) else np.nan,
        refusal_rate=compute_mean(is_refused),
        tool_call_rate=compute_mean(np.sign(trials.tool_calls[is_scored])),
        median_latency_s=latencies.quantile(0.5),
        p95_latency_s=latencies.quantile(0.95),
        input_tokens=compute_mean(input_tokens),
        output_tokens=compute_mean(output_tokens),
        cost_per_1000=1000 * compute_mean(np.array([costs[key] for key in usages], dtype=float)),
    )


def _extract_features(reply: Reply) -> tuple[int, bool, bool, bool]:
    return len(reply.answer.split()), isinstance(reply.data, dict | list), "```" in reply.answer, is_refusal(reply)


def compute_request_input_tokens(trials: TrialTable) -> FloatArray:
    """Return each trial's input tokens as if it had its own request. A multi-choice request records them once."""
    case_maxima = pd.Series(trials.input_tokens).groupby(trials.case_id).transform("max")
    return np.where(trials.input_tokens == 0, case_maxima, trials.input_tokens)


def compute_mean(values: FloatArray | BoolArray) -> float:
    """Return the mean of the non-NaN values, or NaN."""
    values = values[~np.isnan(values)]
    return float(values.mean()) if len(values) else np.nan
