"""The gate's power with controls on, where every control has the baseline's pass rates.

    python benchmarks/controls.py [--gates 20] [--simulations 2000] [--all]

The suites, scenarios and targets are those of decisions.py. Controls only change BLOCK to WARN, so by default it runs
only the scenarios that must block. A value that violates its target is marked, and the script exits 1.
"""

import argparse
import sys
import tempfile

import numpy as np
from decisions import BLOCKS, MAIN_SUITES, POLICY, TARGETS, ScenarioSource, print_table
from replay import K, create_suite, simulate_gate, start_server

import promptreg as pr

BASE_TEXT, CAND_TEXT = "Classify the message.\n\nRespond with\none word.", "The candidate."
SIMULATION_ONLY_SCENARIOS = {"stale", "identical_choices"}  # the replay server samples independently from fixed rates


def run_public_gate(source):
    def get_rates(system_text):
        return source.rates[int(system_text == CAND_TEXT)]

    with (
        start_server(get_rates, source.supports_multi_choice, source.rng) as server,
        tempfile.TemporaryDirectory() as cache_directory,
    ):
        base, cand = (server.create_prompt(text, temperature=1) for text in (BASE_TEXT, CAND_TEXT))
        return pr.gate(base, cand, create_suite(source.spec.case_count), K, cache_dir=cache_directory).decision


def run_simulated_gate(source):
    return simulate_gate(source, np.tile(source.rates[0], (POLICY.controls, 1))).decision


def measure_cell(run_gate, gate_count, row, supports_multi_choice):
    _, scenario, counted_decisions, targets = row
    if run_gate is run_public_gate and scenario in SIMULATION_ONLY_SCENARIOS:
        return ""
    texts = []
    for spec, target in zip(MAIN_SUITES, targets, strict=True):
        rng = np.random.default_rng(2027)
        sources = (ScenarioSource(spec, scenario, supports_multi_choice, rng) for _ in range(gate_count))
        percent = 100 * sum(run_gate(source) in counted_decisions for source in sources) / gate_count
        is_met = percent <= -target if target < 0 else percent >= target
        texts.append(f"{percent:.1f}" if is_met else f"{percent:.1f} (violation)")
    return " / ".join(texts)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gates", type=int, default=20, help="calls of `gate` per cell")
    parser.add_argument("--simulations", type=int, default=2000, help="simulated gates per cell")
    parser.add_argument("--all", action="store_true", help="run every scenario")
    args = parser.parse_args()
    rows = [row for row in TARGETS if args.all or (row[2] == BLOCKS and row[3][0] > 0)]
    methods = [("Simulated", run_simulated_gate, args.simulations), ("`gate`", run_public_gate, args.gates)]
    table = [
        [row[0], f"{method}, {count:,}", *(measure_cell(run_gate, count, row, has_n) for has_n in (False, True))]
        for row in rows
        for method, run_gate, count in methods
        if count
    ]
    print_table(["Scenario", "Method, gates per cell", "Without `n`", "With `n`"], table)
    return int(any("violation" in cell for row in table for cell in row))


if __name__ == "__main__":
    sys.exit(main())
