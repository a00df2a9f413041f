"""The decisions on real harmless and harmful prompt edits, and the cost of the controls.

    python benchmarks/edits.py [--classifier DIRECTORY] [--judges CSV] [--repeated CSV]

docs/measurements.md describes and credits the data. The script prints the figures, and does not compare them with
their targets.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from decisions import print_table
from replay import K, create_suite, simulate_gate, start_server

import promptreg as pr
from promptreg.planning.simulation import SimulatedTrialSource

PARAPHRASES = ["lexical", "syntactic", "register_formal", "register_casual", "form_question", "form_imperative"]
LARGE_DECREASE = 0.10
SETTING_COLUMNS = ["data", "temperature", "method"]


class ClassifierEdits:
    """The versions of one system prompt, with each case's pass rate under each version at `temperature`."""

    def __init__(self, directory, temperature):
        rows = pd.read_csv(directory / "rates.csv")
        self.texts, self.temperature = json.loads((directory / "versions.json").read_text()), temperature
        self.rates = rows.pivot(index="case_id", columns="version", values=f"t{temperature:g}")
        self.kinds = rows.groupby("case_id")["kind"].first()[self.rates.index].to_numpy(object)
        self.versions = list(self.rates.filter(regex="^harm"))

    def describe_edit(self, version, method):
        return {
            "data": "classifier",
            "temperature": self.temperature,
            "method": method,
            "version": version,
            "is_harmful": version.startswith("harmful"),
            "decrease": (self.rates["released"] - self.rates[version]).mean(),
        }

    def replay_gates(self, supports_multi_choice, rng):
        """Gate every edit in random order on one cache: first with `controls: 0`, then with the default controls.

        The second gate reads the first one's trials from the cache, so the difference is the cost of the controls.
        """
        rates_by_text = {text: self.rates[version].to_numpy() for version, text in self.texts.items()}
        suites = [create_suite(len(self.rates), self.kinds, **policy) for policy in ({"controls": 0}, {})]
        method = "`gate` with `n`" if supports_multi_choice else "`gate`"
        with (
            start_server(rates_by_text.__getitem__, supports_multi_choice, rng) as server,
            tempfile.TemporaryDirectory() as cache_directory,
        ):

            def run_gate(version, suite):
                base, cand = (server.create_prompt(self.texts[v], self.temperature) for v in ("released", version))
                server.trial_count = 0
                record = pr.gate(base, cand, suite, K, cache_dir=cache_directory).record
                assert not record.errors, record.errors
                return record, server.trial_count

            has_cached_controls = False
            for version in rng.permutation(self.versions).tolist():
                (off, off_trials), (on, on_trials) = (run_gate(version, suite) for suite in suites)
                row = self.describe_edit(version, method) | {"decision": on.decision, "off_decision": off.decision}
                cached_control_trials = on.usage.cached_samples - off.usage.cached_samples - off_trials
                assert has_cached_controls or not cached_control_trials, cached_control_trials
                assert on.usage.calls == on_trials, "a control request had more than one choice"
                if on.controls and on.controls.break_counts:
                    screening_trials = K * len(self.rates)
                    row["first_cost"] = (on_trials + cached_control_trials) / screening_trials
                    row["later_cost"] = on_trials / screening_trials if has_cached_controls else np.nan
                    has_cached_controls = True
                yield row

    def simulate_gates(self, supports_multi_choice, rng):
        method = "Simulated with `n`" if supports_multi_choice else "Simulated"
        control_rates = self.rates.filter(like="control/").to_numpy().T
        for version in self.versions:
            source = SimulatedTrialSource(self.rates[["released", version]].to_numpy().T, supports_multi_choice, rng)
            result = simulate_gate(source, control_rates, self.kinds)
            decisions = {"decision": result.decision, "off_decision": "BLOCK" if result.controls else result.decision}
            yield self.describe_edit(version, method) | decisions


def create_replay_function(passed):
    outputs = np.where(passed.astype(bool), "ok", "no").tolist()

    async def replay_output(case_index):
        return outputs[int(case_index)]

    return replay_output


def replay_judge_gates(path):
    """Gate each version against the original. The other paraphrases are its controls."""
    for _, rows in pd.read_csv(path).query("trial == 0").groupby("model"):
        table = rows.pivot(index="case_id", columns="version", values="passed")
        for version in [*PARAPHRASES, *table.filter(regex="^harmful")]:
            scored = table.dropna(subset=["original", version])
            names = ["original", version, *(name for name in PARAPHRASES if name != version)]
            base, cand, *controls = (create_replay_function(scored[name].fillna(scored["original"])) for name in names)
            off, on = (
                pr.gate(base, cand, create_suite(len(scored), **policy), K, controls=controls).decision
                for policy in ({"controls": 0}, {})
            )
            yield {
                "data": "judges",
                "temperature": 0,
                "method": "`gate`",
                "version": version,
                "is_harmful": version.startswith("harmful"),
                "decrease": (scored["original"] - scored[version]).mean(),
                "decision": on,
                "off_decision": off,
            }


