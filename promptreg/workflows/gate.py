"""`gate` and `drift`: sample two targets, and decide."""

from collections.abc import Iterator, Sequence
from typing import Literal, Unpack, overload

from .._utils import PathLike, find_changed_files, to_list
from ..comparison.pairing import PairedRuns
from ..core import Case, Decision, ErrorKind
from ..decision.block_tier import MAX_DIAGNOSED_CASES
from ..decision.control_sources import LiveControlSource
from ..decision.controls import BREAK_TRIALS, MAX_SENSITIVITY_TRIALS
from ..decision.live_source import LiveTrialSource, TrialCallback
from ..decision.rules import DecisionResult, apply_decision_rules
from ..decision.source import CONFIRMATION_STAGES, RESCREENING_STAGES
from ..errors import InputError, ProviderError, StorageError, SuiteError
from ..providers.base import ModelNotFoundError
from ..providers.function import FunctionTarget
from ..providers.mock import MockProvider
from ..providers.target import Target, TargetLike, get_prompt, resolve_target
from ..sampling.arm import Arm
from ..sampling.arm_pair import ArmPair
from ..sampling.jobs import REPLAY
from ..sampling.rewrites import create_default_controls
from ..sampling.sampler import DryRunExit, Sampler, SamplingOptions, accepts_sampling_options
from ..storage.baseline import BaselineRecord
from ..suite.suite import Selection, Suite, SuiteLike, TrialCounts, load_suite
from .run import RunOptions
from .verdict import Verdict
from .verdict_builder import build_verdict, describe_subject
lazy from ..decision.relaxation import RelaxationCheck
lazy from ..planning.simulation import estimate_stability
lazy from ..providers.pricing import has_price
lazy from ..sampling.estimate import Estimate, Stage, estimate_usage
lazy from ..storage.verdict import Reason
lazy from ..suite.relaxation import compare_with_ref
lazy from .baseline import Baseline, get_trial_counts, restore_target


class _Options(RunOptions, total=False):
    base_ref: str | None
    controls: Sequence[TargetLike] | None


@overload
def gate(
    base: TargetLike,
    cand: TargetLike,
    suite: SuiteLike,
    k: TrialCounts = ...,
    *,
    dry_run: Literal[True],
    **options: Unpack[_Options],
) -> Estimate: ...
@overload
def gate(
    base: TargetLike,
    cand: TargetLike,
    suite: SuiteLike,
    k: TrialCounts = ...,
    *,
    dry_run: Literal[False] = ...,
    **options: Unpack[_Options],
) -> Verdict: ...
@accepts_sampling_options
def gate(
    base: TargetLike,
    cand: TargetLike,
    suite: SuiteLike,
    k: TrialCounts = None,
    *,
    select: Selection = None,
    base_ref: str | None = None,
    controls: Sequence[TargetLike] | None = None,
    dry_run: bool = False,
    **options: Unpack[SamplingOptions],
) -> Verdict | Estimate:
    """Sample both targets, test apparent regressions on confirmation trials, and decide.

    Parameters
    ----------
    base, cand : Prompt, str, Path, callable or Baseline
        The baseline and the candidate.
    suite, k, select, dry_run, **options
        As for `run`.
    base_ref : str, optional
        A git ref. If the suite is less strict than at that ref, the decision is at least WARN, and BLOCK if the
        ref's suite finds a failure that is not signed off.
    controls : list of targets, optional
        Meaning-preserving rewrites of the baseline. If the candidate's regressions do not exceed theirs, BLOCK becomes
        WARN. The default is ``tiers.gate.controls`` mechanical rewrites of a baseline prompt; ``[]`` disables them.

    Returns
    -------
    Verdict
    """
    base_target, cand_target, full_suite = resolve_target(base), resolve_target(cand), load_suite(suite)
    cases = full_suite.select_trials(select, k)
    control_targets = None if controls is None else list(map(resolve_target, to_list(controls)))

    def gate_at_ref(ref_suite: Suite) -> list[Reason] | None:
        if select is not None:  # a selected case, or one that the change deleted
            omitted_ids = {case.id for case in full_suite} - {case.id for case in cases}
            ref_suite = ref_suite.select_cases(case.id for case in ref_suite if case.id not in omitted_ids)
        try:
            ref_suite = ref_suite.select_trials(k=k)
            if not len(ref_suite):
                return []
            return run_comparison(base_target, cand_target, ref_suite, sampler, controls=control_targets)[0].reasons
        except ProviderError, StorageError:
            raise
        except InputError:  # such as a variable that the ref's cases lack
            return None

    check = RelaxationCheck(full_suite, compare_with_ref(full_suite, base_ref), gate_at_ref) if base_ref else None
    with Sampler(dry_run, **options) as sampler:
        return run_comparison(
            base_target, cand_target, cases, sampler, controls=control_targets, relaxation_check=check
        )[0]


