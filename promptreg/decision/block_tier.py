"""The block tier: any failure blocks, and confirmation trials then identify its cause."""

import numpy as np

from ..core import Decision, Rule
from ..stats import IntArray, PassCounts
from .findings import BlockTierFinding, FailureCause
from .source import StageCounts

# After 5 and after 20 confirmation trials per arm. The cause is advice, and does not affect the decision.
_LOOKS = (((0, 1), 0.01), ((2, 3, 4), 0.04))
MAX_DIAGNOSED_CASES = 20


def diagnose_block_tier(cases: IntArray, screening: PassCounts, confirmation: StageCounts | None) -> BlockTierFinding:
    """Classify the failure of each of `cases`. Without `confirmation`, the screening trials are the evidence."""
    pooled, tested = screening[cases], screening[cases]
    is_edit = tested.compute_case_p_values() < 0.05
    if confirmation:
        tested, is_active = tested.create_zeros(len(cases)), cases <= cases[:MAX_DIAGNOSED_CASES][-1]
        for stages, alpha in _LOOKS:
            for stage in stages:
                tested[is_active] += confirmation.get_passes(stage, cases[is_active], errors_as_failures=False)
            is_tested = is_active & (tested.base_trials * tested.cand_trials > 0)
            is_edit[is_tested] = tested[is_tested].compute_case_p_values() < alpha
            is_active &= ~is_edit & ((pooled + tested).base_passes > 0)
        pooled += tested
    conditions = [is_edit, pooled.base_passes == pooled.base_trials, pooled.base_passes > 0]
    causes = np.select(
        conditions, [FailureCause.EDIT, FailureCause.UNDETERMINED, FailureCause.FLAKY], FailureCause.ALREADY_FAILING
    )
    return BlockTierFinding(Rule.BLOCK_TIER, Decision.BLOCK, cases, causes=list(map(FailureCause, causes)))
