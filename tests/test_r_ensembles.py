"""Forests and boosting against R's ``randomForest`` and ``gbm``."""

import numpy as np
import pytest
from reference import load_case

import sapwood


def gbm(control, **options):
    kind = sapwood.BoostRegressor if control["distribution"] == "gaussian" else sapwood.BoostClassifier
    model = kind(control["n.trees"], learning_rate=control["shrinkage"], subsample=control["bag.fraction"])
    model.set_params(max_leaf_nodes=control["interaction.depth"] + 1, min_samples_leaf=control["n.minobsinnode"])
    return model.set_params(**options)


def split(case, X, y):
    train, test = case["train_rows"], case["test_rows"]
    return X.iloc[train], y.iloc[train], X.iloc[test], y.iloc[test]


def assert_in_band(runs, band):
    assert abs(np.mean(runs) - band["mean"]) <= 4 * band["sd"] * np.sqrt(1 / len(runs) + 1 / 20)


@pytest.mark.parametrize("name", ["gbm_boston", "gbm_boston_stumps"])
def test_gaussian_boosting_equals_gbm(shared, name):
    case, X, y = load_case(shared, name)
    X_train, y_train, X_test, y_test = split(case, X, y)
    model = gbm(case["control"]).fit(X_train, y_train)
    assert model.history_.train_loss.tolist() == pytest.approx(case["train_loss"], rel=1e-9)
    assert model.predict(X_train).tolist() == pytest.approx(case["train_link"], rel=1e-9)
    assert (100 * model.feature_importances_).tolist() == pytest.approx(list(case["relative_influence"].values()))
    assert np.mean((model.predict(X_test) - y_test) ** 2) == pytest.approx(case["test"]["mse"], rel=0.03)


def test_bernoulli_boosting_is_close_to_gbm(shared):
    case, X, y = load_case(shared, "gbm_carseats")
    X_train, y_train, X_test, y_test = split(case, X, y)
    model = gbm(case["control"]).fit(X_train, y_train)
    assert 2 * model.history_.train_loss[0] == pytest.approx(case["train_loss"][0], rel=1e-6)
    assert model.score(X_test, y_test) == pytest.approx(case["test"]["accuracy"], abs=0.03)


def test_stochastic_boosting_is_within_three_percent(shared):
    case, X, y = load_case(shared, "band_gbm_boston")
    X_train, y_train, X_test, y_test = split(case, X, y)
    model = gbm(case["control"]).fit(X_train, y_train)
    assert np.mean((model.predict(X_test) - y_test) ** 2) == pytest.approx(case["test_mse"]["mean"], rel=0.03)


def test_forest_errors_fall_in_the_bands(shared):
    case, X, y = load_case(shared, "band_forest_boston")
    X_train, y_train, X_test, y_test = split(case, X, y)

    def forests(name):
        like_r = {"max_bins": None, "min_samples_split": 6, "min_samples_leaf": 1}
        return [sapwood.ForestRegressor(max_features=int(name[4:]), random_state=seed, **like_r) for seed in range(5)]

    for name, band in case["test_mse"].items():
        # Bagging's error here hangs on tied splits, which R settles by rounding error: hold it to one run's band.
        runs = forests(name)[: 1 if name == "mtry13" else None]
        assert_in_band([np.mean((f.fit(X_train, y_train).predict(X_test) - y_test) ** 2) for f in runs], band)
    for name, band in case["oob_mse"].items():
        assert_in_band([forest.fit(X, y).oob_error_ for forest in forests(name)], band)
