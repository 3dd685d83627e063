import csv
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workflow_lib.errors import InputError
from workflow_lib.io import delimited
from workflow_lib.io.spreadsheet import as_numbers, read_table, write_table

CLEAN = "sample\tgroup\tpurity\n001\tNA\t0.5\nNA\t\t0.25\nTumour 1\tcase\t\n"
SAVED = {
    "tabs": CLEAN,
    "commas": CLEAN.replace("\t", ","),
    "semicolons and decimal commas": CLEAN.replace("\t", ";").replace(".", ","),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "stray spaces": CLEAN.replace("\t", " ,\xa0"),
    "empty rows": "\n\t\t\n" + CLEAN.replace("\n", "\n\n\t\t\n"),
    "title": "Plasma study, 2024, v2\nExported:\ttoday\n\n" + CLEAN,
    "comments": "# a note\n#" + CLEAN + "# dropped\tcase\t0.1\n",
    "a comment that lists the columns": "# sample, group and purity go here\n" + CLEAN,
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.replace("\t", ",").splitlines()),
    "quotes": "".join('"' + line.replace("\t", '", "') + '"\n' for line in CLEAN.splitlines()),
    "no last line break": CLEAN.removesuffix("\n"),
}


def saved(tmp_path, content, name="sheet.txt"):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def assert_is_the_sheet(path):
    sheet = read_table(path)
    assert list(sheet) == ["sample", "group", "purity"]
    assert list(sheet["sample"]) == ["001", "NA", "Tumour 1"]
    assert list(sheet["group"]) == ["NA", "", "case"]
    np.testing.assert_array_equal(as_numbers(path, sheet["purity"]), [0.5, 0.25, np.nan])


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_sheet(tmp_path, way):
    assert_is_the_sheet(saved(tmp_path, SAVED[way]))
    assert_is_the_sheet(saved(tmp_path, gzip.compress(SAVED[way].encode()), "sheet.gz"))


def test_workbook_keeps_text_and_whole_numbers(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Title"], [], ["Sample", "age", "purity"], ["001", 40, 0.5], [7, None, 1]):
        book.active.append(row)
    book.save(tmp_path / "sheet.xlsx")
    assert read_table(tmp_path / "sheet.xlsx").to_dict("index") == {
        4: {"Sample": "001", "age": "40", "purity": "0.5"},
        5: {"Sample": "7", "age": "", "purity": "1"},
    }


def test_accents_are_composed_except_in_paths(tmp_path):
    sheet = read_table(saved(tmp_path, "sample,file\ne\u0301,e\u0301\n"))
    assert sheet.to_numpy().tolist() == [["\xe9", "e\u0301"]]


def test_rows_are_indexed_by_their_line(tmp_path):
    sheet = read_table(saved(tmp_path, 'sample,note\n\n#1,"two\nlines, and ""quotes"""\nb,5" tube\n'))
    assert sheet.to_dict("index") == {
        3: {"sample": "#1", "note": 'two\nlines, and "quotes"'},
        5: {"sample": "b", "note": '5" tube'},
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("sample,file,Sample\na,b,c\n", "more than one column is named 'sample'"),
        ("sample,file,group\na,b,c\nd,e\n", "line 3: 2 cells"),
        ("sample,file\na,b\nd,e,f\n", "line 3: 3 cells"),
        ("sample,,file\na,b,c\n", "column 2 has values but no heading"),
        ('sample,note\na,"open\nb,c\n', "unclosed quote"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (gzip.compress(CLEAN.encode())[:-12], "truncated"),
        (gzip.compress(CLEAN.encode())[:20] + bytes(range(200)), "damaged|not UTF-8|cannot be read"),
    ],
)
def test_broken_sheet_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(tmp_path, content))


def test_absent_file_and_broken_workbook_are_refused(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_table(tmp_path / "absent.tsv")
    with pytest.raises(InputError, match="as a workbook"):
        read_table(saved(tmp_path, "PK", "cut.xlsx"))


def test_endless_line_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_LINE_CHARACTERS", 100)
    with pytest.raises(InputError, match="over 100 characters"):
        read_table(saved(tmp_path, "a" * 1000))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "high"], "line 3, column 'x': 'high' is not a number"),
        (["50%"], "'50%' is not a number"),
        (["inf"], "not a finite number"),
        (["7", "1,234"], "line 3.*thousands"),
        (["0,5", "1.234"], "one decimal mark"),
    ],
)
def test_doubtful_number_is_refused_by_line(tmp_path, cells, message):
    path = saved(tmp_path, "sample\tx\n" + "".join(f"s\t{cell}\n" for cell in cells))
    with pytest.raises(InputError, match=message):
        as_numbers(path, read_table(path)[["x"]])


def test_written_text_is_no_formula(tmp_path):
    write_table(tmp_path / "out.tsv", pd.DataFrame({"@name": ["=1+1", "-x", None], "value": [-0.5, np.nan, 3]}))
    assert (tmp_path / "out.tsv").read_text() == "'@name\tvalue\n'=1+1\t-0.5\n'-x\t\n\t3\n"


@given(st.lists(st.text("ab01=+-@'\"#,;.\t\n é", min_size=1).map(str.strip).filter(bool), min_size=1), st.floats(0, 1))
def test_what_is_written_is_read_back(tmp_path_factory, names, number):
    path = tmp_path_factory.mktemp("written") / "out.tsv"
    write_table(path, pd.DataFrame({"sample": names, "value": number, "again": names}))
    sheet = read_table(path)
    assert list(sheet["sample"]) == list(sheet["again"]) == names
    assert list(as_numbers(path, sheet["value"])) == [number] * len(names)


@given(st.lists(st.lists(st.text('a1,"# ', max_size=3), min_size=2, max_size=2), min_size=1, max_size=5))
def test_quoted_cells_are_read_as_the_csv_module_wrote_them(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("quoted") / "sheet.csv"
    with path.open("w", newline="") as handle:
        csv.writer(handle, quoting=csv.QUOTE_ALL).writerows([["sample", "note"], *rows])
    stripped = [[cell.strip() for cell in row] for row in rows]
    expected = {line: row for line, row in enumerate(stripped, 2) if any(row)}
    assert {line: list(row) for line, row in read_table(path).iterrows()} == expected
