"""Separators, line ends, headers and rows that are not data."""

import bz2
import csv
import gzip
import io
import lzma
import sys
import zipfile

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sapwood import InputError, read_table
from sapwood.data.files import match_name, read_with_notes

CLEAN = "Sales,Shelf,Age\n9.5,Bad,42\n11.25,Good,65\n7.5,Good,59\n"
PACKED = gzip.compress(CLEAN.encode(), mtime=0)  # the bytes name test cases, so they must not hold the time
VALUES = {"Sales": [9.5, 11.25, 7.5], "Shelf": ["Bad", "Good", "Good"], "Age": [42, 65, 59]}
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
BODY = "".join(ROWS)

FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "space after separator": CLEAN.replace(",", ", "),
    "space before quote": CLEAN.replace(",Good", ', "Good"'),
    "separator ends every line": CLEAN.replace("\n", ",\n"),
    "separator ends the rows": HEADER + BODY.replace("\n", ",\n"),
    "separator ends the header": HEADER.replace("\n", ",\n") + BODY,
    "separator ends one row": CLEAN.replace("65", "65,"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "cr": CLEAN.replace("\n", "\r"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("42\n", "42\r\n").replace("65\n", "65\r"),
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": "\ufeff" + CLEAN.replace("Sales", '"Sales"'),
    "title": "Car seats\n\n" + CLEAN,
    "title with a comma": "Car seats, by shop\n" + CLEAN,
    "title with a comma over semicolons": "Seats, 2024\n" + CLEAN.replace(",", ";").replace(".", ","),
    "title with many commas": "Seats, shelves, ages, sales, and more\n" + CLEAN,
    "title as wide as the table": "Seats, shelves, ages\n\n" + CLEAN,
    "title with separators": "Car seats,,\n,,\n" + CLEAN,
    "notes": "Source,survey\nRows,3\nYear,2024\nBy,sales\nState,final\n\n" + CLEAN,
    "group names": "Result,Shop,\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("42\n", "42\n\n") + "\n\n",
    "spaces-only row": CLEAN.replace("42\n", "42\n   \n"),
    "separators-only rows": CLEAN.replace("42\n", "42\n,,\n , , \n") + ",\n",
    "repeated header": HEADER + ROWS[0] + HEADER + ROWS[1] + ROWS[2],
    "totals": CLEAN + "28.25,Total,166\n",
    "spaces in the header": " Sales ,Shelf ,Age \n" + BODY,
    "pandas row numbers": "," + HEADER + "".join(f"{n},{row}" for n, row in zip((7, 0, 3), ROWS, strict=True)),
    "r row numbers": '"",' + HEADER + "".join(f'"{n}",{row}' for n, row in enumerate(ROWS, 1)),
    "r short header": HEADER + "".join(f'"{n}",{row}' for n, row in enumerate(ROWS, 1)),
    "gzip": PACKED,
    "padded gzip": PACKED + bytes(512),
    "joined gzips": gzip.compress(HEADER.encode()) + gzip.compress(BODY.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_table(form, saved):
    assert read_table(saved(FORMS[form])).to_dict("list") == VALUES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \n,,\n", "is empty"),
        (HEADER, "no rows"),
        (CLEAN.replace("Good,65", "Good"), "ragged: line 3 has 2 cells"),
        (CLEAN.replace("Good,65", "Good,65,1"), "ragged: line 3 has 4 cells"),
        (HEADER + BODY.replace("\n", ",8\n"), "ragged: line 2"),
        (HEADER.replace("Age", "Age,More") + BODY, "ragged: line 2"),
        (CLEAN.replace("65", '"65'), "quote on line 3"),
        ('a,b\n1,"x\n2,y\n3,"z\n4,w\n', "quote on line 2"),
        (HEADER + "$,,years\n" + BODY, r"'Sales', row 1 \(line 2\).*units"),
        (CLEAN.replace("Age", "Sales"), "duplicate name 'Sales'"),
        ("1.5,2\n3.5,4\n", "needs a header"),
        (ROWS[1] + BODY, "needs a header"),
        (CLEAN.replace("Bad", "Böse").encode("cp1252"), "Line 2 .*--encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
        (PACKED[:-12], "cut short"),
        (PACKED[:-8] + bytes(8), "damaged"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(content, message, saved):
    with pytest.raises(InputError, match=message):
        read_table(saved(content))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_a_given_encoding_is_used(encoding, saved):
    path = saved(CLEAN.replace("Bad", "Böse").encode(encoding))
    assert read_table(path, encoding=encoding)["Shelf"][0] == "Böse"


def test_a_fault_far_down_is_found_on_its_line(saved, small_pieces):
    text = "a,b\n" + '1,"x\ny"\n\n' * 700 + "2,z\n" * 3000 + "oops,z\n"
    with pytest.raises(InputError, match=r"row 3701 \(line 5102\): 'oops'"):
        read_table(saved(text))
    with pytest.raises(InputError, match=r"Line 5102 .*--encoding"):
        read_table(saved(text.replace("oops", "é").encode("cp1252")))


def test_notes_say_what_was_skipped(saved):
    _, notes = read_with_notes(saved("Car seats\n" + FORMS["pandas row numbers"]))
    assert notes == [
        "Skipped 1 row above the header, starting 'Car seats'.",
        "Left out the unnamed column of row numbers.",
    ]


@pytest.mark.parametrize("header", ["0,1,2", "Country,2019,2020", "400.5,401.0,fat", "a b,[c]<,가격"])
def test_odd_names_are_kept(header, saved):
    assert list(read_table(saved(f"{header}\n1,2,3\n4,5,6\n"))) == header.split(",")


def test_a_title_above_years(saved):
    table = read_table(saved("Population, by country\n\nCountry,2019,2020\nChad,15,16\nPeru,32,33\n"))
    assert list(table) == ["Country", "2019", "2020"]


def test_unnamed_columns_with_values_are_kept(saved):
    table = read_table(saved(",a,,b\nFiat,1,2,3\nVolvo,4,5,6\n"))
    assert list(table) == ["Unnamed: 0", "a", "Unnamed: 2", "b"]
    assert len(table) == 2


def test_one_column_keeps_its_missing_value(saved):
    assert read_table(saved('x\n1\n""\n\n3\n'))["x"].fillna(-1).tolist() == [1, -1, 3]


def test_a_level_called_total_is_data(saved):
    assert len(read_table(saved(CLEAN + "3.5,Total,20\n"))) == 4


def test_standard_input_and_zip(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FORMS["gzip"])))
    assert read_table("-").to_dict("list") == VALUES
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", CLEAN)
    assert read_table(tmp_path / "t.zip").to_dict("list") == VALUES


def test_a_path_is_not_a_pattern(saved, tmp_path):
    saved("other\n1\n", "t1.csv")
    assert read_table(saved(CLEAN, "t[1].csv")).to_dict("list") == VALUES
    with pytest.raises(InputError, match="No such file"):
        read_table(tmp_path / "*.csv")


def test_typed_names_find_their_header():
    assert match_name("sales", ["Sales", "Price"]) == "Sales"
    assert match_name("sales", ["Sales", "sales"]) == "sales"
    assert match_name("shelve_loc", ["Shelve Loc"]) == "Shelve Loc"
    with pytest.raises(InputError, match="could mean 'Sales' or 'SALES'"):
        match_name("sales", ["Sales", "SALES"])
    with pytest.raises(InputError, match="Did you mean 'Sales'"):
        match_name("sale", ["Sales", "Price"])
    with pytest.raises(InputError, match="no column"):
        match_name("x11", ["x1_1"])


WORDS = st.text("ab,;|\t\"\n' é", max_size=6).map(lambda text: f"w{text}w")


def test_lines_inside_quotes_do_not_choose_the_separator(saved):
    table = read_table(saved("x,word,n\r\n" + '0.5,"w;\n;w",0\r\n' * 2))
    assert table.to_dict("list") == {"x": [0.5, 0.5], "word": ["w;\n;w"] * 2, "n": [0, 0]}


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    rows=st.lists(st.tuples(st.floats(allow_nan=False), WORDS, st.integers(-(2**63), 2**63 - 1)), min_size=1),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
)
def test_what_the_csv_module_writes_comes_back_exactly(tmp_path_factory, rows, separator, quoting):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([("x", "word", "n"), *rows])
    assert list(read_table(path, decimal=".").itertuples(index=False, name=None)) == rows


def test_real_tables_equal_their_parquet_twins(shared, tmp_path):
    for path in (shared / "datasets").glob("*.parquet"):
        original = pd.read_parquet(path).head(3000)
        original.to_csv(tmp_path / "twin.csv")
        twin = read_table(tmp_path / "twin.csv").astype(original.dtypes)
        pd.testing.assert_frame_equal(twin, original, check_exact=True)
