import numpy as np
import pandas as pd
import pytest
from oracles import best_gain, columns_of, impurity, messy_table, rows_by_node

import sapwood
from sapwood.engine.cart import rarities, sample, state
from sapwood.engine.cart.networks import LAST, merge_plans, sort_lanes
from sapwood.kernels.compile import kernel


def with_flags(X, rng, count):
    flags = rng.random((len(X), count)) < np.linspace(0.03, 0.5, count) + 0.2 * (X[["fine"]].to_numpy() > 0)
    return X.join(pd.DataFrame(flags).add_prefix("flag")).assign(answer=rng.choice(["no", "yes"], len(X)))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("criterion", "n_classes"),
    [("squared_error", 0), ("gini", 2), ("entropy", 2), ("gini", 4), ("entropy", 3), ("error", 3)],
)
def test_every_node_takes_the_best_split(seed, criterion, n_classes):
    rng = np.random.default_rng(seed)
    X, y = messy_table(rng, 220)
    X = with_flags(X, rng, 6) if seed == 2 else X
    w = rng.uniform(0.2, 3, len(y)) if seed else np.ones(len(y))
    w /= w.mean()
    kind = sapwood.TreeClassifier if n_classes else sapwood.TreeRegressor
    y = pd.qcut(y, n_classes, labels=False) if n_classes else y
    model = kind(criterion=criterion, min_samples_split=2, min_samples_leaf=1, max_depth=5, pruning=None).fit(X, y, w)
    trees, columns, reached = model.ensemble_.trees, columns_of(model, X), rows_by_node(model, X)

    def score(rows):
        return -impurity(y[rows], w[rows], criterion)

    for node in np.flatnonzero(~trees.is_leaf):
        rows, left = reached[node], trees.left[node]
        assert (trees.rows[node], trees.weight[node]) == (len(rows), pytest.approx(w[rows].sum()))
        assert trees.gain[node] == pytest.approx(score(reached[left]) + score(reached[left + 1]) - score(rows))
        assert trees.gain[node] == pytest.approx(best_gain(columns, model.schema_.n_levels, rows, score, 1))


@kernel
def sorted_lanes(items, n, plans):
    sort_lanes(items, n, plans)


@pytest.mark.parametrize("n", [1, 7, 8, 9, 17, 24, 100, 513, 1024])
def test_a_network_sorts_each_lane(n):
    given = np.random.default_rng(n).integers(0, [2, 3, 10, 100, 2**16, 2**31, LAST, LAST], (n, 8), np.uint32)
    items = np.vstack([given, np.full((8, 8), LAST, np.uint32)])
    sorted_lanes(items.ravel(), n, merge_plans())
    assert np.array_equal(items[:n], np.sort(given, axis=0))


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize(("family", "settings"), [("Tree", {"pruning": None}), ("Forest", {"max_features": 20})])
def test_histograms_alone_grow_the_same_trees(monkeypatch, n_classes, family, settings):
    """Without lanes, flags or the codes by row. Wide enough to fill the lanes and the flags' vectors twice."""
    rng = np.random.default_rng(3)
    X, y = messy_table(rng, 3000, levels=40)
    X = with_flags(pd.concat([X, messy_table(rng, 3000)[0].add_suffix("2")], axis=1), rng, 40)
    y, weight = pd.qcut(y, n_classes, labels=False) if n_classes else y, rng.integers(1, 4, len(y))
    model = getattr(sapwood, family + ("Classifier" if n_classes else "Regressor"))(**settings)
    model.set_params(**{"n_estimators": 3, "min_samples_leaf": 2} if family == "Forest" else {})
    usual = model.fit(X, y, weight).ensemble_.trees
    monkeypatch.setattr(sample, "memory_limit", lambda: 0)
    monkeypatch.setattr(state, "LONGEST", 0)
    plain = model.fit(X, y, weight).ensemble_.trees
    assert np.array_equal(usual.nodes["test"], plain.nodes["test"])
    assert np.array_equal(usual.rows, plain.rows)
    assert usual.nodes["cut"] == pytest.approx(plain.nodes["cut"])
    assert usual.gain == pytest.approx(plain.gain)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(
    ("family", "settings"),
    [("Tree", {"pruning": None}), ("Forest", {"n_estimators": 3, "max_features": 4, "min_samples_leaf": 1})],
)
def test_lists_of_rare_codes_grow_the_same_trees(monkeypatch, n_classes, family, settings):
    """The usual code is the least, in the middle or the missing, and some columns are flags or take two bytes."""
    rng, n = np.random.default_rng(5), 6000
    values, shares = rng.normal(size=(n, 80)), np.geomspace(0.001, 0.06, 80)
    values[:, 0::4], values[:, 1::4] = 1, np.abs(values[:, 1::4])
    values[::7, 2::8] = np.nan
    X = np.where(rng.random(values.shape) < shares, values, np.where(np.arange(80) % 8 == 3, np.nan, 0))
    X[:, 0] = rng.normal(size=n)
    y = np.nan_to_num(X) @ rng.normal(size=80) + rng.normal(0, 0.3, n)
    y, weight = pd.qcut(y, n_classes, labels=False) if n_classes else y, rng.integers(1, 4, n)
    model, listed = getattr(sapwood, family + ("Classifier" if n_classes else "Regressor"))(**settings), []
    monkeypatch.setattr(sample, "list_rarities", lambda c: listed.append(rarities.list_rarities(c)) or listed[-1])
    usual = model.fit(X, y, weight).ensemble_.trees
    assert listed[0].columns.size > 60
    monkeypatch.setattr(sample, "list_rarities", lambda codes: rarities.NO_RARITIES)
    plain = model.fit(X, y, weight).ensemble_.trees
    assert usual.nodes.tobytes() == plain.nodes.tobytes()
    assert usual.gain == pytest.approx(plain.gain)


