"""Seeded inputs of any size for `scale.py`.

As with pytest fixtures, a job's parameter NAME receives the result of `create_NAME`.
"""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import promptreg as pr
from promptreg._utils.parsing import dump_yaml

LABELS = ["billing", "delivery", "returns", "other"]
PROFILES = {"stable": 0.87, "flaky": 0.1, "fragile": 0.03}  # proportions; the edit breaks the fragile cases
GRADER = "import zlib\n\ndef grade(answer):\n    return 0.6 + zlib.crc32(answer.encode()) % 400 / 1000\n"
PROMPT = "---\nmodel: stand-in/sorter\n---\nSort the message into a queue.{}\n"


class Size(NamedTuple):
    case_count: int
    k: int = 5
    output_bytes: int = 100
    kind_count: int = 5
    is_graded: bool = False


def _generate_text(length: int, rng: np.random.Generator) -> str:
    words = ["".join(letters) for letters in rng.choice(list("etaoinshrdlu"), (300, 5))]
    return " ".join(rng.choice(words, length // 6))


def _generate_cases(size: Size) -> pd.DataFrame:
    rng = np.random.default_rng(2718)
    profile = rng.permutation(
        np.resize(
            np.repeat(list(PROFILES), [round(100 * proportion) for proportion in PROFILES.values()])[::-1],
            size.case_count,
        )
    )
    cases = pd.DataFrame({"id": [f"c{index}" for index in rng.permutation(size.case_count)], "profile": profile})
    return cases.assign(
        label=rng.choice(LABELS, size.case_count),
        kind=[f"kind{index}" for index in rng.integers(size.kind_count, size=size.case_count)],
        tier=np.where((profile == "stable") & (rng.random(size.case_count) < 0.1), "block", "gate"),
        input=lambda c: c["profile"] + " " + c["label"] + " message, number " + c["id"],
    )


def write_project(size: Size) -> None:
    """Write a suite, three prompts and their mock model to the working directory."""
    rng = np.random.default_rng(31)
    rows = (
        {"id": case.id, "input": case.input, "kind": case.kind, "tier": case.tier, "expected": {"label": case.label}}
        for case in _generate_cases(size).itertuples()
    )
    wrong_output = {"label": "unknown"}
    shifts = {"stable": [], "flaky": [{"chance": 0.2}], "fragile": [{"with": "hurried", "chance": 0.9}]}
    entries = [
        {
            "match": f"^{profile} {label}",
            "answer": {"label": label, "note": _generate_text(size.output_bytes, rng)},
            "shifts": [shift | {"answer": wrong_output} for shift in shifts[profile]],
        }
        for profile in PROFILES
        for label in LABELS
    ]
    mock_model = {
        "models": ["stand-in/sorter", "stand-in/next", "stand-in/judge"],
        "cues": {"hurried": "hurry"},
        "inputs": [*entries, {"match": "task", "answer": '{"pass": true}'}],
        "shifts": [{"chance": 0.5, "answer": {f"flag{index}": True}} for index in range(4)],  # so that outputs differ
    }
    checks = [{"python": "grader.py:grade"}] if size.is_graded else []
    suite = {"cases": "cases.jsonl", "checks": checks, "tiers": {"block": {"k": size.k}, "gate": {"k": size.k}}}
    files = {
        "cases.jsonl": "".join(json.dumps(row) + "\n" for row in rows),
        "suite.yaml": dump_yaml(suite),
        "stand-in.yaml": dump_yaml(mock_model),
        "grader.py": GRADER,
        "base.md": PROMPT.format(""),
        "cand.md": PROMPT.format(" Hurry."),
        "harmless.md": PROMPT.format(" Thanks."),
    }
    for name, text in files.items():
        Path(name).write_text(text)


def _generate_run_frame(size: Size, fragile_rate: float, seed: int) -> pd.DataFrame:
    rng, cases = np.random.default_rng(seed), _generate_cases(size)
    runs = cases.loc[cases.index.repeat(size.k)].reset_index(drop=True)
    passed = rng.random(len(runs)) < runs["profile"].map({"stable": 1, "flaky": 0.8, "fragile": fragile_rate})
    score = np.where(passed, rng.uniform(0.6, 1, len(runs)) if size.is_graded else 1.0, 0.0)
    note, predicted_labels = _generate_text(size.output_bytes, rng), runs["label"].where(passed, "unknown")
    return runs[["kind", "tier", "input"]].assign(
        case_id=runs["id"],
        trial=runs.index % size.k,
        passed=passed,
        score=score,
        output=[
            f'{{"label": "{label}", "note": "{seed} {index} {note}"}}' for index, label in enumerate(predicted_labels)
        ],
        failure=np.where(passed, None, "fields: the label is wrong"),
        model="recorded",
        latency_s=rng.gamma(4, 0.2, len(runs)),
        input_tokens=40,
        output_tokens=size.output_bytes // 4,
        **{"check.fields": score},
    )


def create_base(size):
    return _generate_run_frame(size, 1, seed=1)


def create_cand(size):
    return _generate_run_frame(size, 0.1, seed=2)


def create_verdict(base, cand):
    return pr.decide(base, cand)


def create_labels(base):
    first_trials = base.drop_duplicates("case_id")
    return first_trials[["input", "output"]].assign(label=np.where(first_trials["passed"], "pass", "fail"))


def create_verdict_path(verdict):
    return verdict.save("decided.json").name


def create_baseline_path():
    return pr.Baseline.capture("base.md", "suite.yaml").save("baseline.jsonl").name


def create_harmful_gate():
    """Return the verdict's path, and the id of a case that can be signed off."""
    verdict = pr.gate("base.md", "cand.md", "suite.yaml")
    return verdict.save("harmful.json").name, verdict.cases["case_id"][0]


def create_harmless_path():
    return pr.gate("base.md", "harmless.md", "suite.yaml").save("harmless.json").name


def create_history(size):
    rng = np.random.default_rng(5)
    return pd.DataFrame(
        {
            "version": index,
            "created": "2030-01-01",
            "name": f"v{index}",
            "kind": f"kind{kind}",
            "pass_rate": rng.random(),
        }
        for index in range(size.kind_count)
        for kind in range(size.kind_count)
    )
