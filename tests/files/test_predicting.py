"""Reading for a fitted model, and writing its predictions."""

import csv
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from sapwood import InputError, read_table
from sapwood.data.files import check_output, read_batches, write_batches


def column(name, kind, *levels):
    return SimpleNamespace(name=name, kind=kind, levels=levels)


def features(path, *columns):
    return pd.concat(batch.features for batch in read_batches(path, columns))


def test_columns_come_under_the_models_names_and_kept_ones_as_written(saved):
    path = saved("junk,PRICE,0,id\nabout 1, 1.50 ,2,007\n2,NA,3,NA\n")
    [(found, kept)] = read_batches(path, [column(0, "number"), column("Price", "number")], ["ID", "price"])
    assert found.fillna(-1).to_dict("list") == {0: [2, 3], "Price": [1.5, -1]}
    assert kept.to_dict("list") == {"id": ["007", "NA"], "PRICE": [" 1.50 ", "NA"]}


def test_missing_columns_are_named(saved):
    path = saved("x,y\n1,2\n")
    with pytest.raises(InputError, match="no column 'Price'"):
        features(path, column("Price", "number"))
    with pytest.raises(InputError, match="missing columns 'a', 'b'"):
        features(path, column("a", "number"), column("b", "number"))
    with pytest.raises(InputError, match="both 'x' and 'X'"):
        features(path, column("x", "number"), column("X", "number"))


@pytest.mark.parametrize(
    ("model", "cells", "expected"),
    [
        (
            ("category", "Good", "Bad"),
            [" GOOD", "bad.", "Fair", "NA", ""],
            ["Good", "Bad", "Fair", None, None],
        ),
        (("category", "ab", "AB"), ["ab", "AB", "Ab"], ["ab", "AB", "Ab"]),
        (("category", "NA", "EU"), ["NA"], ["NA"]),
        (("category", "1", "x"), ["1", "1.0"], ["1", "1"]),
        (("category", "00501", "10001"), ["501", "10001"], ["00501", "10001"]),
        (("ordered", 0, 3, 1200), ["3", "3.0", "3,0", "0", "1,200", "9"], [3, 3, 3, 0, 1200, "9"]),
        (("category", 0.1, 2.0), ["0.10", "2"], [0.1, 2.0]),
        (("category", False, True), ["TRUE", "0"], [True, False]),
        (("number",), ["007", "12"], [7, 12]),
        (("number",), ["", "NA"], [None, None]),
        (("boolean",), ["1", "FALSE", ""], [True, False, None]),
        (("datetime",), ["3 Feb 2024", ""], [pd.Timestamp("2024-02-03"), None]),
        (("datetime",), ["", ""], [None, None]),
        (("duration",), ["0:01", "NaT"], [pd.Timedelta(minutes=1), None]),
    ],
)
def test_the_model_decides_the_kind(model, cells, expected, column_file):
    found = features(column_file(cells), column("x", *model))["x"]
    assert [None if pd.isna(value) else value for value in found] == expected


@pytest.mark.parametrize("kind", ["number", "boolean", "datetime", "duration"])
def test_a_cell_of_another_kind_is_refused(kind, column_file):
    with pytest.raises(InputError, match=r"'x', row 2 \(line 3\): 'many'"):
        features(column_file(["", "many"]), column("x", kind))


def test_parquet_columns_of_other_types_than_in_training(tmp_path):
    pd.DataFrame({"a": [3.0, None], "b": ["1.5", "2"], "c": [1, 0]}).to_parquet(tmp_path / "t.parquet")
    model = column("a", "category", 3, 4), column("b", "number"), column("c", "boolean")
    assert features(tmp_path / "t.parquet", *model).iloc[0].tolist() == [3, 1.5, True]


def test_the_last_row_settles_conventions_for_every_batch(saved, small_pieces):
    path = saved("x;day\n" + "1.234;01/02/2024\n" * 1000 + "1.234,5;01/31/2024\n")
    batches = list(read_batches(path, [column("x", "number"), column("day", "datetime")]))
    found = pd.concat(batch.features for batch in batches)
    assert len(batches) > 3
    assert found.index.tolist() == list(range(1001))
    assert found["x"].tolist() == [1234] * 1000 + [1234.5]
    assert set(found["day"].dt.month) == {1}


@pytest.mark.parametrize(("early", "late"), [("1.5", "1,5"), ("12%", "0.5")])
def test_a_change_of_convention_between_batches_is_refused(early, late, saved, small_pieces):
    path = saved("x;n\n" + f"{early};1\n" * 683 + f"{late};1\n" * 683)
    with pytest.raises(InputError, match="Column 'x', row"):
        features(path, column("x", "number"))


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz", "out.parquet"])
def test_written_batches_read_back_exactly(name, tmp_path):
    table = pd.DataFrame({"id": [None, None, 'a,"b"', "c\nd"], "p": np.random.default_rng(0).normal(size=4)})
    table["id"] = table["id"].astype(object)
    assert write_batches([table[:2], table[2:]], tmp_path / name) == 4
    back = read_table(tmp_path / name)
    assert back["p"].tolist() == table["p"].tolist()
    assert back["id"].tolist()[2:] == ['a,"b"', "c\nd"]


def test_formulas_stay_text_and_negative_numbers_stay_numbers(capsys):
    texts = ["=1+1", "+A1", "-1+1", "@SUM(A1)", "\t=1", " =1"]
    write_batches([pd.DataFrame({"=id": [*texts, "-5", "-1.5e3", "a;=1"], "prediction": -2.5})])
    out = capsys.readouterr().out
    header, *rows = csv.reader(out.splitlines())
    assert header == ["'=id", "prediction"]
    assert rows == [[text, "-2.5"] for text in [*("'" + text for text in texts), "-5", "-1.5e3", "a;=1"]]
    assert '"a;=1"' in out


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failure_half_way_leaves_the_earlier_file(name, saved, tmp_path):
    def batches():
        yield pd.DataFrame({"prediction": [1.0]})
        raise InputError("bad row")

    out = saved("earlier", name)
    with pytest.raises(InputError, match="bad row"):
        write_batches(batches(), out)
    assert list(tmp_path.iterdir()) == [out]
    assert out.read_text() == "earlier"


def test_an_output_never_overwrites_an_input(saved, tmp_path):
    table = saved("a\n1\n")
    (tmp_path / "soft.csv").symlink_to(table)
    (tmp_path / "hard.csv").hardlink_to(table)
    for name in "table.csv", "soft.csv", "hard.csv":
        with pytest.raises(InputError, match="would overwrite"):
            check_output(tmp_path / name, [None, table])
    with pytest.raises(InputError, match="inside the input folder"):
        check_output(tmp_path / "new" / "out.parquet", [tmp_path])
    check_output(tmp_path / "out.csv", [table, "-"])
