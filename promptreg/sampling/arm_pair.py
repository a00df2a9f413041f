"""The baseline and candidate arms of a comparison, and the streams that keep their samples independent."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ..core import TIERS, Case, ErrorKind, Sample, TrialError
from ..providers.base import SCREENING_STREAM
from ..providers.target import Target
from ..suite.suite import Suite
from .arm import Arm, CaseJob
from .jobs import REPLAY, Job
from .sampler import Sampler


@dataclass(frozen=True)
class ArmPair:
    base: Arm
    cand: Arm
    _references: dict[Case, CaseJob] = field(default_factory=dict)

    @classmethod
    def from_targets(
        cls,
        base: Target,
        cand: Target,
        suite: Suite,
        sampler: Sampler,
        *,
        confirms: bool = True,
        uses_cache: bool = True,
    ) -> ArmPair:
        """Create both arms. Without `confirms` the screening trials decide, so each needs its own request."""
        options = {"allows_multi_choice": confirms, "extends_baseline": confirms, "uses_cache": uses_cache}
        return cls(Arm(base, suite, sampler, **options), Arm(cand, suite, sampler, **options))

    def create_screening_job(self, arm: Arm, case: Case, indices: range | None = None) -> CaseJob:
        is_duplicate = arm is self.cand and self.base.keys[case] == self.cand.keys[case]
        stream = f"{SCREENING_STREAM}/candidate" if is_duplicate else SCREENING_STREAM
        return CaseJob(arm, case, arm.create_screening_job(case, indices, stream), self.get_reference(case))

    def create_screening_jobs(self) -> list[CaseJob]:
        """Order by tier in case of a request limit, then by arm to benefit from the provider's prompt cache."""
        arms = self.cand, self.base
        return [self.create_screening_job(a, c) for tier in TIERS for a in arms for c in a.cases if c.tier == tier]

    def create_confirmation_jobs(self, cases: Iterable[Case], indices: range) -> list[CaseJob]:
        """Create one job per trial, keyed to this pair of targets. The arms alternate in going first."""
        arms = [(self.base, "fresh/baseline", self.cand), (self.cand, "fresh/candidate", self.base)]
        return [
            CaseJob(
                arm, case, arm.create_job(case, stream, range(i, i + 1), other.keys[case]), self.get_reference(case)
            )
            for case in cases
            for i in indices
            for arm, stream, other in (reversed(arms) if i % 2 else arms)
        ]

    def get_reference(self, case: Case) -> CaseJob | None:
        """Return the independent baseline sample that a pairwise judge compares both arms with.

        Judging the arms against each other would correlate their outcomes, which the tests do not allow for.
        """
        if not any(judge.is_pairwise for _, judge in case.judges):
            return None
        if case not in self._references:
            base = self.base
            job = Job(base.provider, base.requests[case], base.keys[case], "reference", range(1))
            if base.provider is REPLAY or case in base.stored_trials:
                samples = [trial.to_sample() for trial in base.stored_trials.get(case, [])]
                samples.append(Sample(error=TrialError(ErrorKind.RECORDED, "the baseline has no trial of this case")))
                job = Job(REPLAY, {}, "", "", range(1), samples={0: min(samples, key=lambda s: s.reply is None)})
            self._references[case] = CaseJob(base, case, job)
        return self._references[case]
