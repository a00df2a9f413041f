"""The growth in time and memory of every job when its input is ten times as large.

    python benchmarks/scale.py [NAME...]

NAME is a prefix of a job's name, or "interactive". A value that exceeds its target is marked, and the script exits 1.
It requires Linux, for the peak memory, and the `lab` extra.
"""

import contextlib
import ctypes
import gc
import importlib
import inspect
import io
import multiprocessing
import os
import pickle
import pkgutil
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import matplotlib
import scale_inputs
from scale_inputs import Size

import promptreg as pr
from promptreg._utils.files import EXAMPLES_DIRECTORY

MAX_TIME_RATIO, MAX_MEMORY_RATIO = 12, 10
MIN_SECONDS, MIN_MIB = 0.01, 2  # lower bounds on the denominators, because smaller values are noise

# The large input of each axis. The small input has a tenth of that field.
FRAME_SIZES = {
    "case_count": Size(20_000),
    "k": Size(500, k=20),
    "output_bytes": Size(200, output_bytes=20_000),
    "kind_count": Size(1000, kind_count=100, is_graded=True),
}
SAMPLING_SIZES = {
    "case_count": Size(1000),
    "k": Size(100, k=20),
    "output_bytes": Size(100, output_bytes=20_000),
    "kind_count": Size(200, kind_count=100, is_graded=True),
}
LARGE_SAMPLING_SIZES = SAMPLING_SIZES | {"case_count": Size(20_000, k=1)}
SIMULATION_SIZES = {"case_count": Size(2000), "k": SAMPLING_SIZES["k"], "kind_count": SAMPLING_SIZES["kind_count"]}
SUITE, GOAL = "suite.yaml", {"fails": 0.45, "chance": 0.8}


def select_axes(sizes: dict[str, Size], *axes: str) -> dict[str, Size]:
    return {axis: sizes[axis] for axis in axes}


def run_command(line: str) -> None:
    sys.argv = ["promptreg", *line.split()]
    with contextlib.redirect_stdout(io.StringIO()):
        try:
            runpy.run_module("promptreg", run_name="__main__")
        except SystemExit as exit_error:
            assert exit_error.code not in (2, 4), f"`{line}` exited {exit_error.code}"


def render_figure(ax) -> None:
    ax.figure.savefig(io.BytesIO(), format="png")


# A generator job is measured from its `yield`.
def change_k(base):
    chooser = pr.choose_k(base)
    yield
    chooser.k["gate"].value = 7


def change_effect_size(base):
    chooser = pr.choose_k(base)
    yield
    chooser.fails.value = 0.45


def redraw_explorer():
    explorer = pr.explore("base.md", SUITE, new="cand.md").run()
    yield
    explorer._refresh_view()


def edit_prompt():
    explorer = pr.explore("base.md", SUITE, new="cand.md").wait()
    yield
    explorer._editor._fields[-1].value += " Please."
    explorer.wait()


def click_label(base):
    labeller = pr.label(base, "labels.jsonl", labelled_by="me")
    yield
    labeller.buttons["Pass"].click()


def run_example_gate():
    directory = EXAMPLES_DIRECTORY / "data/complaints"
    pr.gate(directory / "prompts/v3.0.0.md", directory / "prompts/v3.0.1.md", directory / SUITE)._repr_html_()


