"""Copies of a row are held out together, and rows that repeat by nature are not."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import sapwood
from sapwood.analysis.evaluation import problem_for
from sapwood.analysis.findings import Findings
from sapwood.analysis.problem import group_copies, infer_task, make_problem

FOREST = sapwood.ForestRegressor(20, max_features=2, min_samples_leaf=1)


def noise(n, times=1):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(n, 5)).round(2), columns=list("abcdy"))
    table = pd.concat([table] * times, ignore_index=True)
    return table.drop(columns="y"), table["y"]


def groups_of(X, y, **options):
    return group_copies(make_problem(X, y, infer_task(y), **options)).groups


def reported_loss(X, y):
    model = sapwood.ForestRegressor(**FOREST.get_params()).fit(X, y)
    return Findings(model, problem_for(model, X, y)).scores["model"].error ** 2


LOSSES = {
    "compare": lambda X, y: sapwood.compare(X, y, FOREST).loss_,
    "tune": lambda X, y: sapwood.tune(FOREST, X, y, {"max_features": [1, 2]}).table["loss"].min(),
    "stability": lambda X, y: sapwood.stability(FOREST, X, y, 5).loss_,
    "report": reported_loss,
    "out of bag": lambda X, y: clone(FOREST).fit(X, y).oob_error_,
    "pruning": lambda X, y: sapwood.TreeRegressor(min_samples_leaf=1).fit(X, y).path_.cv_loss.min(),
    "boosting": lambda X, y: 1.02 * sapwood.evaluate(sapwood.BoostRegressor().fit(X, y), X, y).table.value["mse"],
}


@pytest.mark.parametrize("name", LOSSES)
def test_noise_given_twice_is_no_easier_than_noise(name):
    X, y = noise(200, 2)
    assert LOSSES[name](X, y) > y.var()


@pytest.mark.parametrize("model", [sapwood.ForestRegressor(60), sapwood.BoostRegressor()])
def test_copies_do_not_narrow_an_interval(model):
    X, y = noise(1400)
    low, high = model.fit(*noise(400, 3)).predict_interval(X[400:]).T
    assert ((low <= y[400:]) & (y[400:] <= high)).mean() > 0.85


def test_an_oversampled_class_is_not_told_apart_by_heart():
    X, y = noise(600)
    rows = np.concatenate([np.arange(600), *[np.flatnonzero(y > 1.5)] * 3])
    result = sapwood.compare(X.iloc[rows], y.iloc[rows] > 1.5, sapwood.ForestClassifier(20, max_features=2))
    assert result.summary()["winner"]["auc"] < 0.65
    assert result.title.endswith("with copies of a row kept together")


@pytest.mark.parametrize("n", [100, 60_000])
def test_each_row_is_grouped_with_its_copies(n):
    X, y = noise(n, 2)
    assert np.array_equal(groups_of(X, y), X.groupby(list(X), sort=False).ngroup())


def test_rows_that_repeat_by_nature_stay_apart():
    X, y = noise(300, 2)
    cells = (X * 1.2).round()
    assert groups_of(cells, cells.sum(axis=1) / 2) is None  # few values, so rows coincide
    assert groups_of(X, y + np.arange(600)) is None  # the same thing, measured twice
    assert groups_of(*noise(60, 10)) is None  # a design
    assert groups_of(X[:360], y[:360]) is None  # some rows only
    assert groups_of(X, y, sample_weight=np.arange(600) < 300) is None


def test_the_users_own_groups_times_and_folds_stand():
    X, y = noise(100, 2)
    assert np.array_equal(groups_of(X, y, groups=np.arange(200)), np.arange(200))
    assert groups_of(X, y, time=np.arange(200)) is None
    assert sapwood.compare(X, y, FOREST, cv=np.arange(200) // 100).title.endswith("on 2 folds")
