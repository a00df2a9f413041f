"""Controls, the block tier's diagnosis, and the regression count of recorded runs."""

import random

import pytest
from helpers import get_system_text, get_user_text, make_cases, make_http_error, make_runs
from scipy.stats import binomtest

import promptreg as pr
from promptreg.sampling.rewrites import create_default_controls
from promptreg.stats.exact import compute_binomial_tail

BASE, CANDIDATE = "Classify the message.\n\nBe brief.\nUse one word.", "Label the message."
CASE_COUNT = 60


def get_ids(*indices):
    return {f"c{index:02}" for index in indices}


def configure_server(server, candidate, control, baseline=()):
    """Fail the given cases deterministically. Any other system message is a control."""
    failures = {BASE: baseline, CANDIDATE: candidate}
    server.generate = lambda body: "no" if get_user_text(body) in failures.get(get_system_text(body), control) else "ok"


def run_gate(candidate=CANDIDATE, cases=None, policy=None, **options):
    suite = pr.Suite(make_cases(CASE_COUNT) if cases is None else cases, tiers={"gate": policy or {}})
    return pr.gate(pr.Prompt(BASE, model="m"), pr.Prompt(candidate, model="m"), suite, **options)


def get_control_requests(server):
    return [
        body
        for body in server.requests
        if not get_system_text(body).startswith(CANDIDATE) and get_system_text(body) != BASE
    ]


def test_regressions_that_controls_share_warn(server):
    configure_server(server, get_ids(0, 1, 2), get_ids(0, 1, 3))
    verdict = run_gate()
    assert (verdict.decision, verdict.reasons[0].rule) == ("WARN", "wording_sensitivity")
    assert set(verdict.reasons[0].cases) == get_ids(0, 1, 2)
    assert set(verdict.cases.query("wording_sensitive").case_id) == get_ids(0, 1)
    assert "3 cases regressed. Neutral rewrites of the baseline break 3, including 2 of these." in str(verdict)


@pytest.mark.parametrize(
    ("candidate", "control", "outcome"),
    [
        (get_ids(0, 1), (), "insensitive"),
        (get_ids(4, 5, 6), get_ids(0, 1, 2, 3), "specific_regressions"),
        (get_ids(*range(7)), get_ids(*range(7)), "large_decrease"),
    ],
)
def test_block_stands(server, candidate, control, outcome):
    configure_server(server, candidate, control)
    verdict = run_gate()
    assert (verdict.decision, verdict.record.controls.outcome) == ("BLOCK", outcome)


def test_block_stands_if_only_the_controls_fix_other_cases(server):
    flaky = get_ids(10, 11, 12)
    configure_server(server, get_ids(0, 1, 2) | flaky, get_ids(0, 1, 2), baseline=flaky)
    verdict = run_gate()
    assert (verdict.decision, verdict.record.controls.outcome) == ("BLOCK", "net_decrease")


@pytest.mark.parametrize(
    "options",
    [
        {"policy": {"controls": 0}},
        {"policy": {"on_confirmed": "block"}},
        {"policy": {"bar": 0.99}},
        {"controls": []},
        {"cases": make_cases(CASE_COUNT, tier=["block"] + ["gate"] * (CASE_COUNT - 1))},
    ],
)
def test_controls_are_not_sampled_where_they_cannot_relax_the_block(server, options):
    configure_server(server, get_ids(0, 1), get_ids(0, 1))
    assert run_gate(**options).decision == "BLOCK"
    assert not get_control_requests(server)


def test_controls_are_not_sampled_without_a_block(server):
    configure_server(server, get_ids(0), get_ids(0))
    assert run_gate().decision == "WARN"
    assert not get_control_requests(server)


def test_a_later_edit_reuses_the_controls(server):
    failures = get_ids(0, 1)
    server.generate = lambda body: "no" if get_user_text(body) in failures and get_system_text(body) != BASE else "ok"
    run_gate()
    assert len({get_system_text(body) for body in get_control_requests(server)}) == 10
    server.requests.clear()
    assert run_gate(CANDIDATE + " Now.").decision == "WARN"
    assert not get_control_requests(server)


def test_user_controls_replace_the_defaults(server):
    configure_server(server, get_ids(0, 1), get_ids(0, 1))
    assert run_gate(controls=[pr.Prompt("Sort the message.", model="m")]).decision == "WARN"
    assert {get_system_text(body) for body in get_control_requests(server)} == {"Sort the message."}


def test_default_controls_keep_variables_and_case_text(server):
    cases = make_cases(CASE_COUNT, note="first\nsecond\n\nthird")
    base = "Classify.\n\nNote: {{ note }}\nBe brief."
    rendered = base.replace("{{ note }}", cases.note[0])
    server.generate = lambda body: "no" if get_user_text(body) < "c02" and get_system_text(body) != rendered else "ok"
    assert pr.gate(pr.Prompt(base, model="m"), pr.Prompt(f"Now. {base}", model="m"), cases).decision == "WARN"
    assert len({get_system_text(body) for body in server.requests}) == 12
    assert all(cases.note[0] in get_system_text(body) and len(body["messages"]) == 2 for body in server.requests)


def test_failed_control_requests_do_not_relax_the_block(server):
    def generate(body):
        if get_system_text(body) not in (BASE, CANDIDATE) and get_user_text(body) > "c40":
            return make_http_error(400, "The context length is exceeded.")
        return "no" if get_user_text(body) < "c02" and get_system_text(body) != BASE else "ok"

    server.generate = generate
    verdict = run_gate()
    assert (verdict.decision, verdict.record.controls.outcome) == ("BLOCK", "incomplete")


