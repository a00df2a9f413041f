import threading

import pytest
from helpers import HttpResponse, get_system_text, get_user_text, make_cases, make_http_error

import promptreg as pr

PROMPT = pr.Prompt("Old.", model="m")
RETRY_IMMEDIATELY = {"Retry-After": 0}


def get_n_values(server):
    return [body.get("n") for body in server.requests]


@pytest.mark.parametrize(
    ("n", "expected_n_values"),
    [("honour", [5]), ("ignore", [None] * 5), ("reject", [None] * 5), (2, [2, 2, None])],
)
def test_multi_choice_support_is_detected_and_cached(server, n, expected_n_values):
    server.n = n
    assert list(pr.run(PROMPT, make_cases(3), concurrency=1)["passed"]) == [True] * 15
    server.requests.clear()
    pr.run(PROMPT, make_cases(4), concurrency=1)
    assert get_n_values(server) == expected_n_values


@pytest.mark.parametrize("n", ["ignore", "reject", 2])
def test_run_recovers_when_endpoint_stops_supporting_n(server, n):
    pr.run(PROMPT, make_cases(1))
    server.n = n
    assert list(pr.run(PROMPT, make_cases(4), concurrency=1)["passed"]) == [True] * 20
    server.requests.clear()
    pr.run(PROMPT, make_cases(5), concurrency=1)
    assert get_n_values(server) == ([2, 2, None] if n == 2 else [None] * 5)


def test_one_rejected_case_does_not_disable_multi_choice_requests(server):
    server.generate = lambda body: make_http_error(400, "too long") if get_user_text(body) == "c00" else "ok"
    assert list(pr.run(PROMPT, make_cases(2), concurrency=1)["passed"].isna()) == [True] * 5 + [False] * 5
    assert get_n_values(server)[-1] == 5


@pytest.mark.parametrize(("settings", "tier"), [({}, "block"), ({"temperature": 0}, "gate")])
def test_n_is_omitted_in_block_tier_and_at_temperature_0(server, settings, tier):
    pr.run(PROMPT.replace(**settings), make_cases(1, tier=tier))
    assert get_n_values(server) == [None] * 5


def test_confirmation_trials_use_separate_requests_and_seeds_and_alternate_arms(server):
    server.generate = lambda body: "no" if (get_system_text(body), get_user_text(body)) == ("New.", "c00") else "ok"
    baseline = PROMPT.replace(seed=7)
    row = pr.gate(baseline, baseline.replace(text="New."), make_cases(3), concurrency=1).cases.iloc[0]
    confirmation_requests = [body for body in server.requests if "n" not in body]
    assert row["confirmed"]
    assert [get_system_text(body) for body in confirmation_requests] == (["Old.", "New.", "New.", "Old."] * 50)[
        : 2 * row["confirm_cand_runs"]
    ]
    assert len({7} | {body["seed"] for body in confirmation_requests}) == len(confirmation_requests) + 1


@pytest.mark.parametrize(("n", "seeds"), [("honour", [7, 9]), ("ignore", [7, 8, 9, 10])])
def test_seed_is_offset_by_trial_index(server, n, seeds):
    server.n = n
    for k in (2, 4):
        pr.run(PROMPT.replace(seed=7), make_cases(1), k=k, concurrency=1)
    assert [body["seed"] for body in server.requests] == seeds


@pytest.mark.parametrize(("n", "request_count"), [("honour", 2), ("ignore", 10)])
def test_token_counts_sum_to_reported_usage(server, n, request_count):
    server.n = n  # the server reports 100 input tokens per request and 10 output tokens per choice
    assert list(pr.run(PROMPT, make_cases(2))[["input_tokens", "output_tokens"]].sum()) == [100 * request_count, 100]
    usage = pr.gate(PROMPT, PROMPT, make_cases(2)).usage
    assert (usage.calls, usage.input_tokens, usage.output_tokens) == (request_count, 100 * request_count, 100)


