"""Fault injection for the CLI: a faulty loopback server, SIGKILL, a shared cache, a full disk and a corrupt cache.

Usage: python benchmarks/faults.py [network | kill | shared_cache | full_disk | corrupt_cache]...
It requires POSIX, and exits 1 if an invariant is violated.
"""

import io
import json
import multiprocessing
import os
import random
import resource
import socket
import sqlite3
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from helpers import (
    API_KEY,
    HttpResponse,
    Server,
    get_system_text,
    get_user_text,
    make_cases,
    make_http_error,
    write_file,
)

from promptreg.cli import main as run_cli

CASE_COUNT, BROKEN_CASES = 30, ("c03", "c11", "c17", "c24")
CONCURRENCY = 16
TIMEOUT_S = 180
OUTCOMES = {0: "PASS", 1: "BLOCK", 2: "input error", 3: "INCONCLUSIVE"}
EXPECTED_DECISIONS = {"harmless": "PASS", "harmful": "BLOCK"}
REPORTS = {"--out": "verdict.json", "--html": "report.html", "--markdown": "report.md"}
MALFORMED_BODIES = [b"<html>Bad gateway</html>", b'{"choices": [{"mess', b"", {"choices": []}, {"choices": [None]}]

PROCESS_CONTEXT = multiprocessing.get_context("forkserver")
PRELOADED_MODULES = ["openai", "aiohttp", "pandas", "statsmodels.stats.api", "promptreg.workflows.gate"]
PROCESS_CONTEXT.set_forkserver_preload(PRELOADED_MODULES)  # otherwise most kills would occur during imports
PROCESS_LOCK = threading.Lock()
violations = []


def check_invariant(condition, description):
    if not condition:
        violations.append(description)


def _run_child(directory, url, edit, max_file_bytes, pipe):
    os.chdir(directory)
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "GITHUB_"))]:
        del os.environ[name]
    os.environ.update(OPENAI_BASE_URL=url, OPENAI_API_KEY=API_KEY)
    if max_file_bytes is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
    sys.argv = ["promptreg", "gate", "base.md", f"{edit}.md", "--suite", "cases.csv", "--timeout", "2"]
    sys.argv += [arg for option, name in REPORTS.items() for arg in (option, f"{edit}-{name}")]
    sys.stdout = sys.stderr = output = io.StringIO()
    try:
        run_cli()
    except SystemExit as exit_error:
        pipe.send((exit_error.code, output.getvalue()))


def run_gate(directory, url, edit="harmful", kill_after_s=None, max_file_bytes=None):
    """Run `promptreg gate` in a child process, and return its outcome, output and duration in seconds."""
    receiver, sender = PROCESS_CONTEXT.Pipe(duplex=False)
    process = PROCESS_CONTEXT.Process(target=_run_child, args=(directory, url, edit, max_file_bytes, sender))
    with PROCESS_LOCK:
        process.start()
    sender.close()
    start_time, outcome, output = time.monotonic(), "killed", ""
    if receiver.poll(TIMEOUT_S if kill_after_s is None else kill_after_s):
        code, output = receiver.recv()
        outcome = OUTCOMES.get(code, "crashed")
    else:
        process.kill()
    seconds = time.monotonic() - start_time
    with PROCESS_LOCK:
        process.join()
    if outcome == "PASS":  # WARN exits 0 too
        outcome = json.loads((directory / f"{edit}-verdict.json").read_text())["decision"]
    check_invariant(API_KEY not in output, "the key is never printed")
    return outcome, output, seconds


class FaultyServer(Server):
    """`fault(server)` is called once per request, and returns the response to send, or None for the normal one."""

    def __init__(self, fault):
        super().__init__()
        self.fault, self.rng, self.lock = fault, random.Random(0), threading.Lock()
        self.generate = lambda body: (
            "no" if "harmful" in get_system_text(body) and get_user_text(body) in BROKEN_CASES else "ok"
        )
        self.active_count, self.active_counts = 0, []  # the number of active requests at each arrival

    def build_response(self, body):
        with self.lock:
            self.active_count += 1
            self.active_counts.append(self.active_count)
        try:
            return self.fault(self) or super().build_response(body)
        finally:
            with self.lock:
                self.active_count -= 1


