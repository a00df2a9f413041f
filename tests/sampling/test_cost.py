"""Costs in dollars: the dry run's range, budgets, forecasts and reports."""

import json
import random

import pytest
from helpers import get_system_text, make_cases, make_runs, run_cli, write_file

import promptreg as pr
from promptreg._utils import format_cost
from promptreg.suite.relaxation import find_relaxations

MODEL, JUDGE_MODEL = "gpt-4o-mini", "gpt-4o"  # $0.15 and $2.50 per million input tokens; $0.60 and $10 for output
INSTRUCTIONS = "Answer the question. " * 15
BASELINE = pr.Prompt(INSTRUCTIONS, model=MODEL)
CANDIDATE = pr.Prompt(f"{INSTRUCTIONS}Be rash.", model=MODEL)


@pytest.mark.parametrize(
    ("cost", "expected"),
    [
        (None, "unknown"),
        (float("nan"), "unknown"),
        (0, "$0.00"),
        (0.0000123, "$0.000012"),
        (0.0999, "$0.10"),
        (0.74, "$0.74"),
        (1234.5, "$1,234.50"),
    ],
)
def test_format_cost_shows_dollars_and_two_significant_digits(cost, expected):
    assert format_cost(cost) == expected


@pytest.mark.parametrize("n_support", ["honour", "reject"])
@pytest.mark.parametrize(
    ("failure_rate", "has_judge", "decision"), [(0, False, "PASS"), (0.5, False, "BLOCK"), (0.5, True, "BLOCK")]
)
def test_dry_run_range_contains_the_usage_of_the_gate(server, n_support, failure_rate, has_judge, decision):
    rng = random.Random(0)

    def generate(body):
        if body["model"] == JUDGE_MODEL:
            return json.dumps({"pass": json.loads(body["messages"][-1]["content"])["answer"] == "ok"})
        return "no" if "rash" in get_system_text(body) and rng.random() < failure_rate else "ok"

    server.generate, server.n = generate, n_support
    judge = pr.checks.judge("It is correct.", model=JUDGE_MODEL)
    suite = pr.Suite(make_cases(8).drop(columns="expected"), checks=[judge]) if has_judge else make_cases(8)
    estimate = pr.gate(BASELINE, CANDIDATE, suite, dry_run=True)
    assert not server.requests and f"1 to 1,000 for {MODEL}" in str(estimate)
    verdict = pr.gate(BASELINE, CANDIDATE, suite)
    assert verdict.decision == decision and f"Cost: {format_cost(verdict.usage.cost)}." in str(verdict)
    assert 0 < estimate.min_cost <= verdict.usage.cost <= estimate.max_cost
    assert estimate.calls <= verdict.usage.calls <= estimate.max_calls
    if not failure_rate:
        assert verdict.usage.cost <= estimate.stages["Screening"].cost


def test_dry_run_bounds_further_turns(server):
    suite = [{"id": "a", "input": "Hello", "turns": ["More.", "Again."], "expected": "ok"}]
    server.n = "ignore"
    estimate, runs = pr.run(BASELINE, suite, dry_run=True), pr.run(BASELINE, suite)
    assert len(server.requests) == estimate.max_calls - 1 == 15
    assert estimate.min_cost <= runs["cost_usd"].sum() <= estimate.max_cost


def test_dry_run_has_no_max_cost_if_a_judge_has_no_price(server):
    suite = pr.Suite(make_cases(2), checks=[pr.checks.judge("It is correct.", model="house-7b")])
    estimate = pr.run(BASELINE, suite, dry_run=True)
    assert estimate.max_cost is None and "No price is known for house-7b" in str(estimate)


def make_target(cached_input_tokens):
    def target(text):
        return pr.Reply("ok", model=MODEL, input_tokens=2000, output_tokens=10, cached_input_tokens=cached_input_tokens)

    return target


def test_cost_budget_uses_list_prices_and_ignores_prompt_cache_hits():
    verdict = pr.gate(make_target(1900), make_target(0), pr.Suite(make_cases(4), budgets={"cost": {"rise": 0}}))
    [result] = verdict.record.budgets
    assert (verdict.decision, result.base, result.cand) == ("PASS", pytest.approx(0.000306), pytest.approx(0.000306))


def test_exceeded_cost_budget_is_reported_in_dollars(server):
    verdict = pr.gate(BASELINE, CANDIDATE, pr.Suite(make_cases(2), budgets={"cost": 0.00001}))
    assert "$0.0000210 → $0.0000210, and the limit is $0.0000100" in verdict.reasons[0].message


def test_power_applies_the_list_price_to_each_request():
    runs = make_runs({f"c{i}": "11111" for i in range(4)}, model=MODEL, input_tokens=1000, output_tokens=10)
    row = pr.power(runs, k=5, repeats=10).iloc[0]
    assert row["cost"] == pytest.approx((0.15 * row["input_tokens"] + 0.6 * row["output_tokens"]) / 1e6)
    assert pr.power(runs.assign(model="house-7b"), k=5, repeats=10)["cost"].isna().all()


@pytest.mark.parametrize("model", [MODEL, f"openai-responses:{MODEL}"])
def test_lowering_a_price_relative_to_the_list_price_is_a_relaxation(model):
    def make_suite(input_price=None, budgets={"cost": 1}):  # noqa: B006
        prices = {model: {"input": input_price, "output": 0.6}} if input_price else {}
        return pr.Suite(make_cases(2), budgets=budgets, prices=prices)

    [relaxation] = find_relaxations(make_suite(), make_suite(0.1))
    assert relaxation.description == f"`prices.{model}.input` changed from 0.15 to 0.1"
    assert find_relaxations(make_suite(1), make_suite())
    assert not find_relaxations(make_suite(), make_suite(1))
    assert not find_relaxations(make_suite(budgets={}), make_suite(0.1, budgets={}))


def test_cli_reports_the_cost_and_stops_at_max_cost(server):
    write_file("p.md", f"---\nmodel: {MODEL}\n---\nAnswer.")
    write_file("cases.csv", make_cases(20).to_csv(index=False))
    options = "--suite", "cases.csv", "--concurrency", 1
    process = run_cli("gate", "p.md", "p.md", *options, "--max-cost", 0.0001)
    assert process.returncode == 3 and "--max-cost was reached" in process.stdout and len(server.requests) < 10
    assert "Cost: $0.000" in run_cli("run", "p.md", *options).stderr
