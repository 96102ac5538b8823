"""One battery for every loss of boosting."""

import numpy as np
import pytest
from families import close, mixed_table, new_model, same
from sklearn import metrics

from sapwood import BoostClassifier, BoostRegressor, InputError
from sapwood.engine.boost import losses

LOSSES = {
    "squared_error": ({}, losses.SquaredError()),
    "absolute_error": ({}, losses.AbsoluteError()),
    "huber": ({"huber_delta": 0.7}, losses.Huber(0.7)),
    "quantile": ({"quantile": 0.8}, losses.Quantile(0.8)),
    "poisson": ({}, losses.Poisson()),
    "gamma": ({}, losses.Gamma()),
    "tweedie": ({"tweedie_power": 1.3}, losses.Tweedie(1.3)),
    "two": ({}, losses.Logistic()),
    "three": ({}, losses.Softmax(3)),
}
ONE_OUTPUT = [name for name in LOSSES if name != "three"]
every_loss = pytest.mark.parametrize("name", LOSSES)
both_modes = pytest.mark.parametrize("family", ["plain", "auto"])


def problem(name, n=400, seed=0):
    """Return columns, a target in the loss's domain, and weights."""
    rng = np.random.default_rng(seed)
    X = rng.random((n, 3))
    y = np.exp(2 * X[:, 0] + np.sin(12 * X[:, 0]) / 2 - X[:, 1] + rng.normal(0, 0.3, n))
    if name in ("two", "three"):
        y = np.searchsorted([1.7] if name == "two" else [1.2, 2.4], y)
    return X, np.floor(y) if name in ("poisson", "tweedie") else y, rng.uniform(0.5, 2, n)


def booster(name, family="plain", **parameters):
    if name in ("two", "three"):
        return new_model(family, name, **parameters)
    return new_model(family, loss=name, **LOSSES[name][0], **parameters)


def usual_loss(name, y, prediction, weight=None):
    """Return the loss by scikit-learn's metrics, where it has one."""
    if name == "huber":
        size = np.abs(y - prediction)
        return np.average(np.where(size < 0.7, size**2 / 2, 0.7 * (size - 0.35)), weights=weight)
    measure, options = {
        "squared_error": (metrics.mean_squared_error, {}),
        "absolute_error": (metrics.mean_absolute_error, {}),
        "quantile": (metrics.mean_pinball_loss, {"alpha": 0.8}),
        "poisson": (metrics.mean_poisson_deviance, {}),
        "gamma": (metrics.mean_gamma_deviance, {}),
        "tweedie": (metrics.mean_tweedie_deviance, {"power": 1.3}),
    }.get(name, (metrics.log_loss, {}))
    return measure(y, prediction, sample_weight=weight, **options)


def stages(model, X, **options):
    return list(getattr(model, "staged_predict_proba", model.staged_predict)(X, **options))


@pytest.mark.parametrize("name", [name for name in ONE_OUTPUT if name not in ("absolute_error", "quantile", "huber")])
def test_a_leaf_is_a_newton_step_by_finite_differences(name):
    (X, y, weight), loss = problem(name), LOSSES[name][1]
    offset = np.random.default_rng(1).normal(0, 0.3, y.size)
    model = booster(name, n_estimators=1, learning_rate=1, max_leaf_nodes=3).fit(X, y, weight, offset=offset)
    start, leaf = model.ensemble_.intercept + offset, np.unique(model.apply(X)[:, 0], return_inverse=True)[1]
    below, at, above = (np.bincount(leaf, weight * loss.by_row(y, start[None] + step)) for step in (-1e-3, 0, 1e-3))
    newton = -(above - below) / 2e-3 / ((above - 2 * at + below) / 1e-6)
    close(model.predict_raw(X) - model.ensemble_.intercept, newton[leaf], 1e-4)


@pytest.mark.parametrize(("name", "level"), [("absolute_error", 0.5), ("quantile", 0.8)])
def test_a_leaf_is_the_quantile_of_its_rows(name, level):
    X, y, weight = problem(name)
    model = booster(name, n_estimators=1, learning_rate=1).fit(X, y, weight)
    leaves = model.apply(X)[:, 0]
    for rows in leaves == np.unique(leaves)[:, None]:
        close(model.predict(X[rows]), np.quantile(y[rows], level, weights=weight[rows], method="inverted_cdf"))


@every_loss
def test_boosting_ends_where_the_loss_is_flat(name):
    (X, y, weight), loss = problem(name), LOSSES[name][1]
    side = X[:, 2:] > 0.5
    raw = booster(name, n_estimators=150).fit(side, y, weight).predict_raw(side).reshape(y.size, -1).T
    for k in range(len(raw)):
        step = 1e-3 * np.outer(np.arange(len(raw)) == k, side)
        below, at, above = (weight @ loss.by_row(y, raw + way * step) for way in (-1, 0, 1))
        assert at <= min(below, above)


@every_loss
def test_the_intercept_is_a_minimum(name):
    (_, y, weight), loss = problem(name), LOSSES[name][1]
    for offset in (np.zeros(y.size), np.random.default_rng(1).normal(size=y.size) * (name != "three")):
        best = loss.intercept(y * 1.0, weight, offset)
        for step in np.concatenate([np.eye(best.size), -np.eye(best.size)]) * 1e-3:
            at, beside = (weight @ loss.by_row(y, constant[:, None] + offset) for constant in (best, best + step))
            assert at <= beside


