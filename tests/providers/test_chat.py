"""The chat provider, against a loopback server."""

import asyncio
import ssl
import subprocess

import pytest
from helpers import HttpResponse, Server, make_cases, make_http_error

import promptreg as pr
from promptreg.errors import ProviderError
from promptreg.providers import chat_servers
from promptreg.providers.base import RequestError, SharedPrefix, StreamSlice, UnsupportedParameterError
from promptreg.providers.chat import ChatProvider

MESSAGES = [{"role": "system", "content": "Sort it. Today"}, {"role": "user", "content": "c00"}]
TOOLS = [{"type": "function", "function": {"name": "find"}}]
OK_CHOICE = {"message": {"content": "ok"}, "finish_reason": "stop"}
PREFIX = SharedPrefix(0, 8, "prefix-key")
EXPLICIT = {"mode": "explicit"}


def send_requests(model="m", prefix=None, size=1, request_count=1, **parameters):
    """Return the last completion."""

    async def send_all():
        provider = ChatProvider(None, None)
        request = {"model": model, "messages": MESSAGES, **parameters}
        provider.validate_request(request)
        provider.open()
        try:
            return [await provider.complete(request, StreamSlice("s", 0, size, prefix)) for _ in range(request_count)]
        finally:
            await provider.close()

    return asyncio.run(send_all())[-1]


def set_response(server, response):
    server.generate = lambda body: response


@pytest.fixture
def set_server_name(server, monkeypatch):
    """Identify the loopback address as a known server."""
    return lambda name: monkeypatch.setitem(chat_servers._SERVER_BY_DOMAIN, "0.1", name)


@pytest.mark.parametrize(
    ("response", "finish_reason"),
    [
        (make_http_error(400, code="tool_use_failed", failed_generation="ok insufficient_quota"), "tool_use_failed"),
        (make_http_error(400, code="json_validate_failed"), "json_validate_failed"),
        (make_http_error(500, "error parsing tool call: raw='{'"), "tool_use_failed"),
        ({"finish_reason": "content_filter: PROHIBITED_CONTENT"}, "content_filter"),
        ({"finish_reason": "function_call_filter: MALFORMED_FUNCTION_CALL"}, "function_call_filter"),
        (make_http_error(403, code=403, metadata={"reasons": ["violence"], "flagged_input": "c00"}), "content_filter"),
        (make_http_error(200, code=403, metadata={"flagged_input": "c00"}), "content_filter"),
        (make_http_error(400, "Invalid prompt: your prompt was flagged", code="invalid_prompt"), "content_filter"),
        ({"finish_reason": "error", "error": {"code": "tool_use_failed"}}, "tool_use_failed"),
    ],
)
def test_rejected_output_or_content_is_a_failed_trial(server, response, finish_reason):
    set_response(server, response)
    frame = pr.run(pr.Prompt("Sort it.", model="gpt-6-luna"), make_cases(1), k=1)
    assert (list(frame.passed), list(frame.finish_reason), len(server.requests)) == ([False], [finish_reason], 1)


def test_usage_includes_reasoning_and_counts_the_prompt_once(server):
    details = {"cached_tokens": 12, "cache_write_tokens": 5}
    usage = {"prompt_tokens": 20, "completion_tokens": 4, "total_tokens": 924, "prompt_tokens_details": details}
    set_response(server, HttpResponse(200, {"choices": [OK_CHOICE] * 2, "usage": usage, "service_tier": "flex"}))
    completion = send_requests(size=2)
    counts = [
        (r.input_tokens, r.cached_input_tokens, r.cache_write_tokens, r.output_tokens) for r in completion.replies
    ]
    assert counts == [(20, 12, 5, 452), (0, 0, 0, 452)]
    assert (completion.service_tier, completion.replies[0].cost_usd) == ("flex", None)


def test_reasoning_is_sent_back_in_a_tool_step(server):
    call = {"message": {"reasoning_content": "Search.", "tool_calls": [{"id": "1", "function": {"name": "find"}}]}}
    server.generate = lambda body: "ok" if body["messages"][-1]["role"] == "tool" else call
    cases = make_cases(1, fixtures=[{"find": "found"}])
    assert pr.run(pr.Prompt("Sort it.", model="m", tools=TOOLS), cases, k=1).passed.all()
    assert server.requests[1]["messages"][-2]["reasoning_content"] == "Search."


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (HttpResponse(429, [{"error": {"message": "Quota", "details": [{"retryDelay": "3.5s"}]}}]), (3.5, True)),
        (make_http_error(503, headers={"x-should-retry": "false"}), (None, False)),
    ],
)
def test_retry_instructions_are_parsed(server, response, expected):
    set_response(server, response)
    with pytest.raises(RequestError) as raised:
        send_requests()
    assert (raised.value.retry_after_s, raised.value.allows_retry) == expected


@pytest.mark.parametrize(
    ("status", "message", "expected"),
    [
        (400, "You have reached your specified API usage limits.", "no credit or quota"),
        (400, "Function tools with reasoning_effort are not supported for m.", "openai-responses:m"),
        (404, "No endpoints found that can handle the requested parameters.", "require_parameters"),
    ],
)
def test_configuration_error_names_the_fix(server, status, message, expected):
    set_response(server, make_http_error(status, message))
    with pytest.raises(ProviderError, match=expected):
        send_requests(tools=TOOLS)


