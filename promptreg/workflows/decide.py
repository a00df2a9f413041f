"""`decide`: a verdict from two recorded runs."""

from collections.abc import Sequence

import pandas as pd

from .._utils import to_list
from ..comparison.pairing import pair_frames
from ..core.table import TrialTable
from ..decision.control_sources import RecordedControlSource
from ..decision.rules import apply_decision_rules
from ..suite.suite import Selection, SuiteLike, load_suite
from .verdict import Verdict
from .verdict_builder import build_verdict
lazy from .run import run


def decide(
    base: pd.DataFrame,
    cand: pd.DataFrame,
    suite: SuiteLike | None = None,
    *,
    select: Selection = None,
    controls: Sequence[pd.DataFrame] = (),
) -> Verdict:
    """Decide on two recorded runs, without confirmation trials.

    Parameters
    ----------
    base, cand : DataFrame or Baseline
        A Baseline is scored again by `suite`.
    suite : Suite, str, Path or DataFrame, optional
        The source of tiers, kinds and policy. The default is the frames' columns and the default policy.
    select : str or list of str, optional
        The part of `suite` that the frames cover.
    controls : list of DataFrame or Baseline, optional
        Runs of meaning-preserving rewrites of the baseline. If the candidate's regressions do not exceed theirs,
        BLOCK becomes WARN.

    Returns
    -------
    Verdict
    """
    cases = None if suite is None else load_suite(suite).select_trials(select)
    base, cand, *control_frames = (
        run(arm, cases) if cases and hasattr(arm, "record") and not isinstance(arm, pd.DataFrame) else arm
        for arm in (base, cand, *([controls] if isinstance(controls, pd.DataFrame) else to_list(controls)))
    )
    paired = pair_frames(base, cand, cases)
    tables = [TrialTable.from_frame(frame, f"controls[{index}]") for index, frame in enumerate(control_frames)]
    source = RecordedControlSource(tables, paired) if tables else None
    return build_verdict(apply_decision_rules(paired, cases, controls=source), cases)
