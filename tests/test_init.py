import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import run_cli, write_file

import promptreg as pr
from promptreg.cli import init


def list_files(directory="."):
    return sorted(path for path in Path(directory).rglob("*") if path.is_file())


def test_printed_command_blocks_the_starter_edit():
    result = run_cli("init", "my project")
    assert result.returncode == 0 and "PROMPTREG_SOURCE" in result.stdout and "prompts/cases.csv" not in result.stdout
    (_, directory), (_, *arguments) = map(shlex.split, result.stdout.splitlines()[-2:])
    gate = run_cli(*arguments, cwd=directory)
    assert gate.returncode == 1 and "refund-for-parcel" in gate.stdout, gate.stderr


def test_starter_has_the_default_policy_and_passes_unchanged():
    assert run_cli("init", ".").returncode == 0
    explicit, default = (pr.Suite.load(f"prompts/{name}") for name in ["suite.yaml", "cases.csv"])
    assert explicit.policy.tiers.model_dump() == default.policy.tiers.model_dump()
    assert pr.gate("prompts/prompt.md", "prompts/prompt.md", explicit).decision == "PASS"


def test_init_does_not_overwrite_files_or_follow_symlinks():
    existing = write_file("prompts/prompt.md", "Mine")
    Path("prompts/cases.csv").symlink_to("gone")
    stdout = run_cli("init", ".").stdout
    assert "  prompts/cases.csv\n  prompts/prompt.md\n" in stdout and "  cd " not in stdout
    assert existing.read_text() == "Mine" and not Path("prompts/gone").exists()
    files = list_files()
    assert run_cli("init", ".").returncode == 0 and list_files() == files


@pytest.mark.parametrize("conflicting_path", ["project", "project/notebooks", "project/.github"])
def test_init_rejects_a_file_at_a_directory_path_before_any_write(conflicting_path):
    write_file(conflicting_path, "")
    result = run_cli("init", "project")
    assert result.returncode == 2 and conflicting_path in result.stderr
    assert list_files() == [Path(conflicting_path)]


def test_init_skips_caches_and_outputs(monkeypatch):
    for name in ["a.ipynb", ".promptreg/cache.sqlite", "output/v.json", "x/__pycache__/m.pyc", "x/.env"]:
        write_file(f"clone/notebooks/{name}", "")
    for name in ["data", ".github/workflows"]:
        Path("clone", name).mkdir(parents=True)
    monkeypatch.setattr(init, "EXAMPLES_DIRECTORY", Path("clone"))
    init.copy_project_files(Path("project"))
    assert list_files("project/notebooks") == [Path("project/notebooks/a.ipynb")]


def test_failed_write_leaves_no_partial_file():
    script = (
        "import resource; from promptreg.cli import main; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); main()"
    )
    result = subprocess.run([sys.executable, "-B", "-c", script, "init", "."], capture_output=True, text=True)
    assert result.returncode == 2 and "prompts" in result.stderr
    assert not list_files()
