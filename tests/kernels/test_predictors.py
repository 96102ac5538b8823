import numpy as np
import pandas as pd
import pytest
from oracles import messy_table, raw_predictions
from scipy.special import softmax

import sapwood
from sapwood.model.links import respond
from sapwood.model.nodes import LEAF, NODE
from sapwood.model.walk import walk_rows

MODELS = {
    "tree": lambda task: getattr(sapwood, "Tree" + task)(pruning=None),
    "small forest": lambda task: getattr(sapwood, "Forest" + task)(5, max_features=2, max_depth=6, max_bins=None),
    "deep forest": lambda task: getattr(sapwood, "Forest" + task)(4, max_features=2),
    "plain boosting": lambda task: getattr(sapwood, "Boost" + task)(12),
    "default boosting": lambda task: getattr(sapwood, "Boost" + task)(learning_rate=0.5, max_leaf_nodes=12),
}


@pytest.mark.parametrize("levels", [6, 52, 53, 300])
@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize("name", MODELS)
def test_the_circuit_walking_and_single_rows_all_equal_the_definition(name, n_classes, levels):
    rng = np.random.default_rng(levels)
    X, y = messy_table(rng, 1500, levels)
    y = pd.qcut(y, n_classes, labels=False) if n_classes else y
    model = MODELS[name]("Classifier" if n_classes else "Regressor").fit(X, y)
    new, trees = messy_table(rng, 1100, levels + 2)[0], model.ensemble_.trees
    cuts = trees.nodes["cut"][trees.feature == 0][:200]
    new.loc[: len(cuts) - 1, "fine"] = cuts
    expected = raw_predictions(model, new)
    for n_rows in (1, 16, 100, 1100, 100):
        assert np.array_equal(model.predict_raw(new[:n_rows]).reshape(n_rows, -1), expected[:n_rows])
    assert name.endswith(("tree", "deep forest")) or model.ensemble_.__dict__["plan"]


@pytest.mark.parametrize("leaves", [2, 16, 17, 32, 33, 48, 49, 65, 96, 97, 256, 257, 700])
def test_the_circuit_at_each_size_of_tree(leaves):
    rng = np.random.default_rng(leaves)
    X = np.where(rng.random((2500, 20)) < 0.05, np.nan, rng.integers(0, 12, (2500, 20)))
    model = sapwood.BoostRegressor(7, max_leaf_nodes=leaves, min_samples_leaf=1).fit(X, rng.normal(size=2500))
    assert np.array_equal(model.predict(X), raw_predictions(model, X)[:, 0])
    assert model.ensemble_.__dict__["plan"].n_leaves.max() == leaves


@pytest.mark.parametrize("rounds", [3, "auto"])
def test_more_classes_than_a_vector_holds(rounds):
    X, y = messy_table(np.random.default_rng(0), 1500)
    model = sapwood.BoostClassifier(rounds, learning_rate=0.5, max_leaf_nodes=8).fit(X, pd.qcut(y, 11, labels=False))
    assert np.array_equal(model.predict_raw(X), raw_predictions(model, X))
    assert np.array_equal(model.predict_proba(X)[7:8], model.predict_proba(X[7:8]))


@pytest.mark.parametrize("levels", [15, 16, 127, 128, 255, 256, 700])
def test_the_circuit_at_each_size_of_category(levels):
    rng = np.random.default_rng(levels)
    X = pd.DataFrame({"c": pd.Categorical.from_codes(rng.permutation(3000) % (levels + 1) - 1, range(levels))})
    model = sapwood.ForestRegressor(9, max_features=1, max_depth=3, min_samples_leaf=1).fit(X, rng.normal(size=3000))
    assert np.array_equal(model.predict(X), raw_predictions(model, X)[:, 0])
    assert model.ensemble_.__dict__["plan"]


def test_trees_without_a_split_and_more_trees_than_step_together():
    X = np.random.default_rng(0).random((600, 2))
    for y in (np.ones(600), X[:, 0]):
        model = sapwood.BoostRegressor(300, max_leaf_nodes=3).fit(X, y)
        assert np.array_equal(model.predict(X), raw_predictions(model, X)[:, 0])
        assert np.array_equal(model.predict(X[:3]), model.predict(X)[:3])


@pytest.mark.slow
def test_a_row_walks_down_trees_of_over_two_billion_nodes_in_all(tmp_path):
    """The nodes lie in a file that is nearly all one hole."""
    starts = np.arange(5) * 2**30
    nodes = np.memmap(tmp_path / "nodes", NODE, "w+", shape=starts[-1])
    for tree, root in enumerate(starts[:-1]):
        nodes[root : root + 3] = [(0.5, 0, 1), (0, LEAF, 0), (10**tree, LEAF, 0)]
    words, raw = np.asarray(nodes).view(np.int64), np.empty((1, 1))
    walk_rows(np.ones((1, 1)), raw, words, starts, np.empty(0), np.zeros(5), np.zeros(1), 1.0)
    (tmp_path / "nodes").unlink()
    assert raw.item() == 1111


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, lambda X: X[::-1].copy()[::-1]])
@pytest.mark.parametrize("dtype", ["f4", "f8", ">f8", "i8"])
def test_any_layout_of_a_wide_array(layout, dtype):
    X = np.random.default_rng(0).integers(0, 50, (1100, 90))
    model = sapwood.BoostRegressor(8).fit(X, X.sum(axis=1))
    expected = raw_predictions(model, X)[:, 0]
    for n_rows in (1, 5, 100, 1100):
        assert np.array_equal(model.predict(layout(X.astype(dtype))[:n_rows]), expected[:n_rows])


@pytest.mark.parametrize("n_outputs", [1, 3, 20])
def test_probabilities_are_the_softmax_even_far_out(n_outputs):
    raw = np.random.default_rng(0).normal(size=(n_outputs, 200)).T * np.geomspace(1e-3, 1e4, 200)[:, None]
    raw[5] = np.nan
    expected = softmax(raw if n_outputs > 1 else np.c_[np.zeros(200), raw], axis=1)
    np.testing.assert_allclose(respond("logit", raw), expected, rtol=1e-14, atol=1e-300)


def test_a_column_with_more_cuts_than_a_byte_holds():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((3000, 1)) < 0.1, np.nan, rng.random((3000, 1)))
    model = sapwood.ForestRegressor(20, max_features=1, max_depth=7, max_bins=None).fit(X, rng.normal(size=3000))
    assert np.unique(model.ensemble_.trees.nodes["cut"][~model.ensemble_.trees.is_leaf]).size > 510
    assert np.array_equal(model.predict(X), raw_predictions(model, X)[:, 0])
