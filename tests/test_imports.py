"""What the package loads and exports. import-linter enforces the layers."""

import re
import subprocess
import sys

from helpers import ROOT, run_cli

import promptreg as pr

MAX_LOADED_LINES = 5000
COUNT_LOADED_LINES = """
import sys
from pathlib import Path

import promptreg as pr

suite = pr.Suite.load("prompts/suite.yaml")
pr.diff(pr.run("prompts/prompt.md", suite), pr.run("prompts/edited.md", suite))
modules = [module for name, module in sys.modules.items() if name.partition(".")[0] == "promptreg"]
print(sum(len(Path(module.__file__).read_bytes().splitlines()) for module in modules))
"""


def run_python(*arguments):
    process = subprocess.run([sys.executable, *arguments], capture_output=True, encoding="utf-8", timeout=120)
    assert process.returncode in (0, 1) and "Traceback" not in process.stderr, process.stderr[-500:]  # 1 is BLOCK
    return process


def test_run_and_diff_load_at_most_5000_lines_and_the_cli_does_not_load_pandas():
    assert run_cli("init", ".").returncode == 0
    assert int(run_python("-c", COUNT_LOADED_LINES).stdout) <= MAX_LOADED_LINES

    suite = "--suite", "prompts/suite.yaml"
    assert run_cli("gate", "prompts/prompt.md", "prompts/edited.md", *suite, "--out", "verdict.json").returncode == 1
    for arguments in ["--help"], ["run", "prompts/prompt.md", *suite], ["verify", "verdict.json"]:
        import_log = run_python("-X", "importtime", "-m", "promptreg", *arguments).stderr
        packages = set(re.findall(r"^import time:.*\| +(\w+)", import_log, re.MULTILINE))
        assert packages & {"click", "pandas"} == {"click"}, arguments


def test_no_module_shadows_a_public_name():
    """Importing `promptreg.x` sets the attribute `x`, which replaces any function of that name."""
    assert set(pr.__all__) & {path.stem for path in (ROOT / "promptreg").iterdir()} == {"checks", "plot"}


def test_public_names_match_the_api_reference():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    table = re.search(r"^\|---.*\n((?:\|.*\n)+)", reference, re.MULTILINE)[1]
    documented = {name for row in table.splitlines() for name in re.findall(r"`(\w+)[^`]*`", row.split("|")[1])}
    documented.update(re.findall(r"`pr\.(\w+)", reference))
    assert documented == {*pr.__all__, "choose_k", "explore", "label"}
