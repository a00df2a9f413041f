"""Served model checks, cache repair, interrupts, unresponsive endpoints and expiry."""

import itertools
import json
import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest
from helpers import get_system_text, get_user_text, make_cases, make_http_error, write_file

import promptreg as pr

BASELINE, CANDIDATE = pr.Prompt("Old.", model="m"), pr.Prompt("New.", model="m")
CACHE_PATH = Path(".promptreg/cache.sqlite")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs SIGINT")


@pytest.fixture
def advance_clock(monkeypatch):
    get_time = time.time
    return lambda hours: monkeypatch.setattr(time, "time", lambda: get_time() + hours * 3600)


def execute_sql(script):
    with closing(sqlite3.connect(CACHE_PATH)) as db:
        db.executescript(script)


def run_gate(**options):
    return pr.gate(BASELINE, CANDIDATE, make_cases(3), **options)


def test_stale_served_model_is_checked_once_without_replacing_samples(server, advance_clock):
    run_gate()
    advance_clock(2)
    server.generate = lambda body: "no"
    assert run_gate(dry_run=True).calls == 1
    verdicts = [run_gate(), run_gate()]
    assert [(v.usage.calls, v.cases["cand_passes"].sum()) for v in verdicts] == [(1, 15), (0, 15)]


def test_changed_served_model_is_sampled_again(server, advance_clock):
    run_gate()
    advance_clock(2)
    server.served, server.generate = "m-2", lambda body: "no" if get_system_text(body) == "New." else "ok"
    assert run_gate().decision == "BLOCK"


def test_stale_judge_is_checked(server, advance_clock):
    server.generate = lambda body: '{"pass": true}' if body["model"] == "j" else "ok"
    suite = pr.Suite([{"input": "a", "checks": [{"judge": {"rubric": "Polite?", "model": "j"}}]}])
    pr.gate(BASELINE, CANDIDATE, suite)
    advance_clock(2)
    server.requests.clear()
    assert pr.gate(BASELINE, CANDIDATE, suite, dry_run=True).calls == 2
    pr.gate(BASELINE, CANDIDATE, suite)
    assert [body["model"] for body in server.requests] == ["m", "j"]


@pytest.mark.parametrize("max_calls", [0, None])
def test_failed_served_model_check_is_inconclusive(server, advance_clock, max_calls):
    run_gate()
    advance_clock(2)
    server.generate = lambda body: make_http_error(503, headers={"Retry-After": 0})
    verdict = run_gate(max_calls=max_calls)
    assert verdict.decision == "INCONCLUSIVE" and "served model" in str(verdict)


@pytest.mark.parametrize("assignment", ["reply = replace(reply, 'ok', 'oj')", "position = 3"])
def test_row_with_invalid_checksum_is_sampled_again(server, assignment):
    pr.run(BASELINE, make_cases(1), k=2)
    execute_sql(f"UPDATE samples SET {assignment} WHERE position = 0")
    frame = pr.run(BASELINE, make_cases(1), k=4)
    assert frame["passed"].all() and frame["cached"].tolist() == [False, True, False, False]


def test_format_1_cache_is_migrated_with_every_row(server):
    run_gate()
    execute_sql(
        "ALTER TABLE samples DROP checksum; ALTER TABLE models DROP checksum; "
        "DROP TABLE unfinished_runs; PRAGMA user_version = 1"
    )
    assert run_gate(max_calls=0).usage.cached_samples == 30


