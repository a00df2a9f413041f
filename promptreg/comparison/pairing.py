"""The trials of two arms, aligned by case."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core import DEFAULT_KIND, TIERS, Case, Change
from ..core.table import ObjectArray, TrialTable, to_strings
from ..errors import InputError
from ..stats import BoolArray, FloatArray, IntArray, PassCounts
lazy from ..suite.suite import Suite

ERROR = -1.0  # the outcome of a trial that has no score


class Measure(NamedTuple):
    """A graded score. Its recorded values lie in [low, high]; `scale` is the range on which it is reported."""

    check: str | None  # None for the `score` column of a frame without check columns
    low: float = 0
    high: float = 1
    scale: tuple[float, float] = (0, 1)


class Outcomes(NamedTuple):
    """Arrays of arm (baseline, candidate) × case × trial, with NaN where there is no value."""

    passed: FloatArray  # 1, 0 or ERROR
    scores: Mapping[Measure, FloatArray] = {}  # normalized to [0, 1]


@dataclass(frozen=True)
class ArmRuns:
    """One arm's trials, with aggregation by case."""

    trials: TrialTable
    case_indices: IntArray  # for each trial, the index of its case in `PairedRuns.case_ids`
    case_count: int

    @cached_property
    def is_scored(self) -> BoolArray:
        return ~np.isnan(self.trials.passed)

    def get_scores(self, check: str | None) -> FloatArray:
        return self.trials.score if check is None else self.trials.check_scores[check]

    def count_trials(self, mask: BoolArray | None = None) -> IntArray:
        return np.bincount(self.case_indices if mask is None else self.case_indices[mask], minlength=self.case_count)

    def compute_means(self, values: FloatArray) -> FloatArray:
        """Return each case's mean of the finite `values`, or NaN."""
        is_finite = np.isfinite(values)
        totals = np.bincount(self.case_indices[is_finite], values[is_finite], self.case_count)
        counts = self.count_trials(is_finite)
        return totals / np.where(counts > 0, counts, np.nan)

    def rank_trials(self, mask: BoolArray | None = None) -> IntArray:
        """Return, for each trial, the number of earlier trials of its case that are in `mask`."""
        included = pd.Series(np.ones(len(self.case_indices), int) if mask is None else mask.astype(int))
        return np.asarray(included.groupby(self.case_indices).cumsum() - included)

    def find_first_rows(self, priority: FloatArray | None = None) -> IntArray:
        """Return each case's first row among those with the lowest `priority`, or -1."""
        order = np.arange(len(self.case_indices)) if priority is None else np.argsort(priority, kind="stable")
        cases, positions = np.unique(self.case_indices[order], return_index=True)
        rows = np.full(self.case_count, -1)
        rows[cases] = order[positions]
        return rows

    @cached_property
    def _first_rows(self) -> IntArray:
        return self.find_first_rows()

    def get_case_values(self, column: ObjectArray, rows: IntArray | None = None) -> ObjectArray:
        """Return each case's value of `column` at `rows` (by default its first row), or None."""
        rows = self._first_rows if rows is None else rows
        return np.where(rows < 0, np.array(None), column[rows])


