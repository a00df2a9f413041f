"""Request scheduling: concurrency, retries, the fallback from `n`, and a circuit breaker per model."""

import asyncio
import random
import re
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from math import inf

from .._utils import format_count
from .._utils.progress import print_status
from ..core import ErrorKind, Reply, Sample, TrialError
from ..core.trial import sum_optional_values
from ..providers.base import Completion, Provider, RequestError, StreamSlice
from ..providers.pricing import compute_cost
from .jobs import Job, ModelState, UsageCounter
lazy from ..suite.policy import Price
lazy from .cost_limit import CostLimit

_MAX_ATTEMPTS = {ErrorKind.TIMEOUT: 2, ErrorKind.CONNECTION: 5, ErrorKind.SERVER: 5, ErrorKind.RATE_LIMIT: 8}
# The number of distinct requests that must fail permanently, with no success in between, to open the circuit.
_MAX_FAILED_REQUESTS = {ErrorKind.SERVER: 8, ErrorKind.REJECTED: 25} | dict.fromkeys(
    [ErrorKind.CONNECTION, ErrorKind.RATE_LIMIT, ErrorKind.TIMEOUT], 4
)
_MIN_TIMED_OUT_KEYS = 3  # one slow case accounts for two request keys, one per arm
_INITIAL_BACKOFF_S = 0.25
_MAX_TOTAL_BACKOFF_S = 120  # per sample
_STATUS_DELAY_S, _STATUS_INTERVAL_S = 10, 30
_REQUEST_LIMIT_ERROR = TrialError(ErrorKind.REQUEST_LIMIT, "not sampled: max_calls was reached")
_COST_LIMIT_ERROR = TrialError(ErrorKind.REQUEST_LIMIT, "not sampled: max_cost was reached")
_MAX_PROBE_WAIT_S, _MAX_PREFIX_WAIT_S = 2, 10  # for a rejection of `n`, and for a prompt cache entry
_N_CAP = re.compile(r"(?i)(greater than|exceeds?|at most|up to|less than or equal to|maximum(?: of| is)?|<=) (?!1\b)")


@dataclass(slots=True)
class _PendingRequest:
    job: Job
    start: int
    n: int
    n_limit: int = 0  # if it replaces a failed multi-choice request, the `n` to try next
    failure_count: int = 0
    total_backoff_s: float = 0


@dataclass
class _CircuitBreaker:
    has_succeeded: bool = False
    failed_keys: set[str] = field(default_factory=set)  # since the last success
    error: TrialError | None = None  # set while the circuit is open
    has_responded: bool = False  # with an error, since the last success
    timeout_count: int = 0  # of first attempts, since the last response
    timed_out_keys: set[str] = field(default_factory=set)  # since the last success
    timeout_error: TrialError | None = None  # the latest
    is_unresponsive: bool = False  # the circuit stays open in later batches