@accepts_sampling_options
def drift(
    baseline: Baseline | PathLike,
    suite: SuiteLike,
    k: TrialCounts = None,
    *,
    target: TargetLike | None = None,
    select: Selection = None,
    dry_run: bool = False,
    **options: Unpack[SamplingOptions],
) -> Verdict:
    """Compare new outputs, bypassing the cache, with a baseline's stored ones.

    Parameters
    ----------
    baseline : Baseline, str or Path
    suite, k, select, dry_run, **options
        As for `run`. `k` defaults to the baseline's.
    target : callable, optional
        Required only for a function that cannot be imported by name.

    Returns
    -------
    Verdict
    """
    record, cases = (baseline if isinstance(baseline, Baseline) else Baseline.load(baseline)).record, load_suite(suite)
    cases = cases.select_trials(select, get_trial_counts(record, cases)).select_trials(k=k)
    cand = restore_target(record) if target is None else resolve_target(target)
    with Sampler(dry_run, **options) as sampler:
        verdict = run_comparison(record, cand, cases, sampler, is_drift_check=True)[0]
        has_errors = verdict.record.error_kinds.keys() - {ErrorKind.RECORDED}
        if not (sampler.scheduler.is_limit_reached or (has_errors and verdict.decision is Decision.INCONCLUSIVE)):
            sampler.finish_resumable_runs()
        return verdict


def run_comparison(
    base: Target,
    cand: Target,
    suite: Suite,
    sampler: Sampler,
    *,
    controls: Sequence[Target] | None = None,
    relaxation_check: RelaxationCheck | None = None,
    is_drift_check: bool = False,
    keeps_outputs: bool = False,
    on_screening: TrialCallback | None = None,
) -> tuple[Verdict, PairedRuns]:
    """Return the verdict, and the screening trials that it describes."""
    _require_prices(base, cand, suite)
    sampler.checks_served_models = True

    def sample_and_decide(confirms: bool) -> tuple[ArmPair, DecisionResult]:
        arms = ArmPair.from_targets(base, cand, suite, sampler, confirms=confirms, uses_cache=not is_drift_check)
        source = LiveTrialSource(arms, sampler, keeps_outputs or bool(suite.policy.metrics))
        targets = _select_controls(base, suite, controls) if confirms else []
        control_source = LiveControlSource(targets, arms, sampler, source) if targets else None
        if control_source and controls and REPLAY in [arm.provider for arm in control_source.arms]:
            raise InputError("A control must be a target that can be sampled. Pass recorded controls to `decide`.")
        if sampler.is_dry_run:
            stages = list(_iter_later_stages(arms, control_source.arms if control_source else [])) if confirms else []
            is_relaxed = relaxation_check and relaxation_check.comparison.relaxations
            note = "The range excludes the second gate, on the suite at `base_ref`." if is_relaxed else ""
            raise DryRunExit(estimate_usage(sampler, arms.create_screening_jobs(), stages, note))
        paired = source.screen(on_screening)
        return arms, apply_decision_rules(paired, suite, source if confirms else None, relaxation_check, control_source)

    is_replay_only = isinstance(cand, BaselineRecord) or (isinstance(base, BaselineRecord) and not base.prompt)
    confirms = not (is_drift_check or is_replay_only)
    if controls and not confirms:
        raise InputError("`controls` requires arms that can be sampled. Pass recorded runs and controls to `decide`.")
    notes = ["This is a drift check: new outputs against stored ones."] if is_drift_check else []
    if controls and not suite.policy.tiers.gate.uses_controls:
        notes.append("The given controls were not used, because the suite sets `controls: 0` or `on_confirmed: block`.")
    try:
        arms, result = sample_and_decide(confirms)
        if sampler.has_replayed_outdated_samples:
            arms, result = sample_and_decide(confirms)
    except ModelNotFoundError as error:
        if not (confirms and isinstance(base, BaselineRecord) and error.model == base.model):
            raise
        notes.append(f"{base.model} is no longer served, so its stored outputs decide, without confirmation trials.")
        arms, result = sample_and_decide(confirms=False)

    baseline, candidate = describe_subject(base), describe_subject(cand)
    if find_changed_files(baseline.files):  # the candidate was saved over it, so only its hash identifies it
        baseline = baseline.replace(files={})
    if is_drift_check and isinstance(base, BaselineRecord) and cand is base.prompt:
        candidate = candidate.replace(name="its stored prompt today")
    is_aa_test = _is_same_target(base, cand) and BaselineRecord not in (type(base), type(cand))
    stability = estimate_stability(result.paired, suite) if is_aa_test else None
    notes += _collect_notes(arms)
    notes += [error.message for error in sampler.model_check_errors.values()]
    ref_suite = relaxation_check.comparison.suite if relaxation_check else None
    verdict = build_verdict(
        result,
        suite,
        baseline=baseline,
        candidate=candidate,
        usage=sampler.usage,
        notes=notes,
        stability=stability,
        ref_suite_hash=ref_suite.hash if ref_suite else None,
    )
    return verdict, result.paired


