"""The decision rules of `gate`, on target functions with scripted outcomes."""

import itertools
import json
import re
from collections import Counter, defaultdict

import pytest
from helpers import API_KEY, COMPLAINTS, get_system_text, get_user_text, make_cases, make_http_error

import promptreg as pr


class ScriptedTarget:
    """A target that cycles through each case's outcomes: 1 passes, 0 fails, e raises. Other cases always pass."""

    def __init__(self, **outcomes):
        self.calls = Counter()
        self._outcomes = defaultdict(
            lambda: itertools.repeat("1"), {case_id: itertools.cycle(symbols) for case_id, symbols in outcomes.items()}
        )

    async def __call__(self, text):
        self.calls[text] += 1
        return {"1": "ok", "0": "wrong"}[next(self._outcomes[text])]


def run_gate(base, cand, suite, **options):
    verdict = pr.gate(base, cand, suite, concurrency=1, **options)
    return verdict, (verdict.decision, [reason.rule for reason in verdict.reasons])


def test_unchanged_stable_target_passes_without_confirmation_trials():
    verdict, outcome = run_gate(ScriptedTarget(), ScriptedTarget(), make_cases(20))
    assert (outcome, verdict.usage.calls) == (("PASS", []), 200)


@pytest.mark.parametrize(
    ("case_count", "broken_count", "on_confirmed", "decision"),
    [
        (20, 1, None, "WARN"),
        (19, 1, None, "BLOCK"),
        (80, 2, None, "BLOCK"),
        (20, 1, "block", "BLOCK"),
        (80, 2, "warn", "WARN"),
    ],
)
def test_confirmed_cases_warn_or_block_by_tier_size_and_policy(case_count, broken_count, on_confirmed, decision):
    ids = [f"c{n:02}" for n in range(broken_count)]
    suite = pr.Suite(make_cases(case_count), tiers={"gate": {"on_confirmed": on_confirmed}})
    verdict, outcome = run_gate(ScriptedTarget(), ScriptedTarget(**dict.fromkeys(ids, "0")), suite)
    assert outcome == (decision, [pr.Rule.CASE])
    confirmed = verdict.cases.query("confirmed")
    assert confirmed["case_id"].tolist() == ids
    assert (confirmed["confirm_base_passes"] >= 5).all() and (confirmed["confirm_cand_passes"] == 0).all()


def test_fixed_cases_do_not_offset_confirmed_cases():
    failing_outcomes = {f"c{n:02}": "0" for n in range(10, 20)}
    assert run_gate(ScriptedTarget(**failing_outcomes), ScriptedTarget(c00="0", c01="0"), make_cases(30))[1] == (
        "BLOCK",
        [pr.Rule.CASE],
    )


def test_screening_failures_alone_confirm_no_case():
    screening_failures = {f"c{n:02}": "00000" + "1" * 200 for n in range(8)}
    verdict, outcome = run_gate(ScriptedTarget(), ScriptedTarget(**screening_failures), make_cases(20))
    assert outcome == ("PASS", [])
    assert verdict.cases["status"].tolist().count("not confirmed") == 8


def test_small_decrease_in_every_case_blocks_by_overall_rule_and_stops_sampling():
    cand = ScriptedTarget(**{f"c{n:02}": ("1111101111" * 2)[n % 10 :][:10] for n in range(40)})
    assert run_gate(ScriptedTarget(), cand, make_cases(40))[1] == ("BLOCK", [pr.Rule.OVERALL])
    assert max(cand.calls.values()) <= 15


def test_decrease_within_margin_does_not_trigger_overall_rule():
    cand = ScriptedTarget(**{f"c{n:02}": ("1111101111" * 2)[n % 10 :][:10] for n in range(40)})
    assert (
        pr.Rule.OVERALL
        not in run_gate(ScriptedTarget(), cand, pr.Suite(make_cases(40), tiers={"gate": {"margin": 0.3}}))[1][1]
    )


def test_decrease_in_one_kind_blocks_despite_overall_increase():
    suite = make_cases(40, kind=["french"] * 10 + ["english"] * 30)
    base = ScriptedTarget(**{f"c{n:02}": "0" for n in range(20, 40)})
    verdict, outcome = run_gate(base, ScriptedTarget(**{f"c{n:02}": "110" for n in range(10)}), suite)
    assert outcome == ("BLOCK", [pr.Rule.KIND])
    assert "french" in verdict.reasons[0].message


def test_one_block_tier_failure_blocks_and_only_that_case_gets_confirmation_trials():
    verdict, outcome = run_gate(
        ScriptedTarget(), ScriptedTarget(c00="11110", c01="0"), make_cases(20, tier=["block"] + ["gate"] * 19)
    )
    assert (outcome, verdict.usage.calls) == (("BLOCK", [pr.Rule.BLOCK_TIER]), 240)


