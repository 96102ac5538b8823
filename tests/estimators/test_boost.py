"""Steering a boosted model: held-out rows, stopping, carrying on and constraints."""

import numpy as np
import pandas as pd
import pytest
from families import TASKS, close, mixed_table, new_model, same
from sklearn.metrics import mean_absolute_error, roc_auc_score

from sapwood import BoostClassifier, BoostRegressor, InputError, load

both_modes = pytest.mark.parametrize("family", ["plain", "auto"])
every_task = pytest.mark.parametrize("task", TASKS)


@every_task
@pytest.mark.parametrize("n_shops", [5, 300])
def test_an_eval_set_does_not_change_a_plain_model(task, n_shops):
    (X, y), held = mixed_table(600, task, n_shops=n_shops), mixed_table(900, task, seed=1, n_shops=n_shops)
    expected = new_model("plain", task).fit(X, y).predict_raw(X)
    close(new_model("plain", task).fit(X, y, eval_set=held).predict_raw(X), expected, 1e-6)
    close(new_model("plain", task).fit(X, y, eval_set=[held]).predict_raw(X), expected, 1e-6)


def test_the_automatic_model_stops_by_its_eval_set():
    (X, y), (X_held, y_held) = mixed_table(), mixed_table(seed=1)
    model, misled = (BoostRegressor().fit(X, y, eval_set=(X_held, target)) for target in (y_held, -y_held))
    assert model.score(*mixed_table(seed=2)) > 0.8
    assert misled.n_estimators_ < model.n_estimators_


@every_task
def test_early_stopping_keeps_the_best_round(task):
    (X, y), held = mixed_table(150, task), mixed_table(150, task, seed=1)
    whole = new_model("plain", task, n_estimators=150).fit(X, y, eval_set=held)
    losses = whole.history_.validation_loss.to_numpy()
    best = next(i for i in range(140) if losses[i] == losses[: i + 11].min()) + 1
    stopped = new_model("plain", task, n_estimators=150, early_stopping_rounds=10).fit(X, y, eval_set=held)
    assert stopped.n_estimators_ == best
    same(stopped.predict_raw(X), whole.truncate(best).predict_raw(X))


def test_a_metric_is_a_scorers_name_or_a_function():
    (X, y), held = mixed_table(), mixed_table(seed=1)
    for metric in ("neg_mean_absolute_error", mean_absolute_error):
        model = new_model("plain", metric=metric).fit(X, y, eval_set=held)
        expected = [mean_absolute_error(held[1], stage) for stage in model.staged_predict(held[0])]
        close(model.history_.validation_metric, expected)
    (X, y), held = mixed_table(task="two"), mixed_table(task="two", seed=1)
    model = new_model("plain", "two", metric="roc_auc", early_stopping_rounds=3).fit(X, y, eval_set=held)
    close(-model.history_.validation_metric.min(), roc_auc_score(held[1], model.decision_function(held[0])))


@pytest.mark.parametrize(("task", "metric"), [("number", "r2"), ("two", "f1"), ("three", "roc_auc_ovr")])
def test_the_automatic_model_takes_a_metric(task, metric):
    model = new_model("auto", task, metric=metric).fit(*mixed_table(task=task), np.arange(300) % 2 + 1)
    assert model.score(*mixed_table(task=task, seed=1)) > 0.6


@pytest.mark.parametrize(("task", "metric"), [("number", "roc_auc"), ("three", "f1"), ("two", "auc")])
def test_a_metric_that_does_not_suit_is_refused(task, metric):
    with pytest.raises(InputError, match=metric):
        new_model("auto", task, metric=metric).fit(*mixed_table(task=task))


@both_modes
@every_task
def test_a_callback_hears_each_round_and_changes_nothing(family, task):
    (X, y), heard = mixed_table(150, task), []
    model = new_model(family, task, subsample=0.8, callback=lambda *news: heard.append(news)).fit(X, y)
    same(model.predict_raw(X), new_model(family, task, subsample=0.8).fit(X, y).predict_raw(X))
    assert [news[0] for news in heard] == list(range(1, len(heard) + 1))
    if family == "plain":
        close([news[1] for news in heard], model.history_.train_loss)


@both_modes
def test_a_callback_can_end_the_fit(family):
    assert new_model(family, callback=lambda done, *_: done == 4).fit(*mixed_table()).n_estimators_ == 4


@every_task
@pytest.mark.parametrize("n_shops", [5, 300])
def test_a_warm_start_carries_on_where_the_fit_ended(task, n_shops, tmp_path):
    X, y = mixed_table(700, task, n_shops=n_shops)
    model = new_model("plain", task, n_estimators=6, subsample=0.8, warm_start=True).fit(X, y)
    first = model.predict_raw(X)
    model.save(tmp_path / "model")
    model = load(tmp_path / "model").set_params(n_estimators=15).fit(X, y)
    assert model.n_estimators_ == 15
    same(model.truncate(6).predict_raw(X), first)
    if n_shops == 5:  # with many levels, training rows go by means that leave out their own target
        close(
            model.predict_raw(X),
            new_model("plain", task, n_estimators=15, subsample=0.8).fit(X, y).predict_raw(X),
            1e-6,
        )
    with pytest.raises(InputError, match="15 rounds"):
        model.set_params(n_estimators=10).fit(X, y)


