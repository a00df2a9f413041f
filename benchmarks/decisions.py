"""The gate's error rates, power and cost, on suites with known pass rates.

    python benchmarks/decisions.py [REPEATS]

promptreg's procedure is compared with three simple rules, and then run on other sizes and rate profiles. A value that
violates its target is marked, and the script exits 1.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np

from promptreg.comparison.pairing import ERROR
from promptreg.decision.procedure import CaseLabels, Procedure
from promptreg.decision.source import count_passes
from promptreg.planning.simulation import SimulatedTrialSource
from promptreg.suite.policy import GateTier, Slices

STABLE_RATE, FAILING_RATE = 0.999, 0.001
REQUEST_COST, TRIAL_COST = 660, 120  # a 660-token prompt, and a 30-token output at four times the price
POLICY, SLICES = GateTier(), Slices()
BLOCKS, ALARMS = {"BLOCK"}, {"BLOCK", "WARN"}


@dataclass(frozen=True)
class SuiteSpec:
    profile: str
    case_count: int
    k: int = 5
    kind_count: int = 1
    error_rate: float = 0
    is_unbalanced: bool = False  # each case has from 1 to k screening trials per arm

    def __str__(self):
        parts = [f"{self.case_count:,} {self.profile}", f"k={self.k}"]
        parts += [f"{self.kind_count} kinds"] if self.kind_count > 1 else []
        parts += [f"{self.error_rate:.0%} errors"] if self.error_rate else []
        return ", ".join([*parts, "unbalanced"] if self.is_unbalanced else parts)


MAIN_SUITES = [SuiteSpec("stable", 34), SuiteSpec("gpt4o", 34), SuiteSpec("gpt4o", 200)]
OTHER_SUITES = [
    SuiteSpec("stable", 3),
    SuiteSpec("at 50%", 3, k=20),
    SuiteSpec("gpt4o", 10, k=3),
    SuiteSpec("uniform", 19),
    SuiteSpec("at 50%", 20, k=1),
    SuiteSpec("at 93%", 60, k=2),
    SuiteSpec("at 93%", 60, k=10, kind_count=6),
    SuiteSpec("gpt4o", 100, k=1),
    SuiteSpec("gpt4o", 100, k=20),
    SuiteSpec("gpt4o", 100, k=8, is_unbalanced=True),
    SuiteSpec("gpt4o", 100, error_rate=0.01),
    SuiteSpec("uniform", 300, kind_count=30),
    SuiteSpec("gpt4o", 2000),
]
CONSTANT_RATES = {"at 50%": 0.5, "at 93%": 0.93}
# Row label, scenario, counted decisions, and a target percentage per main suite. A negative target is a maximum.
TARGETS = [
    ("Unchanged: blocked", "unchanged", BLOCKS, [-0.5] * 3),
    ("Unchanged: any alarm", "unchanged", ALARMS, [-4] * 3),
    ("Stale cached baseline: blocked", "stale", BLOCKS, [-1.5] * 3),
    ("Identical choices in a request: blocked", "identical_choices", BLOCKS, [-1] * 3),
    ("One case fails 45% of trials: detected", "one_45", ALARMS, [92] * 3),
    ("One case fails 20% of trials: detected", "one_20", ALARMS, [30] * 3),
    ("One breaks, two are fixed: detected", "swap", ALARMS, [96] * 3),
    ("10% break, 10% are fixed: blocked", "swap_many", BLOCKS, [99] * 3),
    ("Every pass rate decreases by 5%: detected", "all_5", ALARMS, [83, 27, 96]),
    ("A quarter decrease by 65%: blocked", "quarter_65", BLOCKS, [99] * 3),
]


def sample_baseline_rates(spec, rng):
    """Sample the pass rates. Case 0 is stable in the profiles that single-case scenarios use."""
    size = spec.case_count
    match spec.profile:
        case "stable":
            return np.where(np.arange(size) < size - round(0.06 * size), STABLE_RATE, 0.8)
        case "gpt4o":  # a beta-binomial fitted to GPT-4o at temperature 0 (Atil et al., arXiv:2408.04667)
            return np.r_[STABLE_RATE, rng.beta(0.408, 0.096, size - 1).clip(max=STABLE_RATE)]
        case "uniform":
            return np.r_[STABLE_RATE, rng.random(size - 1)]
    return np.full(size, CONSTANT_RATES[spec.profile])


class ScenarioSource(SimulatedTrialSource):
    def __init__(self, spec, scenario, supports_multi_choice, rng):
        cached = sample_baseline_rates(spec, rng)
        tenth, is_first_quarter = (
            round(spec.case_count / 10),
            np.arange(spec.case_count) < round(0.24 * spec.case_count),
        )
        if scenario == "swap_many":
            cached[: 2 * tenth] = np.repeat([STABLE_RATE, FAILING_RATE], tenth)
        base = cached * (0.97 if scenario == "stale" else 1)
        cand = base * {"all_5": 0.95, "quarter_65": np.where(is_first_quarter, 0.35, 1)}.get(scenario, 1)
        if scenario == "swap":
            cand[base.argsort()[:2]] = STABLE_RATE
        if scenario == "swap_many":
            cand[: 2 * tenth] = np.repeat([FAILING_RATE, STABLE_RATE], tenth)
        cand[0] = {"one_45": 0.55, "one_20": 0.8, "swap": 0.45}.get(scenario, cand[0])
        super().__init__(np.stack([base, cand]), supports_multi_choice, rng)
        self.spec, self.scenario, self.cached_rates = spec, scenario, cached

    def sample_initial_screening(self, k):
        outcomes = super().sample_initial_screening(k)
        outcomes.passed[0] = self.sample_outcomes(self.cached_rates, k, self.supports_multi_choice).passed
        if self.spec.is_unbalanced:
            outcomes.passed[np.arange(k) > self.rng.integers(k, size=(2, self.spec.case_count, 1))] = np.nan
        return outcomes

    def sample_outcomes(self, rates, trial_count, is_multi_choice):
        outcomes = super().sample_outcomes(rates, trial_count, is_multi_choice)
        if is_multi_choice and self.scenario == "identical_choices":
            outcomes.passed[:] = outcomes.passed[..., :1]
        if self.spec.error_rate:
            outcomes.passed[self.rng.random(outcomes.passed.shape) < self.spec.error_rate] = ERROR
        return outcomes

    @property
    def cost(self):
        return REQUEST_COST * self.request_counts.sum() + TRIAL_COST * self.trial_counts.sum()


def decide_with_promptreg(source):
    size, kind_count = source.spec.case_count, source.spec.kind_count
    labels = CaseLabels(np.full(size, "gate"), (np.arange(size) % kind_count).astype(str), np.zeros(size, bool))
    return Procedure(source.sample_initial_screening(source.spec.k), labels, POLICY, SLICES, source).run().decision


def decide_by_mean(source):
    counts = count_passes(source.sample_initial_screening(source.spec.k).passed)
    return "BLOCK" if counts.mean_decrease > 0.02 else "PASS"


def decide_with_fixed_size(source, bar=0):
    """Sample 20 more trials per arm of each broken case, and apply Fisher's test at alpha 0.05."""
    all_passed = source.sample_initial_screening(source.spec.k).passed.all(axis=2)
    if all_passed[1].mean() < bar:
        return "BLOCK"
    confirmation = source.sample_confirmation(np.flatnonzero(all_passed[0] & ~all_passed[1]), range(20))
    return "WARN" if (count_passes(confirmation.passed).compute_case_p_values() < 0.05).any() else "PASS"