@pytest.mark.parametrize(
    "failure", [*(make_http_error(status, headers=RETRY_IMMEDIATELY) for status in (408, 429, 503)), HttpResponse(0)]
)
def test_transient_failure_is_retried(server, failure):
    responses = iter([failure, "ok"])
    server.generate = lambda body: next(responses)
    assert list(pr.run(PROMPT, make_cases(1), k=1)["passed"]) == [True]
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("status", "headers", "request_count"),
    [
        (400, {}, 1),
        (500, RETRY_IMMEDIATELY, 5),
        (429, {"Retry-After": 3600}, 1),
        (429, {"Retry-After-Ms": 3600_000}, 1),
        (429, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}, 1),
    ],
)
def test_exhausted_retries_produce_a_trial_error(server, status, headers, request_count):
    server.generate = lambda body: make_http_error(status, "sorry", headers)
    frame = pr.run(PROMPT, make_cases(1), k=1)
    assert frame["passed"].isna().all()
    assert list(frame["error"]) == [f"HTTP {status}: sorry"]
    assert len(server.requests) == request_count


def test_requests_stop_after_repeated_endpoint_failures(server):
    server.generate = lambda body: make_http_error(500, headers={"Retry-After": 3600})
    assert list(pr.run(PROMPT, make_cases(60), k=1, concurrency=2)["error"]) == ["HTTP 500: no"] * 60
    assert len(server.requests) < 20


def test_request_timeout_is_a_trial_error_and_other_samples_are_cached(server):
    server.generate = lambda body: "ok" if get_user_text(body) != "c07" or server.released.wait() else None
    errors = pr.run(PROMPT, make_cases(20), k=1, timeout=1).set_index("case_id")["error"].dropna()
    assert list(errors.index) == ["c07"] and "1 s" in errors["c07"]
    server.released.set()
    server.requests.clear()
    pr.run(PROMPT, make_cases(20), k=1)
    assert list(map(get_user_text, server.requests)) == ["c07"]


def test_concurrent_requests_reach_the_concurrency_limit(server):
    barrier, request_counts = threading.Barrier(3, timeout=10), []
    server.generate = lambda body: (request_counts.append(len(server.requests)), barrier.wait(), "ok")[-1]
    assert list(pr.run(PROMPT, make_cases(6), k=1, concurrency=3)["passed"]) == [True] * 6
    assert max(request_counts[:3]) == 3


@pytest.mark.parametrize("tier", ["block", "gate"])
def test_gate_is_inconclusive_when_a_candidate_case_only_errors(server, tier):
    server.generate = lambda body: (
        make_http_error(400) if (get_system_text(body), get_user_text(body)) == ("New.", "c00") else "ok"
    )
    assert pr.gate(PROMPT, PROMPT.replace(text="New."), make_cases(3, tier=tier)).decision == "INCONCLUSIVE"


def test_max_calls_counts_retries(server):
    server.generate = lambda body: make_http_error(503, headers=RETRY_IMMEDIATELY)
    assert pr.run(PROMPT, make_cases(2), max_calls=3)["passed"].isna().all()
    assert len(server.requests) == 3


def test_dry_run_estimates_uncached_requests(server):
    pr.run(PROMPT, make_cases(1))
    suite = make_cases(3, tier=["gate", "gate", "block"])
    estimate = pr.run(PROMPT, suite, dry_run=True)
    assert (estimate.samples, estimate.cached_samples, estimate.calls, estimate.output_tokens) == (15, 5, 6, 100)
    assert len(server.requests) == 1
    pr.run(PROMPT, suite)
    assert len(server.requests) == 1 + 6


@pytest.mark.parametrize(
    ("name", "value"), [("concurrency", 0), ("concurrency", 1.5), ("timeout", 0), ("timeout", "9"), ("max_calls", -1)]
)
def test_invalid_sampling_option_raises_input_error(server, name, value):
    with pytest.raises(pr.InputError, match=name):
        pr.run(PROMPT, make_cases(1), **{name: value})


@pytest.mark.parametrize(("function_name", "targets"), [("run", [PROMPT]), ("gate", [PROMPT, PROMPT])])
def test_unknown_keyword_error_names_the_public_function(server, function_name, targets):
    with pytest.raises(pr.InputError, match=rf"\b{function_name}\b") as raised:
        getattr(pr, function_name)(*targets, make_cases(1), concurency=2)
    assert "concurency" in str(raised.value)
    assert not server.requests


def test_one_request_shows_that_n_is_rejected(server):
    server.n = "reject"
    assert pr.run(PROMPT, make_cases(48), concurrency=32)["passed"].all()
    assert (len(server.requests), sum("n" in body for body in server.requests)) == (241, 1)