def test_a_warm_start_takes_new_rows_that_lack_a_class():
    X, y = mixed_table(task="three")
    model = BoostClassifier(5, warm_start=True).fit(X, y)
    before = model.predict_proba(X)[:, 1].mean()
    model.set_params(n_estimators=10).fit(X[y != "mid"], y[y != "mid"])
    assert model.classes_.tolist() == ["low", "mid", "top"]
    assert model.predict_proba(X)[:, 1].mean() < before


@both_modes
@every_task
def test_a_truncated_model_is_a_stage(family, task):
    X, y = mixed_table(150, task)
    model = new_model(family, task).fit(X, y)
    method = "predict" if task == "number" else "predict_proba"
    whole, stages = getattr(model, method)(X), list(getattr(model, f"staged_{method}")(X))
    assert len(stages) == model.n_estimators_ == len(model.history_)
    close(getattr(model.truncate(3), method)(X), stages[2])
    close(stages[-1], whole)
    same(getattr(model, method)(X), whole)


@both_modes
def test_columns_share_a_branch_only_within_a_group(family):
    X, y = mixed_table(n_shops=60)
    groups = [{"size", "colour"}, {"size", "shop"}]
    nodes = new_model(family, interaction_cst=groups).fit(X, y * X["count"] * X["size"]).nodes()
    groups.append({"gappy", "count", "open"})
    above, widest = {}, 0
    for node in nodes.query("left >= 0").itertuples():
        branch = above.get((node.tree, node.node), set()) | {node.column}
        above[node.tree, node.left] = above[node.tree, node.right] = branch
        assert any(branch <= group for group in groups)
        widest = max(widest, len(branch))
    assert widest > 1


def test_monotone_directions_may_be_a_dict_a_series_or_a_list():
    X, y = mixed_table()
    by_name = dict.fromkeys(X.columns[::-1], 0) | {"size": -1}
    ways = {"size": -1}, pd.Series(by_name), [-1, 0, 0, 0, 0, 0]
    first, *others = (new_model("plain", monotonic_cst=way).fit(X, y).predict(X) for way in ways)
    same(others, [first] * 2)


def test_a_tree_may_have_over_256_leaves():
    x = np.random.default_rng(0).permutation(600)
    X = np.column_stack([x // 25, x % 25])
    model = BoostRegressor(1, learning_rate=1, max_leaf_nodes=1000, min_samples_leaf=1).fit(X, x)
    close(model.predict(X), x, 1e-6)
    close(model.history_.train_loss, 0, 1e-6)


@both_modes
@pytest.mark.parametrize("n_shops", [54, 254, 255, 256, 400])
def test_a_category_may_have_many_levels(family, n_shops):
    shop = np.arange(12 * n_shops) % n_shops
    effect = np.random.default_rng(0).normal(size=n_shops)[shop]
    assert new_model(family, categorical_features=[0]).fit(shop[:, None], effect).score(shop[:, None], effect) > 0.9


@both_modes
def test_the_automatic_model_obeys_the_settings_that_are_given(family):
    nodes = new_model(family, max_leaf_nodes=3, min_samples_leaf=25).fit(*mixed_table()).nodes().query("left < 0")
    assert nodes.groupby("tree").size().max() == 3
    assert nodes.n.min() >= 25


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"quantile": 0.9}, "quantile"),
        ({"loss": "poisson", "tweedie_power": 1.2}, "tweedie_power"),
        ({"huber_delta": 1}, "huber_delta"),
        ({"n_estimators": 5, "cv": 3}, "cv"),
        ({"n_estimators": 5, "metric": "r2"}, "metric"),
        ({"n_estimators": 5, "early_stopping_rounds": 3}, "early_stopping_rounds"),
        ({"warm_start": True}, "warm_start"),
        ({"monotonic_cst": {"colour": 1}}, "'colour' have no order"),
        ({"monotonic_cst": {"sise": 1}}, "'sise'"),
        ({"monotonic_cst": {"size": 2}}, "1, -1 or 0"),
        ({"interaction_cst": [["sise"]]}, "'sise'"),
        ({"max_features": 7}, "only 6 columns"),
        ({"n_estimators": 2000, "learning_rate": 50}, "learning_rate"),
    ],
)
def test_a_parameter_that_cannot_work_is_refused(parameters, words):
    with pytest.raises(InputError, match=words):
        BoostRegressor(**parameters).fit(*mixed_table(100))


def test_three_classes_take_no_offset():
    X, y = mixed_table(100, "three")
    with pytest.raises(InputError, match="offset"):
        BoostClassifier(3).fit(X, y, offset=1)
    with pytest.raises(InputError, match="offset"):
        BoostClassifier(3).fit(X, y).predict_proba(X, offset=1)
