"""The state and operations behind the explorer widget. Nothing here depends on ipywidgets."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import pandas as pd

from .._utils import PathLike, check_writable, format_count
from .._utils.secrets import find_secrets
from ..comparison.diff import COUNT_COLUMNS
from ..core import Prompt, Trial
from ..core.trial import build_run_frame
from ..errors import InputError, SuiteError, redact_errors
from ..providers.target import Target
from ..sampling.arm_pair import ArmPair
from ..sampling.estimate import Estimate, estimate_usage
from ..sampling.pipeline import sample_trials
from ..sampling.sampler import Sampler, SamplingOptions
from ..sampling.scoring import score_samples
from ..stats import compute_fisher_p_value
from ..suite.suite import Suite
from .diff import diff
from .gate import run_comparison
from .verdict import Verdict
from .verdict_builder import describe_subject

type ProgressCallback = Callable[[int, int], None]
type ArmTrials = tuple[list[Trial], list[Trial]]  # baseline, candidate

CONFIRMATION_TRIALS = 20  # per arm
_CONFIRM_COLUMNS = [f"confirm_{name}" for name in (*COUNT_COLUMNS, "p_value")]


@dataclass(eq=False)
class Attempt:
    """One candidate prompt and its results. Its mappings are replaced, never mutated: two threads read them."""

    prompt: Prompt
    trials: dict[str, ArmTrials] = field(default_factory=dict)
    confirmations: dict[str, list[int]] = field(default_factory=dict)  # the values of COUNT_COLUMNS, by case id
    verdict: Verdict | None = None
    _cached_diff: tuple[object, pd.DataFrame] | None = None

    def build_run_frames(self) -> list[pd.DataFrame]:
        pairs = self.trials.values()
        return [build_run_frame(pair[arm_index] for pair in pairs) for arm_index in (0, 1)]

    def build_case_frame(self) -> pd.DataFrame:
        """Return the diff with the confirmation counts. Failing block-tier cases come first."""
        if not (trials := self.trials):
            return pd.DataFrame(
                columns=["case_id", "kind", "tier", "change", *COUNT_COLUMNS, "delta", *_CONFIRM_COLUMNS]
            )
        if not (cached := self._cached_diff) or cached[0] is not trials:
            cached = self._cached_diff = trials, diff(*self.build_run_frames())
        rows = {case_id: [*row, compute_fisher_p_value(*row)] for case_id, row in self.confirmations.items()}
        cases = cached[1].join(pd.DataFrame([*rows.values()], [*rows], _CONFIRM_COLUMNS, dtype=float), on="case_id")
        is_blocking = (cases["tier"] == "block") & (cases["cand_passes"] < cases["cand_runs"])
        return cases.iloc[(~is_blocking).argsort(kind="stable")].reset_index(drop=True)

    def count_outputs(self, case_id: str) -> pd.DataFrame:
        """Return a row per arm and distinct output, most frequent first."""
        rows = []
        for side, trials in zip(("before", "after"), self.trials.get(case_id, ([], [])), strict=True):
            outputs = Counter(
                (t.sample.reply and t.sample.reply.output, t.passed, t.failure, t.error and t.error.message)
                for t in trials
            )
            rows += [(side, *output, count) for output, count in outputs.most_common()]
        return pd.DataFrame(rows, columns=["side", "output", "passed", "failure", "error", "runs"], dtype=object)


class Exploration:
    """Runs attempts against one baseline. Held-out cases count only in the gate."""

    def __init__(self, base: Target, suite: Suite, options: SamplingOptions) -> None:
        self.base, self.suite, self._options = base, suite, options
        self.visible_cases = {case.id: case for case in suite if not case.is_held_out}
        self.holdout_count = len(suite) - len(self.visible_cases)
        if not self.visible_cases:
            raise SuiteError(f"{suite.name}: every case is tagged holdout. Remove the tag from the cases to explore.")
        Sampler(**options).close()  # validates the options

    def estimate_screening(self, prompt: Prompt, case_ids: Iterable[str]) -> Estimate:
        with Sampler(**self._options) as sampler:
            arms = ArmPair.from_targets(self.base, prompt, self.suite.select_cases(case_ids), sampler)
            return estimate_usage(sampler, arms.create_screening_jobs())

    def run_screening(self, attempt: Attempt, case_ids: Iterable[str], on_progress: ProgressCallback) -> None:
        """Sample screening trials. A case that needs no follow-up request is added once both arms have it."""
        with Sampler(**self._options) as sampler:
            arms = ArmPair.from_targets(self.base, attempt.prompt, self.suite.select_cases(case_ids), sampler)
            jobs = {c: [arms.create_screening_job(arm, c) for arm in (arms.base, arms.cand)] for c in arms.cand.cases}
            pending = {case.id: pair for case, pair in jobs.items() if not (case.judges or case.is_multi_step)}
            secrets = find_secrets(os.environ)

            def add_completed_cases(completed_count: int, total: int) -> None:
                completed = {}
                for case_id, (base, cand) in list(pending.items()):
                    if base.job.is_filled and cand.job.is_filled:
                        completed[case_id] = score_samples(base, {}, secrets), score_samples(cand, {}, secrets)
                        del pending[case_id]
                if completed:
                    attempt.trials = attempt.trials | completed
                on_progress(completed_count, total)

            sampler.on_progress = add_completed_cases
            results = [trials for _, trials in sample_trials(sampler, [job for pair in jobs.values() for job in pair])]
        attempt.trials = attempt.trials | {
            b[0].case.id: (b, c) for b, c in zip(results[::2], results[1::2], strict=True)
        }

    def confirm_case(self, attempt: Attempt, case_id: str, on_progress: ProgressCallback) -> None:
        with Sampler(**self._options) as sampler:
            sampler.on_progress = on_progress
            arms = ArmPair.from_targets(self.base, attempt.prompt, self.suite.select_cases([case_id]), sampler)
            jobs = arms.create_confirmation_jobs(arms.cand.cases, range(CONFIRMATION_TRIALS))
            results = [(arm, trial) for arm, (trial,) in sample_trials(sampler, jobs)]
        if errors := [trial.error.message for _, trial in results if trial.error]:
            trial_count = format_count(len(errors), "confirmation trial")
            raise InputError(f"{trial_count} had an error: {errors[0]}. Confirm again to retry.")
        passes = Counter(arm for arm, trial in results if trial.passed)
        counts = [passes[arms.base], CONFIRMATION_TRIALS, passes[arms.cand], CONFIRMATION_TRIALS]
        attempt.confirmations = attempt.confirmations | {case_id: counts}

    def run_gate(self, attempt: Attempt, on_progress: ProgressCallback) -> None:
        base_trials: dict[str, list[Trial]] = {}
        cand_trials: dict[str, list[Trial]] = {}

        def record_trials(is_candidate: bool, trials: list[Trial]) -> None:
            if trials[0].case.id in self.visible_cases:
                (cand_trials if is_candidate else base_trials)[trials[0].case.id] = trials

        with Sampler(**self._options) as sampler, redact_errors(self.holdout_count > 0):
            sampler.on_progress = on_progress
            verdict, _ = run_comparison(self.base, attempt.prompt, self.suite, sampler, on_screening=record_trials)
        confirmations = {
            case.case_id: [getattr(case, f"confirm_{name}") for name in COUNT_COLUMNS]
            for case in verdict.record.cases
            if case.confirm_base_runs and case.confirm_cand_runs
        }
        attempt.verdict, attempt.confirmations = verdict, confirmations | attempt.confirmations
        attempt.trials = attempt.trials | {key: (base_trials[key], trials) for key, trials in cand_trials.items()}

    def export_verdict(self, attempt: Attempt, prompt_path: PathLike, path: PathLike) -> None:
        """Save the verdict with `prompt_path` as its candidate file, which `verify` will check."""
        prompt = Prompt.load(prompt_path)
        assert attempt.verdict is not None
        assert prompt.hash == attempt.prompt.hash
        check_writable(path, [*prompt.sources, *self.base.sources, *self.suite.sources])
        record, subject = attempt.verdict.record, describe_subject(prompt)
        record = record.replace(candidate=record.candidate.replace(name=subject.name, files=subject.files))
        if record.baseline.files.keys() & subject.files.keys():  # the candidate overwrote the baseline's file
            record = record.replace(baseline=record.baseline.replace(files={}))
        attempt.verdict = Verdict(record)
        attempt.verdict.save(path)
