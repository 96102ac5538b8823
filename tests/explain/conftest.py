from functools import cache

import numpy as np
import pandas as pd
import pytest

import sapwood

MODELS = {
    "tree": ("Tree", {"pruning": None}),
    "multiway": ("Tree", {"pruning": None, "multiway": True}),
    "forest": ("Forest", {"n_estimators": 6, "max_features": 3}),
    "boost": ("Boost", {"n_estimators": 8, "max_leaf_nodes": 9, "min_samples_leaf": 3}),
    "auto": ("Boost", {}),
}


def mixed_table(seed, n=300):
    """Numbers, a gap, a flag, a few levels and many, and a column that says nothing; then the signal."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(size=n), "b": rng.normal(size=n).round(1), "flag": rng.random(n) < 0.4})
    few, many = rng.integers(4, size=n), rng.integers(60, size=n)
    X["few"], X["many"], X["idle"] = np.array(list("pqrs"))[few], [f"level {k}" for k in many], 1.0
    signal = X["a"] * X["b"] + 2 * X["a"] + few + X["flag"] + 2 * (many % 2) + rng.normal(size=n) / 3
    X.loc[rng.random(n) < 0.1, "b"] = np.nan
    X.loc[rng.random(n) < 0.05, "few"] = None
    return X, signal.rename("y")


def as_target(signal, n_classes):
    return pd.qcut(signal, n_classes, list("ABCD")[:n_classes]).astype(str) if n_classes else signal


@cache
def fit(name, n_classes):
    family, parameters = MODELS[name]
    X, signal = mixed_table(0)
    model = getattr(sapwood, family + ("Classifier" if n_classes else "Regressor"))(**parameters)
    X_new, signal_new = mixed_table(1, 70)
    X_new.loc[3, "many"] = "never seen"
    return model.fit(X, as_target(signal, n_classes)), X_new, as_target(signal_new, n_classes)


@pytest.fixture(params=[(name, k) for name in MODELS for k in (0, 2, 4)], ids=str)
def case(request):
    """A fitted model of each family and task, with new rows and their target."""
    return fit(*request.param)


@pytest.fixture(scope="session")
def fitted():
    return fit


@pytest.fixture(scope="session")
def table():
    return mixed_table
