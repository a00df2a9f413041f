import pytest
from helpers import write_file

import promptreg as pr
from promptreg import checks

LOOK_CALL, PAY_CALL = {"name": "look", "arguments": {"id": 7, "more": 1}}, {"name": "pay", "arguments": "{}"}
LOOK_PATTERN = {"name": "look", "arguments": {"id": 7}}


def make_tool_reply(*tool_calls):
    return pr.Reply(tool_calls=tool_calls or None)


def load_suite_with_check(check):
    return pr.Suite.load(write_file("c.yaml", f"- input: a\n  checks:\n  - {check}"))


def score_output(output, suite):
    return pr.run(lambda text: output, suite, k=1).iloc[0]


@pytest.mark.parametrize(
    ("yaml_entry", "python_check", "passing_output", "failing_output", "failure_detail"),
    [
        ("facts: [5 May, [Al, Bo]]", checks.facts(["5 May", ["Al", "Bo"]]), "bo, 5\nmay", "Bo 15 May", '"5 May"'),
        ("{facts: [x, y], at_least: 1}", checks.facts(["x", "y"], at_least=1), "y", "z", '"x"'),
        ("max_words: 2", checks.max_words(2), "- a\n- b", "a b c", "3"),
        ("min_words: 2", checks.min_words(2), "a b", "a", "1"),
        ("allowed_urls: a.test", checks.allowed_urls("a.test"), "www.a.test.", "https://a.test@b.test", "b.test"),
        ("allowed_urls: a.test/x", checks.allowed_urls("a.test/x"), "http://a.test/x/1", "http://a.test/xy", "xy"),
        ("citations: 2", checks.citations(2), "[1, 2]", "[1] [1] [a](b)", "1"),
        ("citations: {required: a}", checks.citations(required="a"), "[a]", "[b]", '"a"'),
        ("citations: 1", checks.citations(1), pr.Reply("[1]", context=["x"]), pr.Reply("[1]", context=[]), '"1"'),
        ("{number: 1200, tolerance: 1%}", checks.number(1200, tolerance="1%"), "2 is $1,210.", "1,213", "1,213"),
        ("number: {value: -2, field: n}", checks.number(-2, field="n"), '{"n": -2, "m": 1}', "{}", " n "),
        ("fields: {a.b: 1}", checks.fields({"a.b": 1}), '{"a": {"b": 1}}', '{"a": {"b": 2}}', "a.b"),
        ("similar: the red fox", checks.similar("the red fox"), "A red fox!", "the dog", "0.40"),
        ("refusal: true", checks.refusal(True), "Sorry, I can\u2019t help.", "I can help.", "refusal"),
        ("refusal: no", checks.refusal(False), "Sure", pr.Reply(finish_reason="refusal"), "refusal"),
        (
            "tool_call: [look, pay]",
            checks.tool_call(["look", "pay"]),
            make_tool_reply(LOOK_CALL, PAY_CALL),
            make_tool_reply(PAY_CALL, LOOK_CALL),
            "pay",
        ),
        (
            "tool_call: {name: look, arguments: {id: 7}}",
            checks.tool_call(LOOK_PATTERN),
            make_tool_reply(LOOK_CALL),
            make_tool_reply(),
            "look",
        ),
        (
            "{tool_call: pay, only: true}",
            checks.tool_call("pay", only=True),
            make_tool_reply(PAY_CALL),
            make_tool_reply(PAY_CALL, PAY_CALL),
            "pay",
        ),
        ("no_tool_call: pay", checks.no_tool_call("pay"), make_tool_reply(LOOK_CALL), make_tool_reply(PAY_CALL), "pay"),
        ("no_tool_call: true", checks.no_tool_call(), "Done.", make_tool_reply(LOOK_CALL), "look"),
    ],
)
def test_check_has_the_same_result_and_hash_in_yaml_and_python(
    yaml_entry, python_check, passing_output, failing_output, failure_detail
):
    hashes = set()
    for suite in (load_suite_with_check(yaml_entry), pr.Suite([{"input": "a"}], checks=[python_check])):
        passing, failing = score_output(passing_output, suite), score_output(failing_output, suite)
        assert passing["passed"]
        assert not failing["passed"]
        assert failure_detail in failing["failure"]
        hashes.add(passing["checks_hash"])
    assert len(hashes) == 1


