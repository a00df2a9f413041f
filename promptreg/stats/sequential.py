"""An exact group-sequential test with alpha spending."""

import numpy as np

from .exact import NullDistribution, convolve


class SequentialTest:
    """A one-sided test for a decrease that may be evaluated after every stage of trials.

    It tracks the null distribution of the paths that no earlier stage rejected, so the probability of rejecting
    at any stage is at most the last `alpha` given.
    """

    def __init__(self) -> None:
        self._unrejected = self._unconditional = np.ones(1)
        self._observed_index, self._spent_alpha, self._min_p_value = 0, 0.0, 1.0
        self._pending: list[tuple[NullDistribution, float]] = []
        self.is_rejected = False

    def add_stage(self, null: NullDistribution, alpha: float, stage_p_value: float = 0) -> bool:
        """Add one stage, and return whether the null hypothesis is rejected.

        Parameters
        ----------
        null : NullDistribution
            The distribution and observed value of this stage alone.
        alpha : float
            The cumulative alpha available up to this stage.
        stage_p_value : float
            The p-value of this stage alone; an optimization only. The overall p-value is at least the product of
            the stages' p-values, so the convolutions are deferred while that product exceeds `alpha`.
        """
        self._pending.append((null, alpha))
        self._min_p_value *= stage_p_value
        if self._min_p_value <= 1.001 * alpha:
            self._apply_pending_stages()
        return self.is_rejected

    def _apply_pending_stages(self) -> None:
        for null, alpha in self._pending:
            self._observed_index += null.observed_index
            if len(null.probabilities) > 1:
                self._unconditional = convolve(self._unconditional, null.probabilities)
                self._unrejected = convolve(self._unrejected, null.probabilities)
            tail = self._unrejected.cumsum()
            if boundary := int(tail.searchsorted(alpha - self._spent_alpha, "right")):
                self._spent_alpha += tail[boundary - 1]
                self._unrejected[:boundary] = 0
                self.is_rejected |= self._observed_index < boundary
        self._pending.clear()

    @property
    def p_value(self) -> float:
        """The p-value of all stages so far, without adjustment for repeated testing."""
        self._apply_pending_stages()
        return NullDistribution(self._unconditional, self._observed_index).p_value
