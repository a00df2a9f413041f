"""`attribute`: whether the prompt or the model caused a regression, when both changed."""

from collections import Counter
from collections.abc import Sequence
from typing import Unpack

import numpy as np
import pandas as pd

from ..core import Case, Prompt
from ..errors import InputError
from ..providers.target import TargetLike, resolve_prompt
from ..sampling.arm import Arm, CaseJob
from ..sampling.arm_pair import ArmPair
from ..sampling.pipeline import sample_trials
from ..sampling.sampler import Sampler, SamplingOptions, accepts_sampling_options
from ..stats import compute_fisher_p_value, control_fdr
from ..suite.suite import Selection, SuiteLike, TrialCounts, load_suite

_ALPHA = 0.05

type PassCount = tuple[int, int]  # passes and scored trials


@accepts_sampling_options
def attribute(
    old: TargetLike,
    new: TargetLike,
    suite: SuiteLike,
    k: TrialCounts = None,
    *,
    runs: int = 20,
    select: Selection = None,
    **options: Unpack[SamplingOptions],
) -> pd.DataFrame:
    """Sample each regressed case with both prompts on both models.

    Parameters
    ----------
    old, new : Prompt, str, Path or Baseline
        The text, tools and response format count as the prompt; every other setting counts as the model.
    runs : int
        Confirmation trials per case and combination.
    suite, k, select, **options
        As for `run`.

    Returns
    -------
    DataFrame
        One row per case whose pass rate decreased in screening, with the pass rates ``old``, ``new_prompt``,
        ``new_model`` and ``new``. ``cause`` is "prompt", "model", "either", "pair", "unclear" or "not confirmed".
    """
    base, cand, cases = resolve_prompt(old), resolve_prompt(new), load_suite(suite).select_trials(select, k)
    indices = range(cases.select_trials(k=runs).k["gate"])
    with Sampler(**options) as sampler:
        direct = ArmPair.from_targets(base, cand, cases, sampler)
        crossed = ArmPair.from_targets(_combine(cand, base), _combine(base, cand), cases, sampler)
        arms = direct.base, crossed.base, crossed.cand, direct.cand
        jobs = direct.base.create_screening_jobs() + direct.cand.create_screening_jobs()
        screening = _count_passes(sampler, jobs, [direct.base, direct.cand])
        flagged = [case for case, ((a, n), (b, m)) in screening.items() if a * m > b * n or not n * m]
        jobs = [job for pair in (direct, crossed) for job in pair.create_confirmation_jobs(flagged, indices)]
        counts = _count_passes(sampler, jobs, arms)
    if sampler.scheduler.is_limit_reached:
        raise InputError(
            f"max_calls was reached after {sampler.usage.request_count:,} requests. Raise it and run again."
        )

    p_values = np.array([compute_fisher_p_value(*cells[0], *cells[-1]) for cells in counts.values()])
    rows: list[list[object]] = [
        [case.id, case.kind, case.tier, _classify_cause(cells, is_significant)]
        + [passes / trials if trials else np.nan for passes, trials in cells]
        + [p_value, base.model, cand.model]
        for (case, cells), p_value, is_significant in zip(
            counts.items(), p_values, control_fdr(p_values, _ALPHA), strict=True
        )
    ]
    rates = ["old", "new_prompt", "new_model", "new"]
    table = pd.DataFrame(
        rows, columns=["case_id", "kind", "tier", "cause", *rates, "p_value", "base_model", "cand_model"]
    )
    return table.sort_values(["p_value", "case_id"], ignore_index=True)


def _count_passes(sampler: Sampler, jobs: Sequence[CaseJob], arms: Sequence[Arm]) -> dict[Case, list[PassCount]]:
    tally = Counter((arm, trial.case, trial.passed) for arm, trials in sample_trials(sampler, jobs) for trial in trials)
    return {
        case: [(tally[arm, case, True], tally[arm, case, True] + tally[arm, case, False]) for arm in arms]
        for case in dict.fromkeys(job.case for job in jobs)
    }


def _combine(text_source: Prompt, model_source: Prompt) -> Prompt:
    settings = {key: text_source.settings.get(key) for key in ("tools", "tool_choice", "response_format")}
    prompt = model_source.replace(text=text_source.text, **settings)
    prompt.name, prompt.sources = text_source.name, text_source.sources
    return prompt


def _classify_cause(cells: list[PassCount], is_significant: bool) -> str:
    base, *single_changes, cand = cells
    if not all(trials for _, trials in cells):
        return "unclear"
    if not is_significant:
        return "not confirmed"
    is_prompt, is_model = (compute_fisher_p_value(*base, *cell) < _ALPHA for cell in single_changes)
    if is_prompt or is_model:
        return "either" if is_prompt and is_model else "prompt" if is_prompt else "model"
    return "pair" if all(compute_fisher_p_value(*cell, *cand) < _ALPHA for cell in single_changes) else "unclear"
