"""The verdict file. `docs/verdict.schema.json` is generated from these models; field names are stored."""

from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Literal

from pydantic import Field

from .._utils import FileReader, PathLike, to_json, write_text
from .._utils.parsing import parse_json
from .._utils.validation import validate
from ..core.enums import CaseStatus, Change, ControlOutcome, Decision, ErrorKind, Rule
from ..errors import StorageError, raise_errors_as
from .record import Record, check_format, to_absolute_path, to_relative_path
from .sidecars import Agreement, SignOff


class Reason(Record):
    rule: Rule
    decision: Decision
    message: str
    cases: list[str]

    def __str__(self) -> str:
        return self.message


class CaseResult(Record):
    """A row of `diff`, with its status and confirmation counts. `*_runs` fields count scored trials."""

    case_id: str
    kind: str
    tier: str
    change: Change
    base_passes: int
    base_runs: int
    cand_passes: int
    cand_runs: int
    delta: float | None
    p_value: float | None
    confirmed: bool
    status: CaseStatus | None
    wording_sensitive: bool = False
    """Whether the pass rate decreased, and a control breaks the case too."""
    confirm_base_passes: int
    confirm_base_runs: int
    confirm_cand_passes: int
    confirm_cand_runs: int
    broken_checks: str | None
    """The checks whose mean score decreased."""
    group: str | None = None
    context_changed: bool = False
    base_context: str | None = None
    cand_context: str | None = None
    """Set only if the context changed."""
    base_score: float | None = None
    cand_score: float | None = None
    input: str | None
    base_output: str | None
    base_failure: str | None
    base_errors: int
    base_model: str | None
    cand_output: str | None
    cand_failure: str | None
    cand_errors: int
    cand_model: str | None

    @property
    def is_worse(self) -> bool:
        """Whether the pass rate decreased in the screening trials."""
        return (self.delta or 0) < 0


class TierResult(Record):
    """One tier's statistics. Fields without the `base_` prefix describe the candidate."""

    tier: str
    cases: int
    k: int
    base_k: int | None = None
    """The k of `base_pass_k`, which is lower than `k` if the baseline has fewer trials."""
    base_pass_rate: float | None
    pass_rate: float | None
    base_pass_k: float | None
    pass_k: float | None
    pass_k_low: float | None
    passes: int
    runs: int
    broke: int
    fixed: int
    mcnemar_p: float
    miss_bound: float
    """The exact 95% upper bound on the failure rate."""
    case_miss_bound: float
    """The same bound for one case that passed all of its trials."""


class MetricResult(Record):
    name: str
    base: float | None
    cand: float | None
    is_share: bool


class ScoreResult(Record):
    """One graded check in one kind, on the check's scale. Fields other than `base` describe the candidate."""

    check: str
    kind: str
    base: float | None
    score: float
    score_sd: float
    worst_case: str
    worst_score: float


class BudgetResult(Record):
    measure: str
    kind: str | None
    max: float | None
    rise: float | None
    percentile: float | None
    base: float | None
    cand: float | None
    decision: Decision


class JudgeResult(Record):
    name: str
    model: str
    hash: str
    calibration: Agreement | None
    """Null unless a judge with this hash was calibrated."""


class Stability(Record):
    """The result of an A/A test. `*_chance` fields are probabilities for the next gate of an unchanged target."""

    flickering: list[str]
    block_chance: float | None
    blocking_cases: dict[str, float]
    bar: float | None
    bar_miss_chance: float | None


class ControlSummary(Record):
    """The comparison of a candidate that a gate-tier test would block with the controls."""

    outcome: ControlOutcome
    break_counts: list[int]
    """The number of cases that each control breaks. Empty if the controls were not sampled."""


class PassRateChange(Record):
    """The change in mean pass rate over the compared block-tier and gate-tier cases, in the screening trials."""

    case_count: int
    base_rate: float
    cand_rate: float
    delta: float
    low: float
    high: float
    """`low` and `high` bound the 95% interval of `delta`, with cases as the sampling unit."""
    margin: float
    conclusion: Literal["better", "no_worse_than_margin"] | None
    """Better if `low` > 0, else no worse if `low` > -`margin`. Null otherwise, or if a reason is INCONCLUSIVE."""