@pytest.mark.parametrize("max_bins", [None, 255, 1000])
@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_a_forest_routes_its_bags_as_it_grew_them(max_bins, n_classes):
    """Long enough for wide codes and the radix sort."""
    X, y = messy_table(np.random.default_rng(0), 70_000 if max_bins is None else 21_000, levels=70)
    y = pd.qcut(y, n_classes, labels=False) if n_classes else y
    kind = sapwood.ForestClassifier if n_classes else sapwood.ForestRegressor
    model = kind(2, max_features=2, min_samples_leaf=4, max_bins=max_bins).fit(X, y)
    trees, leaves, left_out = model.ensemble_.trees, model.apply(X), model.left_out(0, 2)
    for tree in range(2):
        part = trees.part(tree, tree + 1)
        counts = np.bincount(leaves[~left_out[tree], tree], minlength=part.nodes.size)
        assert np.array_equal(counts[part.is_leaf], part.rows[part.is_leaf])
        assert part.rows.min() >= 4


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_out_of_bag_figures_follow_their_definition(n_classes):
    X, y = messy_table(np.random.default_rng(1), 700)
    y = pd.qcut(y, n_classes, labels=False) if n_classes else y
    model = (sapwood.ForestClassifier if n_classes else sapwood.ForestRegressor)(
        7, max_features=2, min_samples_leaf=3
    ).fit(X, y)
    ensemble, left_out = model.ensemble_, model.left_out(0, 7)
    each = np.array([ensemble.part(t, t + 1).raw(model.encode(X)) for t in range(7)])
    for t in range(1, 8):
        seen = left_out[:t].any(axis=0)
        means = ensemble.respond(
            (each[:t] * left_out[:t, :, None]).sum(axis=0)[seen] / left_out[:t].sum(axis=0)[seen, None]
        )
        errors = means.argmax(axis=1) != y[seen] if n_classes else (means - y[seen]) ** 2
        assert model.oob_curve_[t - 1] == pytest.approx(errors.mean())
    assert model.oob_prediction_[seen] == pytest.approx(means)
    assert np.isnan(model.oob_prediction_[~seen]).all()


def test_an_outlier_does_not_blur_the_other_targets():
    x = np.arange(200.0)
    y = np.where(x == 0, 1e15, (x > 120) * 1e-3)
    model = sapwood.TreeRegressor(min_samples_leaf=1, pruning=None).fit(x[:, None], y)
    assert model.predict(x[:, None]).tolist() == y.tolist()


@pytest.mark.parametrize("multiway", [False, True])
def test_the_path_is_what_repeated_weakest_link_cutting_gives(multiway):
    X, y = messy_table(np.random.default_rng(2), 300)
    model = sapwood.TreeRegressor(pruning=None, multiway=multiway).fit(X, y)
    full, reached = model.full_tree_, rows_by_node(model, X)
    cost = {node: np.sum((y[rows] - y[rows].mean()) ** 2) if len(rows) else 0 for node, rows in reached.items()}
    splits = set(np.flatnonzero(full.left >= 0))

    def leaves(node):
        return [*leaves(full.left[node]), *leaves(full.left[node] + 1)] if node in splits else [node]

    def inner(node):
        return {node} | inner(full.left[node]) | inner(full.left[node] + 1) if node in splits else set()

    sizes, alphas = [len(leaves(0))], [0]
    while splits:
        weakness = {
            node: (cost[node] - sum(map(cost.get, leaves(node)))) / (len(leaves(node)) - 1)
            for node in splits
            if not full.is_link[node]
        }
        weakest = min(weakness, key=weakness.get)
        splits -= inner(weakest)
        sizes.append(len(leaves(0)))
        alphas.append(weakness[weakest] / len(y))
    assert model.path_.n_leaves.tolist() == sizes
    assert model.path_.alpha.tolist() == pytest.approx(alphas)


@pytest.mark.parametrize("seed", range(3))
def test_a_small_forest_suits_its_leaves_to_the_noise(seed):
    rng = np.random.default_rng(seed)
    X, noise = rng.normal(size=(4000, 10)), rng.normal(size=4000)
    model = sapwood.ForestRegressor(60, random_state=seed)
    assert model.fit(X[:1000], noise[:1000]).score(X[1000:], noise[1000:]) > -0.04
    assert model.min_samples_leaf_ == 20
    assert model.fit(X[:1000], X[:1000, 0] + 0.01 * noise[:1000]).min_samples_leaf_ == 1


def test_max_features_follows_the_signal():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 36))
    assert sapwood.ForestRegressor().fit(X, X[:, 0] + 0.1 * rng.normal(size=600)).max_features_ >= 24
    echoes = X[:, :1] + 0.5 * X
    assert sapwood.ForestRegressor().fit(echoes, X[:, 0] + rng.normal(size=600)).max_features_ <= 12
