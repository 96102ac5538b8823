"""A fitted model's errors, with training error never passing for test error."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from sapwood.analysis.curves import Curve, loss_curve, pruning_words
from sapwood.analysis.evidence import compared_scores
from sapwood.analysis.explain.inputs import read_offset
from sapwood.analysis.fitting import forecast, task_of
from sapwood.analysis.metrics import (
    AUC,
    ERROR_RATE,
    LOG_LOSS,
    MAE,
    MSE,
    Forecast,
    Metric,
    as_root,
    find_metric,
    plain_metric,
    ranked_above,
)
from sapwood.analysis.problem import Problem, make_problem
from sapwood.analysis.result import Result, figure
from sapwood.analysis.stages import as_forecast, kept_predictions
from sapwood.data.table import Table
from sapwood.estimators.base import Estimator
from sapwood.estimators.boost import Boost
from sapwood.estimators.tree import Tree

Measures = dict[str, tuple[float, float]]  # a value and its standard error

_MOST_CONFUSED = 1000  # classes that get a confusion table
_SHOWN_CLASSES = 12
_NOTES = {
    "given": "Only Sapwood's own models know their training rows. These are test errors if the rows are new to it.",
    "out-of-bag": "These are the training rows, so each is predicted by the trees that left it out.",
    "out-of-fold": "These are the training rows, so each is predicted by a model that held it out. Those predictions "
    "also chose the number of rounds, which flatters them a little.",
    "training": "The model was trained on these rows, or on many of them, so the measures named training_ flatter it.",
}


@dataclass(repr=False, eq=False)
class Evaluation(Result):
    """A row for each measure: its ``value``, its ``se``, and the ``rows`` that it comes from.

    Attributes:
        source: What ``predictions`` are: ``"test"``, ``"out-of-bag"``, ``"out-of-fold"``, ``"training"``, or
            ``"given"`` for another library's model. Measures of training rows have names that start ``training_``.
        predictions: Each row's ``observed`` and ``predicted`` value.
        confusion: Rows by predicted class (down) and observed class (across), or ``None``.
    """

    table: pd.DataFrame
    source: str
    predictions: pd.DataFrame
    target_name: Any
    confusion: pd.DataFrame | None
    _compared: tuple[Measures, str]
    _model: Any
    _test: tuple[Problem | None, Table | None]

    _drawn_by = "evaluation_plots.draw_evaluation"

    @cached_property
    def _curve(self) -> Curve | tuple[None, None]:
        """It takes several times as long as all the rest, so it waits until it is asked for."""
        return loss_curve(self._model, *self._test) or (None, None)

    @property
    def curve(self) -> pd.DataFrame | None:
        """The loss of each subtree or after each number of trees or rounds, in the measure ``curve_loss``."""
        return self._curve[0]

    @property
    def curve_loss(self) -> str | None:
        return self._curve[1]

    @property
    def size(self) -> int | None:
        """The model's place on the curve."""
        if self.curve is None:
            return None
        return self._model.n_leaves_ if isinstance(self._model, Tree) else int(self.curve.iloc[-1, 0])

    @property
    def size_unit(self) -> str:
        return "leaves" if isinstance(self._model, Tree) else "rounds" if isinstance(self._model, Boost) else "trees"

    @property
    def title(self) -> str:
        return f"Errors on {len(self.predictions):,} {self.source} rows"

    @property
    def notes(self) -> list[str]:
        notes = [_NOTES[self.source]] if self.source in _NOTES else []
        if self.source == "training" and self.table["rows"].iloc[0] != "training":
            notes.append("The other measures were kept from its fit.")
        elif self.source.startswith("out-of"):  # unlike the comparison, out-of-bag rows know nothing of time
            found, rows = self._compared
            notes += [
                f"When it was chosen, its {name} was {figure(value)} ({rows})." for name, (value, _) in found.items()
            ]
        return notes

    def shown_tables(self) -> list[pd.DataFrame]:
        table = self.table if self.source == "training" else self.table.drop(columns="rows")
        return [table] if self.confusion is None or len(self.confusion) > _SHOWN_CLASSES else [table, self.confusion]


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    *,
    metric: str | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    offset: Any = None,
) -> Evaluation:
    """Measure a fitted model's errors.

    If these are the rows that the model was trained on, its out-of-bag or held-out figures stand in, and say so.

    Args:
        metric: A scikit-learn scorer to add.
        groups: Rows that belong together, which widens the standard errors.
        offset: The rows' offsets, for a boosted model that was fitted with them.
    """
    rows = problem_for(model, X, y, sample_weight, groups, offset=offset)
    seen = model.recognise(rows.X, rows.labels) if isinstance(model, Estimator) else None
    source = "given" if seen is None else "test" if seen == "new" else "training"
    if seen == "training" and (kept := kept_predictions(model)):
        return evaluate_forecast(model, rows, as_forecast(model, kept[1][None], rows.classes), kept[0], metric)
    return evaluate_forecast(model, rows, forecast(model, rows), source, metric)


