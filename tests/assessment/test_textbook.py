import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from reference import load_case
from scipy import stats

from sapwood import InputError, bootstrap, datasets, split_table


def alpha(returns):
    (var_x, covariance), (_, var_y) = np.cov(returns["X"], returns["Y"])
    return (var_y - covariance) / (var_x + var_y - 2 * covariance)


def test_the_portfolios_bootstrap_falls_in_rs_band(shared):
    case = json.loads((shared / "reference" / "band_bootstrap_portfolio.json").read_text())
    result = bootstrap(datasets.load("portfolio"), alpha)
    assert result.estimate == pytest.approx(case["estimate"]["value"])
    for name in ("std_error", "bias"):
        assert getattr(result, name) == pytest.approx(case[name]["mean"], abs=4 * case[name]["sd"])
    assert result.interval == pytest.approx(np.quantile(result.replicates, [0.025, 0.975]))
    assert result.plot().get_ylabel() == "resamples"


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas, lambda table: table.to_dict("list")])
def test_any_table_is_resampled_alike(convert):
    table = datasets.load("portfolio")
    assert np.allclose(bootstrap(convert(table), alpha, 20).replicates, bootstrap(table, alpha, 20).replicates)


@pytest.mark.parametrize("method", ["percentile", "basic", "bca"])
def test_intervals_agree_with_scipys(rng, method):
    x = rng.exponential(size=40)
    expected = stats.bootstrap((x,), np.mean, method=method, rng=rng).confidence_interval
    assert bootstrap(x, np.mean, 4000, method=method).interval == pytest.approx(tuple(expected), abs=0.04)


def test_several_numbers_of_paired_arrays(rng):
    x = rng.normal(size=50)
    result = bootstrap((x, 2 * x), lambda a, b: {"slope": a @ b / (a @ a), "mean": a.mean()}, 200)
    assert result.table["std_error"].to_dict() == pytest.approx({"slope": 0, "mean": stats.sem(x)}, abs=0.02)


def test_undefined_resamples_are_counted():
    result = bootstrap(pd.Series([1.0, 2.0, *[np.nan] * 8]), lambda values: values.mean(), 200)
    assert f"{np.isnan(result.replicates).sum()} resamples" in result.notes[0]
    assert 1 <= result.interval[0] <= result.interval[1] <= 2


@pytest.mark.parametrize(("data", "statistic"), [([1], np.mean), ([1, 2, 3], np.unique), ([1, 2], print), (3, abs)])
def test_a_bootstrap_that_cannot_be_is_refused(data, statistic):
    with pytest.raises(InputError):
        bootstrap(data, statistic)


def test_the_borrowers_impurities_equal_rs(shared):
    case, X, y = load_case(shared, "tree_borrowers")
    known, ours, theirs = case["impurity"], ["gini", "entropy", "error"], ["gini", "entropy_bits", "error"]
    result = split_table(X, y)
    assert list(result.parent.values()) == pytest.approx([known["root"][name] for name in theirs])
    for column, row in result.table.iterrows():
        best = min((split for split in known["splits"] if split["var"] == column), key=lambda split: split["gini"])
        assert row[ours].tolist() == pytest.approx([best[name] for name in theirs])
    assert result.table["split"].tolist() == ["Married | Divorced, Single", "< 97.5 | >= 97.5", "No | Yes"]
    three_way = split_table(X, y, multiway=True).table.loc["MaritalStatus"]
    assert three_way[ours].tolist() == pytest.approx([known["marital_three_way"][name] for name in theirs])
    assert three_way["split"].count("|") == 2
    assert len(result.plot().patches) == 9


def test_squared_error_is_the_least_over_all_cuts(rng):
    X, y = pd.DataFrame({"a": rng.normal(size=40), "b": rng.integers(0, 5, 40), "same": 1}), rng.normal(size=40)
    table = split_table(X, y).table
    for name in "ab":
        sides = [X[name] < cut for cut in np.unique(X[name])[1:]]
        least = min(y[left].var() * left.mean() + y[~left].var() * (~left).mean() for left in sides)
        assert table.loc[name, ["squared_error", "squared_error_gain"]].tolist() == pytest.approx(
            [least, y.var() - least]
        )
    assert table.loc["same", ["split", "squared_error_gain"]].tolist() == ["none", 0]


@pytest.mark.parametrize(
    ("data", "statistic"),
    [
        (np.arange(700.0) ** 2, np.median),
        (pd.Series(np.arange(700.0)), np.std),
        (pd.Series([1.0, 2.0, 4.0, np.nan] * 9), np.mean),
        (np.arange(9.0), lambda x, axis=None: x.max() - x.mean()),
        (pd.Series(np.arange(9.0)), lambda x, axis=0: x.skew()),
    ],
)
def test_a_statistic_with_an_axis_gives_what_it_gives_resample_by_resample(data, statistic):
    one_by_one = bootstrap(data, lambda rows: statistic(rows), 100)
    assert bootstrap(data, statistic, 100).replicates == pytest.approx(one_by_one.replicates)


def test_splits_keep_their_digits_and_follow_weights(rng):
    X, y, weight = rng.integers(0, 9, (60, 3)), rng.normal(size=60), rng.integers(0, 4, 60)
    repeated = split_table(X.repeat(weight, axis=0), y.repeat(weight)).table
    pd.testing.assert_frame_equal(split_table(X, y + 1e9, sample_weight=weight).table, repeated, rtol=1e-5)
    assert split_table(X, (X[:, 0] > 3) * 0.3 + 0.1).table["squared_error"].iloc[0] == 0
