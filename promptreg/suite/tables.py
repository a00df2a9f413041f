"""Reading rows from CSV, Excel, JSON and YAML files, DataFrames and lists."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from .._utils import FileReader, format_list, get_field, normalize_key, suggest_choice
from .._utils.files import MAX_FILE_BYTES
from .._utils.parsing import parse_json, read_data
from ..errors import InputError
lazy from .workbooks import read_sheets

DOCUMENT_SUFFIXES = (".json", ".yaml", ".yml")
_DELIMITERS = ",;\t|"
_HEADER_SEARCH_ROWS = 20


class Row(NamedTuple):
    location: str
    values: dict[str, Any]
    is_text: bool = False  # every cell is text, and an empty cell is either "" or missing
    variables: Mapping[str, Any] = {}  # imported from another tool; never interpreted as case columns


def to_rows(source: Any, name: str) -> list[Row]:
    """Convert a DataFrame or a list of mappings to rows."""
    if hasattr(source, "to_dict"):
        records = source.astype(object).where(source.notna(), None).to_dict("records")
        return [
            Row(f"the DataFrame, row {label}", {str(key): _to_builtin(value) for key, value in record.items()})
            for label, record in zip(source.index, records, strict=True)
        ]
    if not isinstance(source, list | None):
        raise InputError(f"{name}: cases must be a list, got {type(source).__name__}. Start each with `- input:`.")
    return [
        _build_row(item, f"{name}, line {item.line}" if hasattr(item, "line") else f"{name}, item {number}")
        for number, item in enumerate(source or [], 1)
        if item is not None
    ]


def read_rows(path: Path, reader: FileReader, known_columns: Collection[str], sheet: str | None = None) -> list[Row]:
    """Read the rows of a file. A table's header row is detected by `known_columns`."""
    name, suffix = str(path), path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        sheets = read_sheets(reader.read_bytes(path), name, sheet)
        title = _select_sheet(sheets, name, known_columns)
        return _parse_grid(sheets[title], f"{name}, sheet {title}", known_columns)
    if sheet is not None:
        raise InputError(f"{name} is not a workbook, so it has no sheet {sheet!r}. Remove `sheet`.")
    if suffix in (".csv", ".tsv", ".txt"):
        return _parse_grid(_parse_csv(reader.read_text(path), name, known_columns), name, known_columns)
    if suffix in (".jsonl", ".ndjson"):
        text = reader.read_text(path)
        if text.lstrip().startswith("["):  # one JSON array, despite the extension
            return to_rows(parse_json(text, name), name)
        lines = enumerate(text.split("\n"), 1)
        return [_build_row(parse_json(line, name, n), f"{name}, line {n}") for n, line in lines if line.strip()]
    if suffix in DOCUMENT_SUFFIXES:
        return to_rows(read_data(path, reader), name)
    raise InputError(
        f"{name}: the format must be CSV, TSV, xlsx, JSON, JSON Lines or YAML, got the extension {suffix!r}"
    )


def rename_columns(rows: list[Row], columns: Mapping[str, str], name: str) -> list[Row]:
    """Apply `columns`, which maps new names to the file's names or dotted paths."""
    if not rows or not columns:
        return rows
    missing = dict(columns)
    replaced = {normalize_key(title) for pair in columns.items() for title in pair}

    def rename_row(row: Row) -> Row:
        titles = {normalize_key(title): title for title in row.values}
        values = {key: value for key, value in row.values.items() if normalize_key(key) not in replaced}
        variables = {key: value for key, value in row.variables.items() if normalize_key(key) not in replaced}
        for target, source in columns.items():
            with suppress(LookupError):
                values[target] = get_field({**row.variables, **row.values}, titles.get(normalize_key(source), source))
                missing.pop(target, None)
        return row._replace(values=values, variables=variables)

    renamed = list(map(rename_row, rows))
    for target, source in missing.items():
        suggestion = suggest_choice(source, [*rows[0].values, *rows[0].variables])
        raise InputError(f"{name}, columns.{target}: the cases have no column {source!r}. {suggestion}")
    return renamed


