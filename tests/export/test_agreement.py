"""Exports give what ``predict`` gives."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import sapwood
from sapwood.export.dialects import DIALECTS
from sapwood.model.features import make_features
from sapwood.model.nodes import FLAG_BITS

ODD = """it's "odd"; --"""
WHOLE = {"pruning": None, "min_samples_split": 2, "min_samples_leaf": 1}


def make_table(seed, n=240):
    rng = np.random.default_rng(seed)
    steps = [rng.integers(0, 40, n) for _ in range(6)]
    X = pd.DataFrame(
        {
            ODD: rng.normal(size=n),
            "wild": rng.choice([-np.inf, np.inf, np.nan, 0, 1e-300, 2.5], n),
            "few": rng.choice([ODD, "back\\slash", "한글", "{x} %s", "a", "A", f"only {seed}"], n),
            "many": [f"level {i}" for i in rng.integers(0, 70 + 10 * seed, n)],
            "grade": pd.Categorical(rng.choice(["low", "mid", "high"], n), ["low", "mid", "high"], ordered=True),
            "code": pd.Categorical(rng.choice([3, 7, 42, 50 + seed], n)),
            "flag": pd.array(rng.random(n) < 0.5, "boolean"),
            "day": pd.Timestamp("2024-01-31") + pd.to_timedelta(steps[0], "D"),
            "zoned": pd.Timestamp("2024-03-30 23:59:59.9997", tz="Europe/Paris") + pd.to_timedelta(steps[1], "h"),
            "span": pd.to_timedelta(steps[2] * 1500, "ms"),
            "huge": pd.array(2**62 + steps[3], "Int64"),
            "name": [f"row {seed} {i}" for i in range(n)],
            7: steps[4].astype(np.float32) / 7,
        }
    )
    y = X[ODD].to_numpy() + sum(steps[:5]) / 20 + X["code"].cat.codes.to_numpy() + rng.normal(size=n)
    for name in X.columns[2:11]:
        X[name] = X[name].mask(rng.random(n) < 0.1)
    return X, y


X, Y = make_table(0)
ROWS = pd.concat([X[:80], make_table(1)[0][:80]], ignore_index=True).astype({"code": "Int64"})
THREE = np.array([ODD, "b", "c"])[np.digitize(Y, np.quantile(Y, [0.3, 0.6]))]
TARGETS = {"number": Y, "count": np.round(np.exp(Y / 4)), "two": np.median(Y) < Y, "three": THREE}
MODELS = {
    "default tree": ("TreeRegressor", "number", {}),
    "deep tree": ("TreeRegressor", "number", WHOLE),
    "multiway": ("TreeClassifier", "three", {"multiway": True, "pruning": None}),
    "tree of two": ("TreeClassifier", "two", {"pruning": None}),
    "forest": ("ForestRegressor", "number", {"n_estimators": 20, "max_features": 2}),
    "forest of three": ("ForestClassifier", "three", {"n_estimators": 10, "max_features": 2}),
    "default forest": ("ForestClassifier", "two", {}),
    "boost": ("BoostRegressor", "number", {"n_estimators": 20}),
    "poisson": ("BoostRegressor", "count", {"n_estimators": 20, "loss": "poisson"}),
    "boost of three": ("BoostClassifier", "three", {"n_estimators": 20}),
    "default boost": ("BoostClassifier", "two", {}),
}


@cache
def fitted(name):
    kind, target, parameters = MODELS[name]
    return getattr(sapwood, kind)(**parameters, n_jobs=1).fit(X, TARGETS[target])


@pytest.mark.parametrize("name", MODELS)
def test_every_family_on_every_kind_of_column(agree, name):
    agree(fitted(name), ROWS)


@pytest.mark.parametrize("engine", ["duckdb"])
@pytest.mark.parametrize("name", ["multiway", "forest of three", "poisson", "boost of three"])
def test_a_long_sum_is_carried_from_step_to_step(agree, monkeypatch, name):
    monkeypatch.setitem(DIALECTS, "duckdb", replace(DIALECTS["duckdb"], step_characters=1))
    assert "LIST_SUM([s0" in sapwood.to_sql(fitted(name), "t") or name == "multiway"
    agree(fitted(name), ROWS)


