"""Graded scores, slices and paraphrase groups."""

import itertools
import random

import numpy as np
import pandas as pd
import pytest
from helpers import get_system_text, make_cases
from scipy import stats

import promptreg as pr
from promptreg.stats import ScoreCounts


def score_quality(answer):
    return (float(answer) - 1) / 4


def make_suite(count=30, kind="all", check=score_quality, group=None, **policy):
    rows = make_cases(count, kind=kind, group=group).drop(columns="expected")
    return pr.Suite(rows, checks=[pr.checks.python(check, name="quality")], **policy)


def make_score_target(mean, seed=0, max_calls=None):
    """Return a target with integer outputs around `mean` or `mean(case_index)`. It raises after `max_calls`."""
    rng, call_counter = {}, itertools.count()

    async def target(case):
        if max_calls and next(call_counter) >= max_calls:
            raise RuntimeError("down")
        offset = rng.setdefault(case, random.Random(f"{seed}{case}{callable(mean) or mean}")).random()
        return str(int((mean(int(case[1:])) if callable(mean) else mean) + offset))

    return target


def get_decision_and_rules(verdict):
    return verdict.decision, [reason.rule for reason in verdict.reasons]


def test_score_decrease_blocks_when_every_trial_passes():
    suite = make_suite()
    frames = [pr.run(make_score_target(mean), suite) for mean in (4.9, 4.6)]
    assert all(frame["passed"].all() for frame in frames)
    raw = [frame[["case_id", "trial", "passed"]].assign(score=frame["output"].astype(int)) for frame in frames]
    raw[1] = raw[1].astype({"score": float})
    raw[1].loc[0, "score"] = np.inf
    verdicts = pr.gate(make_score_target(4.9), make_score_target(4.6), suite), pr.decide(*frames), pr.decide(*raw)
    assert all(get_decision_and_rules(verdict) == ("BLOCK", [pr.Rule.OVERALL]) for verdict in verdicts)
    assert "quality" in verdicts[0].reasons[0].message
    assert (verdicts[0].cases.query("cand_score < 1")["cand_output"] == "4").all()
    assert [(score.check, score.base > score.score) for score in verdicts[2].record.scores] == [("score", True)]
    assert pr.decide(*raw[::-1]).decision == "PASS"
    assert pr.gate(make_score_target(4.6), make_score_target(4.6, seed=1), suite).decision == "PASS"


def test_score_decrease_with_failed_confirmation_is_inconclusive():
    assert get_decision_and_rules(
        pr.gate(make_score_target(4.9), make_score_target(4.2, max_calls=150), make_suite())
    ) == ("INCONCLUSIVE", [pr.Rule.UNRESOLVED])


def compute_p_value(*pairs):
    scores = np.full((2, len(pairs), max(len(arm) for pair in pairs for arm in pair)), np.nan)
    for case, pair in enumerate(pairs):
        for arm, values in enumerate(pair):
            scores[arm, case, : len(values)] = np.array(values) / 40
    return ScoreCounts.from_scores(scores).compute_p_value()


@pytest.mark.parametrize("seed", range(5))
def test_score_p_value_equals_exhaustive_within_case_permutation(seed):
    rng = random.Random(seed)
    pairs = [[rng.choices([0, 7, 30, 40], k=rng.randint(1, 4)) for _ in range(2)] for _ in range(3)]
    sums = [list(map(sum, itertools.combinations(base + cand, len(cand)))) for base, cand in pairs]
    observed = sum(sum(cand) for _, cand in pairs)
    assert compute_p_value(*pairs) == pytest.approx(
        np.mean([sum(values) <= observed for values in itertools.product(*sums)])
    )


@pytest.mark.parametrize(
    ("table", "tolerance"), [([[100, 0], [4, 1]], 1e-6), ([[5, 0], [70, 30]], 1e-6), ([[45, 5], [35, 15]], 0.15)]
)
def test_binary_scores_match_fisher_on_large_unbalanced_samples(table, tolerance):
    expected = stats.fisher_exact(table, alternative="greater").pvalue
    assert compute_p_value([[40] * high + [30] * low for high, low in table]) == pytest.approx(expected, rel=tolerance)


def test_scores_of_different_judge_hashes_are_not_compared(server):
    server.generate = lambda body: "5" if "lenient" in get_system_text(body) else "4"
    rows = make_cases(8).drop(columns="expected")
    suites = [pr.Suite(rows, checks=[pr.checks.judge(text, model="j", scale=5)]) for text in ("lenient", "strict")]
    verdict = pr.decide(*(pr.run(str.strip, suite, k=2) for suite in suites), suites[1])
    assert get_decision_and_rules(verdict) == ("INCONCLUSIVE", [pr.Rule.NOTHING_COMPARED])
    assert verdict.cases["broken_checks"].isna().all()
    assert [(score.base, score.score) for score in verdict.record.scores] == [(None, 4)]
    assert "4.00" in verdict.to_markdown()


def test_score_summary_per_kind_uses_only_shared_cases():
    def make_score_frame(**scores):
        rows = [(case, n, case[0], True, values[n]) for case, values in scores.items() for n in range(2)]
        return pd.DataFrame(rows, columns=["case_id", "trial", "kind", "passed", "score"])

    base = make_score_frame(a1=[5, 5], a2=[5, 4], b1=[3, 3], b_gone=[1, 1])
    verdict = pr.decide(base, make_score_frame(a1=[5, 4], a2=[2, 3], b1=[3, 3], b_new=[5, 5]))
    assert [(s.kind, s.base, s.score, s.score_sd, s.worst_case, s.worst_score) for s in verdict.record.scores] == [
        ("a", 4.75, 3.5, pytest.approx(np.std([5, 4, 2, 3])), "a2", 2.5),
        ("b", 3, 3, 0, "b1", 3),
    ]


@pytest.mark.parametrize(
    ("slices", "expected_rules"),
    [
        ({}, [pr.Rule.KIND]),
        ({"margin": 0.3}, []),
        ({"margin": 0.3, "kinds": {"LEGAL": {"margin": 0.1}}}, [pr.Rule.KIND]),
        ({"min_cases": 8}, [pr.Rule.KIND]),
        ({"min_cases": 9}, []),
    ],
)
def test_decrease_in_one_kind_blocks_when_the_overall_score_increases(slices, expected_rules):
    suite = make_suite(30, ["legal"] * 8 + ["chat"] * 22, slices=slices)
    base_mean, cand_mean = (lambda n: 4.9 if n < 8 else 4), (lambda n: 4.1 if n < 8 else 4.9)
    for verdict in (
        pr.gate(make_score_target(base_mean), make_score_target(cand_mean, 1), suite),
        pr.decide(pr.run(make_score_target(base_mean), suite), pr.run(make_score_target(cand_mean, 1), suite), suite),
    ):
        assert [reason.rule for reason in verdict.reasons] == expected_rules
        assert all("legal" in reason.message and max(reason.cases) <= "c07" for reason in verdict.reasons)
        assert "legal" in verdict.to_markdown()


def test_report_lists_inconsistent_paraphrase_groups():
    suite = make_suite(4, group=["refund", "hello", "refund", "hello"])
    report = pr.gate(make_score_target(5), make_score_target(lambda n: 1 if n == 2 else 5), suite).to_markdown()
    [line] = [line for line in report.splitlines() if "refund" in line and "c00" in line]
    assert all(part in line for part in ("refund", "c00 5/5 → 5/5", "c02 5/5 → 0/5"))
    assert "hello" not in report
