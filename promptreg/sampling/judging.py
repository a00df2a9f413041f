"""The requests to a sample's judges."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..checks.judges import JudgeParseError, build_judge_requests, parse_judge_replies
from ..core import Check, CheckContext, CheckResult, ErrorKind, Reply, Sample
from ..providers.base import Provider
from .acceptance import EMPTY_REPLY
from .jobs import Chain, Job
from .sampler import Sampler
from .scoring import Evaluation, find_conversation_failures, find_unaccepted_output, run_checks


def judge_sample(
    sampler: Sampler,
    job: Job,
    index: int,
    checks: Sequence[Check],
    context: CheckContext,
    providers: Mapping[str, Provider],
    reference: Sample | None = None,
) -> Chain[Evaluation]:
    """Evaluate all `checks` on one sample. `providers` is by judge hash; pairwise judges require `reference`.

    Identical outputs are judged separately, so that one judge error is not repeated in every trial.
    """
    if not (reply := job.samples[index].reply):
        return Evaluation({})
    results, judge_jobs, error_kind = run_checks(reply, checks, context), {}, ErrorKind.CHECK
    has_failed = bool(find_conversation_failures(reply)) or not all(result.passed for result in results.values())
    for check in checks:
        judge = check.judge
        if (
            not judge
            or (has_failed and not judge.always and not check.critical)
            or (judge.is_pairwise and not reference)
        ):
            continue
        if judge.is_pairwise and reference and reference.error:
            results[check.name] = CheckResult(None, None, f"no baseline output to compare: {reference.error.message}")
            error_kind = reference.error.kind
            continue
        reference_reply = reference.reply if judge.is_pairwise and reference else None
        requests = build_judge_requests(judge, reply, context, reference_reply)
        jobs = [job.create_follow_up(providers[judge.hash], request, index) for request in requests]
        judge_jobs[check.name] = judge, [reply, *filter(None, [reference_reply])], jobs
    yield [judge_job for _, _, jobs in judge_jobs.values() for judge_job in jobs]

    all_replies: list[Reply] = []
    for name, (judge, outputs, jobs) in judge_jobs.items():
        samples = [judge_job.samples[index] for judge_job in jobs]
        all_replies += (replies := [sample.reply for sample in samples if sample.reply])
        if error := next((sample.error for sample in samples if sample.error), None):
            results[name], error_kind = CheckResult(None, None, error.message), error.kind
            continue
        try:
            results[name] = parse_judge_replies(judge, replies, outputs)
        except JudgeParseError as parse_error:
            results[name] = CheckResult(None, None, str(parse_error))
            sampler.cache.delete_samples(jobs)  # so that the next run asks again
    evaluation = Evaluation(results, tuple(all_replies), error_kind)
    is_accepted = judge_jobs and all(result.passed for result in results.values())
    if not (is_accepted and reply.answer and find_unaccepted_output(reply, checks, context)):
        return evaluation
    # A judge is a positive check if it fails an empty output.
    judge_checks = [check for check in checks if check.name in judge_jobs]
    probe_job = replace(job, samples={index: Sample(EMPTY_REPLY)})
    probe = yield from judge_sample(sampler, probe_job, index, judge_checks, context, providers, reference)
    errors = {name: result for name, result in probe.results.items() if result.passed is None}
    has_positive_judge = any(result.passed is False for result in probe.results.values())
    return Evaluation(results | errors, (*all_replies, *probe.judge_replies), probe.error_kind, has_positive_judge)
