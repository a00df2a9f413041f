"""Files written by release 0.1.0, which every later release must read.

Never edit or regenerate `format1/` or `format1_history/`: a new format gets its own directory. The outputs in
`format1/` came from a scripted server, and those in `format1_history/` from its mock models.

`format1_history/` is the result of these steps: capture v1.md, gate v2.md (blocked.json), accept the case `refund`,
gate again (verdict.json), promote, label the outputs of both prompts, and calibrate with repeats=2.
"""

import json
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from helpers import run_cli

import promptreg as pr

ARCHIVED_BASELINE = "baseline.history/0001-2027-01-07.jsonl"
GATE_TARGETS = {"format1": ("old.md", "new.md"), "format1_history": (ARCHIVED_BASELINE, "v2.md")}

with_format1 = pytest.mark.parametrize("directory", ["format1"])
with_history = pytest.mark.parametrize("directory", ["format1_history"])
with_each_directory = pytest.mark.parametrize("directory", GATE_TARGETS)


@pytest.fixture(autouse=True)
def _copy_stored_files(directory, tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / directory, tmp_path, dirs_exist_ok=True)
    (tmp_path / ".promptreg").mkdir()
    with closing(sqlite3.connect(tmp_path / ".promptreg/cache.sqlite")) as connection, connection:
        connection.executescript(read_text(tmp_path / "cache.sql"))
        connection.execute("UPDATE samples SET drawn_at = ?", [time.time()])  # rows expire after a week
        connection.execute("UPDATE models SET seen_at = ?", [time.time()])


@pytest.fixture(autouse=True)
def _set_endpoint_address(monkeypatch):
    """The address is part of the cache keys in `format1/`. With max_calls=0 no request is sent."""
    monkeypatch.setenv("OPENAI_BASE_URL", "http://model.invalid/v1")


def read_text(path):
    return Path(path).read_text(encoding="utf-8")


def read_json(path):
    return json.loads(read_text(path))


def read_json_lines(path):
    return [json.loads(line) for line in read_text(path).splitlines()]


