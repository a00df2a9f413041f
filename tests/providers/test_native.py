"""The native APIs, through the real SDKs and a loopback server."""

import asyncio
import json
import os
import sys
from unittest.mock import ANY

import pytest
from helpers import API_KEY, HttpResponse, Server, make_cases, make_http_error

import promptreg as pr
from promptreg.errors import ProviderError
from promptreg.providers.base import RequestError, SharedPrefix, StreamSlice, UnsupportedParameterError
from promptreg.providers.native import NativeProvider

MODELS = RESPONSES, ANTHROPIC, GOOGLE = (
    "openai-responses:gpt-6-luna",
    "anthropic:claude-opus-5-6",
    "google:gemini-3.8-flash",
)
SCHEMA = {"type": "object", "properties": {"id": {"type": "string", "minLength": 2}}, "additionalProperties": False}
TOOLS = [{"type": "function", "function": {"name": "find_order", "parameters": SCHEMA}}]
JSON_SCHEMA = {"type": "json_schema", "json_schema": {"name": "order", "schema": SCHEMA}}
SIGNATURE = "c2lnbmF0dXJl"
for_each_model = pytest.mark.parametrize("model", MODELS)


def build_response(body, text="ok", outcome="stop"):
    """Return a response in the format of the API that `body` is for. `outcome` may be tool, length or refusal."""
    arguments = {"id": "A1"}
    if "contents" in body:
        call = {"functionCall": {"name": "find_order", "args": arguments}, "thoughtSignature": SIGNATURE}
        candidate = {
            "content": {"role": "model", "parts": [call if outcome == "tool" else {"text": text}]},
            "finishReason": "MAX_TOKENS" if outcome == "length" else "STOP",
        }
        usage = {"promptTokenCount": 100, "cachedContentTokenCount": 60}
        usage |= {"candidatesTokenCount": 4, "thoughtsTokenCount": 6, "totalTokenCount": 110}
        candidates = [{"finishReason": "PROHIBITED_CONTENT"} if outcome == "refusal" else candidate]
        return HttpResponse(200, {"candidates": candidates, "usageMetadata": usage, "modelVersion": "served"})
    if "messages" in body:
        call = [
            {"type": "thinking", "thinking": "hm", "signature": SIGNATURE},
            {"type": "tool_use", "id": "call_1", "name": "find_order", "input": arguments},
        ]
        usage = {"input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}
        fields = {
            "type": "message",
            "role": "assistant",
            "content": {"tool": call, "refusal": []}.get(outcome, [{"type": "text", "text": text}]),
            "stop_reason": {"stop": "end_turn", "tool": "tool_use", "length": "max_tokens"}.get(outcome, outcome),
            "usage": usage | {"output_tokens": 10, "service_tier": "standard"},
        }
        return HttpResponse(200, {"id": "msg_1", "model": "served", **fields})
    call = [
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SIGNATURE},
        {"type": "function_call", "call_id": "call_1", "name": "find_order", "arguments": json.dumps(arguments)},
    ]
    part = {"type": "refusal", "refusal": text} if outcome == "refusal" else {"type": "output_text", "text": text}
    message = {"type": "message", "id": "msg_1", "role": "assistant", "content": [part | {"annotations": []}]}
    usage = {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}}
    fields = {
        "output": call if outcome == "tool" else [message],
        "status": "incomplete" if outcome == "length" else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if outcome == "length" else None,
        "usage": usage | {"output_tokens": 10, "output_tokens_details": {"reasoning_tokens": 6}},
        "service_tier": "flex",
    }
    return HttpResponse(200, {"id": "resp_1", "object": "response", "created_at": 1, "model": "served", **fields})


@pytest.fixture(autouse=True)
def server(monkeypatch):
    mock_server = Server()
    mock_server.build_response = build_response
    for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "GOOGLE_", "GEMINI_"))]:
        monkeypatch.delenv(name)
    for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
        monkeypatch.setenv(name, mock_server.url)
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.setenv(name, API_KEY)
    yield mock_server
    mock_server.stop()


def send_request(model, prefix=None, base_url=None, key_variable=None, **fields):
    messages = [{"role": "system", "content": "Rules. Today"}, {"role": "user", "content": "Shared. Case"}]
    provider = NativeProvider(model.partition(":")[0], base_url, key_variable)

    async def complete_request():
        provider.open()
        try:
            request = {"model": model, "messages": messages, **fields}
            return await provider.complete(request, StreamSlice("screen", 0, 1, prefix))
        finally:
            await provider.close()

    return asyncio.run(complete_request())


