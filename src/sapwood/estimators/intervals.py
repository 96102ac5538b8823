"""Prediction intervals: a conformal quantile of held-out residuals, scaled by a small model of their size.

The size model sees the columns and the prediction. It is fitted on one half of the held-out rows and scores the
other, both ways round, so the scaled residuals that calibrate it are as new to it as a test row's.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sapwood.data.column import Column
from sapwood.data.schema import Schema
from sapwood.data.table import Table
from sapwood.data.training import Training
from sapwood.errors import InputError
from sapwood.estimators.parameters import NOT_NEGATIVE, check, number
from sapwood.model.checks import check_ensemble, require, require_vector
from sapwood.model.ensemble import Ensemble
from sapwood.model.features import make_features
from sapwood.model.nodes import Trees, join_trees

_MOST_ROWS, _MOST_COLUMNS, _MOST_LEVELS = 20_000, 24, 32
_ROWS_FOR_A_MODEL = 100
_FLOOR = 0.15  # of the mean size, below which no row's size is believed

SizeModel = Callable[[Training], Ensemble]


class Calibration(NamedTuple):
    scores: np.ndarray  # sizes of residuals over their predicted size, rising
    shares: np.ndarray  # of the weight, up to and with each score; a new row's own weight makes the rest
    mean_size: float
    columns: np.ndarray  # that the size model sees, before the prediction
    trees: Trees | None  # of the size model, whose mean is 1
    intercept: float = 0.0
    divisor: float = 1.0

    def size_model(self, schema: Schema) -> Ensemble | None:
        if self.trees is None:
            return None
        features = make_features(self.columns.size + 1)
        return Ensemble(
            _narrow(schema, self.columns), features, self.trees, np.array([self.intercept]), "identity", self.divisor
        )

    def interval(
        self, schema: Schema, table: Table, prediction: np.ndarray, coverage: float, threads: int
    ) -> np.ndarray:
        check("coverage", coverage, number("a share between 0 and 1", lambda v: 0 < v < 1))
        at = int(np.searchsorted(self.shares, coverage * (1 - 1e-12)))
        if at == self.scores.size:
            raise InputError(f"{at:,} held-out rows can vouch for a coverage of {self.shares[-1]:.4f} at most.")
        half = np.full(prediction.size, self.scores[at] * self.mean_size)
        if model := self.size_model(schema):
            half *= _sizes(model, _widen(table, self.columns, prediction), threads)
        return np.column_stack([prediction - half, prediction + half])


def restore_calibration(saved: dict[str, Any] | None, schema: Schema) -> Calibration | None:
    """Return the calibration that a model file holds, checked."""
    if saved is None:
        return None
    found = Calibration(**saved)._replace(trees=None if saved["trees"] is None else Trees(**saved["trees"]))
    require_vector(found.scores, np.float64, None, "the calibration")
    require_vector(found.shares, np.float64, found.scores.size, "the calibration")
    require_vector(found.columns, np.int64, None, "the calibration")
    require(found.scores.size and 0 <= found.scores.min() <= found.scores.max() < np.inf, "the calibration is wrong")
    require(np.isin(found.columns, np.arange(len(schema.columns))).all(), "the calibration names an unknown column")
    check("mean_size", found.mean_size, NOT_NEGATIVE)
    if model := found.size_model(schema):
        check_ensemble(model)
    return found


def calibrate(
    model: Ensemble, table: Table, y: np.ndarray, weight: np.ndarray, prediction: np.ndarray, fit: SizeModel, seed: int
) -> Calibration | None:
    """``prediction`` is NaN for the rows that were not held out. Return ``None`` if none was."""
    rows = np.flatnonzero((prediction == prediction) & (weight > 0))
    if not rows.size:
        return None
    rows = np.random.default_rng([seed, 4]).choice(rows, min(rows.size, _MOST_ROWS), replace=False)
    scores, weight = np.abs(y[rows] - prediction[rows]), weight[rows]
    mean_size, sizes = float(np.average(scores, weights=weight)), None
    scores /= mean_size or 1.0
    gains = np.where(model.schema.n_levels > _MOST_LEVELS, -1, model.gain_by_column())
    columns = np.sort(np.argsort(-gains, kind="stable")[: min(_MOST_COLUMNS, np.count_nonzero(gains >= 0))])
    if rows.size >= _ROWS_FOR_A_MODEL and mean_size:
        schema, wide = _narrow(model.schema, columns), _widen(table.take(rows), columns, prediction[rows])
        halves, target = (
            np.array_split(np.arange(rows.size), 2),
            np.minimum(scores, np.quantile(scores, 0.99) or np.inf),
        )
        tables, both = [wide.take(half) for half in halves], []
        for half, part, other, other_part in zip(halves, tables, halves[::-1], tables[::-1], strict=True):
            kept = np.ones(half.size, bool)
            both.append(
                fit(Training(schema, part, target[half], weight[half] / weight[half].mean(), None, None, kept, None))
            )
            scores[other] /= _sizes(both[-1], other_part, 1)
        sizes = replace(
            both[0],
            trees=join_trees([part.trees for part in both]),
            intercept=(both[0].intercept + both[1].intercept) / 2,
        )
    order = np.argsort(scores)
    shares = np.cumsum(weight[order]) / (weight.sum() + weight.mean())
    if sizes is None:
        return Calibration(scores[order], shares, mean_size, columns, None)
    return Calibration(
        scores[order], shares, mean_size, columns, sizes.trees, float(sizes.intercept[0]), 2 * sizes.divisor
    )


def _narrow(schema: Schema, columns: np.ndarray) -> Schema:
    return Schema((*(schema.columns[j] for j in columns), Column("prediction")), schema.named)


def _widen(table: Table, columns: np.ndarray, prediction: np.ndarray) -> Table:
    return Table([*map(table.column, columns), prediction], table.n_rows)


def _sizes(model: Ensemble, table: Table, threads: int) -> np.ndarray:
    return np.maximum(model.raw(table, threads)[:, 0], _FLOOR)
