import pandas as pd
import pytest
from helpers import make_runs

import promptreg as pr


@pytest.mark.parametrize(
    ("base_outcomes", "cand_outcomes", "change"),
    [
        ("11111", "11100", "broke"),
        ("11100", "11111", "fixed"),
        ("11110", "11000", "worse"),
        ("10000", "11100", "better"),
        ("11100", "00111", "same"),
        ("11111", "111ee", "same"),
        ("11111", "eeeee", "unknown"),
        ("11", "1111111110", "worse"),  # a failure in a larger sample does not count as broke
        ("1111111110", "11", "better"),
    ],
)
def test_diff_classifies_the_change(base_outcomes, cand_outcomes, change):
    assert pr.diff(make_runs({"a": base_outcomes}), make_runs({"a": cand_outcomes})).loc[0, "change"] == change


def test_diff_compares_shared_cases_and_lists_added_and_removed_cases():
    changes = pr.diff(make_runs({"a": "11", "b": "11", "c": "11"}), make_runs({"b": "11", "c": "00", "d": "00"}))
    assert list(zip(changes["case_id"], changes["change"], strict=True)) == [
        ("c", "broke"),
        ("a", "removed"),
        ("d", "added"),
        ("b", "same"),
    ]
    assert changes["delta"].mean() == -0.5


def test_diff_reports_edited_when_checks_hash_differs():
    changes = pr.diff(make_runs({"a": "11"}, checks_hash="x"), make_runs({"a": "00"}, checks_hash="y"))
    assert changes.loc[0, "change"] == "edited"
    assert pd.isna(changes.loc[0, "p_value"])


def test_diff_selects_a_failing_output():
    cand = make_runs({"a": "e101"}, output=[None, "fine", "wrong", "fine"])
    assert pr.diff(make_runs({"a": "1111"}), cand).loc[0, "cand_output"] == "wrong"


def test_diff_coerces_case_id_and_passed_of_external_frames():
    base = pd.DataFrame({"case_id": [7, 7], "trial": [0, 1], "passed": [1, 1]})
    cand = pd.DataFrame({"case_id": ["7"] * 3, "trial": [0, 1, 2], "passed": ["TRUE", "false", ""]})
    row = pr.diff(base, cand).iloc[0]
    assert (row["change"], row["cand_passes"], row["cand_runs"]) == ("broke", 1, 2)


@pytest.mark.parametrize(
    ("frame", "identifier"),
    [
        (make_runs({"a": "11"}).drop(columns="trial"), "trial"),
        (make_runs({"a": "11"}).assign(trial=0), "trial 0.*'a'"),
        (make_runs({"a": "11"}).assign(passed=0.5), "passed.*0\\.5"),
        (make_runs({"a": "11"}).head(0), "cand"),
        ("runs.csv", "DataFrame"),
    ],
)
def test_diff_rejects_an_invalid_frame(frame, identifier):
    with pytest.raises(pr.InputError, match=identifier):
        pr.diff(make_runs({"a": "11"}), frame)


def test_summarize_computes_pass_k_and_pass_at_k():
    summary = pr.summarize(make_runs({"a": "1111", "b": "1110", "c": "1000", "d": "eeee"}), k=2).iloc[0]
    assert summary["pass_k"] == pytest.approx((1 + 3 / 6 + 0) / 3)
    assert summary["pass_at_k"] == pytest.approx((1 + 1 + 3 / 6) / 3)
    assert summary["pass_rate"] == pytest.approx(8 / 12)
    assert (summary["flaky"], summary["errors"]) == (2, 4)


def test_summarize_keeps_groups_with_missing_key_or_no_scored_trial():
    frame = make_runs({"a": "11", "b": "10", "c": "ee"}, kind=["x", "x", None, None, "y", "y"])
    summary = pr.summarize(frame, by="kind")
    assert summary["pass_rate"].fillna(-1).tolist() == [1, -1, 0.5]
