"""The installed package: as a wheel, on a non-UTF-8 console, and in a user's CI."""

import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
import yaml
from helpers import COMPLAINTS, ROOT, run_cli, write_file

WORKFLOWS = sorted((ROOT / ".github" / "workflows").glob("prompt-*.yml"))


def run_python(*args, **options):
    return subprocess.run([sys.executable, *args], capture_output=True, text=True, **options)


def read_directory(directory):
    return {path.relative_to(directory): path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def test_wheel_built_from_sdist_initializes_the_same_project_as_a_checkout(tmp_path):
    pytest.importorskip("hatchling")
    build = ["-m", "hatchling", "build", "-d", tmp_path, "-t"]
    run_python(*build, "sdist", cwd=ROOT, check=True)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as sdist:
        sdist.extractall("source", filter="data")
    run_python(*build, "wheel", cwd=next(Path("source").iterdir()), check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall("site")
    assert sorted(path.name.partition("-")[0] for path in Path("site").iterdir()) == ["promptreg", "promptreg"]
    assert Path("site/promptreg/py.typed").exists()

    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    module_path = run_python("-c", "import promptreg; print(promptreg.__file__)", env=env).stdout
    assert Path(module_path.strip()) == tmp_path / "site" / "promptreg" / "__init__.py"
    assert Path("site/promptreg/bundled").is_dir()
    assert run_cli("init", "from-wheel", env=env).returncode == 0
    assert run_cli("init", "from-clone").returncode == 0
    assert read_directory("from-wheel") == read_directory("from-clone")
    example = ["prompts/v3.0.0.md", "prompts/v3.1.0.md", "--suite", "suite.yaml"]
    assert run_cli("gate", *example, cwd="from-wheel/data/complaints", env=env).returncode == 0


def test_help_imports_no_heavy_library():
    imports = run_python("-X", "importtime", "-m", "promptreg", "--help", check=True).stderr
    loaded = {line.split()[-1] for line in imports.splitlines()}
    assert not loaded & {"jinja2", "matplotlib", "numpy", "openai", "pandas", "pydantic", "scipy", "yaml"}


@pytest.mark.parametrize("console", [{}, {"PYTHONIOENCODING": "cp1252"}], ids=["ascii", "cp1252"])
def test_non_utf8_console_does_not_change_the_verdict_or_files(console):
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"} | console
    assert run_cli("init", "café", env=env).returncode == 0
    baseline, candidate = (COMPLAINTS / "prompts" / name for name in ["v3.0.0.md", "v3.0.1.md"])
    result = run_cli(
        "gate", baseline, candidate, "--suite", COMPLAINTS / "suite.yaml", "--out", "v.json", "--html", "r", env=env
    )
    assert result.returncode == 1 and "->" in result.stdout, result.stderr
    assert "→" in Path("r").read_text("utf-8")
    assert run_cli("verify", "v.json", env=env).returncode == 1


@pytest.mark.parametrize("workflow", WORKFLOWS, ids=lambda path: path.stem)
@pytest.mark.parametrize(
    ("source", "project", "should_install"),
    [
        (".", "promptreg", True),
        (".", "shop", False),
        ("promptreg", "promptreg", False),
        ("promptreg==0.1.0", "shop", False),
        ("git+https://example.com/o/promptreg@v1", "shop", True),
        ("promptreg-0.1.0-py3-none-any.whl", "shop", True),
    ],
)
def test_workflow_rejects_a_bare_package_name_and_the_users_project(workflow, source, project, should_install):
    [job] = yaml.safe_load(workflow.read_text("utf-8"))["jobs"].values()
    [script] = [step["run"] for step in job["steps"] if step.get("name") == "Install promptreg"]
    write_file("pyproject.toml", f'[project]\nname = "{project}"\n')
    result = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", 'python() { echo "python $*"; }\n' + script],
        env=os.environ | {"PROMPTREG_SOURCE": source},
        capture_output=True,
        text=True,
    )
    assert (result.returncode == 0) == ("pip install" in result.stdout) == should_install
    assert should_install or "PROMPTREG_SOURCE" in result.stdout