def contains_stored(actual, stored):
    """Return whether `actual` has every value of `stored`. A later release may add keys."""
    if isinstance(stored, dict):
        return all(key in actual and contains_stored(actual[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(actual) == len(stored) and all(map(contains_stored, actual, stored, strict=True))
    return actual == stored


def replay_gate(directory):
    """Run the gate from the cache only, and return the saved verdict's JSON."""
    return read_json(pr.gate(*GATE_TARGETS[directory], "suite.yaml", max_calls=0).save("replayed.json"))


def get_case_results(verdict):
    """Omit the failure messages, whose wording may change."""
    return [{key: value for key, value in case.items() if not key.endswith("_failure")} for case in verdict["cases"]]


@pytest.mark.parametrize(
    ("directory", "path", "sections"),
    [
        ("format1", "verdict.json", ["scores", "budgets", "judges", "signoffs", "cases"]),
        ("format1_history", "verdict.json", ["scores", "judges", "signoffs", "cases"]),
        ("format1_history", "blocked.json", ["reasons", "scores", "judges", "cases"]),
    ],
)
def test_verdict_round_trips_and_renders(path, sections):
    verdict, stored = pr.Verdict.load(path), read_json(path)
    assert all(stored[section] for section in sections)
    assert contains_stored(read_json(verdict.save("copy.json")), stored)
    assert all("refund" in report for report in (verdict.to_markdown(), verdict.to_html(), verdict.to_junit()))


@with_each_directory
def test_verdict_verifies():
    process = run_cli("verify", "verdict.json")
    assert (process.returncode, process.stderr) == (0, "")


@pytest.mark.parametrize(
    ("directory", "path"),
    [("format1", "baseline.jsonl"), ("format1_history", "baseline.jsonl"), ("format1_history", ARCHIVED_BASELINE)],
)
def test_baseline_round_trips(path):
    copy = pr.Baseline.load(path).save(Path(path).with_name("copy.jsonl"))
    assert contains_stored(read_json_lines(copy), read_json_lines(path))


@pytest.mark.parametrize(
    ("directory", "path", "prompt"),
    [
        ("format1", "baseline.jsonl", "old.md"),
        ("format1_history", "baseline.jsonl", "v2.md"),
        ("format1_history", ARCHIVED_BASELINE, "v1.md"),
    ],
)
def test_baseline_hashes_match_its_prompt_and_suite(directory, path, prompt):
    header, *trials = read_json_lines(path)
    assert replay_gate(directory)["suite"]["hash"] == header["suite_hash"]
    live, stored = (pr.run(target, "suite.yaml", max_calls=0) for target in (prompt, path))
    assert set(live["target_hash"]) == {header["hash"]}
    columns = ["case_id", "trial", "input_hash", "checks_hash", "passed"]
    assert live[columns].to_numpy().tolist() == [[trial[name] for name in columns] for trial in trials]
    assert list(stored["output"]) == list(live["output"])
    assert all(output.endswith(trial["reply"]["text"]) for output, trial in zip(stored["output"], trials, strict=True))


@with_each_directory
def test_cache_reproduces_the_verdict_without_requests(directory):
    actual, stored = replay_gate(directory), read_json("verdict.json")
    assert (actual["decision"], actual["errors"]) == (stored["decision"], {})
    assert (actual["usage"]["calls"], actual["usage"]["cached_samples"]) == (0, stored["usage"]["cached_samples"])
    assert contains_stored(get_case_results(actual), get_case_results(stored))
    assert contains_stored(actual["scores"], stored["scores"])


@with_history
def test_cache_reproduces_the_confirmation_trials(directory):
    Path("suite.signoffs.yaml").unlink()
    actual, stored = replay_gate(directory), read_json("blocked.json")
    assert (actual["decision"], actual["errors"], actual["usage"]["calls"]) == ("BLOCK", {}, 0)
    assert contains_stored(get_case_results(actual), get_case_results(stored))
    [refund] = [case for case in actual["cases"] if case["case_id"] == "refund"]
    assert (refund["status"], refund["confirm_base_passes"], refund["confirm_cand_runs"]) == ("confirmed", 10, 10)


@with_each_directory
def test_sign_off_round_trips_and_prevents_the_block(directory):
    verdict = replay_gate(directory)
    assert verdict["decision"] == "PASS"
    assert [entry["case_id"] for entry in verdict["signoffs"]] == ["refund"]
    assert contains_stored(verdict["signoffs"], yaml.safe_load(read_text("suite.signoffs.yaml")))
    Path("suite.signoffs.yaml").unlink()
    assert replay_gate(directory)["decision"] == "BLOCK"


@with_format1
def test_calibration_round_trips_and_matches_its_judge(directory):
    [judge] = replay_gate(directory)["judges"]
    assert contains_stored([judge["calibration"]], yaml.safe_load(read_text("suite.calibration.yaml")))


@with_history
def test_history_lists_both_baselines_and_the_approval():
    table = pr.history("baseline.jsonl")
    assert list(map(Path, table["file"])) == [Path(ARCHIVED_BASELINE), Path("baseline.jsonl")]
    assert table[["version", "name", "passes", "runs"]].to_numpy().tolist() == [[1, "v1.md", 9, 9], [2, "v2.md", 6, 9]]
    assert list(table["approved_by"].fillna("")) == ["", "the release manager"]


@with_history
def test_calibrate_reads_the_labels_and_the_cached_grades():
    calibration = pr.calibrate("suite.yaml", "labels.jsonl", repeats=2, max_calls=0)
    assert calibration.summary.loc["agreement", ["value", "labels"]].tolist() == pytest.approx([5 / 6, 6])
    assert list(calibration.disagreements["output"]) == ["Contact billing."]


@with_history
def test_label_reads_the_labels():
    stored = read_json_lines("labels.jsonl")
    frames = [pr.run(prompt, "suite.yaml", max_calls=0) for prompt in ("v1.md", "v2.md")]
    labels = pr.label(frames, "labels.jsonl", labelled_by="the support lead").labels
    assert contains_stored(labels.to_dict("records"), stored)
    # A label is matched to a trial by case_id and output, so the text form of a conversation must not change.
    outputs = {pair for frame in frames for pair in zip(frame["case_id"], frame["output"], strict=True)}
    assert outputs == {(label["case_id"], label["output"]) for label in stored}
