"""Labelled outputs for calibrating a judge."""

from pathlib import Path
from typing import Any, NamedTuple

from .._utils import FileReader, format_list, normalize_key, suggest_choice, to_text, try_parse_json
from ..core import Case, CheckContext, Judge
from ..core.trial import OUTCOME_SPELLINGS, RUN_COLUMNS
from ..errors import InputError
from .suite import Suite
from .tables import Row, read_rows, to_rows

_COLUMNS = ("id", "case_id", "input", "expected", "output", "label", "labelled_by", "context", "note")
_RESERVED_COLUMNS = {*_COLUMNS, *RUN_COLUMNS}


class LabelledOutput(NamedTuple):
    id: str
    case_id: str
    check_context: CheckContext
    output: str
    retrieved_context: Any
    passed: bool
    labelled_by: str | None


def read_labels(source: Any, judge: Judge, suite: Suite | None) -> tuple[list[LabelledOutput], int]:
    """Read labels from a path, a DataFrame or a list, skipping unlabelled and duplicate rows.

    Return the labels, and the number that were excluded because their `case_id` is not in `suite`.
    """
    is_path = isinstance(source, str | Path)
    rows = read_rows(Path(source), FileReader(), _COLUMNS) if is_path else to_rows(source, "the labels")
    cases = {case.id: case for case in suite or ()}
    labels = [label for row in rows if (label := _parse_row(row, judge, cases))]
    if not labels:
        raise InputError("No labels found. Set each output's `label` to pass or fail.")
    included = [item for item in labels if not cases or not item.case_id or item.case_id in cases]
    if not included:
        case_id = labels[0].case_id
        raise InputError(
            f"The suite has none of the labelled cases, such as {case_id!r}. {suggest_choice(case_id, cases)}"
        )
    unique = {
        to_text([item.check_context, item.output, item.retrieved_context, item.passed]): item for item in included
    }
    return list(unique.values()), len(labels) - len(included)


def _parse_row(row: Row, judge: Judge, cases: dict[str, Case]) -> LabelledOutput | None:
    if not {"output", "label"} <= set(map(normalize_key, row.values)):
        raise InputError(f"{row.location}: columns must include output and label, got {format_list(row.values, 20)}")
    cells = {normalize_key(key): value for key, value in row.values.items() if value not in (None, "")}
    if "label" not in cells:
        return None
    case = cases.get(case_id := to_text(cells.get("case_id", "")))
    variables = {k: v for k, v in row.values.items() if normalize_key(k) not in _RESERVED_COLUMNS and "." not in k}
    context = cells.get("context")
    return LabelledOutput(
        to_text(cells.get("id", case_id or row.location.rpartition(", ")[2])),
        case_id,
        case.check_context if case else CheckContext(cells.get("input"), cells.get("expected"), variables),
        to_text(cells.get("output", "")),
        try_parse_json(context, context) if isinstance(context, str) else context,
        _parse_label(cells["label"], judge, row.location),
        cells.get("labelled_by"),
    )


def _parse_label(label: Any, judge: Judge, location: str) -> bool:
    text = to_text(label).strip().lower()
    score = try_parse_json(text.replace(",", "."), None)
    if judge.scale and type(score) in (int, float):
        if judge.scale[0] <= score <= judge.scale[1]:
            return score >= judge.pass_mark
    elif text in OUTCOME_SPELLINGS:
        return OUTCOME_SPELLINGS[text]
    scale = f", or a score from {judge.scale[0]:g} to {judge.scale[1]:g}" if judge.scale else ""
    raise InputError(f"{location}: label must be pass or fail{scale}, got {label!r}")
