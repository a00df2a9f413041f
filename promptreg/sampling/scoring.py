"""Scoring: from a `Sample` and its check results to a `Trial`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._utils import to_text, truncate
from .._utils.secrets import SECRET_MARKER, redact_secrets
from ..core import Check, CheckContext, CheckError, CheckResult, ErrorKind, FinishReason, Reply, Trial, TrialError
from ..providers.pricing import compute_cost
from .arm import CaseJob
from .jobs import REPLAY
lazy from .acceptance import describe_incomplete_output, has_positive_check

_SECRET_FAILURE = f"the reply contained a secret, which was replaced with {SECRET_MARKER}"
_FINISH_NOTES: dict[str | None, str] = {
    FinishReason.LENGTH: "the output was truncated by the token limit",
    FinishReason.CONTENT_FILTER: "the provider's content filter stopped the output",
    FinishReason.REFUSAL: "the model refused",
}


class Evaluation(NamedTuple):
    """The check results of one sample, by check name."""

    results: dict[str, CheckResult]
    judge_replies: tuple[Reply, ...] = ()
    error_kind: ErrorKind = ErrorKind.CHECK  # of the results that are errors
    has_positive_judge: bool = False


def run_checks(reply: Reply, checks: Sequence[Check], context: CheckContext) -> dict[str, CheckResult]:
    """Run the checks that need no request. An error in one does not affect the others."""
    if _has_redacted_secret(reply):  # a leak check cannot see the secret, and must fail in case it is critical
        return {check.name: CheckResult(False, 0.0, _SECRET_FAILURE) for check in checks if check.evaluate}
    results = {}
    for check in checks:
        if check.evaluate:
            try:
                results[check.name] = check.evaluate(reply, context)
            except CheckError as error:
                results[check.name] = CheckResult(None, None, str(error))
    return results


def _has_redacted_secret(reply: Reply) -> bool:
    return SECRET_MARKER in reply.output or (reply.context is not None and SECRET_MARKER in to_text(reply.context))


def find_conversation_failures(reply: Reply) -> list[str]:
    """Describe an unfinished tool loop, which fails a trial regardless of its checks."""
    if reply.finish_reason == FinishReason.NO_FIXTURE:
        call = reply.tool_calls[-1]
        return [f"fixtures: none matches {call['name']}({truncate(to_text(call.get('arguments', {})), 120)})"]
    return ["fixtures: still calling tools at max_steps"] if reply.finish_reason == FinishReason.STEP_LIMIT else []


def find_unaccepted_output(reply: Reply, checks: Sequence[Check], context: CheckContext) -> str | None:
    """Describe an incomplete output that passed `checks` although none of them is positive."""
    if context.expected is not None or not (problem := describe_incomplete_output(reply)):
        return None
    return None if has_positive_check(checks, context) else problem


def score_samples(case_job: CaseJob, evaluations: Mapping[int, Evaluation], secrets: list[str]) -> list[Trial]:
    """Score a filled job. `evaluations` has the results, by index, of the samples that a judge graded."""
    arm, case, job, _ = case_job
    context, input_hash = arm.get_check_context(case), job.key if job.provider is REPLAY else case.input_hash
    trials, prices = [], arm.suite.policy.prices
    for index in job.indices:
        sample = job.samples[index]
        evaluation, score, failure, error = Evaluation({}), None, None, sample.error
        cost = None
        if reply := sample.reply:
            # The scheduler stored any list price, so a cached run does not load the price data.
            cost = compute_cost(arm.target.model, reply, prices) if prices or job.provider is REPLAY else reply.cost_usd
            evaluation = evaluations.get(index) or Evaluation(run_checks(reply, case.checks, context))
            score, failure, error = _aggregate_results(reply, case.checks, evaluation)
            is_decided = failure or error or evaluation.has_positive_judge
            if not is_decided and (problem := find_unaccepted_output(reply, case.checks, context)):
                score, failure = 0.0, f"the output is {problem}, and no positive check such as `expected` accepts it"
        trial = Trial(
            case=case,
            index=index,
            sample=sample,
            results=evaluation.results,
            passed=None if error else not failure,
            score=score,
            failure=failure and redact_secrets(failure, secrets),  # a user's check may quote a key
            error=error and TrialError(error.kind, redact_secrets(error.message, secrets)),
            judge_replies=evaluation.judge_replies,
            model=arm.target.model,
            target_hash=arm.target_hash,
            input_hash=input_hash,
            cost_usd=cost,
        )
        trials.append(trial)
    return trials


def _aggregate_results(
    reply: Reply, checks: Sequence[Check], evaluation: Evaluation
) -> tuple[float | None, str | None, TrialError | None]:
    """Return the trial's mean score, failure message and error."""
    if _has_redacted_secret(reply):
        return 0.0, _SECRET_FAILURE, None
    results, failures, total_score = evaluation.results, find_conversation_failures(reply), 0.0
    errors: list[str] = []
    for check in checks:
        if result := results.get(check.name):
            total_score += result.score or 0
            if not result.passed:
                (errors if result.passed is None else failures).append(f"{check.name}: {result.reason}")
    if not results and not failures:
        errors.append("a pairwise judge requires a baseline arm, so only `gate` can score this case")
    if errors:
        return None, "; ".join(failures) or None, TrialError(evaluation.error_kind, "; ".join(errors))
    if failures and reply.finish_reason in _FINISH_NOTES:
        failures.append(_FINISH_NOTES[reply.finish_reason])
    # A judge that was skipped because another check failed counts as 0.
    return total_score / (len(checks) if failures else len(results)), "; ".join(failures) or None, None
