"""The gate's error rates and power for graded scores, on suites with known mean scores.

    python benchmarks/scores.py [REPEATS]

Scenarios with a true decrease use REPEATS / 5. A value that violates its target is marked, and the script exits 1.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np

from promptreg.comparison.pairing import Measure, Outcomes
from promptreg.decision.procedure import CaseLabels, Procedure
from promptreg.planning.simulation import SimulatedTrialSource
from promptreg.suite.policy import GateTier, Slices

CASE_COUNT, K, PASS_MARK = 34, 5, 0.5
KIND_COUNTS = {"Stable judge": 1, "Stable, 4 kinds": 4, "Noisy judge": 1, "Continuous": 1}  # by judge
MEASURE, POLICY, SLICES = Measure("judge"), GateTier(), Slices()


class Scenario(NamedTuple):
    label: str
    means: tuple[float, float, float]  # from 1 to 5: the cached baseline, the baseline and the candidate
    max_block_percent: float | None = None
    choices: str | None = None  # "independent" or "identical", if the server supports multi-choice requests


SCENARIOS = [
    Scenario("Unchanged", (4.9, 4.9, 4.9), 0.5),
    Scenario("Unchanged, at 4.0, with `n`", (4.0, 4.0, 4.0), 0.5, "independent"),
    Scenario("Stale cached baseline: 4.9, now 4.6", (4.9, 4.6, 4.6), 1.5),
    Scenario("Identical choices in a request", (4.6, 4.6, 4.6), 1, "identical"),
    Scenario("4.9 → 4.6", (4.9, 4.9, 4.6)),
    Scenario("4.9 → 4.8", (4.9, 4.9, 4.8)),
]


class ScoreSource(SimulatedTrialSource):
    """Here `rates` holds each case's mean deduction from the maximum score, as a proportion of the scale."""

    def __init__(self, judge, scenario, rng):
        difficulty = rng.uniform(0.2, 1.8, CASE_COUNT)
        deductions = np.outer((5 - np.array(scenario.means)) / 4, difficulty / difficulty.mean())
        super().__init__(deductions[1:], bool(scenario.choices), rng)
        self.judge, self.scenario, self.screening_deductions = judge, scenario, deductions[::2]

    def sample_initial_screening(self, k):
        return self.sample_outcomes(self.screening_deductions, k, self.supports_multi_choice)

    def sample_outcomes(self, rates, trial_count, is_multi_choice):
        deductions = np.repeat(rates[..., None], trial_count, axis=-1)
        match self.judge:
            case "Continuous":
                scores = self.rng.beta(5 * (1 - deductions), 5 * deductions)
            case "Noisy judge":  # deducts one or two points, which still passes
                is_deducted = self.rng.random(deductions.shape) < deductions / 0.45
                scores = 1 - is_deducted * self.rng.choice([0.25, *[0.5] * 4], deductions.shape)
            case _:  # rounds the case's mean stochastically to an integer score
                scores = 1 - np.floor(4 * deductions + self.rng.random(deductions.shape)) / 4
        if is_multi_choice and self.scenario.choices == "identical":
            scores[:] = scores[..., :1]
        return Outcomes((scores >= PASS_MARK).astype(float), {MEASURE: scores})


def compute_block_percent(job):
    judge, scenario, repeats = job
    rng = np.random.default_rng(2027)
    kinds = (np.arange(CASE_COUNT) % KIND_COUNTS[judge]).astype(str)
    labels = CaseLabels(np.full(CASE_COUNT, "gate"), kinds, np.zeros(CASE_COUNT, bool))
    gate_count = repeats if scenario.max_block_percent else max(repeats // 5, 1)
    sources = [ScoreSource(judge, scenario, rng) for _ in range(gate_count)]
    procedures = (Procedure(source.sample_initial_screening(K), labels, POLICY, SLICES, source) for source in sources)
    return 100 * np.mean([procedure.run().decision == "BLOCK" for procedure in procedures])


def main(repeats):
    rows, has_violation = [["Blocked", *KIND_COUNTS, "Target"], ["---"] * (len(KIND_COUNTS) + 2)], False
    jobs = [(judge, scenario, repeats) for scenario in SCENARIOS for judge in KIND_COUNTS]
    with ProcessPoolExecutor() as pool:
        percents = pool.map(compute_block_percent, jobs)
        for label, _, limit, _ in SCENARIOS:
            cells = []
            for percent in [next(percents) for _ in KIND_COUNTS]:
                is_violation = limit is not None and percent > limit + 1e-9
                has_violation |= is_violation
                cells.append(f"{percent:.1f}{' (violation)' if is_violation else ''}")
            rows.append([label, *cells, f"≤ {limit}" if limit else ""])
    print(*(f"| {' | '.join(row)} |" for row in rows), sep="\n")
    return int(has_violation)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 1000))
