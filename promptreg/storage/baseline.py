"""The baseline file: JSON Lines with a header, then one line per trial, sorted by case id."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from .._utils import FileHashes, FileReader, PathLike, to_json, write_text
from .._utils.parsing import parse_json
from .._utils.validation import validate
from ..core import ErrorKind, Prompt, Reply, Sample, TrialError
from ..errors import InputError, StorageError, raise_errors_as
from .record import Record, check_format, to_absolute_path, to_relative_path


class Approval(Record):
    by: str
    decision: str
    signed_off: list[str]


class BaselineHeader(Record):
    format: Literal[1] = 1
    holds: Literal["baseline"] = "baseline"
    created: str
    commit: str | None
    promptreg: str
    name: str
    hash: str
    hashes: dict[str, str]
    text: str | None  # None for a function
    settings: dict[str, Any]
    served_models: list[str]
    suite: str | None  # relative to the file on disk; absolute in memory
    suite_hash: str
    approval: Approval | None = None
    runs: int  # the number of trials


class StoredTrial(Record):
    case_id: str
    trial: int
    kind: str
    tier: str
    passed: bool | None  # at recording time; the reply is scored again whenever a suite is available
    reply: dict[str, Any] | None
    error: str | None = None
    served_model: str | None = None
    latency_s: float | None = None
    input_hash: str = Field(min_length=1)
    checks_hash: str

    @field_validator("reply")
    @classmethod
    def _validate_reply(cls, reply: dict[str, Any] | None) -> dict[str, Any] | None:
        try:
            Reply.from_dict(reply or {})
        except InputError as error:
            raise ValueError("it is corrupt. Restore the file from git.") from error
        return reply

    def to_sample(self) -> Sample:
        error = TrialError(ErrorKind.RECORDED, self.error or "no result was recorded") if self.reply is None else None
        reply = None if self.reply is None else Reply(**self.reply)
        return Sample(reply, error, self.served_model, self.latency_s, is_cached=True)


@dataclass(frozen=True)
class BaselineRecord:
    header: BaselineHeader
    trials: list[StoredTrial]
    path: Path | None = None
    sources: FileHashes = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.path.name if self.path else self.header.name

    @property
    def hash(self) -> str:
        return self.header.hash

    @property
    def hashes(self) -> dict[str, str]:
        return self.header.hashes

    @property
    def model(self) -> str | None:
        return self.header.settings.get("model")

    @cached_property
    def prompt(self) -> Prompt | None:
        header = self.header
        return None if header.text is None else Prompt._create(header.text, header.settings, header.name, 1)

    @cached_property
    def trials_by_case(self) -> dict[str, list[StoredTrial]]:
        trials = defaultdict(list)
        for trial in self.trials:
            trials[trial.case_id].append(trial)
        return dict(trials)


def write_baseline(baseline: BaselineRecord, path: PathLike, mode_source: Path | None = None) -> Path:
    header = baseline.header.replace(suite=baseline.header.suite and to_relative_path(path, baseline.header.suite))
    trials = sorted(baseline.trials, key=lambda trial: (trial.case_id, trial.trial))
    lines = [header.model_dump(), *(trial.model_dump(exclude_defaults=True) for trial in trials)]
    return write_text(path, (to_json(line) + "\n" for line in lines), mode_source)


@raise_errors_as(StorageError)
def read_baseline(path: PathLike) -> BaselineRecord:
    reader = FileReader()
    lines = enumerate(reader.read_text(Path(path)).split("\n"), 1)
    rows = (
        (number, parse_json(line, f"{path} (expected a baseline file)" if number == 1 else str(path), number))
        for number, line in lines
        if line.strip()
    )
    _, first_row = next(rows, (1, None))
    check_format(first_row, path, 1, "holds", "a baseline. Record one with `promptreg baseline`")
    header = validate(BaselineHeader, first_row, f"{path}, line 1")
    trials = [validate(StoredTrial, row, f"{path}, line {number}") for number, row in rows]
    if not trials or not header.runs == len(trials) == len({(trial.case_id, trial.trial) for trial in trials}):
        raise StorageError(
            f"{path} must contain {header.runs:,} distinct trials, got {len(trials):,} lines. Restore it from git."
        )
    header = header.replace(suite=header.suite and to_absolute_path(path, header.suite))
    return BaselineRecord(header, trials, Path(path), reader.sources)