@pytest.mark.parametrize(
    ("name", "model", "parameters", "fix"),
    [
        ("Anthropic", "m", {"response_format": {"type": "json_object"}}, "anthropic:m"),
        ("Anthropic", "m", {"tools": [{"function": {"name": "find", "strict": True}}]}, "anthropic:m"),
        ("Anthropic", "m", {"seed": 0}, "Remove it"),
        ("Ollama", "m", {"max_completion_tokens": 5}, "Use `max_tokens`"),
        ("Ollama", "m", {"tool_choice": "required"}, "Remove it"),
        ("", "gemini-3.8-flash", {"temperature": 0}, "Remove it"),
    ],
)
def test_ignored_parameter_is_rejected_before_any_request(server, set_server_name, name, model, parameters, fix):
    set_server_name(name)
    with pytest.raises(UnsupportedParameterError, match=fix) as raised:
        send_requests(model, **parameters)
    assert ([raised.value.parameter], server.requests) == (list(parameters), [])


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://api.anthropic.com/v1", "Anthropic"),
        ("https://openrouter.ai/api/v1", "OpenRouter"),
        ("http://localhost:11434/v1", "Ollama"),
        ("http://localhost:8080/v1", ""),
    ],
)
def test_server_is_identified_by_parsing_its_url(url, name):
    assert chat_servers.identify_server(url) == name


def test_openrouter_requires_parameters_unless_the_user_disables_it(server, set_server_name):
    set_server_name("OpenRouter")
    send_requests(provider={"sort": "price"})
    send_requests(provider={"require_parameters": False})
    expected = [{"require_parameters": True, "sort": "price"}, {"require_parameters": False}]
    assert [body["provider"] for body in server.requests] == expected


def test_ollama_is_identified_by_its_response_and_truncation_is_an_error(server):
    body = {"choices": [OK_CHOICE], "usage": {"prompt_tokens": 2050}, "system_fingerprint": "fp_ollama"}
    set_response(server, HttpResponse(200, body))
    assert send_requests(messages=[{"role": "user", "content": "word " * 2000}], tool_choice="auto").replies
    with pytest.raises(RequestError, match="OLLAMA_CONTEXT_LENGTH"):
        send_requests(messages=[{"role": "user", "content": "word " * 5000}])
    with pytest.raises(UnsupportedParameterError, match="max_completion_tokens"):
        send_requests(max_completion_tokens=5)


@pytest.mark.parametrize("model", ["gpt-5.6-luna", "openai/gpt-6.3-astra"])
def test_breakpoint_ends_the_shared_prefix(server, model):
    send_requests(model, PREFIX)
    send_requests(model)
    parts = [
        {"type": "text", "text": "Sort it.", "prompt_cache_breakpoint": EXPLICIT},
        {"type": "text", "text": " Today"},
    ]
    without_prefix = {"model": model, "messages": MESSAGES, "prompt_cache_options": EXPLICIT}
    messages = [{"role": "system", "content": parts}, MESSAGES[1]]
    assert server.requests == [without_prefix | {"messages": messages, "prompt_cache_key": PREFIX.key}, without_prefix]


def test_breakpoint_precedes_an_assistant_message(server):
    messages = [MESSAGES[0], {"role": "assistant", "content": "Yes."}, MESSAGES[1]]
    send_requests("gpt-6-luna", SharedPrefix(1, 4, "key"), messages=messages)
    first, *remaining = server.requests[0]["messages"]
    assert first["content"][-1]["prompt_cache_breakpoint"] == EXPLICIT and remaining == messages[1:]


@pytest.mark.parametrize("model", ["gpt-5.5", "gpt-5", "gpt-35-turbo", "gpt-oss-120b", "llama3:8b"])
def test_other_models_receive_no_cache_fields(server, model):
    send_requests(model, PREFIX)
    assert server.requests == [{"model": model, "messages": MESSAGES}]


def test_user_cache_settings_take_precedence(server):
    settings = {"prompt_cache_options": {"mode": "implicit"}, "prompt_cache_key": "user-key"}
    send_requests("gpt-6-luna", PREFIX, **pr.Prompt("Sort it.", **settings).parameters)
    assert server.requests[0].items() >= settings.items()


@pytest.mark.parametrize("message", ["Unknown parameter: 'prompt_cache_options'", "content must be a string"])
def test_rejected_cache_fields_are_sent_once(server, message):
    server.generate = lambda body: make_http_error(400, message) if "prompt_cache_options" in body else "ok"
    assert send_requests("gpt-6-luna", PREFIX, request_count=2).replies[0].text == "ok"
    assert server.requests[1:] == [{"model": "gpt-6-luna", "messages": MESSAGES}] * 2


def test_rejected_n_is_not_resent_without_cache_fields(server):
    server.n = "reject"
    with pytest.raises(RequestError):
        send_requests("gpt-6-luna", PREFIX, size=5)
    assert len(server.requests) == 1


def test_proxy_variable_is_honoured(server, monkeypatch):
    for name in ("NO_PROXY", "no_proxy", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    proxy = Server()
    monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
    try:
        pr.run(pr.Prompt("Sort it.", model="m"), [{"input": "c00", "expected": "ok"}], k=1)
    finally:
        proxy.stop()
    assert (len(proxy.requests), len(server.requests)) == (1, 0)


@pytest.mark.parametrize("is_trusted", [True, False])
def test_https_requires_a_trusted_certificate(server, monkeypatch, is_trusted):
    options = "-x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    command = ["openssl", "req", *options.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    accept = server.get_request
    server.get_request = lambda: (context.wrap_socket(accept()[0], server_side=True), ("127.0.0.1", 0))
    monkeypatch.setenv("OPENAI_BASE_URL", server.url.replace("http:", "https:"))
    if is_trusted:
        monkeypatch.setenv("SSL_CERT_FILE", "cert.pem")
    frame = pr.run(pr.Prompt("Sort it.", model="m"), [{"input": "c00", "expected": "ok"}], k=1)
    assert len(server.requests) == is_trusted
    assert frame["passed"][0] if is_trusted else "certificate" in frame["error"][0]
