from datetime import date

import openpyxl
import pytest

import promptreg as pr

TABLE = [["input", "expected"], ["a", "b"]]


def write_workbook(modify_sheet=lambda sheet: None, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    modify_sheet(sheet)
    workbook.save("c.xlsx")
    return "c.xlsx"


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (7, "000", "007"),
        (1.1, "0.00", "1.10"),
        (1.234, "0.0", "1.234"),
        (0.07, "0%", "7%"),
        (True, "General", "TRUE"),
        (date(2025, 3, 9), "d/m/yy", "2025-03-09"),
    ],
)
def test_cell_is_formatted_with_its_number_format(value, number_format, text):
    path = write_workbook(
        lambda sheet: setattr(sheet["B2"], "number_format", number_format), Cases=[TABLE[0], ["a", value]]
    )
    assert pr.Suite.load(path).cases["expected"].tolist() == [text]


def test_table_is_found_below_a_preamble_and_merged_cells_are_filled():
    rows = [["Group", "Support"], [], ["Ticket", "Label", "Kind"], ["a", "x", "angry"], ["b", "y"]]
    path = write_workbook(lambda sheet: sheet.merge_cells("C4:C5"), Notes=[["Read me"]], Cases=rows)
    suite = pr.Suite.load(path, columns={"input": "ticket", "expected.category": "Label"})
    assert [(c.input, c.expected["category"], c.kind) for c in suite] == [("a", "x", "angry"), ("b", "y", "angry")]


def test_only_the_selected_sheet_is_read():
    assert len(pr.Suite.load(write_workbook(Totals=[["n", "=1+1"]], March=TABLE), sheet="march")) == 1


@pytest.mark.parametrize(
    ("sheets", "settings", "identifier"),
    [
        ({"March": TABLE, "April": TABLE}, {}, "March, April.*`sheet:`"),
        ({"March": TABLE}, {"sheet": "May"}, "'May'.*March"),
        ({"March": [TABLE[0], ["a", "=A2"]]}, {}, "B2"),
        ({"March": TABLE}, {"columns": {"kind": "Type"}}, "'Type'"),
    ],
)
def test_ambiguous_workbook_raises_suite_error(sheets, settings, identifier):
    with pytest.raises(pr.SuiteError, match=identifier):
        pr.Suite.load(write_workbook(**sheets), **settings)
