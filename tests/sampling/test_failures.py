"""Killed processes, full disks, shared and corrupt caches, and secret redaction."""

import json
import os
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from helpers import (
    API_KEY,
    HttpResponse,
    get_system_text,
    get_user_text,
    make_cases,
    make_http_error,
    run_cli,
    write_file,
)

import promptreg as pr

BASELINE, CANDIDATE = pr.Prompt("Old.", model="m"), pr.Prompt("New.", model="m")
RUN = ["run", "old.md", "--suite", "cases.csv", "-k", "1", "--out", "rows.jsonl"]
GATE = ["gate", "old.md", "new.md", "--suite", "cases.csv"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


@pytest.fixture(autouse=True)
def _create_project(_isolate_test):
    make_cases(8).to_csv("cases.csv", index=False)
    write_file("old.md", "---\nmodel: m\n---\nOld.")
    write_file("new.md", "---\nmodel: m\n---\nNew.")


def fail_candidate_c03(body):
    return "no" if (get_system_text(body), get_user_text(body)) == ("New.", "c03") else "ok"


@pytest.mark.parametrize(
    "failure", [make_http_error(500, headers={"Retry-After": 0}), HttpResponse(0), HttpResponse(200, b"<html>")]
)
def test_gate_blocks_regression_when_every_first_request_fails(server, failure):
    seen = set()

    def generate(body):
        is_first = str(body["messages"]) not in seen
        seen.add(str(body["messages"]))
        return failure if is_first else fail_candidate_c03(body)

    server.generate = generate
    assert pr.gate(BASELINE, CANDIDATE, make_cases(8)).decision == "BLOCK"


def test_concurrency_halves_on_rate_limit_and_recovers(server):
    # Each barrier releases only at the expected concurrency, so a lower concurrency raises BrokenBarrierError.
    first_barrier, last_barrier = threading.Barrier(4, timeout=20), threading.Barrier(4, timeout=20)
    second_barrier, request_counts = threading.Barrier(2, timeout=20), []

    def generate(body):
        index = next(n for n, seen in enumerate(server.requests) if seen is body)
        if index < 4:
            first_barrier.wait()
            return make_http_error(429, headers={"Retry-After": 0})
        if index < 6:
            request_counts.append(len(server.requests))
            second_barrier.wait()
        elif index >= 40:
            last_barrier.wait()
        return "ok"

    server.generate = generate
    assert pr.run(BASELINE, make_cases(40), k=1, concurrency=4)["passed"].tolist() == [True] * 40
    assert max(request_counts) == 6


@posix_only
def test_killed_run_preserves_output_file_and_completed_samples(server):
    reached = threading.Event()
    server.generate = lambda body: (
        "ok" if get_user_text(body) < "c05" else (reached.set(), server.released.wait(), "ok")[-1]
    )
    output_path = write_file("rows.jsonl", "original content")
    with subprocess.Popen([sys.executable, "-m", "promptreg", *RUN, "--concurrency", "1"]) as process:
        reached.wait(60)
        process.kill()
    assert output_path.read_text() == "original content"
    server.released.set()
    server.requests.clear()
    assert run_cli(*RUN).returncode == 0
    assert sorted(map(get_user_text, server.requests)) == ["c05", "c06", "c07"]
    assert not list(Path().glob("*.tmp"))


def test_trial_errors_exit_3_and_print_to_stderr(server):
    server.generate = lambda body: make_http_error(400)
    for result in (run_cli(*GATE), run_cli(*RUN)):
        assert result.returncode == 3 and result.stderr


def test_concurrent_gates_share_a_new_cache(server):
    server.generate = fail_candidate_c03
    with ThreadPoolExecutor() as pool:
        assert [result.returncode for result in pool.map(lambda _: run_cli(*GATE), range(2))] == [1, 1]
    assert pr.gate("old.md", "new.md", "cases.csv").usage.calls == 0


@posix_only
@pytest.mark.parametrize(("max_bytes", "expected_text"), [(1000, "cache.sqlite"), (400_000, "rows.jsonl")])
def test_full_disk_exits_2_and_preserves_files(server, max_bytes, expected_text):
    if expected_text == "rows.jsonl":
        server.generate = lambda body: "x" * 100_000
        pr.run("old.md", "cases.csv", k=1)
    output_path = write_file("rows.jsonl", "original content")
    script = f"import resource as r; r.setrlimit(r.RLIMIT_FSIZE, ({max_bytes},) * 2); import promptreg.__main__"
    result = subprocess.run([sys.executable, "-B", "-c", script, *RUN], capture_output=True, text=True, timeout=120)
    assert (result.returncode, expected_text in result.stderr, "space" in result.stderr) == (2, True, True)
    assert output_path.read_text() == "original content"
    assert not list(Path().glob("*.tmp"))
    assert len(pr.run("old.md", "cases.csv", k=1)) == 8


@pytest.mark.parametrize(
    "statement",
    [
        "DROP TABLE samples",
        "UPDATE samples SET reply = '{\"te'",
        "UPDATE samples SET reply = '{\"texu\": 1}'",
        "UPDATE samples SET reply = CAST(x'ff' AS TEXT)",
        "UPDATE models SET served = '['",
    ],
)
def test_corrupt_cache_is_repaired(server, statement):
    pr.run(BASELINE, make_cases(1))
    with closing(sqlite3.connect(".promptreg/cache.sqlite")) as db, db:
        db.execute(statement)
    assert pr.run(BASELINE, make_cases(1))["passed"].tolist() == [True] * 5
    assert len(server.requests) == (1 if "models" in statement else 2)


def test_secrets_are_redacted_from_files_reports_and_errors(server, monkeypatch):
    header, gateway_secret = "X-Gateway-Credential", "gateway-secret-456"
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"{header}: {gateway_secret}")

    def echo_headers(body):
        headers_json = json.dumps(server.headers[0])
        tool_call = {"message": {"tool_calls": [{"function": {"name": "f", "arguments": headers_json}}]}}
        retry_headers = {"Retry-After": 0}
        responses = {
            "c00": headers_json,
            "c01": make_http_error(400, headers_json),
            "c02": make_http_error(500, headers_json, retry_headers),
            "c03": tool_call,
        }
        return responses.get(get_user_text(body), "ok") if get_system_text(body) == "New." else "ok"

    server.generate = echo_headers
    report_options = ["--out", "v.json", "--html", "v.html", "--markdown", "v.md", "--junit", "v.xml"]
    results = [run_cli(*GATE, "-k", 1, *report_options), run_cli("run", "new.md", *RUN[2:])]
    pr.Baseline.capture("new.md", "cases.csv", k=1, select=["c00", "c03"]).save("baseline.jsonl")
    server.generate = lambda body: make_http_error(401, json.dumps(server.headers[0]))
    results.append(run_cli(*GATE, "--cache-dir", "other"))
    assert (server.headers[0]["authorization"], server.headers[0][header.lower()]) == (
        f"Bearer {API_KEY}",
        gateway_secret,
    )
    texts = {str(path): path.read_bytes().decode("latin-1") for path in Path().rglob("*") if path.is_file()}
    texts |= {f"command {index}": result.stdout + result.stderr for index, result in enumerate(results)}
    assert all("[redacted secret]" in texts[name] for name in ("v.json", "rows.jsonl", "baseline.jsonl", "command 2"))
    assert [name for name, text in texts.items() if API_KEY in text or gateway_secret in text] == []


