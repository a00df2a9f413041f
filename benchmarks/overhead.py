"""The time and memory of a whole `promptreg run` process, against a loopback mock server.

    python benchmarks/overhead.py [REPEATS]

Other tools can be timed on the same workload: a 2,600-character system prompt, and a check of one JSON field.
"""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import NamedTuple

from aiohttp import web

SYSTEM_PROMPT = ("Sort the message by what its writer needs, and answer in JSON. " * 50)[:2600]


class Workload(NamedTuple):
    case_count: int
    k: int
    latency_s: float
    concurrency: int
    supports_multi_choice: bool = True
    is_cached: bool = False


WORKLOADS = {
    "48 cases × 5, 200 ms latency": Workload(48, 5, 0.2, 32),
    "The same, on a server that ignores `n`": Workload(48, 5, 0.2, 32, supports_multi_choice=False),
    "The same, from the cache": Workload(48, 5, 0.2, 32, is_cached=True),
    "2,000 cases × 5, no latency": Workload(2000, 5, 0, 64),
    "The same, `n` ignored": Workload(2000, 5, 0, 64, supports_multi_choice=False),
    "One case, one trial": Workload(1, 1, 0, 1),
}


def run_server(listener, workload):
    async def handle_completion(request):
        body = await request.json()
        await asyncio.sleep(workload.latency_s)
        outputs = [
            json.dumps({"category": "billing", "id": uuid.uuid4().hex})
            for _ in range(body.get("n", 1) if workload.supports_multi_choice else 1)
        ]
        choices = [{"message": {"content": output}, "finish_reason": "stop"} for output in outputs]
        usage = {"prompt_tokens": len(SYSTEM_PROMPT) // 4, "completion_tokens": 15 * len(outputs)}
        return web.json_response({"model": "m", "choices": choices, "usage": usage})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", handle_completion)
    web.run_app(app, sock=listener, print=None)


def measure_process(workload, directory):
    """Return the wall-clock seconds, CPU seconds and peak MiB of one process."""
    if not workload.is_cached:
        shutil.rmtree(directory / "cache", ignore_errors=True)
    command = [sys.executable, "-m", "promptreg", "run", "prompt.md", "--suite", "cases.csv", "--out", "runs.jsonl"]
    command += ["-k", str(workload.k), "--concurrency", str(workload.concurrency), "--cache-dir", "cache"]
    start_time = time.perf_counter()
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    wall_seconds = time.perf_counter() - start_time
    rows = [json.loads(line) for line in (directory / "runs.jsonl").read_text().splitlines()]
    assert not status and len({row["output"] for row in rows}) == workload.case_count * workload.k
    assert sum(not row["passed"] for row in rows) == workload.case_count // 8 * workload.k
    return wall_seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure_workload(workload, repeats):
    with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.TemporaryDirectory() as directory_name:
        directory, url = Path(directory_name), f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        (directory / "prompt.md").write_text(f"---\nmodel: m\nbase_url: {url}\n---\n{SYSTEM_PROMPT}")
        rows = [f"Message {index},{'other' if index % 8 == 7 else 'billing'}" for index in range(workload.case_count)]
        (directory / "cases.csv").write_text("\n".join(["input,expected.category", *rows]))
        server = get_context("fork").Process(target=run_server, args=(listener, workload))
        server.start()
        try:
            measure_process(workload, directory)  # a warm-up, which also fills the cache
            measurements = [measure_process(workload, directory) for _ in range(repeats)]
        finally:
            server.kill()
    return map(median, zip(*measurements, strict=True))


if __name__ == "__main__":
    print("| Workload | Wall s | CPU s | MiB |\n|---|---|---|---|")
    for title, workload in WORKLOADS.items():
        print(
            "| {} | {:.2f} | {:.2f} | {:.0f} |".format(title, *measure_workload(workload, int([*sys.argv, 3][1]))),
            flush=True,
        )
