"""Typed findings, from which the decision is derived."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto

import numpy as np

from ..comparison.pairing import Measure
from ..core import Decision, Rule
from ..stats import IntArray
from ..storage.verdict import BudgetResult
from ..suite.policy import Quarantine

NO_CASES: IntArray = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Finding:
    """A violation of one rule. `cases` are indices into `PairedRuns.case_ids`."""

    rule: Rule
    decision: Decision
    cases: IntArray = field(default_factory=NO_CASES.copy)


class FailureCause(StrEnum):
    EDIT = auto()
    FLAKY = auto()  # the baseline fails some trials too
    ALREADY_FAILING = auto()  # the baseline fails every trial
    UNDETERMINED = auto()


@dataclass(frozen=True, kw_only=True)
class BlockTierFinding(Finding):
    causes: list[FailureCause]  # one per case


@dataclass(frozen=True, kw_only=True)
class WordingFinding(Finding):
    """The regressions, which are `cases`, do not exceed those of the controls."""

    break_counts: list[int]  # per control


@dataclass(frozen=True, kw_only=True)
class CheckFinding(Finding):
    """For CRITICAL, CRITICAL_UNSCORED and UNJUDGED. `examples` has an output and its failure by case index."""

    check: str
    examples: Mapping[int, tuple[str | None, str | None]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class BarFinding(Finding):
    pass_k: float
    k: int
    bar: float


@dataclass(frozen=True, kw_only=True)
class GroupFinding(Finding):
    """For OVERALL, KIND and SCORE."""

    kind: str | None  # None for the whole gate tier
    measure: Measure | None  # None for the pass rate
    decrease: float  # as a proportion of the measure's range
    p_value: float
    case_count: int
    is_confirmation: bool  # measured on confirmation trials, not on the screening trials that reports tabulate


@dataclass(frozen=True, kw_only=True)
class BudgetFinding(Finding):
    result: BudgetResult
    largest_increases: list[str]  # case ids


@dataclass(frozen=True, kw_only=True)
class QuarantineFinding(Finding):
    quarantine: Quarantine


@dataclass(frozen=True, kw_only=True)
class AbsentFinding(Finding):
    case_ids: list[str]  # gated cases of the suite that neither arm has


@dataclass(frozen=True, kw_only=True)
class RelaxationFinding(Finding):
    description: str
    case_ids: list[str]  # may include deleted cases


def derive_decision(findings: Iterable[Finding]) -> Decision:
    return Decision.get_most_severe(finding.decision for finding in findings)
