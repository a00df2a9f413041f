"""The estimate of requests, tokens and cost that a dry run returns."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from math import ceil, isnan, nan
from statistics import fmean
from typing import NamedTuple

from .._utils import format_cost, format_count, to_text
from ..core import Case, Reply, is_mock_model
from ..providers.base import Request, estimate_input_tokens, estimate_tokens
from ..providers.pricing import compute_cost
from ..suite.policy import Price
from .arm import Arm, CaseJob
from .jobs import REPLAY, Job
from .sampler import Sampler
from .served_model import find_unverified_jobs
lazy from ..checks.judges import build_judge_requests

_DEFAULT_OUTPUT_TOKENS, _DEFAULT_MAX_OUTPUT_TOKENS = 100, 1000  # for a model with no cached output
_TOKEN_MARGIN = 2  # the factor by which a token count may differ from its estimate, in either direction
_REQUEST_OVERHEAD_TOKENS = 50  # of the chat template


class Stage(NamedTuple):
    """Up to `trial_count` trials of each of `pairs`, or of any `max_pair_count` of them."""

    name: str
    pairs: Sequence[tuple[Arm, Case]]
    trial_count: int
    max_pair_count: int | None = None


class Bound(NamedTuple):
    """Upper bounds on the number of requests and on their cost, which is NaN if a price is unknown."""

    calls: int
    cost: float
    typical_cost: float  # of the same requests at the expected token counts


@dataclass(frozen=True, repr=False)
class Estimate:
    """The usage of a run, excluding cached samples. Costs are in dollars, and None if a price is unknown.

    `calls`, the tokens and `cost` are those expected of the target in screening, without prompt caching.
    `min_cost`, `max_cost` and `max_calls` bound the whole run, and `stages` divides the upper bounds.
    """

    samples: int
    cached_samples: int
    calls: int
    input_tokens: int
    output_tokens: int
    calls_without_n: int
    input_tokens_without_n: int
    cost: float | None
    min_cost: float | None
    max_cost: float | None
    max_calls: int
    note: str = ""
    expired_samples: int = 0
    stages: dict[str, Bound] = field(default_factory=dict)

    def format_cost_range(self) -> str:
        if self.max_cost is None:
            return "unknown" if not self.min_cost else f"at least {format_cost(self.min_cost)}"
        return " to ".join(dict.fromkeys(map(format_cost, (self.min_cost, self.max_cost))))

    def __repr__(self) -> str:
        cost = "" if self.cost is None else f" Without prompt caching, that costs about {format_cost(self.cost)}."
        expired = f" {format_count(self.expired_samples, 'cached sample')} had expired." if self.expired_samples else ""
        lines = [
            f"Dry run: {format_count(self.samples, 'sample')}, of which {self.cached_samples:,} are cached.{expired}",
            f"Expect {format_count(self.calls, 'request')} for screening, about {self.input_tokens:,} input tokens "
            f"and about {self.output_tokens:,} output tokens.{cost}",
        ]
        if self.calls_without_n > self.calls:
            lines.append(
                f"If the endpoint does not support n: {format_count(self.calls_without_n, 'request')} "
                f"and about {self.input_tokens_without_n:,} input tokens."
            )
        lines.append(f"Total cost: {self.format_cost_range()}, for at most {format_count(self.max_calls, 'request')}.")
        for name, bound in self.stages.items() if len(self.stages) > 1 else ():
            cost = (
                ""
                if isnan(bound.cost)
                else f" and {format_cost(bound.cost)} ({format_cost(bound.typical_cost)} at typical lengths)"
            )
            lines.append(f"  {name}: at most {format_count(bound.calls, 'request')}{cost}")
        return "\n".join([*lines, self.note]).strip()


def estimate_uncached_costs(requests: Iterable[tuple[str, float, float]], prices: Mapping[str, Price]) -> list[float]:
    """Price each (model, input tokens, output tokens) without prompt caching. An unknown cost is NaN."""
    estimator = _Estimator(prices, [])
    return [
        nan if not model or isnan(inputs + outputs) else estimator.get_cost(model, None, round(inputs), round(outputs))
        for model, inputs, outputs in requests
    ]


class _Estimator:
    """Prices synthetic requests. The cached outputs of `jobs` predict the output length of their models."""

    def __init__(self, prices: Mapping[str, Price], jobs: Sequence[Job]) -> None:
        self._prices, lengths = prices, defaultdict(list)
        for job in jobs:
            for reply in filter(None, (sample.reply for sample in job.samples.values())):
                lengths[job.model].append(reply.output_tokens or estimate_tokens(reply.output))
        self._mean_lengths = {model: fmean(values) for model, values in lengths.items()}
        self.assumed_lengths: dict[str, tuple[int, float, int]] = {}  # the minimum, expected and maximum, by model
        self.unpriced_models: set[str] = set()
        self.get_cost, self.get_trial_bound = cache(self._compute_cost), cache(self._compute_trial_bound)
        self.get_target_bound, self.get_judge_bound = (
            cache(self._compute_target_bound),
            cache(self._compute_judge_bound),
        )

    def _compute_cost(
        self, model: str, tier: str | None, inputs: int, outputs: int, cached: int = 0, written: int = 0
    ) -> float:
        reply = Reply(
            "", input_tokens=inputs, output_tokens=outputs, cached_input_tokens=cached, cache_write_tokens=written
        )
        if (cost := compute_cost(model, reply, self._prices, tier) if model else None) is None:
            self.unpriced_models.add(model)
        return nan if cost is None else cost

    def estimate_output_tokens(self, request: Request) -> tuple[int, float, int]:
        """Return the minimum, expected and maximum length of one output."""
        if not (model := request.get("model")):  # a function
            return 0, 0, _DEFAULT_MAX_OUTPUT_TOKENS
        mean = self._mean_lengths.get(model)
        low, high = (int(mean / _TOKEN_MARGIN), ceil(mean * _TOKEN_MARGIN)) if mean else (1, _DEFAULT_MAX_OUTPUT_TOKENS)
        limit = request.get("max_completion_tokens") or request.get("max_tokens") or high
        lengths = min(low, limit), min(mean or _DEFAULT_OUTPUT_TOKENS, limit), min(high, limit) if mean else limit
        self.assumed_lengths[model] = max(lengths, self.assumed_lengths.get(model, lengths))
        return lengths

    def compute_screening_costs(self, job: Job, request_count: int, sample_count: int) -> tuple[float, float]:
        """Return the minimum cost, with all input read from the prompt cache, and the expected cost without it."""
        size, tier = estimate_input_tokens(job.request), job.request.get("service_tier")
        low, mean, _ = (length * sample_count / request_count for length in self.estimate_output_tokens(job.request))
        is_text = all(isinstance(message.get("content"), str) for message in job.request.get("messages", []))
        min_size = size // _TOKEN_MARGIN if is_text else 0  # an image is not billed by its encoded size
        min_cost = self.get_cost(job.model, tier, min_size, int(low), min_size)
        return request_count * min_cost, request_count * self.get_cost(job.model, tier, size, round(mean))

    def compute_request_bound(self, request: Request, max_extra_tokens: int = 0, extra_tokens: float = 0) -> Bound:
        """Bound one request whose input grows by `extra_tokens` typically, and by `max_extra_tokens` at most."""
        model, tier = request.get("model", ""), request.get("service_tier")
        size = estimate_input_tokens(request) + estimate_tokens(to_text(request.get("response_format", "")))
        max_size = size * _TOKEN_MARGIN + _REQUEST_OVERHEAD_TOKENS + max_extra_tokens
        _, length, max_length = self.estimate_output_tokens(request)
        max_cost = max(self.get_cost(model, tier, max_size, max_length, 0, written) for written in (0, max_size))
        return Bound(1, max_cost, self.get_cost(model, tier, round(size + extra_tokens), round(length)))

    def _compute_target_bound(self, arm: Arm, case: Case) -> Bound:
        """Bound one trial's steps. Each step adds an output, and a tool result or a user turn, to the input."""
        request = arm.requests[case]
        steps_per_turn = arm.suite.policy.max_steps if case.fixtures is not None and "messages" in request else 1
        _, length, max_length = self.estimate_output_tokens(request)
        max_growth = max_length + _TOKEN_MARGIN * estimate_tokens(to_text([case.turns, case.fixtures]))
        steps = range((1 + len(case.turns)) * steps_per_turn)
        return _sum_bounds((self.compute_request_bound(request, i * max_growth, i * length), 1) for i in steps)

    def _compute_judge_bound(self, arm: Arm, case: Case) -> Bound:
        """Bound one trial's judges. A judge that passes an output may also be sent an empty one."""
        terms = []
        for _, judge in case.judges:
            [request] = build_judge_requests(judge, Reply(""), case.check_context)
            _, length, max_length = self.estimate_output_tokens(arm.requests[case])
            order_count = 1 + judge.is_pairwise
            for output_count in order_count, order_count - 1:
                bound = self.compute_request_bound(request, output_count * max_length, output_count * length)
                terms.append((bound, order_count))
        return _sum_bounds(terms)

    def _compute_trial_bound(self, arm: Arm, case: Case) -> Bound:
        return _sum_bounds([(self.get_target_bound(arm, case), 1), (self.get_judge_bound(arm, case), 1)])

    def compute_stage_bound(self, stage: Stage) -> Bound:
        bounds = [self.get_trial_bound(*pair) for pair in stage.pairs]
        columns = (
            sorted(column, key=lambda value: (isnan(value), value), reverse=True)
            for column in zip(*bounds, strict=True)
        )
        return _sum_bounds(
            (Bound(*row), stage.trial_count) for row in islice(zip(*columns, strict=True), stage.max_pair_count)
        )


