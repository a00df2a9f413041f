"""An arm is a target on a suite. It creates the jobs whose samples become its trials."""

import os
from collections import Counter
from functools import cached_property
from typing import Any, NamedTuple

from .._utils import hash_value, to_text
from ..core import Case, CheckContext, Prompt, is_conversation, is_mock_model
from ..errors import InputError, SuiteError
from ..providers.base import SCREENING_STREAM, Request
from ..providers.pricing import has_price, reject_misspelled_price
from ..providers.target import Target, get_prompt
from ..suite.suite import Suite
from .jobs import REPLAY, Job
from .sampler import Sampler
lazy from ..providers.function import FunctionTarget
lazy from .prefixes import find_shared_prefix

_MIN_USEFUL_N = 3  # from this `n`, additional screening trials are cheaper than confirmation trials


class CaseJob(NamedTuple):
    arm: Arm
    case: Case
    job: Job
    reference: CaseJob | None = None  # the baseline output that a pairwise judge compares with


class Arm:
    """Builds every request on construction, so that invalid input is reported before any is sent.

    A baseline file's trials are replayed. With `extends_baseline`, its prompt samples whatever the file lacks.
    """

    def __init__(
        self,
        target: Target,
        suite: Suite,
        sampler: Sampler,
        *,
        allows_multi_choice: bool = True,
        extends_baseline: bool = False,
        uses_cache: bool = True,
    ) -> None:
        self.target, self.suite, self._sampler, self._uses_cache = target, suite, sampler, uses_cache
        prompt, stored_trials = get_prompt(target), getattr(target, "trials_by_case", {})
        live_target: Any = (prompt if extends_baseline else None) if stored_trials else target
        self.stored_trials = {
            case: trials
            for case in suite
            if (trials := stored_trials.get(case.id)) and (not live_target or trials[0].input_hash == case.input_hash)
        }
        self.cases = [case for case in suite if live_target or case in self.stored_trials]
        if not self.cases:
            raise InputError(f"{target.name} has none of the cases of {suite.name}. Record a baseline on this suite.")

        mock_directories = [suite.directory, *(parent for path in target.sources for parent in path.parents[:2])]
        self.provider = sampler.get_provider(live_target, mock_directories) if live_target else REPLAY
        judges = {judge.hash: judge.prompt for case in suite for _, judge in case.judges}
        self.judge_providers = {key: sampler.get_provider(judge, mock_directories) for key, judge in judges.items()}
        sampler.judge_providers.update(self.judge_providers.values())

        self.requests = {case: _build_request(live_target, case) for case in suite}
        sampler.scheduler.prices |= suite.policy.prices
        prompts = [(self.judge_providers[key], judge) for key, judge in judges.items()]
        for provider, sampled in [*prompts, (self.provider, live_target)]:
            if isinstance(sampled, Prompt):
                tools = {"tools": sampled.tools} if sampled.tools else {}
                provider.validate_request({"model": sampled.model, "messages": [], **sampled.parameters, **tools})
                reject_misspelled_price(str(sampled.model), suite.policy.prices, suite.name)
                if sampler.scheduler.max_cost is not None and not has_price(sampled.model, suite.policy.prices):
                    raise InputError(f"max_cost needs a price for {sampled.model}. Add it to the suite's `prices`.")
        is_remote = isinstance(live_target, Prompt) and not is_mock_model(live_target.model)
        self._prefix = find_shared_prefix(list(self.requests.values())) if is_remote else None
        self.keys = {case: hash_value([self.provider.cache_id, request]) for case, request in self.requests.items()}
        self._stream_suffixes = _assign_stream_suffixes(self.keys)
        self._screening_stream = None if uses_cache else os.urandom(16).hex()
        if not uses_cache and self.provider.cache_id:  # cached in a stream of its own until the run finishes
            self._screening_stream = sampler.open_resumable_stream(hash_value(sorted(self.keys.values())))
            self._uses_cache = True
        # A budget limits one request's usage, and at temperature 0 the choices would be copies.
        is_random = isinstance(live_target, Prompt) and live_target.parameters.get("temperature") != 0
        allows_multi_choice &= self.provider.supports_n
        self._allows_multi_choice = allows_multi_choice and is_random and not suite.policy.budgets.get_limits()
        functions = [tool.get("function") for tool in prompt.tools] if prompt else []
        self._tool_schemas = {str(f.get("name")): f.get("parameters") for f in functions if isinstance(f, dict)}

    @cached_property
    def target_hash(self) -> str:
        return self.target.hash

    @property
    def supports_multi_choice(self) -> bool:
        state = self._sampler.get_model_state(self.create_job(self.cases[0], SCREENING_STREAM, range(1)))
        return self._allows_multi_choice and state.max_working_n >= _MIN_USEFUL_N

    def get_check_context(self, case: Case) -> CheckContext:
        return (
            case.check_context._replace(tool_schemas=self._tool_schemas) if self._tool_schemas else case.check_context
        )

    def create_job(self, case: Case, stream: str, indices: range, key_suffix: str = "") -> Job:
        """Create a job with one request per sample."""
        stream += self._stream_suffixes[case]
        return Job(
            self.provider, self.requests[case], self.keys[case] + key_suffix, stream, indices, prefix=self._prefix
        )

    def create_screening_job(self, case: Case, indices: range | None = None, stream: str = SCREENING_STREAM) -> Job:
        """Create the job for the screening trials at `indices`; by default the first k, or the stored ones."""
        if indices is None and (trials := self.stored_trials.get(case)):
            samples = {index: trial.to_sample() for index, trial in enumerate(trials)}
            return Job(REPLAY, {}, trials[0].input_hash, "", range(len(samples)), uses_cache=False, samples=samples)
        job = self.create_job(case, self._screening_stream or stream, indices or range(self.suite.k[case.tier]))
        job.allows_multi_choice, job.uses_cache = self._allows_multi_choice and case.tier != "block", self._uses_cache
        return job

    def create_screening_jobs(self) -> list[CaseJob]:
        return [CaseJob(self, case, self.create_screening_job(case)) for case in self.cases]


def _build_request(target: Prompt | FunctionTarget | None, case: Case) -> Request:
    if case.judges:
        _require_valid_unicode([case.check_context, case.turns, *(judge.prompt.text for _, judge in case.judges)], case)
    if not isinstance(target, Prompt):
        return target.build_request(case) if target else {}
    input = case.input if case.input is None or is_conversation(case.input) else to_text(case.input)
    request = target.build_request(input, case.variables, case.label)
    _require_valid_unicode([request, case.turns, case.fixtures], case)
    return request


def _require_valid_unicode(value: object, case: Case) -> None:
    try:
        to_text(value).encode()
    except UnicodeEncodeError as error:
        raise SuiteError(
            f"{case.label}: its request contains the lone surrogate U+{ord(error.object[error.start]):04X}, "
            "which UTF-8 cannot encode. Remove it from the case or the prompt."
        ) from error


def _assign_stream_suffixes(keys: dict[Case, str]) -> dict[Case, str]:
    """Give cases with identical requests distinct streams, so that they share no sample."""
    counts: Counter[str] = Counter()
    suffixes = {}
    for case in sorted(keys, key=lambda case: case.id):
        suffixes[case] = f"#{counts[keys[case]]}" if counts[keys[case]] else ""
        counts[keys[case]] += 1
    return suffixes
