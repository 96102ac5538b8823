import threading
from dataclasses import replace
from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd
import pytest
from oracles import best_gain, columns_of, messy_table, rows_by_node

import sapwood
from sapwood.engine.boost import carrying, cells, layout, losses, problem, team
from sapwood.engine.boost.booster import Booster, Task
from sapwood.engine.boost.inputs import make_inputs
from sapwood.engine.boost.relay import Relay, stripe_bounds
from sapwood.engine.boost.state import Settings
from sapwood.kernels import threads
from sapwood.kernels.crowding import Crowding


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize("long", [False, True])
def test_each_turn_splits_the_best_leaf_at_its_best_cut(monkeypatch, seed, classify, long):
    approx = partial(pytest.approx, rel=2e-3 if long and (seed or classify) else 1e-6)
    if long:  # treat the cells as those of a long table
        monkeypatch.setattr(cells, "_COUNTED_ROWS", 0)
        monkeypatch.setattr(cells, "_ROUNDED_ROWS", 0)
        monkeypatch.setattr(problem, "has_fine_detail", lambda y: False)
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
        assert trees.gain[best] == approx(gains[best])
        leaves ^= {best, trees.left[best], trees.left[best] + 1}
    for leaf in leaves:
        rows = reached[leaf]
        assert (trees.rows[leaf], trees.weight[leaf]) == (len(rows), pytest.approx(w[rows].sum()))
        assert trees.nodes["cut"][leaf] == approx(0.1 * g[rows].sum() / (h[rows].sum() + l2))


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


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("options", [{"n_estimators": 4, "min_samples_leaf": 30}, {"learning_rate": 0.5, "cv": 2}])
def test_keeping_no_histograms_grows_the_same_trees(monkeypatch, n_classes, options):
    rng = np.random.default_rng(0)
    X, y = messy_table(rng, 400, levels=20)
    noise = rng.normal(size=(400, 300)).round(2) * (rng.random((400, 300)) < rng.choice([0.05, 1, 1], 300))
    X = X.join(pd.DataFrame(noise).add_prefix("noise"))
    y, sizes = pd.qcut(y, n_classes, labels=False) if n_classes else y, cycle([1, 3, 2])
    model = (sapwood.BoostClassifier if n_classes else sapwood.BoostRegressor)(n_jobs=1, **options)
    model.set_params(callback=lambda done, *losses: done == 6)
    monkeypatch.setattr(team, "pays_to_keep", lambda *_: True)
    kept = model.fit(X, y).ensemble_.trees
    monkeypatch.setattr(team, "pays_to_keep", lambda *_: False)
    monkeypatch.setattr(team, "choose_grid", lambda data, threads: (1, threads))
    monkeypatch.setattr(threads, "usable_cores", lambda: 6)
    monkeypatch.setattr(Crowding, "threads", lambda self: min(next(sizes), len(self._seconds)))
    assert all(map(np.array_equal, kept, model.set_params(n_jobs=6).fit(X, y).ensemble_.trees))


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


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_rows", [700, 12_000])
def test_listing_only_unusual_codes_grows_the_same_trees(monkeypatch, n_rows, weighted):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 150)).round(1)
    X = np.where(rng.random(X.shape) < rng.choice([0.002, 0.05, 1], 150), X, rng.choice([0, np.nan, 9], 150))
    y, weight = np.nansum(X, axis=1), rng.uniform(0.5, 2, n_rows) if weighted else None
    model = sapwood.BoostRegressor(5, min_samples_leaf=1, subsample=0.8, max_features=0.7)
    by_column = model.prepare(X, y).codes(255, 1).data.reshape(150, -1)
    assert 30 < layout.lay_out(by_column, np.full(150, 255), n_rows, 1).dense.shape[1] < 80
    listed = model.fit(X, y, weight).ensemble_.trees
    monkeypatch.setattr(layout, "_LIST_COST", np.inf)
    assert all(np.array_equal(a, b) for a, b in zip(listed, model.fit(X, y, weight).ensemble_.trees, strict=True))


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("share", [0.5, 1.0])
@pytest.mark.parametrize("sizes", [[1, 2, 3, 8, 15, 16, 17, 32, 33, 128, 300], [2, 2, 3, 5]])
def test_sharing_bytes_grows_the_same_trees(monkeypatch, n_classes, share, sizes):
    rng = np.random.default_rng(n_classes)
    counts = rng.choice(sizes, 70)
    X = np.where(rng.random((12_000, 70)) < rng.choice([0, 0.1], 70), np.nan, rng.integers(0, counts, (12_000, 70)))
    y = np.nansum(X / counts, axis=1)
    y = pd.qcut(y, n_classes, labels=False) if n_classes else y
    model = (sapwood.BoostClassifier if n_classes else sapwood.BoostRegressor)(max_features=share, cv=2)
    model.set_params(callback=lambda done, *losses: done == 4)
    codes = model.prepare(X, y).codes(255, 1)
    assert layout.lay_out(codes.data.reshape(70, -1), codes.columns["n_bins"], 12_000, 1).dense.shape[1] < 50
    shared = model.fit(X, y).ensemble_.trees
    monkeypatch.setattr(layout, "_SHARING_ROWS", np.inf)
    assert all(np.array_equal(a, b) for a, b in zip(shared, model.fit(X, y).ensemble_.trees, strict=True))


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "gamma"])
@pytest.mark.parametrize("weighted", [False, True])
def test_packed_cells_do_not_overflow_on_lopsided_rows(monkeypatch, loss, weighted):
    rng = np.random.default_rng(0)
    X = np.sort(rng.integers(0, 4, (30_000, 2)), axis=0)
    y, weight = np.exp(3 * X[:, 0]), 1 + 30.0 * (X[:, 1] == 0) if weighted else None
    y[-3:] *= 1000
    model = sapwood.BoostRegressor(5, loss=loss)
    monkeypatch.setattr(problem, "has_fine_detail", lambda y: False)
    packed = model.fit(X, y, weight).predict(X)
    monkeypatch.setattr(cells, "_COUNTED_ROWS", np.inf)
    monkeypatch.setattr(cells, "_ROUNDED_ROWS", np.inf)
    assert packed == pytest.approx(model.fit(X, y, weight).predict(X), rel=1e-3)


