"""Invariants of the public API, on seeded Hypothesis examples."""

from contextlib import chdir, contextmanager
from itertools import count
from tempfile import TemporaryDirectory

import pandas as pd
import pytest
from helpers import make_cases, make_runs
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import promptreg as pr

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)

OUTCOMES = st.dictionaries(st.sampled_from("abcde"), st.text("110e", min_size=1, max_size=6), min_size=1)
OPPOSITE_CHANGES = {"broke": "fixed", "worse": "better", "added": "removed", "same": "same", "unknown": "unknown"}
OPPOSITE_CHANGES |= {opposite: change for change, opposite in OPPOSITE_CHANGES.items()}
CHECKS = {
    "allowed_urls": "a.test",
    "citations": 1,
    "contains": "red",
    "facts": ["red", "fox"],
    "fields": {"n": 2},
    "json_schema": {"type": "object"},
    "max_words": 2,
    "min_words": 2,
    "no_tool_call": True,
    "not_contains": "fox",
    "number": 2,
    "python": lambda output: len(output) % 2 == 0,
    "refusal": False,
    "regex": r"\d",
    "similar": "the red fox",
    "tool_call": "search",
}
FRAGMENTS = ["red", "fox", '{"n": 2}', "[1]", "https://b.test", "I can't help", "; contains: ok"]


@contextmanager
def use_temporary_directory():
    """Give one example its own files and cache. Fixtures are shared by all examples of a test."""
    with TemporaryDirectory() as directory, chdir(directory):
        yield


@seeded
@given(OUTCOMES, OUTCOMES)
def test_diff_is_mirrored_when_the_arms_are_swapped(first_outcomes, second_outcomes):
    first, second = (make_runs(outcomes | {"shared": "10"}) for outcomes in (first_outcomes, second_outcomes))
    forward, backward = (
        pr.diff(*arms).set_index("case_id").sort_index() for arms in ((first, second), (second, first))
    )
    assert forward["change"].map(OPPOSITE_CHANGES).to_dict() == backward["change"].to_dict()
    pd.testing.assert_series_equal(forward["delta"], -backward["delta"])
    for column in ("passes", "runs", "errors"):
        assert forward[f"base_{column}"].equals(backward[f"cand_{column}"])
        assert forward[f"cand_{column}"].equals(backward[f"base_{column}"])


@settings(seeded, max_examples=10)
@given(case_count=st.integers(1, 3), k=st.integers(1, 4), increase=st.integers(1, 4))
def test_raising_k_keeps_earlier_trials(server, case_count, k, increase):
    counter = count()
    server.generate = lambda body: f"output {next(counter)}"
    with use_temporary_directory():
        first, second = (
            pr.run(pr.Prompt("Answer.", model="m"), make_cases(case_count), k=trial_count).set_index(
                ["case_id", "trial"]
            )
            for trial_count in (k, k + increase)
        )
    assert second.loc[first.index, "output"].equals(first["output"])
    assert second["output"].nunique() == next(counter) == case_count * (k + increase)


def test_property_covers_every_deterministic_check():
    assert {*CHECKS, "judge"} == set(pr.checks.__all__)


@pytest.mark.parametrize("name", CHECKS)
@settings(seeded, max_examples=5)
@given(data=st.data(), output=st.lists(st.sampled_from(FRAGMENTS), max_size=3).map(" ".join))
def test_check_result_is_independent_of_other_checks(name, data, output):
    def get_score(check_names):
        suite = pr.Suite([{"input": "a"}], checks=[{key: CHECKS[key], "name": key} for key in check_names])
        return pr.run(lambda text: output, suite, k=1).loc[0, f"check.{name}"]

    other_names = data.draw(st.lists(st.sampled_from(sorted(CHECKS.keys() - {name})), min_size=1, unique=True))
    assert get_score(data.draw(st.permutations([name, *other_names]))) == get_score([name])


@seeded
@given(outputs=st.lists(st.just("ok") | st.text(max_size=20), min_size=1, max_size=4), k=st.integers(1, 3))
def test_baseline_round_trips(outputs, k):
    baseline = pr.Baseline.capture(lambda case_id: outputs[int(case_id[1:])], pr.Suite(make_cases(len(outputs))), k=k)
    with use_temporary_directory():
        path = baseline.save("baseline.jsonl")
        loaded = pr.Baseline.load(path)
        pd.testing.assert_frame_equal(loaded.runs, baseline.runs)
        assert loaded.save("copy.jsonl").read_bytes() == path.read_bytes()
    assert loaded.runs.sort_values("case_id")["output"].tolist() == [output for output in outputs for _ in range(k)]
