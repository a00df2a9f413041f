import random

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import COMPLAINTS, make_cases, make_runs
from matplotlib import pyplot

import promptreg as pr
from promptreg.decision.block_tier import diagnose_block_tier
from promptreg.decision.source import CONFIRMATION_STAGES, StageCounts, count_passes
from promptreg.planning.forecast import estimate_diagnosis_requests
from promptreg.planning.simulation import CommonRandomTrialSource, SimulatedTrialSource, generate_uniform_variates


def make_passing_runs(case_count, **columns):
    return make_runs({f"c{n:02}": "11111" for n in range(case_count)}, **columns)


@pytest.fixture
def example():
    suite = pr.Suite.load(COMPLAINTS / "suite.yaml")
    return pr.run(COMPLAINTS / "prompts/v3.0.0.md", suite), suite


def test_power_without_a_baseline_is_exact():
    table = pr.power(k=5, fails=[0.45, 0.2, 0.1], cases=14)
    assert table["seen"].round(2).tolist() == [0.95, 0.67, 0.41]
    assert table["miss_bound"].round(3).tolist() == [0.042] * 3


def test_higher_block_k_increases_power_and_false_block_rate():
    table = pr.power(make_passing_runs(14, tier="block"), k=[1, 5, 20], fails=0.2).query("tier == 'block'")
    power, false_block_rate = (
        table.query("scenario == 'one'")["named"],
        table.query("scenario == 'unchanged'")["blocked"],
    )
    assert power.tolist() == pytest.approx([0.2, 0.672, 0.988], abs=0.02)
    assert 0 < false_block_rate.iloc[0] < false_block_rate.iloc[1] < false_block_rate.iloc[2] < 0.5


def test_predicted_block_tier_false_block_rate_matches_the_gate():
    rng = random.Random(0)

    async def target(text):
        return "ok" if rng.random() < 0.95 else "wrong"

    suite = pr.Suite(make_cases(4, tier="block"))
    predicted = pr.power(pr.run(target, suite, k=500), k=3).iloc[0]["blocked"]
    observed = sum(pr.gate(target, target, suite, k=3).decision == "BLOCK" for _ in range(60)) / 60
    assert predicted == pytest.approx(1 - 0.95**12, abs=0.08)
    assert observed == pytest.approx(predicted, abs=0.17)


def test_power_counts_multi_choice_requests_once_and_leaves_unknown_cost_missing():
    single_choice = make_passing_runs(30, input_tokens=100, output_tokens=10)
    multi_choice = single_choice.assign(input_tokens=100 * (single_choice["trial"] == 0))
    price = {"input": 1, "output": 4}
    single_choice_row, multi_choice_row = (
        pr.power(frame, k=5, price=price, repeats=50).iloc[0] for frame in (single_choice, multi_choice)
    )
    assert 150 <= single_choice_row["calls"] < 180 and 30 <= multi_choice_row["calls"] < 50
    assert single_choice_row["cost"] == pytest.approx(single_choice_row["calls"] * 140 / 1e6)
    assert pr.power(single_choice, k=5, repeats=10)["cost"].isna().all()


def test_plan_returns_the_minimum_k_and_valid_suite_yaml(example):
    goals = {"block": {"miss_rate": 0.01}, "gate": {"fails": 0.45, "chance": 0.75}}
    plan = pr.plan(*example, **goals, max_false_block=1).set_index("tier")
    assert plan["k"].tolist() == [22, 3]  # 14 × 22 trials ≥ 299, and 0.55³ < 0.25 < 0.55²
    assert plan["met"].all()
    tiers = yaml.safe_load("\n".join(plan["suite_yaml"]))
    assert pr.Suite(example[1].cases, tiers=tiers).k == {"block": 22, "gate": 3, "report": 5}
    assert tiers["gate"]["bar"] == 0.95


def test_plan_recommends_the_block_tier_for_an_unreachable_goal():
    row = pr.plan(make_passing_runs(25), gate={"fails": 0.03}, repeats=40).iloc[0]
    assert not row["met"]
    assert "block" in row["advice"]


def test_plan_reports_required_budget_and_affordable_k():
    baseline = make_passing_runs(10, tier="block")
    row = pr.plan(baseline, block={"fails": 0.2}, budget={"calls": 65}, max_false_block=1).iloc[0]
    assert not row["met"] and row["k"] == 11
    assert f"{np.ceil(row['calls']):.0f} in calls" in row["advice"] and "k=5" in row["advice"]


@pytest.mark.parametrize(
    ("options", "identifier"),
    [
        ({}, "goal"),
        ({"gate": {"fail": 0.2}}, "'fail'.*'fails'"),
        ({"gate": {"fails": 20}}, "gate.*fails"),
        ({"block": {"fails": 0.2}}, "block"),
        ({"gate": {"fails": 1}, "max_false_block": 10}, "max_false_block"),
        ({"gate": {"fails": 1}, "budget": {"cost": 1}}, "cost"),
    ],
)
def test_plan_rejects_an_invalid_goal(options, identifier):
    with pytest.raises(pr.InputError, match=identifier):
        pr.plan(make_passing_runs(5), repeats=10, **options)


