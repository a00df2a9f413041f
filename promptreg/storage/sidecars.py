"""Sign-offs and judge calibrations, stored as YAML lists next to the suite file."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path

from .._utils import FileReader, write_text
from .._utils.parsing import dump_yaml, read_data
from .._utils.validation import validate
from ..errors import StorageError, raise_errors_as
from .record import Record

WHOLE_SUITE = "suite"  # as a case id, it signs off every failure that a policy relaxation hides


class SignOff(Record):
    """An accepted regression of one candidate. `case_hash` is that of the case, or for a relaxation of the suite."""

    case_id: str
    owner: str
    reason: str
    date: date
    candidate_hash: str
    case_hash: str


class Agreement(Record):
    """A judge's agreement with labels."""

    judge_hash: str
    date: date
    labelled_by: str
    labels: int
    agreement: float
    kappa: float | None
    kappa_low: float | None
    kappa_high: float | None
    false_passes: int
    false_fails: int


def read_signoffs(suite_path: Path | None) -> list[SignOff]:
    return _read_entries(suite_path, "signoffs", SignOff)


def add_signoffs(suite_path: Path, signoffs: Iterable[SignOff]) -> Path:
    entries = {(e.case_id, e.candidate_hash, e.case_hash): e for e in [*read_signoffs(suite_path), *signoffs]}
    return _write_entries(suite_path, "signoffs", entries.values())


def read_calibrations(suite_path: Path | None) -> dict[str, Agreement]:
    return {entry.judge_hash: entry for entry in _read_entries(suite_path, "calibration", Agreement)}


def add_calibration(suite_path: Path, agreement: Agreement) -> Path:
    entries = read_calibrations(suite_path) | {agreement.judge_hash: agreement}
    return _write_entries(suite_path, "calibration", entries.values())


def _read_entries[Entry: Record](suite_path: Path | None, name: str, entry_type: type[Entry]) -> list[Entry]:
    if suite_path is None or not (path := suite_path.with_suffix(f".{name}.yaml")).exists():
        return []
    with raise_errors_as(StorageError):
        entries = read_data(path, FileReader()) or []
        if not isinstance(entries, list):
            raise StorageError(f"{path} must contain a list. Restore it from git, or delete it.")
        return [validate(entry_type, entry, f"{path}, item {number}") for number, entry in enumerate(entries, 1)]


def _write_entries(suite_path: Path, name: str, entries: Iterable[Record]) -> Path:
    return write_text(suite_path.with_suffix(f".{name}.yaml"), dump_yaml([e.model_dump(mode="json") for e in entries]))
