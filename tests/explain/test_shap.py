import copy
import math
from itertools import product

import numpy as np
import pytest
from scipy import sparse

import sapwood
from sapwood.views.conditions import split_sides
from sapwood.views.reasons import main_reasons


def passes(condition, x):
    if x != x:
        return condition.missing
    if condition.levels is not None:
        return int(x) in condition.levels
    return condition.low <= x and (condition.high is None or x < condition.high)


def shapley_by_subsets(model, cells):
    """The definition: over all subsets of known columns, with the unknown averaged by training weight."""
    trees, p = model.trees, cells.shape[1]
    subsets = np.array(list(product([False, True], repeat=p)))
    left, values, columns = trees.left, trees.values(model.n_outputs), model.features.source[trees.feature]

    def expected(node):
        """By rows, subsets and outputs."""
        if left[node] < 0:
            return values[node]
        weights = trees.weight[left[node] : left[node] + 2]
        side = split_sides(model, node, seen_only=False)[1]
        right = np.array([passes(side, x) for x in cells[:, columns[node]]])
        share = np.where(subsets[:, columns[node]], right[:, None], weights[1] / weights.sum())[..., None]
        return (1 - share) * expected(left[node]) + share * expected(left[node] + 1)

    worth = sum(map(expected, trees.starts[:-1])) / model.divisor
    phi = np.zeros((len(cells), p, model.n_outputs))
    for j in range(p):
        weights = [1 / (p * math.comb(p - 1, size)) for size in subsets[~subsets[:, j]].sum(axis=1)]
        phi[:, j] = np.einsum("s,rsk->rk", weights, worth[:, subsets[:, j]] - worth[:, ~subsets[:, j]])
    return phi


def test_values_are_shapley_values(case):
    model, X, _ = case
    model = copy.copy(model)
    model.ensemble_ = model.ensemble_.part(0, min(8, model.ensemble_.trees.n_trees))
    table = model.encode(X[:40])
    cells = np.column_stack([table.column(j) for j in range(table.n_columns)])
    expected = shapley_by_subsets(model.ensemble_, cells)
    np.testing.assert_allclose(sapwood.shap_values(model, X[:40]).by_output, expected, atol=1e-12)


def test_values_sum_to_the_raw_prediction(case):
    model, X, _ = case
    shap, raw = sapwood.shap_values(model, X), model.predict_raw(X)
    assert shap.values.shape == (*X.shape, *raw.shape[1:])
    np.testing.assert_allclose(shap.values.sum(axis=1) + shap.base_values, raw, atol=1e-11)
    assert not shap.table["idle"].any()


def test_a_way_through_a_hundred_columns_stays_exact():
    X, y = sparse.eye_array(120).tocsr(), 1.05 ** np.arange(120)
    tree = sapwood.TreeRegressor(min_samples_split=2, min_samples_leaf=1, pruning=None).fit(X, y)
    shap = sapwood.shap_values(tree, X)
    np.testing.assert_allclose(shap.values.sum(axis=1) + shap.base_values, y, rtol=1e-10)


def test_threads_and_neighbouring_rows_change_nothing(table):
    X, y = table(0, 700)
    forest = sapwood.ForestRegressor(5, max_features=2).fit(X, y)
    values = sapwood.shap_values(forest, X).values
    assert np.array_equal(values[650:], sapwood.shap_values(forest.set_params(n_jobs=1), X[650:]).values)


def test_a_constant_model_gives_all_to_the_base(table):
    X, _ = table(0, 20)
    tree = sapwood.TreeRegressor().fit(X, np.full(20, 7.0))
    shap = sapwood.shap_values(tree, X)
    assert not shap.values.any() and (shap.base_values == 7).all()
    assert main_reasons(tree, X[:2]) == ["", ""]


@pytest.mark.parametrize("n_classes", [0, 4])
def test_conversion_for_the_shap_package(fitted, n_classes):
    pytest.importorskip("shap")
    model, X, _ = fitted("forest", n_classes)
    ours = sapwood.shap_values(model, X)
    theirs = ours.to_shap()
    assert np.array_equal(theirs[:, "a"].values, ours.values[:, 0])
    assert theirs[0].display_data[4] == X["many"][0]


def test_reasons_name_the_largest_values():
    X = {"size": [1, 1, 2, 2] * 5, "shelf": ["low", "top"] * 10}
    tree = sapwood.TreeRegressor(pruning=None).fit(X, [0, 2, 8, 10] * 5)
    assert main_reasons(tree, X)[1] == "size = 1 (-4); shelf = top (+1)"


@pytest.mark.parametrize("options", [{}, {"row": 2}, {"label": "B"}, {"row": 2, "label": "B", "top": 2}])
def test_plots_name_the_columns(fitted, options):
    from sapwood.views.style import detached_axes

    model, X, _ = fitted("forest", 4)
    ax = sapwood.shap_values(model, X).plot(detached_axes(), **options)
    ax.figure.draw_without_rendering()
    assert ax.get_yticklabels()[0].get_text().split(" = ")[0] in X