def test_power_plot_draws_one_labelled_line_per_scenario(example):
    table = pr.power(*example, k=[1, 5], repeats=20)
    labels = [line.get_label() for line in pr.plot.power(table, "gate").lines]
    assert "block" in labels[0].lower() and "45%" in labels[1]
    band = pr.plot.power(table, "gate").collections[1].get_paths()[0].vertices[:, 1]
    assert set(band) == set(table.query("tier == 'gate' and scenario == 'one'")[["named_low", "named_high"]].stack())
    assert list(pr.plot.power(pr.power(k=[1, 2], fails=0.5)).lines[0].get_ydata()) == [0.5, 0.75]
    pyplot.close("all")


def test_k_slider_updates_the_plot_and_the_table(example):
    chooser = pr.choose_k(*example, repeats=20)
    before, initial_html = chooser.table.set_index("tier"), chooser._repr_mimebundle_()["text/html"]
    chooser.k["block"].value = 20
    after = chooser.table.set_index("tier")
    assert (
        after.loc["block", ["named", "false_block", "calls"]] > before.loc["block", ["named", "false_block", "calls"]]
    ).all()
    pd.testing.assert_series_equal(after.loc["gate"], before.loc["gate"])
    assert "image/png" in initial_html and chooser._repr_mimebundle_()["text/html"] != initial_html


def test_aa_test_reports_flaky_and_blocking_cases():
    rng = random.Random(0)

    async def target(text):
        return "wrong" if text in ("c00", "c05", "c06", "c07") and rng.random() < 0.4 else "ok"

    suite = pr.Suite(make_cases(20, tier=["block"] * 2 + ["gate"] * 18), tiers={"gate": {"bar": 0.95}})
    verdict = pr.gate(target, target, suite, concurrency=1)
    stability = verdict.record.steadiness
    assert (stability.flickering, list(stability.blocking_cases)) == (["c00", "c05", "c06", "c07"], ["c00"])
    assert stability.bar == 0.95 and stability.bar_miss_chance > 0.5
    assert "c00" in str(verdict)
    stable = pr.gate(target, target, suite, select="c01,c02,c03").record.steadiness
    assert (stable.flickering, stable.blocking_cases) == ([], {})
    assert pr.gate(target, lambda text: "ok", suite).record.steadiness is None


def test_false_blocks_do_not_count_towards_a_goal():
    baseline = make_runs({"a": "11111", "b": "11111", "failing": "00000"}, tier="block")
    assert not pr.plan(baseline, block={"sag": 0.0001}).loc[0, "met"]
    row = pr.plan(baseline, block={"miss_rate": 0.01}).iloc[0]
    assert not row["met"] and "33.3%" in row["advice"]  # the baseline's failure rate


def test_power_rejects_a_baseline_that_lacks_suite_cases():
    with pytest.raises(pr.InputError, match="c05"):
        pr.power(make_passing_runs(5), make_cases(6))


def make_block_tier_runs(case_count, failure_count, trial_count):
    outcomes = "0" * failure_count + "1" * (trial_count - failure_count)
    return make_runs({f"c{n:02}": outcomes for n in range(case_count)}, tier="block")


def test_uniform_variates_match_splitmix64_reference_outputs():
    expected = [0xE220A8397B1DCDAF / 2**64, 0x6E789E6AA1B965F4 / 2**64, 0x06C45D188009454F / 2**64]
    assert generate_uniform_variates(np.zeros(1, np.uint64), range(3))[0] == pytest.approx(expected, abs=1e-15)


def test_common_random_trials_are_independent_of_k_and_request_order():
    first, second = (CommonRandomTrialSource(np.full((2, 50), 0.5), False, np.random.default_rng(0)) for _ in range(2))
    screening = first.sample_initial_screening(20).passed
    confirmation = first.sample_confirmation(np.arange(50), range(20)).passed
    assert (second.sample_confirmation(np.array([7, 3]), range(5, 20)).passed == confirmation[:, [7, 3], 5:]).all()
    assert (second.sample_initial_screening(17).passed == screening[..., :17]).all()
    assert (screening == confirmation).mean() == pytest.approx(0.5, abs=0.05)
    assert (screening[0] == screening[1]).mean() == pytest.approx(0.5, abs=0.05)


def test_false_block_rate_of_the_bar_is_monotone_in_k():
    suite = pr.Suite(make_cases(20), tiers={"gate": {"bar": 0.9}})
    table = pr.power(make_passing_runs(20), suite, k=range(10, 20), repeats=30)
    blocked = table.query("tier == 'gate' and scenario == 'unchanged'")["blocked"]
    assert blocked.is_monotonic_increasing and blocked.max() > 0