REFERENCE, SINGLE_CHOICE, MULTI_CHOICE = "Fixed size, no bar", "promptreg", "promptreg with `n`"
PROMPTREG_RULES = [SINGLE_CHOICE, MULTI_CHOICE]
RULES = {
    "Mean decreases 2 points": decide_by_mean,
    "Fixed size, bar 0.95": lambda source: decide_with_fixed_size(source, bar=0.95),
    REFERENCE: decide_with_fixed_size,
    SINGLE_CHOICE: decide_with_promptreg,
    MULTI_CHOICE: decide_with_promptreg,
}


def simulate_gates(job):
    """Return the decisions and their mean cost."""
    rule, spec, scenario, repeats = job
    rng = np.random.default_rng(2027)
    sources = [ScenarioSource(spec, scenario, rule == MULTI_CHOICE, rng) for _ in range(repeats)]
    return [RULES[rule](source) for source in sources], float(np.mean([source.cost for source in sources]))


class Results:
    def __init__(self, jobs):
        with ProcessPoolExecutor() as pool:
            self._results = {job[:3]: result for job, result in zip(jobs, pool.map(simulate_gates, jobs), strict=True)}
        self.violation_count = 0

    def format_rate(self, rule, spec, scenario, counted_decisions, target=None):
        decisions, _ = self._results[rule, spec, scenario]
        percent = 100 * np.mean([decision in counted_decisions for decision in decisions])
        text = f"{percent:.1f}" if percent < 10 or 99 < percent < 100 else f"{percent:.0f}"
        if target is None or rule not in PROMPTREG_RULES:
            return text
        return self._mark_violation(text, percent + target if target < 0 else target - percent)

    def format_cost_ratio(self, rule, spec, max_ratio=np.inf):
        ratio = self._results[rule, spec, "unchanged"][1] / self._results[REFERENCE, spec, "unchanged"][1]
        return self._mark_violation(f"{ratio:.2f}", ratio - max_ratio)

    def _mark_violation(self, text, excess):
        self.violation_count += excess > 1e-9
        return f"{text} (violation)" if excess > 1e-9 else text