@contextmanager
def create_project(fault=lambda server: time.sleep(0.02)):
    server = FaultyServer(fault)
    with tempfile.TemporaryDirectory() as name:
        make_cases(CASE_COUNT).to_csv(Path(name) / "cases.csv", index=False)
        for edit in ("base", *EXPECTED_DECISIONS):
            write_file(Path(name) / f"{edit}.md", f"---\nmodel: m\n---\nThe {edit} prompt.\n")
        try:
            yield Path(name), server
        finally:
            server.stop()


def create_random_fault(probability, response):
    return lambda server: response(server) if server.rng.random() < probability else None


def wait_until_stopped(server):
    server.released.wait()
    return HttpResponse(0)


def create_rate_limit(headers):
    """Limit the first 50 requests to a concurrency of 2. The server ignores `n`, so that there are enough requests."""

    def inject_fault(server):
        server.n = "ignore"
        if len(server.active_counts) <= 50 and server.active_count > 2:
            return make_http_error(429, "slow down", headers)
        return time.sleep(0.3)

    return inject_fault


FAULTS = {
    "None": lambda server: None,
    "30% return 500": create_random_fault(0.3, lambda server: make_http_error(500)),
    "30% are dropped": create_random_fault(0.3, lambda server: HttpResponse(0)),
    "30% are malformed": create_random_fault(
        0.3, lambda server: HttpResponse(200, server.rng.choice(MALFORMED_BODIES))
    ),
    "10% hang": create_random_fault(0.1, wait_until_stopped),
    "429 with `Retry-After`": create_rate_limit({"Retry-After": 1}),
    "429 without it": create_rate_limit({}),
    "All return 429": lambda server: make_http_error(429),
    "All return 500": lambda server: make_http_error(500),
    "All hang": wait_until_stopped,
    "Connection refused": None,
}


def measure_fault(name, edit):
    with create_project(FAULTS[name]) as (directory, server), socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))  # bound but not listening, so that no other process can use the port
        url = server.url if FAULTS[name] else f"http://127.0.0.1:{unused_socket.getsockname()[1]}/v1"
        outcome, output, seconds = run_gate(directory, url, edit)
        check_invariant(
            outcome in (EXPECTED_DECISIONS[edit], "INCONCLUSIVE"),
            f"{name}, {edit}: expected {EXPECTED_DECISIONS[edit]} or INCONCLUSIVE, got {outcome}",
        )
        check_invariant(outcome != "INCONCLUSIVE" or "again" in output, f"{name}: the output names the fix: {output}")
        check_invariant(server.active_counts or not server.requests, f"{name}: the fault hook is called")
        request_count = json.loads((directory / f"{edit}-verdict.json").read_text())["usage"]["calls"]
        cell = f"{outcome}, {seconds:.0f} s, {request_count} requests"
        if name.startswith("429"):
            reduced, recovered = max(server.active_counts[35:50]), max(server.active_counts[100:])
            check_invariant(reduced <= CONCURRENCY / 2 < recovered, f"{name}: concurrency backs off and recovers")
            cell += f", concurrency {reduced} → {recovered}"
        return cell


def check_network():
    with ThreadPoolExecutor(8) as pool:
        names = sorted(FAULTS, key=lambda name: name != "All return 429")  # the slowest starts first
        cells = {name: [pool.submit(measure_fault, name, edit) for edit in EXPECTED_DECISIONS] for name in names}
    print("| Fault | Harmless edit | Harmful edit |\n|---|---|---|")
    for name in FAULTS:
        print(f"| {name} | {' | '.join(cell.result() for cell in cells[name])} |")


def are_files_intact(directory):
    """Return whether each report is absent or complete, and the cache passes SQLite's integrity check."""
    for path in directory.glob("harm*-verdict.json"):
        json.loads(path.read_text())
    is_html_complete = all(path.read_text().rstrip().endswith("</html>") for path in directory.glob("harm*.html"))
    if not (directory / ".promptreg/cache.sqlite").exists():
        return is_html_complete
    with closing(sqlite3.connect(directory / ".promptreg/cache.sqlite")) as db:
        return is_html_complete and db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def measure_normal_run():
    with create_project() as (directory, server):
        seconds = run_gate(directory, server.url)[2]
        return len(server.requests), seconds


