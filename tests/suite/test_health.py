"""Suite health findings, and policy relaxations of slices and budgets."""

import re
from datetime import date, timedelta

import pytest
from helpers import make_cases, make_runs

import promptreg as pr
from promptreg.suite.relaxation import find_relaxations


def get_findings(suite, frame=None):
    return [(row.finding, row.cases) for row in suite.health(frame).itertuples()]


def test_health_reports_each_finding_with_its_cases():
    rows = make_cases(9, kind=["big"] * 7 + ["thin"] * 2)
    rows.loc[4, "input"] = " C03 "
    quarantine = {
        case: {"owner": "ops", "expires": date.today() + timedelta(days)} for case, days in (("c05", 9), ("c06", 90))
    }
    assert get_findings(
        pr.Suite(rows, quarantine=quarantine), make_runs({"c00": "00", "c01": "10", "c02": "11", "c07": "ee"})
    ) == [
        ("thin kind", ["c07", "c08"]),
        ("duplicates", ["c03", "c04"]),
        ("always fails", ["c00"]),
        ("quarantine", ["c05"]),
        ("smoke selection", ["c02", "c03", "c07", "c08"]),
    ]


def test_health_reports_only_a_smoke_selection_for_a_valid_suite():
    rows = [{"id": f"c{n}", "input": "Hello", "turns": [f"Order {n}?"], "expected": "ok"} for n in range(5)]
    assert get_findings(pr.Suite(rows)) == [("smoke selection", ["c0", "c1"])]


def make_price_policy(price):
    return {"budgets": {"cost": 1}, "prices": {"m": {"input": price, "output": 1}}}


@pytest.mark.parametrize(
    ("strict", "relaxed", "pattern"),
    [
        ({}, {"slices": {"margin": 0.1}}, "slices.margin.* a.*0.02.*0.1"),
        ({}, {"slices": {"kinds": {"a": {"min_cases": 5}}}}, "slices.min_cases.* a.*5"),
        ({"budgets": {"tokens": 5}}, {"budgets": {"tokens": 6}}, "budgets.tokens.max.*5.0.*6.0"),
        (
            {"budgets": {"kinds": {"a": {"cost": {"rise": 0}}}}},
            {},
            "budgets.kinds.a.cost.rise.*0.0",
        ),
        (make_price_policy(2), make_price_policy(1), "prices.m.input.*2.0.*1.0"),
    ],
)
def test_relaxed_slices_and_budgets_are_detected(strict, relaxed, pattern):
    strict_suite, relaxed_suite = (pr.Suite(make_cases(4, kind="a"), **policy) for policy in (strict, relaxed))
    [relaxation] = find_relaxations(strict_suite, relaxed_suite)
    assert re.search(pattern, relaxation.description)
    assert not list(find_relaxations(relaxed_suite, strict_suite))
