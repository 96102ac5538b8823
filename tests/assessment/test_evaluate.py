import numpy as np
import pytest
from reference import load_case
from sklearn import metrics
from sklearn.linear_model import LinearRegression

import sapwood
from sapwood import (
    BoostClassifier,
    BoostRegressor,
    ForestClassifier,
    ForestRegressor,
    InputError,
    TreeClassifier,
    TreeRegressor,
    evaluate,
)
from sapwood.analysis import curves
from sapwood.model import stages


def halves(table):
    X, y = table
    return (X[::2], y[::2]), (X[1::2], y[1::2])


def test_regression_measures_equal_scikit_learns(boston, rng):
    train, (X, y) = halves(boston)
    model, weight = TreeRegressor().fit(*train), rng.integers(0, 4, len(y))
    result = evaluate(model, X, y, sample_weight=weight, metric="neg_median_absolute_error")
    oracles = {"rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error, "r2": metrics.r2_score}
    for name, oracle in oracles.items():
        assert result.table.loc[name, "value"] == pytest.approx(oracle(y, model.predict(X), sample_weight=weight))
    assert result.table.loc["neg_median_absolute_error", "value"] < 0
    assert result.source == "test"


def test_class_measures_equal_scikit_learns(carseats):
    train, (X, y) = halves(carseats)
    model = ForestClassifier(30).fit(*train)
    result, proba = evaluate(model, X, y), model.predict_proba(X)
    expected = [model.score(X, y), metrics.log_loss(y, proba), metrics.roc_auc_score(y, proba[:, 1])]
    assert result.table.loc[["accuracy", "log_loss", "auc"], "value"].tolist() == pytest.approx(expected)
    assert np.array_equal(result.confusion, metrics.confusion_matrix(y, model.predict(X)).T)


def test_rows_of_one_class_or_of_an_unknown_one(carseats):
    train, (X, y) = halves(carseats)
    model = TreeClassifier().fit(*train)
    result = evaluate(model, X[y == "Yes"], y[y == "Yes"])
    assert np.isnan(result.table.loc["auc", "value"])
    assert result.confusion["No"].sum() == 0
    with pytest.raises(InputError, match="'Maybe'"):
        evaluate(model, X, y.replace("No", "Maybe"))


@pytest.mark.parametrize("name", ["tree_boston", "tree_carseats"])
def test_every_subtrees_test_loss_equals_rs(shared, name):
    case, X, y = load_case(shared, name)
    train, test = case["train_rows"], case["test_rows"]
    model = TreeRegressor() if name == "tree_boston" else TreeClassifier(criterion="entropy", prune_by="entropy")
    model.set_params(min_gain=0.01).fit(X.iloc[train], y.iloc[train])
    curve = evaluate(model, X.iloc[test], y.iloc[test]).curve
    assert (curve["test_loss"] * len(test)).tolist() == pytest.approx(case["prune"]["deviance"]["test_dev"])


def test_a_forests_curve_is_that_of_its_first_trees(boston, monkeypatch):
    monkeypatch.setattr(stages, "_CELLS", 2000)
    train, (X, y) = halves(boston)
    curve = evaluate(ForestRegressor(20, max_features=4).fit(*train), X, y).curve.set_index("n_estimators")
    for count in (1, 8, 20):
        small = ForestRegressor(count, max_features=4).fit(*train)
        assert curve.loc[count, "test_loss"] == pytest.approx(np.mean((small.predict(X) - y) ** 2))
        assert curve.loc[count, "oob_loss"] == pytest.approx(small.oob_error_)


def test_a_boosted_curve_follows_the_staged_predictions(carseats, monkeypatch):
    (X_train, _), (X, _) = halves(carseats)
    X_train, X, y_train, y = (
        X_train.drop(columns="ShelveLoc"),
        X.drop(columns="ShelveLoc"),
        X_train.ShelveLoc,
        X.ShelveLoc,
    )
    model = BoostClassifier(30, max_leaf_nodes=3).fit(X_train, y_train)
    expected = np.array([metrics.log_loss(y, proba) for proba in model.staged_predict_proba(X)])
    assert np.allclose(evaluate(model, X, y).curve["test_loss"], expected)
    monkeypatch.setattr(curves, "_MOST_PREDICTIONS", 1)
    monkeypatch.setattr(curves, "_FEWEST_POINTS", 5)
    thinned = evaluate(model, X, y).curve
    assert np.allclose(thinned["test_loss"], expected[[0, 1, 4, 12, 29]])


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1), slice(150)], ids=["same", "reversed", "part"])
@pytest.mark.parametrize(
    "model", [TreeRegressor(), TreeRegressor(pruning=None), ForestRegressor(50), BoostRegressor(), BoostRegressor(99)]
)
def test_training_error_never_passes_for_test_error(rng, tmp_path, model, order):
    X, y = rng.normal(size=(200, 5)), rng.normal(size=200)
    model.fit(X, y).save(tmp_path / "model")
    result = evaluate(sapwood.load(tmp_path / "model"), X[order], y[order])
    assert result.table["value"].get("rmse", np.inf) > 0.93 * y.std()
    assert result.source != "test"
    assert "test_loss" not in result.curve
    assert "train" in result.notes[0]


def test_training_rows_get_the_out_of_bag_error_or_the_comparisons(boston):
    forest = ForestRegressor(4).fit(*boston)
    assert evaluate(forest, *boston).table.loc["mse", "value"] == pytest.approx(forest.oob_error_)
    comparison = sapwood.compare(*boston, "tree")
    assert evaluate(comparison.best_, *boston).table.loc["rmse", "value"] == pytest.approx(comparison.loss_**0.5)


def test_another_librarys_model_is_not_said_to_be_tested(boston):
    result = evaluate(LinearRegression().fit(*boston), *boston)
    assert (result.source, result.curve) == ("given", None)


def test_labels_stay_text_on_screen_in_a_page_and_in_a_plot(rng):
    X = rng.normal(size=(200, 1))
    y = np.array(["$x^$", "<b>", "\x1b[31m"])[np.digitize(X[:, 0], [-0.5, 0.5])]
    result = evaluate(TreeClassifier().fit(X[:100], y[:100]), X[100:], y[100:])
    assert "\x1b" not in repr(result)
    assert "&lt;b&gt;" in result._repr_html_()
    for kind in ("predictions", "curve"):
        result.plot(kind=kind).figure.canvas.draw()


def test_the_aucs_standard_error_is_its_spread_over_fresh_rows(rng):
    def draw():
        x = rng.uniform(0, 8, (300, 1))
        return x, rng.random(300) < 0.05 + x[:, 0] / 16

    model = sapwood.TreeClassifier(pruning=None).fit(*draw())
    found = np.array([sapwood.evaluate(model, *draw()).table.loc["auc", ["value", "se"]] for _ in range(150)], float)
    assert found[:, 1].mean() == pytest.approx(found[:, 0].std(), rel=0.15)
