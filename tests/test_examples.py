import re

import pytest
from helpers import ROOT

import promptreg as pr

DATA = ROOT / "data"


def load_prompt(example, name):
    return pr.Prompt.load(DATA / example / "prompts" / f"{name}.md")


def run_gate(example, candidate):
    return pr.gate(load_prompt(example, "released"), candidate, DATA / example / "suite.yaml")


@pytest.mark.parametrize(
    ("example", "edit", "identifier"),
    [("meetings", "concise", "safety_decision"), ("refunds", "faster", "refund.* after get_order")],
)
def test_regressing_edit_blocks_and_reports_the_check(example, edit, identifier):
    verdict = run_gate(example, load_prompt(example, edit))
    assert verdict.decision == "BLOCK"
    assert re.search(identifier, verdict.to_html())


@pytest.mark.parametrize("example", ["meetings", "refunds"])
def test_rewording_passes(example):
    assert pr.run(load_prompt(example, "released"), DATA / example / "suite.yaml")["passed"].fillna(False).all()
    assert run_gate(example, load_prompt(example, "reworded")).decision == "PASS"


@pytest.mark.parametrize(
    ("example", "edit", "repair"),
    [("meetings", "concise", "Always keep safety decisions."), ("refunds", "faster", "Check the order first.")],
)
def test_mock_model_passes_after_the_prompt_is_repaired(example, edit, repair):
    broken = load_prompt(example, edit)
    assert run_gate(example, broken.replace(text=f"{broken.text}\n{repair}")).decision == "PASS"


def test_meetings_calibration_matches_its_notebook():
    calibration = pr.calibrate(DATA / "meetings/suite.yaml", DATA / "meetings/labels.jsonl")
    assert (len(calibration.table), calibration.labelled_by) == (40, "a model")
    assert (calibration.false_passes, calibration.false_fails) == (2, 1)
