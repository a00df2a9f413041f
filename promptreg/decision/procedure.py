"""The rules on pass and score outcomes. `gate` and `power` run this same code with different trial sources."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..comparison.pairing import ERROR, Outcomes
from ..core import ControlOutcome, Decision, Rule
from ..core.table import ObjectArray
from ..stats import BoolArray, IntArray, PassCounts, compute_pass_k
from ..suite.policy import GateTier, Slices
from . import case_tests, group_tests
from .block_tier import diagnose_block_tier
from .controls import ControlResult, ControlSource, ControlTest
from .findings import NO_CASES, BarFinding, Finding, GroupFinding, WordingFinding, derive_decision
from .group_tests import Group
from .source import CONFIRMATION_STAGES, RESCREENING_STAGES, StageCounts, TrialSource, count_passes
lazy from ..stats import ScoreCounts

MIN_LARGE_TIER_SIZE = 20  # in a smaller gate tier, one confirmed case blocks


class CaseLabels(NamedTuple):
    tiers: ObjectArray
    kinds: ObjectArray
    is_excluded: BoolArray  # signed off, or not the same case in both arms; no gate-tier rule counts it


class ProcedureResult(NamedTuple):
    findings: list[Finding]
    flagged: IntArray
    confirmed: IntArray | None  # None if the case tests were skipped, because another rule had blocked
    controls: ControlResult | None = None  # None if no comparison with controls was needed

    @property
    def decision(self) -> Decision:
        return derive_decision(self.findings)


@dataclass
class Procedure:
    """One run of the rules. Without a `source`, it tests the screening trials alone."""

    screening: Outcomes
    labels: CaseLabels
    policy: GateTier
    slices: Slices
    source: TrialSource | None
    controls: ControlSource | None = None

    def __post_init__(self) -> None:
        tiers, case_count = self.labels.tiers, len(self.labels.tiers)
        self._scores = {measure: ScoreCounts.from_scores(values) for measure, values in self.screening.scores.items()}
        self._is_gated, self._is_block_tier = (tiers == "gate") & ~self.labels.is_excluded, tiers == "block"
        is_small = (tiers == "gate").sum() < MIN_LARGE_TIER_SIZE
        one_case_blocks = self.policy.on_confirmed == "block" if self.policy.on_confirmed else is_small
        self._single_case_decision = Decision.BLOCK if one_case_blocks else Decision.WARN
        self.confirmation = self._rescreening = self._control_test = None
        if self.controls and self.policy.uses_controls:
            self._control_test = ControlTest(self.screening, self.labels.kinds, self.policy.margin, self.controls)
        if self.source:
            self.confirmation = StageCounts(self.source.sample_confirmation, CONFIRMATION_STAGES, case_count)
            self._rescreening = StageCounts(self.source.sample_screening, RESCREENING_STAGES, case_count)

    def run(self, prior_findings: Sequence[Finding] = ()) -> ProcedureResult:
        """Apply the rules. `prior_findings` are included in the result; if they block, no trials are sampled."""
        counts = count_passes(self.screening.passed)
        result = self._apply_rules(counts, prior_findings, errors_as_failures=False)
        if result.decision is Decision.BLOCK:
            return result
        is_unscored = self._is_gated & (counts.base_trials * counts.cand_trials == 0)
        is_unscored |= self._is_block_tier & (counts.cand_trials == 0)
        if is_unscored.any():
            result.findings.append(Finding(Rule.UNSCORED, Decision.INCONCLUSIVE, np.flatnonzero(is_unscored)))
        elif result.decision is not Decision.INCONCLUSIVE and self._has_candidate_errors():
            result.findings.extend(self._check_errors(result))
        return result

    def _has_candidate_errors(self) -> bool:
        stages = filter(None, [self.confirmation, self._rescreening])
        return bool((self.screening.passed[1] == ERROR).any()) or any(counts.cand_errors for counts in stages)

    def _check_errors(self, result: ProcedureResult) -> list[Finding]:
        """Report what would change if the candidate's errors were failures."""
        worst_case = self._apply_rules(count_passes(self.screening.passed, True), (), errors_as_failures=True)
        if blocking := [finding.cases for finding in worst_case.findings if finding.decision is not Decision.WARN]:
            return [Finding(Rule.ERRORS, Decision.INCONCLUSIVE, np.unique(np.concatenate(blocking)))]
        if worst_case.confirmed is None or result.confirmed is None:  # the overall test rejected, within the controls
            return [] if result.findings else [Finding(Rule.ERRORS, Decision.WARN, worst_case.findings[0].cases)]
        masked = np.setdiff1d(worst_case.confirmed, result.confirmed)
        return [Finding(Rule.ERRORS, Decision.WARN, masked)] if len(masked) else []

    def _apply_rules(self, counts: PassCounts, prior: Sequence[Finding], errors_as_failures: bool) -> ProcedureResult:
        cases = np.flatnonzero(self._is_gated & (counts.base_trials * counts.cand_trials > 0))
        failing = np.flatnonzero(self._is_block_tier & (counts.cand_passes < counts.cand_trials))
        confirmation = None if errors_as_failures else self.confirmation
        findings: list[Finding] = [diagnose_block_tier(failing, counts, confirmation)] if len(failing) else []
        findings += [*prior, *self._check_bar(cases, counts)]
        flagged = case_tests.flag_cases(cases, counts)
        if self.source and derive_decision(findings) is Decision.BLOCK:
            return ProcedureResult(findings, flagged, None)
        screenings = {None: counts} | self._scores
        groups = group_tests.create_groups(cases, self.labels.kinds, screenings, self.policy.margin, self.slices)
        if self.source:
            test_findings, confirmed = self._test_sequentially(flagged, counts[flagged], groups, errors_as_failures)
        else:
            test_findings, confirmed = self._test_recorded(cases, counts[cases], groups)
        if confirmed is not None and len(confirmed):
            is_multiple = len(confirmed) > 1 and not self.policy.on_confirmed
            decision = Decision.BLOCK if is_multiple else self._single_case_decision
            test_findings.append(Finding(Rule.CASE, decision, confirmed))
        result = ProcedureResult(findings + test_findings, flagged, confirmed)
        if result.decision is Decision.BLOCK and derive_decision(findings) is not Decision.BLOCK:
            return self._apply_controls(result, cases, groups, errors_as_failures)
        return result

    def _apply_controls(
        self, result: ProcedureResult, cases: IntArray, groups: list[Group], errors_as_failures: bool
    ) -> ProcedureResult:
        """Relax the blocks of the gate-tier tests to warnings if the regressions do not exceed the controls'."""
        if not self._control_test:
            return result
        blocking = [finding for finding in result.findings if finding.decision is Decision.BLOCK]
        # Confirmation stops at the first group that blocks, so the screening trials stand in for the others.
        rejected = {(finding.kind, finding.measure) for finding in blocking if isinstance(finding, GroupFinding)}
        groups = [
            group
            for group in groups
            if not group.is_single_case
            and (
                (group.kind, group.measure) in rejected
                or group.screening.compute_p_value() < group_tests.RECORDED_ALPHA
            )
        ]
        confirmed = NO_CASES if result.confirmed is None else result.confirmed
        controls = self._control_test.run(cases, groups, confirmed, errors_as_failures)
        if controls.outcome is not ControlOutcome.WITHIN_CONTROLS:
            return result._replace(controls=controls)
        regressions = np.unique(np.concatenate([finding.cases for finding in blocking]))
        if result.confirmed is None and len(result.flagged):  # the overall test lists every decrease, however small
            regressions = result.flagged
        wording = WordingFinding(
            Rule.WORDING_SENSITIVITY, Decision.WARN, regressions, break_counts=controls.break_counts
        )
        relaxed = [replace(f, decision=Decision.WARN) if f.decision is Decision.BLOCK else f for f in result.findings]
        return result._replace(findings=[wording, *relaxed], controls=controls)

    def _check_bar(self, cases: IntArray, counts: PassCounts) -> list[Finding]:
        if self.policy.bar is None or not len(cases):
            return []
        passes, trials = counts.cand_passes[cases], counts.cand_trials[cases]
        k = int(np.bincount(trials).argmax())
        # A case with fewer than k scored trials must pass all that it has.
        pass_k = float(np.where(trials < k, passes == trials, compute_pass_k(passes, trials, k)).mean())
        finding = BarFinding(Rule.BAR, Decision.BLOCK, cases[passes < trials], pass_k=pass_k, k=k, bar=self.policy.bar)
        return [finding] if round(pass_k, 12) < self.policy.bar else []

    def _test_sequentially(
        self, flagged: IntArray, counts: PassCounts, groups: list[Group], errors_as_failures: bool
    ) -> tuple[list[Finding], IntArray | None]:
        assert self.source and self.confirmation
        rescreening = self._rescreening if self.source.supports_multi_choice else None
        groups = group_tests.flag_groups(groups, rescreening, errors_as_failures)
        findings = group_tests.confirm_groups(groups, self.confirmation, errors_as_failures)
        if derive_decision(findings) is Decision.BLOCK:
            return findings, None
        if rescreening:
            flagged, counts = case_tests.rescreen_cases(flagged, counts, rescreening, errors_as_failures)
        alpha = case_tests.CONFIRMATION_ALPHAS[self._single_case_decision]
        confirmed, unresolved = case_tests.confirm_cases(flagged, counts, alpha, self.confirmation, errors_as_failures)
        unresolved_groups = [finding.cases for finding in findings if finding.rule is Rule.UNRESOLVED]
        if unresolved_groups or len(unresolved):
            cases = np.unique(np.concatenate([unresolved, *unresolved_groups]))
            findings = [finding for finding in findings if finding.rule is not Rule.UNRESOLVED]
            findings.append(Finding(Rule.UNRESOLVED, Decision.INCONCLUSIVE, cases))
        return findings, confirmed

    def _test_recorded(
        self, cases: IntArray, counts: PassCounts, groups: list[Group]
    ) -> tuple[list[Finding], IntArray]:
        if not len(cases):
            return [], NO_CASES
        # A single-case group was selected on these trials, so they cannot also test it.
        groups = [group for group in groups if not group.is_single_case]
        findings = group_tests.check_recorded_groups(groups)
        alpha = case_tests.RECORDED_ALPHAS[self._single_case_decision]
        is_confirmed = case_tests.check_recorded_cases(counts, alpha)

        total_failure = replace(counts, cand_passes=0 * counts.cand_passes)
        min_p_values = [total_failure[np.isin(cases, group.tested_cases)].compute_p_value() for group in groups[:1]]
        if min([*min_p_values, *total_failure.compute_case_p_values()]) >= group_tests.RECORDED_ALPHA:
            findings.append(Finding(Rule.TOO_FEW_TRIALS, Decision.INCONCLUSIVE))
        findings += self._check_regression_count(cases, counts, is_confirmed, total_failure)
        return findings, cases[is_confirmed]

    def _check_regression_count(
        self, cases: IntArray, counts: PassCounts, is_confirmed: BoolArray, total_failure: PassCounts
    ) -> list[Finding]:
        """Report regressions that are too numerous to be noise, although k is too small to confirm each."""
        # As in the overall test, one case is excluded, so that it cannot block alone.
        p_value, is_regression = case_tests.compute_regression_count_p_value(counts, excluded_count=1)
        if p_value < group_tests.RECORDED_ALPHA and (is_regression & ~is_confirmed).any():
            decision = Decision.WARN if self.policy.on_confirmed == "warn" else Decision.BLOCK
            return [Finding(Rule.REGRESSION_COUNT, decision, cases[is_regression])]
        alpha = case_tests.RECORDED_ALPHAS[Decision.WARN]
        p_value, is_regression = case_tests.compute_regression_count_p_value(counts[~is_confirmed])
        is_broken = (counts.base_passes == counts.base_trials) & (counts.decreases > 0)
        is_untestable = is_broken & (total_failure.compute_case_p_values() >= alpha - 1e-12)
        unconfirmed = np.union1d(
            cases[~is_confirmed][is_regression & (p_value < alpha)], cases[is_untestable & ~is_confirmed]
        )
        return [Finding(Rule.SMALL_K, Decision.WARN, unconfirmed)] if len(unconfirmed) else []
