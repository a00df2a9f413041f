"""Fills jobs from the cache where possible, and otherwise with requests."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, closing
from functools import cached_property, wraps
from pathlib import Path
from typing import Annotated, Self, TypedDict, Unpack

from pydantic import Field

from .._utils import PathLike, suggest_choice
from .._utils.event_loop import run_coroutine
from .._utils.progress import ProgressBar
from .._utils.validation import Settings, validate
from ..core import ErrorKind, Prompt, Sample, TrialError, is_mock_model, split_vendor
from ..errors import InputError, UnknownKeywordError
from ..providers.base import Provider
from .cache import Cache, find_cache_directory
from .jobs import Chain, Job, ModelState
from .scheduler import Scheduler
lazy from ..providers.chat import ChatProvider
lazy from ..providers.executor import ExecutorProvider
lazy from ..providers.function import FunctionProvider, FunctionTarget
lazy from ..providers.mock import find_mock_provider
lazy from ..providers.native import NativeProvider
lazy from .served_model import check_served_models

INTERRUPT_ERROR = TrialError(ErrorKind.REQUEST_LIMIT, "not sampled: the run was interrupted")


class SamplingOptions(TypedDict, total=False):
    """The keywords of every public function that sends requests. `run` documents them."""

    concurrency: int | None
    timeout: float | None
    cache_dir: PathLike | None
    max_calls: int | None
    max_cost: float | None
    executor: Executor | None


class _Limits(Settings):
    concurrency: int = Field(16, ge=1, le=1000)
    timeout: Annotated[float, Field(gt=0, allow_inf_nan=True, strict=True)] | None = None
    max_calls: int | None = Field(None, ge=0)
    max_cost: float | None = Field(None, ge=0)


class DryRunExit(Exception):
    """Ends a workflow before its first request, carrying the estimate to return."""


def accepts_sampling_options[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a public function with `**options`: reject unknown keywords, and return a dry run's estimate."""
    parameters = function.__code__.co_varnames[: function.__code__.co_argcount + function.__code__.co_kwonlyargcount]
    keywords = [*parameters, *inspect.get_annotations(SamplingOptions)]

    @wraps(function)
    def call_function(*args: P.args, **kwargs: P.kwargs) -> R:
        if unknown := [name for name in kwargs if name not in keywords]:
            suggestion = suggest_choice(unknown[0], keywords)
            raise UnknownKeywordError(f"{function.__qualname__}() has no keyword {unknown[0]!r}. {suggestion}")
        try:
            return function(*args, **kwargs)
        except DryRunExit as dry_run:
            return dry_run.args[0]

    return call_function


