import json
import re
from pathlib import Path

import pytest
from helpers import API_KEY, get_system_text, get_user_text, make_cases, make_http_error, run_cli, write_file
from matplotlib import pyplot

import promptreg as pr

SUITE = "cases.csv"


@pytest.fixture(autouse=True)
def _create_project(server):
    make_cases(24, tier=["block"] + ["gate"] * 23).to_csv(SUITE, index=False)
    for name in ("old", "new", "newer"):
        write_file(f"{name}.md", f"---\nmodel: m\n---\n{name}")
    pr.Baseline.capture("old.md", SUITE).save("base.jsonl")
    server.requests.clear()


def fail_cases(server, *ids, prompts=("new", "newer")):
    server.generate = lambda body: "wrong" if get_system_text(body) in prompts and get_user_text(body) in ids else "ok"


def test_baseline_file_has_header_and_one_line_per_trial_without_api_key():
    text = Path("base.jsonl").read_text()
    header, *trials = map(json.loads, text.splitlines())
    assert (header["format"], header["text"], header["served_models"], header["suite"]) == (1, "old", ["m"], SUITE)
    assert [(trial["case_id"], trial["trial"]) for trial in trials[4:6]] == [("c00", 4), ("c01", 0)]
    assert len(trials) == 120 and API_KEY not in text


def test_baseline_command_requires_overwrite_to_replace_a_file(server):
    original_text = Path("base.jsonl").read_text()
    result = run_cli("baseline", "new.md", "--suite", SUITE, "--out", "base.jsonl")
    assert (result.returncode, server.requests, Path("base.jsonl").read_text()) == (2, [], original_text)
    assert run_cli("baseline", "new.md", "--suite", SUITE, "--out", "base.jsonl", "--overwrite").returncode == 0
    assert pr.history("base.jsonl")["name"].tolist() == ["old.md", "new.md"]


def test_baseline_is_not_saved_when_a_case_has_only_errors(server):
    server.generate = lambda body: make_http_error(400) if get_user_text(body) == "c03" else "ok"
    assert run_cli("baseline", "new.md", "--suite", SUITE, "--out", "other.jsonl").returncode == 3
    assert not Path("other.jsonl").exists()


def test_truncated_baseline_raises_storage_error():
    write_file("base.jsonl", "".join(Path("base.jsonl").read_text().splitlines(True)[:-1]))
    with pytest.raises(pr.StorageError, match=r"base\.jsonl.*120"):
        pr.Baseline.load("base.jsonl")


def test_baseline_is_rescored_without_requests(server):
    make_cases(24, expected=["other"] + ["ok"] * 23).to_csv(SUITE, index=False)
    assert pr.summarize(pr.Baseline.load("base.jsonl")).loc[0, "passes"] == 115
    Path(SUITE).unlink()
    assert pr.summarize(pr.Baseline.load("base.jsonl")).loc[0, "passes"] == 120
    assert not server.requests


def test_stored_baseline_supplies_screening_and_its_prompt_supplies_confirmation(server):
    fail_cases(server, "c05")
    assert pr.diff(pr.Baseline.load("base.jsonl"), pr.run("new.md", SUITE)).loc[0, "case_id"] == "c05"
    verdict = pr.gate("base.jsonl", "new.md", SUITE, cache_dir="empty")
    assert (verdict.decision, verdict.cases.loc[0, "confirm_base_runs"] > 0) == ("WARN", True)
    assert {get_user_text(body) for body in server.requests if get_system_text(body) == "old"} == {"c05"}


def test_case_added_after_capture_is_gated_and_drift_reports_it_as_added(server):
    make_cases(25).to_csv(SUITE, index=False)
    fail_cases(server, "c24")
    assert pr.gate("base.jsonl", "new.md", SUITE).reasons[0].cases == ["c24"]
    verdict = pr.drift("base.jsonl", SUITE)
    assert (verdict.decision, verdict.cases.loc[0, "change"]) == ("PASS", "added")


@pytest.mark.parametrize("retirement", ["unknown", "replaced"])
def test_gate_uses_stored_trials_when_baseline_model_is_retired(server, retirement):
    def generate(body):
        if body["model"] == "m" and retirement == "unknown":
            return make_http_error(404, code="model_not_found")
        return "wrong" if get_user_text(body) in ("c05", "c06") else "ok"

    server.generate, server.served = generate, "m2"
    verdict = pr.gate("base.jsonl", "base.jsonl@m2", SUITE, cache_dir="empty")
    assert verdict.decision == "BLOCK" and any(re.search(r"\bm\b", note) for note in verdict.record.notes)
    assert not verdict.cases["confirm_base_runs"].any()


def test_drift_samples_only_the_candidate_and_bypasses_the_cache(server):
    assert pr.drift("base.jsonl", SUITE).decision == "PASS"
    fail_cases(server, "c05", "c06", prompts=["old"])
    server.served = "m-next"
    result = run_cli("drift", "base.jsonl", "--suite", SUITE)
    assert result.returncode == 1 and re.search(r"\bm\b.*m-next", result.stdout)
    assert len(server.requests) == 240 and not any("n" in body for body in server.requests)


