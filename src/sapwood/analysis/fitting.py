"""Fitting any estimator to some rows of a problem, and asking it about others."""

from collections.abc import Iterator
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.utils.validation import has_fit_parameter

from sapwood.analysis.metrics import Forecast
from sapwood.analysis.problem import Problem
from sapwood.analysis.splits import HELD_SHARE, folds, hold_out
from sapwood.analysis.stages import as_forecast, staged, staged_out_of_bag
from sapwood.data.parts import PartedFrame
from sapwood.data.training import Training
from sapwood.errors import InputError
from sapwood.estimators.base import Estimator
from sapwood.estimators.tree import Tree


def task_of(model: Any) -> str:
    if isinstance(model, type) or not hasattr(model, "__sklearn_tags__") or is_classifier(model) == is_regressor(model):
        raise InputError(f"{model!r} is not a regressor or a classifier, such as sapwood.ForestRegressor().")
    return "classification" if is_classifier(model) else "regression"


class Trainer:
    """Fits models to some rows of a problem. Sapwood's models share one encoding of those rows, and its bins."""

    def __init__(self, problem: Problem, rows: np.ndarray) -> None:
        self.rows, self._positions, self._n_given = problem.take(rows), rows, problem.n_rows
        self._prepared: dict[str, Training] = {}

    def fit(self, model: Any, threads: int | None = None) -> Any:
        """Return a fitted copy of a model, whose own held-out rows follow the problem's groups or time."""
        model, rows = clone(model), self.rows
        if (cv := self._inner_cv(model)) is not None:
            model.set_params(cv=cv)
        if isinstance(weights := getattr(model, "class_weight", None), dict) and rows.classes is not None:
            absent = np.delete(rows.classes, np.unique(rows.y).astype(np.intp)).tolist()  # from these rows
            model.set_params(class_weight={label: x for label, x in weights.items() if label not in absent})
        if not isinstance(model, Estimator):
            return self._fit_other(model)
        key = repr((getattr(model, "class_weight", None), model.categorical_features))
        if key not in self._prepared:
            self._prepared[key] = model.prepare(rows.X, rows.target, rows.weight, rows.groups)
        if threads and not self._prepared[key].table.is_remote:  # workers have threads of their own
            model.n_jobs = threads
        return model.fit_prepared(self._prepared[key], **rows.options)

    def _inner_cv(self, model: Any) -> Any:
        cv, rows, is_ours = getattr(model, "cv", "none"), self.rows, isinstance(model, Estimator)
        if (
            hasattr(cv, "__len__")
            and not isinstance(cv, str)
            and len(cv) == self._n_given
            and np.isscalar(next(iter(cv)))
        ):
            return np.asarray(cv)[self._positions]
        if not isinstance(cv, Integral | None) or (is_ours and not _validates(model)):
            return None
        if rows.time is not None and (latest := hold_out(rows, rows.usable, HELD_SHARE, 0)):
            ids = np.full(rows.n_rows, -1, np.int8)
            ids[latest[0].held] = 0
            return ids if is_ours else [tuple(latest[0])]
        if rows.groups is not None and not is_ours:
            return [tuple(split) for split in folds(rows, cv or 5, 0)]
        return None

    def _fit_other(self, model: Any) -> Any:
        rows, options = self.rows, {}
        if rows.weight is not None:
            from sklearn.pipeline import Pipeline

            step, last = model.steps[-1] if isinstance(model, Pipeline) else ("", model)
            if not has_fit_parameter(last, "sample_weight"):
                raise InputError(f"{type(last).__name__} takes no sample_weight.")
            options[f"{step}__sample_weight" if step else "sample_weight"] = rows.weight
        try:
            return model.fit(_table_for(model, rows), rows.labels, **options)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{type(model).__name__} could not be fitted: {error}") from error


def _validates(model: Any) -> bool:
    """Say whether one of our models holds rows out while it fits."""
    return model.pruning is not None if isinstance(model, Tree) else model.n_estimators == "auto"


def _table_for(model: Any, rows: Problem) -> Any:
    """Only our trees take a table in parts. A constant needs none, and other libraries know pandas best."""
    if isinstance(model, DummyClassifier | DummyRegressor):
        return np.empty((rows.n_rows, 0))
    X = rows.X.collect() if isinstance(rows.X, PartedFrame) and not isinstance(model, Estimator) else rows.X
    return X.to_pandas() if isinstance(X, pa.Table) and not type(model).__module__.startswith("sapwood") else X


def forecast(model: Any, rows: Problem) -> Forecast:
    """Return a fitted model's predictions, as one stage. A classifier without probabilities is sure of each."""
    X, classes = _table_for(model, rows), rows.classes
    if rows.offset is not None:  # `predict` cannot share offsets out among a table's parts
        return as_forecast(model, model.ensemble_.respond((model.predict_raw(X) + rows.offset)[:, None])[None], classes)
    if classes is None:
        return Forecast(np.asarray(model.predict(X), float).reshape(1, rows.n_rows))
    if isinstance(model, Estimator) and not isinstance(model, Tree):  # a tree settles ties in its own way
        return as_forecast(model, model.predict_proba(X)[None], classes)
    point = pd.Index(classes).get_indexer(np.ravel(model.predict(X)))[None].astype(float)
    if not hasattr(model, "predict_proba"):
        return Forecast(point, (point[..., None] == np.arange(classes.size)).astype(float))
    return Forecast(point, as_forecast(model, np.asarray(model.predict_proba(X))[None], classes).proba)


def forecasts(
    model: Any, rows: Problem, counts: np.ndarray | None, out_of_bag: bool, threads: int
) -> Iterator[Forecast]:
    """Yield a model's predictions after each of ``counts`` trees or, without those, as it stands."""
    if counts is not None:
        stages = staged_out_of_bag if out_of_bag else partial(staged, offset=rows.offset)
        for response in stages(model, model.encode(rows.X), counts, threads):
            yield as_forecast(model, response, rows.classes)
    elif out_of_bag:
        response = model.oob_prediction_
        yield as_forecast(model, response[None], rows.classes)
    else:
        yield forecast(model, rows)