def test_gate_tier_interval_is_the_wilson_interval():
    row = pr.power(make_passing_runs(25), k=5, sag=1, repeats=20).query("scenario == 'all'").iloc[0]
    assert row[["blocked_low", "blocked", "blocked_high"]].tolist() == pytest.approx([0.83887, 1, 1], abs=1e-5)


def test_block_tier_interval_matches_the_beta_posterior():
    # With one case and 1,000 trials the prior is negligible: these are the mean and quantiles of Beta(100, 900).
    row = pr.power(make_block_tier_runs(1, 100, 1000), k=1).iloc[0]
    assert row[["blocked_low", "blocked", "blocked_high"]].tolist() == pytest.approx([0.0822, 0.1, 0.1193], abs=0.002)


def test_block_tier_interval_includes_both_suites_that_a_short_baseline_cannot_distinguish():
    short, long = (pr.power(make_block_tier_runs(14, 0, trial_count), k=5).iloc[0] for trial_count in (5, 100))
    assert short["blocked_low"] < 0.001 and short["blocked_high"] > 1 - 0.99**70 and long["blocked_high"] < 0.1


@pytest.mark.parametrize(
    ("base_rate", "cand_rate", "case_count"), [(1, 0, 3), (1, 0, 30), (0, 0, 3), (0.9, 0.9, 10), (0.95, 0.2, 10)]
)
def test_estimated_diagnosis_requests_match_the_block_tier(base_rate, cand_rate, case_count):
    rates = np.repeat([[base_rate], [cand_rate]], case_count, axis=1).astype(float)
    source = SimulatedTrialSource(rates, False, np.random.default_rng(0))
    for _ in range(200):
        counts = count_passes(source.sample_outcomes(rates, 5, False).passed)
        if len(failing := np.flatnonzero(counts.cand_passes < 5)):
            stages = StageCounts(source.sample_confirmation, CONFIRMATION_STAGES, case_count)
            diagnose_block_tier(failing, counts, stages)
    expected = source.request_counts.sum() / 200
    assert estimate_diagnosis_requests(rates[:1], rates[1:], 5).sum() == pytest.approx(expected, rel=0.06)


def test_power_counts_control_requests_only_if_the_gate_tier_would_block():
    baseline = make_runs({f"c{n:02}": "1" * 100 for n in range(40)}, input_tokens=100, output_tokens=10)
    suites = [pr.Suite(make_cases(40), tiers={"gate": {"controls": count}}) for count in (10, 0)]
    tables = [pr.power(baseline, suite, k=5, fails=1, sag=1, repeats=20).query("tier == 'gate'") for suite in suites]
    difference = (tables[0].select_dtypes("number") - tables[1].select_dtypes("number")).set_index(tables[0].scenario)
    # One broken case of 40 only warns, and no control is sampled for a decrease above 10 points.
    assert difference["calls"].to_dict() == pytest.approx({"unchanged": 0, "one": 0, "several": 400, "all": 0}, abs=2)
    assert difference.loc["several", "input_tokens"] == pytest.approx(40_000, rel=0.01)
    assert not difference[["caught", "named", "blocked"]].any(axis=None)


def test_plan_reports_the_largest_k_within_the_false_block_limit():
    baseline = make_block_tier_runs(3, 10, 1000)  # 1 - 0.99^(3k) is 8.6% at k=3, 11.4% at k=4 and 28.2% at k=11
    row = pr.plan(baseline, block={"fails": 0.2}).iloc[0]
    assert (row["k"], row["met"], row["suite_yaml"]) == (11, False, "block: {k: 3}")
    assert row["false_block"] == pytest.approx(0.282, abs=0.02) and "No k meets both" in row["advice"]
    assert pr.plan(baseline, block={"fails": 0.2}, max_false_block=0.35).loc[0, "met"]
    assert "No k is within" in pr.plan(baseline, block={"fails": 0.2}, max_false_block=0.01).loc[0, "advice"]


@pytest.mark.parametrize("limit", [0.1, 0.35])  # each tier exceeds 0.1, and only their combination exceeds 0.35
def test_recommended_k_values_are_jointly_within_the_false_block_limit(example, limit):
    baseline, suite = pr.run(COMPLAINTS / "prompts/v3.0.0.md", example[1], k=10), example[1]
    plan = pr.plan(baseline, suite, block={"miss_rate": 0.01}, gate={"fails": 0.2}, max_false_block=limit, repeats=40)
    assert not plan["met"].all() and plan.loc[0, "whole_false_block"] > limit
    pass_probability = 1
    for tier, settings in yaml.safe_load("\n".join(plan["suite_yaml"])).items():
        table = pr.power(baseline, suite, k=settings["k"], repeats=40)
        pass_probability *= 1 - table.loc[table["tier"] == tier, "blocked"].iloc[0]
    assert 1 - pass_probability <= limit
