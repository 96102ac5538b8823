"""Losses of predictions. Lower is always better, so a score such as accuracy counts as one less itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from sapwood.errors import InputError

_LEAST_PROBABILITY = np.finfo(float).eps  # as in scikit-learn's log loss
_JACKKNIFE_BLOCKS = 20


class Forecast(NamedTuple):
    """Predictions by stage and row, where a stage is a number of trees. NaN stands for no prediction."""

    point: np.ndarray  # a number, or the position of a class
    proba: np.ndarray | None = None  # by class too

    @classmethod
    def of(cls, response: np.ndarray) -> "Forecast":
        """Return the forecast of numbers by stage and row, or of probabilities by stage, row and class."""
        if response.ndim == 2:
            return cls(response)
        return cls(np.where(np.isnan(response[..., 0]), np.nan, response.argmax(axis=2)), response)


class Truth(NamedTuple):
    y: np.ndarray
    weight: np.ndarray
    groups: np.ndarray | None = None


@dataclass(frozen=True)
class Metric:
    name: str  # scikit-learn's
    words: str  # what its loss is
    by_row: Callable[[np.ndarray, Any], np.ndarray] | None = None
    quantile: float | None = None  # that makes the best constant, if the mean does not

    def as_score(self, loss: Any) -> Any:
        """Return a loss as scikit-learn's scorer would give it."""
        return -loss if self.name.startswith("neg_") else 1 - loss

    def measure(self, truth: Truth, forecast: Forecast, variance: bool = True) -> np.ndarray:
        """Return each stage's loss, and its variance over fresh draws of as many rows or groups.

        Without ``variance``, a variance that would take a jackknife is left unknown.
        """
        seen = ~np.isnan(forecast.point)
        if self.by_row is None:
            return np.transpose(
                [self._of_stage(truth, forecast, stage, rows, variance) for stage, rows in enumerate(seen)]
            )
        weight, losses = truth.weight * seen, np.where(seen, self.by_row(truth.y, forecast), 0)
        with np.errstate(invalid="ignore"):
            weight /= weight.sum(axis=1, keepdims=True)
        mean = np.einsum("ij,ij->i", weight, losses)
        return np.array([mean, _variance(weight * (losses - mean[:, None]), truth.groups)])

    def _of_stage(self, truth: Truth, forecast: Forecast, stage: int, seen: np.ndarray, variance: bool) -> list[float]:
        def loss(rows: np.ndarray) -> float:
            try:
                return self.call_scorer(truth, forecast, stage, np.flatnonzero(rows))
            except ValueError:  # such as an AUC of rows that lack a class
                return np.nan

        if not variance:
            return [loss(seen), np.nan]
        units = np.arange(seen.size) if truth.groups is None else np.unique(truth.groups, return_inverse=True)[1]
        blocks = np.random.default_rng(0).permutation(units.max() + 1)[units] % _JACKKNIFE_BLOCKS
        others = np.array([loss(seen & (blocks != block)) for block in np.unique(blocks)])
        others = others[~np.isnan(others)]
        return [loss(seen), others.var() * (others.size - 1) if others.size > 1 else np.nan]

    def call_scorer(self, truth: Truth, forecast: Forecast, stage: int, rows: np.ndarray) -> float:
        from sklearn.metrics import get_scorer

        y, weight = truth.y[rows], truth.weight[rows]
        model: Any = _Numbers(forecast.point[stage])
        if forecast.proba is not None:
            model, y = _Classes(forecast.point[stage], forecast.proba[stage]), y.astype(np.intp)
        score = get_scorer(self.name)(model, rows, y, **({"sample_weight": weight} if np.ptp(weight) else {}))
        return float(self.as_score(score))