def check_kill():
    request_count, seconds = min(measure_normal_run() for _ in range(3))
    rng, repeat_counts, interrupted_count = random.Random(0), [], 0
    while len(repeat_counts) < 50:
        with create_project() as (directory, server):
            if run_gate(directory, server.url, kill_after_s=rng.uniform(0, seconds))[0] != "killed":
                continue
            interrupted_count += bool(server.requests)
            check_invariant(are_files_intact(directory), "a kill leaves no file partially written")
            check_invariant(run_gate(directory, server.url)[0] == "BLOCK", "a killed gate resumes")
            check_invariant(not list(directory.rglob("*.tmp")), "no temporary file remains after the rerun")
            repeat_counts.append(len(server.requests) - request_count)
    check_invariant(max(repeat_counts) <= CONCURRENCY, "a rerun repeats only the requests that were in flight")
    print(f"50 kills, {interrupted_count} after the first request. Repeated requests, of {request_count}:")
    print(f"mean {sum(repeat_counts) / 50:.1f}, maximum {max(repeat_counts)}.")


def check_shared_cache():
    for _ in range(10):
        with create_project() as (directory, server), ThreadPoolExecutor() as pool:
            gates = {edit: pool.submit(run_gate, directory, server.url, edit) for edit in EXPECTED_DECISIONS}
            decisions = {edit: future.result()[0] for edit, future in gates.items()}
            check_invariant(decisions == EXPECTED_DECISIONS, "two gates share a cache")
            request_count = len(server.requests)
            outcome, _, _ = run_gate(directory, server.url)
            check_invariant(outcome == "BLOCK" and len(server.requests) == request_count, "a shared cache replays")
            check_invariant(are_files_intact(directory), "a shared cache stays intact")
    print("10 pairs of gates shared a new cache.")


def check_full_disk():
    outcomes = Counter()
    for max_file_bytes in (0, 100, *(1000 * 2**exponent for exponent in range(12))):
        with create_project() as (directory, server):
            outcome, output, _ = run_gate(directory, server.url, max_file_bytes=max_file_bytes)
            outcomes[outcome] += 1
            check_invariant(
                outcome == "BLOCK" or (outcome == "input error" and "Free " in output),
                f"the error for a full disk names the fix: {output}",
            )
            check_invariant(
                are_files_intact(directory) and not list(directory.rglob("*.tmp")),
                "a full disk leaves no file partially written",
            )
            check_invariant(run_gate(directory, server.url)[0] == "BLOCK", "a gate resumes once there is space")
    print(f"Full disk: {dict(outcomes)}")


def check_corrupt_cache():
    rng, outcomes = random.Random(0), Counter()
    with create_project() as (directory, server):
        run_gate(directory, server.url)
        cache = directory / ".promptreg/cache.sqlite"
        original = cache.read_bytes()
        for index in range(40):
            content, offset = bytearray(original), rng.randrange(len(original))
            size = (0, 1, 16, 4096)[index % 4]
            content[offset : offset + size if size else None] = rng.randbytes(size)  # a size of 0 truncates the file
            for file in cache.parent.glob("cache.sqlite*"):
                file.unlink()
            cache.write_bytes(content)
            outcome, output, _ = run_gate(directory, server.url)
            outcomes[outcome] += 1
            check_invariant(outcome == "BLOCK", f"a corrupt cache does not change the verdict: {output}")
    print(f"Corrupt cache: {dict(outcomes)}")


if __name__ == "__main__":
    functions = check_network, check_kill, check_shared_cache, check_full_disk, check_corrupt_cache
    checks = {function.__name__.removeprefix("check_"): function for function in functions}
    for name in sys.argv[1:] or checks:
        checks[name]()
    for description in dict.fromkeys(violations):
        print(f"VIOLATED: {description}")
    sys.exit(bool(violations))
