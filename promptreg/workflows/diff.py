"""`diff`: compare two runs case by case."""

import pandas as pd

from ..comparison.diff import build_diff_frame
from ..comparison.pairing import pair_frames


def diff(base: pd.DataFrame, cand: pd.DataFrame) -> pd.DataFrame:
    """Compare two runs without sending a request.

    Parameters
    ----------
    base, cand : DataFrame or Baseline
        The baseline's and the candidate's trials, with at least ``case_id``, ``trial`` and ``passed``.

    Returns
    -------
    DataFrame
        One row per case, worst first. Counts exclude errors, and ``change`` is "unknown" if an arm has only errors.
        The arm with the higher pass rate shows a passing output, and otherwise a failing one if there is one.
    """
    return build_diff_frame(pair_frames(base, cand))
