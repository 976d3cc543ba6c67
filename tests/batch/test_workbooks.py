"""Inputs that are .xlsx."""

import zipfile
from contextlib import closing
from datetime import date, datetime

import openpyxl
import pytest
import xlsxwriter

from ouzel import RequestError
from ouzel.batch.job import Template
from ouzel.batch.source import Input

FLAGS = ("--template={text}", "--choices=good,bad")


@pytest.fixture
def book(tmp_path):
    def write(**sheets):
        """A cell may be a value and its number format."""
        with xlsxwriter.Workbook(path := tmp_path / "in.xlsx") as made:
            for name, rows in sheets.items():
                sheet = made.add_worksheet(name)
                for line, row in enumerate(rows):
                    for at, cell in enumerate(row):
                        value, code = cell if isinstance(cell, tuple) else (cell, "General")
                        sheet.write(line, at, value, made.add_format({"num_format": code}))
        return path

    return write


def rows_of(path, **options):
    with closing(Input(path, Template("{text}"), None, **options)) as source:
        return [(row.line, row.problem or row.content["text"]) for row in source.rows()]


def test_a_prompt_gets_what_the_cell_means(book):
    cells = {
        "Zoë\r\nsays _x0041_": "Zoë\r\nsays _x0041_",
        42: "42",
        0.1 + 0.2: "0.3",
        True: "TRUE",
        (0.125, "0.0%"): "12.5%",
        (501, "00000"): "00501",
        (date(2024, 2, 1), "dd/mm/yy"): "2024-02-01",
        (datetime(2024, 2, 1, 9, 30), "m/d/yy h:mm"): "2024-02-01 09:30:00",
        (1.5, "[h]:mm:ss"): "36:00:00",
    }
    path = book(Data=[["Report"], [], [None, "Text"], *([None, cell] for cell in cells)])
    assert rows_of(path) == list(enumerate(cells.values(), 4))


def test_a_formula_without_a_value_fails_its_row(tmp_path):
    made = openpyxl.Workbook()
    for cell in ("text", "=1+1", "#N/A", "a"):
        made.active.append([cell])
    made.save(tmp_path / "in.xlsx")
    formula, error, plain = (text for _, text in rows_of(tmp_path / "in.xlsx"))
    assert ("no saved value" in formula, "the error #N/A" in error, plain) == (True, True, "a")


def test_the_sheet_is_the_one_with_the_columns(book):
    assert rows_of(book(Notes=[["hello"]], Data=[["text"], ["a"]])) == [(2, "a")]
    path = book(May=[["text"], ["a"]], June=[["text"], ["b"]])
    assert rows_of(path, sheet="june") == [(2, "b")]
    with pytest.raises(RequestError, match="'May', 'June'; choose one with --sheet"):
        rows_of(path)
    with pytest.raises(RequestError, match="no sheet 'July'"):
        rows_of(path, sheet="July")


def test_what_is_no_sound_workbook_is_refused(book):
    path = book(Data=[["text"], ["a"]])
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(RequestError, match="not a sound"):
        rows_of(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("in.csv", "text\na\n")
    with pytest.raises(RequestError, match="not a sound"):
        rows_of(path)
    path.write_bytes(b"\xd0\xcf\x11\xe0" + bytes(100))
    with pytest.raises(RequestError, match="has a password"):
        rows_of(path)


def test_a_workbook_keeps_its_types_and_may_grow(job, book):
    rows = [["text", "day", "n", "code"], ["a", (date(2024, 2, 1), "dd/mm/yy"), 1.5, "007"]]
    book(Data=rows)
    earlier = job(None, *FLAGS, name="in.xlsx", output="out.xlsx").results
    assert earlier[1][:4] == ["a", date(2024, 2, 1), 1.5, "007"]
    book(Data=[*rows, ["b"]])
    _, said, table = job(None, *FLAGS, name="in.xlsx", output="out.xlsx")
    assert ("1 answered" in said, table[:2], table[2][0]) == (True, earlier, "b")


def test_another_sheet_is_another_job(job, book):
    book(May=[["text"], ["a"]], June=[["text"], ["b"]])
    job(None, *FLAGS, "--sheet=May", name="in.xlsx")
    assert "the input has changed" in job(None, *FLAGS, "--sheet=June", name="in.xlsx").said
