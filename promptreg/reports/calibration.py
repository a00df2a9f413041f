"""The report of a judge's calibration."""

from math import isnan

lazy import pandas as pd

from .._utils.formatting import format_count, format_percent, truncate
from ..core import MOCK_MODEL_NOTICE, is_mock_model
from ..storage.sidecars import Agreement
from .document import Block, CaseCard, Document, Heading, Output, Paragraph, Table

MIN_KAPPA, MIN_LABEL_COUNT = 0.6, 30
_MAX_CARDS, _MAX_EXCERPT_LENGTH = 20, 2000


def build_calibration_report(
    judge_name: str,
    model: str,
    agreement: Agreement,
    summary_frame: pd.DataFrame,
    disagreements_frame: pd.DataFrame,
    ungraded_count: int,
    excluded_count: int,
) -> Document:
    blocks: list[Block] = [Paragraph(f"{judge_name} ({model}) is {format_agreement(agreement)}.", is_bold=True)]
    if is_mock_model(model):
        blocks.append(Paragraph(MOCK_MODEL_NOTICE))
    if ungraded_count:
        blocks.append(Paragraph(f"Excluded: {format_count(ungraded_count, 'output')} with no parsable grade."))
    if excluded_count:
        blocks.append(Paragraph(f"Excluded: {format_count(excluded_count, 'label')} whose case is not in the suite."))
    rows = []
    for name, *values, label_count in summary_frame.itertuples():
        value, low, high = (f"{x:.2f}" if name == "kappa" and not isnan(x) else format_percent(x, 0) for x in values)
        rows.append([name.replace("_", " "), value, f"{low} to {high}", f"{label_count:,.0f}"])
    blocks.append(Table(["Statistic", "Value", "95% interval", "Labels"], rows))
    blocks.append(
        Heading(f"Disagreements: {agreement.false_passes:,} false pass, {agreement.false_fails:,} false fail")
    )
    for row in disagreements_frame[:_MAX_CARDS].itertuples():
        summary = f"labelled {'pass' if row.label else 'fail'}, judged {'pass' if row.judge else 'fail'}"
        case_input = None if pd.isna([row.input]).all() else truncate(str(row.input), _MAX_EXCERPT_LENGTH)
        outputs = [Output("output", truncate(row.output, _MAX_EXCERPT_LENGTH), None)]
        outputs += [Output("judge", row.reason, None)] if isinstance(row.reason, str) else []
        blocks.append(CaseCard(row.id, summary, case_input, outputs))
    return blocks


def format_agreement(agreement: Agreement) -> str:
    if agreement.kappa is None:
        status, kappa = "not calibrated (requires both pass and fail labels)", "undefined"
    else:
        status = "calibrated" if agreement.kappa >= MIN_KAPPA else f"not calibrated (requires kappa >= {MIN_KAPPA})"
        kappa = f"{agreement.kappa:.2f} ({agreement.kappa_low:.2f} to {agreement.kappa_high:.2f})"
    if agreement.labels < MIN_LABEL_COUNT:
        status = f"not calibrated (requires {MIN_LABEL_COUNT} labels)"
    return (
        f"{status}: {format_percent(agreement.agreement, 0)} agreement with {format_count(agreement.labels, 'label')} "
        f"by {agreement.labelled_by}, kappa {kappa}, on {agreement.date}"
    )
