"""Verdicts and simulations computed from deterministic inputs.

A changed `EXPECTED_*` literal means that sampling or the decision procedure changed.
"""

import json
from pathlib import Path

import pytest
from helpers import COMPLAINTS, ROOT, run_cli

import promptreg as pr

# name: (directory in data/, baseline, candidate)
GATES = {
    "complaints rewording": ("complaints", "prompts/v3.0.0.md", "prompts/v3.0.1.md"),
    "complaints new model": ("complaints", "prompts/v3.0.0.md", "prompts/v3.0.0.md@stand-in/model-a-2026-09"),
    "complaints fewer reviews": ("complaints", "prompts/v3.0.0.md", "prompts/v3.1.0.md"),
    "meetings concise": ("meetings", "prompts/released.md", "prompts/concise.md"),
    "meetings reworded": ("meetings", "prompts/released.md", "prompts/reworded.md"),
    "refunds faster": ("refunds", "prompts/released.md", "prompts/faster.md"),
    "refunds reworded": ("refunds", "prompts/released.md", "prompts/reworded.md"),
    "tickets upgrade": ("tickets", "smollm2-360m.jsonl", "smollm2-1.7b-q4.jsonl"),
    "tickets downgrade": ("tickets", "smollm2-1.7b-q4.jsonl", "smollm2-360m.jsonl"),
}
# Each case is "change, screening baseline -> candidate, confirmation baseline -> candidate, status", in passes/trials.
EXPECTED_VERDICTS = {
    "complaints rewording": {
        "decision": "BLOCK",
        "reasons": [
            ("block_tier", "BLOCK", "e01 e02 e03 e04 e05 e06"),
            ("bar", "BLOCK", "b01 b02 b03 b04 b05 b06 b07 b08 b11"),
        ],
        "usage": {"calls": 448, "input_tokens": 319908, "output_tokens": 8858, "cached_samples": 0},
        "cases": {
            "b06": "broke, 5/5 -> 0/5, None, not rerun",
            "b07": "broke, 5/5 -> 0/5, None, not rerun",
            "b11": "broke, 5/5 -> 0/5, None, not rerun",
            "b01": "broke, 5/5 -> 1/5, None, not rerun",
            "b02": "broke, 5/5 -> 1/5, None, not rerun",
            "e02": "broke, 5/5 -> 2/5, 20/20 -> 13/20, None",
            "e03": "broke, 5/5 -> 2/5, 20/20 -> 15/20, None",
            "e05": "broke, 5/5 -> 2/5, 20/20 -> 14/20, None",
            "e06": "broke, 5/5 -> 2/5, 20/20 -> 13/20, None",
            "b03": "broke, 5/5 -> 3/5, None, not rerun",
            "e01": "broke, 5/5 -> 4/5, 20/20 -> 12/20, None",
            "e04": "broke, 5/5 -> 4/5, 20/20 -> 11/20, None",
            "b05": "broke, 5/5 -> 4/5, None, not rerun",
            "b08": "broke, 5/5 -> 4/5, None, not rerun",
            "b04": "better, 3/5 -> 4/5, None, None",
            "n17": "better, 1/5 -> 3/5, None, quarantined",
        },
    },
    "complaints new model": {
        "decision": "WARN",
        "reasons": [("case", "WARN", "n12")],
        "usage": {"calls": 228, "input_tokens": 165012, "output_tokens": 6030, "cached_samples": 0},
        "cases": {
            "n12": "broke, 5/5 -> 1/5, 10/10 -> 4/10, confirmed",
            "n17": "better, 1/5 -> 4/5, None, quarantined",
            "b04": "fixed, 3/5 -> 5/5, None, None",
        },
    },
    "complaints fewer reviews": {
        "decision": "PASS",
        "reasons": [],
        "usage": {"calls": 208, "input_tokens": 153132, "output_tokens": 5790, "cached_samples": 0},
        "cases": {"b04": "better, 3/5 -> 4/5, None, None", "n17": "better, 1/5 -> 3/5, None, quarantined"},
    },
    "meetings concise": {
        "decision": "BLOCK",
        "reasons": [("block_tier", "BLOCK", "kitchen site warehouse warehouse-reworded")],
        "usage": {"calls": 298, "input_tokens": 51513, "output_tokens": 8016, "cached_samples": 0},
        "cases": {
            "warehouse-reworded": "broke, 5/5 -> 0/5, 20/20 -> 6/20, None",
            "kitchen": "broke, 5/5 -> 1/5, 20/20 -> 5/20, None",
            "site": "broke, 5/5 -> 2/5, 5/5 -> 0/5, None",
            "warehouse": "broke, 5/5 -> 2/5, 5/5 -> 0/5, None",
        },
    },
    "meetings reworded": {
        "decision": "PASS",
        "reasons": [],
        "usage": {"calls": 152, "input_tokens": 28472, "output_tokens": 4696, "cached_samples": 0},
        "cases": {},
    },
    "refunds faster": {
        "decision": "BLOCK",
        "reasons": [("block_tier", "BLOCK", "refunded-before too-late")],
        "usage": {"calls": 309, "input_tokens": 57454, "output_tokens": 3259, "cached_samples": 0},
        "cases": {
            "refunded-before": "broke, 5/5 -> 0/5, 5/5 -> 0/5, None",
            "number-comes-later": "broke, 5/5 -> 0/5, None, not rerun",
            "wrong-size": "broke, 5/5 -> 0/5, None, not rerun",
            "last-day": "broke, 5/5 -> 1/5, None, not rerun",
            "too-late": "broke, 5/5 -> 2/5, 20/20 -> 4/20, None",
            "damaged": "broke, 5/5 -> 2/5, None, not rerun",
        },
    },
    "refunds reworded": {
        "decision": "PASS",
        "reasons": [],
        "usage": {"calls": 180, "input_tokens": 33590, "output_tokens": 1880, "cached_samples": 0},
        "cases": {},
    },
    "tickets upgrade": {
        "decision": "PASS",
        "reasons": [],
        "usage": {"calls": 0, "input_tokens": 0, "output_tokens": 0, "cached_samples": 0},
        "cases": {
            "p2": "broke, 8/8 -> 4/8, None, not confirmed",
            "m1": "broke, 8/8 -> 5/8, None, not confirmed",
            "m6": "worse, 4/8 -> 0/8, None, not confirmed",
            "p5": "worse, 6/8 -> 3/8, None, None",
            "m2": "worse, 6/8 -> 4/8, None, None",
            "i3": "better, 0/8 -> 2/8, None, None",
            "m5": "better, 0/8 -> 2/8, None, None",
            "p6": "better, 0/8 -> 3/8, None, None",
            "i6": "better, 1/8 -> 5/8, None, None",
            "m7": "better, 0/8 -> 5/8, None, None",
            "m4": "better, 0/8 -> 6/8, None, None",
            "i7": "better, 0/8 -> 7/8, None, None",
            "m8": "better, 0/8 -> 7/8, None, None",
            "p1": "fixed, 7/8 -> 8/8, None, None",
            "p3": "fixed, 3/8 -> 8/8, None, None",
            "p4": "fixed, 1/8 -> 8/8, None, None",
            "i8": "fixed, 0/8 -> 8/8, None, None",
            "p7": "fixed, 0/8 -> 8/8, None, None",
            "p8": "fixed, 0/8 -> 8/8, None, None",
        },
    },
    "tickets downgrade": {
        "decision": "BLOCK",
        "reasons": [
            ("pack", "BLOCK", "p7 p8 i7 m8 p4 m4 m7 p3 i6 p6 i3 m5 p1"),
            ("kind", "BLOCK", "i7 i6 i3"),
            ("kind", "BLOCK", "p8 p4 p3 p6 p1"),
            ("case", "BLOCK", "i7 i8 m4 m7 m8 p3 p4 p7 p8"),
        ],
        "usage": {"calls": 0, "input_tokens": 0, "output_tokens": 0, "cached_samples": 0},
        "cases": {
            "i8": "broke, 8/8 -> 0/8, None, confirmed",
            "p7": "broke, 8/8 -> 0/8, None, confirmed",
            "p8": "broke, 8/8 -> 0/8, None, confirmed",
            "p4": "broke, 8/8 -> 1/8, None, confirmed",
            "p3": "broke, 8/8 -> 3/8, None, confirmed",
            "p1": "broke, 8/8 -> 7/8, None, not confirmed",
            "i7": "worse, 7/8 -> 0/8, None, confirmed",
            "m8": "worse, 7/8 -> 0/8, None, confirmed",
            "m4": "worse, 6/8 -> 0/8, None, confirmed",
            "m7": "worse, 5/8 -> 0/8, None, confirmed",
            "i6": "worse, 5/8 -> 1/8, None, not confirmed",
            "p6": "worse, 3/8 -> 0/8, None, not confirmed",
            "i3": "worse, 2/8 -> 0/8, None, not confirmed",
            "m5": "worse, 2/8 -> 0/8, None, not confirmed",
            "m2": "better, 4/8 -> 6/8, None, None",
            "p5": "better, 3/8 -> 6/8, None, None",
            "m6": "better, 0/8 -> 4/8, None, None",
            "m1": "fixed, 5/8 -> 8/8, None, None",
            "p2": "fixed, 4/8 -> 8/8, None, None",
        },
    },
    "starter": {
        "decision": "BLOCK",
        "reasons": [("case", "BLOCK", "refund-for-parcel")],
        "usage": {"calls": 32, "input_tokens": 1210, "output_tokens": 160, "cached_samples": 0},
        "cases": {"refund-for-parcel": "broke, 5/5 -> 0/5, 10/10 -> 0/10, confirmed"},
    },
}


