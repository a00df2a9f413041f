"""One arm's trials as typed columns, built from `Trial` records or from a recorded DataFrame."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from .._utils import format_list
from ..errors import InputError
from ..stats import BoolArray, FloatArray
from .enums import ErrorKind
from .trial import CHECK_PREFIX, OUTCOME_SPELLINGS

type ObjectArray = NDArray[Any]  # None is a missing value

MAX_TEXT_LENGTH = 4000  # of an input or output in a verdict
NUMERIC_COLUMNS = ("passed", "score", "tool_calls", "latency_s", "input_tokens", "output_tokens")


@dataclass(frozen=True)
class TrialTable:
    """Each array has one element per trial. The trials of a case are in order. NaN is a missing number."""

    case_id: ObjectArray  # strings, or integers if a recorded frame has them
    passed: FloatArray  # 1, 0, or NaN for an error
    score: FloatArray
    tool_calls: FloatArray
    latency_s: FloatArray
    input_tokens: FloatArray
    output_tokens: FloatArray
    kind: ObjectArray
    tier: ObjectArray
    group: ObjectArray
    input: ObjectArray
    output: ObjectArray
    context: ObjectArray
    finish_reason: ObjectArray
    failure: ObjectArray
    error: ObjectArray
    model: ObjectArray
    served_model: ObjectArray
    target_hash: ObjectArray
    input_hash: ObjectArray
    checks_hash: ObjectArray
    check_scores: dict[str, FloatArray]
    check_failures: dict[str, BoolArray]  # empty for a recorded frame, which stores only scores
    error_counts: Counter[ErrorKind]
    absent_columns: frozenset[str] = frozenset()  # those that a recorded frame lacks

    @classmethod
    def from_frame(cls, frame: Any, name: str) -> Self:
        """Convert a run frame or a `Baseline`, which `name` identifies in errors."""
        frame = validate_run_frame(frame, name)

        def get_column(column: str) -> Any:
            if column in NUMERIC_COLUMNS or column.startswith(CHECK_PREFIX):
                return parse_numbers(frame[column]) if column in frame else np.full(len(frame), np.nan)
            return frame[column].to_numpy(object, na_value=None) if column in frame else np.full(len(frame), None)

        columns = {column: get_column(column) for column in TABLE_COLUMNS}
        has_integer_ids = pd.api.types.is_integer_dtype(frame["case_id"])
        columns["case_id"] = frame["case_id"].to_numpy(int) if has_integer_ids else to_strings(frame["case_id"])
        checks = [column for column in frame if str(column).startswith(CHECK_PREFIX)]
        scores = {column.removeprefix(CHECK_PREFIX): get_column(column) for column in checks}
        error_counts = +Counter({ErrorKind.RECORDED: int(np.isnan(columns["passed"]).sum())})
        absent = frozenset(TABLE_COLUMNS) - set(frame)
        return cls(**columns, check_scores=scores, check_failures={}, error_counts=error_counts, absent_columns=absent)


TABLE_COLUMNS = TrialTable.__match_args__[: TrialTable.__match_args__.index("check_scores")]


def validate_run_frame(frame: Any, name: str, group_columns: Sequence[str] = ()) -> pd.DataFrame:
    """Return a copy of a run frame sorted by trial, in which `passed` is 1, 0, or NaN for an error."""
    runs = frame if isinstance(frame, pd.DataFrame) else getattr(frame, "runs", None)  # a Baseline
    if not isinstance(runs, pd.DataFrame):
        raise InputError(f"{name} must be a DataFrame from `run` or `pd.read_csv`, got {type(frame).__name__}.")
    if missing := [column for column in ("case_id", "trial", "passed", *group_columns) if column not in runs]:
        raise InputError(f"{name} has no column {format_list(missing)}. Its columns are {format_list(runs, 30)}.")
    if runs.columns.has_duplicates:
        raise InputError(f"{name} has two columns named {runs.columns[runs.columns.duplicated()][0]}. Keep one.")
    if runs.empty:
        raise InputError(f"{name} has no rows. Check how it was filtered.")
    if runs["case_id"].isna().any():
        raise InputError(f"{name}, row {runs['case_id'].isna().idxmax()}: `case_id` is missing. Fill it in.")

    codes, values = pd.factorize(runs["passed"])
    spellings = [str(value).strip().lower() for value in values]
    if invalid := [value for value in spellings if value and value not in OUTCOME_SPELLINGS]:
        raise InputError(f"{name}: `passed` must be true, false, or empty for an error, got {invalid[0]!r}.")
    passed = np.array([*map(OUTCOME_SPELLINGS.get, spellings), None], float)[codes]
    if "error" in runs:
        passed[(runs["error"].notna() & ~runs["error"].isin(["", False])).to_numpy()] = np.nan

    trials = pd.to_numeric(runs["trial"], errors="coerce")
    runs = runs.assign(passed=passed, trial=trials if trials.notna().all() else runs["trial"].astype(str))
    if (is_duplicate := runs.duplicated([*dict.fromkeys(["case_id", "trial", *group_columns])])).any():
        row = runs[is_duplicate].iloc[0]
        raise InputError(
            f"{name} has trial {row['trial']} of case '{row['case_id']}' more than once. "
            "Keep one model's run, or give the trials distinct numbers."
        )
    return runs.sort_values("trial", kind="stable", ignore_index=True)


def parse_numbers(column: pd.Series) -> FloatArray:
    """Convert a column, which may hold text if it was read from CSV, to floats. Other values become NaN."""
    if not pd.api.types.is_numeric_dtype(column):
        column = column.astype(str).str.lower().replace({"true": "1", "false": "0"})
    return pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)


def to_strings(values: Any) -> ObjectArray:
    return pd.Series(values).astype(str).to_numpy(object)
