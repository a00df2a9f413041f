import subprocess
from pathlib import Path

import pytest
import yaml
from helpers import get_system_text, run_cli, write_file

import promptreg as pr

QUARANTINE = {"owner": "operations", "expires": "2998-01-01"}


def run_git(*args):
    subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *args], check=True)


def commit_all():
    run_git("add", ".")
    run_git("commit", "-qm", "change")


def save_suite(edit=None):
    suite = {
        "cases": [{"id": name, "input": name, "expected": "ok"} for name in ("a1", "b2", "c3", "d4")],
        "tiers": {"block": {"k": 3}, "gate": {"k": 3, "bar": 0.5}},
        "checks": [{"contains": "o", "critical": True}],
        "quarantine": {"c3": dict(QUARANTINE)},
    }
    suite["cases"][0]["tier"], suite["cases"][3]["tier"] = "block", "report"
    if edit:
        edit(suite)
    write_file("suite.yaml", yaml.safe_dump(suite))


def save_prompt(text, path="prompt.md"):
    write_file(path, f"---\nmodel: m\n---\n{text}")


def run_gate(path="prompt.md", ref="HEAD"):
    return run_cli("gate", path, "--suite", "suite.yaml", "--base-ref", ref, "--out", "verdict.json")


@pytest.fixture(autouse=True)
def _create_repository(server, _isolate_test):
    run_git("init", "-q")
    save_prompt("Old.")
    save_suite()
    commit_all()


def test_baseline_prompt_and_referenced_files_are_read_from_base_ref(server):
    for text, kind in (("Old.", "text"), ("New.", "json_object")):
        write_file("prompts/a b.md", f"---\nmodel: m\nresponse_format: ../format.json\n---\n{text}")
        write_file("format.json", f'{{"type": "{kind}"}}')
        commit_all()
    assert run_gate("prompts/a b.md", "HEAD~1").returncode == 0
    requests = {(get_system_text(body), body["response_format"]["type"]) for body in server.requests}
    assert requests == {("Old.", "text"), ("New.", "json_object")}


def test_directory_symlink_is_resolved_at_base_ref(server):
    save_prompt("Old.", "v1/prompt.md")
    save_prompt("New.", "v2/prompt.md")
    Path("live").symlink_to("v1")
    commit_all()
    Path("live").unlink()
    Path("live").symlink_to("v2")
    server.generate = lambda body: "ok" if get_system_text(body) == "Old." else "no"
    assert run_gate("live/prompt.md").returncode == 1
    assert {get_system_text(body) for body in server.requests} == {"Old.", "New."}


@pytest.mark.parametrize(
    ("path", "ref", "expected_text"), [("new.md", "HEAD", "new.md"), ("prompt.md", "HEAD~1", "fetch-depth: 0")]
)
def test_new_file_or_shallow_clone_exits_2_before_any_request(server, monkeypatch, path, ref, expected_text):
    run_git("commit", "-qm", "later", "--allow-empty")
    run_git("clone", "-q", "--depth=1", Path.cwd().as_uri(), "clone")
    monkeypatch.chdir("clone")
    save_prompt("New.", path)
    result = run_gate(path, ref)
    assert (result.returncode, server.requests) == (2, []) and expected_text in result.stderr


@pytest.mark.parametrize(
    ("case_ids", "identifiers", "edit"),
    [
        (["b2"], [], lambda suite: suite["cases"].pop(1)),
        (["b2"], ["input"], lambda suite: suite["cases"][1].update(input="easier")),
        (["b2"], ["kind"], lambda suite: suite["cases"][1].update(kind="other")),
        (["b2"], ["expected"], lambda suite: suite["cases"][1].update(expected=["ok", "no"])),
        (["a1"], ["block", "gate"], lambda suite: suite["cases"][0].pop("tier")),
        (["b2"], ["gate", "report"], lambda suite: suite["cases"][1].update(tier="report")),
        (["b2"], ["quarantine"], lambda suite: suite["quarantine"].update(b2=dict(QUARANTINE))),
        (["c3"], ["quarantine"], lambda suite: suite["quarantine"]["c3"].update(expires="2999-01-01")),
        (["c3"], [], lambda suite: (suite.pop("quarantine"), suite["cases"][2].update(tier="report"))),
        (["a1", "b2", "c3"], ["check"], lambda suite: suite.pop("checks")),
        (["a1", "b2", "c3"], ["critical"], lambda suite: suite["checks"][0].pop("critical")),
        ([], ["tiers.block.k", "3", "2"], lambda suite: suite["tiers"]["block"].update(k=2)),
        ([], ["tiers.gate.k", "3", "2"], lambda suite: suite["tiers"]["gate"].update(k=2)),
        ([], ["tiers.gate.margin"], lambda suite: suite["tiers"]["gate"].update(margin=0.5)),
        ([], ["tiers.gate.bar", "0.5"], lambda suite: suite["tiers"]["gate"].pop("bar")),
        ([], ["tiers.gate.on_confirmed"], lambda suite: suite["tiers"]["gate"].update(on_confirmed="warn")),
    ],
)
def test_policy_relaxation_warns_and_identifies_the_change(case_ids, identifiers, edit):
    save_suite(edit)
    verdict = pr.gate("prompt.md", "prompt.md", "suite.yaml", base_ref="HEAD")
    [reason] = verdict.reasons
    assert (verdict.decision, reason.rule, reason.cases) == ("WARN", pr.Rule.RELAXATION, case_ids)
    assert all(identifier in reason.message.lower() for identifier in [*case_ids, *identifiers])


