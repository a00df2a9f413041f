"""`max_cost`: reserves, for each request, the cost of its model's costliest request so far."""

from collections import Counter
from math import inf

from ..core import Reply
from ..errors import InputError


class CostLimit:
    def __init__(self, max_cost: float) -> None:
        self._remaining = max_cost
        self._max_costs: dict[str, float] = {}  # by model
        self.in_flight_counts: Counter[str] = Counter()  # by model

    def may_exceed(self, model: str) -> bool:
        """Return whether one more request to `model` could exceed the limit. A model's first request goes alone."""
        counts = +self.in_flight_counts
        if model not in self._max_costs:
            return bool(counts) or self._remaining <= 0
        counts[model] += 1
        return sum(self._max_costs.get(name, inf) * count for name, count in counts.items()) > self._remaining

    def add_request(self, model: str, reply: Reply, cost: float | None) -> None:
        if cost is None and (name := model or reply.model):
            raise InputError(
                f"max_cost cannot be applied: {name} has no price or reports no token counts. "
                "Add it to the suite's `prices`, or use max_calls."
            )
        self._remaining -= cost or 0
        self._max_costs[model] = max(self._max_costs.get(model, 0), cost or 0)
