"""Tests for a decrease over many cases: the whole gate tier, or one kind."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..comparison.pairing import Measure
from ..core import Decision, Rule
from ..core.table import ObjectArray
from ..stats import IntArray, SequentialTest
from ..stats.exact import Counts, compute_rounded_mean
from ..suite.policy import Slices
from .findings import Finding, GroupFinding, derive_decision
from .source import CONFIRMATION_STAGES, StageCounts

SCREENING_ALPHA = 0.2
CONFIRMATION_ALPHA = 0.0125  # divided among the overall test and the kinds
RECORDED_ALPHA = 0.005
_OVERALL_WEIGHT = 0.6  # the overall test's proportion of alpha, if kinds are tested too
_SINGLE_SCORE_WEIGHT, _SINGLE_SCORE_MARGIN = 0.2, 0.1  # for the one case whose score decreased most
_STAGES = CONFIRMATION_STAGES[:5]

# These thresholds only allocate trials. No value of them can increase the error rates.
_MIN_P_TO_RESCREEN, _MAX_P_AFTER_RESCREENING = 0.005, 0.06
_MAX_POOLED_P_TO_CONTINUE = (0.1, 0.05, 0.02, 0.01, 0.0)  # by stage; screening and confirmation trials
_MAX_CONFIRMATION_P_TO_CONTINUE = (0.9, 0.5, 0.2, 0.06, 0.0)


@dataclass(eq=False)
class Group:
    """Cases that are tested together on one measure."""

    kind: str | None
    measure: Measure | None
    cases: IntArray
    screening: Counts  # one element per element of `cases`
    alpha_weight: float
    margin: float

    def __post_init__(self) -> None:
        # The case with the largest decrease is excluded, so that one broken case is left to the case tests.
        decreases, self.is_single_case = self.screening.decreases, len(self.cases) == 1
        self._is_tested = np.arange(len(self.cases)) != (-1 if self.is_single_case else decreases.argmax())
        self.tested_cases = self.cases[self._is_tested]
        self.screening_decrease = compute_rounded_mean(decreases[self._is_tested])

    @cached_property
    def tested_screening(self) -> Counts:
        return self.screening[self._is_tested]

    def create_finding(self, counts: Counts, p_value: float) -> Finding:
        """Create the finding for a rejected null hypothesis. `counts` describes `tested_cases`."""
        order = np.argsort(-counts.decreases, kind="stable")
        return GroupFinding(
            Rule.SCORE if self.is_single_case else Rule.OVERALL if self.kind is None else Rule.KIND,
            Decision.WARN if self.is_single_case else Decision.BLOCK,
            self.tested_cases[order[counts.decreases[order] > 1e-9]],
            kind=self.kind,
            measure=self.measure,
            decrease=counts.mean_decrease,
            p_value=p_value,
            case_count=len(counts),
            is_confirmation=counts is not self.tested_screening,
        )


def create_groups(
    gated: IntArray, kinds: ObjectArray, screenings: Mapping[Measure | None, Counts], margin: float, slices: Slices
) -> list[Group]:
    """Create the groups of each measure; None is the pass rate, which gets half of alpha if there are scores."""
    groups, score_count = [], len(screenings) - 1
    for measure, screening in screenings.items():
        decreases = screening.decreases
        cases = gated[~np.isnan(decreases[gated])]
        # The case tests read only passes, so one case's score needs a test of its own.
        if measure and len(still_passing := cases[screenings[None].decreases[cases] <= 0]):
            worst = still_passing[[decreases[still_passing].argmax()]]
            settings = slices.get_settings(kinds[worst[0]])
            if (kinds[cases] == kinds[worst[0]]).sum() >= (settings.min_cases or 0):
                case_margin = max(margin, _SINGLE_SCORE_MARGIN, settings.margin or 0)
                weight = _SINGLE_SCORE_WEIGHT / score_count
                groups.append(Group(None, measure, worst, screening[worst], weight, case_margin))
        if len(cases) < 2:
            continue
        tested_kinds = {}
        for kind, members in _group_by_kind(cases, kinds).items():
            settings = slices.get_settings(kind)
            kind_margin = margin if settings.margin is None else settings.margin
            if len(members) >= max(2, settings.min_cases or 0) and (len(members) < len(cases) or kind_margin < margin):
                tested_kinds[kind] = np.array(members), kind_margin
        weight = 0.5 / score_count if measure else 0.5 if score_count else 1
        overall_weight = weight * _OVERALL_WEIGHT if tested_kinds else weight
        groups.append(Group(None, measure, cases, screening[cases], overall_weight, margin))
        weight *= (1 - _OVERALL_WEIGHT) / max(len(tested_kinds), 1)
        for kind, (kind_cases, kind_margin) in tested_kinds.items():
            groups.append(Group(kind, measure, kind_cases, screening[kind_cases], weight, kind_margin))
    return groups


def _group_by_kind(cases: IntArray, kinds: ObjectArray) -> dict[str, list[int]]:
    members: dict[str, list[int]] = {}
    for case, kind in zip(cases.tolist(), kinds[cases].tolist(), strict=True):
        members.setdefault(kind, []).append(case)
    return members


def flag_groups(groups: list[Group], rescreening: StageCounts | None, errors_as_failures: bool) -> list[Group]:
    """Return the groups whose screening trials suggest a decrease."""
    p_values = {g: g.screening.compute_p_value() for g in groups if g.screening_decrease > g.margin / 2}
    flagged = [group for group, p_value in p_values.items() if p_value <= SCREENING_ALPHA]
    if rescreening and (uncertain := [group for group in flagged if p_values[group] > _MIN_P_TO_RESCREEN]):
        rescreening.sample_stage(0, _compute_union([group.cases for group in uncertain]))  # in one batch
        for group in uncertain:
            pooled = group.screening + rescreening.get_counts(0, group.cases, errors_as_failures, group.measure)
            if pooled.compute_p_value() > _MAX_P_AFTER_RESCREENING:
                flagged.remove(group)
    return flagged


def confirm_groups(groups: list[Group], confirmation: StageCounts, errors_as_failures: bool) -> list[Finding]:
    """Sample confirmation stages until one group blocks or all are dropped from testing."""
    findings: list[Finding] = []
    tests = {group: SequentialTest() for group in groups}
    totals = {group: group.screening.create_zeros(len(group.tested_cases)) for group in groups}
    scored_counts = {group: np.zeros(2, np.int64) for group in groups}  # trials without an error, per arm
    for stage in range(len(_STAGES)):
        if not groups:
            break
        trial_count, undecided = sum(_STAGES[: stage + 1]), []
        confirmation.sample_stage(stage, _compute_union([group.tested_cases for group in groups]))  # in one batch
        for group in groups:
            alpha = CONFIRMATION_ALPHA * group.alpha_weight * trial_count / sum(_STAGES)
            passes = confirmation.get_passes(stage, group.tested_cases, errors_as_failures)
            latest = (
                confirmation.get_counts(stage, group.tested_cases, False, group.measure) if group.measure else passes
            )
            counts = totals[group] = totals[group] + latest
            scored_counts[group] += passes.base_trials.sum(), passes.cand_trials.sum()
            if tests[group].add_stage(latest.compute_null(), alpha) and counts.mean_decrease > group.margin:
                findings.append(group.create_finding(counts, tests[group].p_value))
            elif (
                tests[group].p_value <= _MAX_CONFIRMATION_P_TO_CONTINUE[stage]
                and (stage < 2 or counts.mean_decrease > group.margin * 0.75)
                and (group.tested_screening + counts).compute_p_value() <= _MAX_POOLED_P_TO_CONTINUE[stage]
            ):
                undecided.append(group)
            elif scored_counts[group].min() * 2 < trial_count * len(counts) and not group.is_single_case:
                findings.append(Finding(Rule.UNRESOLVED, Decision.INCONCLUSIVE, group.tested_cases))
        if derive_decision(findings) is Decision.BLOCK:
            return [finding for finding in findings if finding.decision is Decision.BLOCK]
        groups = undecided
    return findings


def check_recorded_groups(groups: list[Group]) -> list[Finding]:
    """Test each group once on its screening trials. The overall pass rate gets the whole of `RECORDED_ALPHA`."""
    p_values = {g: g.tested_screening.compute_p_value() for g in groups if g.screening_decrease > g.margin}
    return [
        group.create_finding(group.tested_screening, p_value)
        for group, p_value in p_values.items()
        if p_value < RECORDED_ALPHA * (1 if group.kind is None and not group.measure else group.alpha_weight)
    ]


def _compute_union(case_sets: list[IntArray]) -> IntArray:
    return case_sets[0] if len(case_sets) == 1 else np.unique(np.concatenate(case_sets))