BY_CASES = select_axes(SAMPLING_SIZES, "case_count")
BY_CASES_AND_KINDS = select_axes(FRAME_SIZES, "case_count", "kind_count")
JOBS: dict[str, tuple[dict[str, Size], Callable]] = {
    "Suite.load": (BY_CASES_AND_KINDS, lambda: pr.Suite.load(SUITE).cases),
    "Suite.health": (BY_CASES_AND_KINDS, lambda base: pr.Suite.load(SUITE).health(base)),
    "Prompt": (
        select_axes(SAMPLING_SIZES, "output_bytes"),
        lambda size: pr.Prompt.load(pr.Prompt("word " * size.output_bytes).save("p.md")),
    ),
    "run": (LARGE_SAMPLING_SIZES, lambda: pr.run("base.md", SUITE)),
    "gate": (LARGE_SAMPLING_SIZES, lambda: pr.gate("base.md", "cand.md", SUITE)),
    "diff": (FRAME_SIZES, lambda base, cand: pr.diff(base, cand)),
    "summarize": (FRAME_SIZES, lambda base: pr.summarize(base, by="kind")),
    "decide": (FRAME_SIZES, lambda base, cand: pr.decide(base, cand)),
    "power": (select_axes(SIMULATION_SIZES, "case_count", "kind_count"), lambda base: pr.power(base, k=5)),
    "plan": (select_axes(SIMULATION_SIZES, "case_count", "k"), lambda base: pr.plan(base, gate=GOAL)),
    "Verdict.save": (FRAME_SIZES, lambda verdict: verdict.redacted().save("a.json") and verdict.save("b.json")),
    "Verdict.load": (FRAME_SIZES, lambda verdict_path: pr.Verdict.load(verdict_path).cases),
    "Verdict.to_markdown": (FRAME_SIZES, lambda verdict: verdict.to_markdown()),
    "Verdict.to_html": (FRAME_SIZES, lambda verdict: verdict.to_html()),
    "Verdict.to_junit": (FRAME_SIZES, lambda verdict: verdict.to_junit()),
    "Baseline.capture": (SAMPLING_SIZES, lambda: pr.Baseline.capture("base.md", SUITE).save("b.jsonl")),
    "Baseline.load": (SAMPLING_SIZES, lambda baseline_path: pr.Baseline.load(baseline_path).runs),
    "drift": (SAMPLING_SIZES, lambda baseline_path: pr.drift(baseline_path, SUITE)),
    "history": (SAMPLING_SIZES, lambda baseline_path: pr.history(baseline_path)),
    "accept": (
        BY_CASES,
        lambda harmful_gate: pr.accept(harmful_gate[1], harmful_gate[0], owner="me", reason="intended"),
    ),
    "promote": (BY_CASES, lambda harmless_path: pr.promote(harmless_path, "b.jsonl", by="me")),
    "migration_note": (FRAME_SIZES, lambda base, cand: pr.migration_note(base, cand)),
    "attribute": (SAMPLING_SIZES, lambda: pr.attribute("base.md", "cand.md@stand-in/next", SUITE)),
    "calibrate": (
        select_axes(SAMPLING_SIZES, "case_count", "output_bytes"),
        lambda labels: pr.calibrate(pr.checks.judge("Right?", model="stand-in/judge"), labels, labelled_by="me"),
    ),
    "plot.flips": (FRAME_SIZES, lambda base, cand: render_figure(pr.plot.flips(base, cand))),
    "plot.kinds": (BY_CASES_AND_KINDS, lambda base, cand: render_figure(pr.plot.kinds(base, cand))),
    "plot.grid": (FRAME_SIZES, lambda base, cand: render_figure(pr.plot.grid(base, cand))),
    "plot.labels": (FRAME_SIZES, lambda base, cand: render_figure(pr.plot.labels(base, cand))),
    "plot.history": (select_axes(FRAME_SIZES, "kind_count"), lambda history: render_figure(pr.plot.history(history))),
    "plot.power": (
        select_axes(FRAME_SIZES, "k"),
        lambda size: render_figure(pr.plot.power(pr.power(k=range(1, size.k + 1)))),
    ),
    "choose_k": (select_axes(SIMULATION_SIZES, "case_count"), lambda base: pr.choose_k(base)),
    "choose_k, a slider": (select_axes(SIMULATION_SIZES, "case_count"), change_k),
    "explore": (SAMPLING_SIZES, lambda: pr.explore("base.md", SUITE, new="cand.md").run()),
    "explore, a redraw": (BY_CASES, redraw_explorer),
    "explore, an edit": (BY_CASES, edit_prompt),
    "label": (FRAME_SIZES, lambda base: pr.label(base, "labels.jsonl", labelled_by="me")),
    "label, a click": (select_axes(FRAME_SIZES, "case_count", "output_bytes"), click_label),
    "promptreg init": (BY_CASES, lambda: run_command("init project")),
    "promptreg run": (BY_CASES, lambda: run_command(f"run base.md --suite {SUITE} --out runs.jsonl")),
    "promptreg gate": (
        BY_CASES,
        lambda: run_command(f"gate base.md cand.md --suite {SUITE} --out v.json --html v.html"),
    ),
    "promptreg verify": (BY_CASES, lambda harmless_path: run_command(f"verify {harmless_path}")),
    "promptreg baseline": (BY_CASES, lambda: run_command(f"baseline base.md --suite {SUITE} --out b.jsonl")),
    "promptreg drift": (BY_CASES, lambda baseline_path: run_command(f"drift {baseline_path} --suite {SUITE}")),
    "promptreg accept": (
        BY_CASES,
        lambda harmful_gate: run_command(
            f"accept {harmful_gate[1]} --verdict {harmful_gate[0]} --owner me --reason intended"
        ),
    ),
    "promptreg promote": (
        BY_CASES,
        lambda harmless_path: run_command(f"promote --verdict {harmless_path} --out b.jsonl --by me"),
    ),
}
HELP_COMMAND = [sys.executable, "-m", "promptreg", "--help"]
INTERACTIVE_JOBS = [
    ("`promptreg --help`", 0.15, Size(50), lambda: subprocess.run(HELP_COMMAND, capture_output=True, check=True)),
    ("The example's gate and report", 0.5, Size(50), run_example_gate),
    ("`choose_k` on 50 cases, after k changes", 0.3, Size(50), change_k),
    ("The same, after the effect size changes", 0.3, Size(50), change_effect_size),
    ("`explore` on 50 cases, a redraw", 0.3, Size(50), redraw_explorer),
    ("`plan` for 200 cases", 5, Size(200), JOBS["plan"][1]),
    ("`diff` on 20,000 cases × 5", 0.5, FRAME_SIZES["case_count"], JOBS["diff"][1]),
    ("`summarize` on the same", 0.5, FRAME_SIZES["case_count"], JOBS["summarize"][1]),
]


