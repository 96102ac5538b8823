"""Each engine as a function from a model and a table to predictions and probabilities."""

import os
import sqlite3
import warnings
from contextlib import closing

import duckdb
import numpy as np
import onnx
import pandas as pd
import pyarrow as pa
import pytest

import sapwood


def run_onnx(model, X):
    graph = sapwood.to_onnx(model)
    onnx.checker.check_model(graph, full_check=True)
    session = pytest.importorskip("onnxruntime").InferenceSession(graph.SerializeToString())
    return (*session.run(None, sapwood.onnx_inputs(model, X)), None)[:2]


def as_arrow(X):
    """Unlike pandas' own conversion, this keeps NaN apart from NULL."""
    columns = {str(name): pa.array(values, from_pandas=values.dtype != float) for name, values in X.items()}
    return pa.table({"row": np.arange(len(X)), **columns})


def query(model, dialect):
    return sapwood.to_sql(model, "my table", dialect, keep=["row"]) + ' ORDER BY "row"'


def as_results(rows):
    return np.array([row[1] for row in rows]), np.array([row[2:] for row in rows])


def run_duckdb(model, X):
    with duckdb.connect(config={"threads": 1}) as database:
        database.from_arrow(as_arrow(X)).create_view("source")
        database.execute('CREATE TABLE "my table" AS FROM source')
        return as_results(database.execute(query(model, "duckdb")).fetchall())


def run_sqlite(model, X):
    X = X.copy()
    for name, values in X.items():
        if values.dtype.kind == "M":
            X[name] = [None if time is pd.NaT else time.isoformat() for time in values]
        elif values.dtype.kind == "m":
            X[name] = pd.array([None if span is pd.NaT else span.value for span in values], "Int64")
    with closing(sqlite3.connect(":memory:")) as database, warnings.catch_warnings(action="ignore"):
        X.assign(row=np.arange(len(X))).to_sql("my table", database, index=False)
        return as_results(database.execute(query(model, "sqlite")).fetchall())


def run_postgres(model, X):
    import psycopg
    from psycopg.sql import SQL, Identifier

    table = as_arrow(X)
    cells = [column.to_pylist() for column in table.columns]
    types = {int: "numeric", float: "float8", bool: "boolean", str: "text"}

    def type_of(field, values):
        if pa.types.is_timestamp(field.type):
            return "timestamptz" if field.type.tz else "timestamp"
        value = next(value for value in values if value is not None)
        return types.get(type(value)) or type(value).__name__.lower().replace("timedelta", "interval")

    columns = (Identifier(f.name) + SQL(" " + type_of(f, v)) for f, v in zip(table.schema, cells, strict=True))
    with psycopg.connect(os.environ["SAPWOOD_TEST_POSTGRES"]) as database, database.cursor() as cursor:
        cursor.execute("SET jit = off")
        cursor.execute(SQL('CREATE TEMPORARY TABLE "my table" ({})').format(SQL(", ").join(columns)))
        with cursor.copy('COPY "my table" FROM STDIN') as copy:
            for row in zip(*cells, strict=True):
                copy.write_row(row)
        return as_results(cursor.execute(query(model, "postgres")).fetchall())


ENGINES = {"onnx": run_onnx, "duckdb": run_duckdb, "sqlite": run_sqlite}
if "SAPWOOD_TEST_POSTGRES" in os.environ:
    ENGINES["postgres"] = run_postgres


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture
def agree(engine):
    def check(model, X):
        predictions, probabilities = ENGINES[engine](model, X)
        if hasattr(model, "classes_"):
            np.testing.assert_allclose(probabilities, model.predict_proba(X), rtol=0, atol=1e-9)
            assert predictions.tolist() == model.predict(X).tolist()
        else:
            np.testing.assert_allclose(predictions, model.predict(X), rtol=1e-12, atol=1e-9)

    return check
