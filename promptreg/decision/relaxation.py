"""The rule for a suite that is less strict than at the base ref."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..comparison.pairing import PairedRuns
from ..core import Decision, Rule
from ..storage.sidecars import WHOLE_SUITE, SignOff, read_signoffs
from ..storage.verdict import Reason
from ..suite.relaxation import RefComparison
from ..suite.suite import Suite
from .findings import Finding, RelaxationFinding, derive_decision


@dataclass(frozen=True)
class RelaxationCheck:
    suite: Suite  # unrestricted
    comparison: RefComparison
    gate_at_ref: Callable[[Suite], list[Reason] | None]  # None if the targets cannot run on that suite

    def run(
        self, findings: Sequence[Finding], paired: PairedRuns, candidate_hash: str | None
    ) -> tuple[list[Finding], list[SignOff]]:
        """Warn of each relaxation, and block if the ref's suite finds a failure that `findings` lack."""
        ref, ref_suite, relaxations = self.comparison
        warnings: list[Finding] = [
            RelaxationFinding(Rule.RELAXATION, Decision.WARN, **r._asdict()) for r in relaxations
        ]
        if not (relaxations and ref_suite) or derive_decision(findings) is Decision.BLOCK:
            return warnings, []
        entries = [entry for entry in read_signoffs(self.suite.path) if entry.candidate_hash == candidate_hash]
        suite_hash, case_hashes = self.suite.hash, {case.id: case.hash for case in self.suite if case.tier == "gate"}
        accepted_ids = {entry.case_id for entry in entries if entry.case_hash == case_hashes.get(entry.case_id)}
        if candidate_hash in set(paired.base.trials.target_hash):  # a regression's sign-off has expired
            accepted_ids.clear()
        signoffs = [entry for entry in entries if entry.case_hash == suite_hash]
        signed_ids = {signoff.case_id for signoff in signoffs}
        signoffs = [signoff for signoff in signoffs if signoff.case_id not in accepted_ids]  # list each case once
        if WHOLE_SUITE in signed_ids:
            return warnings, signoffs

        reasons = self.gate_at_ref(ref_suite)
        reported_ids = {str(paired.case_ids[index]) for finding in findings for index in finding.cases}
        masked_ids = {case_id for relaxation in relaxations for case_id in relaxation.case_ids} - reported_ids
        hidden = []
        for reason in reasons or ():
            ids = reason.cases or [WHOLE_SUITE]
            if reason.decision is Decision.WARN:
                ids = [case_id for case_id in ids if reason.rule is Rule.CASE and case_id in masked_ids]
            if reason.rule is not Rule.CRITICAL:  # a regression's sign-off also covers the demotion of its case
                ids = [case_id for case_id in ids if case_id not in accepted_ids]
            if ids := [case_id for case_id in ids if case_id not in signed_ids]:
                decision = Decision.BLOCK if reason.decision is Decision.WARN else reason.decision
                hidden.append((decision, f"Under the suite at {ref}: {reason.message}", ids))
        if reasons is None:
            hidden.append((Decision.BLOCK, f"This change cannot be gated on the suite at {ref}.", [WHOLE_SUITE]))
        return [
            RelaxationFinding(Rule.RELAXATION, d, description=text, case_ids=ids) for d, text, ids in hidden
        ] + warnings, signoffs
