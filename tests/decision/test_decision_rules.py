"""The alphas, spending schedules and thresholds of docs/decision.md, tested on both sides of each boundary.

Outcomes are strings with one character per trial: 1 passes, 0 fails and e is an error.
"""

from collections import defaultdict
from itertools import chain, repeat

import pytest
from helpers import make_cases, make_runs

import promptreg as pr

ROUND_SIZES = (2, 3, 5, 5)  # trials per arm in the first confirmation rounds


def make_target(outcomes):
    """Return a target that follows `outcomes[case_id]`, and passes every later trial and every other case."""
    remaining = defaultdict(
        lambda: repeat("1"), {case: chain(trials, repeat("1")) for case, trials in outcomes.items()}
    )

    async def target(case_id):
        return {"1": "ok", "0": "wrong"}[next(remaining[case_id])]

    return target


def run_gate(cand_outcomes, suite):
    """Gate against a baseline that always passes. The first 5 outcomes of a case are its screening trials."""
    return pr.gate(make_target({}), make_target(cand_outcomes), suite, concurrency=1)


def run_decide(cand_outcomes, case_count, suite=None):
    """Decide against a baseline that always passes. Cases missing from `cand_outcomes` always pass."""
    trial_count = len(cand_outcomes["c00"])
    base_outcomes = dict.fromkeys(make_cases(case_count)["id"], "1" * trial_count)
    return pr.decide(make_runs(base_outcomes), make_runs(base_outcomes | cand_outcomes), suite)


def make_outcomes(failure_count, trial_count):
    return "0" * failure_count + "1" * (trial_count - failure_count)


def assign_case_ids(outcomes):
    return {f"c{index:02}": trials for index, trials in enumerate(outcomes)}


def make_two_trial_outcomes(inverse_p_value):
    """Return two-trial outcomes whose stratified p-value against a passing baseline is 1 / `inverse_p_value`.

    A case with two failures contributes a factor of 1/6, and a case with one failure a factor of 1/2.
    """
    outcomes = []
    for factor, trials in ((6, "00"), (2, "01")):
        while inverse_p_value % factor == 0:
            inverse_p_value //= factor
            outcomes.append(trials)
    assert inverse_p_value == 1, "inverse_p_value must be a product of powers of 6 and 2"
    return outcomes


def run_gate_with_first_round_p_value(inverse_p_value, suite):
    """c00 is the worst case in screening. After screening, the others fail only in the first round."""
    outcomes = ["11110" + trials for trials in make_two_trial_outcomes(inverse_p_value)]
    return run_gate(assign_case_ids(["00000", *outcomes, *["11110"] * (15 - len(outcomes))]), suite)


def make_two_kind_suite():
    return pr.Suite(make_cases(32, kind=["a"] * 16 + ["b"] * 16))


def get_rules(verdict):
    return {reason.rule for reason in verdict.reasons}


def get_confirmed_cases(verdict):
    return sorted(verdict.cases.query("confirmed")["case_id"])


def get_confirmation_trial_count(verdict, case_id):
    return verdict.cases.set_index("case_id").loc[case_id, "confirm_cand_runs"]


# Rule 3: the overall test and the tests of kinds.


@pytest.mark.parametrize(("inverse_p_value", "trial_count"), [(864, 2), (768, 5)])
def test_overall_test_spends_a_tenth_of_alpha_in_the_first_round(inverse_p_value, trial_count):
    # 0.0125 * 2/20 = 1/800
    verdict = run_gate_with_first_round_p_value(inverse_p_value, make_cases(20))
    assert (verdict.decision, get_rules(verdict)) == ("BLOCK", {"pack"})
    assert get_confirmation_trial_count(verdict, "c01") == trial_count


@pytest.mark.parametrize(("inverse_p_value", "trial_count"), [(1536, 2), (1296, 5)])
def test_overall_test_gets_60_percent_of_alpha_if_there_are_kinds(inverse_p_value, trial_count):
    # 0.6 / 800 = 1/1333
    verdict = run_gate_with_first_round_p_value(inverse_p_value, make_two_kind_suite())
    assert (verdict.decision, get_rules(verdict)) == ("BLOCK", {"pack"})
    assert get_confirmation_trial_count(verdict, "c01") == trial_count


