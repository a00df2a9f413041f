"""The scripts of the bundled GitHub workflows, run by bash in a temporary repository."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from helpers import COMPLAINTS, ROOT, make_http_error, write_file

PROMPT = Path("data/complaints/prompts/v3.0.0.md")


def load_workflow(name):
    workflow = yaml.safe_load((ROOT / ".github" / "workflows" / f"prompt-{name}.yml").read_text("utf-8"))
    return workflow, workflow["jobs"][name]


def run_git(*args):
    subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *args], check=True)


def run_step(name, step_id, **variables):
    workflow, job = load_workflow(name)
    [script] = [entry["run"] for entry in job["steps"] if entry.get("id") == step_id]
    runner = {
        "PATH": os.pathsep.join([str(Path("bin").absolute()), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "RUNNER_TEMP": str(Path("temp").absolute()),
        "GITHUB_STEP_SUMMARY": "summary.md",
        "GITHUB_ACTIONS": "true",
        "GITHUB_EVENT_NAME": "pull_request",
    }
    env = {**os.environ, **workflow["env"], **runner, **variables}
    return subprocess.run(["bash", "-eo", "pipefail", "-c", script], env=env, capture_output=True, encoding="utf-8")


def run_workflow(name, **variables):
    """Commit the working tree and run the workflow. Return the exit code, the log and the summary."""
    run_git("commit", "-qam", "change", "--allow-empty")
    result = run_step(name, "judge", **variables)
    assert run_step(name, "summary").returncode == 0
    return result.returncode, result.stdout + result.stderr, Path("summary.md").read_text("utf-8")


@pytest.fixture(autouse=True)
def _create_repository(server, _isolate_test):
    shutil.copytree(COMPLAINTS, "data/complaints")
    Path("temp").mkdir()
    run_git("init", "-q")
    run_git("add", ".")
    run_git("commit", "-qm", "base")
    run_git("update-ref", "refs/remotes/origin/main", "HEAD")


@pytest.mark.parametrize("name", ["gate", "drift", "verify"])
def test_workflow_is_unconditional_and_has_no_expression_in_a_script(name):
    workflow, job = load_workflow(name)
    assert "paths" not in str(workflow[True]) and "if" not in job  # YAML 1.1 reads `on` as true
    assert not [entry for entry in job["steps"] if "${{" in entry.get("run", "")]
    assert ("secrets." in str(workflow)) == (name != "verify")


@pytest.mark.parametrize("name", ["gate", "drift", "verify"])
def test_unchanged_example_passes(name):
    exit_code, log, summary = run_workflow(name)
    assert exit_code == 0 and "PASS" in summary.splitlines()[0], log


def test_regression_blocks_the_pull_request_and_writes_the_cache():
    shutil.copy(PROMPT.with_name("v3.0.1.md"), PROMPT)
    exit_code, log, summary = run_workflow("gate", OPTIONS="--redact --max-calls 5000")
    assert exit_code == 1 and "::error" in log and "BLOCK" in summary and "Subject:" not in summary
    assert Path("temp/answers/cache.sqlite").exists()


@pytest.mark.parametrize(
    ("branch", "before", "warning"),
    [
        ("topic", "0" * 40, "tiers.gate.margin"),
        ("main", "origin/main", "tiers.gate.margin"),
        ("main", "0" * 40, "against itself"),
    ],
)
def test_push_runs_the_smoke_cases_and_emits_a_warning(branch, before, warning):
    suite = Path("data/complaints/suite.yaml")
    write_file(suite, suite.read_text("utf-8").replace("margin: 0.02", "margin: 0.2"))
    exit_code, log, summary = run_workflow(
        "gate", GITHUB_EVENT_NAME="push", GITHUB_REF_NAME=branch, DEFAULT_BRANCH="main", BEFORE=before
    )
    assert exit_code == 0 and "partial" in summary.lower(), log
    assert [line for line in log.splitlines() if line.startswith("::warning") and warning in line]


@pytest.mark.parametrize(("name", "identifier"), [("gate", "OPENAI_API_KEY"), ("verify", PROMPT.name)])
def test_missing_api_key_or_stale_verdict_exits_with_code_2(server, name, identifier):
    server.generate = lambda body: make_http_error(401)
    write_file(PROMPT, "---\nmodel: m\n---\nNew.")
    exit_code, log, summary = run_workflow(name, OPENAI_API_KEY="")
    assert exit_code == 2 and identifier in log and "No verdict" in summary, log


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq, as GitHub's runners have")
@pytest.mark.parametrize(
    ("author", "call"), [("github-actions[bot]", "PATCH repos/o/r/issues/comments/7"), ("other", "POST repos/o/r")]
)
def test_comment_step_updates_only_its_own_comment(author, call):
    write_file("bin/gh", '#!/bin/sh\nif [ "$2" = --paginate ]; then cat pages; else echo "$@"; fi\n').chmod(0o755)
    write_file(
        "pages", "[]" + json.dumps([{"id": 7, "user": {"login": author}, "body": f"<!-- promptreg: {PROMPT} -->"}])
    )
    write_file("temp/report.md", "The report")
    assert call in run_step("gate", "comment", GITHUB_REPOSITORY="o/r", NUMBER="1").stdout
    assert Path("temp/comment.md").read_text() == f"<!-- promptreg: {PROMPT} -->\n\nThe report"


def test_verify_rejects_a_verdict_on_another_target():
    exit_code, log, _ = run_workflow("verify", TARGET=str(PROMPT.with_name("v3.0.1.md")))
    assert exit_code == 2 and "v3.0.1.md" in log


@pytest.mark.parametrize("name", ["gate", "drift", "verify"])
def test_public_repository_saves_no_raw_outputs_by_default(name):
    workflow, job = load_workflow(name)
    for step in job["steps"]:
        if step.get("uses", "").startswith(("actions/cache@", "actions/cache/save", "actions/upload-artifact")):
            assert "&& (github.event.repository.private || env.PUBLISH_OUTPUTS == 'true'" in step["if"]
            assert workflow["env"]["PUBLISH_OUTPUTS"] == "false"
