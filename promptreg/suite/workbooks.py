"""Reading the sheets of an Excel workbook as grids of text."""

import io
import re
import traceback
import warnings
import zipfile
import zlib
from datetime import datetime, time
from typing import Any
from xml.etree.ElementTree import ParseError

import openpyxl

from .._utils import suggest_choice
from ..errors import InputError

MAX_DECOMPRESSED_BYTES = 200 << 20
MAX_CELLS = 5_000_000
_PARSE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ParseError, LookupError, ValueError)

Grid = list[list[str]]


def read_sheets(content: bytes, name: str, sheet_name: str | None = None) -> dict[str, Grid]:
    """Return the visible sheets, or only `sheet_name`. A vertically merged cell repeats its value in each row."""
    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_DECOMPRESSED_BYTES:
            raise InputError(f"{name} exceeds {MAX_DECOMPRESSED_BYTES >> 20} MiB when decompressed. Save it as CSV.")
        with warnings.catch_warnings(action="ignore"):  # they concern styles and validation, which are unused
            workbook = openpyxl.load_workbook(io.BytesIO(content), data_only=True)
            formulas = openpyxl.load_workbook(io.BytesIO(content), read_only=True)
    except (*_PARSE_ERRORS, RuntimeError, TypeError) as error:  # RuntimeError: encryption or unknown compression
        # openpyxl raises TypeError for an invalid or unknown attribute in the file. Any other is a bug.
        if isinstance(error, TypeError) and "openpyxl" not in traceback.extract_tb(error.__traceback__)[-1].filename:
            raise
        raise InputError(f"{name} is not a valid workbook ({error}). Save it again as .xlsx.") from error
    sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    if sheet_name is not None:
        titles = [sheet.title for sheet in sheets]
        sheets = [sheet for sheet in sheets if sheet.title.strip().casefold() == sheet_name.strip().casefold()][:1]
        if not sheets:
            raise InputError(f"{name} has no visible sheet {sheet_name!r}. {suggest_choice(sheet_name, titles)}")
    return {sheet.title: _read_grid(sheet, formulas[sheet.title], f"{name}, sheet {sheet.title}") for sheet in sheets}


def _read_grid(sheet: Any, formulas: Any, name: str) -> Grid:
    # Read only existing cells: a formatted column can extend the declared size to a million rows.
    cells = {index: _format_cell(cell) for index, cell in sheet._cells.items() if cell.value is not None}
    height, width = (max((index[axis] for index in cells), default=0) for axis in (0, 1))
    if height * width > MAX_CELLS:
        raise InputError(f"{name}: the used range exceeds {MAX_CELLS:,} cells. Delete unused cells, or save it as CSV.")
    uncomputed = {index for index, cell in sheet._cells.items() if cell.value is None and cell.data_type == "n"}
    for row in formulas.iter_rows(max_row=max(uncomputed)[0], max_col=width + 1) if uncomputed else ():
        for cell in row:
            if cell.data_type == "f" and (cell.row, cell.column) in uncomputed:
                raise InputError(f"{name}, cell {cell.coordinate}: the formula has no value. Open and save the file.")
    for merged in sheet.merged_cells.ranges:
        for row in range(merged.min_row + 1, min(merged.max_row, height) + 1):
            cells[row, merged.min_col] = cells.get((merged.min_row, merged.min_col), "")
    return [[cells.get((row, column), "") for column in range(1, width + 1)] for row in range(1, height + 1)]


def _format_cell(cell: Any) -> str:
    """Approximate the entered text from the cell's value and number format."""
    value, number_format = cell.value, cell.number_format
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    if isinstance(value, time):
        return value.isoformat("seconds" if value.second else "minutes")
    if not isinstance(value, int | float):
        return re.sub(r"_x(00[01][0-9A-F])_", lambda code: chr(int(code[1], 16)), str(value)).replace("\r\n", "\n")
    if number_format.endswith("%"):
        return f"{100 * value:.12g}%"
    digits = re.fullmatch(r"(0+)(?:\.(0+))?", number_format)
    if digits and value == round(value, len(digits[2] or "")):
        return f"{value:0{len(number_format)}.{len(digits[2] or '')}f}"
    return str(value) if isinstance(value, int) else f"{value:.15g}"