def test_request_limit_covers_controls(server):
    configure_server(server, get_ids(0, 1), get_ids(0, 1))
    run_gate(controls=[])  # caches every other trial
    verdict = run_gate(max_calls=100)
    assert len(get_control_requests(server)) == 100
    assert (verdict.decision, verdict.record.controls.outcome) == ("BLOCK", "incomplete")


def test_dry_run_bounds_the_control_requests(server):
    assert "Controls: at most 2,148 requests" in str(run_gate(dry_run=True))


@pytest.mark.parametrize("seed", range(3))
def test_sampling_noise_in_controls_does_not_excuse_a_regression(seed):
    generator = random.Random(seed)

    def create_target(failing_ids):
        return lambda input: "ok" if input not in failing_ids and generator.random() < 0.8 else "no"

    controls = [create_target(()) for _ in range(10)]
    verdict = pr.gate(
        create_target(()), create_target(get_ids(0, 1, 2, 3)), make_cases(CASE_COUNT), controls=controls, concurrency=1
    )
    assert not any(reason.rule == "wording_sensitivity" for reason in verdict.reasons)


def make_recorded_run(failing_ids, case_count=CASE_COUNT, trial_count=10):
    ids = sorted(get_ids(*range(case_count)))
    return make_runs({id: ("0" if id in failing_ids else "1") * trial_count for id in ids})


@pytest.mark.parametrize(("control", "decision"), [(get_ids(0, 1, 2), "WARN"), ((), "BLOCK")])
def test_decide_compares_with_recorded_controls(control, decision):
    runs = make_recorded_run(()), make_recorded_run(get_ids(0, 1, 2))
    assert pr.decide(*runs, controls=[make_recorded_run(control)] * 3).decision == decision


def make_flaky_run(seed, failing_count=0):
    """Return 1,000 cases at k=5, of which the last 600 are flaky."""
    generator = random.Random(seed)
    rates = [0] * failing_count + [1] * (400 - failing_count) + [0.5] * 600
    return make_runs(
        {f"c{i}": "".join("01"[generator.random() < rate] for _ in range(5)) for i, rate in enumerate(rates)}
    )


def test_recorded_run_passes_against_itself():
    assert pr.decide(make_flaky_run(0), make_flaky_run(1)).decision == "PASS"


def test_recorded_regressions_block_by_their_number():
    verdict = pr.decide(make_flaky_run(0), make_flaky_run(1, failing_count=15))
    reason = next(reason for reason in verdict.reasons if reason.rule == "regression_count")
    assert reason.decision == "BLOCK"
    assert {f"c{index}" for index in range(15)} <= set(reason.cases)


@pytest.mark.parametrize(
    ("count", "size", "probability"), [(2, 2, 1 / 11), (4, 15, 1 / 11), (0, 0, 0.5), (30, 200, 0.1)]
)
def test_binomial_tail_matches_scipy(count, size, probability):
    expected = binomtest(count, size, probability, "greater").pvalue if size else 1
    assert compute_binomial_tail(count, size, probability) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("base_outcomes", "cand_outcomes", "expected"),
    [
        ("1", "0", "Caused by this change: c00"),
        ("0", "0", "Already failing in the baseline: c00"),
        ("110", "110", "Flaky in the baseline too: c00"),
        ("1", "0" + "1" * 99, "Too few failures to attribute: c00"),
    ],
)
def test_block_tier_names_the_cause(base_outcomes, cand_outcomes, expected):
    def create_target(outcomes):
        symbols = iter(outcomes * 100)
        return lambda input: "ok" if input != "c00" or next(symbols) == "1" else "no"

    verdict = pr.gate(create_target(base_outcomes), create_target(cand_outcomes), make_cases(3, tier="block"))
    assert verdict.decision == "BLOCK"
    assert expected in verdict.reasons[0].message


def create_function(failing_indices):
    failing_ids = get_ids(*failing_indices)
    return lambda input: "no" if input in failing_ids else "ok"


def test_a_kind_that_fails_completely_blocks():
    cases = make_cases(100, kind=["legal"] * 5 + ["other"] * 95)
    controls = [create_function(range(10 + 5 * index, 15 + 5 * index)) for index in range(10)]
    verdict = pr.gate(create_function(()), create_function(range(5)), cases, controls=controls)
    assert (verdict.decision, verdict.record.controls.outcome) == ("BLOCK", "net_decrease")


def test_a_control_that_changes_the_meaning_is_discarded():
    controls = [create_function(range(30, 100)), *[create_function(())] * 9]
    assert (
        pr.gate(create_function(()), create_function(range(8)), make_cases(100), controls=controls).decision == "BLOCK"
    )


@pytest.mark.parametrize(
    ("text", "suffix", "control_count"),
    [("{{ input }}", "", 0), ("Translate.\nBe brief.\nText: {{ input }}\nFrench:", "\nText: {{ input }}\nFrench:", 9)],
)
def test_default_controls_rewrite_only_the_leading_instructions(text, suffix, control_count):
    controls = create_default_controls(pr.Prompt(text, model="m"), 10)
    assert len(controls) == control_count
    assert all(control.text.endswith(suffix) for control in controls)


def test_verdict_notes_controls_that_the_policy_disables(server):
    configure_server(server, get_ids(0, 1), get_ids(0, 1))
    verdict = run_gate(policy={"controls": 0}, controls=[pr.Prompt("Sort the message.", model="m")])
    assert verdict.decision == "BLOCK"
    assert "The given controls were not used" in str(verdict)
