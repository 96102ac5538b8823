"""A file that stays out of memory gives what it gives when it is read whole."""

import json

import numpy as np
import pandas as pd
import pytest
from scale_tables import mixed_table, same_model

import sapwood
from sapwood.cli.main import main
from sapwood.data.files import delimited, long, parquet
from sapwood.data.files.source import ReadOptions
from sapwood.data.files.table import read_with_notes
from sapwood.errors import InputError
from sapwood.kernels.progress import COMPILING


@pytest.fixture
def small_parts(monkeypatch):
    """Return a function after whose call any table counts as long."""

    def shrink():
        for name, size in {"MOST_CELLS": 10, "PART_CELLS": 3000, "PART_ROWS": 1}.items():
            monkeypatch.setattr(long, name, size)
        monkeypatch.setattr(delimited, "PIECE_BYTES", 1)
        monkeypatch.setattr(parquet, "BLOCK_CELLS", 1)

    return shrink


def fit(path, *options):
    with pytest.raises(SystemExit) as ending:
        main(["fit", str(path), "--out", f"{path}.model", "--json", *map(str, options)])
    assert not ending.value.code
    return sapwood.load(f"{path}.model")


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("parquet", "-t amount -m boost --set n_estimators=5 --weight weight"),
        ("csv", "-t label -m boost --drop weight --group shop --set learning_rate=0.5"),
        ("csv", "-t label -m forest --set n_estimators=5 --time day"),
        ("parquet", "-t amount -m tree --no-holdout --set max_depth=4"),
    ],
)
def test_a_long_file_gives_the_same_model_and_error(tmp_path, capsys, small_parts, suffix, options):
    X, amount, label = mixed_table(6000)
    table = X.assign(amount=amount.mask(X.index % 97 == 0), label=label, weight=np.arange(6000) % 5, nothing=np.nan)
    getattr(table, f"to_{suffix}")(path := tmp_path / f"table.{suffix}")
    whole, said = fit(path, *options.split()), capsys.readouterr()
    small_parts()
    parted, says = fit(path, *options.split()), capsys.readouterr()
    assert same_model(whole, parted)
    assert set(says.err.splitlines()) <= {*said.err.splitlines(), COMPILING}
    errors = [(json.loads(text.out)["comparison"] or {}).get("winner") for text in (said, says)]
    assert errors[0] == errors[1]


def test_a_long_file_has_its_report(tmp_path, small_parts):
    X, amount, _ = mixed_table(3000)
    X.assign(amount=amount).to_parquet(path := tmp_path / "table.parquet")
    small_parts()
    fit(path, "-t", "amount", "-m", "boost", "--set", "n_estimators=5", "--report", tmp_path / "page.html")
    assert "shop" in (tmp_path / "page.html").read_text()


def test_the_last_rows_of_a_long_file_decide_its_columns_too(tmp_path, small_parts):
    rows = [f"{i};01/02/2024;1.{i % 900 + 100};{i % 7};Good;{i % 5}" for i in range(3000)]
    rows += ["3000;02/02/2024;1.100;2,5;good;00501", "3001;31/01/2024;1.100;3;Bad;7", ";;;8999,5;Total;"]
    (path := tmp_path / "table.csv").write_text("\n".join([";day;open;late;level;code", *rows]))
    expected, notes = read_with_notes(path)
    small_parts()
    table, long_notes = long.read_any_length(path, ReadOptions(), [], [])
    assert isinstance(table, long.FileFrame) and len(table.parts().items) > 3
    assert long_notes == notes and len(notes) == 4
    assert pd.DataFrame({name: table[name] for name in table.columns}).astype(object).equals(expected.astype(object))


def test_a_stray_word_in_a_long_file_is_named_by_its_line(tmp_path, small_parts):
    (path := tmp_path / "table.csv").write_text("a,b\n" + "1.5,2\n" * 5000 + "about 12,3\n")
    small_parts()
    with pytest.raises(InputError, match=r"'a', row 5001 \(line 5002\)"):
        long.read_any_length(path, ReadOptions(), [], [])