@pytest.mark.parametrize(("page_index", "min_cached_count"), [(0, 0), (10, 400), (None, 100)])
def test_corrupt_database_is_renamed_and_recovered(server, capsys, page_index, min_cached_count):
    pr.run(BASELINE, make_cases(100))
    content = bytearray(CACHE_PATH.read_bytes())
    if page_index is None:
        del content[len(content) // 2 :]
    else:
        content[page_index * 4096 : (page_index + 1) * 4096] = b"\xff" * 4096
    CACHE_PATH.write_bytes(content)
    frame = pr.run(BASELINE, make_cases(100))
    assert frame["passed"].sum() == 500 and frame["cached"].sum() >= min_cached_count
    [backup_path] = CACHE_PATH.parent.glob("cache.corrupt-*.sqlite")
    assert backup_path.read_bytes() == content and backup_path.name in capsys.readouterr().err


@pytest.mark.parametrize(("hours", "request_count"), [(0, 6), (2, 10)])
def test_incomplete_drift_resumes_and_complete_drift_does_not(server, advance_clock, hours, request_count):
    baseline = pr.Baseline.capture(BASELINE, make_cases(2))
    assert pr.drift(baseline, make_cases(2), max_calls=4).decision == "INCONCLUSIVE"
    advance_clock(hours)
    assert [pr.drift(baseline, make_cases(2)).usage.calls for _ in range(2)] == [request_count, 10]


def test_resume_period_starts_at_the_last_output(server, advance_clock):
    baseline = pr.Baseline.capture(BASELINE, make_cases(2))
    for hours in (0, 0.75):
        advance_clock(hours)
        pr.drift(baseline, make_cases(2), max_calls=4)
    advance_clock(1.5)
    assert pr.drift(baseline, make_cases(2)).usage.calls == 2


def interrupt_cli(server, command, signal_count=1):
    """Send SIGINT while the request for c02 is in flight, and return stderr."""
    make_cases(6).to_csv("cases.csv", index=False)
    started, released = threading.Event(), threading.Event()
    server.generate = lambda body: (get_user_text(body) == "c02" and (started.set(), released.wait(60)), "ok")[-1]
    script = "import signal as s, promptreg.cli as c; s.signal(s.SIGINT, s.default_int_handler); c.main()"
    arguments = f"{command} --suite cases.csv -k 1 --concurrency 1".split()
    with subprocess.Popen([sys.executable, "-c", script, *arguments], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert started.wait(60)
            process.send_signal(signal.SIGINT)
            assert "again to abort" in process.stderr.readline()
            released.set() if signal_count == 1 else process.send_signal(signal.SIGINT)
            stderr = process.communicate(timeout=60)[1]
        finally:
            released.set()
            process.kill()
    assert process.returncode == 130
    return stderr


@posix_only
def test_interrupted_overwrite_resumes(server):
    write_file("p.md", "---\nmodel: m\n---\nOld.")
    assert "resumes" in interrupt_cli(server, "baseline p.md --out b.jsonl --overwrite")
    assert len(server.requests) == 3
    for request_count in (6, 12):
        pr.Baseline.capture("p.md", "cases.csv", k=1, anew=True)
        assert len(server.requests) == request_count


@posix_only
@pytest.mark.parametrize(("signal_count", "row_count"), [(1, 3), (2, 2)])
def test_interrupted_run_writes_finished_function_trials(server, signal_count, row_count):
    write_file(
        "app.py",
        "import json, urllib.request\ndef answer(text):\n"
        "    body = json.dumps({'model': 'm', 'messages': [{'content': text}]}).encode()\n"
        f"    return urllib.request.urlopen('{server.url}', body).reason.lower()\n",
    )
    output_path = write_file("rows.jsonl", "original content")
    output_path.chmod(0o600)
    stderr = interrupt_cli(server, "run app:answer --out rows.jsonl", signal_count)
    rows = map(json.loads, Path("rows.partial.jsonl").read_text().splitlines())
    assert [row["passed"] for row in rows] == [True] * row_count
    assert output_path.read_text() == "original content"
    assert Path("rows.partial.jsonl").stat().st_mode & 0o777 == 0o600
    assert "rows.partial.jsonl" in stderr and "cached" not in stderr


def test_unresponsive_endpoint_is_reported_and_gets_one_round_of_requests(server, monkeypatch, capsys):
    monkeypatch.setattr("promptreg.sampling.scheduler._STATUS_DELAY_S", 0.2)
    monkeypatch.setattr("promptreg.sampling.pipeline._BATCH_SIZE", 40)
    server.generate = lambda body: str(server.released.wait())
    verdict = pr.gate(BASELINE, CANDIDATE, make_cases(20), timeout=1, concurrency=4)
    assert (verdict.decision, verdict.usage.calls) == ("INCONCLUSIVE", 5)  # the probe of `n` times out first
    assert "waiting for 1 request to m" in capsys.readouterr().err


@pytest.mark.parametrize("slow_input", ["c00", "c02"])
def test_one_hanging_case_does_not_stop_the_model(server, slow_input):
    server.generate = lambda body: str(server.released.wait()) if get_user_text(body) == slow_input else "ok"
    pr.run(pr.Prompt("Import the SDK.", model="m"), [{"input": "a", "expected": "ok"}], k=1)
    frame = pr.run(pr.Prompt("Old.", model="m", temperature=0), make_cases(6), k=3, timeout=0.5, concurrency=1)
    assert frame["passed"].sum() == 15


def test_unresponsive_endpoint_gets_three_requests_at_concurrency_1(server):
    server.generate = lambda body: str(server.released.wait())
    assert pr.gate(BASELINE, CANDIDATE, make_cases(20), timeout=0.2, concurrency=1).usage.calls == 3


def test_endpoint_that_stops_responding_is_not_retried_in_later_batches(server, monkeypatch):
    monkeypatch.setattr("promptreg.sampling.pipeline._BATCH_SIZE", 20)
    indices = itertools.count()
    server.generate = lambda body: "ok" if next(indices) < 4 else str(server.released.wait())
    pr.run(BASELINE, make_cases(60), k=1, timeout=1, concurrency=4)
    assert len(server.requests) < 12


def test_expired_samples_are_reported_in_estimate_and_usage(server, advance_clock):
    run_gate()
    advance_clock(8 * 24)
    assert "30 cached samples had expired" in str(run_gate(dry_run=True))
    verdict = run_gate()
    assert verdict.usage.expired_samples == 30 and "30 cached samples had expired" in verdict.to_markdown()
