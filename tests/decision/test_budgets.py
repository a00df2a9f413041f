"""Limits on latency, tokens and cost."""

import asyncio
import random

import pytest
from helpers import make_cases, make_runs, write_file

import promptreg as pr

PRICES = {"m": {"input": 1, "output": 10}, "expensive": {"input": 3, "output": 30}}


def make_suite(budgets, count=12, **policy):
    return pr.Suite(make_cases(count, kind=["a", "b"] * (count // 2)), budgets=budgets, **policy)


def make_token_target(get_token_count):
    async def target(case):
        return pr.Reply("ok", input_tokens=100, output_tokens=get_token_count(int(case[1:])))

    return target


def make_latency_target(min_ms, max_ms, seed):
    rng = random.Random(seed)

    async def target(case):
        await asyncio.sleep(rng.uniform(min_ms, max_ms) / 1000)
        return "ok"

    return target


@pytest.mark.parametrize(
    ("budgets", "decision"),
    [
        ({"output_tokens": 15}, "PASS"),
        ({"output_tokens": 14}, "BLOCK"),
        ({"output_tokens": {"max": 19, "percentile": 90}}, "BLOCK"),
        ({"output_tokens": {"rise": 0.5}}, "PASS"),
        ({"output_tokens": {"rise": "40%"}}, "BLOCK"),
        ({"input_tokens": {"rise": 0}}, "PASS"),
        ({"tokens": 114}, "BLOCK"),
        ({"kinds": {"A": {"output_tokens": {"rise": 0}}}}, "PASS"),
        ({"kinds": {"B": {"output_tokens": {"rise": 0.9}}}}, "BLOCK"),
    ],
)
def test_token_budget_enforces_max_and_rise(budgets, decision):
    suite, baseline, candidate = (
        make_suite(budgets),
        make_token_target(lambda n: 10),
        make_token_target(lambda n: 20 if n % 2 else 10),
    )
    assert pr.gate(baseline, candidate, suite).decision == decision
    assert pr.decide(pr.run(baseline, suite), pr.run(candidate, suite), suite).decision == decision


def test_token_increase_in_too_few_cases_to_confirm_warns():
    suite = make_suite({"output_tokens": {"rise": 0.2}}, 40)
    assert (
        pr.gate(make_token_target(lambda n: 10), make_token_target(lambda n: 10 if n else 900), suite).decision
        == "WARN"
    )


def test_cost_budget_uses_prices_and_disables_multi_choice_requests(server):
    prompt, suite = (
        write_file("p.md", "---\nmodel: m\n---\nAnswer."),
        make_suite({"cost": {"rise": 1}}, 4, prices=PRICES),
    )
    verdict = pr.gate(prompt, f"{prompt}@expensive", suite)
    [result] = verdict.record.budgets
    assert (result.decision, result.base, result.cand) == ("BLOCK", pytest.approx(0.0002), pytest.approx(0.0006))
    assert all(request.get("n", 1) == 1 for request in server.requests)
    with pytest.raises(pr.InputError, match="other"):
        pr.gate(prompt, f"{prompt}@other", suite)


@pytest.mark.parametrize("measure", ["cost", "latency_s"])
def test_budget_on_unknown_measure_is_inconclusive(measure):
    suite = make_suite({measure: 1}, prices=PRICES)
    frame = make_runs({case.id: "11111" for case in suite}, model="other", input_tokens=5, output_tokens=5)
    verdict = pr.decide(frame, frame, suite)
    assert (verdict.decision, verdict.record.budgets[0].cand) == ("INCONCLUSIVE", None)


@pytest.mark.parametrize("limit", [{"rise": 0}, {"max": 0.002}])
def test_noisy_latency_does_not_block_an_unchanged_target(limit):
    suite = make_suite({"latency_s": limit}, 4)
    decisions = [
        pr.gate(make_latency_target(0, 4, seed), make_latency_target(0, 4, -seed), suite, k=2).decision
        for seed in range(1, 6)
    ]
    assert decisions.count("BLOCK") <= 1  # real clocks: each gate may err once in 1,000


@pytest.mark.parametrize("limit", [{"rise": 0.2}, {"max": 0.008}])
def test_latency_increase_blocks_only_on_live_trials(limit):
    suite = make_suite({"latency_s": limit}, 4)
    assert pr.gate(make_latency_target(0, 0, 0), make_latency_target(9, 9, 0), suite, concurrency=1).decision == "BLOCK"
    base, cand = (make_runs({case.id: "11111" for case in suite}, latency_s=seconds) for seconds in (0.001, 1))
    assert pr.decide(base, cand, suite).decision == "WARN"
