"""Small models of each family, and a table with every common kind of column."""

import numpy as np
import pandas as pd

import sapwood

FAMILIES = {
    "tree": ("Tree", {}),
    "forest": ("Forest", {"n_estimators": 20}),
    "plain": ("Boost", {"n_estimators": 30, "min_samples_leaf": 3, "max_leaf_nodes": 8, "learning_rate": 0.3}),
    "auto": ("Boost", {"learning_rate": 0.3}),  # a third of the rounds; test_hard_tables.py has the defaults
}
TASKS = ("number", "two", "three")


def new_model(family, task="number", **parameters):
    kind, small = FAMILIES[family]
    return getattr(sapwood, kind + ("Regressor" if task == "number" else "Classifier"))(**small | parameters)


def mixed_table(n=300, task="number", seed=0, n_shops=40):
    rng = np.random.default_rng(seed)
    shop = rng.integers(n_shops, size=n)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n),
            "gappy": np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)),
            "count": rng.integers(6, size=n),
            "colour": rng.choice(["red", "green", "blue"], n),
            "shop": [f"shop {number}" for number in shop],
            "open": rng.random(n) < 0.5,
        }
    )
    y = 2 * X["size"] + X.gappy.isna() + 2 * (X.colour == "red") + 2 * (shop % 2) + X.open + rng.normal(0, 0.5, n)
    if task == "number":
        return X, y.to_numpy()
    cuts = [2.3] if task == "two" else [1.2, 3.4]
    return X, np.array(["low", "mid", "top"])[np.searchsorted(cuts, y)]


def same(a, b):
    np.testing.assert_array_equal(a, b)


def close(a, b, tolerance=1e-9):
    np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)
