"""`summarize`: the statistics of one run."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .._utils import to_list
from ..comparison.summary import summarize_passes, summarize_scores
from ..core.table import parse_numbers, validate_run_frame
from ..errors import InputError
from ..stats import compute_failure_rate_bound, compute_wilson_interval


def summarize(frame: pd.DataFrame, by: str | Sequence[str] | None = None, k: int | None = None) -> pd.DataFrame:
    """Summarize a run, overall or by group.

    Parameters
    ----------
    frame : DataFrame or Baseline
    by : str or list of str, optional
        Columns to group by.
    k : int, optional
        The k of ``pass_k`` and ``pass_at_k``. The default is each group's most frequent number of scored trials.

    Returns
    -------
    DataFrame
        One row per group. ``pass_rate`` and ``score`` are means over cases. ``pass_k`` is the probability that k trials
        of a case all pass, and ``pass_at_k`` that at least one does. Intervals are Wilson's 95%, with cases as the
        sampling unit. ``miss_bound`` is the exact 95% upper bound on the failure rate of these cases.
    """
    group_columns = to_list(by)
    if k is not None and not (hasattr(k, "__index__") and k >= 1):
        raise InputError(f"k must be an integer >= 1, got {k!r}.")
    runs = validate_run_frame(frame, "The frame", group_columns)
    scores = np.where(runs["passed"].notna(), parse_numbers(runs["score"]), np.nan) if "score" in runs else np.nan
    keys = list(dict.fromkeys([*group_columns, "case_id"]))
    by_case = runs.assign(_score=scores, _square=scores**2).groupby(keys, dropna=False, sort=False)
    counts, moments = by_case["passed"].agg(["sum", "count", "size"]), by_case[["_score", "_square"]].mean().to_numpy()
    case_ids, (passes, trials, row_counts) = counts.index.get_level_values("case_id"), counts.to_numpy(int).T
    if k is not None and k > trials.max() > 0:
        raise InputError(f"k must be <= {trials.max()}, the most scored trials of any case, got {k}.")

    labels = counts.index.to_frame(index=False)[group_columns]
    codes = labels.groupby(group_columns, dropna=False).ngroup().to_numpy() if group_columns else 0 * trials
    groups = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    table = pd.DataFrame([summarize_passes(passes[g], trials[g], row_counts[g] - trials[g], k) for g in groups])
    for column, size_column in (("pass_rate", "scored_case_count"), ("pass_k", "complete_case_count")):
        low, high = compute_wilson_interval(table[column].to_numpy(), table.pop(size_column).to_numpy())
        table.insert(table.columns.get_loc(column) + 1, f"{column}_high", high)
        table.insert(table.columns.get_loc(column) + 1, f"{column}_low", low)
    table["miss_bound"] = compute_failure_rate_bound(*np.array([table["runs"] - table["passes"], table["runs"]]))
    summaries = [summarize_scores(case_ids[group], *moments[group].T) for group in groups]
    score_table = pd.DataFrame([summary._asdict() if summary else {} for summary in summaries])
    return pd.concat([labels.iloc[[group[0] for group in groups]].reset_index(drop=True), table, score_table], axis=1)
