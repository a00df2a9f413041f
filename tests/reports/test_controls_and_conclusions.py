"""What reports state about controls, the change in pass rate and unconfirmed cases."""

import html
import json
import re
import shlex
import subprocess
from collections import Counter

import pytest
from helpers import get_system_text, get_user_text, make_cases, make_http_error, make_runs, run_cli, write_file

import promptreg as pr

SENSITIVE_IDS = {"c00", "c01", "c02"}


def render_reports(verdict):
    reports = str(verdict), verdict.to_markdown(), verdict.to_html(), verdict.to_junit()
    return [" ".join(html.unescape(report).replace("\\", "").split()) for report in reports]


def create_project(server, candidate_failures, control_failures=SENSITIVE_IDS):
    """Write prompts whose rewrites fail `control_failures`, or have errors if that is None."""

    def generate(body):
        failures = {"Sort it.": (), "Sort it now.": candidate_failures}.get(get_system_text(body), control_failures)
        if failures is None:
            return make_http_error(400) if get_user_text(body) < "c50" else "ok"
        return "wrong" if get_user_text(body) in failures else "ok"

    server.generate = generate
    for name, text in {"old": "Sort it.", "new": "Sort it now.", "a": "Do sort it.", "b": "Sort this."}.items():
        write_file(f"{name}.md", f"---\nmodel: m\n---\n{text}")
    make_cases(100).to_csv("cases.csv", index=False)
    write_file("suite.yaml", "cases: cases.csv\ntiers: {gate: {controls: 3}}")


def make_ids(start, stop):
    return {f"c{number:02}" for number in range(start, stop)}


