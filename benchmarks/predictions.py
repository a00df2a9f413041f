"""The difference between the predictions of `power` and the decisions of `gate`.

    python benchmarks/predictions.py [RECORDED.csv]

For each suite, `power` predicts from one baseline run, and `gate` runs on a function with the suite's true pass rates.
A CSV of recorded trials (`case_id`, `trial`, `passed`; five per case) adds a comparison on a real model's flakiness.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import chain

import numpy as np
import pandas as pd

import promptreg as pr

SUITE_COUNT, GATES_PER_SUITE, K = 60, 5, 5
BLOCK_SUITE_COUNT, BLOCK_TIER_PRIOR = 200, (20, 0.1)
# The predicted column of `power`, and the effect size, by scenario.
SCENARIOS = {"unchanged": ("blocked", 0), "one": ("caught", 0.2), "all": ("caught", 0.05)}
EVENT_LABELS = {"blocked": "blocked", "caught": "detected"}


def create_target(rates, rng):
    async def generate_output(case):
        return "ok" if rng.random() < rates[int(case)] else "wrong"

    return generate_output


def run_gates(suite, rates, stable_cases, scenario, rng):
    """Yield the decisions of GATES_PER_SUITE gates. Scenario "one" breaks a random element of `stable_cases`."""
    _, effect_size = SCENARIOS[scenario]
    for _ in range(GATES_PER_SUITE):
        is_broken = True if scenario == "all" else np.arange(len(rates)) == rng.choice(stable_cases)
        candidate = create_target(rates * (1 - effect_size * is_broken), rng)
        yield pr.gate(create_target(rates, rng), candidate, suite, K).decision


def predict_scenarios(baseline, tier, seed):
    table = pr.power(baseline, k=K, fails=0.2, repeats=100, seed=seed)
    return table[table["tier"] == tier].set_index("scenario")


def compare_known_rates(job):
    tier, case_count, beta_parameters, seed = job
    rng = np.random.default_rng(seed)
    rates = rng.beta(*beta_parameters, case_count)
    suite = pr.Suite(
        [{"id": index, "input": str(index), "expected": "ok", "tier": tier} for index in range(case_count)]
    )
    baseline = pr.run(create_target(rates, rng), suite, K)
    predicted = predict_scenarios(baseline, tier, seed)
    passes = baseline.groupby(baseline["case_id"].astype(int))["passed"].sum()
    rows = []
    for scenario, (column, _) in SCENARIOS.items():
        for decision in run_gates(suite, rates, passes.index[passes == passes.max()], scenario, rng):
            observed = decision == "BLOCK" if column == "blocked" else decision != "PASS"
            rows.append((tier, f"{scenario}: {EVENT_LABELS[column]}", predicted.loc[scenario, column], observed))
    return rows


def print_block_tier_errors():
    """Print the error per suite against the exact false-block probability, and the interval's coverage.

    The oracle is the posterior mean under the prior that generated the rates, which minimizes the squared error.
    """
    print("| Baseline trials | Mean error | Bias | Oracle's mean error | Coverage % | Mean interval width |")
    print("|---|---|---|---|---|---|")
    for trial_count in (5, 20, 100):
        rows = []
        for seed in range(BLOCK_SUITE_COUNT):
            rng = np.random.default_rng(seed)
            rates = rng.beta(*BLOCK_TIER_PRIOR, 14)
            passed = pd.DataFrame(rng.random((len(rates), trial_count)) < rates[:, None])
            baseline = passed.rename_axis(index="case_id", columns="trial").stack().rename("passed").reset_index()
            row = pr.power(baseline.assign(tier="block"), k=K, seed=seed).iloc[0]
            alpha = BLOCK_TIER_PRIOR[0] + passed.sum(axis=1).to_numpy()[:, None] + np.arange(K)
            oracle = 1 - np.prod(alpha / (sum(BLOCK_TIER_PRIOR) + trial_count + np.arange(K)))
            actual, low, high = 1 - np.prod(rates**K), row["blocked_low"], row["blocked_high"]
            error = row["blocked"] - actual
            rows.append((abs(error), error, abs(oracle - actual), low <= actual <= high, high - low))
        print(f"| {trial_count} | {' | '.join(f'{value:.1f}' for value in 100 * np.mean(rows, axis=0))} |")


def compare_held_out_trials(recorded, passed, rng):
    """Predict from trials 0 to 2 of random suites, whose block tier is 14 cases that passed all three."""
    for _ in range(400):
        sample = passed.iloc[rng.choice(len(passed), 100, replace=False)]
        block_ids = sample.index[sample[[0, 1, 2]].all(axis=1)][:14]
        frame = recorded[recorded["case_id"].isin(sample.index)]
        frame = frame.assign(tier=np.where(frame["case_id"].isin(block_ids), "block", "report"))
        baseline, held_out = frame[frame["trial"] < 3], frame[frame["trial"] >= 3]
        predicted = pr.power(baseline, k=2).iloc[0]["blocked"]
        observed = pr.decide(baseline, held_out).decision == "BLOCK"
        yield "block", "unchanged: blocked, on held-out trials", predicted, observed


def compare_resampled_trials(job):
    """Predict from three trials. The gate samples from the pass rates of all five, which estimate the true rates."""
    passed, seed = job
    rng = np.random.default_rng(seed)
    sample = passed.iloc[rng.choice(len(passed), 34, replace=False)].reset_index(drop=True)
    baseline = sample[[0, 1, 2]].rename_axis("case_id").stack().rename("passed").reset_index()
    predicted = predict_scenarios(baseline, "gate", seed)["caught"]
    rates, stable_cases = sample.mean(axis=1).to_numpy(), sample.index[sample[[0, 1, 2]].all(axis=1)]
    suite = [{"input": str(index), "expected": "ok"} for index in sample.index]
    return [
        ("gate", f"{scenario}: detected, resampled", predicted[scenario], decision != "PASS")
        for scenario in SCENARIOS
        for decision in run_gates(suite, rates, stable_cases, scenario, rng)
    ]


def print_comparison(title, rows):
    frame = pd.DataFrame(rows, columns=["tier", "scenario", "predicted", "observed"])
    print(f"\n{title}\n\n| Tier | Scenario | Predicted % | Observed % | Gates |\n|---|---|---|---|---|")
    for (tier, scenario), group in frame.groupby(["tier", "scenario"], sort=False):
        predicted, observed = 100 * group[["predicted", "observed"]].mean()
        print(f"| {tier} | {scenario} | {predicted:.1f} | {observed:.1f} | {len(group)} |")


def main(recorded_path=None):
    print_block_tier_errors()
    settings = [("block", 14, BLOCK_TIER_PRIOR), ("gate", 34, (0.408, 0.096))]
    with ProcessPoolExecutor() as pool:
        results = pool.map(compare_known_rates, [(*item, seed) for item in settings for seed in range(SUITE_COUNT)])
        print_comparison("Known rates", chain(*results))
        if recorded_path:
            recorded = pd.read_csv(recorded_path)
            passed = recorded.pivot(index="case_id", columns="trial", values="passed")
            results = pool.map(compare_resampled_trials, [(passed, seed) for seed in range(SUITE_COUNT)])
            held_out = list(compare_held_out_trials(recorded, passed, np.random.default_rng(0)))
            print_comparison("Recorded trials", chain(held_out, *results))


if __name__ == "__main__":
    main(*sys.argv[1:2])
