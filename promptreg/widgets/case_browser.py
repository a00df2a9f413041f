"""An attempt's results: a summary, a filtered case list, and the outputs of the selected case."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from threading import RLock
from typing import Any

import pandas as pd
from ipywidgets import HTML, Dropdown, HBox, Select, VBox

from .._utils import format_count, format_list, to_text, truncate
from .._utils.formatting import escape_control_characters, format_p_value, truncate_at_difference
from ..comparison.diff import COUNT_COLUMNS
from ..core import MOCK_MODEL_NOTICE, TIERS, Case, Change, is_mock_model
from ..reports.document import Block, Bullets, CaseCard, CodeBlock, Output, Paragraph, Table
from ..workflows.explore import CONFIRMATION_TRIALS, Attempt
from .panel import LABELLED, add_css_class, create_button, create_row, render_blocks

_MAX_LISTED_CASES, _MAX_STATIC_CASES, _MAX_OUTPUTS, _MAX_TEXT_LENGTH = 500, 15, 8, 4000
_CONFIRMATION_ALPHA = 0.025
_SYMBOLS = {"broke": "▼", "worse": "▽", "fixed": "▲", "better": "△", "unknown": "?"}
_ARM_LABELS = {"before": "baseline", "after": "candidate"}


class CaseBrowser(VBox):  # type: ignore[misc]
    def __init__(self, cases: Mapping[str, Case], attempt: Attempt, on_confirm: Callable[[], None]) -> None:
        self._cases, self._lock = cases, RLock()  # the task thread refreshes while the user filters
        self._selected_id, self._is_updating = None, False
        self.kinds = sorted({case.kind for case in cases.values()})
        choices = {"tier": TIERS, "kind": self.kinds, "change": [change.value for change in Change]}
        self._filters = {name: _create_filter(name, values) for name, values in choices.items()}
        self.case_list = add_css_class(Select(rows=16, layout={"width": "auto"}), "cases")
        self.confirm_button = create_button(f"Confirm on fresh runs ({2 * CONFIRMATION_TRIALS} calls)", on_confirm)
        self._summary = add_css_class(HTML(), "summary")
        self._details = add_css_class(HTML(layout={"flex": "1 1 0", "margin": "0 0 0 1em"}), "case")
        sidebar = VBox([self.case_list, self.confirm_button], layout={"flex": "0 0 290px"})
        self._body = VBox([create_row(*self._filters.values()), HBox([sidebar, self._details])])
        super().__init__([self._summary, self._body])
        for dropdown in self._filters.values():
            dropdown.observe(lambda _: self._update_list(), "value")
        self.case_list.observe(lambda _: self._handle_selection(), "value")
        self.show_attempt(attempt)

    def show_attempt(self, attempt: Attempt) -> None:
        with self._lock:
            self._attempt, self.frame = attempt, attempt.build_case_frame()
            self._summary.value = render_blocks(*self._build_summary())
            self._body.layout.display = "none" if self.frame.empty else None
            self._update_list()

    def filter_cases(self) -> pd.DataFrame:
        frame = self.frame
        for name, dropdown in self._filters.items():
            frame = frame[frame[name] == dropdown.value] if dropdown.value else frame
        return frame.reset_index(drop=True)

    def render_static(self) -> str:
        changed = self.frame[self.frame["change"] != Change.SAME][:_MAX_STATIC_CASES]
        rows = [[row.case_id, row.tier, row.kind, _format_counts(row), row.change] for row in changed.itertuples()]
        tables = [Table(["Case", "Tier", "Kind", "Passes", "Change"], rows)] if rows else []
        return f"{render_blocks(*self._build_summary(), *tables)}{self._details.value}"

    def _build_summary(self) -> Iterator[Block]:
        if (frame := self.frame).empty:
            yield Paragraph("No results yet for this attempt.")
            return
        counts = frame["change"].value_counts()
        changes = format_list(f"{counts[change]:,} {change}" for change in Change if change in counts)
        yield Paragraph(f"{len(frame):,} of {format_count(len(self._cases), 'case')} run: {changes}.", is_bold=True)
        if any(map(is_mock_model, {*frame["base_model"], *frame["cand_model"]})):
            yield Paragraph(MOCK_MODEL_NOTICE)
        if error_count := count_errors(frame):
            errors = (t.error.message for base, cand in self._attempt.trials.values() for t in base + cand if t.error)
            example = truncate(next(errors, ""), 400)
            yield Bullets([f"{format_count(error_count, 'trial')} had an error, such as: {example}"])

    def _update_list(self) -> None:
        """Rebuild the case list. Until the user selects a case, the worst one is selected."""
        with self._lock:
            frame, self._is_updating = self.filter_cases()[:_MAX_LISTED_CASES], True
            case_ids = list(frame["case_id"])
            with self.case_list.hold_sync():
                self.case_list.options = [(_format_list_entry(row), row.case_id) for row in frame.itertuples()]
                self.case_list.value = (
                    self._selected_id if self._selected_id in case_ids else next(iter(case_ids), None)
                )
            self._is_updating = False
            self._update_details()

    def _handle_selection(self) -> None:
        with self._lock:
            if not self._is_updating:
                self._selected_id = self.case_list.value
                self._update_details()

    def _update_details(self) -> None:
        row = next(self.frame[self.frame["case_id"] == self.case_list.value].itertuples(), None)
        blocks = self._build_details(row) if row else [Paragraph("No case matches the filters.")]
        self._details.value = "" if self.frame.empty else render_blocks(*blocks)

    def _build_details(self, row: Any) -> Iterator[Block]:
        case = self._cases[row.case_id]
        yield Paragraph(f"{case.id}: {_format_counts(row)}, {row.change} ({case.tier} tier, {case.kind})", is_bold=True)
        if pd.notna(p_value := row.confirm_p_value):
            yield Paragraph(
                f"Confirmation trials: {_format_counts(row, 'confirm_')} ({format_p_value(p_value)}, unadjusted). "
                f"The regression is {'confirmed' if p_value < _CONFIRMATION_ALPHA else 'not confirmed'}."
            )
        yield CodeBlock(truncate(case.display_input, _MAX_TEXT_LENGTH))
        expected = [] if case.expected is None else [f"Expected: {truncate(to_text(case.expected), _MAX_TEXT_LENGTH)}"]
        yield Bullets([*expected, f"Checks: {format_list(check.name for check in case.checks)}"])
        outputs = list(_build_outputs(self._attempt.count_outputs(case.id)))
        yield CaseCard("Outputs", "identical outputs are grouped, and differences highlighted", None, outputs)


def count_errors(cases: pd.DataFrame) -> int:
    return int(cases["base_errors"].sum() + cases["cand_errors"].sum())


def _build_outputs(frame: pd.DataFrame) -> Iterator[Output]:
    texts = [row.output or row.error or "(empty)" for row in frame.itertuples()]
    for side, rows in frame.assign(text=truncate_at_difference(texts, _MAX_TEXT_LENGTH)).groupby("side", sort=False):
        failures_first = rows.sort_values("passed", key=lambda passed: passed.eq(True), kind="stable")
        for row in failures_first[:_MAX_OUTPUTS].itertuples():
            outcome = "error" if row.passed is None else "✓ passed" if row.passed else "✗ failed"
            note = f"{row.runs} of {rows['runs'].sum()} trials, {outcome}"
            yield Output(_ARM_LABELS[side], row.text, row.failure or (row.output and row.error), note)


def _create_filter(name: str, values: Iterable[str]) -> Any:
    options = [("all", ""), *((escape_control_characters(value), value) for value in values)]
    dropdown = Dropdown(options=options, description=name.capitalize(), layout={"width": "200px"}, **LABELLED)
    return add_css_class(dropdown, name)


def _format_list_entry(row: Any) -> str:
    case_id = escape_control_characters(row.case_id)
    suffix = " (must pass)" if row.tier == "block" and row.change != Change.SAME else ""
    return f"{_SYMBOLS.get(row.change, '=')} {_format_counts(row)} {row.change} · {case_id}{suffix}"


def _format_counts(row: Any, prefix: str = "") -> str:
    return "{}/{} → {}/{}".format(*(int(getattr(row, prefix + name)) for name in COUNT_COLUMNS))