def test_bar_blocks_only_when_configured():
    def make_flaky_target():
        return ScriptedTarget(c00="11110", c01="11110")

    assert run_gate(make_flaky_target(), make_flaky_target(), make_cases(20))[1] == ("PASS", [])
    assert run_gate(make_flaky_target(), make_flaky_target(), pr.Suite(make_cases(20), tiers={"gate": {"bar": 0.95}}))[
        1
    ] == (
        "BLOCK",
        [pr.Rule.BAR],
    )


def test_critical_check_blocks_only_when_baseline_never_failed_it():
    suite = pr.Suite(make_cases(20), checks=[{"not_contains": "wrong", "critical": True}])
    one_failure = "0" + "1" * 200
    assert run_gate(ScriptedTarget(), ScriptedTarget(c03=one_failure), suite)[1] == ("BLOCK", [pr.Rule.CRITICAL])
    assert run_gate(ScriptedTarget(c03=one_failure), ScriptedTarget(c03=one_failure), suite)[1] == ("PASS", [])


@pytest.mark.parametrize(
    ("expires", "outcomes", "outcome"),
    [
        ("2999-01-01", "0", ("PASS", [])),
        ("2020-01-01", "1", ("WARN", [pr.Rule.QUARANTINE])),
        ("2020-01-01", "0", ("BLOCK", [pr.Rule.CASE, pr.Rule.QUARANTINE])),
    ],
)
def test_quarantine_applies_until_it_expires(expires, outcomes, outcome):
    suite = pr.Suite(make_cases(10), quarantine={"c00": {"owner": "operations", "expires": expires}})
    assert run_gate(ScriptedTarget(), ScriptedTarget(c00=outcomes), suite)[1] == outcome


def test_report_lists_flaky_and_always_failing_cases():
    verdict, _ = run_gate(ScriptedTarget(c00="10", c01="0"), ScriptedTarget(c00="10", c01="0"), make_cases(20))

    assert re.search(r"quarantine.*c00", str(verdict))
    assert re.search(r"(?i)always fail.*c01", str(verdict))


@pytest.mark.parametrize(
    ("base", "cand", "rule"),
    [
        ({}, {"c00": "e"}, pr.Rule.UNSCORED),
        ({}, {f"c{n:02}": "1e" for n in range(20)}, pr.Rule.ERRORS),
        ({"c00": "11111" + "e" * 200}, {"c00": "0"}, pr.Rule.UNRESOLVED),
    ],
)
def test_errors_that_could_mask_a_regression_are_inconclusive(base, cand, rule):
    verdict, outcome = run_gate(ScriptedTarget(**base), ScriptedTarget(**cand), make_cases(20))
    assert (outcome, verdict.exit_code) == (("INCONCLUSIVE", [rule]), 3)


def test_single_trial_error_does_not_prevent_pass():
    assert run_gate(ScriptedTarget(), ScriptedTarget(c00="e" + "1" * 200), make_cases(20))[1] == ("PASS", [])


def test_request_limit_during_confirmation_is_inconclusive():
    verdict, _ = run_gate(ScriptedTarget(), ScriptedTarget(c00="0"), make_cases(20), max_calls=202)
    assert (verdict.decision, verdict.reasons[0].rule, verdict.usage.calls) == (
        "INCONCLUSIVE",
        pr.Rule.REQUEST_LIMIT,
        202,
    )


def test_stale_cached_baseline_does_not_block(server):
    baseline, candidate = (pr.Prompt(text, model="m") for text in ("old", "new"))
    pr.run(baseline, make_cases(20))
    server.generate = lambda body: "wrong" if get_user_text(body) < "c10" else "ok"  # for both arms
    verdict = pr.gate(baseline, candidate, make_cases(20))
    assert (verdict.decision, (verdict.cases["change"] == "broke").sum()) == ("PASS", 10)


def test_candidate_with_only_errors_is_inconclusive(server):
    server.generate = lambda body: (
        make_http_error(500, headers={"Retry-After": 0}) if get_system_text(body) == "new" else "ok"
    )
    assert pr.gate(pr.Prompt("old", model="m"), pr.Prompt("new", model="m"), make_cases(3)).decision == "INCONCLUSIVE"


def test_metrics_are_reported_and_do_not_affect_the_decision():
    suite = pr.Suite(
        [{"input": "a", "kind": "normal", "expected.ok": True}, {"input": "b", "kind": "odd", "expected.ok": True}],
        metrics={"review_rate": {"field": "review", "kinds": ["normal"]}},
    )
    verdict = pr.gate(
        lambda text: {"ok": True, "review": text == "a"},
        lambda text: json.dumps({"ok": True, "review": text == "b"}),
        suite,
    )
    assert (verdict.decision, verdict.metrics[0].base, verdict.metrics[0].cand) == ("PASS", 1, 0)


