"""The report of a baseline."""

from collections import Counter

from .._utils.formatting import format_count, format_list, format_percent
from ..core import MOCK_MODEL_NOTICE, is_mock_model
from ..storage.baseline import BaselineRecord
from .document import Bullets, Document, Paragraph, Table


def build_baseline_report(record: BaselineRecord) -> Document:
    header, rows = record.header, []
    outcome_counts = Counter((trial.kind, trial.passed) for trial in record.trials)
    case_counts = Counter(trials[0].kind for trials in record.trials_by_case.values())
    for kind, case_count in case_counts.most_common(20):
        trial_count = outcome_counts[kind, True] + outcome_counts[kind, False]
        pass_rate = outcome_counts[kind, True] / trial_count if trial_count else None
        rows.append([kind, f"{case_count:,}", f"{trial_count:,}", format_percent(pass_rate)])
    notes = [
        len(case_counts) > len(rows) and f"Not shown: {format_count(len(case_counts) - len(rows), 'smaller kind')}.",
        header.served_models and f"Served as {format_list(header.served_models)}.",
        header.commit and f"Recorded at commit {header.commit[:10]}.",
        header.approval and f"Approved by {header.approval.by}, on a verdict of {header.approval.decision}.",
        is_mock_model(record.model) and MOCK_MODEL_NOTICE,
    ]
    title = Paragraph(f"Baseline: {format_baseline_summary(record)}", is_bold=True)
    table = Table(["Kind", "Cases", "Scored trials", "Recorded pass rate"], rows)
    return [title, table, Bullets([str(note) for note in notes if note])]


def format_baseline_summary(record: BaselineRecord) -> str:
    header, pass_count = record.header, sum(bool(trial.passed) for trial in record.trials)
    name = f"{header.name} on {record.model}" if record.model else header.name
    return (
        f"{name}, {format_count(len(record.trials_by_case), 'case')}, "
        f"{pass_count:,} of {format_count(header.runs, 'trial')} passed, recorded {header.created[:10]}"
    )
