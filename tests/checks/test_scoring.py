from fractions import Fraction

import pytest
from helpers import write_file

import promptreg as pr

SCHEMA = {"type": "object", "required": ["n"], "properties": {"n": {"const": 2}}}


def score_output(output, **case):
    return pr.run(lambda text: output, pr.Suite([{"input": "x", **case}]), k=1).iloc[0]


@pytest.mark.parametrize(
    ("expected", "passing_output", "failing_output"),
    [
        ("Norway", " norWAY\n", "Norway."),
        ("café", "cafe\u0301", "cafe"),
        (0, "0", ""),
        (["a", "b"], "B", "a b"),
        ({"ok": True}, '{"ok": true, "more": 1}', '{"ok": 1}'),
        ({"ok": True}, '```json\n{"ok": true}\n```', '```json\n{"ok": false}\n```'),
        ({"n": "2.50"}, '{"n": 2.5}', '{"n": 25}'),
        ({"n": None}, '{"n": null}', "{}"),
        ({"a.0.b": ["x", "y"]}, '{"a": [{"b": "Y"}]}', '{"a": []}'),
        ({"a": ["x", "y"]}, '{"a": ["x", "y"]}', '{"a": ["x"]}'),
        ({"n": 2}, '<think>maybe {"n": 1}</think>{"n": 2}', '<think>{"n": 2}'),
        ({"n": 2}, 'maybe {"n": 1}</think>{"n": 2}', '{"n": 2}</think>{"n": 1}'),
    ],
)
def test_expected_accepts_a_match_and_rejects_a_similar_output(expected, passing_output, failing_output):
    rows = [score_output(output, expected=expected) for output in (passing_output, failing_output)]
    assert [(row["passed"], row["output"]) for row in rows] == [(True, passing_output), (False, failing_output)]


@pytest.mark.parametrize(
    ("check", "passing_output", "failing_output", "failure_detail"),
    [
        ({"contains": "red, ripe"}, "A RED, ripe one", "ripe red", '"red, ripe"'),
        ({"contains": ["a", 0]}, "0a", "a", '"0"'),
        ({"contains": "café"}, "Un cafe\u0301", "cafe", "café"),
        ({"not_contains": "café"}, "tea", "Un cafe\u0301", "café"),
        (pr.checks.not_contains(["x", "AI"]), "<think>AI</think>ok", "an ai", '"AI"'),
        ({"regex": r"\d{3}$", "name": "code"}, "no 123", "123 no", "code: "),
        ({"json_schema": SCHEMA}, '{"n": 2}', '{"n": 1}', "$.n"),
        ({"json_schema": SCHEMA}, '```\n{"n": 2}\n```', 'Here: ```\n{"n": 2}\n```', "fence"),
        ({"json_schema": {}}, "1", "NaN", "JSON"),
    ],
)
def test_check_accepts_a_valid_output_and_reports_the_mismatch(check, passing_output, failing_output, failure_detail):
    assert score_output(passing_output, checks=[check])["passed"]
    assert failure_detail in score_output(failing_output, checks=[check])["failure"]


def test_each_check_has_a_column_and_score_is_their_mean():
    row = score_output("a", checks=[{"contains": "a"}, {"contains": "b"}])
    assert list(row[["check.contains", "check.contains_2", "score", "passed"]]) == [1, 0, 0.5, False]


def test_check_error_is_a_trial_error_and_other_results_are_kept():
    row = score_output("1", expected="1", checks=[{"json_schema": {"$ref": "#/gone"}}])
    assert row["error"].startswith("json_schema:")
    assert row["check.expected"] == 1
    assert row.isna()["passed"]


@pytest.mark.parametrize(
    ("check", "identifier"),
    [
        ("contians: a", "'contians'.*'contains'"),
        ("refund", "refund"),
        ("contains:", "phrase"),
        ("contains: []", "phrase"),
        ("{contains: a, regex: b}", "2"),
        ("regex: (", "pattern"),
        ("json_schema: {type: text}", "\\$\\.type"),
        ("json_schema: gone.json", "gone\\.json"),
    ],
)
def test_invalid_check_raises_suite_error_with_its_location(check, identifier):
    with pytest.raises(pr.SuiteError, match=f"c.yaml, line 1, check 1: .*{identifier}"):
        pr.Suite.load(write_file("c.yaml", f"- input: a\n  checks:\n  - {check}"))


def test_python_check_error_has_the_file_and_line_of_the_check():
    def parse_fraction(output):
        return Fraction(output) > 0

    runs = pr.run(lambda case: "text", pr.Suite([{"input": "a"}], checks=[pr.checks.python(parse_fraction)]), k=1)
    assert runs["error"][0].endswith(f"(test_scoring.py, line {parse_fraction.__code__.co_firstlineno + 1})")
