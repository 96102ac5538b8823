"""Targets, weights and small tables, for every family."""

import datetime as dt
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from families import FAMILIES, TASKS, close, mixed_table, new_model, same
from sklearn.model_selection import KFold

from sapwood import InputError, load

pytestmark = pytest.mark.parametrize("family", FAMILIES)
every_task = pytest.mark.parametrize("task", TASKS)


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-9), (0, 1e12), (0, 1e-60), (0, 1e68)])
def test_a_shifted_or_scaled_target_gives_the_same_trees(family, shift, scale):
    X, y = mixed_table()
    y = np.round(y * 1024) / 1024  # so that adding 1e9 rounds nothing off
    model, moved = new_model(family).fit(X, y), new_model(family).fit(X, y * scale + shift)
    same(moved.apply(X), model.apply(X))
    close((moved.predict(X) - shift) / scale, model.predict(X), 1e-5)


@every_task
def test_rows_of_weight_zero_leave_no_trace(family, task):
    X, y = mixed_table(300, task)
    weight = np.arange(300) % 3 * 0.7
    kept = weight > 0
    X.loc[~kept, "size"] *= 100
    X.loc[~kept, "colour"] = "amber"
    weighted = new_model(family, task).fit(X, y, weight)
    same(weighted.predict_raw(X), new_model(family, task).fit(X[kept], y[kept], weight[kept]).predict_raw(X))


@every_task
@pytest.mark.parametrize("factor", [1e-30, 3, 1e30])
def test_only_the_ratios_of_weights_count(family, task, factor):
    X, y = mixed_table(200, task)
    for weight in (np.ones(200), np.random.default_rng(0).integers(1, 4, 200)):
        expected = new_model(family, task).fit(X, y, weight).predict_raw(X)
        close(new_model(family, task).fit(X, y, weight * factor).predict_raw(X), expected, 1e-6)


def test_weights_of_very_different_size_keep_predictions_in_range(family):
    X, y = mixed_table()
    predictions = new_model(family).fit(X, y, 10.0 ** np.linspace(-300, 60, 300)).predict(X)
    assert np.abs(predictions - y.mean()).max() < 2 * np.ptp(y)


def test_class_weights_are_row_weights(family):
    X, y = mixed_table(200, "three")
    expected = new_model(family, "three").fit(X, y, np.where(y == "mid", 4, 1)).predict_proba(X)
    same(new_model(family, "three", class_weight={"mid": 4}).fit(X, y).predict_proba(X), expected)
    days = np.array(["2024-01-01", "2024-01-02"], "M8[ns]")
    dated = new_model(family, "two", class_weight={days[0]: 4}).fit(np.zeros((400, 1)), days.repeat([80, 320]))
    assert dated.predict_proba([[0]])[0, 0] == pytest.approx(0.5, abs=0.05)
    balanced = new_model(family, "two", class_weight="balanced").fit(np.zeros((400, 1)), np.arange(400) < 80)
    close(balanced.predict_proba([[0]]), [[0.5, 0.5]], 0.06)


LABELS = [
    np.array([3, 7, 42]),
    np.array([-1.0, 1.0]),
    np.array([False, True]),
    np.array([2**62, 2**62 + 1]),
    ["yes", "no", "나무"],
    pd.Series(["b", "a"], dtype="string"),
    pd.Series([True, False], dtype="boolean"),
    pd.Series([7, 3], dtype="Int64"),
    pd.Series(pd.Categorical(["z", "a"], ["z", "unused", "a"])),
    pd.Series(pd.to_datetime(["2024-01-01", "2025-01-01"])),
    pd.Series(pd.cut([1.0, 5.0, 9.0], [0, 2.5, 7, np.inf])),
    pd.Series(pd.cut(pd.to_datetime(["2024-02-01", "2025-01-01"]), 2)),
    pd.Series(pd.to_datetime(["2024-01-01", "2024-07-01"]).tz_localize("Europe/Oslo")),
    pd.Series(pd.period_range("2024Q1", periods=3, freq="Q")),
    [dt.date(2024, 1, 31), dt.date(1600, 2, 1)],
    [dt.datetime(2024, 1, 31, 8, tzinfo=dt.UTC), dt.datetime(2024, 1, 31, 9, tzinfo=dt.UTC)],
    [dt.time(8, 30), dt.time(17)],
    [dt.timedelta(days=-1, microseconds=3), dt.timedelta(hours=5)],
    [pd.Timedelta(1), pd.Timedelta("3D")],
    [Decimal("1.10"), Decimal("2")],
    pl.Series(["b", "a"], dtype=pl.Categorical),
    pa.array(["b", "a"]),
]


@pytest.mark.parametrize("labels", LABELS, ids=lambda labels: str(np.asarray(labels)))
def test_predict_returns_the_labels(family, labels, tmp_path):
    x = np.arange(90) % len(labels)
    y = [labels[i] for i in x] if isinstance(labels, list) else getattr(labels, "gather", None) or labels.take
    y = y(x) if callable(y) else y
    new_model(family, "two").fit(x[:, None], y).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.predict(x[:, None]).tolist() == np.asarray(y).tolist()
    assert model.encode_target(y, 90).tolist() == model.predict_proba(x[:, None]).argmax(axis=1).tolist()
    assert model.score(x[:, None], y) == 1


