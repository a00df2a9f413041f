"""Baselines, sign-offs and promotions reject stale or partial results."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from helpers import get_user_text, make_cases, make_http_error, run_cli, write_file

import promptreg as pr


@pytest.fixture(autouse=True)
def _create_project(server):
    make_cases(25).to_csv("c.csv", index=False)
    write_file("p.md", "---\nmodel: old\n---\nSort it.")
    write_file("q.md", "---\nmodel: new\n---\nSort it well.")


def init_repository():
    for arguments in (["init", "-q", "-b", "main"], ["add", "."], ["commit", "-qm", "first"]):
        subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments], check=True)


def test_drift_is_inconclusive_when_baseline_covers_few_cases(server):
    small_baseline = pr.Baseline.capture("p.md", "c.csv", select="c00,c01,c02")
    assert pr.drift(small_baseline, "c.csv").decision == "INCONCLUSIVE"
    large_baseline = pr.Baseline.capture("p.md", make_cases(24))
    assert pr.drift(large_baseline, "c.csv").decision == "PASS"
    server.generate = lambda body: "no" if get_user_text(body) == "c24" else "ok"
    assert [(reason.decision, reason.cases) for reason in pr.drift(large_baseline, "c.csv").reasons] == [
        ("WARN", ["c24"])
    ]


def test_run_does_not_overwrite_a_baseline_and_overwrite_resamples_it(server):
    baseline_command = ["baseline", "p.md", "--suite", "c.csv", "--out", "b.jsonl", "-k", "1"]
    run_cli(*baseline_command)
    original_text = Path("b.jsonl").read_text()
    assert run_cli("run", "p.md", "--suite", "c.csv", "--out", "b.jsonl").returncode == 2
    assert Path("b.jsonl").read_text() == original_text
    server.generate = lambda body: "no"
    assert (
        "0 of 25" in run_cli(*baseline_command, "--overwrite").stdout
        and not pr.Baseline.load("b.jsonl").runs["passed"].any()
    )


def test_redact_removes_output_excerpt_from_errors(server):
    server.generate = lambda body: "Dear customer 555"
    gate_command = ["gate", "p.md", "q.md", "--suite", "c.csv"]
    assert "555" in run_cli(*gate_command).stderr and "555" not in run_cli(*gate_command, "--redact").stderr


def test_promote_rejects_candidate_that_regressed_after_the_gate(server):
    verdict = pr.gate("p.md", "q.md", "c.csv")
    server.generate = lambda body: "no"
    with pytest.raises(pr.StaleVerdictError, match="pass rate"):
        pr.promote(verdict, "b.jsonl", by="leads")
    assert not Path("b.jsonl").exists()


def test_small_k_regression_requires_signoff_on_the_unchanged_suite(server):
    pr.Baseline.capture("p.md", "c.csv", k=2).save("b.jsonl")
    server.generate = lambda body: (
        make_http_error(404) if body["model"] == "old" else "no" * (get_user_text(body) == "c01") or "ok"
    )
    verdict = pr.gate("b.jsonl", "q.md", write_file("s.yaml", "cases: c.csv\ntiers: {gate: {k: 2}}"))
    with pytest.raises(pr.InputError, match="c01"):
        pr.promote(verdict, "b.jsonl", by="leads")
    make_cases(25).assign(expected="fine").to_csv("c.csv", index=False)
    with pytest.raises(pr.StaleVerdictError, match=r"s\.yaml"):
        pr.accept("c01", verdict, owner="ops", reason="rare")


def test_verify_base_ref_accepts_promotion_and_new_prompt_but_rejects_model_override(server):
    pr.Baseline.capture("p.md", "c.csv").save("b.jsonl")
    init_repository()
    write_file("p.md", "---\nmodel: new\n---\nSort it.")
    write_file("first.md", "---\nmodel: new\n---\nHello.")
    pr.gate("b.jsonl", "p.md@old", "c.csv").save("other.json")
    assert (result := run_cli("verify", "other.json", "--base-ref", "main")).returncode == 2 and re.search(
        r"\bnew\b", result.stderr
    )
    pr.gate("first.md", "first.md", "c.csv").save("first.json")
    pr.promote(pr.gate("b.jsonl", "p.md", "c.csv").save("v.json"), "b.jsonl", by="leads")
    assert [run_cli("verify", name, "--base-ref", "main").returncode for name in ("v.json", "first.json")] == [0, 0]


def test_migration_note_on_partial_suite_does_not_recommend_switching(server):
    assert "Switch to" not in pr.migration_note("p.md", "new", "c.csv", select="c01")


def run_verify(*options):
    return run_cli("verify", "v.json", *options).returncode


def edit_verdict(**fields):
    write_file("v.json", json.dumps(json.loads(Path("v.json").read_text()) | fields))


def test_verify_target_must_have_the_effective_prompt_of_the_candidate():
    pr.gate("p.md", "q.md", "c.csv").save("v.json")
    write_file("no_model.md", "Sort it well.")
    write_file("other_text.md", "---\nmodel: new\n---\nSort it.")
    expected = {"q.md": 0, "no_model.md": 0, "other_text.md": 2, "q.md@old": 2, "app:answer": 2, "": 2}
    assert {target: run_verify("--target", target) for target in expected} == expected


def test_verify_base_ref_compares_the_baseline_with_the_target_at_the_ref():
    init_repository()
    pr.gate("q.md", "q.md", "c.csv").save("v.json")
    verdict = pr.gate("p.md", "q.md", "c.csv")
    write_file("p.md", Path("q.md").read_text())
    assert run_verify("--target", "p.md", "--base-ref", "main") == 2
    verdict.save("v.json")
    assert run_verify("--target", "p.md", "--base-ref", "main") == 0


def test_verify_target_compares_a_function_by_import_path_and_file():
    for path in ("app.py", "draft.py", "other/app.py"):
        write_file(path, "def answer(text):\n    return 'ok'\nreply = answer")
    run_cli("gate", "draft:answer", "app:answer", "--suite", "c.csv", "--out", "v.json")
    expected = {"app:answer": 0, "./app.py:answer": 0, "draft:answer": 2, "app:reply": 2, "p.md": 2}
    assert {target: run_verify("--target", target) for target in expected} == expected
    assert run_cli("verify", "../v.json", "--target", "app:answer", cwd="other").returncode == 2


def test_verdict_with_model_override_is_stale_until_the_file_names_that_model():
    init_repository()
    pr.gate("p.md", "p.md@new", "c.csv").save("v.json")
    assert (run_verify(), run_verify("--target", "p.md@new")) == (2, 0)
    with pytest.raises(pr.StaleVerdictError, match="names old"):
        pr.promote("v.json", "b.jsonl", by="leads")
    unrelated_verdict = pr.gate("q.md", "p.md@new", "c.csv")
    write_file("p.md", "---\nmodel: new\n---\nSort it.")
    assert (run_verify(), run_verify("--base-ref", "main")) == (0, 0)
    assert pr.promote("v.json", "b.jsonl", by="leads").prompt.model == "new"
    unrelated_verdict.save("v.json")
    assert run_verify("--base-ref", "main") == 2


def test_verify_accepts_stored_prompt_with_model_override_as_target():
    pr.Baseline.capture("p.md", "c.csv").save("b.jsonl")
    pr.gate("b.jsonl", "b.jsonl@new", "c.csv").save("v.json")
    assert run_verify("--target", "p.md@new") == 0


@pytest.mark.parametrize("source", ["option", "release 0.1.0", "stored candidate"])
def test_verify_and_promote_reject_k_below_the_default(source):
    if source == "stored candidate":
        pr.gate("p.md", pr.Baseline.capture("q.md", "c.csv", k=4).save("q.jsonl"), "c.csv").save("v.json")
    else:
        assert "k=4" in pr.gate("p.md", "q.md", "c.csv", k=4).save("v.json").read_text()
    if source == "release 0.1.0":
        edit_verdict(partial=None)
    assert run_verify() == 2
    with pytest.raises(pr.StaleVerdictError, match=r"k=4.*k=5"):
        pr.promote("v.json", "b.jsonl", by="leads")


def test_verify_counts_errors_as_trials():
    pr.gate("p.md", "q.md", "c.csv", max_calls=3).save("v.json")
    assert run_verify() == 3


def test_decision_that_contradicts_the_reasons_is_rejected_on_load(server):
    server.generate = lambda body: "ok" if body["model"] == "old" else "no"
    pr.gate("p.md", "q.md", "c.csv").save("v.json")
    edit_verdict(decision="PASS")
    with pytest.raises(pr.InputError, match=r"PASS.*BLOCK"):
        pr.Verdict.load("v.json")
    assert run_verify() == 2
