"""`run`: sample and score one target."""

from collections.abc import Iterator
from typing import Literal, Unpack, overload

lazy import pandas as pd

from ..core import Trial
from ..core.trial import build_run_frame
from ..providers.target import Target, TargetLike, resolve_target
from ..sampling.arm import Arm
from ..sampling.pipeline import sample_trials
from ..sampling.sampler import Sampler, SamplingOptions, accepts_sampling_options
from ..suite.suite import Selection, Suite, SuiteLike, TrialCounts, load_suite
lazy from ..sampling.estimate import Estimate


class RunOptions(SamplingOptions, total=False):
    select: Selection


@overload
def run(
    target: TargetLike, suite: SuiteLike, k: TrialCounts = ..., *, dry_run: Literal[True], **options: Unpack[RunOptions]
) -> Estimate: ...
@overload
def run(
    target: TargetLike, suite: SuiteLike, k: TrialCounts = ..., *, dry_run: bool = ..., **options: Unpack[RunOptions]
) -> pd.DataFrame: ...
@accepts_sampling_options
def run(
    target: TargetLike,
    suite: SuiteLike,
    k: TrialCounts = None,
    *,
    select: Selection = None,
    dry_run: bool = False,
    **options: Unpack[SamplingOptions],
) -> pd.DataFrame | Estimate:
    """Sample a target on a suite, and score the outputs.

    Parameters
    ----------
    target : Prompt, str, Path, callable or Baseline
        A string is "path", "path@model" or "module:function".
    suite : Suite, str, Path or DataFrame
    k : int or dict, optional
        Trials per case, overall or by tier. The default is the suite's.
    select : str or list of str, optional
        Tags, kinds, tiers or ids of the cases to run.
    dry_run : bool
        Return an estimate of the requests and tokens instead of sending any request.
    **options
        ``concurrency`` (default 16), ``timeout`` (seconds per request, default 120), ``cache_dir``, ``max_calls``
        (the maximum number of requests), ``max_cost`` (in dollars), and ``executor`` (a `concurrent.futures.Executor`
        for a function target).

    Returns
    -------
    DataFrame
        One row per case and trial. ``passed`` is missing if the request or a check raised an error.
    """
    resolved, cases = resolve_target(target), load_suite(suite).select_trials(select, k)
    with Sampler(dry_run, **options) as sampler:
        return build_run_frame(iter_trials(resolved, cases, sampler))


def iter_trials(target: Target, suite: Suite, sampler: Sampler) -> Iterator[list[Trial]]:
    """Yield the screening trials of each case."""
    return (trials for _, trials in sample_trials(sampler, Arm(target, suite, sampler).create_screening_jobs()))