def test_baseline_and_drift_accept_a_function_target():
    write_file("app.py", "def answer(text):\n    return 'ok'")
    assert run_cli("baseline", "app:answer", "--suite", SUITE, "--out", "app.jsonl").returncode == 0
    write_file("app.py", "def answer(text):\n    return 'wrong'")
    assert run_cli("drift", "app.jsonl", "--suite", SUITE).returncode == 1


def test_signoff_applies_to_one_candidate_until_promotion(server):
    fail_cases(server, "c05", "c06")
    pr.gate("base.jsonl", "new.md", SUITE).save("verdict.json")
    assert (
        run_cli("accept", "c05", "c06", "--verdict", "verdict.json", "--owner", "ops", "--reason", "rare").returncode
        == 0
    )
    assert pr.gate("base.jsonl", "newer.md", SUITE).decision == "BLOCK"
    verdict = pr.gate("base.jsonl", "new.md", SUITE)
    assert (verdict.decision, {signoff.owner for signoff in verdict.record.signoffs}) == (
        "PASS",
        {"ops"},
    ) and "ops" in str(verdict)
    pr.promote(verdict, "base.jsonl", by="lead")
    assert not pr.drift("base.jsonl", SUITE).record.signoffs


def test_removed_signoff_makes_the_verdict_stale(server):
    fail_cases(server, "c05")
    signoff_path = pr.accept("c05", pr.gate("old.md", "new.md", SUITE), owner="ops", reason="rare")
    pr.gate("old.md", "new.md", SUITE).save("verdict.json")
    signoff_path.unlink()
    assert (result := run_cli("verify", "verdict.json")).returncode == 2 and "c05" in result.stderr


@pytest.mark.parametrize(
    ("case", "owner", "expected_text"), [("c00", "ops", "c00"), ("zz", "ops", "zz"), ("c05", " ", "owner")]
)
def test_invalid_signoff_raises_and_writes_no_file(case, owner, expected_text):
    with pytest.raises(pr.InputError, match=expected_text):
        pr.accept(["c07", case], pr.gate("old.md", "new.md", SUITE), owner=owner, reason="rare")
    assert not list(Path().glob("*.signoffs.yaml"))


@pytest.mark.parametrize(
    ("broken_ids", "options", "expected_text"),
    [
        (["c00"], {}, "BLOCK"),
        (["c05"], {}, "c05"),
        ([], {"max_calls": 3}, "INCONCLUSIVE"),
        ([], {"select": "c01"}, "select"),
    ],
)
def test_promote_rejects_failing_unsigned_or_partial_verdict(server, broken_ids, options, expected_text):
    fail_cases(server, *broken_ids)
    with pytest.raises(pr.InputError, match=expected_text):
        pr.promote(pr.gate("base.jsonl", "new.md", SUITE, **options), "base.jsonl", by="lead")
    assert pr.Baseline.load("base.jsonl").prompt.text == "old"


def test_promote_rejects_verdict_after_baseline_or_candidate_changes():
    first, second = (pr.gate("old.md", name, SUITE) for name in ("new.md", "newer.md"))
    pr.promote(first, "base.jsonl", by="lead")
    with pytest.raises(pr.StaleVerdictError, match=r"base\.jsonl"):
        pr.promote(second, "base.jsonl", by="lead")
    write_file("new.md", "edited")
    with pytest.raises(pr.StaleVerdictError, match=r"new\.md"):
        pr.promote(first, "base.jsonl", by="lead")


def test_history_reports_cumulative_decrease_across_promotions(server):
    for prompt, broken_ids in (("new", ["c05"]), ("newer", ["c05", "c06"])):
        server.generate = lambda body: (
            "wrong"
            if get_user_text(body) in {"new": ["c05"], "newer": ["c05", "c06"]}.get(get_system_text(body), [])
            else "ok"
        )
        pr.gate("base.jsonl", f"{prompt}.md", SUITE).save("verdict.json")
        pr.accept(broken_ids[-1], "verdict.json", owner="ops", reason="rare")
        assert run_cli("promote", "--verdict", "verdict.json", "--out", "base.jsonl", "--by", "lead").returncode == 0
    history = pr.history("base.jsonl")
    assert history["pass_rate"].tolist() == pytest.approx([1, 23 / 24, 22 / 24])
    assert history["approved_by"].tolist()[1:] == ["lead", "lead"]
    assert list(pr.plot.history(history).lines[0].get_ydata()) == history["pass_rate"].tolist()
    pyplot.close("all")
    changes = pr.diff(pr.Baseline.load(history["file"][0]), pr.Baseline.load("base.jsonl"))
    assert changes.query("change == 'broke'")["case_id"].tolist() == ["c05", "c06"]
