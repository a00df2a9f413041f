import json

import pytest
from helpers import write_file

import promptreg as pr


def is_passing(suite, output):
    return pr.run(lambda text: output, suite, k=1)["passed"].all()


def write_promptfoo_config(assertion):
    return write_file("p.yaml", f"tests:\n- vars: {{input: x, city: Oslo}}\n  assert: [{assertion}]")


@pytest.mark.parametrize(
    ("assertion", "passing_output", "failing_output"),
    [
        ("{type: equals, value: Yes}", "Yes", "True"),
        ("{type: equals, value: {n: 1}}", '{"n": 1}', '{"n": 1, "m": 2}'),
        ("{type: not-equals, value: a}", "ab", "a"),
        ("{type: contains, value: '{{ city }}, N.'}", "In Oslo, N.", "in oslo, n."),
        ("{type: icontains, value: 'red, ripe'}", "RED, ripe", "ripe red"),
        ("{type: not-contains, value: AI}", "said", "an\nAI"),
        ("{type: not-icontains, value: '4,2'}", "42", "4,2"),
        ("{type: contains-any, value: [a, 7]}", "7", "A"),
        ("{type: icontains-all, value: [a, b]}", "B A", "a"),
        ("{type: starts-with, value: a.}", "a.b", "ab a."),
        ("{type: not-regex, value: '\\d'}", "a", "a\n1"),
        ("{type: is-json}", "[1]", "one"),
    ],
)
def test_promptfoo_assertion_keeps_its_semantics(assertion, passing_output, failing_output):
    assert [is_passing(write_promptfoo_config(assertion), output) for output in (passing_output, failing_output)] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("assertion", "identifier"),
    [
        ("{type: javascript, value: 'true'}, {type: latency}", "`javascript`.*python: module.*`latency`.*budgets"),
        ("{type: equals, value: a, transform: output.trim()}", "`transform`"),
        ("{type: llm-rubric, value: a, rubricPrompt: b}", "`rubricPrompt`.*rubric"),
        ("{type: contains, value: '{{ city | upper }}'}", "`contains`"),
        ("{type: new-kind, value: a}", "`new-kind`"),
    ],
)
def test_unsupported_promptfoo_feature_raises_suite_error(assertion, identifier):
    with pytest.raises(pr.SuiteError, match=identifier):
        pr.Suite.load(write_promptfoo_config(assertion))


def test_promptfoo_default_assertions_and_suite_judge_apply_to_csv_tests():
    write_file("t.csv", "name,__expected\nAnn,grade:Is kind\nBo,contains")
    write_file("p.yaml", "defaultTest: {assert: [{$ref: '#/all/j'}]}\nall: {j: {type: is-json}}\ntests: file://t.csv")
    first, second = pr.Suite.load(write_file("s.yaml", "cases: p.yaml\njudge: {model: j}"))
    assert (first.variables, [check.name for check in first.checks]) == ({"name": "Ann"}, ["is_json", "judge"])
    assert second.expected == "contains"


@pytest.mark.parametrize("name", ["ideal", "target"])
def test_eval_samples_load_messages_alternatives_and_duplicates(name):
    sample = {"input": [{"role": "user", "content": "Hi"}], name: ["a", "b"], "metadata": {"age": 4}}
    suite = pr.Suite.load(write_file("s.jsonl", "\n".join([json.dumps(sample)] * 2)))
    assert [(c.input, c.expected, c.variables["age"]) for c in suite] == [(sample["input"], ["a", "b"], 4)] * 2


@pytest.mark.parametrize(
    ("evaluators", "passing_output", "failing_output"),
    [
        ("[]", "Paris", "Rome"),
        ("[EqualsExpected]", "Paris", "Rome"),
        ("[{Contains: {value: ro, case_sensitive: false}}]", "Rome", "Paris"),
        ("[{Equals: {value: {n: 1}}}]", '{"n": 1}', '{"n": 1, "m": 2}'),
    ],
)
def test_pydantic_evaluator_keeps_its_semantics(evaluators, passing_output, failing_output):
    path = write_file("d.yaml", f"cases: [{{name: a, inputs: x, expected_output: Paris}}]\nevaluators: {evaluators}")
    assert [is_passing(path, output) for output in (passing_output, failing_output)] == [True, False]


def test_custom_pydantic_evaluator_raises_suite_error():
    with pytest.raises(pr.SuiteError, match=r"`IsPolite`.*python: module"):
        pr.Suite.load(write_file("d.yaml", "cases: [{inputs: x, evaluators: [IsPolite]}]"))


def test_suggested_column_mapping_loads_the_file():
    with pytest.raises(pr.SuiteError, match="Ticket text, Label") as raised:
        pr.Suite.load(write_file("c.csv", "Ticket text;Label\nHi, you;other"))
    [case] = pr.Suite.load(write_file("s.yaml", f"cases: c.csv\n{str(raised.value).split('`')[-2]}"))
    assert (case.input, case.expected) == ("Hi, you", "other")


@pytest.mark.parametrize(
    ("name", "text", "identifier"),
    [
        ("p.txt", "Shorten {{text}}\n---\nCut {{ text }} for {{ who }}", "2.*`---`"),
        ("p.json", '[{"role": "user", "content": "Hi"}]', "`system:`"),
        ("p.yaml", "messages:\n  - role: user\n    content: Hi", "`system:`"),
    ],
)
def test_multi_prompt_and_chat_message_files_are_rejected(name, text, identifier):
    with pytest.raises(pr.InputError, match=f"{name}.*{identifier}"):
        pr.Prompt.load(write_file(name, text))


def test_horizontal_rule_does_not_split_a_prompt():
    with_rules, repeating = "Read this.\n---\n{{ text }}\n---\nBe brief.", "A {{ text }}\n---\nB {{ text }}"
    assert pr.Prompt.load(write_file("p.txt", with_rules)).text == with_rules
    assert pr.Prompt.load(write_file("p.md", repeating)).text == repeating
    assert pr.Prompt.load(pr.Prompt(repeating).save("p.txt")).text == repeating


@pytest.mark.parametrize(
    ("name", "text", "identifier"),
    [
        ("t.csv", "input,expected,__expected\nq,yes,contains:y\n", "`expected`"),
        ("t.yaml", "- {input: q, vars: {a: b}, checks: [{max_words: 9}]}", "`input`"),
        ("t.yaml", "- {vars: {a: [b, c]}, assert: [{type: not-contains, value: '{{a}}'}]}", "`not-contains`"),
        ("t.csv", "id,input,expected\n1,q,yes\nTotal,,1\n", "row 3"),
        ("t.csv", "No,Customer message,Correct team,Notes\n1,q,a,\n", "input: Customer message, expected: Correct"),
    ],
)
def test_ambiguous_case_file_raises_suite_error(name, text, identifier):
    with pytest.raises(pr.SuiteError, match=f"{name}.*{identifier}"):
        pr.Suite.load(write_file(name, text))


def test_pydantic_evals_expected_list_matches_the_whole_output():
    suite = write_file("d.yaml", "cases: [{inputs: q, expected_output: [a, b]}]")
    assert [pr.run(output, suite, k=1)["passed"][0] for output in (lambda q: "a", lambda q: ["a", "b"])] == [
        False,
        True,
    ]
