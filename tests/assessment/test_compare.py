import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numba.core.compiler_lock import global_compiler_lock
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LinearRegression
from sklearn.metrics import make_scorer, mean_pinball_loss
from sklearn.model_selection import KFold, cross_val_score
from sklearn.svm import LinearSVC

import sapwood
from sapwood import ForestClassifier, ForestRegressor, InputError, TreeClassifier, TreeRegressor, compare
from sapwood.analysis.problem import infer_task
from sapwood.analysis.stopwatch import working_seconds


class OneColumn(RegressorMixin, BaseEstimator):
    """A line through one column."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.slope_ = X[:, self.column] @ y / len(y)
        return self

    def predict(self, X):
        return self.slope_ * X[:, self.column]


def spy_on_rows(seen):
    """Return a model that logs the first column of the rows that it is fitted on and asked about, and its cv."""

    class Spy(RegressorMixin, BaseEstimator):
        def __init__(self, cv=3):
            self.cv = cv

        def fit(self, X, y):
            self.rows_ = X[:, 0]
            return self

        def predict(self, X):
            seen.append((self.rows_, X[:, 0], self.cv))
            return np.zeros(len(X))

    return Spy()


def test_the_best_tree_model_is_refitted_and_remembers_the_comparison(boston, tmp_path):
    result = compare(*boston, ["linear", "tree", ForestRegressor(40)])
    assert result.table.index.tolist() == ["linear", "tree", "ForestRegressor"]
    assert result.best_name_ == "ForestRegressor"
    assert result.loss_ < result.table.loc["linear", "loss"] < result.constant_loss_
    assert np.array_equal(result.best_.predict(boston[0]), ForestRegressor(40).fit(*boston).predict(boston[0]))
    result.best_.save(tmp_path / "model")
    assert sapwood.load(tmp_path / "model").notes_["comparison"] == json.loads(json.dumps(result.summary()))
    assert "Selection scores" in repr(result)
    assert [tick.get_text() for tick in result.plot().get_yticklabels()] == result.table.index.tolist()


def test_a_baseline_is_shown_but_not_picked(rng):
    X = rng.normal(size=(200, 3))
    result = compare(X, X.sum(axis=1), ["linear", "tree"])
    assert isinstance(result.best_, TreeRegressor)
    assert "linear baseline scored better" in repr(result)


@pytest.mark.parametrize("metric", ["neg_mean_squared_error", "neg_mean_absolute_error", "r2"])
def test_losses_and_errors_follow_from_scikit_learns_fold_scores(boston, metric):
    X, y, folds = boston[0][:500], boston[1][:500], KFold(5)
    scores = cross_val_score(LinearRegression(), X, y, cv=folds, scoring=metric)
    row = compare(X, y, [LinearRegression()], cv=folds, metric=metric).table.iloc[0]
    assert row["loss"] == pytest.approx((metric == "r2") - scores.mean())
    assert row["se"] == pytest.approx(scores.std(ddof=1) * np.sqrt(1 / 5 + 1 / 4))


@pytest.mark.parametrize("metric", ["neg_log_loss", "accuracy", "roc_auc", "f1_macro", "neg_brier_score"])
def test_class_metrics_equal_scikit_learns(carseats, metric):
    X, y, folds = carseats[0], carseats[1] == "Yes", KFold(5)
    score = cross_val_score(TreeClassifier(), X, y, cv=folds, scoring=metric).mean()
    result = compare(*carseats, TreeClassifier(), cv=folds, metric=metric)
    assert result.metric.as_score(result.loss_) == pytest.approx(score)


def test_more_repeats_do_not_make_the_standard_error_vanish(boston):
    few, many = (compare(*boston, LinearRegression(), repeats=repeats, test_size=0.25).se_ for repeats in (10, 60))
    assert many > 0.6 * few


@pytest.mark.parametrize("options", [{}, {"repeats": 3}])
def test_on_noise_the_winner_of_many_is_no_better_than_a_constant(options):
    selected, quoted = [], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(60, 40)), rng.normal(size=60)
        result = compare(X, y, [OneColumn(j) for j in range(40)], n_jobs=1, **options)
        selected.append(result.table["loss"].min() / result.constant_loss_)
        quoted.append(result.loss_ / result.constant_loss_)
    assert np.mean(selected) < 0.95
    assert np.mean(quoted) > 0.99


@pytest.mark.parametrize("n", [200, 6000])
def test_groups_stay_together_at_every_level(rng, n):
    seen, groups = [], rng.integers(0, 30, n)
    spy = spy_on_rows(seen)
    assert compare(groups[:, None] * 1.0, rng.normal(size=n), [spy, spy], groups=groups).loss_ > 0
    for trained, asked, cv in seen:
        assert not np.isin(asked, trained).any()
        assert not any(np.isin(trained[held], trained[train]).any() for train, held in cv)


@pytest.mark.parametrize("n", [200, 30_000])
def test_with_time_the_held_out_rows_are_always_later(rng, n):
    seen, time = [], rng.integers(0, 50, n)
    spy = spy_on_rows(seen)
    assert compare(time[:, None] * 1.0, rng.normal(size=n), [spy, spy], time=time).loss_ > 0
    for trained, asked, [(train, held)] in seen:
        assert trained[train].max() < trained[held].min() <= trained.max() < asked.min()
    *choosing, (_, final, _) = seen
    assert max(asked.max() for _, asked, _ in choosing) < final.min()


def test_two_times_are_enough_to_choose_and_to_measure(boston):
    result = compare(*boston, ["tree", ForestRegressor(20)], time=np.arange(506) % 2)
    assert result.best_name_ == "ForestRegressor"
    assert "the latest 253 rows" in result.notes[0]


def test_the_training_rows_cannot_be_the_test_rows(carseats):
    with pytest.raises(InputError, match="are the training rows"):
        compare(*carseats, "tree", test=(carseats[0].copy(), carseats[1]))


@pytest.mark.parametrize("rows", [slice(200, 400), slice(50, 100), slice(299, None, -1)])
def test_nor_can_test_rows_overlap_them(carseats, rows):
    X, y = carseats
    with pytest.raises(InputError, match="are also training rows"):
        compare(X[:300], y[:300], "tree", test=(X[rows], y[rows]))


def test_fresh_test_rows_may_repeat_training_rows_by_chance(rng):
    X = rng.integers(0, 3, (900, 3))
    y = X.sum(axis=1) > 3
    assert compare(X[:600], y[:600], "tree", test=(X[600:], y[600:])).loss_ < 0.01


def test_a_quantile_model_is_judged_by_its_own_loss_beside_that_quantile(boston):
    model, folds = sapwood.BoostRegressor(50, loss="quantile", quantile=0.95), KFold(2, shuffle=True, random_state=0)
    scores = cross_val_score(model, *boston, cv=folds, scoring=make_scorer(mean_pinball_loss, alpha=0.95))
    result = compare(*boston, model, cv=folds)
    assert result.loss_ == pytest.approx(scores.mean())
    assert result.loss_ < result.constant_loss_ < 1.5


def test_pure_leaves_do_not_make_a_useful_tree_look_worse_than_a_constant(carseats):
    result = compare(*carseats, ["logistic", "tree"])
    assert result.metric.words == "Brier score"
    assert result.loss_ < result.constant_loss_


def test_the_clock_of_fits_stands_still_while_numba_compiles():
    with global_compiler_lock:
        stopped = working_seconds()
        assert working_seconds() == stopped
    assert working_seconds() >= stopped


@pytest.mark.parametrize("n", [300, 6000])
def test_the_linear_baseline_is_quoted_on_the_winners_own_rows(rng, n):
    x = np.arange(n) / n
    y = x + rng.normal(size=n) * np.where(x < 0.8, 0.01, 1)
    summary = compare(x[:, None], y, ["linear", "tree"], time=x).summary()
    assert summary["models"][0]["rmse"] < 0.02
    assert summary["linear"]["rmse"] == pytest.approx(summary["winner"]["rmse"], rel=0.1)


def test_a_metric_that_only_one_fold_defines_has_no_standard_error(rng):
    X, y = rng.normal(size=(60, 2)), ["rare", *"ab" * 29, "a"]
    assert np.isnan(compare(X, y, "tree", metric="roc_auc_ovr").se_)


def test_all_the_default_models_are_compared(carseats):
    result = compare(*carseats, cv=3)
    assert result.table.index.tolist() == ["logistic", "tree", "bagging", "forest", "boosting"]
    assert result.loss_ < 0.7 * result.constant_loss_


def test_our_models_validate_on_the_latest_rows_too(boston):
    days = pd.date_range("2020-01-01", periods=506)[::-1]
    best = compare(*boston, "tree", time=days).best_
    assert np.flatnonzero(best.cv == 0).tolist() == list(range(101))


def test_test_rows_measure_but_never_choose(boston):
    X, y = boston
    models = ["tree", ForestRegressor(20)]
    plain, spoilt = (compare(X[::2], y[::2], models, test=(X[1::2], target)) for target in (y[1::2], -y[1::2]))
    assert plain.table["loss"].equals(spoilt.table["loss"])
    assert plain.loss_ == pytest.approx(np.mean((plain.best_.predict(X[1::2]) - y[1::2]) ** 2))


def test_a_large_table_is_compared_on_a_sample_and_measured_on_other_rows(rng):
    seen, n = [], 40_000
    spy = spy_on_rows(seen)
    result = compare(np.arange(n)[:, None] * 1.0, rng.normal(size=n), [spy, spy])
    assert "sample of 20,000 of the 40,000 rows" in repr(result)
    *choosing, (trained, final, _) = seen
    assert not np.isin(final, np.concatenate([trained, *(np.r_[a, b] for a, b, _ in choosing)])).any()


def test_a_forest_that_wins_at_fewer_trees_is_refitted_whole(rng):
    X = rng.normal(size=(400, 80))
    result = compare(X, X[:, :5].sum(axis=1), {"tree": "tree", "forest": ForestRegressor(120, max_features=9)})
    assert "compared at 100 trees" in repr(result)
    assert result.best_.ensemble_.trees.n_trees == 120


def test_rows_of_weight_zero_change_nothing(boston):
    X, y = boston
    weight = np.arange(506) % 3
    models, kept = ["linear", "tree"], weight > 0
    given = compare(X, y, models, sample_weight=weight * 1e6).table
    without = compare(X[kept], y[kept], models, sample_weight=weight[kept]).table
    assert np.allclose(given[["loss", "se"]], without[["loss", "se"]])


def test_threads_change_nothing(carseats):
    one, two = (compare(*carseats, ["tree", ForestClassifier(20)], n_jobs=n_jobs) for n_jobs in (1, 2))
    assert one.table["loss"].equals(two.table["loss"])
    assert one.loss_ == two.loss_


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_the_linear_baseline_takes_an_untidy_table(rng, convert):
    n = 300
    X = pd.DataFrame({"x": rng.normal(size=n), "level": rng.choice(["a", "b", None], n), "none": np.nan})
    X = X.assign(name=[f"row {i}" for i in range(n)], day=pd.date_range("2020-01-01", periods=n))
    y = X["x"] + 3 * (X["level"] == "a") + np.arange(n) / 100
    X.loc[:2, "x"] = np.nan, np.inf, -np.inf
    assert compare(convert(X), y, "linear").loss_ < 0.2
    labels = np.where(np.arange(n) == 7, "rare", np.where(y > 2.5, "high", "low"))
    assert compare(convert(X), labels, ["logistic", "tree"]).table["error_rate"].max() < 0.3


def test_a_sparse_table_is_compared(rng):
    X = sparse.random_array((300, 20), density=0.3, rng=rng, format="csr")
    result = compare(X, X @ np.arange(20), ["linear", "tree"])
    assert result.table.loc["linear", "loss"] < 0.01 * result.constant_loss_


@pytest.mark.parametrize("n", [1, 2, 3, 6])
@pytest.mark.parametrize("y", [np.arange(6) + 0.5, np.array(list("ababab")), np.array(list("aaaaaa"))])
def test_a_tiny_table_still_gives_a_model(n, y):
    X = np.arange(n)[:, None]
    result = compare(X, y[:n], ["linear", "tree", "bagging"])
    assert result.best_.predict(X).shape == (n,)
    assert (result.summary()["winner"]["loss"] is None) == (n == 1)


def test_a_classifier_without_probabilities_is_scored_by_its_errors(rng):
    X = rng.normal(size=(100, 2))
    assert compare(X, X[:, 0] > 0, [LinearSVC(), "tree"]).metric.words == "error rate"


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (["a", "b"], "classification"),
        ([True, False], "classification"),
        ([3, 7, 42] * 10, "classification"),
        ([0.0, 1.0, 1.0], "classification"),
        ([1, 2, 3, 4], "regression"),
        ([0.5, 1.5] * 20, "regression"),
        (list(range(30)) * 20, "regression"),
    ],
)
def test_the_task_is_told_from_the_target(y, task):
    assert infer_task(y) == task


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"models": ["forrest"]}, "no model 'forrest'"),
        ({"models": []}, "empty"),
        ({"models": [TreeRegressor]}, "not a regressor"),
        ({"models": [TreeRegressor(), TreeClassifier()]}, "all be for regression"),
        ({"metric": "roc_auc"}, "does not suit regression"),
        ({"metric": "best"}, "scorer"),
        ({"cv": 3, "test_size": 0.2}, "test_size has no effect"),
        ({"test_size": 1.5}, "test_size must be"),
        ({"time": ["1/2/2020"] * 506}, "time holds text"),
        ({"time": range(506), "groups": range(506)}, "one of the two"),
    ],
)
def test_a_mistake_is_named(boston, options, cause):
    with pytest.raises(InputError, match=cause):
        compare(*boston, **{"models": "tree"} | options)


@pytest.mark.parametrize(("n_columns", "folds"), [(2000, 5), (2001, 3)])
def test_a_wide_table_gets_fewer_folds(n_columns, folds):
    X = np.random.default_rng(0).normal(size=(100, n_columns))
    assert compare(X, X[:, 0], "constant").title.endswith(f"on {folds} folds")