@for_each_model
def test_gate_blocks_a_regression(server, model):
    server.build_response = lambda body: build_response(body, "bad" if "Broken" in json.dumps(body) else "ok")
    verdict = pr.gate(pr.Prompt("Answer.", model=model), pr.Prompt("Broken.", model=model), make_cases(2), 3)
    assert verdict.exit_code == 1
    assert not any("n" in body for body in server.requests)


@for_each_model
def test_tool_loop_replays_the_signature_and_is_cached(server, model):
    server.build_response = lambda body: build_response(body, outcome="stop" if "shipped" in str(body) else "tool")
    case = {"id": "a", "input": "Where?", "expected": "ok", "fixtures": [{"name": "find_order", "result": "shipped"}]}
    for _ in range(2):
        assert pr.run(pr.Prompt("Answer.", model=model, tools=TOOLS), [case], 1).passed.all()
    assert len(server.requests) == 2
    assert SIGNATURE in json.dumps(server.requests[1])
    assert "minLength" in json.dumps(server.requests[0])


@for_each_model
def test_judge(server, model):
    answer = json.dumps({"reason": "fine", "pass": True})
    server.build_response = lambda body: build_response(body, answer if "Polite" in str(body) else "hello")
    suite = pr.Suite(make_cases(1).drop(columns="expected"), checks=[pr.checks.judge("Polite", model=model)])
    assert pr.run(pr.Prompt("Answer.", model=model), suite, 1).passed.tolist() == [True]


@for_each_model
def test_usage_includes_cached_and_reasoning_tokens(server, model):
    completion = send_request(model)
    reply = completion.replies[0]
    assert (reply.text, reply.finish_reason, completion.served_model) == ("ok", "stop", "served")
    assert (reply.input_tokens, reply.cached_input_tokens, reply.output_tokens) == (100, 60, 10)
    assert reply.cache_write_tokens == (0 if model == GOOGLE else 30)
    assert completion.service_tier == {RESPONSES: "flex", ANTHROPIC: "standard"}.get(model)
    assert API_KEY in str(server.headers)


@for_each_model
@pytest.mark.parametrize("outcome", ["length", "refusal"])
def test_incomplete_output_is_a_reply(server, model, outcome):
    server.build_response = lambda body: build_response(body, outcome=outcome)
    expected = "content_filter" if (model, outcome) == (GOOGLE, "refusal") else outcome
    assert send_request(model).replies[0].finish_reason == expected


@for_each_model
def test_turns_and_images(server, model):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,aW1hZ2Uh", "detail": "low"}}
    turns = [("user", "first"), ("assistant", "second"), ("user", [{"type": "text", "text": "third"}, image])]
    send_request(model, messages=[{"role": role, "content": content} for role, content in turns])
    assert all(text in str(server.requests) for text in ("first", "second", "third", "aW1hZ2Uh"))


@pytest.mark.parametrize("model", [RESPONSES, ANTHROPIC])
@pytest.mark.parametrize(
    ("index", "length", "expected"),
    [(0, 6, "Rules."), (0, 12, "Rules. Today"), (1, 0, "Rules. Today"), (1, 7, "Shared.")],
)
def test_breakpoint_ends_the_shared_prefix(server, model, index, length, expected):
    send_request(model, SharedPrefix(index, length, "key"))
    body = server.requests[0]
    contents = [body.get("system", []), *(item["content"] for item in body.get("input") or body["messages"])]
    blocks = [block for content in contents for block in ([{"text": content}] if isinstance(content, str) else content)]
    assert "".join(block["text"] for block in blocks) == "Rules. TodayShared. Case"
    assert [block["text"] for block in blocks if "cache" in str(block)] == [expected]
    assert body.get("prompt_cache_key") == ("key" if model == RESPONSES else None)


@pytest.mark.parametrize("model", [RESPONSES, ANTHROPIC])
def test_run_caches_few_shot_examples(server, model):
    prompt = pr.Prompt(f"system:\n{'Rule. ' * 1000}\nuser:\nQuestion\nassistant:\nExample", model=model)
    assert pr.run(prompt, make_cases(3), 1).passed.all()
    for body in server.requests:
        *examples, _ = body.get("input") or body["messages"]
        assert examples[-1]["content"] in ("Example", [{"type": "text", "text": "Example", "cache_control": ANY}])
        assert "cache" in str(examples[-2 if model == RESPONSES else -1])


def test_nothing_is_stored_or_cached_without_a_prefix(server):
    for model in MODELS:
        send_request(model)
    assert server.requests[0].pop("prompt_cache_options") == {"mode": "explicit"}
    assert server.requests[0]["store"] is False
    assert "cache" not in str(server.requests)