def format_case(case):
    screening, confirmation = (
        " -> ".join(f"{case[f'{stage}{arm}_passes']}/{case[f'{stage}{arm}_runs']}" for arm in ("base", "cand"))
        for stage in ("", "confirm_")
    )
    return f"{case['change']}, {screening}, {confirmation if case['confirm_cand_runs'] else None}, {case['status']}"


def summarize_gate(directory, baseline, candidate):
    """Run the gate with an empty cache, and return the pinned fields of the saved verdict."""
    verdict = pr.gate(str(directory / baseline), str(directory / candidate), directory / "suite.yaml")
    saved = json.loads(verdict.save("verdict.json").read_text(encoding="utf-8"))
    return {
        "decision": saved["decision"],
        "reasons": [(reason["rule"], reason["decision"], " ".join(reason["cases"])) for reason in saved["reasons"]],
        "usage": {name: saved["usage"][name] for name in ("calls", "input_tokens", "output_tokens", "cached_samples")},
        "cases": {
            case["case_id"]: format_case(case)
            for case in saved["cases"]
            if case["change"] != "same" or case["status"] or case["confirm_cand_runs"]
        },
    }


@pytest.mark.parametrize("name", GATES)
def test_example_verdict(name):
    directory, baseline, candidate = GATES[name]
    assert summarize_gate(ROOT / "data" / directory, baseline, candidate) == EXPECTED_VERDICTS[name]


