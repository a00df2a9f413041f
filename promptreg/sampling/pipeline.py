"""The path from jobs to trials: sample, complete conversations, judge, and score."""

import os
from collections.abc import Iterator, Sequence

from .._utils.secrets import find_secrets
from ..core import Trial
from .arm import Arm, CaseJob
from .jobs import REPLAY
from .sampler import DryRunExit, Sampler
from .scoring import Evaluation, score_samples
lazy from .conversation import continue_conversation
lazy from .estimate import estimate_usage
lazy from .judging import judge_sample

_BATCH_SIZE = 4000  # samples in memory at a time


def sample_trials(sampler: Sampler, case_jobs: Sequence[CaseJob]) -> Iterator[tuple[Arm, list[Trial]]]:
    """Yield the trials of each job, in order. In a dry run, raise DryRunExit with the estimate instead."""
    if sampler.is_dry_run:
        raise DryRunExit(estimate_usage(sampler, case_jobs))
    secrets = find_secrets(os.environ)
    for batch in _split_batches(case_jobs):
        sample_target(sampler, batch)
        for case_job, evaluations in zip(batch, _judge_samples(sampler, batch), strict=True):
            yield case_job.arm, score_samples(case_job, evaluations, secrets)
            case_job.job.samples.clear()


def sample_target(sampler: Sampler, case_jobs: Sequence[CaseJob]) -> None:
    """Fill the jobs and their references, including the later steps of conversations."""
    references = {id(job): job for case_job in case_jobs if (job := case_job.reference) and not job.job.is_filled}
    case_jobs = [*case_jobs, *references.values()]
    sampler.fill_jobs([case_job.job for case_job in case_jobs])
    sampler.run_chains(
        continue_conversation(job, index, case, arm.suite.policy.max_steps)
        for arm, case, job, _ in case_jobs
        if case.is_multi_step and job.provider is not REPLAY
        for index in job.indices
    )


def _judge_samples(sampler: Sampler, case_jobs: Sequence[CaseJob]) -> list[dict[int, Evaluation]]:
    chains = [
        judge_sample(sampler, job, index, case.checks, arm.get_check_context(case), arm.judge_providers, sample)
        for arm, case, job, reference in case_jobs
        for sample in [reference.job.samples[0] if reference else None]
        for index in (job.indices if case.judges else ())
    ]
    evaluations = iter(sampler.run_chains(chains))
    return [{index: next(evaluations) for index in job.indices} if case.judges else {} for _, case, job, _ in case_jobs]


def _split_batches(case_jobs: Sequence[CaseJob]) -> Iterator[Sequence[CaseJob]]:
    start = sample_count = 0
    for stop, case_job in enumerate(case_jobs, 1):
        sample_count += len(case_job.job.indices)
        if sample_count >= _BATCH_SIZE or stop == len(case_jobs):
            yield case_jobs[start:stop]
            start, sample_count = stop, 0
