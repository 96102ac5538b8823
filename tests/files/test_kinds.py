"""What each column is taken to be."""

import math

import numpy as np
import pandas as pd
import pytest

from sapwood import InputError, read_table
from sapwood.data.files import read_with_notes


def values(column):
    return [None if pd.isna(value) else value for value in column]


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["1234,5", "2"], ";", [1234.5, 2]),
        (["+5", "-2"], ";", [5, -2]),
        (["1,234.5", "12"], ",", [1234.5, 12]),
        (["1,234", "12"], ",", [1234, 12]),
        (["1.234", "12"], ",", [1.234, 12]),
        (["1.234", "12"], "\t", [1.234, 12]),
        (["1.234,5", "1.000"], ";", [1234.5, 1000]),
        (["0,125", "1,234"], ";", [0.125, 1.234]),
        (["12 882,0", "1\u202f000", "1\xa0000,5"], ";", [12882, 1000, 1000.5]),
        (["1'234.5", "12,34,567"], ",", [1234.5, 1234567]),
        (["3.0", "3", "+4", "1e2", ".5"], ",", [3, 3, 4, 100, 0.5]),
        (["$1,200", "-$3.50", "($4)", "7"], ",", [1200, -3.5, -4, 7]),
        (["1.200,50 €", "3,00 €"], ";", [1200.5, 3]),
        (["12%", "7.5 %", "0"], ",", [12, 7.5, 0]),
        (["12 kg", "7kg"], ",", [12, 7]),
        (["−2", "3-", "(4)"], ",", [-2, -3, -4]),
        (["inf", "-Infinity", "1"], ",", [math.inf, -math.inf, 1]),
        (["9007199254740993", ""], ",", [9007199254740993, None]),
        (["18446744073709551615", "1"], ",", [2**64 - 1, 1]),
        (["TRUE", "false", "NA"], ",", [True, False, None]),
    ],
)
def test_numbers_and_booleans(cells, separator, expected, column_file):
    assert values(read_table(column_file(cells, separator))["x"].tolist()) == expected


@pytest.mark.parametrize("marker", ["", " ", "NA", "N/A", "NaN", "null", "#N/A", "?", ".", "None", "#DIV/0!"])
@pytest.mark.parametrize("number", ["2.5", "$2.50"])
def test_missing_markers_among_numbers(marker, number, column_file):
    cells = [marker, *[number] * 99, marker]
    assert values(read_table(column_file(cells))["x"]) == [None, *[2.5] * 99, None]


@pytest.mark.parametrize(
    "cells",
    [
        ["Yes", "No", "Yes"],
        ["T", "F"],
        ["None", "Brick", "?", "Na"],
        ["NA", "EU", "APAC"],
        ["00501", "10001"],
        [*map(str, range(10001, 10100)), "00501"],
        ["0x1F", "0x20"],
        ["123456789012345678901234", "123456789012345678901235"],
        ["2", "3", "4", "5more"] * 10,
        ["20-30", "30-40"],
        ["1.2.10", "1.3.11"],
        ["a", "A"] * 5,
        ["true", "false", "maybe"],
    ],
)
def test_text_stays_as_written(cells, column_file):
    column = read_table(column_file(cells))["x"]
    assert column.tolist() == cells
    assert list(column.cat.categories) == sorted(set(cells))


def test_missing_words_among_text(column_file):
    assert values(read_table(column_file(["Good", "NA", "#N/A", "Bad"]))["x"]) == ["Good", None, None, "Bad"]
    assert values(read_table(column_file(["Good", "NA", ""]))["x"]) == ["Good", "NA", None]


def test_one_note_names_all_columns_with_missing_words(tmp_path):
    (tmp_path / "t.csv").write_text("a,b,c\nred,low,up\nNA,high,null\nblue,low,NA\n")
    assert read_with_notes(tmp_path / "t.csv")[1] == ["Read 'NA' and 'null' as missing in columns 'a', 'c'."]


def test_rare_spellings_join_the_common_one(column_file):
    table, notes = read_with_notes(column_file(["Good"] * 8 + [" Good ", "good", "Good.", "é", "e\u0301"]))
    assert table["x"].tolist() == ["Good"] * 11 + ["é"] * 2
    assert notes == ["Read 'good' as 'Good' in column 'x', and merged 1 more rare spelling."]


