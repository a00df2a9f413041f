"""The per-case view of paired runs that `diff` and verdicts show."""

from typing import Any

import numpy as np
import pandas as pd

from ..core import TIERS, Change
from ..stats import BoolArray, IntArray
from .pairing import PairedRuns, get_shared_values

COUNT_COLUMNS = ["base_passes", "base_runs", "cand_passes", "cand_runs"]


def compute_diff_columns(paired: PairedRuns) -> dict[str, Any]:
    """Return the columns of the diff frame, in the order of `paired.case_ids`."""
    counts, is_context_changed = paired.counts, _find_context_changes(paired)
    deltas = np.where(paired.is_edited, np.nan, 0 - counts.decreases)
    columns = {
        "case_id": paired.case_ids,
        "kind": paired.kinds,
        "tier": paired.tiers,
        "change": paired.changes,
        **dict(zip(COUNT_COLUMNS, counts.table_columns, strict=True)),
        "delta": deltas,
        "p_value": np.where(np.isnan(deltas), np.nan, counts.compute_case_p_values()),
        "broken_checks": _find_broken_checks(paired),
        "group": get_shared_values(*paired.arms, "group"),
        "context_changed": is_context_changed,
        "input": get_shared_values(*paired.arms, "input"),
    }
    for prefix, arm, is_better in ("base", paired.base, deltas < 0), ("cand", paired.cand, deltas > 0):
        # The example is a failure, else the pass with the lowest score, else an error. The better arm shows a pass.
        trials = arm.trials
        failure_priority = np.where(is_better[arm.case_indices], 1e301, -np.inf)
        priority = np.where(trials.passed == 0, failure_priority, np.nan_to_num(trials.score, nan=1e300))
        examples = arm.find_first_rows(np.where(arm.is_scored, priority, np.inf))
        columns[f"{prefix}_output"] = arm.get_case_values(trials.output, examples)
        columns[f"{prefix}_failure"] = arm.get_case_values(trials.failure, examples)
        columns[f"{prefix}_context"] = np.where(is_context_changed, arm.get_case_values(trials.context), np.array(None))
        columns[f"{prefix}_score"] = arm.compute_means(trials.score)
        columns[f"{prefix}_errors"] = arm.count_trials(~arm.is_scored)
        columns[f"{prefix}_model"] = arm.get_case_values(trials.model)
    return columns


def sort_worst_first(columns: dict[str, Any]) -> IntArray:
    """Return the case indices ordered by change, then delta, tier, p-value and score difference."""
    changes, tiers = pd.Index(list(Change)).get_indexer(columns["change"]), list(map(TIERS.index, columns["tier"]))
    score_differences = np.nan_to_num(columns["cand_score"] - columns["base_score"])
    return np.lexsort([score_differences, columns["p_value"], tiers, columns["delta"], changes])


def build_diff_frame(paired: PairedRuns) -> pd.DataFrame:
    columns = compute_diff_columns(paired)
    return pd.DataFrame(columns).iloc[sort_worst_first(columns)].reset_index(drop=True)


def _find_broken_checks(paired: PairedRuns) -> list[str | None]:
    names: list[list[str]] = [[] for _ in paired.case_ids]
    for name in paired.shared_checks:
        base, cand = (arm.compute_means(arm.get_scores(name)) for arm in paired.arms)
        for case_index in np.flatnonzero(~paired.is_edited & (cand < base - 1e-9)):
            names[case_index].append(name)
    return [", ".join(case_names) or None for case_names in names]


def _find_context_changes(paired: PairedRuns) -> BoolArray:
    is_changed = np.zeros(len(paired.case_ids), bool)
    tables = paired.base.trials, paired.cand.trials
    if any(any(table.context) for table in tables) and all("context" not in table.absent_columns for table in tables):
        base, cand = (
            pd.Series(arm.trials.context, arm.case_indices)[arm.is_scored]
            .fillna("")
            .map(str)
            .groupby(level=0)
            .agg(frozenset)
            for arm in paired.arms
        )
        shared = base.index.intersection(cand.index)
        is_changed[shared] = base[shared] != cand[shared]
    return is_changed