def gate_example(candidate):
    return pr.gate(COMPLAINTS / "prompts/v3.0.0.md", f"{COMPLAINTS}/prompts/{candidate}", COMPLAINTS / "suite.yaml")


def test_example_rewording_blocks():
    verdict = gate_example("v3.0.1.md")
    assert (verdict.exit_code, verdict.reasons[0].cases) == (1, [f"e0{n}" for n in range(1, 7)])
    assert verdict.metrics[0].cand < 0.06 < 0.25 < verdict.metrics[0].base


def test_example_model_change_warns_about_one_case():
    verdict = gate_example("v3.0.0.md@stand-in/model-a-2026-09")
    assert (verdict.decision, verdict.cases.query("confirmed")["case_id"].tolist()) == ("WARN", ["n12"])


def test_example_improvement_passes():
    verdict = gate_example("v3.1.0.md")
    report = str(verdict)
    assert "simulated" in report.lower()
    assert report.startswith("PASS")
    assert "4.2%" in report and re.search(r"quarantine.*b04", report) and verdict.record.simulated


def test_verdict_notes_an_edit_that_changes_no_mock_model_trigger():
    baseline = pr.Prompt.load(COMPLAINTS / "prompts/v3.0.0.md")
    verdict = pr.gate(baseline, baseline.replace(text=f"{baseline.text} Thanks."), COMPLAINTS / "suite.yaml")
    assert len(set(verdict.record.notes) - set(gate_example("v3.1.0.md").record.notes)) == 1


def test_report_tier_errors_do_not_stop_confirmation(server):
    def generate(body):
        if get_user_text(body) >= "c24":
            return make_http_error(429, headers={"Retry-After": 0})
        return "wrong" if get_system_text(body) == "new" and get_user_text(body) < "c02" else "ok"

    server.generate = generate
    suite = make_cases(30, tier=["gate"] * 24 + ["report"] * 6)
    assert pr.gate(pr.Prompt("old", model="m"), pr.Prompt("new", model="m"), suite).decision == "BLOCK"


def test_function_error_has_api_key_redacted_and_includes_its_location(server):
    def raise_with_api_key(text):
        raise ValueError(f"bad key {API_KEY}")

    report = str(pr.gate(ScriptedTarget(), raise_with_api_key, make_cases(1)))
    assert "[redacted secret]" in report and "test_gate.py, line" in report and API_KEY not in report


def test_case_with_input_unused_by_the_prompt_raises_input_error(server):
    with pytest.raises(pr.InputError, match="input"):
        pr.run(pr.Prompt("Answer.", model="m"), [{"question": "Why?", "expected": "ok"}])


@pytest.mark.parametrize("entry_point", ["gate", "decide"])
@pytest.mark.parametrize(("safety_score", "is_critical"), [(0.8, False), (0.2, True)])
def test_critical_rule_ignores_check_name_in_output_text(entry_point, safety_score, is_critical):
    output = "alpha; safety: ok"
    safety = pr.checks.python(lambda text: safety_score if text == output else 0.8, name="safety", critical=True)
    suite = pr.Suite(make_cases(20), checks=[safety])
    targets = [lambda text: "ok", lambda text: output if text == "c00" else "ok"]
    if entry_point == "gate":
        verdict = pr.gate(*targets, suite)
    else:
        verdict = pr.decide(*(pr.run(target, suite) for target in targets), suite)
    reasons = {reason.rule: reason.cases for reason in verdict.reasons}
    if is_critical:
        assert (verdict.decision, reasons[pr.Rule.CRITICAL]) == ("BLOCK", ["c00"])
    else:
        assert (verdict.decision, reasons) == ("WARN", {pr.Rule.CASE: ["c00"]})


@pytest.mark.parametrize("source", ["endpoint", "function"])
@pytest.mark.parametrize("redact", [False, True])
def test_redacted_verdict_contains_no_error_message(server, source, redact):
    message = "private-customer-text"

    def raise_value_error(text):
        raise ValueError(message)

    server.generate = lambda body: make_http_error(400, message)
    candidate = pr.Prompt("new", model="m") if source == "endpoint" else raise_value_error
    verdict = pr.gate(ScriptedTarget(), candidate, make_cases(2))
    verdict = verdict.redacted() if redact else verdict
    assert sum(verdict.record.errors.values()) == 10
    saved_text = verdict.save("verdict.json").read_text(encoding="utf-8")
    for text in (saved_text, str(verdict), verdict.to_markdown(), verdict._repr_html_()):
        assert (message in text) != redact