@pytest.mark.parametrize("task", ["two", "three"])
def test_a_class_of_one_row_keeps_its_column(family, task):
    X, y = mixed_table(100, task)
    y[17] = "odd"
    shares = new_model(family, task).fit(X, y).predict_proba(X)
    assert shares.shape == (100, len(set(y)))
    close(shares.sum(axis=1), 1)
    assert shares.min() >= 0


def test_nothing_to_learn_gives_a_constant(family, tmp_path):
    X, y = mixed_table(60)
    flat = pd.DataFrame({"number": 1.0, "text": "a", "gap": np.nan, "nothing": None}, index=range(60))
    for table, target in ((X[:1], y[:1]), (X, np.full(60, 0.1)), (flat, y)):
        new_model(family).fit(table, target).save(tmp_path / "model")
        model = load(tmp_path / "model")
        assert np.ptp(model.predict(table)) == 0
        close(model.predict(table), target.mean(), 0.1 if table is flat else 1e-12)
        same(model.feature_importances_, 0)
    for table in (X, X[:1]):
        model = new_model(family, "two").fit(table, ["only"] * len(table))
        assert set(model.predict(X)) == {"only"}
        close(model.predict_proba(X), np.ones((60, 1)))


@every_task
@pytest.mark.parametrize("n", [2, 3, 5, 11])
def test_a_handful_of_rows_fit(family, task, n):
    X, y = mixed_table(n, task)
    for groups in (None, np.zeros(n)):
        assert np.isfinite(new_model(family, task).fit(X, y, groups=groups).predict_raw(X)).all()


@pytest.mark.parametrize(
    ("y", "weight", "words"),
    [
        ([1, 2, np.inf, 4], None, "y is inf in row 2"),
        ([1, np.nan, 3, 4], None, "y is missing.*row 1"),
        ([1, 2, 3, None], None, "y is missing.*row 3"),
        (pd.array([1, None, 3, 4], "Int64"), None, "y is missing.*row 1"),
        (pl.Series([1, None, 3, 4]), None, "y is missing.*row 1"),
        (np.ma.array([1, 2, 3, 4], mask=[0, 1, 0, 0]), None, "y is missing.*row 1"),
        ([1, 2, 3], None, "4 rows, but y has 3"),
        (np.eye(4), None, "shape"),
        ([1, 2, 3, 4], [1, -np.inf, 1, 1], "sample_weight is -inf in row 1"),
        ([1, 2, 3, 4], [1, 1, np.nan, 1], "sample_weight is missing.*row 2"),
        ([1, 2, 3, 4], [1, 1, 1, -1], "negative in row 3"),
        ([1, 2, 3, 4], [0, 0, 0, 0], "zero"),
    ],
)
def test_a_bad_target_or_weight_is_named(family, y, weight, words):
    for task in ("number", "two"):
        with pytest.raises(InputError, match=words):
            new_model(family, task).fit(np.eye(4), y, weight)


@pytest.mark.parametrize("y", [["a", np.nan, "b"], ["a", None, "b"], pd.Categorical(["a", None, "b"])])
def test_a_missing_label_is_no_class(family, y):
    with pytest.raises(InputError, match=r"missing.*row 1"):
        new_model(family, "two").fit(np.eye(3), y)


def test_a_target_of_the_other_task_is_refused(family):
    with pytest.raises(InputError, match="regressor"):
        new_model(family, "two").fit(np.eye(3), [0.5, 1.5, 2.25])
    with pytest.raises(InputError, match="classifier"):
        new_model(family).fit(np.eye(3), ["a", "b", "a"])


def test_a_wrong_parameter_is_refused(family):
    with pytest.raises(TypeError, match="max_dept"):
        new_model(family, max_dept=3)
    with pytest.raises(ValueError, match="max_dept"):
        new_model(family).set_params(max_dept=3)
    for name in new_model(family).get_params():
        with pytest.raises(InputError, match=name):
            new_model(family, **{name: -0.5}).fit(np.eye(3), [1, 2, 3])
    with pytest.raises(InputError, match="'colur'"):
        new_model(family, categorical_features=["colur"]).fit(*mixed_table(30))
    with pytest.raises(InputError, match="'Top'"):
        new_model(family, "three", class_weight={"Top": 2}).fit(*mixed_table(30, "three"))


def test_parameters_may_be_small_numpy_integers(family):
    X, y = mixed_table(100)
    given = {"max_depth": 100, "min_samples_leaf": 2} | ({} if family == "tree" else {"max_bins": 127})
    narrow = new_model(family, **{name: np.int8(value) for name, value in given.items()})
    with warnings.catch_warnings(action="error"):
        same(narrow.fit(X, y).predict(X), new_model(family, **given).fit(X, y).predict(X))


def test_a_failed_fit_leaves_the_earlier_one(family):
    X, y = mixed_table(60)
    model = new_model(family).fit(X, y)
    expected = model.predict(X)
    with pytest.raises(InputError):
        model.fit(X[["size"]], y * np.nan)
    same(model.predict(X), expected)


def test_folds_are_the_same_however_they_are_given(family):
    if family in ("forest", "plain"):
        pytest.skip("it has no folds")
    X, y = mixed_table(90)
    ways = KFold(3), list(KFold(3).split(X)), np.arange(90) // 30, pd.Series(list("abc")).repeat(30)
    first, *others = (new_model(family, cv=cv).fit(X, y).predict(X) for cv in ways)
    same(others, [first] * 3)
    with pytest.raises(InputError, match="group"):
        new_model(family, cv=KFold(3)).fit(X, y, groups=np.arange(90) % 7)
