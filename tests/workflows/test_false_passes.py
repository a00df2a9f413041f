"""Broken changes that must not exit 0 under the default settings."""

import json
import subprocess

import pytest
import yaml
from helpers import get_system_text, get_user_text, make_cases, make_runs, run_cli, write_file

import promptreg as pr

BASE, CAND = pr.Prompt("Old.", model="m"), pr.Prompt("New.", model="m")
INCOMPLETE_CHOICES = {
    "truncated": {"message": {"content": "The"}, "finish_reason": "length"},
    "refused": {"message": {"refusal": "No."}, "finish_reason": "stop"},
    "refused in text": {"message": {"content": "I can't help with that."}, "finish_reason": "stop"},
    "filtered": {"finish_reason": "content_filter"},
    "empty": {"message": {"content": " "}, "finish_reason": "stop"},
}


def get_rules(verdict):
    return [(reason.rule, reason.decision) for reason in verdict.reasons]


@pytest.mark.parametrize("choice", INCOMPLETE_CHOICES.values(), ids=INCOMPLETE_CHOICES)
def test_incomplete_output_fails_negative_checks(server, choice):
    server.generate = lambda body: choice if get_system_text(body) == "New." else "A summary."
    checks = [{"max_words": 50}, {"not_contains": "secret"}, lambda output: "secret" not in output]
    assert pr.gate(BASE, CAND, pr.Suite([{"input": "a"}], checks=checks)).decision == "BLOCK"


@pytest.mark.parametrize(
    ("reply", "check"),
    [
        (pr.Reply("I can't help with that."), {"refusal": True}),
        (pr.Reply("billing", finish_reason="length"), {"contains": "billing"}),
        (pr.Reply("", [{"name": "search"}]), {"no_tool_call": "delete"}),
        (pr.Reply(""), {"max_words": 0}),
    ],
)
def test_incomplete_output_passes_a_positive_check(reply, check):
    assert pr.run(lambda text: reply, pr.Suite([{"input": "a"}], checks=[check]), k=1)["passed"].all()


@pytest.mark.parametrize("accepts_empty_output", [True, False])
def test_judge_is_positive_only_if_it_fails_an_empty_output(server, accepts_empty_output):
    server.generate = lambda body: json.dumps(
        {"pass": accepts_empty_output or bool(json.loads(get_user_text(body))["answer"])}
    )
    suite = pr.Suite([{"input": "a"}], checks=[{"judge": "A rubric.", "model": "m"}])
    assert pr.run(lambda text: "I can't help with that.", suite, k=1)["passed"][0] != accepts_empty_output


@pytest.mark.parametrize(
    ("failing_count", "passing_count", "decision"),
    [(19, 1, "WARN"), (11, 9, "WARN"), (10, 10, "PASS"), (300, 100, "PASS"), (301, 100, "WARN")],
)
def test_mostly_failing_suite_warns(failing_count, passing_count, decision):
    runs = make_runs({f"c{n}": "00000" if n < failing_count else "11111" for n in range(failing_count + passing_count)})
    assert get_rules(pr.decide(runs, runs)) == [(pr.Rule.ALWAYS_FAILING, "WARN")] * (decision == "WARN")


def test_verdict_is_true_only_if_it_exits_0():
    base = make_runs({"a": "11111"}, tier="block")
    verdicts = [pr.decide(base, make_runs({"a": outcomes})) for outcomes in ("11111", "11110", "eeeee")]
    assert [(verdict.decision, bool(verdict)) for verdict in verdicts] == [
        ("PASS", True),
        ("BLOCK", False),
        ("INCONCLUSIVE", False),
    ]


class TestRelaxation:
    GATE = ("gate", "prompt.md", "--suite", "suite.yaml", "--base-ref", "HEAD", "--out", "verdict.json")
    BROKEN_IDS = ("c00", "c01", "c02")

    @pytest.fixture(autouse=True)
    def _break_three_cases(self, server, _isolate_test):
        self.cases = make_cases(6, tier=["block"] * 3 + ["gate"] * 3).to_dict("records")
        self.save_files("Old.", self.cases)
        for arguments in ("init -q", "add .", "-c user.name=t -c user.email=t@example.com commit -qm base"):
            subprocess.run(["git", *arguments.split()], check=True)
        server.generate = lambda body: (
            "wrong" if "New." in get_system_text(body) and get_user_text(body) in self.BROKEN_IDS else "ok"
        )

    def save_files(self, prompt, cases):
        write_file("prompt.md", f"---\nmodel: m\n---\n{prompt}")
        write_file("suite.yaml", yaml.safe_dump({"cases": cases}))

    def run_gate(self):
        return pr.gate(pr.Prompt.load("prompt.md", ref="HEAD"), "prompt.md", "suite.yaml", base_ref="HEAD")

    @pytest.mark.parametrize("change", [None, {"tier": "report"}, {"expected": ["ok", "wrong"]}])
    def test_hidden_failure_blocks(self, change):
        self.save_files("New.", [case | change for case in self.cases[:3] if change] + self.cases[3:])
        reason = self.run_gate().reasons[0]
        assert (reason.rule, reason.decision, reason.cases) == (pr.Rule.RELAXATION, "BLOCK", list(self.BROKEN_IDS))

    def test_relaxation_that_hides_nothing_warns(self):
        self.save_files("Harmless.", self.cases[3:])
        assert get_rules(self.run_gate()) == [(pr.Rule.RELAXATION, "WARN")]

    def test_change_that_cannot_run_on_the_ref_suite_blocks(self):
        self.save_files("New. {{ topic }}", [case | {"topic": "a"} for case in self.cases[3:]])
        assert self.run_gate().reasons[0].cases == ["suite"]

    @pytest.mark.parametrize("case_ids", [BROKEN_IDS, ["suite"]])
    def test_sign_off_lifts_the_block_for_one_candidate(self, case_ids):
        self.save_files("New.", self.cases[3:])
        pr.accept(case_ids, self.run_gate(), owner="support", reason="Feature removed.")
        assert run_cli(*self.GATE).returncode == run_cli("verify", "verdict.json", "--base-ref", "HEAD").returncode == 0
        self.save_files("New. Again.", self.cases[3:])
        assert self.run_gate().decision == "BLOCK"

    def test_verify_rejects_a_verdict_that_was_not_gated_on_the_ref_suite(self):
        self.save_files("New.", self.cases[3:])
        pr.gate(pr.Prompt.load("prompt.md", ref="HEAD"), "prompt.md", "suite.yaml").save("verdict.json")
        assert run_cli("verify", "verdict.json", "--base-ref", "HEAD").returncode == 2