@dataclass
class Scheduler:
    concurrency: int
    timeout_s: float | None  # None selects each provider's default
    max_requests: int | None
    max_cost: float | None
    get_model_state: Callable[[Job], ModelState]
    store_samples: Callable[[list[tuple[Job, int]]], None]

    def __post_init__(self) -> None:
        self.usage, self.completed_count, self.is_limit_reached = UsageCounter(), 0, False
        self.prices: dict[str, Price] = {}
        self._cost_limit = None if self.max_cost is None else CostLimit(self.max_cost)
        self._written_prefixes: set[str] = set()
        self._window = float(self.concurrency)  # halves on a rate limit, and grows with each success
        self._throttle_time = self._response_time = 0.0
        self._is_stopping, self._wakeup = False, asyncio.Event()
        self._timeouts: dict[asyncio.Timeout, Job] = {}  # of the requests in flight
        self._breakers: defaultdict[tuple[Provider, str], _CircuitBreaker] = defaultdict(_CircuitBreaker)

    async def run(self, jobs: Iterable[Job]) -> None:
        """Request the missing samples of `jobs`, in order. Received samples are stored even if this is cancelled."""
        self._queue = deque(request for job in jobs for request in _create_requests(job))
        self._prefix_counts: Counter[str] = Counter()  # of this batch's samples
        for request in self._queue:
            self._prefix_counts[request.job.prefix.key if request.job.prefix else ""] += request.n
        self._leader: asyncio.Task[None] | None = None  # a request whose outcome the queue waits for
        self._is_leader_late = False  # if so, this batch waits for no other
        self._rejected_n: set[tuple[Provider, str]] = (
            set()
        )  # until a single-choice request shows whether `n` is the cause
        self._tasks: set[asyncio.Task[None]] = set()
        self._unstored: list[tuple[Job, int]] = []
        self._in_flight_count = 0
        self._fatal_error: BaseException | None = None
        for key, breaker in self._breakers.items():
            # Slow failures finish last, and can open the circuit of a working model.
            if breaker.has_succeeded and not breaker.is_unresponsive:
                self._breakers[key] = _CircuitBreaker(has_succeeded=True)
        self._response_time = time.monotonic()
        self._status_timer = asyncio.get_running_loop().call_later(_STATUS_DELAY_S, self._report_waiting)
        try:
            while self._start_requests():
                await self._wakeup.wait()
                self._wakeup.clear()
                self._flush_samples()
                if self._fatal_error:
                    raise self._fatal_error
        finally:
            self._status_timer.cancel()
            for task in self._tasks:
                task.cancel()
            self._flush_samples()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def stop(self) -> None:
        """Start no more requests, so that `run` returns when those in flight have finished."""
        self._is_stopping = True
        self._wakeup.set()
        if self._timeouts:
            requests = format_count(len(self._timeouts), "request")
            print_status(f"Stopping: waiting for {requests} in flight. Interrupt again to abort.")

    def _report_waiting(self) -> None:
        elapsed_s = time.monotonic() - self._response_time
        if elapsed_s >= _STATUS_DELAY_S:
            jobs = self._timeouts.values()
            models = ", ".join(sorted({job.model or "the function" for job in jobs}))
            subject = f"{format_count(len(jobs), 'request')} to {models}" if jobs else "the backoff before a retry"
            print_status(f"No output for {elapsed_s:.0f} s: waiting for {subject}. --timeout limits each request.")
        delay_s = _STATUS_INTERVAL_S if elapsed_s >= _STATUS_DELAY_S else _STATUS_DELAY_S - elapsed_s
        self._status_timer = asyncio.get_running_loop().call_later(delay_s, self._report_waiting)

    def _flush_samples(self) -> None:
        samples, self._unstored = self._unstored, []
        if samples:
            self.store_samples(samples)

    def _start_requests(self) -> bool:
        """Start as many requests as the limits allow, and return whether any is unfinished."""
        if self._is_stopping:
            return self._in_flight_count > 0
        while self._queue and len(self._tasks) < self.concurrency and self._in_flight_count < int(self._window):
            if self._leader or (self._in_flight_count and self._may_exceed_cost(self._queue[0].job)):
                break
            request = self._pop_request()
            if error := self._breakers[request.job.provider, request.job.model].error:
                self._record_error(request, error)
            elif self.max_requests is not None and self.usage.request_count >= self.max_requests:
                self.is_limit_reached = True
                self._record_error(request, _REQUEST_LIMIT_ERROR)
            elif self._may_exceed_cost(request.job):
                self.is_limit_reached = True
                self._record_error(request, _COST_LIMIT_ERROR)
            else:
                self._start_request(request)
        return bool(self._tasks)

    def _may_exceed_cost(self, job: Job) -> bool:
        return self._cost_limit is not None and self._cost_limit.may_exceed(job.model)

    def _start_request(self, request: _PendingRequest) -> None:
        job, state = request.job, self.get_model_state(request.job)
        allows_n = job.allows_multi_choice and not request.n_limit and (job.provider, job.model) not in self._rejected_n
        max_n = (state.n_limit or request.n) if allows_n else 1
        if request.n > max_n:
            self._queue.appendleft(_PendingRequest(job, request.start + max_n, request.n - max_n, request.n_limit))
            request.n = max_n
        # Writing a prefix costs a premium, which only another request can recover.
        is_written = job.prefix is not None and job.prefix.key in self._written_prefixes
        prefix = job.prefix if job.prefix and (is_written or self._prefix_counts[job.prefix.key] > request.n) else None
        self.usage.request_count += 1
        self._count_in_flight(job, 1)
        task = asyncio.create_task(
            self._send_request(request, StreamSlice(job.stream, request.start, request.n, prefix))
        )
        self._tasks.add(task)
        task.add_done_callback(self._on_task_done)
        is_first_write, is_probe = prefix and not is_written, request.n > 1 and state.max_working_n == 1
        if (
            (is_first_write or is_probe)
            and not self._breakers[job.provider, job.model].failed_keys
            and not self._is_leader_late
        ):
            self._leader = task
            delay_s = min(_MAX_PREFIX_WAIT_S if is_first_write else _MAX_PROBE_WAIT_S, (self.timeout_s or inf) / 2)
            asyncio.get_running_loop().call_later(delay_s, self._release_queue, task, True)

    def _count_in_flight(self, job: Job, change: int) -> None:
        self._in_flight_count += change
        if self._cost_limit:
            self._cost_limit.in_flight_counts[job.model] += change

    def _release_queue(self, task: asyncio.Task[None] | None, is_late: bool = False) -> None:
        if task is self._leader:
            self._leader, self._is_leader_late = None, is_late
            self._wakeup.set()

    def _pop_request(self) -> _PendingRequest:
        """Return the next request. After a round of timeouts, prefer another key, to test the model."""
        job = self._queue[0].job
        breaker = self._breakers[job.provider, job.model]
        if job.key in breaker.timed_out_keys and not breaker.error and self._has_round_timed_out(breaker):
            for index, request in enumerate(reversed(self._queue), 1):
                other = request.job
                if (other.provider, other.model) == (
                    job.provider,
                    job.model,
                ) and other.key not in breaker.timed_out_keys:
                    del self._queue[-index]
                    return request
            breaker.error = breaker.timeout_error  # only the keys that timed out remain in this batch
        return self._queue.popleft()

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        self._release_queue(task)
        error = RuntimeError("a request cancelled itself") if task.cancelled() else task.exception()
        self._fatal_error = self._fatal_error or error
        self._wakeup.set()

    async def _send_request(self, request: _PendingRequest, samples: StreamSlice) -> None:
        job, start_time = request.job, time.perf_counter()
        timeout_s = self.timeout_s or job.provider.default_timeout_s
        timeout = asyncio.timeout(timeout_s)
        try:
            async with timeout:
                self._timeouts[timeout] = job
                completion = await job.provider.complete(job.request, samples)
        except TimeoutError:
            # A function may have had side effects, so it is not retried.
            kind = ErrorKind.TIMEOUT if job.provider.cache_id else ErrorKind.FUNCTION
            failure = RequestError(kind, f"timed out: no response within {timeout_s:g} s")
            self._timeouts.pop(timeout)
            self._release_queue(asyncio.current_task(), is_late=True)
            self._record_timeout(request, TrialError(kind, str(failure)))
        except RequestError as error:
            failure = error
            if error.kind is not ErrorKind.CONNECTION:
                breaker = self._breakers[job.provider, job.model]
                breaker.has_responded, breaker.timeout_count = True, 0
        else:
            if samples.prefix and not completion.is_rejection:
                self._written_prefixes.add(samples.prefix.key)
            self._is_leader_late = False
            return self._record_completion(
                request, completion, completion.latency_s or time.perf_counter() - start_time
            )
        finally:
            self._count_in_flight(job, -1)
            self._timeouts.pop(timeout, None)
        return await self._handle_failure(request, failure, start_time)

    def _has_round_timed_out(self, breaker: _CircuitBreaker) -> bool:
        """Return whether a whole window of requests timed out in a row, or one if the model has never responded."""
        min_count = max(2, int(self._window)) if breaker.has_succeeded or breaker.has_responded else 1
        return breaker.timeout_count >= min_count

    def _record_timeout(self, request: _PendingRequest, error: TrialError) -> None:
        """Open the circuit for the rest of the run after a round of timeouts that spans several cases."""
        key = request.job.provider, request.job.model
        breaker = self._breakers[key]
        breaker.timeout_count += not (request.failure_count or request.n_limit)
        breaker.timed_out_keys.add(request.job.key)
        breaker.timeout_error = error
        spans_cases = len(breaker.timed_out_keys) >= _MIN_TIMED_OUT_KEYS
        if spans_cases and self._has_round_timed_out(breaker) and not breaker.is_unresponsive:
            breaker.error, breaker.is_unresponsive = error, True
            print_status(f"Sending no more requests to {key[1] or 'the function'}: {error.message}.")
            for timeout, job in self._timeouts.items():
                if (job.provider, job.model) == key and not timeout.expired():
                    timeout.reschedule(0)

    def _record_usage(self, job: Job, completion: Completion) -> list[Reply]:
        """Price the request as a whole, and return its replies with equal shares of its list price."""
        total, *others = replies = completion.replies
        if others:
            output_tokens = sum_optional_values(reply.output_tokens for reply in replies)
            total = replace(total, output_tokens=output_tokens)
        list_cost = compute_cost(job.model, total, {}, completion.service_tier or job.request.get("service_tier"))
        cost = compute_cost(job.model, replace(total, cost_usd=list_cost), self.prices) if self.prices else list_cost
        if not completion.is_rejection:  # an error response reports no usage
            self.usage.add_request(total, cost)
            if self._cost_limit:
                self._cost_limit.add_request(job.model, total, cost)
        return replies if list_cost is None else [replace(r, cost_usd=list_cost / len(replies)) for r in replies]

    def _record_completion(self, request: _PendingRequest, completion: Completion, latency_s: float) -> None:
        job, replies = request.job, self._record_usage(request.job, completion)[: request.n]
        if request.n_limit:
            self._rejected_n.discard((job.provider, job.model))
        self._window, self._response_time = min(self.concurrency, self._window + 0.25), time.monotonic()
        self._breakers[job.provider, job.model] = _CircuitBreaker(has_succeeded=True)
        self.completed_count += len(replies)
        for index, reply in enumerate(replies, request.start):
            job.samples[index] = Sample(reply, None, completion.served_model, latency_s, len(replies) > 1)
            self._unstored.append((job, index))
        if len(replies) < request.n:
            self._queue.appendleft(_PendingRequest(job, request.start + len(replies), request.n - len(replies)))
        if not completion.is_rejection:
            self.get_model_state(job).record_response(completion.served_model, len(replies), request.n, request.n_limit)

    async def _handle_failure(self, request: _PendingRequest, failure: RequestError, start_time: float) -> None:
        job, kind = request.job, failure.kind
        breaker, state = self._breakers[job.provider, job.model], self.get_model_state(job)
        if kind is ErrorKind.RATE_LIMIT and start_time > self._throttle_time:
            self._window, self._throttle_time = max(1.0, self._window / 2), time.perf_counter()
        backoff_s = _INITIAL_BACKOFF_S * 2**request.failure_count * random.uniform(0.75, 1.25)
        backoff_s = backoff_s if failure.retry_after_s is None else failure.retry_after_s + backoff_s / 8
        request.failure_count += 1
        request.total_backoff_s += backoff_s
        is_permanent = job.key in breaker.failed_keys or breaker.error or request.total_backoff_s > _MAX_TOTAL_BACKOFF_S
        working_n = state.max_observed_n if kind is ErrorKind.REJECTED else state.max_working_n
        if request.failure_count < _MAX_ATTEMPTS.get(kind, 1) and failure.allows_retry and not is_permanent:
            self._release_queue(asyncio.current_task(), is_late=kind is ErrorKind.CONNECTION)
            self._wakeup.set()
            await asyncio.sleep(backoff_s)
            self._queue.appendleft(request)
        elif request.n > working_n and kind in (ErrorKind.REJECTED, ErrorKind.SERVER, ErrorKind.TIMEOUT):
            has_cap = kind is not ErrorKind.REJECTED or state.max_observed_n > 1 or _N_CAP.search(str(failure))
            n_limit = request.n // 2 if has_cap else 1
            self._rejected_n.add((job.provider, job.model))
            self._queue.appendleft(replace(request, failure_count=request.failure_count - 1, n_limit=n_limit))
        else:
            if request.n_limit:
                self._rejected_n.discard((job.provider, job.model))
            self._record_error(request, error := TrialError(kind, str(failure)))
            if kind in _MAX_FAILED_REQUESTS:
                breaker.failed_keys.add(job.key)
                if len(breaker.failed_keys) >= _MAX_FAILED_REQUESTS[kind]:
                    breaker.error = error

    def _record_error(self, request: _PendingRequest, error: TrialError) -> None:
        self.completed_count += request.n
        request.job.samples |= dict.fromkeys(range(request.start, request.start + request.n), Sample(error=error))


def _create_requests(job: Job) -> Iterator[_PendingRequest]:
    """Yield one request per contiguous range of missing samples."""
    for is_present, group in groupby(job.indices, job.samples.__contains__):
        if not is_present:
            indices = list(group)
            yield _PendingRequest(job, indices[0], len(indices))