@pytest.mark.parametrize("max_cost", [0, 0.0105])
def test_max_cost_is_not_exceeded(server, max_cost):
    suite = pr.Suite(make_cases(20), prices={"m": {"input": 10, "output": 0}})  # $0.001 per request
    frame = pr.run(PROMPT, suite, k=1, max_cost=max_cost)
    assert len(server.requests) == frame["passed"].count() == int(max_cost * 1000)
    assert frame["cost_usd"].sum() == pytest.approx(len(server.requests) / 1000)


def test_max_cost_without_a_price_is_rejected_before_any_request(server):
    with pytest.raises(pr.InputError, match="max_cost needs a price for m"):
        pr.run(PROMPT, make_cases(2), max_cost=1)
    assert not server.requests


@pytest.mark.parametrize(("n", "request_count"), [("honour", 1), ("reject", 5)])
def test_list_price_is_charged_per_request(server, n, request_count):
    server.n = n
    frame = pr.run(PROMPT.replace(model="gpt-6-luna"), make_cases(1))
    assert frame["cost_usd"].sum() == pytest.approx((request_count * 100 * 0.1 + 50 * 0.5) / 1e6)


def test_function_reply_is_priced_by_its_model():
    reply = pr.Reply("ok", input_tokens=1000, output_tokens=10, cached_input_tokens=900, model="gpt-6-luna")
    frame = pr.run(lambda input: reply, make_cases(1), k=1)
    assert frame["cost_usd"][0] == pytest.approx((100 * 0.1 + 900 * 0.01 + 10 * 0.5) / 1e6)
    assert frame["cached_input_tokens"][0] == 900


def test_max_cost_holds_with_a_costlier_judge(server):
    server.generate = lambda body: '{"reason": "Fine.", "pass": true}'
    prices = {"m": {"input": 0.1, "output": 0}, "j": {"input": 100, "output": 0}}  # $0.01 per judge request
    suite = pr.Suite(
        [{"input": str(i)} for i in range(20)], checks=[pr.checks.judge("Polite?", model="j")], prices=prices
    )
    pr.run(PROMPT, suite, k=1, max_cost=0.035)
    assert sum(body["model"] == "j" for body in server.requests) == 3


def test_max_cost_is_not_reached_by_a_filtered_input(server):
    filtered = make_http_error(400, "Filtered.", code="content_filter")
    server.generate = lambda body: filtered if body["messages"][-1]["content"] == "c00" else "ok"
    frame = pr.run(PROMPT.replace(model="gpt-6-luna"), make_cases(20), k=1, max_cost=100)
    assert frame["passed"].tolist() == [False] + [True] * 19


def test_max_cost_rejects_a_function_with_an_unpriced_model():
    with pytest.raises(pr.InputError, match="house-7b has no price"):
        pr.run(lambda input: pr.Reply("ok", input_tokens=9, model="house-7b"), make_cases(3), max_cost=1)


def test_key_variable_is_dropped_with_a_switch_of_vendor():
    prompt = PROMPT.replace(api_key_env="TEAM_KEY")
    assert "api_key_env" not in prompt.replace(model="anthropic:claude-haiku-5-5").settings
    assert prompt.replace(model="openai-responses:gpt-6-luna").settings["api_key_env"] == "TEAM_KEY"


def test_misspelled_price_key_is_rejected(server):
    suite = pr.Suite(make_cases(1), prices={"GPT-6.luna": {"input": 1, "output": 1}})
    with pytest.raises(pr.SuiteError, match="does not match the model 'gpt-6-luna'"):
        pr.run(PROMPT.replace(model="gpt-6-luna"), suite)
    assert not server.requests


def test_suite_prices_cover_cache_reads_and_writes():
    reply = pr.Reply(
        "ok", input_tokens=1000, output_tokens=0, cached_input_tokens=600, cache_write_tokens=300, model="m"
    )
    suite = pr.Suite(make_cases(1), prices={"m": {"input": 1, "output": 1, "cached_input": 0.1, "cache_write": 1.25}})
    assert pr.run(lambda input: reply, suite, k=1)["cost_usd"][0] == pytest.approx((100 + 60 + 375) / 1e6)
