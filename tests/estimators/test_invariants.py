"""What must not change a model, on tables that Hypothesis shapes."""

import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, TASKS, close, mixed_table, new_model, same
from hypothesis import given, settings
from hypothesis import strategies as st

from sapwood import BoostRegressor, TreeRegressor, load

seeded = settings(max_examples=12, derandomize=True, deadline=None, database=None)
every_family = pytest.mark.parametrize("family", FAMILIES)
# No sampling, folds or leaf minimums. Shallow, since columns tie on a node of a few rows.
exact_models = pytest.mark.parametrize(
    "model",
    [
        TreeRegressor(pruning=None, min_samples_split=2, min_samples_leaf=1, max_depth=3),
        BoostRegressor(6, min_samples_leaf=1, max_leaf_nodes=5, learning_rate=0.3),
    ],
    ids=["tree", "boost"],
)


@st.composite
def tables(draw, most_rows=120):
    """Return columns of numbers, ties, gaps and text, a target in steps of 2**-20, and a generator."""
    n, rng = draw(st.integers(1, most_rows)), np.random.default_rng(draw(st.integers(0, 2**32)))
    makers = {
        "number": lambda: rng.normal(size=n),
        "ties": lambda: rng.integers(4, size=n) * 1.0,
        "gaps": lambda: np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n)),
        "constant": lambda: np.ones(n),
        "text": lambda: rng.choice(list("abcde"), n),
    }
    kinds = draw(st.lists(st.sampled_from(list(makers)), min_size=1, max_size=4))
    X = pd.DataFrame({f"{kind} {j}": makers[kind]() for j, kind in enumerate(kinds)})
    return X, np.round((X.iloc[:, 0].rank(na_option="top", pct=True) * 4 + rng.normal(size=n)) * 2**20) / 2**20, rng


@every_family
@seeded
@given(tables(), st.integers(-(10**6), 10**6), st.integers(-60, 60))
def test_a_shift_and_scale_of_the_target(family, table, shift, power):
    X, y, _ = table
    moved = new_model(family).fit(X, (y + shift) * 2.0**power)
    close(moved.predict(X) / 2.0**power - shift, new_model(family).fit(X, y).predict(X), 1e-6)


@every_family
@seeded
@given(tables(), st.sampled_from([0, 2, 4]))
def test_saving_and_loading(family, tmp_path_factory, table, n_classes):
    (X, y, _), path = table, tmp_path_factory.getbasetemp() / "model"
    model = new_model(family, "two" if n_classes else "number").fit(X, y.round() % n_classes if n_classes else y)
    model.save(path)
    same(load(path).predict_raw(X), model.predict_raw(X))
    same(load(path).predict(X), model.predict(X))
    assert load(path).summary() == model.summary()


@every_family
@seeded
@given(tables(3000), st.integers(2, 5))
def test_the_number_of_threads(family, five_cores, table, threads):
    X, y, _ = table
    same(new_model(family, n_jobs=threads).fit(X, y).predict(X), new_model(family, n_jobs=1).fit(X, y).predict(X))


@exact_models
@seeded
@given(tables())
def test_the_order_of_rows_and_columns(model, table):
    X, y, rng = table
    rows, columns = rng.permutation(len(X)), rng.permutation(X.shape[1])
    expected = model.fit(X, y).predict(X)
    close(model.fit(X.iloc[rows, columns], y[rows]).predict(X), expected, 1e-7)


@exact_models
@seeded
@given(tables())
def test_weights_against_repeated_rows(model, table):
    X, y, rng = table
    weight = rng.integers(1, 4, len(X))
    rows = np.repeat(np.arange(len(X)), weight)
    expected = model.fit(X, y, weight).predict(X)
    close(model.fit(X.iloc[rows], y[rows]).predict(X), expected, 1e-7)


@exact_models
@seeded
@given(tables(), st.sampled_from([np.exp, np.cbrt, lambda x: x * 1e-200, lambda x: x * 1e3 + 1e9]))
def test_a_rising_transform_of_the_columns(model, table, transform):
    X, y, _ = table
    bent = X.assign(**transform(X.select_dtypes("number")))
    expected = model.fit(X, y).predict(X)
    same(model.fit(bent, y).predict(bent), expected)


def large_table(shape, task):
    if shape == "long":
        return mixed_table(24_000, task, n_shops=300)
    X = np.random.default_rng(0).normal(size=(300, 300))
    y = X[:, ::60].sum(axis=1)
    return X, y if task == "number" else np.digitize(y, [1] if task == "two" else [-1, 1])


BRIEF = {
    "tree": {"cv": 2, "max_depth": 5},
    "forest": {"n_estimators": 6, "max_features": "sqrt"},
    "plain": {"n_estimators": 6, "subsample": 0.8, "max_features": 0.9, "max_leaf_nodes": 31},
    "auto": {"cv": 2, "learning_rate": 0.6, "max_bins": 32},
}


@every_family
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("shape", ["long", "wide"])
def test_threads_that_share_a_large_table(family, task, shape, five_cores):
    X, y = large_table(shape, task)
    weight = np.random.default_rng(0).random(y.size) if task != "two" else None
    one, *others = (new_model(family, task, n_jobs=n, **BRIEF[family]).fit(X, y, weight) for n in (1, 2, 5))
    for other in others:
        same(other.predict_raw(X), one.predict_raw(X))
        same(other.feature_importances_, one.feature_importances_)
        assert other.summary() == one.summary()


@pytest.mark.parametrize("loss", ["quantile", "huber", "poisson"])
def test_threads_that_share_other_losses(loss, five_cores):
    X, y = large_table("long", "number")
    one, five = (
        BoostRegressor(5, loss=loss, n_jobs=n, monotonic_cst={"size": 1}).fit(X, np.exp(y / 3)) for n in (1, 5)
    )
    same(five.predict(X), one.predict(X))


@every_family
@pytest.mark.parametrize("task", TASKS)
def test_a_row_alone_is_that_row_in_a_batch(family, task):
    X, y = mixed_table(700, task)
    model = new_model(family, task).fit(X, y)
    X.loc[::3, "shop"], X.loc[::4, "size"], X.loc[::5, "gappy"] = "new", np.nan, -np.inf
    few = [model.predict_raw(X[:n]) for n in (1, 16, 17, 33, 100)]
    batch = model.predict_raw(X)
    for part in (*few, model.predict_raw(X[:20])):
        same(part, batch[: len(part)])