class Usage(Record):
    """The requests and tokens used for this verdict. Cached samples add none."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_samples: int = 0
    expired_samples: int = 0
    cost: float | None = None
    """In US dollars, including judges. Null if any price is unknown."""


class Subject(Record):
    """The identity of an arm or of the suite."""

    name: str
    type: Literal["prompt", "function", "baseline", "suite", "frame"] = "frame"
    hash: str | None = None
    hashes: dict[str, str] = Field(default_factory=dict)
    files: dict[str, str] = Field(default_factory=dict)
    """SHA-256 by path, relative to the verdict file. Line ends are hashed as LF."""
    model: str | None = None
    served_models: list[str] = Field(default_factory=list)

    @property
    def path(self) -> Path | None:
        """The main file. The other entries of `files` are referenced by it."""
        return next(map(Path, self.files), None)


class VerdictRecord(Record):
    format: Literal[1]
    decision: Decision
    reasons: list[Reason]
    created: str
    promptreg: str
    simulated: bool
    notes: list[str] = Field(default_factory=list)
    """Caveats on the verdict."""
    partial: str | None
    """The reason that the verdict covers only part of the suite, or null."""
    valid_until: date | None
    """The last day of the first quarantine to expire."""
    baseline: Subject
    candidate: Subject
    suite: Subject
    ref_suite_hash: str | None = None
    """The hash of the suite at `--base-ref`, on which the candidate was also gated."""
    usage: Usage
    errors: dict[str, int]
    """The number of trials with each of the most frequent error messages."""
    error_kinds: dict[str, int] = Field(default_factory=dict)
    """The number of trials with each kind of error."""
    tiers: list[TierResult]
    metrics: list[MetricResult]
    scores: list[ScoreResult] = Field(default_factory=list)
    budgets: list[BudgetResult] = Field(default_factory=list)
    judges: list[JudgeResult] = Field(default_factory=list)
    pass_rate_change: PassRateChange | None = None
    """Null if no gated case was compared, or if the verdict predates this field."""
    controls: ControlSummary | None = None
    steadiness: Stability | None = None
    signoffs: list[SignOff] = Field(default_factory=list)
    cases: list[CaseResult]

    def get_case_ids(self, *rules: Rule) -> set[str]:
        """Return the ids of the cases that the reasons for `rules` list."""
        return {case_id for reason in self.reasons if reason.rule in rules for case_id in reason.cases}

    @property
    def files(self) -> dict[str, str]:
        return self.baseline.files | self.candidate.files | self.suite.files


def write_verdict(record: VerdictRecord, path: PathLike) -> Path:
    portable = _map_paths(record, lambda file: to_relative_path(path, file))
    return write_text(path, to_json(portable.model_dump(mode="json"), indent=1) + "\n")


@raise_errors_as(StorageError)
def read_verdict(path: PathLike) -> VerdictRecord:
    data = parse_json(FileReader().read_text(Path(path)), f"{path} (expected a verdict file)")
    check_format(data, path, 1, "decision", "a verdict. Write one with `promptreg gate --out`")
    record = validate(VerdictRecord, data, str(path))
    if record.decision != (expected := Decision.get_most_severe(reason.decision for reason in record.reasons)):
        raise StorageError(
            f"{path}: decision is {record.decision}, but its reasons give {expected}. Run the gate again."
        )
    return _map_paths(record, lambda file: to_absolute_path(path, file))


def redact_verdict(record: VerdictRecord) -> VerdictRecord:
    """Remove inputs and outputs. An error message may quote a request, so it is replaced by its kind."""
    texts = ["input", "base_output", "base_failure", "base_context", "cand_output", "cand_failure", "cand_context"]
    errors = record.error_kinds or ({ErrorKind.RECORDED.value: sum(record.errors.values())} if record.errors else {})
    return record.replace(cases=[case.replace(**dict.fromkeys(texts)) for case in record.cases], errors=errors)


def _map_paths(record: VerdictRecord, convert: Callable[[str], str]) -> VerdictRecord:
    def convert_files(subject: Subject) -> Subject:
        return subject.replace(files={convert(file): file_hash for file, file_hash in subject.files.items()})

    return record.replace(**{name: convert_files(getattr(record, name)) for name in ("baseline", "candidate", "suite")})