@every_loss
def test_the_history_is_the_loss_of_each_stage(name):
    (X, y, weight), held = problem(name), problem(name, 200, seed=1)
    model = booster(name, n_estimators=8, subsample=0.7).fit(X, y, weight, eval_set=held)
    for column, (table, target, weights) in (("train_loss", (X, y, weight)), ("validation_loss", held)):
        close(model.history_[column], [usual_loss(name, target, p, weights) for p in stages(model, table)], 1e-7)


@both_modes
@every_loss
def test_each_loss_falls_well_below_a_constants(name, family):
    (X, y, _), (X_new, y_new, _) = problem(name), problem(name, seed=1)
    fitted, constant = (
        usual_loss(name, y_new, stages(booster(name, family).fit(table, y), X_new)[-1]) for table in (X, X * 0)
    )
    assert fitted < 0.8 * constant


@both_modes
@pytest.mark.parametrize("name", ONE_OUTPUT)
def test_monotone_constraints_hold(name, family):
    X, y, weight = problem(name)
    X[::11, 0] = np.nan
    model = booster(name, family, monotonic_cst={0: 1, 1: -1}).fit(X, y, weight)
    for column, direction in ((0, 1), (1, -1)):
        grid = np.repeat(X[:40], 100, axis=0)
        grid[:, column] = np.tile(np.linspace(-0.1, 1.1, 100), 40)
        steps = direction * np.diff(model.predict_raw(grid).reshape(40, 100))
        assert steps.min() >= 0 and steps.sum() > 10


@both_modes
@pytest.mark.parametrize("name", ["squared_error", "absolute_error", "quantile", "poisson", "gamma", "tweedie"])
def test_the_targets_unit_does_not_matter(name, family):
    X, y, _ = problem(name)
    expected = booster(name, family).fit(X, y).predict(X)
    for unit in (2.0**-40, 2.0**40):
        close(booster(name, family).fit(X, y * unit).predict(X) / unit, expected, 1e-6)


@both_modes
def test_the_default_huber_loss_shrugs_off_outliers(family):
    X, y = mixed_table(600)
    spoilt = np.where(np.arange(600) % 40, y, 1e6)
    assert new_model(family, loss="huber").fit(X, spoilt).score(*mixed_table(seed=1)) > 0.7


@pytest.mark.parametrize(
    ("model", "function"),
    [
        (BoostRegressor(15), lambda y, raw: (raw - y, 1)),
        (BoostClassifier(15), lambda y, raw: ((p := 1 / (1 + np.exp(-raw))) - y, p * (1 - p))),
    ],
)
def test_a_users_loss_gives_the_model_of_its_built_in_twin(model, function):
    X, y, weight = problem("two")
    expected = model.fit(X, y, weight).predict_raw(X)
    close(model.set_params(loss=function).fit(X, y, weight).predict_raw(X), expected, 1e-6)


def test_the_automatic_model_takes_a_users_loss():
    model = BoostRegressor(loss=lambda y, raw: (raw - y, 1)).fit(*mixed_table())
    assert model.score(*mixed_table(seed=1)) > 0.8


@pytest.mark.parametrize("function", [lambda y, raw: raw - y, lambda y, raw: (y * np.nan, 1), lambda y, raw: (y, -1)])
def test_a_wrong_loss_function_is_refused(function):
    with pytest.raises(InputError, match="loss function"):
        BoostRegressor(3, loss=function).fit(*mixed_table(50))


@both_modes
def test_an_offset_is_taken_off_the_target(family):
    X, y = mixed_table()
    offset = np.round(np.random.default_rng(1).normal(0, 5, y.size))
    model = new_model(family).fit(X, y + offset, offset=offset)
    close(model.predict(X, offset=offset), model.predict(X) + offset)
    same(stages(model, X, offset=offset)[-1].round(6), model.predict(X, offset=offset).round(6))
    close(model.predict(X), new_model(family).fit(X, y).predict(X), 1e-6)


@both_modes
def test_with_exposure_as_offset_poisson_predicts_the_rate(family):
    rng = np.random.default_rng(0)
    x = np.arange(4000) % 2
    exposure = rng.uniform(1, 3, 4000) * (1 + 9 * x)
    model = new_model(family, loss="poisson").fit(x[:, None], rng.poisson(exposure * (3 - x)), offset=np.log(exposure))
    close(model.predict([[0], [1]]), [3, 2], 0.02)


@pytest.mark.parametrize(("name", "wrong"), [("poisson", -1), ("tweedie", -1), ("gamma", 0)])
def test_a_target_outside_the_domain_is_named(name, wrong):
    with pytest.raises(InputError, match="row 2"):
        booster(name).fit(np.eye(4), [1, 2, wrong, 3], [0, 1, 1, 1])


@both_modes
def test_counts_that_are_all_zero_predict_zero(family):
    close(booster("poisson", family).fit(np.arange(50.0)[:, None], np.zeros(50)).predict([[3]]), 0)
