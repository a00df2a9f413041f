"""The request that checks which model is served under a name, before a gate reuses its cached samples."""

from collections.abc import Sequence
from dataclasses import replace

from ..core import ErrorKind, Sample, TrialError
from .jobs import Job
lazy from .sampler import Sampler


def find_unverified_jobs(sampler: Sampler, jobs: Sequence[Job]) -> dict[tuple[str | None, str], list[Job]]:
    """Group, by endpoint and model, the jobs whose cached samples require a served model check."""
    groups: dict[tuple[str | None, str], list[Job]] = {}
    for job in jobs:
        if sampler.requires_model_check(job):
            groups.setdefault((job.provider.cache_id, job.model), []).append(job)
    return groups


def check_served_models(sampler: Sampler, jobs: Sequence[Job]) -> None:
    """Send one uncached request per unverified model. If it fails, replace that model's cached samples with errors."""
    for key, group in find_unverified_jobs(sampler, jobs).items():
        if key not in sampler.model_check_errors:
            probe = replace(group[0], stream="served-model", indices=range(1), uses_cache=False, samples={})
            sampler.send_requests([probe])
            if not sampler.get_model_state(probe).is_stale:
                continue
            cause = probe.samples[0].error or TrialError(ErrorKind.REJECTED, "the response names no model")
            sampler.model_check_errors[key] = TrialError(
                cause.kind,
                f"Cached outputs of {probe.model} were not used: its served model was not observed in the last hour, "
                f"and the request to check it failed ({cause.kind}).",
            )
        for job in group:
            error = Sample(error=sampler.model_check_errors[key])
            job.samples = {index: error if sample.is_cached else sample for index, sample in job.samples.items()}
