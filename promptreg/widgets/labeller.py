"""A widget for labelling outputs as pass or fail, to calibrate a judge."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from ipywidgets import HTML

from .._utils import FileReader, PathLike, check_writable, format_count, format_list, hash_value, to_text, write_text
from .._utils.parsing import parse_json
from ..errors import InputError, StorageError
from ..reports.document import Banner, Block, CodeBlock, Heading, Paragraph
from .panel import Panel, add_css_class, create_button, create_row, render_blocks

type Row = dict[str, Any]
type Key = tuple[str, str]  # case id, output


def label(runs: pd.DataFrame | Sequence[pd.DataFrame], path: PathLike, *, labelled_by: str) -> Labeller:
    """Create a widget for labelling each distinct output, without showing its score.

    Parameters
    ----------
    runs : DataFrame or list of DataFrame
        Run frames, from `run`.
    path : str or Path
        The JSON Lines file for `calibrate`. Each label is saved immediately; an existing file is resumed.
    labelled_by : str
        The name stored with each label.
    """
    if not isinstance(labelled_by, str) or not labelled_by.strip():
        raise InputError(f'labelled_by must be a non-empty string, such as "the support lead", got {labelled_by!r}')
    if Path(path).suffix.lower() not in (".jsonl", ".ndjson"):
        raise InputError(f"Labels path must have the extension '.jsonl', got {str(path)!r}")
    check_writable(path)
    return Labeller(_collect_outputs(runs), Path(path).absolute(), labelled_by.strip())


class Labeller(Panel):
    """The widget that `label` returns."""

    def __init__(self, outputs: dict[Key, Row], path: Path, labelled_by: str) -> None:
        self.path, self.labelled_by = path, labelled_by
        saved = [row for _, row in _read_labels(path) if row["label"] not in (None, "")]
        own_labels = {_get_key(row): row["label"] for row in saved if row.get("labelled_by") == labelled_by}
        # A second label would make `calibrate` count the output twice.
        excluded_keys = set(map(_get_key, saved)) - own_labels.keys()
        self._outputs = [row for key, row in outputs.items() if key not in excluded_keys]
        self._labels = {key: value for key, value in own_labels.items() if key in outputs}
        self._excluded_count = len(outputs) - len(self._outputs)
        self._status, self._details = add_css_class(HTML(), "progress"), add_css_class(HTML(), "answer")
        self.buttons = {
            "Pass": create_button("Pass", lambda: self._apply_label("pass"), icon="check"),
            "Fail": create_button("Fail", lambda: self._apply_label("fail"), icon="times"),
            "Skip": create_button("Skip", lambda: self._show_next_unlabelled(self._index + 1)),
            "Back": create_button("Back", lambda: self._show_output(max(self._index - 1, 0))),
        }
        # The buttons come first, so that their position does not depend on the output's length.
        super().__init__([create_row(*self.buttons.values()), self._status, self._details])
        self._show_next_unlabelled(0)

    @property
    def labels(self) -> pd.DataFrame:
        """Every row of the file, including other users' labels."""
        frame = pd.DataFrame([row for _, row in _read_labels(self.path)])
        columns = dict.fromkeys(["case_id", "input", "output", "label", "labelled_by", *frame])
        return frame.reindex(columns=list(columns))

    def _apply_label(self, value: str) -> None:
        if self._index == len(self._outputs):  # the click was sent before the button was disabled
            return
        try:
            self._save_label(self._outputs[self._index], value)
        except (InputError, OSError) as error:
            self._status.value = render_blocks(Banner("ERROR", f"The label was not saved. {error}"))
        else:
            self._show_next_unlabelled(self._index + 1)

    def _save_label(self, output: Row, value: str) -> None:
        """Update or append the label. The file is read again because another process may have changed it."""
        key, lines, is_new = _get_key(output), [], True
        for line, row in _read_labels(self.path):
            is_match = _get_key(row) == key and row.get("labelled_by") == self.labelled_by
            lines.append(to_text(row | {"label": value}) if is_match else line)
            is_new &= not is_match
        if is_new:
            lines.append(to_text(output | {"label": value, "labelled_by": self.labelled_by}))
        write_text(self.path, (f"{line}\n" for line in lines))
        self._labels[key] = value

    def _show_next_unlabelled(self, start: int) -> None:
        stop = len(self._outputs)
        self._show_output(next((i for i in range(start, stop) if _get_key(self._outputs[i]) not in self._labels), stop))

    def _show_output(self, index: int) -> None:
        self._index, total = index, len(self._outputs)
        for name, button in self.buttons.items():
            button.disabled = index == (0 if name == "Back" else total)
        status = f"{len(self._labels):,} of {format_count(total, 'output')} labelled by {self.labelled_by}"
        status += f", in {self.path.name}."
        if self._excluded_count:
            status += f" Excluded: {format_count(self._excluded_count, 'output')} that another user labelled."
        self._status.value = render_blocks(Paragraph(status))
        self._details.value = render_blocks(*self._build_details())

    def _build_details(self) -> Iterator[Block]:
        if self._index == len(self._outputs):
            skipped = len(self._outputs) - len(self._labels)
            status = f"{skipped:,} skipped. Run the cell again to see them." if skipped else "All outputs are labelled."
            yield Paragraph(f"{status} Pass the file to pr.calibrate.", is_bold=True)
            return
        row = self._outputs[self._index]
        suffix = f": you labelled it {self._labels[key]}" if (key := _get_key(row)) in self._labels else ""
        yield Paragraph(f"Output {self._index + 1:,}, of case {row['case_id']}{suffix}", is_bold=True)
        for heading, name in (("Input", "input"), ("Retrieved context", "context"), ("Output", "output")):
            if row.get(name) is not None:
                yield from (Heading(heading), CodeBlock(to_text(row[name]) or "(empty)"))

    def _render_static(self) -> str:
        note = render_blocks(Paragraph("Run this cell for the Pass, Fail, Skip and Back buttons."))
        return f"{note}{self._status.value}{self._details.value}"