def test_existing_default_cache_directory_is_git_ignored(server):
    subprocess.run(["git", "init", "-q"], check=True)
    Path(".promptreg").mkdir()
    pr.run(BASELINE, make_cases(1))
    assert Path(".promptreg/cache.sqlite").exists()
    assert b".promptreg" not in subprocess.check_output(["git", "status", "--porcelain"])


def test_existing_custom_cache_directory_gets_no_gitignore(server):
    pr.run(BASELINE, make_cases(1), cache_dir=".")
    assert not Path(".gitignore").exists()


@pytest.mark.parametrize(
    "sql_value",
    ["NULL", "x'fffe'", "CAST(x'fffe' AS TEXT)", "7", "1.5", "'null'", "'[]'", "'true'"]
    + [f"'{json.dumps({field: 7})}'" for field in ("text", "tool_calls", "finish_reason", "input_tokens", "context")],
)
def test_invalid_cached_reply_is_sampled_again(server, sql_value):
    pr.run(BASELINE, make_cases(1))
    with closing(sqlite3.connect(".promptreg/cache.sqlite")) as db, db:
        assert db.execute(f"UPDATE samples SET reply = {sql_value}").rowcount == 5
    assert pr.run(BASELINE, make_cases(1))["passed"].tolist() == [True] * 5
