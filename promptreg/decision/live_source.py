"""The trial source of `gate`, which samples from the two targets."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..comparison.pairing import ERROR, Measure, Outcomes, PairedRuns, pair_runs
from ..core import ErrorKind, Trial
from ..core.table import TrialTable
from ..core.table_builder import TrialTableBuilder
from ..providers.base import ModelNotFoundError
from ..sampling.arm import CaseJob
from ..sampling.arm_pair import ArmPair
from ..sampling.pipeline import sample_trials
from ..sampling.sampler import Sampler
from ..stats import IntArray
from ..storage.baseline import BaselineRecord

type TrialCallback = Callable[[bool, list[Trial]], object]  # is_candidate, and the trials of one case


class LiveTrialSource:
    """A `TrialSource` that also keeps every trial that it samples, for the critical checks."""

    def __init__(self, arms: ArmPair, sampler: Sampler, keeps_outputs: bool = False) -> None:
        self._arms, self._sampler, self._suite = arms, sampler, arms.cand.suite
        self._builders = [TrialTableBuilder(keeps_outputs), TrialTableBuilder(keeps_outputs)]
        self.error_kinds: set[ErrorKind] = set()

    def screen(self, on_trials: TrialCallback | None) -> PairedRuns:
        """Sample the initial screening trials. Later calls take indices into the cases of the result."""
        for is_candidate, trials in self._sample(self._arms.create_screening_jobs()):
            if on_trials:
                on_trials(is_candidate, trials)
        self._paired = pair_runs(*self.build_tables(), self._suite)
        self.cases = [self._paired.suite_cases[case_id] for case_id in self._paired.case_ids]
        self.measures = list(self._paired.outcomes.scores)
        return self._paired

    def build_tables(self) -> tuple[TrialTable, TrialTable]:
        return self._builders[0].build(), self._builders[1].build()

    @property
    def supports_multi_choice(self) -> bool:
        return self._arms.base.supports_multi_choice and self._arms.cand.supports_multi_choice

    def sample_screening(self, cases: IntArray, trials: range) -> Outcomes:
        arms, k = self._arms, self._suite.k["gate"]
        indices = range(k + trials.start, k + trials.stop)
        jobs = [arms.create_screening_job(a, self.cases[i], indices) for a in (arms.base, arms.cand) for i in cases]
        return self._sample_outcomes(jobs, len(cases))

    def sample_confirmation(self, cases: IntArray, trials: range) -> Outcomes:
        return self._sample_outcomes(self._create_confirmation_jobs(cases, trials), len(cases))

    def sample_paired_runs(self, cases: IntArray, trial_count: int) -> PairedRuns:
        """Sample confirmation trials with their usage, for the budgets."""
        builders = [TrialTableBuilder(False), TrialTableBuilder(False)]
        for is_candidate, trials in self._sample(self._create_confirmation_jobs(cases, range(trial_count))):
            builders[is_candidate].extend(trials)
        return pair_runs(builders[0].build(), builders[1].build())

    def _create_confirmation_jobs(self, cases: IntArray, trials: range) -> list[CaseJob]:
        return self._arms.create_confirmation_jobs([self.cases[index] for index in cases], trials)

    def _sample_outcomes(self, jobs: Sequence[CaseJob], case_count: int) -> Outcomes:
        measures = self.measures
        rows: list[list[list[float | None]]] = [[], []]
        for is_candidate, trials in self._sample(jobs):
            rows[is_candidate] += [get_outcome_row(trial, measures) for trial in trials]
        passed, *scores = np.moveaxis(np.array(rows, float).reshape(2, case_count, -1, 1 + len(measures)), -1, 0)
        return Outcomes(passed, dict(zip(measures, scores, strict=True)))

    def _sample(self, jobs: Sequence[CaseJob]) -> Iterator[tuple[bool, list[Trial]]]:
        base = self._arms.base.target
        is_migration = isinstance(base, BaselineRecord) and base.model != self._arms.cand.target.model
        recorded_models = base.header.served_models if is_migration and isinstance(base, BaselineRecord) else []
        for arm, trials in sample_trials(self._sampler, jobs):
            is_candidate = arm is self._arms.cand
            if (
                recorded_models
                and not is_candidate
                and {t.sample.served_model for t in trials} - {None, *recorded_models}
            ):
                # A server with one model responds to any model name.
                raise ModelNotFoundError(f"Another model is now served as {base.model}.", base.model)
            self._builders[is_candidate].extend(trials)
            self.error_kinds.update(trial.error.kind for trial in trials if trial.error)
            yield is_candidate, trials


def get_outcome_row(trial: Trial, measures: Sequence[Measure]) -> list[float | None]:
    """Return the trial's outcome, then its score on each measure."""
    results = [None if trial.error else trial.results.get(str(measure.check)) for measure in measures]
    return [ERROR if trial.error else trial.passed, *(result.score if result else None for result in results)]
