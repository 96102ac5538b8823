"""Quantile forests and prediction intervals."""

import numpy as np
import pytest
from families import close, mixed_table, new_model, same

from sapwood import BoostRegressor, ForestRegressor, InputError

LEVELS = [0.9013, 0, 0.1307, 0.5101, 1]  # off the round shares, where rounding decides between two targets


def widening(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 3))
    return X, 4 * X[:, 0] + rng.normal(size=n) * (0.2 + 2 * X[:, 1])


@pytest.mark.parametrize("weighted", [False, True])
def test_quantiles_are_those_of_the_targets_that_share_a_leaf(weighted):
    (X, y), (X_new, _) = mixed_table(200), mixed_table(30, seed=1)
    weight = np.arange(200) % 4 * 0.3 if weighted else np.ones(200)
    forest = ForestRegressor(7, min_samples_leaf=4).fit(X, y, weight)
    in_bag = ~forest.left_out(0, 7).T * weight[:, None]
    for leaves, found in zip(forest.apply(X_new), forest.predict_quantiles(X_new, LEVELS), strict=True):
        mates = (forest.apply(X) == leaves) * in_bag
        mass = (mates / mates.sum(axis=0)).sum(axis=1)
        same(found, np.quantile(y[mass > 0], LEVELS, weights=mass[mass > 0], method="inverted_cdf"))


def test_quantiles_never_cross_and_hold_their_share():
    forest, (X, y) = ForestRegressor(40, min_samples_leaf=10).fit(*widening(5000, 0)), widening(2000, 1)
    levels = np.linspace(0.05, 0.95, 19)
    quantiles = forest.predict_quantiles(X, levels)
    assert np.diff(quantiles).min() >= 0
    assert np.abs((y[:, None] <= quantiles).mean(axis=0) - levels).max() < 0.04
    same(forest.predict_quantiles(X[:1], 0.5), quantiles[:1, 9:10])
    with pytest.raises(InputError, match="between 0 and 1"):
        forest.predict_quantiles(X, [5, 95])


@pytest.mark.parametrize("family", ["forest", "plain", "auto"])
def test_intervals_cover_their_share_and_widen_with_the_noise(family):
    options = {"eval_set": widening(2000, 2)} if family == "plain" else {}
    model = new_model(family, **{"n_estimators": 100} if family == "forest" else {}).fit(*widening(2000, 0), **options)
    X, y = widening(4000, 1)
    for coverage in (0.5, 0.9):
        low, high = model.predict_interval(X, coverage).T
        assert ((low <= y) & (y <= high)).mean() == pytest.approx(coverage, abs=0.035)
        assert (high - low)[X[:, 1] > 0.8].mean() > 2 * (high - low)[X[:, 1] < 0.2].mean()


def test_held_out_rows_of_weight_zero_do_not_calibrate():
    (X, y), (X_held, y_held) = widening(200, 0), widening(300, 1)
    padded, bare = (X_held, y_held, np.arange(300) < 30), (X_held[:30], y_held[:30])
    close(*(BoostRegressor(5).fit(X, y, eval_set=held).predict_interval(X) for held in (padded, bare)))


def test_an_interval_of_counts_stays_at_or_above_zero():
    rng = np.random.default_rng(0)
    X = rng.random((2000, 2))
    y = rng.poisson(2 * X[:, 0])
    low, high = BoostRegressor(loss="poisson").fit(X[:1000], y[:1000]).predict_interval(X[1000:]).T
    assert low.min() == 0
    assert ((low <= y[1000:]) & (y[1000:] <= high)).mean() > 0.86


@pytest.mark.parametrize("family", ["forest", "auto"])
def test_a_constant_target_has_an_interval_of_no_width(family):
    X, _ = mixed_table(150)
    same(new_model(family).fit(X, np.full(150, 3.0)).predict_interval(X), 3)


def test_an_interval_that_cannot_be_vouched_for_is_refused():
    X, y = mixed_table(30)
    with pytest.raises(InputError, match="eval_set"):
        BoostRegressor(5).fit(X, y).predict_interval(X)
    forest = ForestRegressor(30).fit(X, y)
    with pytest.raises(InputError, match="at most"):
        forest.predict_interval(X, 0.999)
    with pytest.raises(InputError, match="coverage"):
        forest.predict_interval(X, 90)