@dataclass(frozen=True)
class PairedRuns:
    """The cases of either arm, sorted by id so that file order has no effect."""

    base: ArmRuns
    cand: ArmRuns
    case_ids: ObjectArray
    kinds: ObjectArray
    tiers: ObjectArray
    suite_cases: Mapping[str, Case]  # by id; empty without a suite

    @property
    def arms(self) -> tuple[ArmRuns, ArmRuns]:
        return self.base, self.cand

    @cached_property
    def case_positions(self) -> dict[str, int]:
        return {str(case_id): index for index, case_id in enumerate(self.case_ids)}

    def create_mask(self, case_ids: Container[str]) -> BoolArray:
        return np.array([case_id in case_ids for case_id in self.case_positions])

    @cached_property
    def counts(self) -> PassCounts:
        trials = [arm.count_trials(arm.is_scored) for arm in self.arms]
        return PassCounts(*trials, *(arm.count_trials(arm.trials.passed == 1) for arm in self.arms))

    @cached_property
    def is_edited(self) -> BoolArray:
        """Whether each case's input or checks differ between the arms."""
        is_edited = np.zeros(len(self.case_ids), bool)
        for column in ("input_hash", "checks_hash"):
            base, cand = (arm.get_case_values(getattr(arm.trials, column)) for arm in self.arms)
            is_edited |= pd.notna(base) & pd.notna(cand) & (base != cand)
        return is_edited

    @cached_property
    def changes(self) -> ObjectArray:
        """Each case's `Change`. "Broke" and "fixed" compare equal numbers of trials, so extra trials add no bias."""
        decreases, shared_trials = self.counts.decreases, np.minimum(self.counts.base_trials, self.counts.cand_trials)
        is_shared = [arm.rank_trials(arm.is_scored) < shared_trials[arm.case_indices] for arm in self.arms]
        base_fails, cand_fails = (
            arm.count_trials((arm.trials.passed == 0) & mask) > 0
            for arm, mask in zip(self.arms, is_shared, strict=True)
        )
        conditions = {
            Change.ADDED: self.base.count_trials() == 0,
            Change.REMOVED: self.cand.count_trials() == 0,
            Change.EDITED: self.is_edited,
            Change.UNKNOWN: shared_trials == 0,
            Change.BROKE: (decreases > 0) & cand_fails & ~base_fails,
            Change.FIXED: (decreases < 0) & base_fails & ~cand_fails,
            Change.WORSE: decreases > 0,
            Change.BETTER: decreases < 0,
        }
        return np.select(list(conditions.values()), [change.value for change in conditions], Change.SAME.value)

    @cached_property
    def shared_checks(self) -> list[str]:
        return [name for name in self.cand.trials.check_scores if name in self.base.trials.check_scores]

    @cached_property
    def measures(self) -> list[Measure]:
        """The scores that both arms have and that take a value other than 0 or 1, or that have a judge's scale."""
        scales: dict[str | None, set[tuple[float, float] | None]] = {}
        for case in self.suite_cases.values():
            for check, judge in case.judges:
                scales.setdefault(check.name, set()).add(judge.scale)
        has_scores = all(np.isfinite(arm.trials.score).any() for arm in self.arms)
        names: list[str | None] = [*self.shared_checks] or [None] * has_scores
        measures = []
        for name in names:
            scores, check_scales = np.concat([arm.get_scores(name) for arm in self.arms]), scales.get(name, set())
            if any(check_scales) or _is_graded(scores):
                scale, scores = check_scales.pop() if len(check_scales) == 1 else None, scores[np.isfinite(scores)]
                measures.append(Measure(name, scores.min(initial=0), scores.max(initial=1), scale or (0, 1)))
        return measures

    @cached_property
    def outcomes(self) -> Outcomes:
        shape = 2, len(self.case_ids), max(arm.count_trials().max() for arm in self.arms)
        graded = [m for m in self.measures if any(_is_graded(arm.get_scores(m.check)) for arm in self.arms)]
        outcomes = Outcomes(np.full(shape, np.nan), {measure: np.full(shape, np.nan) for measure in graded})
        for arm_index, arm in enumerate(self.arms):
            cells = arm_index, arm.case_indices, arm.rank_trials()
            outcomes.passed[cells] = np.where(arm.is_scored, arm.trials.passed, ERROR)
            for measure, scores in outcomes.scores.items():
                values = (arm.get_scores(measure.check) - measure.low) / (measure.high - measure.low)
                scores[cells] = np.where(arm.is_scored & np.isfinite(values), values, np.nan)
        return outcomes


def _is_graded(scores: FloatArray) -> bool:
    return bool((np.isfinite(scores) & (scores != 0) & (scores != 1)).any())


def pair_runs(base: TrialTable, cand: TrialTable, suite: Suite | None = None) -> PairedRuns:
    """Align two arms by case id. Tiers and kinds come from `suite` for its cases, and otherwise from the trials."""
    ids = [base.case_id, cand.case_id]
    if base.case_id.dtype != cand.case_id.dtype:
        ids = list(map(to_strings, ids))  # 7 and "7" are one case
    codes, case_ids = pd.factorize(np.concatenate(ids), sort=True)
    arms = ArmRuns(base, codes[: len(ids[0])], len(case_ids)), ArmRuns(cand, codes[len(ids[0]) :], len(case_ids))
    arm_tiers = [[str(tier or "").strip().lower() for tier in arm.get_case_values(arm.trials.tier)] for arm in arms]
    if invalid := {*arm_tiers[0], *arm_tiers[1]} - {"", *TIERS}:
        raise InputError(f"A frame's `tier` must be one of {', '.join(TIERS)}, got {min(invalid)!r}.")
    strictest = [next((tier for tier in TIERS if tier in pair), "gate") for pair in zip(*arm_tiers, strict=True)]
    tiers, kinds = np.array(strictest, object), get_shared_values(*arms, "kind", DEFAULT_KIND)
    suite_cases, cand_trial_counts = {case.id: case for case in suite or ()}, arms[1].count_trials()
    for index, case_id in enumerate(case_ids if suite else ()):
        if case := suite_cases.get(str(case_id)):
            tiers[index], kinds[index] = case.tier, case.kind
        elif suite and suite.partial:
            tiers[index] = "report"
        elif tiers[index] == "block" and not cand_trial_counts[index]:
            tiers[index] = "gate"  # a deleted case is reported as not compared
    return PairedRuns(*arms, case_ids, kinds, tiers, suite_cases)


def pair_frames(base: Any, cand: Any, suite: Suite | None = None) -> PairedRuns:
    """Validate and align two run frames or baselines."""
    table = TrialTable.from_frame(base, "The baseline frame")
    return pair_runs(table, table if cand is base else TrialTable.from_frame(cand, "The candidate frame"), suite)


def get_shared_values(base: ArmRuns, cand: ArmRuns, column: str, default: str | None = None) -> ObjectArray:
    """Return each case's value of `column` in the candidate, else in the baseline, else `default`."""
    base_values, values = (arm.get_case_values(getattr(arm.trials, column)) for arm in (base, cand))
    values = np.where(pd.isna(values), base_values, values)
    values[pd.isna(values)] = default
    return values