@pytest.mark.parametrize("loss", ["squared_error", "poisson", lambda y, raw: (raw - y, np.ones(y.size))])
def test_huge_targets_in_a_long_table_do_not_drown_the_small_ones(loss):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(12_000, 2))
    y = np.where(X[:, 0], rng.exponential(1e6, len(X)), 1 + X[:, 1])
    model = sapwood.BoostRegressor(100, learning_rate=0.5, loss=loss).fit(X, y, rng.uniform(0.5, 2, len(X)))
    assert model.predict([[0, 0], [0, 1]]) == pytest.approx([1, 2], abs=0.01)


def test_only_targets_of_many_scales_have_fine_detail():
    rng = np.random.default_rng(0)
    y = rng.normal(size=50_000)
    assert not any(map(cells.has_fine_detail, (y, np.exp(y / 2), rng.poisson(np.exp(y)), 1.0 * (y > 2))))
    assert all(map(cells.has_fine_detail, (np.append(y, 1e9), np.append(1e5 * y, y[:1000]), np.exp(3 * y))))


@pytest.mark.parametrize("l2", [1e135, 1e140, 1e300])
def test_a_huge_penalty_gives_a_constant_that_can_be_saved(tmp_path, l2):
    X, y = messy_table(np.random.default_rng(0), 200)
    sapwood.BoostRegressor(2, l2_regularization=l2).fit(X, y).save(tmp_path / "model")
    assert sapwood.load(tmp_path / "model").predict(X) == pytest.approx(y.mean())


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
@pytest.mark.parametrize("settings", [Settings(8, subsample=0.7, refit=True), Settings(5, refit=True)])
def test_processes_with_any_stripes_grow_the_same_trees(loss, settings):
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
        codes = inputs.by_column.take(rows, axis=1)
        mine = replace(inputs, by_column=codes, by_row=layout.lay_out(codes, inputs.columns["n_bins"], real.size, 1))
        booster = Booster(task, mine, role[real], settings, 1, 1, relay)
        booster.advance(np.full(3, 0.3))
        return *booster.trees(3), booster.losses

    def boost_part(seat):
        rows = np.concatenate([np.arange(*bounds[stripe : stripe + 2]) for stripe in parts[seat]])
        return boost(rows, Neighbour(3000, np.array(parts[seat]), seat, board, barrier))

    alone = boost(np.arange(bounds[-1]))
    for together in threads.thread_map(boost_part, range(3), 3):
        assert all(np.array_equal(a, b) for a, b in zip(alone, together, strict=True))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("options", [{}, {"monotonic_cst": {"fine": 1}, "max_depth": 2, "l2_regularization": 9.0}])
def test_a_carried_root_grows_the_trees_of_a_counted_one(monkeypatch, weighted, options):
    X, y = messy_table(np.random.default_rng(0), 12_000, levels=20)
    weight = 1 + X.fine.abs() if weighted else None
    model = sapwood.BoostRegressor(12, learning_rate=0.3, max_leaf_nodes=8, **options)
    monkeypatch.setattr(problem, "has_fine_detail", lambda y: False)
    carried = model.fit(X, y, weight).predict(X)
    monkeypatch.setattr(carrying, "_ROWS_A_LEAF", np.inf)
    counted = model.fit(X, y, weight).predict(X)
    assert not np.array_equal(carried, counted) or not weighted
    assert carried == pytest.approx(counted, abs=y.std() * (1e-4 if weighted else 1e-8))


@pytest.mark.parametrize("n_classes", [0, 3, 5])
@pytest.mark.parametrize("grid", [(1, 1), (2, 1), (1, 2)])
def test_teams_of_changing_sizes_grow_the_same_trees(monkeypatch, n_classes, grid):
    X, y = messy_table(np.random.default_rng(0), 5000, levels=20)
    y, weight = pd.qcut(y, n_classes, labels=False) if n_classes else y, 1 + X.fine.abs()
    model = (sapwood.BoostClassifier if n_classes else sapwood.BoostRegressor)(9, learning_rate=0.6, max_leaf_nodes=8)
    monkeypatch.setattr(problem, "has_fine_detail", lambda y: False)
    monkeypatch.setattr(cells, "_ROUNDED_ROWS", 0)
    alone = model.set_params(n_jobs=1).fit(X, y, weight)
    expected, sizes = (*alone.ensemble_.trees, alone.history_), cycle([6, 1, 4, 4])
    monkeypatch.setattr(team, "choose_grid", lambda data, threads: grid if threads > 1 else (1, 1))
    monkeypatch.setattr(team, "count_teams", lambda data, leaves, trees, threads: min(trees, max(1, threads // 2)))
    monkeypatch.setattr(threads, "usable_cores", lambda: 6)
    monkeypatch.setattr(Crowding, "threads", lambda self: next(sizes))
    together = model.set_params(n_jobs=6, callback=lambda *losses: False).fit(X, y, weight)
    assert all(map(np.array_equal, expected, (*together.ensemble_.trees, together.history_)))
    assert all(map(np.array_equal, expected, model.set_params(callback=None).fit(X, y, weight).ensemble_.trees))
