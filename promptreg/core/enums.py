"""Enumerations. Their values are stored in users' files, and must not change."""

from collections.abc import Iterable
from enum import StrEnum, auto

TIERS = ("block", "gate", "report")  # strictest first
DEFAULT_KIND = "general"
MAX_FALSE_BLOCK_RATE = 0.1  # above this, reports advise against a configuration


class _Label(StrEnum):
    """A string enum that displays as its value in notebooks."""

    __repr__ = str.__repr__


class Decision(_Label):
    """The result of a gate, in order of severity. Each member equals its name as a string."""

    PASS = "PASS"
    WARN = "WARN"
    INCONCLUSIVE = "INCONCLUSIVE"
    BLOCK = "BLOCK"

    @property
    def severity(self) -> int:
        return self._sort_order_  # type: ignore[attr-defined]

    @property
    def exit_code(self) -> int:
        return {Decision.BLOCK: 1, Decision.INCONCLUSIVE: 3}.get(self, 0)

    @classmethod
    def get_most_severe(cls, decisions: Iterable[Decision]) -> Decision:
        """Return the most severe of `decisions`, or PASS if there are none."""
        return max(decisions, key=lambda decision: decision.severity, default=cls.PASS)


class Rule(_Label):
    """The decision rule that produced a reason. Each member equals the string that a verdict file stores."""

    BLOCK_TIER = "block_tier"
    CRITICAL = "critical"
    CRITICAL_UNSCORED = "critical_unscored"
    BAR = "bar"
    OVERALL = "pack"
    KIND = "kind"
    SCORE = "score"
    CASE = "case"
    REGRESSION_COUNT = "regression_count"
    WORDING_SENSITIVITY = "wording_sensitivity"
    BUDGET = "budget"
    ERRORS = "errors"
    UNSCORED = "unscored"
    UNRESOLVED = "unsettled"
    REQUEST_LIMIT = "capped"
    TOO_FEW_TRIALS = "too_few_runs"
    SMALL_K = "small_k"
    QUARANTINE = "quarantine"
    RELAXATION = "loosened"
    NOT_COMPARED = "not_compared"
    NOTHING_COMPARED = "nothing_compared"
    NOTHING_GATED = "nothing_gated"
    ALWAYS_FAILING = "always_failing"
    NO_BASELINE = "no_baseline"
    UNJUDGED = "unjudged"
    ABSENT = "absent"


class Change(_Label):
    """How a case differs between the arms, worst first."""

    BROKE = auto()
    WORSE = auto()
    UNKNOWN = auto()
    EDITED = auto()
    REMOVED = auto()
    ADDED = auto()
    SAME = auto()
    BETTER = auto()
    FIXED = auto()


class CaseStatus(_Label):
    CONFIRMED = "confirmed"
    NOT_CONFIRMED = "not confirmed"
    NOT_TESTED = "not rerun"
    SIGNED_OFF = "signed off"
    QUARANTINED = "quarantined"


class ControlOutcome(_Label):
    """The result of comparing a blocked candidate with the controls. Only the first relaxes the block."""

    WITHIN_CONTROLS = auto()
    LARGE_DECREASE = auto()  # over 10 points, so no control was sampled
    INCOMPLETE = auto()  # too many control trials were errors
    INSENSITIVE = auto()  # no control was shown to break a case
    SPECIFIC_REGRESSIONS = auto()  # the candidate breaks too many cases that no control breaks
    NET_DECREASE = auto()  # its net decrease exceeds the worst control's by more than the margin


class FinishReason(_Label):
    """The finish reasons that affect scoring. A provider may report others."""

    LENGTH = auto()
    CONTENT_FILTER = auto()
    REFUSAL = auto()
    NO_FIXTURE = auto()
    STEP_LIMIT = auto()


class ErrorKind(_Label):
    """Why a trial has no score. Unlike an error message, a kind contains no text from a case."""

    REJECTED = "request rejected"
    RATE_LIMIT = "rate limit"
    CONNECTION = "connection failure"
    TIMEOUT = "timeout"
    SERVER = "server error"
    FUNCTION = "function error"
    CHECK = "check error"
    REQUEST_LIMIT = "request limit"
    RECORDED = "recorded error"
