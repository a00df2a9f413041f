"""`accept` and `promote`: sign off a verdict's regressions, and make its candidate the baseline."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Unpack

lazy import numpy as np

from .._utils import PathLike, find_changed_files, format_list, suggest_choice, to_list
from ..core import Prompt, Rule
from ..errors import InputError, StaleVerdictError
from ..providers.target import Target, TargetLike, resolve_target
from ..sampling.sampler import SamplingOptions, accepts_sampling_options
from ..storage.baseline import Approval, BaselineRecord
from ..storage.sidecars import WHOLE_SUITE, SignOff, add_signoffs
from ..storage.verdict import Subject, VerdictRecord
from ..suite.suite import Suite, TrialCounts
from .baseline import Baseline, check_baseline_path, get_trial_counts
from .verdict import Verdict
from .verify import check_current
lazy from ..decision.group_tests import RECORDED_ALPHA
lazy from ..decision.rules import find_valid_signoffs
lazy from ..stats import PassCounts

_REGRESSION_RULES = (Rule.CASE, Rule.SCORE, Rule.WORDING_SENSITIVITY, Rule.REGRESSION_COUNT, Rule.SMALL_K, Rule.ERRORS)


def accept(cases: str | Iterable[str], verdict: Verdict | PathLike, *, owner: str, reason: str) -> Path:
    """Sign off gate-tier regressions, for this verdict's candidate only.

    Parameters
    ----------
    cases : str or list of str
        Case ids. "suite" signs off every failure that a policy relaxation hides.
    verdict : Verdict, str or Path
    owner, reason : str
        Who accepts the regressions, and why.

    Returns
    -------
    Path
        The sign-off file next to the suite.
    """
    record, case_ids = _load_record(verdict), list(map(str, to_list(cases)))
    _require_text(owner=owner, reason=reason, cases="".join(case_ids))
    if record.suite.path is None or record.candidate.hash is None:
        raise InputError("A sign-off requires a verdict from `gate` on a suite file. Gate that path.")
    if find_changed_files(record.suite.files):
        raise StaleVerdictError(f"{record.suite.name} changed since the verdict. Run the gate again.")
    suite = Suite.load(record.suite.path)
    hidden_ids = {id for r in record.reasons if r.rule is Rule.RELAXATION and r.decision.exit_code for id in r.cases}
    if hidden_ids:
        hidden_ids.add(WHOLE_SUITE)
    elif WHOLE_SUITE in case_ids and all(case.id != WHOLE_SUITE for case in suite):
        raise InputError(f"No policy relaxation blocks this verdict, so {WHOLE_SUITE!r} has nothing to sign off.")
    # A demoted case can be both hidden by the relaxation and a regression in its new tier.
    regressed_ids = record.get_case_ids(*_REGRESSION_RULES) & {case.id for case in suite if case.tier == "gate"}
    regression_ids = [id for id in case_ids if id not in hidden_ids or id in regressed_ids]
    hashes = [(id, suite.hash) for id in case_ids if id in hidden_ids]
    hashes += _get_regression_hashes(regression_ids, record, suite).items()
    fields = {"owner": owner, "reason": reason, "date": date.today(), "candidate_hash": record.candidate.hash}
    return add_signoffs(record.suite.path, [SignOff(case_id=id, case_hash=hash, **fields) for id, hash in hashes])


def _get_regression_hashes(case_ids: list[str], record: VerdictRecord, suite: Suite) -> dict[str, str]:
    """Return the hash of each case, or raise InputError if it is not a gate-tier regression."""
    tiers = {case.case_id: case.tier for case in record.cases}
    cases = {case.id: case for case in suite if case.id in tiers}
    for case_id in case_ids:
        if case_id not in cases:
            raise InputError(f"The verdict has no case {case_id!r}. {suggest_choice(case_id, cases)}")
        if "block" in (tiers[case_id], cases[case_id].tier):
            raise InputError(f"{case_id!r} is in the block tier, which cannot be signed off. See the verdict.")
    if case_ids and record.candidate.hash == record.baseline.hash:
        raise InputError("Both arms of this verdict are the same target, so a sign-off would have no effect.")
    regressed = {case.case_id for case in record.cases if case.is_worse or case.status} | record.get_case_ids(*Rule)
    if others := [case_id for case_id in case_ids if case_id not in regressed]:
        regressed_ids = format_list(sorted(regressed)) or "none"
        raise InputError(f"{format_list(others)} did not regress. Regressed cases: {regressed_ids}.")
    return {case_id: cases[case_id].hash for case_id in case_ids}


@accepts_sampling_options
def promote(
    verdict: Verdict | PathLike,
    path: PathLike,
    *,
    by: str,
    target: TargetLike | None = None,
    k: TrialCounts = None,
    **options: Unpack[SamplingOptions],
) -> Baseline:
    """Record the verdict's candidate as the baseline at `path`. The previous baseline moves to its history.

    Parameters
    ----------
    verdict : Verdict, str or Path
        It must be PASS or WARN, current and complete, with every regression signed off.
    path : str or Path
    by : str
        Who approves the candidate.
    target : callable, optional
        Required only for a function that cannot be imported by name.
    k, **options
        As for `run`.
    """
    record, name = _load_record(verdict), "The verdict" if isinstance(verdict, Verdict) else str(verdict)
    _require_text(by=by)
    if record.decision.exit_code:
        raise InputError(f"{name} is {record.decision}, so its candidate cannot be promoted. {record.reasons[0]}")
    check_current(record, name)
    suite = Suite.load(str(record.suite.path))
    signoffs = find_valid_signoffs(suite, record.candidate.hash)
    if unsigned := sorted(record.get_case_ids(*_REGRESSION_RULES) - signoffs.keys()):
        raise InputError(f"{name} has regressions without a sign-off: {format_list(unsigned)}. Use `promptreg accept`.")
    check_baseline_path(path, overwrite=True)
    current = Baseline.load(path).record if Path(path).exists() else None
    if current and current.hash != record.baseline.hash:
        if current.hash != record.candidate.hash:
            raise StaleVerdictError(f"{name} is stale: its baseline is not the one in {path}. Gate against that file.")
        if current.header.approval:
            raise InputError(f"{path} already contains this candidate, approved by {current.header.approval.by}.")

    candidate = _resolve_candidate(record.candidate, target)
    if not isinstance(candidate, BaselineRecord):
        k = k or (get_trial_counts(current, suite) if current else None)
        candidate = Baseline.capture(candidate, suite, k, **options).record
        _check_consistent(candidate, record, name)
    approval = Approval(by=by, decision=record.decision, signed_off=sorted(signoffs))
    baseline = Baseline(replace(candidate, header=candidate.header.replace(approval=approval)))
    baseline.save(path, overwrite=True)
    return baseline


def _load_record(verdict: Verdict | PathLike) -> VerdictRecord:
    return (verdict if isinstance(verdict, Verdict) else Verdict.load(verdict)).record


def _require_text(**arguments: str) -> None:
    for name, text in arguments.items():
        if not isinstance(text, str) or not text.strip():
            raise InputError(f"`{name}` must not be empty.")


def _resolve_candidate(subject: Subject, target: TargetLike | None) -> Target:
    is_function = subject.type == "function"
    if target is None and is_function and ":" not in subject.name:
        raise InputError(f"The candidate is the function {subject.name}. Pass it as the target.")
    candidate = resolve_target(target or (subject.name if is_function else str(subject.path)))
    candidate = (
        candidate.replace(model=candidate.model or subject.model) if isinstance(candidate, Prompt) else candidate
    )
    # A function's modules were checked by file, because some may not be loaded until it runs.
    if candidate.name != subject.name if is_function else candidate.hash != subject.hash:
        raise StaleVerdictError(f"{candidate.name} is not the verdict's candidate. Run the gate again.")
    return candidate


def _check_consistent(baseline: BaselineRecord, verdict: VerdictRecord, name: str) -> None:
    """Raise StaleVerdictError if the new recording shows that the model changed after the gate."""
    expected, actual = verdict.candidate.served_models, baseline.header.served_models
    if expected and set(actual) - set(expected):
        raise StaleVerdictError(
            f"{name} is stale: the served model was {format_list(expected)}, and is {format_list(actual)}. Gate again."
        )
    rows = []
    for case in verdict.cases:
        outcomes = [trial.passed for trial in baseline.trials_by_case.get(case.case_id, []) if trial.passed is not None]
        rows.append([case.cand_runs, len(outcomes), case.cand_passes, sum(outcomes)])
    if PassCounts(*np.array(rows).T).compute_p_value() < RECORDED_ALPHA:
        raise StaleVerdictError(f"{name} is stale: the candidate's pass rate has decreased since. Gate again.")