def problem_for(
    model: Any, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None, offset: Any = None
) -> Problem:
    """Return rows to score a fitted model on, with their classes numbered as the model's are."""
    rows = make_problem(X, y, task_of(model), sample_weight, groups, time)
    check_is_fitted(model)
    rows = replace(rows, offset=read_offset(model, offset, rows.n_rows))
    return rows if rows.classes is None else rows.with_classes(model.classes_)


def evaluate_forecast(
    model: Any, rows: Problem, predicted: Forecast, source: str, metric: str | None = None
) -> Evaluation:
    """As ``evaluate``, for predictions that are made already."""
    measures = _measures(rows, predicted, metric, hasattr(model, "predict_proba"))
    parts = [(measures, source)]
    if source == "training":
        parts = [_stored_measures(model), ({f"training_{name}": pair for name, pair in measures.items()}, source)]
    listed = {name: (*pair, words) for found, words in parts for name, pair in found.items()}
    table = pd.DataFrame.from_dict(listed, "index", columns=["value", "se", "rows"]).rename_axis("measure")
    predictions, confusion = _tabulate(rows, predicted.point[0])
    test = (replace(rows, frame=None), model.encode(rows.X)) if source == "test" else (None, None)
    kept = copy.copy(model) if isinstance(model, Estimator) else None  # a copy, since the model may be fitted again
    return Evaluation(table, source, predictions, rows.name, confusion, _compared_measures(model), kept, test)


def _measures(rows: Problem, predicted: Forecast, name: str | None, has_probabilities: bool) -> Measures:
    def measure(metric: Metric, as_score: bool = False) -> tuple[float, float]:
        loss, variance = metric.measure(rows.truth, predicted)[:, 0]
        return metric.as_score(loss) if as_score else loss, np.sqrt(variance)

    if rows.classes is None:
        mse, se = measure(MSE)
        weight = rows.weights * ~np.isnan(predicted.point[0])
        spread = np.average((rows.y - np.average(rows.y, weights=weight)) ** 2, weights=weight)
        found = _squared(mse, se) | {"mae": measure(MAE), "r2": (1 - mse / spread if spread else np.nan, np.nan)}
    else:
        found = {"accuracy": measure(ERROR_RATE, as_score=True), "error_rate": measure(ERROR_RATE)}
        if has_probabilities:
            auc = measure(AUC, as_score=True) if rows.classes.size == 2 else (_mean_auc(rows, predicted), np.nan)
            found |= {"log_loss": measure(LOG_LOSS), "auc": auc}
    if name is not None:
        metric = find_metric(name, rows.y, rows.classes, has_probabilities)
        found[metric.name] = measure(metric, as_score=True)
    return found


def _squared(mse: float, se: float) -> Measures:
    return {"rmse": as_root(mse, se), "mse": (mse, se)}


def _mean_auc(rows: Problem, predicted: Any) -> float:
    """Return the mean AUC of each class that is here against the rest."""
    weight = rows.weights * ~np.isnan(predicted.point[0])
    present = np.unique(rows.y[weight > 0]).astype(np.intp)
    return float(np.mean([ranked_above(predicted.proba[0, :, c], rows.y == c, weight)[0] for c in present]))


def _compared_measures(model: Any) -> tuple[Measures, str]:
    """Return the error that ``compare`` quoted for a model, if it did, and the rows that it is from."""
    if not (score := compared_scores(model).get("model")):
        return {}, ""
    return {"error_rate" if hasattr(model, "classes_") else "rmse": (score.error, score.se)}, score.measured_on


def _stored_measures(model: Any) -> tuple[Measures, str]:
    """Return the best held-out figure that a model has kept, and where it is from."""
    if (compared := _compared_measures(model))[0]:
        return compared
    if hasattr(model, "oob_curve_"):
        loss, se, source = model.oob_error_, np.nan, "out-of-bag"
        words = plain_metric(getattr(model, "classes_", None)).words
    elif isinstance(model, Tree) and "cv_loss" in (path := model.path_):
        loss, se = path.loc[path["n_leaves"] == model.n_leaves_, ["cv_loss", "cv_se"]].iloc[0]
        words, source = pruning_words(model), "cross-validation (a selection score)"
    else:
        return {}, ""
    return _squared(loss, se) if words == MSE.words else {words.lower().replace(" ", "_"): (loss, se)}, source


def _tabulate(rows: Problem, point: np.ndarray) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Return the predictions of the rows that count, by their positions, and the confusion table."""
    at, classes = np.flatnonzero(~np.isnan(point) & (rows.weights > 0)), rows.classes
    if classes is None:
        return pd.DataFrame({"observed": rows.y[at], "predicted": point[at]}, at), None
    observed, predicted, k = rows.y[at].astype(np.intp), point[at].astype(np.intp), classes.size
    predictions = pd.DataFrame({"observed": classes[observed], "predicted": classes[predicted]}, at)
    if k > _MOST_CONFUSED:
        return predictions, None
    counts = np.bincount(predicted * k + observed, None if rows.weight is None else rows.weight[at], k * k)
    return predictions, pd.DataFrame(
        counts.reshape(k, k), pd.Index(classes, name="predicted"), pd.Index(classes, name="observed")
    )