@pytest.mark.parametrize(("target", "link"), [("number", "log"), ("two", "logit"), ("three", "logit")])
@pytest.mark.parametrize("divisor", [1.0, 7.0])
def test_links(agree, target, link, divisor):
    kind = sapwood.ForestRegressor if target == "number" else sapwood.ForestClassifier
    model = kind(3, max_features=3, min_samples_leaf=9).fit(X, TARGETS[target])
    intercept = np.linspace(-0.41, 0.73, model.ensemble_.n_outputs)
    model.ensemble_ = replace(model.ensemble_, link=link, intercept=intercept, divisor=divisor)
    agree(model, ROWS)


def test_numbers_looked_up_by_level(agree):
    model = sapwood.TreeRegressor(**WHOLE).fit(X[[ODD, "many"]], Y)
    ensemble = model.ensemble_
    ensemble.trees.nodes["test"][ensemble.trees.feature == 0] += 2 << FLAG_BITS
    numbers = np.random.default_rng(0).normal(size=ensemble.schema.n_levels[1])
    model.ensemble_ = replace(ensemble, features=make_features(2, [(1, numbers)]))
    agree(model, ROWS[[ODD, "many"]])


def test_values_on_a_cut_and_just_below(agree):
    model = sapwood.TreeRegressor(**WHOLE).fit(X[[ODD]], Y)
    cuts = model.ensemble_.trees.nodes["cut"][~model.ensemble_.trees.is_leaf]
    agree(model, pd.DataFrame({ODD: np.concatenate([cuts, np.nextafter(cuts, -np.inf)])}))


STEPS = np.arange(24)
CLOSE = {
    "microseconds": pd.Timestamp("2024-01-31 23:59:59.99999") + pd.to_timedelta(STEPS, "us"),
    "nanoseconds": pd.Timestamp("2024-01-31").as_unit("ns") + pd.to_timedelta(STEPS - 12, "ns"),
    "dates": pd.date_range("1969-12-20", periods=24).date,
    "old": np.datetime64("1500-01-01", "s") + STEPS * 86400,
    "clock": pd.date_range("2024-01-01", periods=24, freq="1500ms").time,
    "negative": STEPS + np.iinfo(np.int64).min,
    "unsigned": STEPS.astype(np.uint64) + np.uint64(2**63 - 12),
}


@pytest.mark.parametrize("name", CLOSE)
def test_close_values_stay_apart(agree, engine, name):
    if (engine, name) in {("postgres", "nanoseconds"), ("sqlite", "unsigned")}:
        pytest.skip("the engine has no such type")
    table = pd.DataFrame({"x": CLOSE[name]})
    agree(sapwood.TreeRegressor(**WHOLE).fit(table[::2], STEPS[::2]), table)


@pytest.mark.parametrize("kind", ["TreeRegressor", "TreeClassifier", "ForestRegressor", "ForestClassifier"])
def test_a_single_leaf(agree, kind):
    agree(getattr(sapwood, kind)().fit(X[["name", ODD]], np.full(len(X), 3)), ROWS[["name", ODD]])


def test_a_tied_leaf_takes_its_parents_class(agree):
    table = pd.DataFrame({"prediction": [0, 0, 1, 1, 1]})
    model = sapwood.TreeClassifier(**WHOLE).fit(table, [3, 42, 42, 42, 42])
    assert model.predict(table)[0] == 42
    agree(model, table)


def test_a_tree_deeper_than_any_parser(agree):
    table = pd.DataFrame({"x": np.arange(1200.0)})
    agree(sapwood.TreeClassifier(**WHOLE).fit(table, np.arange(1200) % 2), table)


def test_more_classes_than_a_function_takes_arguments(agree):
    table = pd.DataFrame({"x": np.arange(390.0)})
    agree(sapwood.ForestClassifier(1, max_features=1).fit(table, np.arange(390) // 3), table)
