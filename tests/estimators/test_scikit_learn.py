"""The estimators inside scikit-learn."""

import pickle

import numpy as np
import pytest
import sklearn
from families import FAMILIES, TASKS, close, mixed_table, new_model, same
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingRegressor
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sapwood import BoostClassifier, BoostRegressor, ForestClassifier, ForestRegressor, TreeClassifier, TreeRegressor

every_family = pytest.mark.parametrize("family", FAMILIES)
ESTIMATORS = [
    *(TreeRegressor(), TreeClassifier(), ForestRegressor(10), ForestClassifier(10)),
    *(BoostRegressor(), BoostClassifier()),
]
# test_invariants.py compares weights with repeated rows for the models that draw no folds or bags.
EXCUSED = {f"check_sample_weight_equivalence_on_{kind}_data": "it resamples" for kind in ("dense", "sparse")}


@parametrize_with_checks(
    ESTIMATORS, expected_failed_checks=lambda model: {} if type(model) is TreeClassifier else EXCUSED
)
def test_estimator_checks(estimator, check):
    check(estimator)


@every_family
@pytest.mark.parametrize("task", TASKS)
def test_a_pickle_predicts_and_a_clone_refits_the_same(family, task):
    X, y = mixed_table(150, task)
    model = new_model(family, task).fit(X, y)
    same(pickle.loads(pickle.dumps(model)).predict_raw(X), model.predict_raw(X))
    same(clone(model).fit(X, y).predict_raw(X), model.predict_raw(X))


@every_family
def test_a_pipeline_passes_text_columns_through(family):
    X, y = mixed_table()
    scale = make_column_transformer((StandardScaler(), ["size"]), remainder="passthrough")
    for output in ("default", "pandas"):
        pipeline = make_pipeline(clone(scale).set_output(transform=output), new_model(family))
        assert cross_val_score(pipeline, X, y, cv=2).min() > 0.4


@every_family
def test_a_grid_search_finds_that_a_product_needs_depth(family):
    X = np.random.default_rng(0).random((300, 2))
    search = GridSearchCV(new_model(family), {"max_depth": np.array([1, 6])}, cv=2).fit(X, X[:, 0] * X[:, 1])
    assert search.best_params_ == {"max_depth": 6}


@every_family
@pytest.mark.parametrize("task", ["two", "three"])
def test_probabilities_can_be_calibrated(family, task):
    X, y = mixed_table(300, task)
    calibrated = CalibratedClassifierCV(new_model(family, task), cv=2).fit(X, y)
    close(calibrated.predict_proba(X).sum(axis=1), 1)
    assert calibrated.score(*mixed_table(300, task, seed=1)) > 0.55


def test_the_families_can_be_stacked():
    stack = StackingRegressor([(family, new_model(family)) for family in FAMILIES], cv=2).fit(*mixed_table())
    assert stack.score(*mixed_table(seed=1)) > 0.75


@every_family
def test_weights_and_groups_are_routed_to_fit(family):
    X, y = mixed_table(120)
    weight, groups = np.arange(120) % 3 + 1.0, np.arange(120) // 4
    with sklearn.config_context(enable_metadata_routing=True):
        model = new_model(family).set_fit_request(sample_weight=True, groups=True)
        model.set_score_request(sample_weight=False)
        given = {"sample_weight": weight, "groups": groups}
        found = cross_validate(model, X, y, cv=GroupKFold(2), params=given, return_estimator=True, return_indices=True)
    rows = found["indices"]["train"][0]
    direct = new_model(family).fit(X.iloc[rows], y[rows], weight[rows], groups[rows])
    same(found["estimator"][0].predict(X), direct.predict(X))
