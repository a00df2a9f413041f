import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

import openai
import pytest
from helpers import API_KEY, get_system_text, get_user_text, make_cases, make_http_error, run_cli, write_file

from promptreg.cli import main

GATE = "gate old.md new.md --suite cases.csv"
RUN = "run old.md --suite cases.csv"


@pytest.fixture(autouse=True)
def _create_project(server, _isolate_test):
    write_file("old.md", "---\nmodel: m\n---\nOld.")
    write_file("new.md", "---\nmodel: m\n---\nNew.")
    make_cases(4).to_csv("cases.csv", index=False)


@pytest.fixture
def call_main(monkeypatch, capsys):
    """Return a function that calls `main` in-process and returns the exit code, stdout and stderr."""

    def call_with_arguments(command_line):
        monkeypatch.setattr(sys, "argv", ["promptreg", *command_line.split()])
        with pytest.raises(SystemExit) as raised:
            main()
        return raised.value.code, *capsys.readouterr()

    return call_with_arguments


def parse_rows(text):
    return [json.loads(row) for row in text.splitlines()]


@pytest.mark.parametrize(
    ("response", "decision", "exit_code"),
    [("ok", "PASS", 0), ("no", "BLOCK", 1), (make_http_error(400), "INCONCLUSIVE", 3)],
)
def test_gate_and_verify_exit_with_the_decision_exit_code(server, call_main, response, decision, exit_code):
    server.generate = lambda body: response if get_system_text(body) == "New." else "ok"
    for command_line in (f"{GATE} --out verdict.json", "verify verdict.json"):
        actual_exit_code, stdout, _ = call_main(command_line)
        assert actual_exit_code == exit_code
        assert decision in stdout.splitlines()[0]


def test_report_includes_token_limit_truncation(server, call_main):
    truncated_choice = {"message": {"content": ""}, "finish_reason": "length"}
    server.generate = lambda body: truncated_choice if get_system_text(body) == "New." else "ok"
    assert "token limit" in " ".join(call_main(GATE)[1].split())


@pytest.mark.parametrize(("response", "passed", "exit_code"), [("no", False, 0), (make_http_error(400), None, 3)])
def test_run_writes_every_row_and_exits_3_only_on_trial_errors(server, call_main, response, passed, exit_code):
    server.generate = lambda body: response if get_user_text(body) == "c00" else "ok"
    assert call_main(f"{RUN} -k 1 --out run.jsonl")[0] == exit_code
    assert [row["passed"] for row in parse_rows(Path("run.jsonl").read_text())] == [passed, True, True, True]


def test_run_prints_rows_of_selected_cases_to_stdout_and_usage_to_stderr(call_main):
    _, stdout, stderr = call_main(f"{RUN} -k block=9,gate=2 --select c01 --select c03")
    assert [row["case_id"] for row in parse_rows(stdout)] == ["c01", "c01", "c03", "c03"]
    assert re.search(r"\b2\b.*\b200\b.*\b40\b", stderr)  # requests, input tokens, output tokens


def test_run_labels_mock_model_output_as_simulated(call_main):
    assert "simulated" in call_main("run old.md@stand-in/model-a-2026-06 --suite cases.csv")[2].lower()


@pytest.mark.parametrize(
    ("command_line", "expected_text"),
    [
        ("gate old.md gone.md --suite cases.csv", "gone.md"),
        ("gate old.md new.md", "--suite"),
        (f"{GATE} -k many", "-k"),
        (f"{GATE} -k 0", "k"),
        (f"{GATE} --select nothing", "nothing"),
        (f"{GATE} --timeout nan", "timeout"),
        (f"{GATE} --out new.md", "new.md"),
        (f"{RUN} --out cases.csv", "cases.csv"),
        (f"{RUN} --out .", "directory"),
        ("verify gone.json", "gone.json"),
        ("", "Usage"),
    ],
)
def test_invalid_input_exits_2_before_any_request(server, call_main, command_line, expected_text):
    exit_code, stdout, stderr = call_main(command_line)
    assert (exit_code, stdout, server.requests) == (2, "", [])
    assert expected_text in stderr


@pytest.mark.parametrize("command_line", [GATE, RUN])
@pytest.mark.parametrize(
    ("response", "expected_text"),
    [
        (make_http_error(401, f"Bad key {API_KEY}"), "OPENAI_API_KEY"),
        (make_http_error(429, code="insufficient_quota"), "429"),
    ],
)
def test_authentication_or_quota_error_exits_2_with_one_line(server, call_main, command_line, response, expected_text):
    server.generate = lambda body: response
    exit_code, stdout, stderr = call_main(f"{command_line} --concurrency 2 --out result")
    assert (exit_code, stdout, len(stderr.splitlines())) == (2, "", 1)
    assert expected_text in stderr
    assert API_KEY not in stderr
    assert len(server.requests) <= 2
    assert not Path("result").exists()


