"""Common failure modes of evaluation tools that span several modules."""

import json
import time
import tracemalloc

import pytest
from click.testing import CliRunner
from helpers import get_user_text, make_cases, make_http_error

import promptreg as pr
from promptreg.cli import promptreg as command

PROMPT = pr.Prompt("Answer.", model="house-7b")
PASS_GRADE = '{"pass": true}'


def make_judged_suite(count):
    return pr.Suite(make_cases(count), checks=[{"judge": "Must not be rude."}], judge={"model": "j"})


def test_unavailable_judge_does_not_pass_a_negated_rubric(server):
    server_error = make_http_error(500, headers={"Retry-After": 0})
    server.generate = lambda body: server_error if body["model"] == "j" else "ok"
    runs = pr.run(PROMPT, make_judged_suite(1), k=1)
    assert runs["passed"].isna().all()
    assert "500" in runs["error"][0]


def test_unparsable_grade_is_excluded_from_the_pass_rate(server):
    def generate(body):
        return "ok" if body["model"] != "j" else "Sorry, I can't help" if "c02" in get_user_text(body) else PASS_GRADE

    server.generate = generate
    runs = pr.run(PROMPT, make_judged_suite(4), k=1)
    assert "Sorry, I can't help" in runs.set_index("case_id")["error"]["c02"]
    summary = pr.summarize(runs).iloc[0]
    assert (summary["runs"], summary["errors"], summary["pass_rate"]) == (3, 1, 1)


def test_judge_request_has_no_default_sampling_parameters(server):
    def generate(body):
        if body.keys() & {"temperature", "max_tokens"}:
            return make_http_error(400, "unsupported")
        return PASS_GRADE if body["model"] == "j" else "ok"

    server.generate = generate
    assert pr.run(PROMPT, make_judged_suite(1), k=1)["passed"].tolist() == [True]
    assert [sorted(body) for body in server.requests] == [["messages", "model"]] * 2


def test_retry_respects_the_retry_after_header(server):
    request_times = []

    def generate(body):
        request_times.append(time.monotonic())
        return "ok" if request_times[1:] else make_http_error(429, headers={"Retry-After": 1})

    server.generate = generate
    assert pr.run(PROMPT, make_cases(1), k=1)["passed"].tolist() == [True]
    assert request_times[1] - request_times[0] >= 0.99


@pytest.mark.parametrize("opening_tag", ["<think>", ""])
def test_reasoning_is_kept_in_the_output_and_ignored_by_checks(opening_tag):
    raw = opening_tag + 'maybe {"n": 1}</think>{"n": 2}'
    row = pr.run(lambda text: raw, pr.Suite([{"input": "x", "expected": {"n": 2}}]), k=1).iloc[0]
    assert (row["passed"], row["output"]) == (True, raw)


@pytest.mark.parametrize(("prices", "cost"), [({}, None), ({"house-7b": {"input": 1000, "output": 0}}, 0.2)])
def test_cost_is_unknown_without_a_price(server, prices, cost):
    usage = pr.gate(PROMPT, PROMPT, pr.Suite(make_cases(1), prices=prices), k=1).usage
    assert (usage.input_tokens, usage.cost) == (200, cost and pytest.approx(cost))


def test_large_run_streams_to_disk_with_bounded_memory(tmp_path):
    make_cases(5000, expected=None, checks="regex: ^c").to_csv("c.csv", index=False)
    (tmp_path / "wordy.py").write_text("def answer(text):\n    return text + 'x' * 20_000\n")
    tracemalloc.start()
    try:
        arguments = ["run", "wordy.py:answer", "--suite", "c.csv", "-k", "2", "--out", "runs.jsonl"]
        CliRunner().invoke(command, arguments, catch_exceptions=False)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    with (tmp_path / "runs.jsonl").open() as lines:
        assert sum(len(json.loads(line)["output"]) > 20_000 for line in lines) == 10_000
    assert peak < 140e6  # the outputs total 200 MB, and are sampled in batches of 4,000


def test_report_size_is_bounded_for_a_large_run():
    suite = pr.Suite(make_cases(5000, expected=None), checks=[{"regex": "^ok"}])
    verdict = pr.gate(lambda text: "ok", lambda text: text + "x" * 20_000, suite, k=1)
    assert len(verdict.to_html()) < 5e6
    assert len(verdict.to_markdown()) < 65_000
