"""Overwriting a file preserves its mode."""

from pathlib import Path

import pytest
from helpers import make_cases

import promptreg as pr
from promptreg._utils import to_json


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666, 0o400])
def test_overwritten_and_archived_baselines_keep_the_mode(mode, monkeypatch):
    baseline = pr.Baseline.capture(lambda case: "ok", make_cases(1))
    baseline.save("b.jsonl").chmod(mode)
    temporary_modes = []

    def record_modes(value):
        temporary_modes.extend(path.stat().st_mode & 0o077 for path in Path().rglob(".*.tmp"))
        return to_json(value)

    monkeypatch.setattr("promptreg.storage.baseline.to_json", record_modes)
    baseline.save("b.jsonl", overwrite=True)
    assert [path.stat().st_mode & 0o777 for path in Path().rglob("*.jsonl")] == [mode, mode]
    assert set(temporary_modes) == {0}
