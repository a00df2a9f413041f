"""The decision rules of `decide`, which uses recorded trials and no confirmation trials."""

import pytest
from helpers import make_cases, make_runs

import promptreg as pr


def make_arm(case_count, k=5, **overrides):
    return make_runs({f"c{n:02}": overrides.get(f"c{n:02}", "1" * k) for n in range(case_count)})


def get_decision_and_rules(verdict):
    return verdict.decision, [reason.rule for reason in verdict.reasons]


def test_identical_runs_pass():
    assert get_decision_and_rules(pr.decide(make_arm(30), make_arm(30))) == ("PASS", [])


def test_overall_decrease_blocks():
    verdict = pr.decide(make_arm(40), make_arm(40, **{f"c{n:02}": "11110" for n in range(12)}))
    assert verdict.reasons[0].rule == pr.Rule.OVERALL
    assert verdict.exit_code == 1


def test_one_confirmed_case_warns_in_large_tier_and_blocks_in_small_tier():
    large, small = (pr.decide(make_arm(case_count), make_arm(case_count, c00="00000")) for case_count in (20, 19))
    assert (get_decision_and_rules(large), get_decision_and_rules(small)) == (
        ("WARN", [pr.Rule.CASE]),
        ("BLOCK", [pr.Rule.CASE]),
    )
    assert large.cases.query("confirmed")["case_id"].tolist() == ["c00"]


def test_broken_cases_warn_at_small_k_despite_more_fixed_cases():
    base = make_arm(60, 1, **{f"c{n:02}": "0" for n in range(30)})
    verdict = pr.decide(base, make_arm(60, 1, c58="0", c59="0"))
    assert get_decision_and_rules(verdict) == ("WARN", [pr.Rule.SMALL_K])
    assert verdict.reasons[0].cases == ["c58", "c59"]


def test_too_few_trials_to_detect_total_failure_is_inconclusive():
    assert get_decision_and_rules(pr.decide(make_arm(4, 1), make_arm(4, 1))) == (
        "INCONCLUSIVE",
        [pr.Rule.TOO_FEW_TRIALS],
    )


def test_block_tier_failure_blocks_and_reports_baseline_failure():
    frame = make_arm(3, c01="11110").assign(tier="block")
    verdict = pr.decide(frame, frame)
    assert get_decision_and_rules(verdict) == ("BLOCK", [pr.Rule.BLOCK_TIER])
    assert (
        verdict.reasons[0].cases == ["c01"]
        and verdict.reasons[0].message != pr.decide(make_arm(3).assign(tier="block"), frame).reasons[0].message
    )


@pytest.mark.parametrize(("outcomes", "decision"), [("1111e", "INCONCLUSIVE"), ("0111e", "BLOCK")])
def test_block_tier_error_is_inconclusive_unless_a_trial_fails(outcomes, decision):
    assert pr.decide(make_arm(3), make_arm(3, c00=outcomes), make_cases(3, tier="block")).decision == decision


@pytest.mark.parametrize(
    ("base", "cand", "outcome"),
    [
        (make_arm(30), make_arm(30, c00="eeeee"), ("INCONCLUSIVE", [pr.Rule.UNSCORED])),
        (make_arm(30, c00="eeeee"), make_arm(30), ("INCONCLUSIVE", [pr.Rule.UNSCORED])),
        (make_arm(30), make_arm(30, **{f"c{n:02}": "111ee" for n in range(15)}), ("INCONCLUSIVE", [pr.Rule.ERRORS])),
        (make_arm(30), make_arm(30, c00="1111e"), ("PASS", [])),
    ],
)
def test_errors_are_inconclusive_only_when_they_could_mask_a_block(base, cand, outcome):
    assert get_decision_and_rules(pr.decide(base, cand)) == outcome


def test_cases_in_only_one_arm_are_not_compared():
    assert get_decision_and_rules(pr.decide(make_arm(29), make_arm(30, c29="00000"))) == ("PASS", [])
    assert get_decision_and_rules(pr.decide(make_arm(30), make_arm(29))) == ("WARN", [pr.Rule.NOT_COMPARED])
    assert pr.decide(make_arm(30), make_arm(29), make_cases(30)).decision == "INCONCLUSIVE"
    assert pr.decide(make_arm(29), make_arm(29), make_cases(30)).decision == "INCONCLUSIVE"
    assert pr.decide(make_runs({"a": "11111"}), make_runs({"b": "11111"})).decision == "INCONCLUSIVE"


def test_no_passing_trial_in_either_arm_raises_input_error():
    with pytest.raises(
        pr.InputError,
    ):
        pr.decide(make_runs({"a": "000"}), make_runs({"a": "000"}))


def test_stricter_recorded_tier_applies():
    assert (
        pr.decide(make_arm(3).assign(tier="block"), make_arm(3, c00="11110").assign(tier="report")).decision == "BLOCK"
    )


@pytest.mark.parametrize(("score", "decision"), [("0.0", "BLOCK"), ("", "INCONCLUSIVE")])
def test_critical_check_score_is_parsed_from_string_column(score, decision):
    base = make_arm(30).assign(**{"check.contains": "1.0"})
    cand = base.copy()
    cand.loc[0, ["passed", "check.contains"]] = False, score
    suite = pr.Suite(make_cases(30), checks=[pr.checks.contains("ok", critical=True)])
    assert pr.decide(base, cand, suite).decision == decision