def _variance(pulls: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Return the variance of each stage's figure, given how far each row pulls it."""
    if groups is not None:
        units = np.unique(groups, return_inverse=True)[1]
        pulls = np.array([np.bincount(units, stage) for stage in pulls])
    n_units = pulls.shape[1]
    return np.einsum("ij,ij->i", pulls, pulls) * (n_units / (n_units - 1) if n_units > 1 else np.nan)


def ranked_above(scores: np.ndarray, is_member: np.ndarray, weight: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the chance that a member outscores another row, with ties as half, and each row's pull on that.

    The pulls give the variance of DeLong et al. (1988). ``roc_auc_score`` spends 3 ms on its checks alone.
    """
    ranks = np.unique(scores, return_inverse=True)[1]
    members, others = np.bincount(ranks, weight * is_member), np.bincount(ranks, weight * ~is_member)
    n_members, n_others = members.sum(), others.sum()
    if not (n_members and n_others):
        return np.nan, np.full(scores.size, np.nan)
    beaten, beating = (others.cumsum() - others / 2) / n_others, 1 - (members.cumsum() - members / 2) / n_members
    auc = members @ beaten / n_members
    return auc, weight * np.where(is_member, ((beaten - auc) / n_members)[ranks], ((beating - auc) / n_others)[ranks])


class _AreaOfTwoClasses(Metric):
    def _of_stage(self, truth: Truth, forecast: Any, stage: int, seen: np.ndarray, variance: bool) -> list[float]:
        auc, pulls = ranked_above(forecast.proba[stage, :, 1], truth.y == 1, truth.weight * seen)
        return [1 - auc, _variance(pulls[None], truth.groups)[0]]


class _Numbers(RegressorMixin, BaseEstimator):
    """Hands a scorer predictions that are already made. Its ``X`` is the positions of rows."""

    def __init__(self, point: np.ndarray) -> None:
        self.point = point

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return self.point[rows]


class _Classes(ClassifierMixin, BaseEstimator):
    def __init__(self, point: np.ndarray, proba: np.ndarray) -> None:
        self.point, self.proba, self.classes_ = point, proba, np.arange(proba.shape[1])

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return self.point[rows].astype(np.intp)

    def predict_proba(self, rows: np.ndarray) -> np.ndarray:
        return self.proba[rows]


def _log_losses(y: np.ndarray, forecast: Any) -> np.ndarray:
    return -np.log(np.maximum(forecast.proba[:, np.arange(y.size), y.astype(np.intp)], _LEAST_PROBABILITY))


def _brier_scores(y: np.ndarray, forecast: Any) -> np.ndarray:
    """Two classes count once, as in scikit-learn."""
    misses = forecast.proba - (y[:, None] == np.arange(forecast.proba.shape[2]))
    return np.einsum("ijk,ijk->ij", misses, misses) / (2 if misses.shape[2] == 2 else 1)


def pinball(level: float) -> Metric:
    def losses(y: np.ndarray, forecast: Any) -> np.ndarray:
        return (y - forecast.point) * (level - (y < forecast.point))

    return Metric("neg_mean_pinball_loss", f"pinball loss at {level:g}", losses, level)


MSE = Metric("neg_mean_squared_error", "mean squared error", lambda y, forecast: (forecast.point - y) ** 2)
MAE = Metric("neg_mean_absolute_error", "mean absolute error", lambda y, forecast: np.abs(forecast.point - y), 0.5)
ERROR_RATE = Metric("accuracy", "error rate", lambda y, forecast: forecast.point != y)
LOG_LOSS = Metric("neg_log_loss", "log loss", _log_losses)
BRIER = Metric("neg_brier_score", "Brier score", _brier_scores)
AUC = _AreaOfTwoClasses("roc_auc", "1 − roc_auc")

_OWN = {metric.name: metric for metric in (MSE, MAE, ERROR_RATE, LOG_LOSS, BRIER)}
_SHORT = {
    "mse": MSE.name,
    "mae": MAE.name,
    "rmse": "neg_root_mean_squared_error",
    "error_rate": "accuracy",
    "auc": "roc_auc",
}
_OF_NUMBERS = ("_error", "_deviance", "r2", "explained_variance")  # how the names of regression scorers end
_OF_PROBABILITIES = ("log_loss", "brier", "roc_auc", "average_precision", "top_k")


def as_root(mse: float, se: float) -> tuple[float, float]:
    """Return the RMSE and its standard error."""
    return mse**0.5, se / (2 * mse**0.5 or 1)


def plain_metric(classes: np.ndarray | None) -> Metric:
    return MSE if classes is None else ERROR_RATE


def find_metric(name: Any, y: np.ndarray, classes: np.ndarray | None, has_probabilities: bool) -> Metric:
    """Return the metric of a scorer's name, having checked that it suits the target."""
    if name is None:
        return LOG_LOSS if classes is not None and has_probabilities else plain_metric(classes)
    from sklearn.metrics import get_scorer_names

    known = get_scorer_names()
    found = next((n for n in (_SHORT.get(str(name)), str(name), f"neg_{name}") if n in known), None)
    if found is None:
        raise InputError(f"metric must be the name of a scikit-learn scorer, such as 'r2' or 'roc_auc', not {name!r}.")
    if found.removesuffix("_score").endswith(_OF_NUMBERS) != (classes is None):
        raise InputError(f"The metric {name!r} does not suit {'regression' if classes is None else 'classification'}.")
    if not has_probabilities and any(part in found for part in _OF_PROBABILITIES):
        raise InputError(f"The metric {name!r} needs probabilities, and a model has no predict_proba.")
    if found in _OWN:
        return _OWN[found]
    if found == AUC.name and classes is not None and classes.size == 2:
        return AUC
    words = found[4:].replace("_", " ") if found.startswith("neg_") else f"1 − {found}"
    metric = Metric(found, words, quantile=0.5 if "absolute" in found else None)
    rows = np.unique(y, return_index=True)[1][:10_000]  # the least values, or a row of each class
    perfect = y[rows] if classes is None else (y[rows, None] == np.arange(classes.size)).astype(float)
    try:
        metric.call_scorer(Truth(y[rows], np.ones(rows.size)), Forecast.of(perfect[None]), 0, np.arange(rows.size))
    except ValueError as error:
        raise InputError(f"The metric {name!r} does not suit this target: {error}") from None
    return metric