class Sampler(ExitStack):
    """The providers, cache, request limit and usage of one public call."""

    def __init__(self, dry_run: bool = False, **options: Unpack[SamplingOptions]) -> None:
        super().__init__()
        self.is_dry_run, self._executor = dry_run, options.pop("executor", None)
        if self._executor is not None and not isinstance(self._executor, Executor):
            raise InputError("executor must be a concurrent.futures executor. With Dask, pass client.get_executor().")
        self._cache_directory = Path(options.pop("cache_dir", None) or find_cache_directory())
        limits = validate(_Limits, options, "")
        self.scheduler = Scheduler(
            limits.concurrency, limits.timeout, limits.max_calls, limits.max_cost, self.get_model_state, self._store
        )
        self.usage = self.scheduler.usage
        self._model_states: dict[tuple[str, str], ModelState] = {}
        self._replayed_models: set[tuple[tuple[str, str], str | None]] = set()
        self._model_providers: dict[tuple[str | None, ...], Provider] = {}
        self._open_providers: set[Provider] = set()
        self.judge_providers: set[Provider] = set()  # opened with the first request, so a missing key costs nothing
        self.checks_served_models = False
        self.model_check_errors: dict[tuple[str | None, str], TrialError] = {}
        self._resumable_streams: dict[str, str] = {}
        # With `defers_interrupt`, KeyboardInterrupt is not raised, and the missing samples become INTERRUPT_ERROR.
        self.defers_interrupt = self.is_interrupted = self.is_waiting = False
        self.push(self._annotate_interrupt)
        # Called periodically with the completed and total sample counts. KeyboardInterrupt from it acts like Ctrl-C.
        self.on_progress: Callable[[int, int], None] = self.enter_context(closing(ProgressBar("sample"))).update

    def __enter__(self) -> Self:
        return self

    def _annotate_interrupt(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, KeyboardInterrupt):
            if any(state.is_observed for state in self._model_states.values()):
                error.add_note("Model outputs received so far are cached.")
            if self._resumable_streams:
                error.add_note("A rerun resumes this run if it starts within an hour of the last output.")
            if not self.defers_interrupt and any(not provider.cache_id for provider in self._open_providers):
                error.add_note("A function's outputs are not cached.")

    def open_resumable_stream(self, key: str) -> str:
        """Return a stream that no finished run has used. It is reused until `finish_resumable_runs` is called."""
        self._resumable_streams[key] = self.cache.open_run(key, self.is_dry_run)
        return self._resumable_streams[key]

    def finish_resumable_runs(self) -> None:
        while self._resumable_streams:
            self.cache.delete_run(*self._resumable_streams.popitem())

    def requires_model_check(self, job: Job) -> bool:
        return (
            self.checks_served_models
            and any(sample.is_cached and sample.served_model for sample in job.samples.values())
            and job.is_cacheable
            and not is_mock_model(job.model)
            and self.get_model_state(job).is_stale
        )

    @cached_property
    def cache(self) -> Cache:
        return self.enter_context(closing(Cache(self._cache_directory)))

    @property
    def has_replayed_outdated_samples(self) -> bool:
        """Whether a later response showed that cached samples already returned came from a replaced model."""
        return any(self._model_states[key].is_outdated(served_model) for key, served_model in self._replayed_models)

    def get_provider(self, target: Prompt | FunctionTarget, mock_directories: Iterable[Path]) -> Provider:
        if not isinstance(target, Prompt):
            return ExecutorProvider(target, self._executor) if self._executor else FunctionProvider(target.function)
        if not target.model:
            raise InputError(
                f"{target.name} names no model. Add `model: NAME` to its front matter, or write {target.name}@NAME."
            )
        if is_mock_model(target.model):
            return find_mock_provider(target.model, mock_directories)
        endpoint = target.settings.get("base_url"), target.settings.get("api_key_env")
        api = target.model.partition(":")[0]
        is_native = split_vendor(target.model)[0] is not None
        if (key := (api if is_native else None, *endpoint)) not in self._model_providers:
            self._model_providers[key] = NativeProvider(api, *endpoint) if is_native else ChatProvider(*endpoint)
        return self._model_providers[key]

    def get_model_state(self, job: Job) -> ModelState:
        if job.provider.cache_id is None:
            return ModelState()
        key = job.provider.cache_id, job.model
        if key not in self._model_states:
            self._model_states[key] = self.cache.read_model_state(*key)
        return self._model_states[key]

    def load_cached_samples(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            if job.is_cacheable:
                samples, job.expired_count = self.cache.read_samples(job)
                job.samples = {i: s for i, s in samples.items() if job.allows_multi_choice or not s.is_multi_choice}
        self._discard_outdated_samples(jobs)

    def fill_jobs(self, jobs: Sequence[Job]) -> None:
        """Give every job a sample, which may be an error, for each of its indices."""
        self.load_cached_samples(jobs)
        self.send_requests(jobs)  # any response also shows the served model
        if any(map(self.requires_model_check, jobs)):
            check_served_models(self, jobs)
        if self._discard_outdated_samples(jobs):
            self.send_requests(jobs)
        for job in jobs:
            self.usage.expired_sample_count += job.expired_count
            for sample in job.samples.values() if job.is_cacheable else ():
                if sample.is_cached:
                    self.usage.cached_sample_count += 1
                    self._replayed_models.add(((str(job.provider.cache_id), job.model), sample.served_model))

    def run_chains[Result](self, chains: Iterable[Chain[Result]]) -> list[Result]:
        """Advance all chains in lockstep, filling the jobs of each step in one batch, and return their results."""
        pending, results = dict(enumerate(chains)), {}
        while pending:
            jobs = []
            for index, chain in list(pending.items()):
                try:
                    jobs += next(chain)
                except StopIteration as stop:
                    results[index] = stop.value
                    del pending[index]
            self.fill_jobs(jobs)
        return [results[index] for index in sorted(results)]

    def _discard_outdated_samples(self, jobs: Sequence[Job]) -> bool:
        has_discarded = False
        for job in jobs:
            if job.is_cacheable and job.samples:
                state, count = self.get_model_state(job), len(job.samples)
                job.samples = {
                    i: s for i, s in job.samples.items() if not (s.is_cached and state.is_outdated(s.served_model))
                }
                has_discarded |= len(job.samples) < count
        return has_discarded

    def send_requests(self, jobs: Sequence[Job]) -> None:
        try:
            self.is_waiting = True
            if not self.is_interrupted:
                self._run_scheduler(jobs)
        except KeyboardInterrupt:
            if not self.defers_interrupt:
                raise
            self.is_interrupted = True
        finally:
            self.is_waiting = False
        for job in jobs if self.is_interrupted else ():
            job.samples = dict.fromkeys(job.indices, Sample(error=INTERRUPT_ERROR)) | job.samples

    def _run_scheduler(self, jobs: Sequence[Job]) -> None:
        if not (jobs := [job for job in jobs if not job.is_filled]):
            return
        assert not self.is_dry_run
        for provider in ({job.provider for job in jobs} | self.judge_providers) - self._open_providers:
            provider.open()
            self._open_providers.add(provider)
            self.callback(lambda provider: run_coroutine(provider.close()), provider)
        total = self.scheduler.completed_count + sum(len(job.indices) - len(job.samples) for job in jobs)

        def report_progress() -> None:
            self.on_progress(self.scheduler.completed_count, total)

        report_progress()  # raises if Stop was clicked between batches
        run_coroutine(self.scheduler.run(jobs), report_progress, self.scheduler.stop)

    def _store(self, samples: list[tuple[Job, int]]) -> None:
        if any(job.provider.cache_id for job, _ in samples):
            self.cache.write([(job, index) for job, index in samples if job.is_cacheable], self._model_states)
