"""One snapshot per report format. Only these tests pin wording; update them with `pytest --snapshot-update`."""

import re
import shutil

import pytest
from helpers import ROOT
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

import promptreg as pr

RENDERERS = {
    "terminal": str,
    "markdown": lambda verdict: verdict.to_markdown(),
    "html": lambda verdict: verdict.to_html(),
    "junit": lambda verdict: verdict.to_junit(),
}


class TextExtension(SingleFileSnapshotExtension):
    file_extension = "txt"
    _write_mode = WriteMode.TEXT


@pytest.fixture
def text_snapshot(snapshot):
    return snapshot.use_extension(TextExtension)


def copy_example(name):
    """Copy an example to the working directory, so that reports contain only relative paths."""
    shutil.copytree(ROOT / "data" / name, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))


def normalize_report(report):
    report = re.sub(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?)?", "DATE", report)
    return report.replace(pr.__version__, "VERSION")


@pytest.mark.parametrize("report_format", RENDERERS)
def test_verdict_report_matches_snapshot(report_format, text_snapshot):
    copy_example("meetings")
    verdict = pr.gate("prompts/released.md", "prompts/concise.md", "suite.yaml")
    assert normalize_report(RENDERERS[report_format](verdict)) == text_snapshot


def test_migration_note_matches_snapshot(text_snapshot):
    copy_example("tickets")
    note = pr.migration_note("smollm2-360m.jsonl", "smollm2-1.7b-q4.jsonl", "suite.yaml")
    assert normalize_report(str(note)) == text_snapshot
