"""Quantile forests and prediction intervals."""

import numpy as np
import pytest
from families import close, mixed_table, new_model, same
from sklearn.linear_model import Ridge

from sapwood import BoostRegressor, ForestRegressor, InputError
from sapwood.estimators import curves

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


@pytest.mark.parametrize("model", [BoostRegressor(loss="poisson"), ForestRegressor(300)])
def test_an_interval_of_counts_stays_at_or_above_zero(model):
    rng = np.random.default_rng(0)
    X = rng.random((2000, 2))
    y = rng.poisson(2 * X[:, 0])
    low, high = model.fit(X[:1000], y[:1000]).predict_interval(X[1000:]).T
    assert low.min() == 0
    assert ((low <= y[1000:]) & (y[1000:] <= high)).mean() > 0.86


@pytest.mark.parametrize("family", ["forest", "auto"])
@pytest.mark.parametrize("effects", [(0, 0), (0.6, 0), (0.3, 0.7)])
def test_rounding_does_not_put_a_target_without_noise_outside_its_interval(family, effects):
    X = np.random.default_rng(0).integers(2, size=(300, 2))
    y = 0.1 + X @ effects
    model = ForestRegressor(60) if family == "forest" else BoostRegressor()
    low, high = model.fit(X, y).predict_interval(X).T
    assert ((low <= y) & (y <= high) & (high - low < 1e-11)).all()


def test_an_interval_that_cannot_be_vouched_for_is_refused():
    X, y = mixed_table(30)
    with pytest.raises(InputError, match="eval_set"):
        BoostRegressor(5).fit(X, y).predict_interval(X)
    forest = ForestRegressor(30).fit(X, y)
    with pytest.raises(InputError, match="at most"):
        forest.predict_interval(X, 0.999)
    with pytest.raises(InputError, match="coverage"):
        forest.predict_interval(X, 90)


def sloping(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 12))
    return X, X.sum(axis=1) + 0.5 * rng.normal(size=n)


def test_a_forests_interval_leans_the_way_that_it_errs_and_holds_its_prediction():
    forest, (X, y) = ForestRegressor(300, max_features=4).fit(*sloping(1500, 0)), sloping(4000, 1)
    prediction = forest.predict(X)
    for coverage, most in ((0.6, 0.65), (0.9, 0.93)):
        low, high = forest.predict_interval(X, coverage).T
        assert coverage - 0.02 < ((low <= y) & (y <= high)).mean() < most
        assert ((low <= prediction) & (prediction <= high)).all()
    assert np.mean(high - low) < 0.7 * 2 * np.quantile(np.abs(y - prediction), 0.9)
    close(forest.predict_interval(X[:1]), forest.predict_interval(X)[:1])
    assert forest.predict_interval(X[:0]).shape == (0, 2)


def test_a_forests_interval_covers_on_a_table_of_more_columns_than_rows():
    covered = []
    for rng in map(np.random.default_rng, range(4)):
        X, y = rng.normal(size=(700, 1000)), rng.normal(size=700)
        low, high = ForestRegressor(500, max_features=30).fit(X[:200], y[:200]).predict_interval(X[200:]).T
        covered.append((low <= y[200:]) & (y[200:] <= high))
    assert np.mean(covered) > 0.86


@pytest.mark.parametrize(("n_rows", "n_columns"), [(300, 1), (2000, 3)])
def test_a_forests_interval_covers_where_many_rows_are_alike(n_rows, n_columns):
    covered = []
    for rng in map(np.random.default_rng, range(4)):
        X = rng.integers(2, size=(2 * n_rows, n_columns))
        y = X.sum(axis=1) + rng.normal(size=len(X))
        low, high = ForestRegressor(500, random_state=0).fit(X[::2], y[::2]).predict_interval(X[1::2]).T
        covered.append((low <= y[1::2]) & (y[1::2] <= high))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.03)


def test_a_column_that_has_all_but_underflowed_leaves_a_forests_interval_narrow():
    X, y = sloping(600, 0)
    X[:, 0] *= 1e-320
    assert np.abs(ForestRegressor(300, max_features=4).fit(X[:300], y[:300]).predict_interval(X[300:])).max() < 30


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_a_forests_interval_takes_any_column_and_any_unit(unit):
    X, y = sloping(300, 0)
    X[::3, 0], X[:, 1], X[:5, 2], X[5:9, 2], X[:, 3] = np.nan, np.nan, np.inf, -1e308, 7
    plain, scaled = (ForestRegressor(300, max_features=4).fit(X, y * u).predict_interval(X) / u for u in (1, unit))
    assert np.isfinite(scaled).all()
    assert np.diff(scaled).mean() == pytest.approx(np.diff(plain).mean(), rel=0.1)


def test_a_row_left_out_of_the_ridge_regression_gets_the_prediction_of_the_others():
    rng = np.random.default_rng(0)
    terms, y, weight = rng.normal(size=(6, 30)), rng.normal(size=30), rng.uniform(0.2, 2, 30)
    left_out = curves._ridge(terms.copy(), y, weight)[1]
    for row, others in enumerate(~np.eye(30, dtype=bool)):
        ridge = Ridge(curves._PENALTY, fit_intercept=False).fit(terms.T[others], y[others], weight[others])
        close(left_out[row], ridge.predict(terms.T[[row]])[0])


def test_curves_find_slopes_and_levels():
    rng = np.random.default_rng(0)
    X = np.array([rng.normal(size=3000), rng.integers(4, size=3000)], float)
    truth = np.clip(X[0], -1, 1) + np.array([2, -1, 0, 1])[X[1].astype(int)]
    y, is_category = truth + 0.1 * rng.normal(size=3000), np.array([False, True])
    found, _ = curves.fit_curves(X.__getitem__, [0, 1], is_category, y, np.ones(3000), 20)
    assert np.abs(found.at(X.__getitem__) - truth).mean() < 0.03
