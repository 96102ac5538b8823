import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

from sapwood import BoostRegressor, ForestClassifier, ForestRegressor, InputError, TreeRegressor, stability, tune
from sapwood.data import training

MSE = "neg_mean_squared_error"


@pytest.fixture
def even(boston):
    """Boston with rows that part into equal folds, so that a mean of folds is the mean of rows."""
    return boston[0][:500], boston[1][:500]


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (BoostRegressor(subsample=0.5), {"max_leaf_nodes": [2, 4], "n_estimators": [3, 10, 40]}),
        (ForestRegressor(), {"max_features": [2, 0.5, None], "n_estimators": [2, 5]}),
        (Ridge(), {"alpha": [0.1, 100]}),
    ],
)
def test_a_grid_equals_scikit_learns_search(even, model, grid):
    search = GridSearchCV(model, grid, cv=KFold(4), scoring=MSE).fit(*even)
    result = tune(model, *even, grid, cv=KFold(4))
    assert np.allclose(result.table["loss"], -search.cv_results_["mean_test_score"])
    assert result.best_params_ == search.best_params_
    assert np.allclose(result.best_.predict(even[0]), search.predict(even[0]))
    assert result.plot().get_xlabel() in grid


def test_the_winners_error_is_that_of_nested_cross_validation(even):
    model, grid = TreeRegressor(pruning=None), {"max_depth": [2, 3, 4, 6], "min_samples_leaf": [1, 10]}
    nested = cross_val_score(GridSearchCV(model, grid, cv=KFold(4), scoring=MSE), *even, cv=KFold(5), scoring=MSE)
    assert tune(model, *even, grid, cv=KFold(5)).loss_ == pytest.approx(-nested.mean())


def test_a_forest_is_scored_out_of_bag_from_one_binning(carseats, monkeypatch):
    binned, make_codes = [], training.make_codes
    monkeypatch.setattr(training, "make_codes", lambda *args: binned.append(1) or make_codes(*args))
    grid = {"max_features": [2, 5], "n_estimators": [3, 20]}
    result = tune(ForestClassifier(), *carseats, grid, metric="accuracy", n_jobs=1)
    assert len(binned) == 1
    for columns, trees, loss in result.table[[*grid, "loss"]].itertuples(index=False):
        assert loss == pytest.approx(ForestClassifier(trees, max_features=columns).fit(*carseats).oob_error_)
    assert "out-of-bag" in result.title
    assert 0.1 < result.loss_ < result.constant_loss_


def test_the_one_standard_error_rule_picks_the_simplest_cell_near_the_best(boston):
    model = TreeRegressor(pruning=None)
    for name, values in (("max_depth", [None, 8, 5, 4, 3, 2, 1]), ("min_samples_leaf", [1, 3, 10, 30, 100])):
        result = tune(model, *boston, {name: values}, rule="1se")
        table = result.table
        best = table.loc[table["loss"].idxmin()]
        assert result.best_index_ == table.index[table["loss"] <= best["loss"] + best["se"]][-1]


def test_a_parameter_named_loss_keeps_its_own_column(boston):
    table = tune(BoostRegressor(5), *boston, {"loss": ["squared_error", "huber"]}).table
    assert table["param_loss"].tolist() == ["squared_error", "huber"]


@pytest.mark.parametrize(
    ("grid", "cause"),
    [
        ({"max_dept": [1]}, "no parameter 'max_dept'"),
        ({"max_depth": [2, -1]}, "max_depth must be"),
        ({"max_depth": []}, "no values"),
        ({}, "dict of lists"),
        ({"max_depth": range(1, 10**4), "min_samples_leaf": range(1, 10**4)}, "too large"),
    ],
)
def test_a_mistake_in_a_grid_is_named(boston, grid, cause):
    with pytest.raises(InputError, match=cause):
        tune(TreeRegressor(), *boston, grid)


def test_stability_describes_each_splits_own_fit(boston):
    X, y = boston
    result = stability(TreeRegressor(), X, y, repeats=8)
    for (train, test), row in zip(result.splits, result.table.itertuples(), strict=True):
        tree = TreeRegressor().fit(X.iloc[train], y.iloc[train])
        assert row.loss == pytest.approx(np.mean((tree.predict(X.iloc[test]) - y.iloc[test]) ** 2))
        assert row.n_leaves == tree.n_leaves_
        assert row.first_column == X.columns[tree.ensemble_.trees.feature[0]]
    loss = result.table["loss"]
    assert result.typical_index_ == (loss - loss.mean() - loss.std() / np.sqrt(8)).abs().idxmin()
    assert result.plot().get_xlabel() == "n_leaves chosen"


@pytest.mark.parametrize("model", [ForestRegressor(5, random_state=None), BoostRegressor(5), Ridge()])
def test_the_typical_model_is_the_one_that_was_tested(boston, model):
    X, y = boston
    result = stability(model, X, y, repeats=4)
    test = result.splits[result.typical_index_].held
    loss = np.mean((result.typical_.predict(X.iloc[test]) - y.iloc[test]) ** 2)
    assert loss == pytest.approx(result.table.loc[result.typical_index_, "loss"])
    assert "4 random splits" in repr(result)
    assert result.plot(kind="loss").get_ylabel() == "splits"