def run_in_child(function: Callable[[], object], directory: Path):
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def run_and_send() -> None:
        os.chdir(directory)
        sender.send(function())

    child = multiprocessing.get_context("fork").Process(target=run_and_send)
    child.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:  # the child has printed its traceback
        return float("nan"), float("nan")
    finally:
        child.join()


def get_cpu_seconds() -> float:
    return time.process_time() + os.times().children_user + os.times().children_system


def read_memory_mib(field: str) -> float:
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0]) / 1024


class Project:
    """The inputs of one size. Each is created once, in a child process, and stored on disk."""

    def __init__(self, root: Path, size: Size) -> None:
        self.size, self.input_directory = size, root / "-".join(map(str, size))
        self.project_directory = self.input_directory / "files"
        if not self.project_directory.exists():
            self.project_directory.mkdir(parents=True)
            run_in_child(partial(scale_inputs.write_project, size), self.project_directory)

    def measure_job(self, job: Callable) -> tuple[float, float]:
        """Return the CPU seconds of `job` and its peak increase in MiB, starting with an empty cache."""
        self._create_inputs(job)
        with tempfile.TemporaryDirectory(dir=self.input_directory) as temporary_directory:
            ignore_cache = shutil.ignore_patterns(".promptreg")
            shutil.copytree(self.project_directory, temporary_directory, ignore=ignore_cache, dirs_exist_ok=True)
            return run_in_child(partial(self._run_timed, job), Path(temporary_directory))

    def _create_inputs(self, job: Callable) -> None:
        for name in inspect.signature(job).parameters:
            if name != "size" and not (self.input_directory / name).exists():
                self._create_inputs(getattr(scale_inputs, f"create_{name}"))
                run_in_child(partial(self._store_input, name), self.project_directory)

    def _store_input(self, name: str) -> None:
        create_input = self._bind_inputs(getattr(scale_inputs, f"create_{name}"))
        (self.input_directory / name).write_bytes(pickle.dumps(create_input()))

    def _load_input(self, name: str) -> object:
        return self.size if name == "size" else pickle.loads((self.input_directory / name).read_bytes())

    def _bind_inputs(self, job: Callable) -> Callable:
        names = inspect.signature(job).parameters
        return partial(job, *(self._load_input(name) for name in names))

    def _run_timed(self, job: Callable) -> tuple[float, float]:
        function = self._bind_inputs(job)
        if inspect.isgeneratorfunction(job):
            next(steps := function())
            function = partial(next, steps, None)
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)  # otherwise the job reuses freed memory, which is not measured
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak RSS
        memory, start_time = read_memory_mib("VmRSS"), get_cpu_seconds()
        function()
        return get_cpu_seconds() - start_time, read_memory_mib("VmHWM") - memory


