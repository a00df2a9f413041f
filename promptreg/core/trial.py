"""Samples, scored trials, and their columns in the run frame."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

lazy import pandas as pd

from .._utils import to_text
from .case import Case, CheckResult
from .enums import ErrorKind
from .reply import Reply

CHECK_PREFIX = "check."
# Accepted spellings of a recorded outcome or a label, in lower case.
OUTCOME_SPELLINGS = dict.fromkeys(["true", "1", "1.0", "yes", "pass", "passed"], True) | dict.fromkeys(
    ["false", "0", "0.0", "no", "fail", "failed"], False
)


class TrialError(NamedTuple):
    kind: ErrorKind
    message: str


class Sample(NamedTuple):
    """One output of a target: either `reply` or `error` is set."""

    reply: Reply | None = None
    error: TrialError | None = None
    served_model: str | None = None
    latency_s: float | None = None
    is_multi_choice: bool = False  # it shared its request with other samples
    is_cached: bool = False


@dataclass(frozen=True, slots=True)
class Trial:
    """A scored sample. If `error` is set, `passed` and `score` are None."""

    case: Case
    index: int
    sample: Sample
    results: Mapping[str, CheckResult]  # by check name; a skipped check is absent
    passed: bool | None
    score: float | None
    failure: str | None  # for display only
    error: TrialError | None
    judge_replies: tuple[Reply, ...]
    model: str | None
    target_hash: str
    input_hash: str
    cost_usd: float | None = None  # of the target's requests, without the judges'


def sum_optional_values(values: Iterable[Any]) -> Any:
    """Sum `values`; None if there are none or any is None."""
    values = list(values)
    return sum(values) if values and None not in values else None


REPLY_COLUMNS: dict[str, Callable[[Reply], Any]] = {
    "context": lambda reply: None if reply.context is None else to_text(reply.context),
    "tool_calls": lambda reply: len(reply.tool_calls),
} | {
    name: attrgetter(name)
    for name in ("output", "finish_reason", "input_tokens", "cached_input_tokens", "output_tokens")
}


def _from_reply(column: str) -> Callable[[Trial], Any]:
    get_value = REPLY_COLUMNS[column]
    return lambda trial: trial.sample.reply and get_value(trial.sample.reply)


def _from_judges(field: str) -> Callable[[Trial], Any]:
    return lambda trial: (
        sum_optional_values(map(attrgetter(field), trial.judge_replies)) if trial.judge_replies else None
    )


# The dtype and getter of each column. One `check.<name>` column per check follows `score`.
RUN_COLUMNS: dict[str, tuple[str, Callable[[Trial], Any]]] = {
    "case_id": ("object", attrgetter("case.id")),
    "trial": ("int64", attrgetter("index")),
    "kind": ("object", attrgetter("case.kind")),
    "tier": ("object", attrgetter("case.tier")),
    "group": ("object", attrgetter("case.group")),
    "passed": ("boolean", attrgetter("passed")),
    "score": ("float64", attrgetter("score")),
    "input": ("object", attrgetter("case.display_input")),
    "output": ("object", _from_reply("output")),
    "context": ("object", _from_reply("context")),
    "tool_calls": ("Int64", _from_reply("tool_calls")),
    "finish_reason": ("object", _from_reply("finish_reason")),
    "failure": ("object", attrgetter("failure")),
    "error": ("object", lambda trial: trial.error and trial.error.message),
    "model": ("object", lambda trial: trial.model or (trial.sample.reply and trial.sample.reply.model)),
    "served_model": ("object", attrgetter("sample.served_model")),
    "latency_s": ("float64", attrgetter("sample.latency_s")),
    "input_tokens": ("Int64", _from_reply("input_tokens")),
    "output_tokens": ("Int64", _from_reply("output_tokens")),
    "cached_input_tokens": ("Int64", _from_reply("cached_input_tokens")),
    "cost_usd": ("float64", attrgetter("cost_usd")),
    "judge_input_tokens": ("Int64", _from_judges("input_tokens")),
    "judge_output_tokens": ("Int64", _from_judges("output_tokens")),
    "cached": ("bool", attrgetter("sample.is_cached")),
    "target_hash": ("object", attrgetter("target_hash")),
    "input_hash": ("object", attrgetter("input_hash")),
    "checks_hash": ("object", attrgetter("case.checks_hash")),
}
_CHECK_POSITION = list(RUN_COLUMNS).index("score") + 1


def to_run_row(trial: Trial) -> dict[str, Any]:
    """Return the trial's row of the run frame."""
    cells = [(name, get_value(trial)) for name, (_, get_value) in RUN_COLUMNS.items()]
    results = {check.name: trial.results.get(check.name) for check in trial.case.checks}
    scores = [(CHECK_PREFIX + name, result and result.score) for name, result in results.items()]
    return dict(cells[:_CHECK_POSITION] + scores + cells[_CHECK_POSITION:])


class RunColumns:
    """Accumulates the columns of a run frame, so that trials need not stay in memory."""

    def __init__(self) -> None:
        self.columns: dict[str, list[Any]] = {name: [] for name in RUN_COLUMNS}
        self.results: dict[str, tuple[list[int], list[float | None], list[bool]]] = {}  # row, score, has failed

    def __len__(self) -> int:
        return len(self.columns["case_id"])

    def extend(self, trials: Sequence[Trial]) -> None:
        """Append trials of one case."""
        for check in trials[0].case.checks:
            rows, scores, failures = self.results.setdefault(check.name, ([], [], []))
            for row, trial in enumerate(trials, len(self)):
                if result := trial.results.get(check.name):
                    rows.append(row)
                    scores.append(result.score)
                    failures.append(result.passed is False)
        for name, (_, get_value) in RUN_COLUMNS.items():
            self.columns[name].extend(map(get_value, trials))

    def to_frame(self) -> pd.DataFrame:
        columns = [(name, pd.Series(cells, dtype=RUN_COLUMNS[name][0])) for name, cells in self.columns.items()]
        columns[_CHECK_POSITION:_CHECK_POSITION] = [
            (CHECK_PREFIX + name, pd.Series(scores, rows, "float64").reindex(range(len(self))))
            for name, (rows, scores, _) in self.results.items()
        ]
        return pd.DataFrame(dict(columns))


def build_run_frame(trials_by_case: Iterable[Sequence[Trial]]) -> pd.DataFrame:
    columns = RunColumns()
    for trials in trials_by_case:
        columns.extend(trials)
    return columns.to_frame()
