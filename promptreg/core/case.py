"""A test case and the checks that score its outputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from .._utils import hash_value, to_text
from .prompt import Prompt
from .reply import Reply


class CheckContext(NamedTuple):
    """The fields of a case that a check may read."""

    input: Any
    expected: Any
    variables: Mapping[str, Any]
    tool_schemas: Mapping[str, Any] = {}


class CheckResult(NamedTuple):
    """One check's result. If the check raised an error, `passed` and `score` are None and `reason` describes it."""

    passed: bool | None
    score: float | None  # in [0, 1]
    reason: str = ""


class CheckError(Exception):
    """A user's function, schema or judge could not score an output. The trial is an error, not a failure."""


@dataclass(frozen=True)
class Judge:
    """A model that grades outputs. The text of `prompt` is its system message."""

    prompt: Prompt
    scale: tuple[float, float] | None = None
    pass_mark: float = 0
    always: bool = False
    is_pairwise: bool = False

    @cached_property
    def hash(self) -> str:
        return hash_value([self.prompt.hash, float(self.pass_mark)])


@dataclass(frozen=True)
class Check:
    """A named criterion, with either `evaluate` or `judge`. `spec` is the data that identifies it in hashes."""

    name: str
    spec: Any
    evaluate: Callable[[Reply, CheckContext], CheckResult] | None = field(default=None, repr=False, compare=False)
    judge: Judge | None = field(default=None, repr=False, compare=False)
    critical: bool = False
    min_score: float = 1  # the lowest passing score, for recorded frames, which store only scores


@dataclass(frozen=True, eq=False)
class Case:
    id: str
    location: str  # the file and row
    input: Any
    expected: Any
    kind: str
    tier: str
    tags: list[str]
    group: str | None
    fixtures: Any
    turns: list[str]
    variables: dict[str, Any]
    raw_checks: Any  # the `checks` column as written
    checks: tuple[Check, ...] = field(repr=False)

    @property
    def label(self) -> str:
        """The location and id, as error messages name the case."""
        return f"{self.location} (case {self.id!r})"

    @property
    def is_held_out(self) -> bool:
        return "holdout" in map(str.casefold, self.tags)

    @cached_property
    def display_input(self) -> str:
        return "\n[next turn] ".join([to_text(self.variables if self.input is None else self.input), *self.turns])

    @cached_property
    def check_context(self) -> CheckContext:
        return CheckContext([self.input, *self.turns] if self.turns else self.input, self.expected, self.variables)

    @cached_property
    def judges(self) -> list[tuple[Check, Judge]]:
        return [(check, check.judge) for check in self.checks if check.judge]

    @property
    def is_multi_step(self) -> bool:
        return bool(self.turns) or self.fixtures is not None

    @cached_property
    def input_hash(self) -> str:
        return hash_value([self.input, sorted(self.variables.items()), self.fixtures, *self.turns])

    @cached_property
    def checks_hash(self) -> str:
        return hash_value(sorted(hash_value(check.spec) for check in self.checks))

    @property
    def hash(self) -> str:
        return hash_value([self.input_hash, self.checks_hash])


def is_conversation(value: Any) -> bool:
    """Return whether `value` is a non-empty list of chat messages."""
    return isinstance(value, list) and bool(value) and all(isinstance(m, dict) and "role" in m for m in value)