def measure_growth(root: Path, job: Callable, axis: str, large: Size) -> str:
    """Format the growth along `axis`. A time above target is measured up to three times, and the minimum is used."""
    projects = [Project(root, size) for size in (large._replace(**{axis: getattr(large, axis) // 10}), large)]
    attempts = []
    while len(attempts) < 3:
        attempts.append([value for project in projects for value in project.measure_job(job)])
        small_seconds, small_mib, seconds, memory = map(min, zip(*attempts, strict=True))
        ratios = seconds / max(small_seconds, MIN_SECONDS), memory / max(small_mib, MIN_MIB)
        if ratios[0] <= MAX_TIME_RATIO:
            break
    return (
        f"{seconds:.2f} s ({format_value(ratios[0], MAX_TIME_RATIO, '.1f')}×), "
        f"{memory:.0f} MiB ({format_value(ratios[1], MAX_MEMORY_RATIO, '.1f')}×)"
    )


def format_value(value: float, target: float, format_spec: str) -> str:
    return f"{'' if value <= target else '**violation** '}{value:{format_spec}}"


def import_all_modules() -> None:
    """Import everything, as in a running notebook. Only the `--help` job measures a cold start."""
    matplotlib.use("agg")
    for module in pkgutil.walk_packages(pr.__path__, "promptreg."):
        if not module.name.endswith("__main__"):
            inspect.getmembers(importlib.import_module(module.name))  # attribute access resolves lazy imports
    render_figure(pr.plot.power(pr.power()))
    gc.freeze()


def generate_rows(root: Path, names: list[str]):
    if jobs := [name for name in JOBS if not names or name.startswith(tuple(names))]:
        yield "| Job | 10× the cases | 10× k | 10× the output | 10× the kinds, graded |\n|---|---|---|---|---|"
    for name in jobs:
        sizes, job = JOBS[name]
        cells = [measure_growth(root, job, axis, sizes[axis]) if axis in sizes else "" for axis in FRAME_SIZES]
        yield f"| {name} | {' | '.join(cells)} |"
    if not names or "interactive" in names:
        yield "\n| Interactive job | Seconds | Target |\n|---|---|---|"
        for name, target, size, job in INTERACTIVE_JOBS:
            seconds = min(Project(root, size).measure_job(job)[0] for _ in range(3))
            yield f"| {name} | {format_value(seconds, target, '.2f')} | {target} |"


def main(names: list[str]) -> int:
    for name in names:
        if name != "interactive" and not any(job.startswith(name) for job in JOBS):
            sys.exit(f'NAME must be a prefix of a job, got "{name}". The jobs are: {"; ".join(JOBS)}; interactive.')
    import_all_modules()
    has_violation = False
    with tempfile.TemporaryDirectory() as root:
        for row in generate_rows(Path(root), names):
            print(row, flush=True)
            has_violation |= "**violation**" in row
    return int(has_violation)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