def test_relaxed_block_lists_specific_regressions_first_and_marks_the_others(server):
    create_project(server, {*SENSITIVE_IDS, "c50"})
    note = pr.migration_note("old.md", "new.md", "suite.yaml")
    [verdict] = note.verdicts.values()
    assert verdict.decision == "WARN"
    for report in [*render_reports(verdict), note]:
        assert "4 cases regressed. Neutral rewrites of the baseline break 3, including 3 of these." in report
        assert "Specific to this change: c50. Wording-sensitive: c00, c01, c02." in report
        assert re.findall(r"general\)(, wording-sensitive)?", report) == ["", *[", wording-sensitive"] * 3]
        assert "already blocked" not in report
    ax = pr.plot.flips(verdict)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["", "c50", "c00", "c01", "c02"]
    assert [line.get_markerfacecolor() == "white" for line in ax.lines if line.get_marker() == "<"] == [0, 1, 1, 1]
    assert "wording-sensitive" in [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize(
    ("outcome", "candidate_failures", "control_failures", "expected_text"),
    [
        ("specific_regressions", make_ids(2, 9), SENSITIVE_IDS, "this change breaks too many cases"),
        ("net_decrease", make_ids(0, 5), SENSITIVE_IDS, "the net decrease exceeds"),
        ("large_decrease", make_ids(0, 20), SENSITIVE_IDS, "the decrease exceeds 10 points"),
        ("insensitive", SENSITIVE_IDS, (), "no neutral rewrite of the baseline was shown"),
        ("incomplete", SENSITIVE_IDS, None, "too many trials of the neutral rewrites had errors"),
    ],
)
def test_reports_explain_why_the_block_stands(server, outcome, candidate_failures, control_failures, expected_text):
    create_project(server, candidate_failures, control_failures)
    if outcome == "net_decrease":
        write_file("suite.yaml", "cases: cases.csv\ntiers: {gate: {controls: 3, margin: 0.01}}")
    note = pr.migration_note("old.md", "new.md", "suite.yaml")
    [verdict] = note.verdicts.values()
    assert (verdict.decision, verdict.record.controls.outcome) == ("BLOCK", outcome)
    for report in [*render_reports(verdict), note]:
        assert f"The block stands: {expected_text}" in report
    if outcome == "large_decrease":
        assert "not tested individually because the gate had already blocked" in str(verdict)


def test_control_option_is_repeatable_and_its_files_are_not_overwritten(server):
    create_project(server, SENSITIVE_IDS)
    arguments = ["gate", "old.md", "new.md", "--suite", "suite.yaml", "--control", "a.md", "--control", "b.md", "--out"]
    assert (run_cli(*arguments, "b.md").returncode, server.requests) == (2, [])
    assert run_cli(*arguments, "verdict.json").returncode == 0
    assert pr.Verdict.load("verdict.json").record.controls.break_counts == [3, 3]
    assert set(map(get_system_text, server.requests)) == {"Sort it.", "Sort it now.", "Do sort it.", "Sort this."}


def test_migration_note_accepts_targets_and_frames_as_controls(server):
    create_project(server, SENSITIVE_IDS)
    base, cand, control = (pr.run(f"{name}.md", "suite.yaml") for name in ("old", "new", "a"))
    for arguments, controls, expected in [
        (("old.md", "new.md", "suite.yaml"), [], "BLOCK"),
        (("old.md", "new.md", "suite.yaml"), ["a.md"], "WARN"),
        ((base, cand), None, "BLOCK"),
        ((base, cand), [control], "WARN"),
        ((base, cand, "suite.yaml"), ["a.md"], "WARN"),
    ]:
        [verdict] = pr.migration_note(*arguments, controls=controls).verdicts.values()
        assert verdict.decision == expected
    for arguments, controls in [(("old.md", "new.md", "suite.yaml"), [control]), ((base, cand), ["a.md"])]:
        with pytest.raises(pr.InputError, match="`controls`"):
            pr.migration_note(*arguments, controls=controls)


@pytest.mark.parametrize(
    ("case_count", "base_trials", "cand_trials", "conclusion", "expected_text"),
    [
        (30, "11000", "11111", "better", "the candidate is better"),
        (96, "11111", "11111", "no_worse_than_margin", "the candidate is no worse than the margin of 2 points"),
        (95, "11111", "11111", None, "is not ruled out"),
        (30, "11111", "11000", None, "The decrease exceeds the margin"),
        (30, "11110", "1eeee", None, "no conclusion is drawn"),
    ],
)
def test_conclusion_requires_support_from_the_interval(case_count, base_trials, cand_trials, conclusion, expected_text):
    verdict = pr.decide(*(make_runs(dict.fromkeys(make_ids(0, case_count), t)) for t in (base_trials, cand_trials)))
    stored = json.loads(verdict.save("verdict.json").read_text())["pass_rate_change"]
    assert stored["conclusion"] == verdict.pass_rate_change.conclusion == conclusion
    assert stored["low"] < stored["delta"] < stored["high"]
    assert all(expected_text in report and "95% interval" in report for report in render_reports(verdict))


@pytest.mark.parametrize(("tier", "expected_label"), [("gate", "lower"), ("block", "failed")])
def test_failure_that_does_not_recur_is_not_reported_as_broke(tier, expected_label):
    call_counts = Counter()

    def fail_once(text):
        call_counts[text] += 1
        return "wrong" if (text, call_counts[text]) == ("c00", 1) else "ok"

    verdict = pr.gate(lambda text: "ok", fail_once, make_cases(20, tier=tier))
    assert verdict.cases["change"][0] == "broke"
    for report in render_reports(verdict):
        assert f"5/5 → 4/5 {expected_label}" in report and not re.search(r"\bbroke\b", report, re.IGNORECASE)
        assert tier == "gate" or "c00 (5/5 → 4/5, then 20/20 → 20/20 in confirmation trials)" in report


def test_accept_command_in_the_relaxation_message_runs(server):
    create_project(server, {"case 1"})
    write_file("cases.csv", "id,input,expected,tier\ncase 1,case 1,ok,block\nb,b,ok,gate")
    for arguments in ("init -q", "add .", "-c user.name=test -c user.email=test@example.com commit -qm initial"):
        subprocess.run(["git", *arguments.split()], check=True)
    write_file("cases.csv", "id,input,expected,tier\ncase 1,case 1,ok,report\nb,b,ok,gate")
    verdict = pr.gate("old.md", "new.md", "suite.yaml", base_ref="HEAD")
    verdict.save("FILE")
    assert verdict.decision == "BLOCK"
    assert run_cli(*shlex.split(verdict.reasons[0].message.partition(": promptreg ")[2])).returncode == 0
    assert pr.gate("old.md", "new.md", "suite.yaml", base_ref="HEAD").decision == "WARN"
