import pytest
from helpers import API_KEY, HttpResponse, Server, make_cases, make_http_error

import promptreg as pr

PROMPT = pr.Prompt("Sort it.", model="m")
OK_CHOICE = {"message": {"content": "ok"}}


def run_one_trial(server, response):
    server.generate = lambda body: response
    return pr.run(PROMPT, make_cases(1), k=1, max_calls=2).iloc[0]


def test_request_contains_only_configured_parameters(server):
    pr.run(PROMPT, make_cases(1), k=1)
    messages = [{"role": "system", "content": "Sort it."}, {"role": "user", "content": "c00"}]
    assert server.requests == [{"model": "m", "messages": messages}]
    assert server.headers[0]["authorization"] == f"Bearer {API_KEY}"


@pytest.mark.parametrize(
    ("response", "finish_reason"),
    [
        ({"message": {"content": None}, "finish_reason": "length"}, "length"),
        ({"message": {"content": "o"}, "finish_reason": "length"}, "length"),
        ({"message": {"content": None, "refusal": "I can't."}}, "refusal"),
        ({"finish_reason": "content_filter"}, "content_filter"),
        (make_http_error(400, code="content_filter"), "content_filter"),
        ("", "stop"),
        ("cut \ud83d", "stop"),
    ],
)
def test_truncated_refused_or_filtered_reply_is_scored_and_cached(server, response, finish_reason):
    for row in (run_one_trial(server, response), run_one_trial(server, response)):
        assert not row["passed"]
        assert row["finish_reason"] == finish_reason and row["failure"]
    assert len(server.requests) == 1


def test_content_filter_error_fails_every_trial(server):
    server.generate = lambda body: make_http_error(400, code="content_filter")
    assert list(pr.run(PROMPT, make_cases(1))["passed"]) == [False] * 5


@pytest.mark.parametrize(
    "body",
    [
        b"<html>Sign in</html>",
        b'{"choices": [{"mess',
        b"",
        [],
        {"choices": None},
        {"choices": []},
        {"choices": [{"message": None}]},
        {"choices": [{**OK_CHOICE, "finish_reason": "error"}]},
    ],
)
def test_malformed_200_response_is_retried_and_not_scored(server, body):
    responses = iter([HttpResponse(200, body), "ok"])
    server.generate = lambda _: next(responses)
    assert list(pr.run(PROMPT, make_cases(1), k=1)["passed"]) == [True]
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    "body",
    [
        {"choices": [OK_CHOICE], "usage": None},
        {"choices": [OK_CHOICE], "usage": {"prompt_tokens": None}},
        {"choices": [{"message": {"content": [{"type": "text", "text": "ok"}]}}]},
    ],
)
def test_response_without_usage_is_scored_with_missing_token_counts(server, body):
    row = run_one_trial(server, HttpResponse(200, body))
    assert row["passed"]
    assert row[["input_tokens", "output_tokens"]].isna().all()


def test_token_counts_sum_to_usage_when_not_divisible_by_n(server):
    server.generate = lambda body: HttpResponse(200, {"choices": [OK_CHOICE] * 5, "usage": {"completion_tokens": 13}})
    assert pr.run(PROMPT, make_cases(1))["output_tokens"].sum() == 13


def test_output_includes_tool_call_with_invalid_json_arguments(server):
    tool_call = {"function": {"name": "refund", "arguments": '{"sum": '}}
    assert run_one_trial(server, {"message": {"tool_calls": [tool_call]}})["output"] == '[tool call] refund({"sum": )'


@pytest.mark.parametrize(
    ("response", "expected_text"),
    [
        (make_http_error(403), "OPENAI_API_KEY"),
        (make_http_error(400, "API key not valid"), "OPENAI_API_KEY"),
        (make_http_error(402), "402"),
        (make_http_error(429, type="insufficient_quota"), "credit|quota"),
        (make_http_error(429, code="project_spend_limit_exceeded"), "credit|quota"),
        (make_http_error(404), r"\bm\b"),
        (make_http_error(400, param="temperature"), "temperature"),
    ],
)
def test_configuration_error_raises_provider_error_after_one_request(server, response, expected_text):
    server.generate = lambda body: response
    with pytest.raises(pr.ProviderError, match=expected_text):
        pr.run(PROMPT.replace(temperature=1), make_cases(9), concurrency=1)
    assert len(server.requests) == 1


