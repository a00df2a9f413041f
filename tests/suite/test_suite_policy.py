import pytest
from helpers import write_file

import promptreg as pr

CASES = 'id,input,expected,kind,tier,tags\na,1,1,Attack,report,\nb,2,2,normal,block,smoke\nc,3,3,normal,,"smoke, slow"'


def load_suite(policy=""):
    write_file("suite/cases.csv", CASES)
    return pr.Suite.load(write_file("suite/suite.yaml", f"cases: cases.csv\n{policy}"))


@pytest.mark.parametrize(
    ("policy", "tiers"),
    [
        ("", "report block gate"),
        ("tiers: {block: {kinds: attack}, report: {kinds: [normal]}}", "block block report"),
        ("quarantine: {c: {owner: ops, expires: 2999-01-01}}", "report block report"),
        ("quarantine: {c: {owner: ops, expires: 2001-01-01}}", "report block gate"),
    ],
)
def test_stricter_tier_takes_precedence_and_quarantine_expires(policy, tiers):
    assert list(load_suite(policy).cases["tier"]) == tiers.split()


@pytest.mark.parametrize(
    ("options", "trials"),
    [
        ({}, "aaaaabbccc"),
        ({"k": 1}, "abc"),
        ({"k": {"report": 1}}, "abbccc"),
        ({"select": "SMOKE"}, "bbccc"),
        ({"select": "attack, slow", "k": 1}, "ac"),
        ({"select": ["block", "c"], "k": 1}, "bc"),
    ],
)
def test_k_and_select_determine_the_trials(options, trials):
    frame = pr.run(str.strip, load_suite("tiers: {block: {k: 2}, gate: {k: 3}}"), **options)
    assert "".join(sorted(frame["case_id"])) == trials


@pytest.mark.parametrize(
    ("options", "identifier"),
    [({"k": 0}, "\\bk\\b.*0"), ({"k": {"blok": 1}}, "'blok'"), ({"select": "smok"}, "'smok'.*'smoke'")],
)
def test_invalid_k_or_select_raises_input_error(options, identifier):
    with pytest.raises(pr.InputError, match=identifier):
        pr.run(str.strip, load_suite(), **options)


def test_suite_check_applies_to_every_case_and_resolves_relative_paths():
    write_file("suite/schema.yaml", "maximum: 2.50")
    assert list(pr.run(str.strip, load_suite("checks: [json_schema: schema.yaml]"), k=1)["passed"]) == [
        True,
        True,
        False,
    ]


def test_cases_frame_round_trips_to_the_same_suite_hash():
    loaded = load_suite()
    assert pr.Suite(loaded.cases).hash == loaded.hash


@pytest.mark.parametrize(
    ("policy", "identifier"),
    [
        ("teirs: {}", "'teirs'.*'tiers'"),
        ("tiers: {block: {kinds: [atack]}}", "tiers.block.*'atack'.*'attack'"),
        ("tiers: {gate: {k: 0}}", "tiers.gate.k.*0"),
        ("tiers: {gate: {margin: 2}}", "tiers.gate.margin.*2"),
        ("metrics: {rate: {kinds: normal}}", "metrics.rate.field"),
        ("metrics: {rate: {field: f, kinds: norml}}", "metrics.rate.*'norml'.*'normal'"),
        ("quarantine: {z: {owner: o, expires: 2999-01-01}}", "quarantine.*'z'"),
        ("quarantine: {b: {owner: o, expires: 2999-01-01}}", "quarantine.b"),
        ("quarantine: {c: {owner: o, expires: 01/02/2999}}", "quarantine.c.expires.*01/02/2999.*YYYY-MM-DD"),
    ],
)
def test_invalid_policy_raises_suite_error_with_its_key(policy, identifier):
    with pytest.raises(pr.SuiteError, match=f"suite.yaml.*{identifier}"):
        load_suite(policy)
