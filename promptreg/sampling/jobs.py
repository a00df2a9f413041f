"""The units of work that the sampler fills, and what it learns from responses."""

import time
from collections.abc import Generator
from dataclasses import dataclass, field
from math import nan

from .._utils import hash_value
from ..core import Reply, Sample
from ..providers.base import Provider, Request, SharedPrefix
lazy from .prefixes import find_shared_prefix

_MAX_OBSERVATION_AGE_S = 3600
REPLAY = Provider()  # the provider of samples from a baseline file; it receives no requests

type Chain[Result] = Generator[list[Job], None, Result]  # yields jobs, and resumes once they are filled


@dataclass(slots=True, eq=False)
class Job:
    """Samples of one request, at `indices` in `stream`. The sampler fills `samples` by index."""

    provider: Provider
    request: Request
    key: str  # the cache key
    stream: str
    indices: range
    allows_multi_choice: bool = False
    uses_cache: bool = True
    samples: dict[int, Sample] = field(default_factory=dict)
    expired_count: int = 0  # of its cached samples
    prefix: SharedPrefix | None = None

    def create_follow_up(self, provider: Provider, request: Request, index: int) -> Job:
        """Create a job that belongs to the one sample at `index`, so that trials remain independent."""
        key, uses_cache = hash_value([self.key, provider.cache_id, request]), self.uses_cache or self.provider is REPLAY
        prefix, first_message = self.prefix, request.get("messages", [])[:1]
        if first_message != self.request.get("messages", [])[:1]:  # a judge, whose requests share its instructions
            is_system = first_message and first_message[0]["role"] == "system"
            prefix = find_shared_prefix([request | {"messages": first_message}]) if is_system else None
        return Job(provider, request, key, self.stream, range(index, index + 1), uses_cache=uses_cache, prefix=prefix)

    @property
    def is_filled(self) -> bool:
        return len(self.samples) >= len(self.indices)

    @property
    def is_cacheable(self) -> bool:
        return self.uses_cache and self.provider.cache_id is not None

    @property
    def model(self) -> str:
        return str(self.request.get("model", ""))


@dataclass
class ModelState:
    """What responses have shown about one model at one endpoint."""

    served_models: list[str | None] = field(default_factory=list)  # as the latest responses reported them
    max_working_n: int = 1
    n_limit: int | None = None
    is_observed: bool = False  # in this run, rather than loaded from the cache
    max_observed_n: int = 1  # in this run; the server may have changed since `max_working_n` was stored
    seen_at: float = 0  # the Unix time of the latest response

    @property
    def is_stale(self) -> bool:
        return not self.is_observed and abs(time.time() - self.seen_at) > _MAX_OBSERVATION_AGE_S

    def record_response(self, served_model: str | None, choice_count: int, requested_n: int, n_limit: int) -> None:
        """Update the state. `n_limit` is set if this single-choice request replaced a failed multi-choice one."""
        self.seen_at = time.time()
        if not self.is_observed:
            self.served_models, self.is_observed = [], True
        if served_model not in self.served_models:
            self.served_models.append(served_model)
        self.max_observed_n = max(self.max_observed_n, choice_count)
        if choice_count < requested_n:
            self.n_limit = self.max_observed_n
        elif n_limit:
            self.n_limit = max(self.max_observed_n, min(self.n_limit or n_limit, n_limit))
        self.max_working_n = max(self.max_observed_n, min(self.max_working_n, self.n_limit or self.max_working_n))

    def is_outdated(self, served_model: str | None) -> bool:
        return bool(served_model and self.served_models) and served_model not in self.served_models


@dataclass
class UsageCounter:
    """The requests and tokens of one run. Cached samples add neither."""

    request_count: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_sample_count: int = 0
    expired_sample_count: int = 0
    known_cost: float = 0
    has_unknown_cost: bool = False

    @property
    def cost(self) -> float:
        return nan if self.has_unknown_cost else self.known_cost

    def add_request(self, total: Reply, cost: float | None) -> None:
        self.input_tokens += total.input_tokens or 0
        self.output_tokens += total.output_tokens or 0
        self.known_cost += cost or 0
        self.has_unknown_cost |= cost is None