@pytest.mark.parametrize(
    ("check", "cell", "passing_output", "failing_output"),
    [
        ({"contains": "No. {{ context }}"}, "007", "no. 007", "no. 7"),
        ({"not_contains": "{{ Context }}"}, "plum", "pear", "a plum"),
        ({"facts": "{{ context }}"}, '"[""x"", ""y""]"', "y x", "x"),
        ({"number": "{{ context }}"}, "2.50", "2.5", "25"),
        ({"fields": {"n": "{{ context }}"}}, "3", '{"n": 3}', '{"n": 4}'),
        ({"citations": 1}, '"[""one text""]"', "[1]", "[2]"),
    ],
)
def test_check_fills_placeholders_from_case_columns(check, cell, passing_output, failing_output):
    suite = pr.Suite(write_file("c.csv", f"input,context\na,{cell}"), checks=[check])
    assert [score_output(output, suite)["passed"] for output in (passing_output, failing_output)] == [True, False]


@pytest.mark.parametrize(
    ("check_type", "value", "options", "identifier"),
    [
        ("max_words", "ten", {}, "limit.*ten"),
        ("min_words", -1, {}, "limit.*-1"),
        ("facts", ["a"], {"at_least": 2}, "at_least.*2"),
        ("number", "x", {}, "value.*x"),
        ("number", 1, {"tolerance": "lots"}, "tolerance.*lots"),
        ("number", 1, {"tolerence": 1}, "'tolerence'.*'tolerance'"),
        ("similar", "a", {"at_least": 80}, "at_least.*80"),
        ("fields", "a", {}, "wanted"),
        ("refusal", "maybe", {}, "maybe"),
        ("citations", 1, {"pattern": "(a)(b)"}, "pattern"),
        ("tool_call", {"name": "a", "args": {}}, {}, "'args'"),
        ("no_tool_call", False, {}, "no_tool_call"),
        ("python", 3, {}, "function.*3"),
        ("python", len, {"pass_mark": 4}, "pass_mark.*4"),
        ("judge", "Kind", {}, "model"),
        ("judge", "Kind", {"model": "j", "scale": [5]}, "scale"),
        ("judge", "Kind", {"model": "j", "scale": [5, 1]}, "scale"),
        ("judge", "Kind", {"model": "j", "pass_mark": 4}, "pass_mark"),
        ("judge", "Kind", {"model": "j", "scael": 4}, "scael"),
    ],
)
def test_invalid_check_options_raise_suite_error(check_type, value, options, identifier):
    with pytest.raises(pr.SuiteError, match=identifier):
        getattr(checks, check_type)(value, **options)
    with pytest.raises(pr.SuiteError, match=f"check 1: .*{identifier}"):
        pr.Suite([{"input": "a"}], checks=[{check_type: value, **options}])


def test_missing_placeholder_column_raises_suite_error():
    with pytest.raises(pr.SuiteError, match=r"'nmae'.*'name'"):
        pr.Suite([{"input": "a", "name": "b"}], checks=[{"not_contains": "{{ nmae }}"}])


def raise_assertion_error(answer):
    raise AssertionError("too dull")


@pytest.mark.parametrize(
    ("function", "column", "text"),
    [
        (lambda answer, city, reply: (answer == city, reply.text), "failure", "python: Rome"),
        (lambda answer: 0.25, "failure", "0.25"),
        (raise_assertion_error, "failure", "raise_assertion_error: too dull"),
        (lambda answer: None, "error", "TypeError"),
        (lambda answer: 1 / 0, "error", "ZeroDivisionError"),
    ],
)
def test_python_check_produces_a_failure_or_a_trial_error(function, column, text):
    assert text in score_output("Rome", pr.Suite([{"input": "a", "City": "Oslo"}], checks=[function]))[column]


def test_python_check_file_is_part_of_checks_hash():
    rows = []
    for suffix in ("", "# edited"):
        write_file("own_check.py", f"def short(answer):\n    return len(answer) < 3\n{suffix}")
        rows.append(score_output("ab", load_suite_with_check("python: own_check.py:short")))
    assert rows[0]["check.short"] == 1
    assert rows[0]["checks_hash"] != rows[1]["checks_hash"]