def _sum_bounds(terms: Iterable[tuple[Bound, int]]) -> Bound:
    """Sum each bound times its count. A count of 0 contributes nothing, even if its cost is unknown."""
    rows = [[value * count for value in bound] for bound, count in terms if count]
    return Bound._make(map(sum, zip((0, 0.0, 0.0), *rows, strict=True)))


def _compute_stage_bounds(
    estimator: _Estimator, case_jobs: Sequence[CaseJob], checks: Sequence[Job], stages: Sequence[Stage]
) -> dict[str, Bound]:
    terms: defaultdict[str, list[tuple[Bound, int]]] = defaultdict(list)
    references = {id(reference): reference for *_, reference in case_jobs if reference}
    for arm, case, job, _ in [*case_jobs, *references.values()]:
        if job.provider is not REPLAY:  # the cache may hold only the first step of a conversation
            terms["Screening"] += [
                (bound := estimator.get_target_bound(arm, case), len(job.indices) - len(job.samples)),
                (bound._replace(calls=bound.calls - 1), len(job.samples) if bound.calls > 1 else 0),
            ]
    terms["Screening"] += [(estimator.compute_request_bound(check.request), 1) for check in checks]
    # A model may reject its first multi-choice request, which is not billed.
    probed_models = {job.model for _, _, job, _ in case_jobs if job.allows_multi_choice and not job.is_filled}
    terms["Screening"].append((Bound(1, 0, 0), len(probed_models)))
    terms["Judges of screening"] = [(estimator.get_judge_bound(a, c), len(job.indices)) for a, c, job, _ in case_jobs]
    for stage in stages:
        terms[stage.name].append((estimator.compute_stage_bound(stage), 1))
    return {name: bound for name, stage_terms in terms.items() if (bound := _sum_bounds(stage_terms)).calls}