@pytest.mark.parametrize(
    ("cells", "second"),
    [
        (["2024-01-31", "2024-02-03"], "2024-02-03"),
        (["31/01/2024", "03/02/2024"], "2024-02-03"),
        (["1/31/24", "2/3/24"], "2024-02-03"),
        (["01.01.2024", "03.02.2024"], "2024-02-03"),
        (["2024/1/31", "2024/2/3"], "2024-02-03"),
        (["31 Jan 2024", "3-Feb-24"], "2024-02-03"),
        (["January 31, 2024", "Sat, Feb 3rd 2024"], "2024-02-03"),
        (["1/31/2024 12:05 AM", "2/3/2024 1:05 PM"], "2024-02-03 13:05"),
        (["NA", "2024-02-03T10:00:00.000000001"], "2024-02-03 10:00:00.000000001"),
        (["2024-01-31T10:00Z", "2024-02-03 10:00:00+02:00"], "2024-02-03 08:00Z"),
        (["2024-01-31", "9999-12-31"], "9999-12-31"),
    ],
)
def test_dates(cells, second, column_file):
    assert read_table(column_file(cells))["x"][1] == pd.Timestamp(second)


def test_durations(column_file):
    column = read_table(column_file(["14:30", "2 days 00:00:01", "-1 days +23:00:00"]))["x"]
    assert column.dt.total_seconds().tolist() == [52200, 172801, -3600]


@pytest.mark.parametrize(
    ("cells", "separator", "message"),
    [
        (["1", "2", "about 12", "4"], ",", r"Column 'x', row 3 \(line 4\): 'about 12' is not a number"),
        ([*map(str, range(50)), *["unknown"] * 20], ",", "row 51.*19 more"),
        ([*map(str, range(5000)), "1x"], ",", "row 5001"),
        (["12%", "13%", "0.3"], ",", "row 3"),
        (["$1", "$2", "€3"], ",", "row 3"),
        (["1.5", "2.5", "3,5"], ";", "row 3"),
        (["7", "1.234"], ";", "row 2.*1.234 or 1234.*--decimal"),
        (["7", "1,234"], "\t", "row 2.*1234 or 1.234"),
        (["01/01/2024", "01/02/2024"], ",", "row 2.*01 February 2024 or 02 January 2024"),
        (["31/01/2024", "30/01/2024", "01/31/2024"], ",", "row 3.*not a date"),
        (["2024-01-31", "2024-02-29", "2024-02-30"], ",", "row 3.*not a date"),
        (["2024-01-31", "2024-02-29", "soon"], ",", "row 3.*not a date"),
    ],
)
def test_an_ambiguous_column_is_refused_unless_dropped_or_text(cells, separator, message, column_file):
    path = column_file(cells, separator)
    with pytest.raises(InputError, match=message):
        read_table(path)
    assert list(read_table(path, drop=["X"])) == ["n"]
    assert read_table(path, text=["X"])["x"].tolist() == cells


def test_other_columns_and_options_settle_doubt(saved, column_file):
    table = read_table(saved("a;b;c;d\n1.234;0,5;01/02/2024;31/01/2024\n"))
    assert (table["a"][0], table["c"][0].month) == (1234, 2)
    assert read_table(column_file(["1.234"], ";"), decimal=",")["x"][0] == 1234
    assert read_table(column_file(["01/02/2024"]), date_order="mdy")["x"][0].month == 1


def test_whole_number_labels_stay_numbers(column_file):
    assert read_table(column_file(["3", "7.0", "42"]), text="x")["x"].tolist() == [3, 7, 42]
    assert read_table(column_file(["1.1", "1.10"]), text="x")["x"].tolist() == ["1.1", "1.10"]


@pytest.mark.parametrize("rows", [1, 30])
@pytest.mark.parametrize("floats", [101, 300])
def test_a_wide_table_keeps_its_order_and_can_be_edited(rows, floats, tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, floats))).add_prefix("x")
    table.insert(100, "word", pd.Categorical(["a"] * rows))
    table.insert(floats, "n", np.arange(rows))
    table.iloc[5:6, -1] = np.nan
    table.to_csv(tmp_path / "t.csv")
    found = read_table(tmp_path / "t.csv")
    pd.testing.assert_frame_equal(found, table, check_exact=True)
    found.iloc[0, -1] = 7
    assert found.iloc[0, -1] == 7


def test_the_frame_can_be_edited(saved):
    table = read_table(saved("a,b,c,d\n1,x,2024-01-01,true\n2,y,2024-01-02,false\n"))
    for name in table:
        table.loc[0, name] = table.loc[1, name]
    assert table.duplicated().tolist() == [False, True]


def test_floats_come_back_to_the_last_bit(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(25_000, 2)) * 10.0 ** rng.integers(-300, 300, (25_000, 2)))
    table.to_csv(tmp_path / "t.csv", index=False)
    assert (read_table(tmp_path / "t.csv").to_numpy() == table.to_numpy()).all()
