"""The tables and settings that the speed benchmarks run on."""

import json
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse


@dataclass
class Workload:
    """A fifth as many rows again are kept for testing."""

    name: str
    rows: int = 0  # 0 for a table of the folder
    columns: int = 0
    classes: int = 0
    missing: float = 0
    dummies: int = 0  # categories of 25 levels, each as 25 columns of 0 and 1
    flags: bool = False  # every column is 0 or 1, about equally often
    levels: int = 0  # of each of five further columns, which are categories
    density: float = 0  # of a sparse matrix
    weighted: bool = False
    boost: dict = field(default_factory=dict)
    forest_trees: int = 100
    seed: int = 0  # another gives other rows, or another split of a table

    def load(self, folder):
        X, y = self._simulate() if self.rows else self._read(folder)
        n = self.rows or len(y) * 4 // 5
        self.X, self.y, self.X_test, self.y_test = X[:n], y[:n], X[n:], y[n:]
        self.weight = np.random.default_rng(1).uniform(0.2, 2, n) if self.weighted else None
        return self

    def _read(self, folder):
        about = next(t for t in json.loads((folder / "index.json").read_text()) if t["name"] == self.name)
        X = pd.read_parquet(folder / f"{self.name}.parquet")
        X = X.sample(frac=1, random_state=self.seed) if self.seed else X
        y = X.pop(about["target"])
        X = X.astype({name: "category" for name in X if not pd.api.types.is_numeric_dtype(X[name])})
        if about["task"] == "regression":
            return X, y.to_numpy(float)
        self.classes = y.nunique()
        return X, pd.factorize(y, sort=True)[0]

    def _simulate(self):
        rng, n = np.random.default_rng(self.seed), self.rows + max(self.rows // 5, 20_000)
        if self.density:
            X = sparse.random_array((n, self.columns), density=self.density, format="csr", dtype=np.float32, rng=rng)
            return X, X @ rng.normal(size=self.columns) + rng.normal(size=n)
        X = rng.standard_normal((n, self.columns), np.float32)
        y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + np.abs(X[:, 3]) - 0.8 + (X[:, 4] > 0.5) * X[:, 5]
        y = y + X[:, 6:13] @ np.linspace(0.6, 0.1, 7) + rng.normal(size=n)
        for levels in rng.integers(25, size=(self.dummies, n)):
            X, y = np.column_stack([X, levels[:, None] == np.arange(25)]), y + rng.normal(0, 0.4, 25)[levels]
        if self.flags:
            X = (X > 0).astype(np.float32)
        if self.missing:
            X[rng.random(X.shape, np.float32) < self.missing] = np.nan
        if self.levels:
            X = pd.DataFrame(X).add_prefix("x")
            for j, levels in enumerate(rng.integers(self.levels, size=(5, n))):
                X[f"c{j}"], y = pd.Categorical(levels), y + rng.normal(0, 0.4, self.levels)[levels]
        return X, (y > 0).astype(int) if self.classes else y

    @property
    def boost_settings(self):
        return {"trees": 100, "rate": 0.1, "leaves": 31, "leaf": 20, "rows": 1.0, "columns": 1.0} | self.boost

    @property
    def forest_settings(self):
        p = self.X.shape[1]
        return {
            "trees": self.forest_trees,
            "columns": int(p**0.5) if self.classes else p // 3,
            "leaf": 1 if self.classes else 5,
        }


WORKLOADS = [
    Workload("253x13", 253, 13, boost={"trees": 5000, "rate": 0.01, "leaves": 5, "leaf": 10}, forest_trees=500),
    Workload("5kx20", 5000, 20, boost={"trees": 300, "rate": 0.05}, forest_trees=200),
    Workload("100kx28", 100_000, 28, classes=2, boost={"trees": 200}, forest_trees=50),
    Workload("1Mx28", 1_000_000, 28, classes=2, forest_trees=10),
    Workload("200kx100", 200_000, 100, missing=0.1, weighted=True, forest_trees=6),
    Workload("20kx1000", 20_000, 1000, classes=2, boost={"rows": 0.8, "columns": 0.5}, forest_trees=50),
    Workload("300x5000", 300, 5000, classes=2, boost={"trees": 50}),
    Workload("flags", 30_000, 200, classes=2, flags=True, forest_trees=20),
    Workload("dummies", 50_000, 13, dummies=12, forest_trees=10),
    Workload("flights", boost={"trees": 200}, forest_trees=20),
    Workload("adult", boost={"trees": 200, "rate": 0.05}),
    Workload("ames", boost={"trees": 300, "rate": 0.05, "rows": 0.8, "columns": 0.8}, forest_trees=200),
    Workload("letter"),
]
ODD_SHAPES = [  # run only when named
    Workload("levels", 100_000, 13, levels=200, forest_trees=10),
    Workload("leaves", 100_000, 28, classes=2, boost={"trees": 30, "leaves": 1023}),
    Workload("sparse", 10_000, 5000, density=0.002, forest_trees=10),
]
