"""The models that trees have to beat: a constant, and a linear model."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier, DummyRegressor

BASELINES = ("linear", "logistic", "constant")
_LOSS_PARAMETERS = ("loss", "quantile", "huber_delta", "tweedie_power")


class Linear(BaseEstimator):
    """The base of those in ``linear.py``, whose solvers take half a second to import."""


def linear_model(classify: bool) -> Linear:
    from sapwood.analysis.linear import LinearClassifier, LinearRegressor

    return LinearClassifier() if classify else LinearRegressor()


def constant_model(classify: bool, quantile: float | None = None) -> Any:
    if classify:
        return DummyClassifier()
    return DummyRegressor() if quantile is None else DummyRegressor(strategy="quantile", quantile=quantile)


def offset_alone(boosted: Any) -> Any:
    """A constant without the offsets would be too easy to beat. This is a boosted model that cannot learn."""
    loss = {name: value for name, value in boosted.get_params().items() if name in _LOSS_PARAMETERS}
    return type(boosted)(1, learning_rate=1e-12, max_leaf_nodes=2, **loss)


def is_baseline(model: Any) -> bool:
    return isinstance(model, Linear | DummyClassifier | DummyRegressor)
