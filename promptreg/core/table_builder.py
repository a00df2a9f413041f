"""Builds a `TrialTable` from `Trial` records in bounded memory."""

import zlib
from collections import Counter
from collections.abc import Sequence

import numpy as np

from .._utils import hash_value, truncate
from .enums import ErrorKind
from .table import MAX_TEXT_LENGTH, NUMERIC_COLUMNS, TABLE_COLUMNS, TrialTable
from .trial import RunColumns, Trial


class CompressedText(str):
    """The start of a long text, with the whole of it compressed."""

    _compressed: bytes

    @classmethod
    def from_text(cls, text: str) -> str:
        if len(text) <= MAX_TEXT_LENGTH:
            return text
        start = cls(text[: MAX_TEXT_LENGTH + 1])
        start._compressed = zlib.compress(text.encode(), 1)
        return start

    @property
    def full_text(self) -> str:
        return zlib.decompress(self._compressed).decode()


class TrialTableBuilder(RunColumns):
    """With `keeps_outputs=False`, memory is bounded by keeping one long output per case and distinct result."""

    def __init__(self, keeps_outputs: bool) -> None:
        super().__init__()
        self._keeps_outputs = keeps_outputs
        self._examples: set[tuple[object, ...]] = set()
        self._error_counts: Counter[ErrorKind] = Counter()

    def extend(self, trials: Sequence[Trial]) -> None:
        super().extend(trials)
        outputs, contexts = self.columns["output"], self.columns["context"]
        for row, trial in enumerate(trials, len(self) - len(trials)):
            if trial.error:
                self._error_counts[trial.error.kind] += 1
            if not self._keeps_outputs and len(outputs[row] or "") > 500:
                example = trial.case, trial.passed, *(result.score for result in trial.results.values())
                outputs[row] = None if example in self._examples else CompressedText.from_text(outputs[row])
                self._examples.add(example)
            if not self._keeps_outputs and len(contexts[row] or "") > MAX_TEXT_LENGTH:
                contexts[row] = f"{truncate(contexts[row], MAX_TEXT_LENGTH)} {hash_value(contexts[row])}"

    def build(self) -> TrialTable:
        scores = {name: np.full(len(self), np.nan) for name in self.results}
        failures = {name: np.zeros(len(self), bool) for name in self.results}
        for name, (rows, check_scores, check_failures) in self.results.items():
            scores[name][rows], failures[name][rows] = np.array(check_scores, float), check_failures
        columns = [np.array(self.columns[name], float if name in NUMERIC_COLUMNS else object) for name in TABLE_COLUMNS]
        return TrialTable(*columns, scores, failures, self._error_counts.copy())  # type: ignore[arg-type, call-arg]
