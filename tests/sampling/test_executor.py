import _thread
import asyncio
import importlib
import multiprocessing
import os
import signal
import sys
import threading
import time
import uuid
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import pytest
from distributed import Client, LocalCluster
from helpers import make_cases, run_cli

import promptreg as pr


def test_function_runs_on_executor_and_latency_excludes_queue_time():
    def generate_output(case):
        time.sleep(0.02)
        return threading.current_thread().name

    with ThreadPoolExecutor(1, "worker") as executor:
        start_time = time.perf_counter()
        runs = pr.run(generate_output, make_cases(4), executor=executor)
    assert set(runs["output"]) == {"worker_0"} and runs["latency_s"].sum() <= time.perf_counter() - start_time


def test_async_function_calls_share_one_event_loop():
    loops = []

    async def generate_output(case):
        loops.append(asyncio.get_running_loop())
        return sys.exit(1) if case == "c00" else "ok"

    with ThreadPoolExecutor(4) as executor:
        runs = pr.run(generate_output, make_cases(4), executor=executor)
    assert len(loops) == 20 and len(set(loops)) == 1
    assert runs["error"].notna().tolist() == (runs["case_id"] == "c00").tolist()


CRASHING_MODULE = """
class Limited(Exception):
    def __init__(self, message, *, response):
        super().__init__(message)

def answer(case):
    if case == "c00":
        raise Limited("slow down", response=None)
    return next(iter([])) if case == "c01" else "ok"
"""


def test_unpicklable_exception_affects_only_its_own_trials(tmp_path):
    (tmp_path / "crashing.py").write_text(CRASHING_MODULE)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        runs = pr.run(f"{tmp_path}/crashing.py:answer", make_cases(3), k=1, executor=executor)
    assert all(text in runs["error"][0] for text in ("Limited: slow down", "crashing.py", "line 8"))
    assert runs["error"][1].startswith("StopIteration") and runs["output"][2] == "ok"


def test_verdict_hashes_the_modules_that_workers_imported(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("cases.csv").write_text("input,expected\na,ok\nb,ok\n")
    Path("lazy_part.py").write_text("WORD = 'ok'")
    Path("worker_app.py").write_text("def answer(case):\n    import lazy_part\n    return lazy_part.WORD")
    app = importlib.import_module("worker_app")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        pr.gate(lambda case: "ok", app.answer, "cases.csv", executor=executor).save("verdict.json")
        assert run_cli("verify", "verdict.json").returncode == 0

        Path("lazy_part.py").write_text("WORD = 'wrong'")
        assert (result := run_cli("verify", "verdict.json")).returncode == 2 and "lazy_part.py" in result.stderr
        with pytest.raises(pr.ProviderError, match="lazy_part"):
            pr.run(app.answer, "cases.csv", executor=executor)

        Path("lazy_part.py").write_text("WORD = 'ok'")
        Path("worker_app.py").write_text("def answer(case): return 'wrong'")
        with pytest.raises(pr.ProviderError, match="worker_app"):
            pr.run(importlib.reload(app).answer, "cases.csv", executor=executor)


def test_unpicklable_function_raises_provider_error():
    lock = threading.Lock()
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor,
        pytest.raises(pr.ProviderError, match=r"(?i)pickl"),
    ):
        pr.run(lambda case: lock.locked(), make_cases(1), executor=executor)


def test_non_executor_argument_raises_input_error():
    with pytest.raises(pr.InputError, match="get_executor"):
        pr.run(str, make_cases(1), executor=object())


@pytest.fixture
def dask_executor():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client.get_executor()


@pytest.mark.filterwarnings("ignore")
def test_dask_executor_isolates_trials_and_handles_worker_death_and_interrupt(dask_executor, tmp_path, monkeypatch):
    kill_marker, start_log, progress = tmp_path / "killed", tmp_path / "begun", []
    monkeypatch.setattr("promptreg._utils.progress.ProgressBar.update", lambda self, *counts: progress.append(counts))

    def kill_worker_once(case):
        if case == "c03" and not kill_marker.exists():
            kill_marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.03)
        return uuid.uuid4().hex

    runs = pr.run(kill_worker_once, make_cases(6), executor=dask_executor)
    assert kill_marker.exists() and runs["error"].isna().all() and runs["output"].nunique() == 30
    assert any(0 < completed < total == 30 for completed, total in progress)

    (tmp_path / "only_here.py").write_text("def answer(case): return case")
    with pytest.raises(pr.ProviderError, match=r"No module named 'only_here'"):
        pr.run(f"{tmp_path}/only_here.py:answer", make_cases(1), executor=dask_executor, timeout=20)

    def log_and_sleep(case):
        with Path(start_log).open("a") as file:
            file.write(".")
        time.sleep(0.5)

    monkeypatch.setattr(
        "promptreg._utils.progress.ProgressBar.update", lambda *_: start_log.exists() and _thread.interrupt_main()
    )
    with pytest.raises(KeyboardInterrupt):
        pr.run(log_and_sleep, make_cases(20), executor=dask_executor)
    dask_executor.submit(int).result()
    time.sleep(2)
    assert len(start_log.read_text()) <= 6  # of the 16 submitted tasks
