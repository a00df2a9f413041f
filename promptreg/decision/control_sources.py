"""The sources of control trials: sampled from targets in `gate`, and recorded in `decide`."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..comparison.pairing import ERROR, Outcomes, PairedRuns, pair_runs
from ..core.table import TrialTable
from ..errors import InputError
from ..stats import IntArray, PassCounts
from .case_tests import compute_regression_count_p_value
from .controls import BREAK_TRIALS, ControlSource
from .source import count_passes
lazy from ..providers.target import Target
lazy from ..sampling.arm import Arm, CaseJob
lazy from ..sampling.arm_pair import ArmPair
lazy from ..sampling.pipeline import sample_trials
lazy from ..sampling.sampler import Sampler
lazy from .live_source import LiveTrialSource, get_outcome_row

_RECORDED_SENSITIVITY_ALPHA = 0.05


class LiveControlSource(ControlSource):
    """Its cache keys do not involve the candidate, so later edits of one baseline reuse its samples."""

    def __init__(self, controls: Sequence[Target], arms: ArmPair, sampler: Sampler, source: LiveTrialSource) -> None:
        self._controls, self._pair, self._sampler, self._source = controls, arms, sampler, source
        self.control_count = len(controls)

    @cached_property
    def arms(self) -> list[Arm]:
        return [Arm(control, self._pair.base.suite, self._sampler, extends_baseline=True) for control in self._controls]

    def sample_controls(self, controls: IntArray, cases: IntArray, trial: int) -> Outcomes:
        pairs = zip(controls, cases, strict=True)
        jobs = [self._create_job(self.arms[i], case, f"control/{i}", range(trial, trial + 1)) for i, case in pairs]
        passed, *scores = self._sample(jobs).T
        return Outcomes(passed, dict(zip(self._source.measures, scores, strict=True)))

    def sample_sensitivity(self, controls: IntArray, cases: IntArray, trials: range) -> PassCounts:
        jobs = [
            self._create_job(arm, case, stream, trials)
            for control, case in zip(controls, cases, strict=True)
            for arm, stream in ((self._pair.base, "sensitivity/baseline"), (self.arms[control], "sensitivity/control"))
        ]
        return count_passes(self._sample(jobs)[:, 0].reshape(len(cases), 2, -1).swapaxes(0, 1))

    def _create_job(self, arm: Arm, case_index: int, stream: str, trials: range) -> CaseJob:
        case = self._source.cases[case_index]
        return CaseJob(arm, case, arm.create_job(case, stream, trials), self._pair.get_reference(case))

    def _sample(self, jobs: Sequence[CaseJob]) -> np.ndarray:
        trials = (trial for _, trials in sample_trials(self._sampler, jobs) for trial in trials)
        return np.array([get_outcome_row(trial, self._source.measures) for trial in trials], float)


class RecordedControlSource(ControlSource):
    def __init__(self, controls: Sequence[TrialTable], paired: PairedRuns) -> None:
        self.control_count, self._counts = len(controls), []
        shape = len(controls), len(paired.case_ids), BREAK_TRIALS
        self._outcomes = Outcomes(np.full(shape, ERROR), {m: np.full(shape, np.nan) for m in paired.outcomes.scores})
        for index, table in enumerate(controls):
            control = pair_runs(paired.base.trials, table)
            cases = np.array([paired.case_positions.get(case_id, -1) for case_id in control.case_positions])
            is_usable = (cases >= 0) & ~control.is_edited & (control.counts.cand_trials > 0)
            if not is_usable.any():
                raise InputError(f"controls[{index}] has no scored trial of the baseline's cases.")
            self._counts.append(control.counts[is_usable & (paired.tiers[cases] == "gate")])
            self.max_trials = min(self.max_trials, int(control.counts.cand_trials.max()))
            arm, ranks = control.cand, control.cand.rank_trials(control.cand.is_scored)
            rows = arm.is_scored & is_usable[arm.case_indices] & (ranks < BREAK_TRIALS)
            cells = index, cases[arm.case_indices[rows]], ranks[rows]
            self._outcomes.passed[index, cases[is_usable]] = np.nan  # a trial that was not recorded is no error
            self._outcomes.passed[cells] = table.passed[rows]
            for measure, scores in self._outcomes.scores.items():
                values = table.score if measure.check is None else table.check_scores.get(measure.check)
                scores[cells] = (
                    np.nan if values is None else (values[rows] - measure.low) / (measure.high - measure.low)
                )

    def sample_controls(self, controls: IntArray, cases: IntArray, trial: int) -> Outcomes:
        passed, scores = self._outcomes
        return Outcomes(passed[controls, cases, trial], {m: s[controls, cases, trial] for m, s in scores.items()})

    def confirm_sensitivity(self, controls: IntArray, cases: IntArray) -> bool:
        """Test each control's number of regressions, because no further trials can be sampled."""
        p_values = [compute_regression_count_p_value(counts)[0] for counts in self._counts]
        return min(p_values) * self.control_count <= _RECORDED_SENSITIVITY_ALPHA
