"""The models that trees have to beat: a constant, and a linear model."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier, DummyRegressor

BASELINES = ("linear", "logistic", "constant")


class Linear(BaseEstimator):
    """The base of those in ``linear.py``, whose solvers take half a second to import."""


def linear_model(classify: bool) -> Linear:
    from sapwood.analysis.linear import LinearClassifier, LinearRegressor

    return LinearClassifier() if classify else LinearRegressor()


def constant_model(classify: bool, quantile: float | None = None) -> Any:
    if classify:
        return DummyClassifier()
    return DummyRegressor() if quantile is None else DummyRegressor(strategy="quantile", quantile=quantile)


def is_baseline(model: Any) -> bool:
    return isinstance(model, Linear | DummyClassifier | DummyRegressor)
