import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from oracles import best_gain, columns_of, messy_table, rows_by_node

import sapwood
from sapwood.engine.boost import losses, team
from sapwood.engine.boost.booster import Booster, Task
from sapwood.engine.boost.inputs import make_inputs
from sapwood.engine.boost.relay import Relay, stripe_bounds
from sapwood.engine.boost.state import Settings
from sapwood.kernels import threads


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
    monkeypatch.setattr(team, "choose_grid", lambda *sizes: grid if sizes[-1] > 1 else (1, 1))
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


@pytest.mark.parametrize("seed", range(10))
def test_quantile_leaves_hold_the_weighted_quantile_of_their_rows(seed):
    rng = np.random.default_rng(seed)
    X, share = rng.normal(size=(5 + 300 * seed, 2)), rng.uniform(0.02, 0.98)
    y = X[:, 0] + rng.standard_cauchy(len(X)) ** 3
    y, w = y.round() if seed % 3 else y, rng.random(len(X)) if seed % 2 else np.ones(len(X))
    model = sapwood.BoostRegressor(1, loss="quantile", quantile=share, learning_rate=1, min_samples_leaf=1).fit(X, y, w)
    leaves, predicted = model.apply(X)[:, 0], model.predict(X)
    for rows in (leaves == leaf for leaf in np.unique(leaves)):
        expected = np.quantile(y[rows], share, weights=w[rows], method="inverted_cdf")
        assert predicted[rows][0] == pytest.approx(expected)


class Neighbour(Relay):
    """A thread that stands for a process."""

    def __init__(self, n_rows, stripes, seat, board, barrier):
        super().__init__(n_rows, stripes)
        self.seat, self.board, self.barrier = seat, board, barrier

    def gather(self, mine):
        self.board[self.seat] = mine.copy()
        self.barrier.wait(60)
        every = list(self.board)
        self.barrier.wait(60)
        return every


@pytest.mark.parametrize("loss", [losses.SquaredError(), losses.Quantile(0.3)])
def test_processes_with_any_stripes_grow_the_same_trees(loss):
    X, y = messy_table(np.random.default_rng(0), 3000, levels=20)
    training = sapwood.BoostRegressor().prepare(X, y, 1 + X.fine.abs() * (np.arange(3000) > 2500))
    inputs = make_inputs([training.codes(255, 1)], [], np.zeros(X.shape[1], np.int64), 1)
    role, bounds = (1 + (np.arange(3000) % 4 == 0)).astype(np.uint8), stripe_bounds(3000)
    board, barrier, parts = [None] * 3, threading.Barrier(3), [[1, 4], [0, 3], [2]]

    def boost(rows, relay=None):
        real = rows[rows < 3000]
        task = Task(
            loss, training.y[real], training.weight[real], np.zeros((1, 1)), np.zeros((0, X.shape[1]), np.uint8)
        )
        mine = replace(inputs, by_column=inputs.by_column.take(rows, axis=1), by_row=inputs.by_row[rows])
        booster = Booster(task, mine, role[real], Settings(8, subsample=0.7, refit=True), 1, 1, relay)
        booster.advance(np.full(3, 0.3))
        return *booster.trees(3), booster.losses

    def boost_part(seat):
        rows = np.concatenate([np.arange(*bounds[stripe : stripe + 2]) for stripe in parts[seat]])
        return boost(rows, Neighbour(3000, np.array(parts[seat]), seat, board, barrier))

    alone = boost(np.arange(bounds[-1]))
    for together in threads.thread_map(boost_part, range(3), 3):
        assert all(np.array_equal(a, b) for a, b in zip(alone, together, strict=True))
