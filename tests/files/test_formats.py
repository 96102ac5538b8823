"""Workbooks, JSON and Parquet."""

import datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sapwood import InputError, read_table
from sapwood.data.files import read_with_notes, records, workbook

TABLE = pd.DataFrame(
    {
        "x": [0.1, 1.234, None],
        "n": [1, 2, 3],
        "word": pd.Categorical(["b", "None", None]),
        "flag": [True, False, True],
        "day": pd.to_datetime(["2024-01-31 00:00", "2024-02-01 10:30", None]).as_unit("us"),
    }
)
WRITERS = {
    "t.csv": lambda path: TABLE.to_csv(path),
    "t.xlsx": lambda path: TABLE.to_excel(path),
    "t.parquet": lambda path: TABLE.set_axis([5, 3, 9]).to_parquet(path),
    "t.json": lambda path: TABLE.to_json(path, orient="records", date_format="iso", indent=2),
    "t.jsonl.gz": lambda path: TABLE.to_json(path, orient="records", date_format="iso", lines=True),
}


@pytest.fixture
def book(tmp_path):
    def save(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_frame(name, tmp_path):
    WRITERS[name](tmp_path / name)
    pd.testing.assert_frame_equal(read_table(tmp_path / name), TABLE, check_exact=True)


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet", "t.jsonl"])
def test_given_markers_are_missing_in_every_format(name, tmp_path):
    table = pd.DataFrame({"x": [1.5, -999, -9990], "n": [-999, 2, 3], "word": ["a-b", "c", " - "]})
    options = {"orient": "records", "lines": True} if name == "t.jsonl" else {"index": False}
    getattr(table, {"t.csv": "to_csv", "t.xlsx": "to_excel", "t.parquet": "to_parquet", "t.jsonl": "to_json"}[name])(
        tmp_path / name, **options
    )
    gaps = read_table(tmp_path / name, missing=["-", -999]).isna()
    assert gaps.to_numpy().tolist() == [[False, True, False], [True, False, False], [False, False, True]]


@pytest.mark.parametrize("kept", [1, 1000])
def test_json_lines_in_many_pieces(kept, saved, monkeypatch):
    monkeypatch.setattr(records, "PIECE_BYTES", 20)
    monkeypatch.setattr(records, "KEPT_PIECES", kept)
    lines = "".join(f'{{"a": {n}, "b": {["true", "false"][n % 2]}}}\n\n' for n in range(50)) + '{"late": "x"}\n'
    table = read_table(saved(lines, "t.jsonl"))
    assert table["a"][:50].tolist() == list(range(50)) and table["b"].sum() == 25 and table["late"].count() == 1
    with pytest.raises(InputError, match="Line 102 is not valid JSON"):
        read_table(saved(lines + '{"a": 1}, {"a": 2}', "t.jsonl"))


def test_a_sheet_with_a_title_gaps_text_numbers_and_errors(book):
    rows = [["Report"], [], [None, "a", 2024], [None, "1.5", 1], [], [None, 2, "#DIV/0!"], [None, " 3 ", 4]]
    assert read_table(book(Data=rows)).fillna(-1).to_dict("list") == {"a": [1.5, 2, 3], "2024": [1, -1, 4]}


def test_text_in_a_sheet_follows_its_decimal_commas_but_real_numbers_do_not(book):
    path = book(Data=[["a", "b", "c"], ["0,5", "1.234", 1.234], ["2,5", "7", "NA"]])
    assert read_table(path).iloc[0].tolist() == [0.5, 1234, 1.234]


def test_json_numbers_do_not_follow_decimal_commas(saved):
    assert read_table(saved('{"a": "0,5", "b": 1.234}', "t.jsonl"))["b"][0] == 1.234


def test_a_word_among_a_sheets_numbers_names_its_row(book):
    with pytest.raises(InputError, match=r"'a', row 3 \(sheet row 6\)"):
        read_table(book(Data=[[], ["a", "b"], [1, 1], [], [2, 2], ["about 3", 3]]))


def test_choosing_a_sheet(book):
    path = book(Notes=[["Read me"], ["first"]], Old=[["a", "b"], [1, 2]], New=[["a", "b"], [3, 4]])
    table, notes = read_with_notes(path)
    assert (table["a"][0], notes) == (1, ["Read the sheet 'Old'. Use --sheet for 'Notes', 'New'."])
    assert read_table(path, sheet="new")["a"][0] == read_table(path, sheet=3)["a"][0] == 3
    with pytest.raises(InputError, match=r"no sheet 'Data'. The sheets are 'Notes'"):
        read_table(path, sheet="Data")


def test_workbook_limits(book, monkeypatch):
    path = book(Data=[["a", "b"], [1, 2]])
    stray = openpyxl.load_workbook(path)
    stray.active["XFD1048576"] = 1
    stray.save(path)
    with pytest.raises(InputError, match="column XFD and row 1048576, and the limit"):
        read_table(path)
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(InputError, match="limit for a workbook"):
        read_table(path)


def test_only_filled_cells_count_towards_a_sheets_size(book):
    path = book(Data=[["a", "b"], [1, 2]])
    edited = openpyxl.load_workbook(path)
    edited.active["XFD1048576"].number_format = "0.00"
    edited.save(path)
    assert read_table(path).shape == (1, 2)
    edited.active["RZ1"] = edited.active["A999999"] = 1
    edited.save(path)
    with pytest.raises(InputError, match="column RZ and row 999999"):
        read_table(path)


def test_json_keys_may_come_late_and_numbers_stay_exact(saved):
    table = read_table(saved('{"a": 9007199254740993}\n\n{"b": "x", "a": null}\n', "t.jsonl"))
    assert table["a"].tolist() == [9007199254740993, pd.NA]
    assert table["b"].isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.jsonl", '{"a": 1}\n{"a": \n', "Line 2 is not valid JSON"),
        ("t.json", "[1, 2]", "Record 1 is not an object"),
        ("t.json", '{"a": {"0": 1}}', "single nested object"),
        ("t.json", "[]", "is empty"),
        ("t.parquet", "PAR1 and no more", "not a Parquet file"),
        ("t.xlsx", "PK\x03\x04 and no more", "damaged"),
        ("t.xls", b"\xd0\xcf\x11\xe0", "Save this workbook as .xlsx"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(name, content, message, saved):
    with pytest.raises(InputError, match=message):
        read_table(saved(content, name))


def test_parquet_types_are_trusted(tmp_path):
    columns = {
        "code": ["1", "NA"],
        "size": pd.Categorical(["small", "large"], ["small", "large"], ordered=True),
        "price": [Decimal("0.30"), None],
        "day": [datetime.date(2024, 1, 31), None],
        "tags": [["a"], []],
    }
    pq.write_table(pa.table({name: pa.array(x) for name, x in columns.items()}), tmp_path / "t.parquet")
    with pytest.raises(InputError, match=r"'tags' holds list.*--drop"):
        read_table(tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet", drop="tags")
    assert table.iloc[0].tolist() == ["1", "small", 0.3, pd.Timestamp("2024-01-31")]
    assert table["code"][1] == "NA"
    assert table["size"].dtype == columns["size"].dtype


def test_a_folder_of_parts_with_partitions(tmp_path):
    for name, columns in {
        "year=2023/part-2.parquet": {"a": [1], "b": [None]},
        "year=2023/part-10.parquet": {"b": ["x"], "a": [2.5]},
        "year=2024/part-0.parquet": {"a": [3], "b": ["y"]},
        "_temporary/part-0.parquet": {"a": [9], "b": ["z"]},
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pq.write_table(pa.table(columns), tmp_path / name)
    assert read_table(tmp_path, drop="b").to_dict("list") == {"a": [1, 2.5, 3], "year": [2023, 2023, 2024]}
    pq.write_table(pa.table({"a": [1]}), tmp_path / "z.parquet")
    with pytest.raises(InputError, match="'b' is in only one of"):
        read_table(tmp_path)