def _to_builtin(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer():  # pandas converts 7 to 7.0 in a column with missing values
        return int(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _build_row(item: Any, location: str) -> Row:
    if not isinstance(item, dict):
        raise InputError(f"{location}: a case must be a mapping with `input` and `expected`, got {type(item).__name__}")
    return Row(location, item)


def _select_sheet(sheets: Mapping[str, list[list[str]]], name: str, known_columns: Collection[str]) -> str:
    def is_header(cells: list[str]) -> bool:
        return _count_known(cells, known_columns) > 1 or "input" in map(normalize_key, cells)

    titles = [title for title, grid in sheets.items() if grid] or list(sheets)[:1]
    titles = [title for title in titles if any(map(is_header, sheets[title][:_HEADER_SEARCH_ROWS]))] or titles
    if len(titles) != 1:
        raise InputError(f"{name} has the sheets {format_list(titles)}. Select one with `sheet:` in suite.yaml.")
    return titles[0]


def _count_known(cells: Sequence[str], known_columns: Collection[str]) -> int:
    return sum(key in known_columns or key.startswith(("expected.", "__expected")) for key in map(normalize_key, cells))


def _parse_csv(text: str, name: str, known_columns: Collection[str]) -> Iterator[list[str]]:
    """Split `text` with the delimiter that yields the most known columns."""
    csv.field_size_limit(MAX_FILE_BYTES)

    def read_head(delimiter: str) -> list[list[str]]:
        return list(islice(csv.reader(io.StringIO(text[:100_000]), delimiter=delimiter), _HEADER_SEARCH_ROWS))

    def score_delimiter(delimiter: str) -> tuple[int, int]:
        head = read_head(delimiter)
        known_count = max((_count_known(cells, known_columns) for cells in head), default=0)
        return known_count, min(map(len, filter(None, head)), default=0)

    delimiter = max(_DELIMITERS, key=score_delimiter)
    header = next(
        (cells for cells in read_head(delimiter) if len(cells) > 1 and _count_known(cells, known_columns)), []
    )
    # With a header such as `a, b`, the space is part of the delimiter. Otherwise it is part of the cell.
    skip_space = bool(header) and all(cell.startswith(" ") for cell in header[1:])
    row_number = 1
    try:
        for cells in csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=skip_space, strict=True):
            yield cells
            row_number += 1
    except csv.Error as error:
        fix = 'Quote the whole cell, and write a quote inside it as "".'
        raise InputError(f"{name}, row {row_number}: unbalanced quotes ({error}). {fix}") from error


def _parse_grid(grid: Iterable[list[str]], name: str, known_columns: Collection[str]) -> list[Row]:
    non_empty = [(number, cells) for number, cells in enumerate(grid, 1) if any(map(str.strip, cells))]
    if not non_empty:
        return []
    start = _find_header_index([cells for _, cells in non_empty[:_HEADER_SEARCH_ROWS]], known_columns)
    header_number, header = non_empty[start][0], [cell.strip() for cell in non_empty[start][1]]
    keys = [normalize_key(title) for title in header if title]
    if len(set(keys)) < len(keys):
        raise InputError(f"{name}, row {header_number}: duplicate column {max(keys, key=keys.count)!r}. Rename one.")
    width = max(index for index, title in enumerate(header) if title) + 1
    rows = []
    for number, cells in non_empty[start + 1 :]:
        location = f"{name}, row {number}"
        if len(cells) < width or any(map(str.strip, cells[width:])):
            fix = "Quote a cell that contains the delimiter, and omit no cell."
            raise InputError(f"{location}: expected {width} cells, as in the header, got {len(cells)}. {fix}")
        if [cell.strip() for cell in cells] != header:  # concatenated tables repeat the header
            rows.append(Row(location, {key: cell for key, cell in zip(header, cells, strict=False) if key}, True))
    return rows


def _find_header_index(head: list[list[str]], known_columns: Collection[str]) -> int:
    """Return the first row that has a known column and is not a title or a note; otherwise the first widest row."""
    widths = [sum(bool(cell.strip()) for cell in cells) for cells in head]
    known_counts = [_count_known(cells, known_columns) for cells in head]
    for index, (width, known_count) in enumerate(zip(widths, known_counts, strict=True)):
        is_data = width in widths[:index] and known_count < 2 <= width
        # For example, "Group, Support" above the header.
        is_note = any(widths[i] > width and known_counts[i] > known_count for i in range(index + 1, len(head)))
        if known_count and width >= min(2, max(widths)) and not (is_data or is_note):
            return index
    return widths.index(max(widths))
