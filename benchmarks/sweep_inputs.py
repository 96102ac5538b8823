"""The tables, files and fitted models of ``sweep.py``. Each is made when a case first asks for it."""

import subprocess
import sys
from functools import cached_property
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
from quantile_forest import RandomForestQuantileRegressor
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

import sapwood

WORDS = ["region", "shop"]
ROUNDS, TREES = 100, 10
# Both sides of a case get the same settings.
TREE = {"min_samples_split": 10, "min_samples_leaf": 5}
FOREST = {"n_estimators": TREES, "max_features": 4, "min_samples_leaf": 5}

_WRITERS = {
    "table.csv": lambda t, path: t.table.to_csv(path, index=False),
    "table.csv.gz": lambda t, path: t.table.to_csv(path, index=False),
    "commas.csv": lambda t, path: t.table.to_csv(path, index=False, sep=";", decimal=","),
    "dates.csv": lambda t, path: t.dated.to_csv(path, index=False, date_format="%d/%m/%Y %H:%M"),
    "names.csv": lambda t, path: t.y.rename("User {}".format).to_csv(path, index_label="name"),
    "wide.csv": lambda t, path: pd.DataFrame(t.codes[:, :2].reshape(20, -1)).add_prefix("x").to_csv(path, index=False),
    "counts.csv": lambda t, path: pd.DataFrame(abs(t.codes * 10).astype(int)).to_csv(path, index=False),
    "gaps.csv": lambda t, path: t.table.round(2).to_csv(path, index=False, na_rep="NA"),
    "words.csv": lambda t, path: t.X[WORDS * 10].to_csv(path, index=False, header=[f"q{j}" for j in range(20)]),
    "table.jsonl": lambda t, path: t.table.to_json(path, orient="records", lines=True),
    "table.json": lambda t, path: t.table.to_json(path, orient="records"),
    "table.parquet": lambda t, path: t.table.to_parquet(path),
    "tenth.xlsx": lambda t, path: t.table[::10].to_excel(path, index=False),
    "boost.sapwood": lambda t, path: t.boost.save(path),
    "forest.sapwood": lambda t, path: t.forest.save(path),
    "lightgbm.txt": lambda t, path: t.light.booster_.save_model(path),
}


def new_light() -> lightgbm.LGBMRegressor:
    return lightgbm.LGBMRegressor(n_estimators=ROUNDS, verbose=-1)


def categorised(X: pd.DataFrame) -> pd.DataFrame:
    """What a user of LightGBM has to do with text."""
    return X.astype(dict.fromkeys(WORDS, "category"))


class Inputs:
    """Sales-like rows: measurements, prices, counts, a column with gaps, and two of text."""

    def __init__(self, rows: int, folder: Path) -> None:
        folder.mkdir()
        self.folder, rng = folder, np.random.default_rng(rows)
        X = pd.DataFrame(rng.normal(size=(rows, 5))).add_prefix("x")
        X[["price", "cost"]] = rng.lognormal(3, 1, (rows, 2)).round(2)
        X[["items", "visits"]] = rng.poisson((4, 300), (rows, 2))
        X["age"] = np.where(rng.random(rows) < 0.1, np.nan, rng.integers(18, 90, rows))
        region, shop = rng.integers(0, 5, rows), rng.integers(0, 60, rows)
        signal = X.x0 * X.x1 + np.sin(2 * X.x2) + np.log(X.price) + 0.2 * X["items"] + region / 3 + shop % 3 / 2
        self.y = (signal + rng.normal(size=rows) / 2).rename("y")
        self.classes = pd.qcut(self.y, 5, labels=False)
        self.codes = np.column_stack([X.fillna(-1), region, shop])  # for peers that take only numbers
        self.X = X.assign(region=[f"region {k}" for k in region], shop=[f"shop {k}" for k in shop])
        self.table = self.X.assign(y=self.y)
        self.dated = self.table.assign(day=pd.to_datetime(rng.integers(0, 10**6, rows), unit="m", origin="2024-01-01"))
        self.polars, self.sparse = pl.from_pandas(self.X), sparse.csr_matrix(self.codes * (self.codes > 1))
        # Costly peers get a part of the rows.
        self.tenth, self.tenth_codes, self.tenth_y = self.X[::10], self.codes[::10], self.y[::10]

    def file(self, name: str) -> Path:
        path = self.folder / name
        if name in _WRITERS and not path.exists():
            _WRITERS[name](self, path)
        return path

    def python(self, *arguments: object) -> None:
        subprocess.run([sys.executable, *map(str, arguments)], cwd=self.folder, check=True, capture_output=True)

    def command(self, line: str) -> None:
        self.python("-m", "sapwood", *(self.file(word) if word in _WRITERS else word for word in line.split()))

    def script(self, code: str, *files: str) -> None:
        self.python("-c", code, *map(self.file, files))

    tree = cached_property(lambda t: sapwood.TreeRegressor(pruning=None, **TREE).fit(t.X, t.y))
    tree_of_codes = cached_property(lambda t: sapwood.TreeRegressor(pruning=None, **TREE).fit(t.codes, t.y))
    small_tree = cached_property(lambda t: t.tree.prune(n_leaves=20))
    flat_tree = cached_property(lambda t: sapwood.TreeRegressor(max_depth=4).fit(t.X[["x0", "x1"]], t.y))
    forest = cached_property(lambda t: sapwood.ForestRegressor(**FOREST).fit(t.X, t.y))
    boost = cached_property(lambda t: sapwood.BoostRegressor(ROUNDS).fit(t.X, t.y))
    boost_of_codes = cached_property(lambda t: sapwood.BoostRegressor(ROUNDS).fit(t.codes, t.y))
    classifier = cached_property(lambda t: sapwood.BoostClassifier(ROUNDS // 5).fit(t.X, t.classes))

    peer_tree = cached_property(lambda t: DecisionTreeRegressor(**TREE).fit(t.codes, t.y))
    peer_small_tree = cached_property(lambda t: DecisionTreeRegressor(max_leaf_nodes=20).fit(t.codes, t.y))
    peer_flat_tree = cached_property(lambda t: DecisionTreeRegressor(max_depth=4).fit(t.codes[:, :2], t.y))
    peer_forest = cached_property(lambda t: RandomForestRegressor(**FOREST, n_jobs=-1).fit(t.codes, t.y))
    peer_quantiles = cached_property(lambda t: RandomForestQuantileRegressor(**FOREST, n_jobs=-1).fit(t.codes, t.y))
    peer_boost = cached_property(lambda t: HistGradientBoostingRegressor(early_stopping=False).fit(t.codes, t.y))
    light = cached_property(lambda t: new_light().fit(categorised(t.X), t.y))
    light_of_codes = cached_property(lambda t: new_light().fit(t.codes, t.y))
    light_classifier = cached_property(
        lambda t: lightgbm.LGBMClassifier(n_estimators=ROUNDS // 5, verbose=-1).fit(categorised(t.X), t.classes)
    )