@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        *((model, {"response_format": JSON_SCHEMA, "max_completion_tokens": 500}) for model in MODELS),
        *((model, {"reasoning_effort": "low", "service_tier": "default"}) for model in MODELS),
        *((model, {"tools": TOOLS, "tool_choice": "none", "store": False}) for model in MODELS),
        (RESPONSES, {"temperature": 0.5, "reasoning_effort": "none", "verbosity": "low", "metadata": {"a": "b"}}),
        (RESPONSES, {"response_format": {"type": "json_object"}, "prompt_cache_key": "mine"}),
        (RESPONSES, {"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "find_order"}}}),
        (GOOGLE, {"response_format": {"type": "json_object"}, "stop": "END"}),
        (ANTHROPIC, {"tools": TOOLS, "parallel_tool_calls": False, "stop": "END"}),
        ("anthropic:claude-haiku-4-5", {"temperature": 0}),
        ("anthropic:claude-haiku-4-5", {"reasoning_effort": "high"}),
        ("google:gemini-2.5-flash", {"temperature": 0, "top_p": 0.5, "reasoning_effort": "low"}),
    ],
)
def test_supported_parameters_are_sent(model, parameters):
    assert send_request(model, **parameters).replies[0].text == "ok"


@pytest.mark.parametrize(
    ("model", "name", "value"),
    [
        ("openai-responses:gpt-6.3-astra", "temperature", 0.5),
        (RESPONSES, "seed", 1),
        (RESPONSES, "stop", "END"),
        (RESPONSES, "tools", [{"type": "custom"}]),
        (ANTHROPIC, "temperature", 0),
        (ANTHROPIC, "response_format", {"type": "json_object"}),
        (ANTHROPIC, "service_tier", "flex"),
        (ANTHROPIC, "max_tokens", 10**7),
        ("anthropic:claude-3-haiku-20240307", "response_format", JSON_SCHEMA),
        (GOOGLE, "temperature", 0),
        (GOOGLE, "reasoning_effort", "max"),
        (GOOGLE, "reasoning_effort", "none"),
        (GOOGLE, "unknown", 1),
    ],
)
def test_dropped_parameter_is_an_error_before_any_request(server, model, name, value):
    with pytest.raises(UnsupportedParameterError) as error:
        send_request(model, **{name: value})
    assert (error.value.parameter, server.requests) == (name, [])


def test_seed_varies_by_trial(server):
    pr.run(pr.Prompt("Answer.", model=GOOGLE, seed=7), make_cases(1), 3)
    assert {body["generationConfig"]["seed"] for body in server.requests} == {7, 8, 9}


@for_each_model
@pytest.mark.parametrize(
    ("response", "kind"),
    [
        (make_http_error(429, headers={"retry-after": "3"}), "rate_limit"),
        (make_http_error(529), "server"),
        (make_http_error(400), "rejected"),
        (HttpResponse(200, b"<html>"), "server"),
        (HttpResponse(200, {}), "server"),
        (HttpResponse(0), "connection"),
    ],
)
def test_errors_are_classified_and_not_retried(server, model, response, kind):
    server.build_response = lambda body: response
    with pytest.raises(RequestError) as error:
        send_request(model)
    assert (error.value.kind.name.lower(), len(server.requests)) == (kind, 1)
    assert error.value.retry_after_s == (3 if kind == "rate_limit" else None)


@for_each_model
def test_key_is_redacted(server, model):
    server.build_response = lambda body: build_response(body, API_KEY)
    assert API_KEY not in send_request(model).replies[0].text
    server.build_response = lambda body: make_http_error(401, f"invalid {API_KEY}")
    with pytest.raises(ProviderError, match="rejected the key") as error:
        send_request(model)
    assert API_KEY not in str(error.value)


@for_each_model
def test_explicit_base_url_receives_only_its_own_key(server, model, monkeypatch):
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, f"X-Gateway: {API_KEY}")
    monkeypatch.setenv("OTHER_KEY", "other-key")
    send_request(model, base_url=server.url)
    send_request(model, base_url=server.url, key_variable="OTHER_KEY")
    assert API_KEY not in str(server.headers)
    assert ["other-key" in str(headers) for headers in server.headers] == [False, True]


def test_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_ai.models.anthropic", None)
    with pytest.raises(ProviderError, match=r"pip install '\.\[anthropic\]'"):
        pr.run(pr.Prompt("Answer.", model=ANTHROPIC), make_cases(1), 1)