def test_stricter_policy_and_report_tier_edits_pass():
    def tighten_policy(suite):
        suite["cases"][3] = {"id": "e5", "input": "e5", "expected": "ok"}
        suite["cases"][1]["tier"] = "block"
        suite["checks"].append({"not_contains": "no"})
        suite["tiers"]["gate"].update(k=4, bar=0.9, margin=0.01, on_confirmed="block")
        del suite["quarantine"]

    save_suite(tighten_policy)
    assert pr.gate("prompt.md", "prompt.md", "suite.yaml", base_ref="HEAD").decision == "PASS"


@pytest.mark.parametrize(("baseline_text", "exit_code", "expected_text"), [("Old.", 0, "b2"), ("Other.", 2, "HEAD")])
def test_verify_compares_baseline_and_suite_with_base_ref(baseline_text, exit_code, expected_text):
    save_prompt(baseline_text, "copy.md")
    save_prompt("New.")
    save_suite(lambda suite: suite["cases"].pop(1))
    pr.gate("copy.md", "prompt.md", "suite.yaml", base_ref="HEAD").save("verdict.json")
    result = run_cli("verify", "verdict.json", "--base-ref", "HEAD")
    assert result.returncode == exit_code and expected_text in result.stdout + result.stderr


def break_cases(server, *case_ids):
    save_prompt("New.")
    server.generate = lambda body: (
        "no" if get_system_text(body) == "New." and body["messages"][-1]["content"] in case_ids else "ok"
    )


@pytest.mark.parametrize(("case_id", "exit_code"), [("b2", 1), ("unrelated", 0)])
def test_renamed_suite_is_compared_with_the_deleted_suite_that_shares_case_ids(server, case_id, exit_code):
    write_file("old/cases.csv", "id,input,expected,kind\na1,a1,ok,safety\nb2,b2,ok,other\n")
    write_file("old/suite.yaml", "cases: cases.csv\ntiers: {block: {kinds: [safety]}}")
    write_file("old/notes.txt", "Not a suite.")
    commit_all()
    run_git("rm", "-rq", "old")
    write_file("new.yaml", f"cases: [{{id: {case_id}, input: b2, expected: ok}}]")
    break_cases(server, "a1")
    result = run_cli("gate", "prompt.md", "--suite", "new.yaml", "--base-ref", "HEAD")
    assert result.returncode == exit_code and ("block-tier" if exit_code else "is new") in result.stdout


@pytest.mark.parametrize("case_ids", [["b1"], ["b1", "b2"]])
def test_one_accept_signs_off_demoted_cases(server, case_ids):
    def save_cases(tier):
        cases = [{"id": f"g{index}", "input": f"g{index}", "expected": "ok"} for index in range(60)]
        cases += [{"id": case_id, "input": case_id, "expected": "ok", "tier": tier} for case_id in case_ids]
        write_file("suite.yaml", yaml.safe_dump({"cases": cases}))

    save_cases("block")
    commit_all()
    save_cases("gate")
    break_cases(server, *case_ids)
    assert run_gate().returncode == 1
    pr.accept(case_ids, "verdict.json", owner="operations", reason="Obsolete")
    assert run_gate().returncode == 0
    assert [signoff.case_id for signoff in pr.Verdict.load("verdict.json").record.signoffs] == case_ids
    pr.promote("verdict.json", "baseline.jsonl", by="operations")


def test_accept_suite_requires_a_blocking_relaxation():
    save_suite(lambda suite: suite["cases"].pop(1))
    verdict = pr.gate("prompt.md", "prompt.md", "suite.yaml", base_ref="HEAD")
    with pytest.raises(pr.InputError, match="No policy relaxation blocks"):
        pr.accept("suite", verdict, owner="operations", reason="Obsolete")


@pytest.mark.parametrize(
    ("options", "advice"), [({"k": 1}, "Omit -k"), ({"select": "a1"}, "Omit --select"), ({}, "--base-ref HEAD")]
)
def test_verify_names_the_option_that_fixes_the_verdict(options, advice):
    save_prompt("New.")
    pr.gate("prompt.md", "prompt.md", "suite.yaml", **options).save("verdict.json")
    result = run_cli("verify", "verdict.json", "--base-ref", "HEAD")
    assert result.returncode == 2 and advice in result.stderr
