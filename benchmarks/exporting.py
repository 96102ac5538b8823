"""Time the exports of a large model: ``python benchmarks/exporting.py [onnx] [sqlite] [duckdb]``.

It prints the table of docs/export.md. The memory is this process's peak so far, so the hungriest engine comes last.
"""

import resource
import sqlite3
import sys
import time
from contextlib import closing

import duckdb
import numpy as np
import onnxruntime
import pandas as pd

import sapwood

TREES, LEAVES, ROWS = 5000, 48, 200


def run_onnx(content: bytes, model: sapwood.BoostRegressor, X: pd.DataFrame) -> np.ndarray:
    return onnxruntime.InferenceSession(content).run(None, sapwood.onnx_inputs(model, X))[0]


def run_sqlite(query: str, _: object, X: pd.DataFrame) -> np.ndarray:
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql("X", database)
        return pd.read_sql(query, database)["prediction"].to_numpy()


def run_duckdb(query: str, _: object, X: pd.DataFrame) -> np.ndarray:
    with duckdb.connect() as database:
        return database.register("X", X).execute(query).df()["prediction"].to_numpy()


ENGINES = {
    "onnx": ("ONNX Runtime", lambda model: sapwood.to_onnx(model).SerializeToString(), run_onnx),
    "sqlite": ("SQLite", lambda model: sapwood.to_sql(model, "X", "sqlite"), run_sqlite),
    "duckdb": ("DuckDB", lambda model: sapwood.to_sql(model, "X", "duckdb"), run_duckdb),
}

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((5000, 20))).add_prefix("x")
    target = table.x0 * table.x1 + rng.normal(size=len(table))
    model, rows = sapwood.BoostRegressor(TREES, max_leaf_nodes=LEAVES).fit(table, target), table[:ROWS]
    print("| Engine | Size | Seconds to export | Seconds to load and run | Peak memory |\n" + "| --- " * 5 + "|")
    for name, export, run in (ENGINES[key] for key in sys.argv[1:] or ENGINES):
        start = time.perf_counter()
        content, exported = export(model), time.perf_counter()
        predicted, done = run(content, model, rows), time.perf_counter()
        np.testing.assert_allclose(predicted, model.predict(rows), atol=1e-9)
        size, peak = len(content) / 1e6, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(
            f"| {name} | {size:.0f} MB | {exported - start:.1f} | {done - exported:.1f} | {peak:.1f} GB |", flush=True
        )