def print_table(header, rows):
    print("", *(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]), sep="\n")


def print_rule_comparison(results):
    rows = []
    for label, scenario, decisions, targets in TARGETS:
        pairs = list(zip(MAIN_SUITES, targets, strict=True))
        cells = [
            " / ".join(results.format_rate(rule, spec, scenario, decisions, target) for spec, target in pairs)
            for rule in RULES
        ]
        expected = " / ".join(dict.fromkeys(f"{abs(target):g}" for target in targets))
        rows.append([label, *cells, f"{'≤' if targets[0] < 0 else '≥'} {expected}"])
    print_table(["Scenario", *RULES, "Target"], rows)


def print_costs(results):
    rows = [
        [label, " / ".join(results.format_cost_ratio(rule, spec, limit) for spec in MAIN_SUITES), f"≤ {limit}"]
        for label, rule, limit in [("Supports `n`", MULTI_CHOICE, 0.5), ("Does not", SINGLE_CHOICE, 1.2)]
    ]
    print_table(["Server", "Cost, relative to fixed size, no bar", "Target"], rows)


def print_other_suites(results):
    def format_power(spec):
        has_five_trials = spec.k >= 5 and not spec.is_unbalanced and not spec.error_rate
        return results.format_rate(SINGLE_CHOICE, spec, "one_45", ALARMS, 92 if has_five_trials else None)

    rows = [
        [
            str(spec),
            " / ".join(results.format_rate(rule, spec, "unchanged", BLOCKS, -0.5) for rule in PROMPTREG_RULES),
            " / ".join(results.format_rate(rule, spec, "unchanged", ALARMS, -4) for rule in PROMPTREG_RULES),
            results.format_rate(SINGLE_CHOICE, spec, "unchanged", {"INCONCLUSIVE"}),
            results.format_rate(SINGLE_CHOICE, spec, "stale", BLOCKS, -1.5),
            results.format_rate(MULTI_CHOICE, spec, "identical_choices", BLOCKS, -1),
            "" if spec.profile in CONSTANT_RATES else format_power(spec),
            " / ".join(results.format_cost_ratio(rule, spec) for rule in PROMPTREG_RULES),
        ]
        for spec in OTHER_SUITES
    ]
    header = ["Suite", "Blocked / with `n`", "Any alarm / with `n`", "Inconclusive", "Stale: blocked"]
    print_table([*header, "Identical choices: blocked", "One fails 45%: detected", "Cost / with `n`"], rows)


def main(repeats):
    scenarios = dict.fromkeys(scenario for _, scenario, _, _ in TARGETS)
    jobs = [(rule, spec, scenario, repeats) for rule in RULES for spec in MAIN_SUITES for scenario in scenarios]
    # Identical choices and a stale baseline both bias screening. Each runs only with the rule that it affects more.
    combinations = [(SINGLE_CHOICE, scenario) for scenario in ("unchanged", "stale", "one_45")]
    combinations += [(MULTI_CHOICE, scenario) for scenario in ("unchanged", "identical_choices")]
    for spec in OTHER_SUITES:
        suite_repeats = repeats if spec.case_count <= 300 else repeats // 2
        jobs += [(rule, spec, scenario, suite_repeats) for rule, scenario in combinations]
        jobs.append((REFERENCE, spec, "unchanged", repeats // 4))
    results = Results(jobs)
    print_rule_comparison(results)
    print_costs(results)
    print_other_suites(results)
    return int(results.violation_count > 0)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 2000))