@pytest.mark.parametrize(("inverse_p_value", "rules"), [(4096, {"pack", "kind"}), (3456, {"pack"})])
def test_kinds_split_40_percent_of_alpha_equally(inverse_p_value, rules):
    # 0.4 / 2 / 800 = 1/4000
    assert get_rules(run_gate_with_first_round_p_value(inverse_p_value, make_two_kind_suite())) == rules


@pytest.mark.parametrize(("inverse_p_value", "trial_count"), [(1728, 2), (1536, 5)])
def test_passes_and_graded_scores_each_get_half_of_alpha(inverse_p_value, trial_count):
    # 0.5 / 800 = 1/1600
    check = pr.checks.python(lambda output: 0.75 if output == "ok" else 0.0, name="quality")
    suite = pr.Suite(make_cases(20).drop(columns="expected"), checks=[check])
    verdict = run_gate_with_first_round_p_value(inverse_p_value, suite)
    assert (verdict.decision, get_rules(verdict)) == ("BLOCK", {"pack"})
    assert get_confirmation_trial_count(verdict, "c01") == trial_count


@pytest.mark.parametrize(("screening", "rule"), [(["11110"] * 3, "pack"), (["11110"] * 2, "case")])
def test_overall_test_requires_a_screening_p_value_of_at_most_20_percent(screening, rule):
    # The screening p-values are 1/8 and 1/4.
    verdict = run_gate(assign_case_ids(trials + "0" * 100 for trials in screening), make_cases(10))
    assert (verdict.decision, get_rules(verdict)) == ("BLOCK", {rule})


def test_overall_test_excludes_the_worst_case():
    verdict = run_gate_with_first_round_p_value(864, make_cases(20))
    assert get_confirmation_trial_count(verdict, "c00") == 0
    assert sorted(verdict.reasons[0].cases) == ["c01", "c02", "c03", "c04", "c05"]


@pytest.mark.parametrize(("margin", "decision", "rule"), [(0.5, "WARN", "case"), (0.49, "BLOCK", "pack")])
def test_decrease_must_exceed_the_margin(margin, decision, rule):
    # Without the worst case, 3 of 6 cases always fail: a decrease of exactly 0.5.
    suite = pr.Suite(make_cases(7), tiers={"gate": {"margin": margin, "on_confirmed": "warn"}})
    gated = run_gate(assign_case_ids(["0" * 105] * 4), suite)
    recorded = run_decide(assign_case_ids(["0" * 5] * 4), 7, suite)
    for verdict in (gated, recorded):
        assert (verdict.decision, verdict.reasons[0].rule) == (decision, rule)


@pytest.mark.parametrize(("bar", "decision", "reasons"), [(0.9, "PASS", []), (0.91, "BLOCK", [("bar", ["c00"])])])
def test_bar_blocks_only_below_its_value(bar, decision, reasons):
    verdict = run_gate({"c00": "11110"}, pr.Suite(make_cases(10), tiers={"gate": {"bar": bar}}))
    assert verdict.decision == decision
    assert [(reason.rule, reason.cases) for reason in verdict.reasons] == reasons


# Rule 4: the tests of single cases. In each pair of rows, the first changes if alpha is 5% lower, and the second
# if alpha is 5% higher.


@pytest.mark.parametrize(
    ("on_confirmed", "flagged_count", "failures_by_round", "trial_count"),
    [
        # alpha = 0.035
        ("warn", 1, (0, 0, 2, 3), 30),
        ("warn", 1, (0, 2, 1, 2), 60),
        # alpha = 0.035 / 2, because both flagged cases have the same screening outcomes
        ("warn", 2, (0, 1, 2, 3), 30),
        ("warn", 2, (0, 0, 3, 3), 20),
        # alpha = 0.0025
        ("block", 1, (0, 2, 1, 4), 100),
        ("block", 1, (0, 0, 1, 5), 100),
    ],
)
def test_case_is_confirmed_in_the_round_that_its_alpha_allows(
    on_confirmed, flagged_count, failures_by_round, trial_count
):
    confirmation = "".join(map(make_outcomes, failures_by_round, ROUND_SIZES, strict=True))
    outcomes = assign_case_ids(["00000" + confirmation] * flagged_count)
    suite = pr.Suite(make_cases(5), tiers={"gate": {"margin": 0.9, "on_confirmed": on_confirmed}})
    verdict = run_gate(outcomes, suite)
    assert verdict.decision == on_confirmed.upper()
    assert [(reason.rule, reason.cases) for reason in verdict.reasons] == [("case", list(outcomes))]
    assert get_confirmation_trial_count(verdict, "c00") == trial_count