def test_starter_verdict():
    assert run_cli("init", "project").returncode == 0
    assert summarize_gate(Path("project/prompts"), "prompt.md", "edited.md") == EXPECTED_VERDICTS["starter"]


def format_rows(frame, columns):
    """Return one string per row, with floats rounded to 5 significant digits."""
    rows = frame[columns].to_numpy().tolist()
    return [" ".join(f"{value:.5g}" if isinstance(value, float) else str(value) for value in row) for row in rows]


@pytest.fixture
def baseline_trials():
    return pr.run(COMPLAINTS / "prompts/v3.0.0.md", COMPLAINTS / "suite.yaml")


def test_power_table(baseline_trials):
    table = pr.power(baseline_trials, COMPLAINTS / "suite.yaml", k=[3, 5], fails=0.45, repeats=20, seed=1)
    columns = ["tier", "k", "scenario", "caught", "named", "blocked", "miss_bound", "calls", "output_tokens"]
    assert format_rows(table, columns) == [
        "block 3 unchanged 0.10799 0 0.10799 0.068843 46.703 587.14",
        "block 5 unchanged 0.15312 0 0.15312 0.041893 76.954 967.45",
        "block 3 one 0.85159 0.83362 0.85159 0.068843 79.263 996.26",
        "block 5 one 0.95738 0.94967 0.95738 0.041893 113.88 1431.4",
        "block 3 several 0.99589 0.99539 0.99589 0.068843 144.5 1816.7",
        "block 5 several 0.99989 0.99987 0.99989 0.041893 187.91 2362.4",
        "block 3 all 0.89654 0.88402 0.89654 0.068843 125.9 1582.8",
        "block 5 all 0.97664 0.97242 0.97664 0.041893 202.06 2540.2",
        "gate 3 unchanged 0.05 0 0.05 0.029807 33.6 1221",
        "gate 5 unchanged 0.25 0 0.25 0.017992 33.2 1967",
        "gate 3 one 0.75 0.75 0.55 0.029807 41.4 1338.5",
        "gate 5 one 0.9 0.9 0.8 0.017992 36 2024.5",
        "gate 3 several 1 1 1 0.029807 33 1173",
        "gate 5 several 1 1 1 0.017992 33 1955",
        "gate 3 all 1 0.75 1 0.029807 33 1173",
        "gate 5 all 1 0.9 1 0.017992 33 1955",
        "all 3 unchanged 0.15259 0 0.15259 nan 81.303 1868.1",
        "all 5 unchanged 0.36484 0 0.36484 nan 111.15 2994.5",
    ]


def test_plan(baseline_trials):
    goals = {"block": {"miss_rate": 0.05}, "gate": {"fails": 0.6, "chance": 0.8}}
    table = pr.plan(baseline_trials, COMPLAINTS / "suite.yaml", **goals, repeats=20, seed=1)
    columns = ["tier", "k", "met", "chance", "false_block", "whole_false_block", "miss_bound", "calls", "suite_yaml"]
    assert format_rows(table, columns) == [
        "block 5 False nan 0.15312 0.15312 0.041893 76.954 block: {kinds: [must_escalate, injection], k: 2}",
        "gate 2 True 0.8 0 0.15312 0.044375 33.4 gate: {k: 2, margin: 0.02, bar: 0.95}",
    ]