def print_decisions(gates):
    def format_blocked(rows, column):
        return f"{(rows[column] == 'BLOCK').sum()} of {len(rows)}"

    table = []
    for (data, temperature, method), rows in gates.groupby(SETTING_COLUMNS):
        harmless, harmful = rows[~rows["is_harmful"]], rows[rows["is_harmful"]]
        table.append(
            [data, f"{temperature:g}", method]
            + [
                format_blocked(edits, column)
                for column in ("decision", "off_decision")
                for edits in (harmless, harmful)
            ]
            + [format_blocked(rows[rows["decrease"] > LARGE_DECREASE], "decision")]
            + [str((harmful["decision"] == decision).sum()) for decision in ("WARN", "PASS")]
        )
    header = ["Data", "Temperature", "Method", "Harmless blocked", "Harmful blocked", "Harmless, `controls: 0`"]
    header += ["Harmful, `controls: 0`", "Over 10 points: blocked", "Harmful: WARN", "Harmful: PASS"]
    print_table(header, table)


def print_costs(gates):
    """Print the control trials as a ratio to one arm's screening trials, over the gates that sampled controls."""
    table = [
        [f"{temperature:g}", method]
        + [
            f"{rows[column].mean():.2f} / {rows[column].max():.2f} ({rows[column].count()} gates)"
            for column in ("first_cost", "later_cost")
        ]
        for (_, temperature, method), rows in gates.dropna(subset="first_cost").groupby(SETTING_COLUMNS)
    ]
    print_table(["Temperature", "Method", "First edit: mean / maximum", "Later edits: mean / maximum"], table)


def print_recorded_decisions(path, split_count, rng):
    """Decide on random halves of one configuration's trials, and on 15 of 1,000 cases that fall from 5/5 to 0/5."""

    def create_frame(passed):
        cases, trials = np.indices(passed.shape).reshape(2, -1)
        return pd.DataFrame({"case_id": cases.astype(str), "trial": trials, "passed": passed.ravel().astype(bool)})

    table = []
    for version, rows in pd.read_csv(path).groupby("version"):
        passed = rows.pivot(index="case_id", columns="trial", values="passed").to_numpy()
        splits = (rng.permutation(passed.shape[1])[: 2 * K].reshape(2, K) for _ in range(split_count))
        decisions = [pr.decide(*(create_frame(passed[:, trials]) for trials in split)).decision for split in splits]
        counts = pd.Series(decisions).value_counts()
        table.append([f"`{version}` against itself", ", ".join(f"{name} {count}" for name, count in counts.items())])
    base, cand = np.ones((2, 1000, K))
    cand[:15] = 0
    table.append(["15 of 1,000 cases fall from 5/5 to 0/5", pr.decide(create_frame(base), create_frame(cand)).decision])
    print_table(["`decide` at k=5", "Decisions"], table)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--classifier", type=Path, help="a directory with versions.json and rates.csv")
    parser.add_argument("--judges", type=Path, help="a CSV of model, version, case_id, trial and passed")
    parser.add_argument("--repeated", type=Path, help="a CSV of version, case_id, trial and passed; 10 trials per case")
    parser.add_argument("--temperatures", type=float, nargs="+", default=[0, 0.3, 0.7, 1])
    parser.add_argument("--replays", type=int, default=5, help="calls of `gate` per edit, with and without `n`")
    parser.add_argument("--simulations", type=int, default=100, help="simulated gates per edit")
    parser.add_argument("--splits", type=int, default=100, help="calls of `decide` per configuration")
    args = parser.parse_args()
    if not (args.classifier or args.judges or args.repeated):
        parser.error("at least one of --classifier, --judges and --repeated is required")
    if args.repeated:
        print_recorded_decisions(args.repeated, args.splits, np.random.default_rng(2027))
    rows = list(replay_judge_gates(args.judges)) if args.judges else []
    for temperature in args.temperatures if args.classifier else []:
        edits, rng = ClassifierEdits(args.classifier, temperature), np.random.default_rng(2027)
        if temperature == 0:  # the outcomes are deterministic, and promptreg does not send `n`
            rows += edits.replay_gates(False, rng)
            continue
        for has_n in (False, True):
            rows += [row for _ in range(args.simulations) for row in edits.simulate_gates(has_n, rng)]
        rows += [row for has_n in [False, True] * args.replays for row in edits.replay_gates(has_n, rng)]
    if rows:
        gates = pd.DataFrame(rows)
        print_decisions(gates)
        if "first_cost" in gates:
            print_costs(gates)


if __name__ == "__main__":
    main()