def _select_controls(base: Target, suite: Suite, controls: Sequence[Target] | None) -> Sequence[Target]:
    policy, prompt = suite.policy.tiers.gate, get_prompt(base)
    if not policy.uses_controls:
        return []
    return controls if controls is not None else create_default_controls(prompt, policy.controls) if prompt else []


def _iter_later_stages(arms: ArmPair, control_arms: Sequence[Arm]) -> Iterator[Stage]:
    """Yield, for a dry run, the upper bounds on the trials that depend on the screening results."""
    suite, both_arms = arms.cand.suite, [arms.base, arms.cand]

    def select_pairs(selected_arms: Sequence[Arm], tier: str) -> list[tuple[Arm, Case]]:
        return [(arm, case) for arm in selected_arms for case in suite if case.tier == tier]

    gate_pairs, block_pairs = select_pairs(both_arms, "gate"), select_pairs(both_arms, "block")
    overall_trial_count = sum(CONFIRMATION_STAGES[:5])  # also the maximum of a diagnosis and of a budget
    yield Stage("Re-screening", gate_pairs, sum(RESCREENING_STAGES))
    yield Stage("Overall test", gate_pairs, overall_trial_count)
    yield Stage("Case tests", gate_pairs, sum(CONFIRMATION_STAGES) - overall_trial_count)
    yield Stage("Block-tier diagnosis", block_pairs, overall_trial_count, 2 * MAX_DIAGNOSED_CASES)
    if limit_count := len(suite.policy.budgets.get_limits()):  # cached confirmation trials are shared with the tests
        uncached_pairs = [(arm, case) for arm, case in gate_pairs if arm.provider.cache_id is None]
        yield Stage("Budgets", block_pairs + uncached_pairs, overall_trial_count * limit_count)
    if control_arms:
        yield Stage("Controls", select_pairs(control_arms, "gate"), BREAK_TRIALS)
        yield Stage("Controls", select_pairs([arms.base, *control_arms], "gate"), MAX_SENSITIVITY_TRIALS, 1)


def _is_same_target(base: Target, cand: Target) -> bool:
    if isinstance(base, FunctionTarget) and isinstance(cand, FunctionTarget):
        return base.function == cand.function
    return base.hash == cand.hash


def _collect_notes(arms: ArmPair) -> Iterator[str]:
    mock_inputs = [
        (arm.target.model, arm.provider.find_triggers(arm.requests[arm.cases[0]]))
        for arm in (arms.base, arms.cand)
        if isinstance(arm.provider, MockProvider)
    ]
    if len(mock_inputs) == 2 and mock_inputs[0] == mock_inputs[1] and arms.base.target_hash != arms.cand.target_hash:
        yield "This edit changes none of the triggers in the mock model's stand-in.yaml. Gate it on a real model."
    if isinstance(arms.cand.target, FunctionTarget):
        yield "`verify` detects changes to a function's Python modules, but not to its data, libraries or services."


def _require_prices(base: Target, cand: Target, suite: Suite) -> None:
    for (_, measure), limit in suite.policy.budgets.get_limits().items():
        for target in [cand] if limit.rise is None else [cand, base]:
            # A function names its model in each reply, so its price is not known before sampling.
            if measure == "cost" and target.model and not has_price(target.model, suite.policy.prices):
                raise SuiteError(
                    f"{suite.name}, budgets: cost is limited, but {target.model} has no list price. "
                    "Add it to `prices`, or limit tokens instead."
                )
