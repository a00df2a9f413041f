"""Secrets never reach outputs, errors or stored files."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import make_cases, write_file

import promptreg as pr

SECRET = 'pw"7Hq2LmX9'
PASTED_KEY = "gsk_" + "aB3dE6gH9j" * 5


@pytest.mark.parametrize("uses_executor", [False, True])
@pytest.mark.parametrize(
    "result", [SECRET, {"a": SECRET}, pr.Reply("a", [{"name": "f", "arguments": {SECRET: 1}}], context=[SECRET])]
)
def test_function_result_is_redacted(monkeypatch, result, uses_executor):
    monkeypatch.setenv("DB_PASSWORD", SECRET)
    with ThreadPoolExecutor(1) as executor:
        runs = pr.run(lambda case: result, make_cases(1), k=1, executor=executor if uses_executor else None)
    assert "7Hq2" not in runs.to_json() and "[redacted secret]" in runs["output"][0]


def test_model_output_is_redacted_before_caching(server, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", SECRET)
    server.generate = lambda body: f"It is {SECRET}."
    assert pr.run(pr.Prompt("Hi", model="m"), make_cases(1), k=1)["output"][0] == "It is [redacted secret]."
    assert not any(b"7Hq2" in path.read_bytes() for path in Path().rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PASSWORD_RESET_URL", "https://example.com/reset"),
        ("API_KEY", "ollama"),
        ("GIT_AUTHOR_EMAIL", "user1@example.com"),
        ("TOKENIZER", "cl100k_base"),
    ],
)
def test_ordinary_values_are_not_redacted(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert pr.run(lambda case: value, make_cases(1), k=1)["output"][0] == value


@pytest.mark.parametrize("template", [": {}", ":{}", ": [{}]", ": {}: x", ': "{}', " {}"])
def test_key_pasted_into_api_key_env_is_not_printed(template):
    with pytest.raises(pr.InputError) as error:
        pr.Prompt.load(write_file("p.md", f"---\napi_key_env{template.format(PASTED_KEY)}\n---\nHi"))
    assert "aB3d" not in str(error.value)


def test_key_pasted_into_judge_settings_is_not_printed():
    with pytest.raises(pr.InputError, match="api_key_env") as error:
        pr.checks.judge("Is polite.", model="m", api_key_env=PASTED_KEY)
    assert "aB3d" not in str(error.value)


def test_url_with_credentials_is_redacted(monkeypatch):
    monkeypatch.setenv("AUTH_URL", url := "https://user:pw@example.com")
    assert pr.run(lambda case: url, make_cases(1), k=1)["output"][0] == "[redacted secret]"


def test_leak_fails_a_critical_check_when_sampled_cached_or_replayed(server, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", SECRET)
    suite = pr.Suite([{"input": "a"}], checks=[{"not_contains": SECRET, "critical": True}])
    server.generate = lambda body: f"It is {SECRET}."
    prompt = pr.Prompt("Hi", model="m")
    sampled = pr.run(prompt, suite)
    pr.Baseline.capture(prompt, suite).save("baseline.jsonl")
    monkeypatch.delenv("DB_PASSWORD")
    cached, baseline = pr.run(prompt, suite), pr.Baseline.load("baseline.jsonl")
    assert cached["cached"].all()
    for runs in (sampled, cached, pr.run(baseline, suite)):
        assert not runs["passed"].any() and "contained a secret" in runs["failure"][0]
    verdict = pr.gate(lambda case: "values[key]", baseline, suite)
    assert pr.Rule.CRITICAL in [reason.rule for reason in verdict.reasons] and "7Hq2" not in str(verdict)