@pytest.mark.parametrize(("command_line", "request_count"), [(GATE, 8), (RUN, 4)])
def test_dry_run_prints_request_count_without_requests(server, call_main, command_line, request_count):
    exit_code, stdout, _ = call_main(f"{command_line} --dry-run --out result")
    assert (exit_code, server.requests, Path("result").exists()) == (0, [], False)
    assert re.search(rf"\b{request_count} (requests|calls)", stdout)


@pytest.mark.parametrize(("command_line", "request_count"), [(GATE, 8), (RUN, 4)])
def test_max_calls_exits_3_and_the_next_invocation_resumes(server, call_main, command_line, request_count):
    assert (call_main(f"{command_line} --max-calls 3")[0], len(server.requests)) == (3, 3)
    assert (call_main(f"{command_line} --max-calls {request_count - 3}")[0], len(server.requests)) == (0, request_count)


def test_unexpected_exception_exits_4(call_main, monkeypatch):
    monkeypatch.setattr(sqlite3, "connect", lambda *args, **options: 1 / 0)
    exit_code, _, stderr = call_main(GATE)
    assert exit_code == 4
    assert "ZeroDivisionError" in stderr


def test_api_key_is_redacted_from_files_and_console(server, call_main, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Key: {API_KEY}")
    responses = {"c00": f"You sent {API_KEY}", "c01": make_http_error(400, f"You sent {API_KEY}")}
    server.generate = lambda body: responses.get(get_user_text(body), "ok")
    console_output = str([call_main(f"{RUN} --out run.jsonl"), call_main(f"{GATE} --out verdict.json")])
    assert server.headers[0].get("x-key") == API_KEY or openai.__version__.startswith("2.")  # 2.x lacks the setting
    assert "You sent [redacted secret]" in console_output
    assert API_KEY not in console_output
    assert not [path for path in Path().rglob("*") if path.is_file() and API_KEY.encode() in path.read_bytes()]


def test_gate_preserves_unicode_with_cp1252_console_and_ascii_locale(server):
    write_file("cases.csv", "input,expected\n東京 ✓,ok\n")
    server.generate = lambda body: get_user_text(body) if get_system_text(body) == "New." else "ok"
    ascii_environment = {"PYTHONIOENCODING": "cp1252", "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = run_cli(*GATE.split(), "--out", "verdict.json", env=os.environ | ascii_environment)
    assert (result.returncode, result.stderr) == (1, "")
    assert "5/5 -> 0/5" in result.stdout
    assert "東京 ✓" in Path("verdict.json").read_text(encoding="utf-8")


def test_target_function_stdout_is_redirected_to_stderr():
    write_file("app.py", "print('loading')\ndef answer(text):\n    print('thinking')\n    return 'ok'\n")
    result = run_cli("run", "app:answer", "--suite", "cases.csv", "-k", 1)
    assert [row["passed"] for row in parse_rows(result.stdout)] == [True] * 4
    assert "thinking" in result.stderr


@pytest.mark.skipif(os.name == "nt", reason="needs SIGINT")
def test_second_sigint_exits_130_and_keeps_completed_samples(server, call_main):
    request_started = threading.Event()

    def generate(body):
        if get_user_text(body) == "c02":
            request_started.set()
            server.released.wait()
        return "ok"

    server.generate = generate
    # The child of a background pytest process would inherit SIG_IGN for SIGINT.
    script = "import signal as s, promptreg.cli as c; s.signal(s.SIGINT, s.default_int_handler); c.main()"
    command_line = [sys.executable, "-c", script, *RUN.split(), "--concurrency", "1"]
    with subprocess.Popen(command_line, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert request_started.wait(60)
            process.send_signal(signal.SIGINT)
            assert "again to abort" in process.stderr.readline()
            process.send_signal(signal.SIGINT)
            _, stderr = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 130
    assert "Traceback" not in stderr
    server.released.set()
    server.requests.clear()
    assert call_main(RUN)[0] == 0
    assert sorted(map(get_user_text, server.requests)) == ["c02", "c03"]


def test_check_error_gets_advice_about_the_check(server):
    write_file("prompt.md", "---\nmodel: m\n---\nReply.")
    write_file("check.py", "def check_output(output):\n    return output.missing\n")
    write_file("suite.yaml", "cases: [{input: a}]\nchecks:\n  - python: check.py:check_output\n")
    process = run_cli("run", "prompt.md", "--suite", "suite.yaml")
    assert process.returncode == 3
    assert "Fix the check" in process.stderr and "--concurrency" not in process.stderr