def estimate_usage(
    sampler: Sampler, case_jobs: Sequence[CaseJob], stages: Sequence[Stage] = (), note: str = ""
) -> Estimate:
    """Estimate the usage of `case_jobs`, and bound it together with that of the later `stages`."""
    jobs = [case_job.job for case_job in case_jobs]
    sampler.load_cached_samples(jobs)
    estimator = _Estimator(case_jobs[0].arm.suite.policy.prices, jobs)
    requests = max_requests = input_tokens = max_input_tokens = 0
    output_tokens = min_cost = cost = 0.0
    checks = _create_model_check_jobs(sampler, case_jobs) if sampler.checks_served_models else []
    for job in [*jobs, *checks]:
        if not (missing := len(job.indices) - len(job.samples)):
            continue
        state, uses_n = sampler.get_model_state(job), job.allows_multi_choice and job.provider.supports_n
        count = ceil(missing / (state.n_limit or len(job.indices))) if uses_n else missing
        max_count, size = count if state.max_working_n > 1 else missing, estimate_input_tokens(job.request)
        requests, input_tokens = requests + count, input_tokens + count * size
        max_requests, max_input_tokens = max_requests + max_count, max_input_tokens + max_count * size
        output_tokens += missing * estimator.estimate_output_tokens(job.request)[1] if size else 0
        job_min_cost, job_cost = estimator.compute_screening_costs(job, count, missing)
        min_cost, cost = min_cost + job_min_cost, cost + job_cost
    bounds = _compute_stage_bounds(estimator, case_jobs, checks, stages)
    total = _sum_bounds((bound, 1) for bound in bounds.values())
    lengths = ", ".join(
        f"{low:,} to {high:,} for {model} (typically {mean:,.0f})"
        for model, (low, mean, high) in estimator.assumed_lengths.items()
    )
    unpriced = ", ".join(sorted(estimator.unpriced_models - {""}))
    notes = [
        any(stage.pairs for stage in stages)
        and "Stages after screening run only on apparent regressions; each maximum assumes that every case is one.",
        total.calls and lengths and f"Assumed tokens per output, including reasoning: {lengths}.",
        total.calls and "Retries are not counted.",
        isnan(total.cost) and unpriced and f"No price is known for {unpriced}: set `prices` in the suite.",
        checks
        and f"This includes {format_count(len(checks), 'request')} to check the served model. "
        "If it changed, its cached samples are sampled again.",
        note,
    ]
    return Estimate(
        samples=sum(len(job.indices) for job in jobs if job.provider is not REPLAY),
        cached_samples=sum(len(job.samples) for job in jobs if job.provider is not REPLAY),
        calls=requests,
        input_tokens=input_tokens,
        output_tokens=round(output_tokens),
        calls_without_n=max_requests,
        input_tokens_without_n=max_input_tokens,
        cost=None if isnan(cost) else cost,
        min_cost=None if isnan(min_cost) else min_cost,
        max_cost=None if isnan(total.cost) else total.cost,
        max_calls=total.calls,
        note=" ".join(str(note) for note in notes if note),
        expired_samples=sum(job.expired_count for job in jobs),
        stages=bounds,
    )


def _create_model_check_jobs(sampler: Sampler, case_jobs: Sequence[CaseJob]) -> list[Job]:
    """Return a job per served model check. A model that receives another request needs none."""
    jobs = [case_job.job for case_job in case_jobs]
    checks = {
        key: Job(job.provider, job.request, "", "", range(1))
        for key, (job, *_) in find_unverified_jobs(sampler, jobs).items()
    }
    for arm, case, job, _ in case_jobs:
        for _, judge in case.judges if job.samples else ():
            check = Job(arm.judge_providers[judge.hash], {"model": judge.prompt.model}, "", "", range(1))
            state = sampler.get_model_state(check)
            if any(state.served_models) and state.is_stale and not is_mock_model(check.model):
                checks.setdefault((check.provider.cache_id, check.model), check)
    requested = {(job.provider.cache_id, job.model) for job in jobs if not job.is_filled}
    return [check for key, check in checks.items() if key not in requested]