@pytest.mark.parametrize("key", ["", "sk-…"])
def test_missing_or_non_ascii_api_key_raises_before_any_request(server, monkeypatch, key):
    monkeypatch.setenv("MY_KEY", key)
    with pytest.raises(pr.ProviderError, match="MY_KEY"):
        pr.gate(PROMPT, PROMPT.replace(api_key_env="MY_KEY"), make_cases(1))
    assert not server.requests


@pytest.mark.parametrize("header", ["Authorization", "authorization"])
@pytest.mark.parametrize(("key_name", "expected_authorization"), [(None, None), ("MY_KEY", "Bearer mine")])
def test_prompt_base_url_receives_only_the_prompt_api_key(
    server, monkeypatch, request, header, key_name, expected_authorization
):
    prompt_server = Server()
    request.addfinalizer(prompt_server.stop)
    monkeypatch.setenv("MY_KEY", "mine")
    monkeypatch.setenv("OPENAI_ORG_ID", "ambient-org")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "ambient-project")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Team: ambient-team\n{header}: Bearer ambient-key")
    pr.run(PROMPT.replace(base_url=prompt_server.url, api_key_env=key_name), make_cases(1), k=1)
    assert not server.requests
    assert prompt_server.headers[0].get("authorization") == expected_authorization
    assert "ambient" not in str(prompt_server.headers)


def test_redirect_is_not_followed(server):
    with pytest.raises(pr.ProviderError, match="HTTP 307"):
        run_one_trial(server, HttpResponse(307, headers={"Location": f"{server.url}/elsewhere"}))
    assert len(server.requests) == 1


@pytest.mark.parametrize("choice", [{"message": {"content": "o"}, "finish_reason": "abort"}, {"message": {}}])
def test_aborted_or_empty_choice_is_retried_and_not_scored(server, choice):
    server.generate = lambda body: "ok" if server.requests[1:] else choice
    assert pr.run(pr.Prompt("Hi.", model="m"), make_cases(1), k=1)["passed"].tolist() == [True]


def test_quota_error_with_status_200_raises_provider_error(server):
    server.generate = lambda body: make_http_error(200, code="insufficient_quota")
    with pytest.raises(pr.ProviderError, match=r"credit|quota"):
        pr.run(pr.Prompt("Hi.", model="m"), make_cases(1))


@pytest.mark.parametrize(
    "response",
    [HttpResponse(0, b"\x00\xffnot HTTP\r\n\r\n"), HttpResponse(200, b"", {"X-Padding": "x" * 9000})],
    ids=["non_http_bytes", "oversized_header"],
)
def test_invalid_http_response_is_a_trial_error(server, response):
    server.generate = lambda body: response
    frame = pr.run(PROMPT, make_cases(1), k=1, max_calls=2)
    assert frame["passed"].isna().all() and frame["error"].notna().all()
    assert server.requests


def test_lone_surrogate_in_served_model_is_scored_cached_and_saved(server):
    server.served = "m-\ud83d"
    first, second = (run_one_trial(server, "ok") for _ in range(2))
    assert (first["passed"], second["passed"], second["cached"]) == (True, True, True)
    assert first["served_model"] == second["served_model"]
    assert first["served_model"].encode().startswith(b"m-")
    assert pr.Verdict.load(pr.gate(PROMPT, PROMPT, make_cases(1)).save("verdict.json")).decision == "PASS"


def test_content_part_with_null_text_is_ignored(server):
    content = [{"type": "text", "text": None}, {"type": "text", "text": "ok"}]
    row = run_one_trial(server, {"message": {"content": content}, "finish_reason": "stop"})
    assert (row["passed"], row["output"]) == (True, "ok")
