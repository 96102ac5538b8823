"""Time ``read_table`` beside pandas on generated files: ``python benchmarks/reading.py``."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import sapwood


def mixed_table(rows: int) -> pd.DataFrame:
    """Eight columns of long floats, and four each of prices, counts and words."""
    rng = np.random.default_rng(0)
    columns = [rng.normal(size=rows) for _ in range(8)]
    columns += [rng.normal(size=rows).round(2) for _ in range(4)]
    columns += [rng.integers(0, 1000, rows) for _ in range(4)]
    columns += [rng.choice(["red", "green", "blue"], rows) for _ in range(4)]
    return pd.DataFrame({f"x{at}": column for at, column in enumerate(columns)})


def fastest(read: Callable[[], object], repeats: int) -> float:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        read()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def main() -> None:
    rng = np.random.default_rng(0)
    mixed = mixed_table(300_000)
    wide = pd.DataFrame(rng.normal(size=(20, 100_000)).round(3)).add_prefix("x")
    names = pd.DataFrame({"name": [f"User{n}" for n in rng.permutation(10**6)], "y": rng.random(10**6)})
    european = {"sep": ";", "decimal": ","}
    # pandas is told the dialect and which columns are categories. sapwood is told nothing.
    cases = [
        ("300k × 20", mixed, {}, {}, 7),
        ("300k × 20, decimal commas", mixed, european, european, 3),
        ("20 × 100,000", wide, {}, {}, 1),
        ("a million levels", names, {}, {"dtype": {"name": "category"}}, 1),
    ]
    print(f"{'CSV':28}{'sapwood':>9}{'pandas ' + pd.__version__:>15}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, table, writing, reading, repeats in cases:
            table.to_csv(path, index=False, **writing)
            ours = fastest(partial(sapwood.read_table, path), repeats)
            theirs = fastest(partial(pd.read_csv, path, **reading), repeats)
            print(f"{name:28}{ours:8.2f}s{theirs:14.2f}s{ours / theirs:7.2f}")


if __name__ == "__main__":
    main()
