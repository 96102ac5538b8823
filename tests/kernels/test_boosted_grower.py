import numpy as np
import pandas as pd
import pytest
from oracles import best_gain, columns_of, messy_table, rows_by_node

import sapwood
from sapwood.engine.boost import booster
from sapwood.engine.boost.quantiles import weighted_quantile
from sapwood.kernels import threads
from sapwood.kernels.compile import kernel


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("classify", [False, True])
def test_each_turn_splits_the_best_leaf_at_its_best_cut(seed, classify):
    rng = np.random.default_rng(seed)
    X, y = messy_table(rng, 200)
    y, l2 = (y > np.median(y)) * 1 if classify else y, 2.0 * (seed == 2)
    w = rng.uniform(0.2, 3, len(y)) if seed else np.ones(len(y))
    w /= w.mean()
    kind = sapwood.BoostClassifier if classify else sapwood.BoostRegressor
    model = kind(3, max_leaf_nodes=6, min_samples_leaf=1, l2_regularization=l2).fit(X, y, w)
    before = model.ensemble_.respond(model.truncate(2).predict_raw(X)[:, None])
    before = before[:, 1] if classify else before
    g, h = w * (y - before), w * before * (1 - before) if classify else w
    trees, columns, reached = model.ensemble_.trees, columns_of(model, X), rows_by_node(model, X)

    def score(rows):
        return g[rows].sum() ** 2 / (h[rows].sum() + l2)

    root = trees.starts[2]
    gains = {
        node: best_gain(columns, model.schema_.n_levels, reached[node], score, 1) for node in range(root, root + 11)
    }
    leaves = {root}
    for turn in range(5):
        best = max(leaves, key=gains.get)
        assert trees.left[best] == root + 1 + 2 * turn
        assert trees.gain[best] == pytest.approx(gains[best])
        leaves ^= {best, trees.left[best], trees.left[best] + 1}
    for leaf in leaves:
        rows = reached[leaf]
        assert (trees.rows[leaf], trees.weight[leaf]) == (len(rows), pytest.approx(w[rows].sum()))
        assert trees.nodes["cut"][leaf] == pytest.approx(0.1 * g[rows].sum() / (h[rows].sum() + l2))


@pytest.mark.parametrize("grid", [(2, 1), (1, 3), (3, 2), (5, 1)])
@pytest.mark.parametrize("options", [{}, {"loss": "quantile"}, {"n_estimators": "auto", "learning_rate": 0.5, "cv": 2}])
def test_any_grid_of_threads_grows_the_same_trees(monkeypatch, grid, options):
    X, y = messy_table(np.random.default_rng(0), 3000, levels=20)
    model = sapwood.BoostRegressor(4, subsample=0.7, max_features=0.75, max_leaf_nodes=8, n_jobs=1).set_params(
        **options
    )
    alone = model.fit(X, y, 1 + X.fine.abs()).ensemble_.trees
    monkeypatch.setattr(booster, "choose_grid", lambda *sizes: grid if sizes[-1] > 1 else (1, 1))
    monkeypatch.setattr(threads, "usable_cores", lambda: 12)
    together = model.set_params(n_jobs=12).fit(X, y, 1 + X.fine.abs()).ensemble_.trees
    assert all(np.array_equal(a, b) for a, b in zip(alone, together, strict=True))


@pytest.mark.parametrize("n_classes", [0, 3])
def test_the_default_model_has_its_leaves_fitted_on_all_rows(n_classes):
    X, y = messy_table(np.random.default_rng(1), 400)
    y = pd.qcut(y, n_classes, labels=False) if n_classes else y
    model = (sapwood.BoostClassifier if n_classes else sapwood.BoostRegressor)().fit(X, y).truncate(2)
    trees = model.ensemble_.trees
    assert {node: len(rows) for node, rows in rows_by_node(model, X).items()} == dict(enumerate(trees.rows))


@kernel
def quantile_of(values, weights, wanted):
    return weighted_quantile(values, weights, wanted)


@pytest.mark.parametrize("seed", range(10))
def test_weighted_quantile(seed):
    rng = np.random.default_rng(seed)
    values, weights, share = rng.normal(size=1 + 37 * seed).round(1), rng.random(1 + 37 * seed), rng.random()
    expected = np.quantile(values, share, weights=weights, method="inverted_cdf")
    assert quantile_of(*np.pad([values, weights], ((0, 0), (0, 8)))[:, :-8], share * weights.sum()) == expected
