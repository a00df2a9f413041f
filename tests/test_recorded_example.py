"""The recorded migration in data/tickets, which requires no API key and no server."""

import pytest
from helpers import ROOT

import promptreg as pr

TICKETS = ROOT / "data" / "tickets"
SUITE = TICKETS / "suite.yaml"
SMALL, LARGE = TICKETS / "smollm2-360m.jsonl", TICKETS / "smollm2-1.7b-q4.jsonl"


@pytest.mark.parametrize(("path", "passes"), [(SMALL, 60), (LARGE, 117)], ids=["small", "large"])
def test_baseline_matches_the_current_prompt_and_cases(path, passes):
    baseline = pr.Baseline.load(path)
    assert baseline.prompt.hash == pr.Prompt.load(TICKETS / "prompt.md").replace(model=path.stem).hash
    assert baseline.runs.groupby("case_id")["passed"].count().tolist() == [8] * 24
    assert baseline.runs["passed"].sum() == passes
    assert set(baseline.runs["served_model"]) == {path.stem}


@pytest.mark.parametrize("path", [SMALL, LARGE], ids=["small", "large"])
def test_baseline_contains_no_path_or_host(path):
    assert "/" not in path.read_text(encoding="utf-8")


def test_upgrade_passes_without_requests_and_lists_worse_cases():
    verdict = pr.gate(SMALL, LARGE, SUITE)
    assert (verdict.decision, verdict.usage.calls) == ("PASS", 0)
    assert set(verdict.cases.query("delta < 0")["case_id"]) == {"p2", "p5", "m1", "m2", "m6"}


def test_downgrade_blocks():
    verdict = pr.gate(LARGE, SMALL, SUITE)
    assert verdict.decision == "BLOCK"
    assert {pr.Rule.OVERALL, pr.Rule.CASE} <= {reason.rule for reason in verdict.reasons}


def test_migration_note_contains_pass_rates_regressions_and_rollback():
    note = pr.migration_note(SMALL, LARGE, SUITE)
    assert [verdict.decision for verdict in note.verdicts.values()] == ["PASS"]
    assert "smollm2-1.7b-q4" in note
    assert "31.2%" in note and "60.9%" in note
    assert "Please refund my last payment." in note
    assert "model: smollm2-360m" in note
    assert "Simulated" not in note