# Rule 6: errors.


@pytest.mark.parametrize(("case_count", "decision"), [(20, "WARN"), (19, "INCONCLUSIVE")])
def test_errors_in_confirmation_trials_are_retested_as_failures(case_count, decision):
    verdict = run_gate({"c00": "00000" + "1e" * 50}, make_cases(case_count))
    assert verdict.decision == decision
    assert [(reason.rule, reason.cases) for reason in verdict.reasons] == [("errors", ["c00"])]


# Rule 7: recorded trials.


@pytest.mark.parametrize(("inverse_p_value", "is_rejected"), [(216, True), (192, False)])
def test_recorded_overall_alpha_is_half_a_percent(inverse_p_value, is_rejected):
    verdict = run_decide(assign_case_ids(["00", *make_two_trial_outcomes(inverse_p_value)]), 20)
    assert ("pack" in get_rules(verdict)) == is_rejected


@pytest.mark.parametrize(("inverse_p_value", "rules"), [(1024, {"pack", "kind"}), (864, {"pack"})])
def test_recorded_kinds_split_their_alpha_equally(inverse_p_value, rules):
    # 0.002 / 2 = 1/1000
    outcomes = assign_case_ids(["00", *make_two_trial_outcomes(inverse_p_value)])
    assert get_rules(run_decide(outcomes, 32, make_two_kind_suite())) & {"pack", "kind"} == rules


@pytest.mark.parametrize(
    ("case_count", "failure_count", "trial_count", "decision", "confirmed"),
    [
        (20, 4, 10, "WARN", ["c00"]),  # p = 0.043, alpha = 0.05
        (20, 4, 20, "PASS", []),  # p = 0.053
        (19, 5, 5, "BLOCK", ["c00"]),  # p = 0.0040, alpha = 0.005
        (19, 6, 10, "WARN", []),  # p = 0.0054
    ],
)
def test_recorded_case_alpha_depends_on_whether_one_case_blocks(
    case_count, failure_count, trial_count, decision, confirmed
):
    verdict = run_decide({"c00": make_outcomes(failure_count, trial_count)}, case_count)
    assert (verdict.decision, get_confirmed_cases(verdict)) == (decision, confirmed)


@pytest.mark.parametrize(
    ("failure_counts", "decision", "confirmed"),
    [
        # The thresholds are 0.025 for the smaller p-value and 0.05 for the larger.
        ((4, 4), "BLOCK", ["c00", "c01"]),  # p = 0.043 and 0.043
        ((4, 1), "PASS", []),  # p = 0.043 and 0.5
        ((5, 1), "WARN", ["c00"]),  # p = 0.016 and 0.5
    ],
)
def test_recorded_cases_are_confirmed_by_benjamini_hochberg(failure_counts, decision, confirmed):
    verdict = run_decide(assign_case_ids(make_outcomes(count, 10) for count in failure_counts), 20)
    assert (verdict.decision, get_confirmed_cases(verdict)) == (decision, confirmed)


# Budgets.


@pytest.mark.parametrize(
    ("measures", "inverse_p_value", "decision"),
    [
        (["output_tokens"], 1024, "BLOCK"),
        (["output_tokens"], 864, "WARN"),
        (["output_tokens", "input_tokens"], 2048, "BLOCK"),
        (["output_tokens", "input_tokens"], 1728, "WARN"),
    ],
)
def test_budgets_split_an_alpha_of_a_tenth_of_a_percent(measures, inverse_p_value, decision):
    suite = pr.Suite(make_cases(12), budgets={measure: {"rise": 0.1} for measure in measures})
    base = make_runs(dict.fromkeys(make_cases(12)["id"], "11"), input_tokens=100, output_tokens=10)
    outcomes = "".join(make_two_trial_outcomes(inverse_p_value)).ljust(len(base), "1")
    cand = base.assign(output_tokens=[20 if outcome == "0" else 10 for outcome in outcomes])
    verdict = pr.decide(base, cand, suite)
    assert (verdict.decision, get_rules(verdict)) == (decision, {"budget"})
