import json
from itertools import cycle

import pandas as pd
import pytest
from helpers import get_user_text, write_file

import promptreg as pr

JUDGE = pr.checks.judge("Is polite.", model="j")
SUITE = "cases: [{id: a, input: Hello}]\nchecks: [{judge: Is polite., model: j}]"


@pytest.fixture(autouse=True)
def _echo_output_as_grade(server):
    server.generate = lambda body: json.dumps(
        dict.fromkeys(["pass", "score"], json.loads(get_user_text(body))["answer"])
    )


def make_labels(both_pass, false_fails, false_passes, both_fail):
    rows = [("yes", "pass")] * both_pass + [("no", "pass")] * false_fails
    rows += [("yes", "fail")] * false_passes + [("no", "fail")] * both_fail
    return pd.DataFrame(rows, columns=["output", "label"]).assign(case_id="a", context=range(len(rows)))


def test_agreement_and_kappa_match_statsmodels():
    calibration = pr.calibrate(JUDGE, make_labels(20, 5, 10, 15), repeats=1)
    assert (
        calibration.agreement,
        calibration.false_passes,
        calibration.false_fails,
        len(calibration.disagreements),
    ) == (0.7, 10, 5, 15)
    # Kappa is cohens_kappa(table) and its interval is from table + 0.5. Agreement has a Wilson interval.
    assert list(calibration.summary.loc["kappa"]) == pytest.approx([0.4, 0.1384, 0.6308, 50], abs=1e-4)
    assert list(calibration.summary.loc["agreement"]) == pytest.approx([0.7, 0.5625, 0.8090, 50], abs=1e-4)
    assert "nan" not in repr(calibration)
    assert "labelled fail, judged pass" in calibration._repr_html_()


def test_self_agreement_measures_inconsistent_grades_and_is_cached(server):
    grades = cycle(["pass", "fail"])
    server.generate = lambda body: next(grades)
    assert [pr.calibrate(JUDGE, make_labels(1, 0, 0, 0), repeats=4).self_agreement for _ in range(2)] == pytest.approx(
        [1 / 3] * 2
    )
    assert len(server.requests) == 4


def test_numeric_labels_are_accepted_and_unlabelled_or_ungraded_rows_are_excluded():
    path = write_file("l.csv", "input,Output,Label\nq,5,4\nq,4,2\nq,1,fail\nq,3,\nq,junk,5")
    calibration = pr.calibrate(pr.checks.judge("Is polite.", model="j", scale=5), path)
    assert (len(calibration.table), calibration.false_passes, calibration.agreement) == (4, 1, pytest.approx(2 / 3))
    assert calibration.table["judge"].isna().sum() == 1 and "1 output" in repr(calibration)


@pytest.mark.parametrize(
    ("counts", "is_calibrated", "expected_text"),
    [
        ((15, 1, 0, 14), True, "97%"),
        ((8, 7, 7, 8), False, "0.6"),
        ((2, 0, 0, 2), False, "30 labels"),
        ((30, 0, 0, 0), False, "undefined"),
    ],
)
def test_verdict_reports_calibration_of_the_current_judge_hash(server, counts, is_calibrated, expected_text):
    def run_gate():
        return pr.gate(lambda text: "yes", lambda text: "yes", path, k=2)

    path = write_file("suite.yaml", SUITE)
    pr.calibrate(path, make_labels(*counts), repeats=1, labelled_by="a model").save()
    assert json.loads(get_user_text(server.requests[0]))["task"] == {"input": "Hello"}
    verdict = run_gate()
    agreement, report = verdict.record.judges[0].calibration, verdict.to_markdown()
    assert (agreement.labels, agreement.labelled_by) == (sum(counts), "a model")
    assert expected_text in report and ("not calibrated" not in report) == is_calibrated
    write_file(path, SUITE.replace("polite", "kind"))
    verdict = run_gate()
    assert verdict.record.judges[0].calibration is None and "not calibrated" in verdict.to_markdown()


@pytest.mark.parametrize(
    ("table", "options", "expected_text"),
    [
        ("output,grade\nyes,pass", {}, "label"),
        ("output,label\nyes,meh", {}, "meh"),
        ("output,label\nyes,", {}, "label"),
        ("output,label\njunk,pass", {}, "judge"),
        ("case_id,output,label\nb,yes,pass", {}, r"\bb\b"),
        ("output,label\nyes,pass", {"name": "jugde"}, "name.*'judge'"),
        ("output,label\nyes,pass", {"repeats": 0}, "repeats"),
    ],
)
def test_invalid_labels_or_options_raise_input_error(table, options, expected_text):
    with pytest.raises(pr.InputError, match=expected_text):
        pr.calibrate(write_file("suite.yaml", SUITE), write_file("l.csv", table), **options)


@pytest.mark.parametrize("columns", [{}, {"input": "Hello"}])
def test_labels_of_cases_outside_the_suite_are_excluded_and_counted(columns):
    labels = pd.concat([make_labels(2, 0, 0, 2), make_labels(0, 3, 0, 0).assign(case_id="other")]).assign(**columns)
    calibration = pr.calibrate(write_file("suite.yaml", SUITE), labels, repeats=1)
    assert (calibration.agreement, len(calibration.table), calibration.excluded_count) == (1, 4, 3)
    assert "3 labels whose case is not in the suite" in repr(calibration)
