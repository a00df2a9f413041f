"""The figures and examples in a verdict describe what was measured."""

import pytest
from helpers import make_cases, make_runs

import promptreg as pr


def test_tier_reports_the_k_of_each_arm(server):
    prompt = pr.Prompt("Classify.", model="m")
    verdict = pr.gate(pr.Baseline.capture(prompt, make_cases(2)), prompt, make_cases(2), k=22)
    assert [(tier.base_k, tier.k) for tier in verdict.record.tiers] == [(5, 22)]


def test_each_migration_candidate_has_its_own_usage(server):
    note = pr.migration_note(pr.Prompt("Classify.", model="a"), ["b", "c"], make_cases(3))
    assert [verdict.usage.calls for verdict in note.verdicts.values()] == [6, 3]


def test_max_calls_covers_all_migration_candidates(server):
    pr.migration_note(pr.Prompt("Classify.", model="a"), ["b", "c"], make_cases(3), max_calls=7)
    assert len(server.requests) == 7


@pytest.mark.parametrize(("base", "cand"), [("00001", "01111"), ("01111", "00001")])
def test_examples_show_the_direction_of_the_change(base, cand):
    frames = [make_runs({"a": outcomes}, output=list(outcomes)) for outcomes in (base, cand)]
    assert pr.diff(*frames).loc[0, ["base_output", "cand_output"]].tolist() == [base[1], cand[1]]


@pytest.mark.parametrize("suffix_length", [0, 9000])
def test_reports_show_a_difference_late_in_a_long_output(suffix_length):
    prefix, suffix = "word " * 2000, " " + "x" * suffix_length
    suite = pr.Suite([{"input": "a"}], checks=[{"regex": "kep[t]"}])
    verdict = pr.gate(lambda text: f"{prefix}kept{suffix}", lambda text: f"{prefix}lost{suffix}", suite)
    for report in (str(verdict), verdict.to_markdown(), verdict.to_html(), verdict.to_junit()):
        assert "kept" in report and "lost" in report
