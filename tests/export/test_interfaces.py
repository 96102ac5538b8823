import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import sqlglot

import sapwood
from sapwood.export.dialects import DIALECTS

ODD = """it's "odd"; --"""
LEVEL = """\\N' &lt; "; --\\"""
X = pd.DataFrame({ODD: [LEVEL, "b"] * 20, "day": pd.date_range("2024-01-01", periods=40), "x": np.arange(40.0) % 3})
Y = 100 * (X[ODD] == "b") + 10 * (X["day"] > "2024-01-20") + X["x"]


@pytest.fixture(scope="module")
def tree():
    return sapwood.TreeRegressor(pruning=None, min_samples_leaf=1).fit(X, Y)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_names_and_levels_stay_text(tree, dialect):
    (query,) = sqlglot.parse(sapwood.to_sql(tree, f"shop.{ODD}", dialect, keep=["x"]), dialect)
    assert query.named_selects == ["x", "prediction"]
    assert ("shop", ODD) in {(table.db, table.name) for table in query.find_all(sqlglot.exp.Table)}
    assert ODD in {column.name for column in query.find_all(sqlglot.exp.Column)}
    assert LEVEL in {literal.this for literal in query.find_all(sqlglot.exp.Literal)}


def test_sqlite_does_not_take_an_absent_column_for_text(tree):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE shop (day, x)")
        with pytest.raises(sqlite3.OperationalError, match="no such column"):
            database.execute(sapwood.to_sql(tree, "shop", "sqlite"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dialect": "oracle"}, "dialect must be one of"),
        ({"keep": ["Prediction"]}, "one name to DuckDB"),
        ({"keep": ["a\0"]}, "does not allow the name"),
        ({"dialect": "sqlite", "keep": [f"c{j}" for j in range(2000)]}, "limit is 2,000"),
    ],
)
def test_refusals(tree, options, message):
    with pytest.raises(sapwood.InputError, match=message):
        sapwood.to_sql(tree, "shop", **options)


def test_a_query_too_long_for_bigquery():
    rng = np.random.default_rng(0)
    forest = sapwood.ForestRegressor(60, max_features=1).fit(rng.normal(size=(800, 2)), rng.normal(size=800))
    with pytest.raises(sapwood.InputError, match="BigQuery's limit is 1,048,576"):
        sapwood.to_sql(forest, "shop", "bigquery")


def test_absent_extras_are_named(tree, monkeypatch):
    for package in ("onnx", "sqlglot"):
        monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=r"sapwood\[onnx\]"):
        sapwood.to_onnx(tree)
    with pytest.raises(sapwood.InputError, match=r"sapwood\[sql\]"):
        sapwood.to_sql(tree, "shop")


def test_onnx_takes_plain_arrays(tree):
    rows = pd.DataFrame(
        {ODD: [LEVEL, None, "new"], "day": pd.to_datetime(["2024-02-01", None, "2024-01-02"]), "x": 2.0}
    )
    feed = {
        ODD: np.array([[LEVEL], [""], ["new"]], object),
        "day": np.array([[1706745600], [np.nan], [1704153600]]),
        "x": np.full((3, 1), 2.0),
    }
    session = pytest.importorskip("onnxruntime").InferenceSession(sapwood.to_onnx(tree).SerializeToString())
    np.testing.assert_allclose(session.run(["prediction"], feed)[0], tree.predict(rows))


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_draws_names_and_levels_as_they_are(tree):
    svg = subprocess.run(["dot", "-Tsvg"], input=sapwood.to_graphviz(tree).encode(), capture_output=True, check=True)
    texts = [text.text.strip() for text in ElementTree.fromstring(svg.stdout).iterfind(".//{*}text")]
    assert f"{ODD} = {LEVEL}" in texts
    assert sum(text.endswith((" row", " rows")) for text in texts) == 2 * tree.n_leaves_ - 1
