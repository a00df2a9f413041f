import json
from pathlib import Path

import pandas as pd
import pytest
from helpers import ROOT

import promptreg as pr

LABELS_PATH = Path("labels.jsonl")
RUNS = pd.DataFrame(
    {"case_id": list("aabcd"), "input": "why?", "output": ["one", "one", "two", "", None], "failure": "its grade"}
)


def open_labeller(runs=RUNS, labelled_by="a model"):
    return pr.label(runs, LABELS_PATH, labelled_by=labelled_by)


def click_buttons(labeller, *names):
    for name in names:
        labeller.buttons[name].click()
    return labeller._repr_mimebundle_()["text/html"]


def test_each_distinct_output_is_labelled_once_with_its_failure_hidden():
    labeller = open_labeller()
    assert labeller.labels.empty
    assert "its grade" not in click_buttons(labeller, "Back")
    assert "3 of 3" in click_buttons(labeller, "Pass", "Fail", "Pass", "Fail")
    assert list(labeller.labels) == ["case_id", "input", "output", "label", "labelled_by"]
    assert list(labeller.labels["label"]) == ["pass", "fail", "pass"]


def test_back_relabels_an_output_and_skipped_output_is_shown_on_resume():
    assert "labelled it pass" in click_buttons(labeller := open_labeller(), "Pass", "Back")
    assert "1 skipped" in click_buttons(labeller, "Fail", "Skip", "Pass")
    assert "Output 2," in click_buttons(resumed := open_labeller())
    assert "3 of 3" in click_buttons(resumed, "Fail")
    assert list(resumed.labels["label"]) == ["fail", "pass", "fail"]


def test_rows_from_other_writers_are_preserved():
    existing_row = '{"case_id":"a",  "output":"one","label":4,"note":"é"}'
    appended_row = json.dumps({"case_id": "b", "output": "two", "label": "fail", "labelled_by": "another model"})
    LABELS_PATH.write_text(existing_row, encoding="utf-8")
    labeller = open_labeller()
    LABELS_PATH.write_text(f"{existing_row}\n{appended_row}", encoding="utf-8")
    assert "Excluded: 1 output" in click_buttons(labeller, "Pass", "Pass")
    assert LABELS_PATH.read_text(encoding="utf-8").splitlines()[:2] == [existing_row, appended_row]
    assert len(labeller.labels) == 4


def test_corrupt_labels_file_is_not_overwritten_and_the_output_stays_displayed():
    labeller = open_labeller()
    LABELS_PATH.write_text("{broken")
    html = click_buttons(labeller, "Pass")
    assert LABELS_PATH.name in html
    assert "Output 1," in html
    assert LABELS_PATH.read_text() == "{broken"
    with pytest.raises(pr.InputError, match="line 1"):
        open_labeller()


def test_markup_is_escaped():
    tag = "<u>x</u>"
    runs = pd.DataFrame([dict.fromkeys(["case_id", "input", "output", "context"], tag)])
    assert tag not in click_buttons(open_labeller(runs, tag))


@pytest.mark.parametrize(
    ("runs", "path", "labelled_by", "expected_text"),
    [
        (RUNS, "labels.csv", "a model", "jsonl"),
        (RUNS, LABELS_PATH, " ", "labelled_by"),
        (RUNS[["case_id"]], LABELS_PATH, "a model", "output"),
        (RUNS[4:], LABELS_PATH, "a model", "output"),
        ("runs.csv", LABELS_PATH, "a model", "DataFrame"),
    ],
)
def test_invalid_argument_raises_input_error(runs, path, labelled_by, expected_text):
    with pytest.raises(pr.InputError, match=expected_text):
        pr.label(runs, path, labelled_by=labelled_by)


def test_calibrate_reads_the_labels_file():
    suite = ROOT / "data/meetings/suite.yaml"
    click_buttons(open_labeller(pr.run(suite.parent / "prompts/released.md", suite)), "Pass", "Pass", "Fail")
    calibration = pr.calibrate(suite, LABELS_PATH)
    assert (list(calibration.table["label"]), calibration.labelled_by) == ([True, True, False], "a model")
