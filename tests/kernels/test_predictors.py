import numpy as np
import pandas as pd
import pytest
from oracles import messy_table, raw_predictions

import sapwood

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
def test_sweeping_walking_and_single_rows_all_equal_the_definition(name, n_classes, levels):
    rng = np.random.default_rng(levels)
    X, y = messy_table(rng, 1500, levels)
    y = pd.qcut(y, n_classes, labels=False) if n_classes else y
    model = MODELS[name]("Classifier" if n_classes else "Regressor").fit(X, y)
    new, trees = messy_table(rng, 600, levels + 2)[0], model.ensemble_.trees
    cuts = trees.nodes["cut"][trees.feature == 0][:200]
    new.loc[: len(cuts) - 1, "fine"] = cuts
    expected = raw_predictions(model, new)
    for n_rows in (1, 16, 100, 600):
        assert np.array_equal(model.predict_raw(new[:n_rows]).reshape(n_rows, -1), expected[:n_rows])


def test_a_column_with_more_cuts_than_a_byte_holds():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((3000, 1)) < 0.1, np.nan, rng.random((3000, 1)))
    model = sapwood.ForestRegressor(20, max_features=1, max_depth=7, max_bins=None).fit(X, rng.normal(size=3000))
    assert np.unique(model.ensemble_.trees.nodes["cut"][~model.ensemble_.trees.is_leaf]).size > 510
    assert np.array_equal(model.predict(X), raw_predictions(model, X)[:, 0])