def _get_key(row: Row) -> Key:
    return to_text(row.get("case_id")), to_text(row.get("output"))


def _collect_outputs(runs: Any) -> dict[Key, Row]:
    """Return the distinct outputs in hash order, which is stable and does not reveal their arm."""
    outputs: dict[Key, Row] = {}
    for source in runs if isinstance(runs, list | tuple) else [runs]:
        frame = source if isinstance(source, pd.DataFrame) else getattr(source, "runs", source)  # a Baseline
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"runs must be a DataFrame from `run`, got {type(source).__name__}")
        if missing := [name for name in ("case_id", "output") if name not in frame]:
            raise InputError(f"runs has no column {format_list(missing)}. Its columns are {format_list(frame, 30)}.")
        frame = frame[frame["output"].notna()].reindex(columns=["case_id", "input", "output", "context"])
        for row in frame.astype(object).where(frame.notna(), None).to_dict("records"):
            if row["context"] is None:
                del row["context"]
            outputs.setdefault(_get_key(row), row)
    if not outputs:
        raise InputError("runs has no outputs to label. See its `error` column.")
    return {key: outputs[key] for key in sorted(outputs, key=hash_value)}


def _read_labels(path: Path) -> Iterator[tuple[str, Row]]:
    """Yield each line with its parsed row, so that unchanged lines can be written back verbatim."""
    for number, line in enumerate(FileReader().read_text(path).split("\n") if path.exists() else [], 1):
        if line.strip():
            row = parse_json(line, str(path), number)
            if not isinstance(row, dict) or not {"output", "label"} <= row.keys():
                raise StorageError(f"{path}, line {number}: a label must have the keys `output` and `label`.")
            yield line, row
