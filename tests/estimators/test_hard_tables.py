"""Tables on which default settings tend to give up or overfit."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, log_loss

import sapwood

every_kind = pytest.mark.parametrize("kind", ["Tree", "Forest", "Boost"])


def default(kind, task):
    return getattr(sapwood, kind + task)()


@every_kind
def test_five_classes_by_a_category_of_many_levels(kind):
    rng = np.random.default_rng(0)
    shop = rng.integers(150, size=3000)
    X = pd.DataFrame({"shop": shop.astype(str), "till": rng.integers(400, size=3000).astype(str)})
    y = np.where(rng.random(3000) < 0.7, shop % 5, rng.integers(5, size=3000))
    assert default(kind, "Classifier").fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > 0.5


@every_kind
def test_one_positive_in_a_hundred(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 5))
    y = rng.random(12_000) < 1 / (1 + np.exp(7.3 - 2.5 * X[:, 0]))
    found = default(kind, "Classifier").fit(X[:4000], y[:4000]).predict_proba(X[4000:])[:, 1]
    for loss in (brier_score_loss, log_loss) if kind == "Boost" else (brier_score_loss,):
        assert loss(y[4000:], found) < loss(y[4000:], np.full(8000, y.mean()))


@every_kind
@pytest.mark.parametrize("seed", range(3))
def test_thirty_rows(kind, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(330, 3))
    y = 3 * X[:, 0] + rng.normal(0, 0.5, 330)
    assert default(kind, "Regressor").fit(X[:30], y[:30]).score(X[30:], y[30:]) > 0.4
    assert default(kind, "Classifier").fit(X[:30], y[:30] > 0).score(X[30:], y[30:] > 0) > 0.75


@every_kind
def test_five_columns_of_signal_among_a_thousand(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 1005))
    y = X[:, 500:505] @ [5, 2, 1, 1, 1] + rng.normal(size=900)
    assert default(kind, "Regressor").fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0


@every_kind
def test_pure_noise_is_fitted_little_worse_than_by_a_constant(kind):
    X, y = np.split(np.random.default_rng(0).normal(size=(1500, 6)), [5], axis=1)
    assert default(kind, "Regressor").fit(X[:500], y[:500, 0]).score(X[500:], y[500:, 0]) > -0.06


@pytest.mark.parametrize("prune_by", ["gini", "entropy", "error", None])
@pytest.mark.parametrize("seed", range(3))
def test_equal_pruning_costs_give_strictly_rising_alphas(prune_by, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(4, size=(200, 4)), rng.integers(3, size=200)
    tree = sapwood.TreeClassifier(prune_by=prune_by) if prune_by else sapwood.TreeRegressor()
    path = tree.set_params(min_samples_leaf=1, min_samples_split=2).fit(X, y if prune_by else y * 0.1 + 1e3).path_
    assert path.alpha[0] == 0 <= path.alpha[1]
    assert (np.diff(path.alpha[1:]) > 0).all() and (np.diff(path.n_leaves) < 0).all()
