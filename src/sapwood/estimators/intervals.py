"""Prediction intervals: a conformal quantile of held-out residuals, scaled by a small model of their size.

The size model sees the columns and the *guides*: the prediction and, for a large forest, the spread of its trees. The
residuals that calibrate it are scaled by predictions that they had no part in, as a test row's would be. A large
forest's interval is also shifted by curves of those inputs, and then stretched, if need be, to hold the prediction.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sapwood.data.column import Column
from sapwood.data.schema import Schema
from sapwood.data.table import Table
from sapwood.data.training import Training
from sapwood.errors import InputError
from sapwood.estimators.curves import Curves, fit_curves
from sapwood.estimators.parameters import FLAG, NOT_NEGATIVE, check, number
from sapwood.kernels.threads import spans
from sapwood.model.checks import check_ensemble, require, require_vector
from sapwood.model.ensemble import Ensemble
from sapwood.model.features import make_features
from sapwood.model.nodes import Trees

_MOST_ROWS, _MOST_COLUMNS, _MOST_LEVELS, _MOST_TERMS = 20_000, 24, 32, 500
_ROWS_FOR_A_MODEL = 100
_FLOOR = 0.15  # of the mean size, below which no row's size is believed
_BLUR = 0.5  # without it, 90% intervals covered 70% on one column of two values
_SPREAD_TREES = 100
TREES_FOR_A_SHIFT = 300  # with fewer, the curves would take a good part of the fit's time

Guides = list[np.ndarray]
SizeModel = Callable[[Training], tuple[Ensemble, np.ndarray]]  # which also predicts each row without its help


class Calibration(NamedTuple):
    scores: np.ndarray  # sizes of residuals over their predicted size, rising
    shares: np.ndarray  # of the weight, up to and with each score; a new row's own weight makes the rest
    mean_size: float
    columns: np.ndarray  # that the size model sees, before the guides
    trees: Trees | None  # of the size model, whose mean is 1
    intercept: float = 0.0
    divisor: float = 1.0
    shift: Curves | None = None  # of the table's columns and the guides, which then include the spread
    is_signed: bool = True  # unless many targets were seen and none was negative

    def size_model(self, schema: Schema) -> Ensemble | None:
        if self.trees is None:
            return None
        narrow = _narrow(schema, self.columns, 2 if self.shift else 1)
        features = make_features(len(narrow.columns))
        return Ensemble(narrow, features, self.trees, np.array([self.intercept]), "identity", self.divisor)

    def interval(
        self, model: Ensemble, table: Table, prediction: np.ndarray, coverage: float, threads: int
    ) -> np.ndarray:
        check("coverage", coverage, number("a share between 0 and 1", lambda v: 0 < v < 1))
        at = int(np.searchsorted(self.shares, coverage * (1 - 1e-12)))
        if at == self.scores.size:
            raise InputError(f"{at:,} held-out rows can vouch for a coverage of {self.shares[-1]:.4f} at most.")
        half, guides, shift = np.full(prediction.size, self.scores[at] * self.mean_size), [prediction], np.zeros(1)
        if self.shift:
            guides.append(_spread(model, table, threads))
            shift = self.shift.at(_reader(table, guides))
        if sizes := self.size_model(model.schema):
            half *= np.maximum(sizes.raw(_widen(table, self.columns, guides), threads)[:, 0], _FLOOR)
        half = np.maximum(half, _rounding(model, prediction))
        low = prediction + shift - half if self.is_signed else np.maximum(prediction + shift - half, 0)
        return np.column_stack([np.minimum(low, prediction), np.maximum(prediction + shift + half, prediction)])


def restore_calibration(saved: dict[str, Any] | None, schema: Schema) -> Calibration | None:
    """Return the calibration that a model file holds, checked."""
    if saved is None:
        return None
    kinds: dict[str, Any] = {"trees": Trees, "shift": Curves}
    records = {name: kind(**saved[name]) for name, kind in kinds.items() if saved.get(name) is not None}
    found = Calibration(**saved | records)
    require_vector(found.scores, np.float64, None, "the calibration")
    require_vector(found.shares, np.float64, found.scores.size, "the calibration")
    require_vector(found.columns, np.int64, None, "the calibration")
    require(found.scores.size and 0 <= found.scores.min() <= found.scores.max() < np.inf, "the calibration is wrong")
    require(np.isin(found.columns, np.arange(len(schema.columns))).all(), "the calibration names an unknown column")
    check("is_signed", found.is_signed, FLAG)
    check("mean_size", found.mean_size, NOT_NEGATIVE)
    if found.shift:
        found.shift.check(len(schema.columns) + 2)
    if model := found.size_model(schema):
        check_ensemble(model)
    return found


def calibrate(
    model: Ensemble,
    table: Table,
    y: np.ndarray,
    weight: np.ndarray,
    guides: Guides,
    fit: SizeModel,
    seed: int,
    spread: np.ndarray | None = None,
) -> Calibration | None:
    """The guides are NaN for the rows that were not held out. Return ``None`` if none was.

    Among like rows, a lower out-of-bag prediction gives away a higher target. Noise by the trees' ``spread`` hides it.
    """
    rows = np.flatnonzero(~np.isnan(sum(guides)) & (weight > 0))
    if not rows.size:
        return None
    random = np.random.default_rng([seed, 4])
    rows = random.choice(rows, min(rows.size, _MOST_ROWS), replace=False)
    residuals, weight, guides = y[rows] - guides[0][rows], weight[rows], [guide[rows] for guide in guides]
    if spread is not None:
        guides[0] += _BLUR * np.minimum(spread[rows], _BLUR * np.abs(residuals).mean()) * random.normal(size=rows.size)
    gains = np.where(model.schema.n_levels > _MOST_LEVELS, -1, model.gain_by_column())
    ranked = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains >= 0)]
    columns, is_modelled = np.sort(ranked[:_MOST_COLUMNS]), rows.size >= _ROWS_FOR_A_MODEL and residuals.any()
    table = table.take(rows) if is_modelled else table
    shift, shifts, sizes = None, np.zeros(rows.size), None
    if is_modelled and len(guides) > 1:
        shift, shifts = _fit_shift(model, table, guides, ranked, residuals, weight)
    scores = np.abs(residuals - shifts)
    mean_size = float(np.average(scores, weights=weight))
    scores /= mean_size or 1.0
    if is_modelled:
        schema = _narrow(model.schema, columns, len(guides))
        target, kept = np.minimum(scores, np.quantile(scores, 0.96) or np.inf), np.ones(rows.size, bool)
        wide, scaled = _widen(table, columns, guides), weight / weight.mean()
        sizes, expected = fit(Training(schema, wide, target, scaled, None, None, kept, None))
        scores /= np.maximum(expected, _FLOOR)
    scores[np.sign(residuals) * np.sign(residuals - shifts) < 0] = 0  # between the prediction and the centre
    order = np.argsort(scores)
    shares = np.cumsum(weight[order]) / (weight.sum() + weight.mean())
    found = Calibration(
        scores[order], shares, mean_size, columns, None, shift=shift, is_signed=bool(y.min() < 0 or not is_modelled)
    )
    if sizes is None:
        return found
    return found._replace(trees=sizes.trees, intercept=float(sizes.intercept[0]), divisor=sizes.divisor)


def _rounding(model: Ensemble, prediction: np.ndarray) -> np.ndarray:
    """Return the error that adding up the trees can make, which is all the error of a target without noise."""
    summed = np.abs(prediction - model.intercept)
    return np.finfo(float).eps * (4 * np.abs(prediction) + model.trees.n_trees / 4 * summed)


def _fit_shift(
    model: Ensemble, table: Table, guides: Guides, ranked: np.ndarray, residuals: np.ndarray, weight: np.ndarray
) -> tuple[Curves, np.ndarray]:
    """Outliers, and rows on which the trees differ, count for less."""
    columns = [table.n_columns, table.n_columns + 1, *ranked[: _MOST_TERMS + 1]]
    is_category = np.append(model.schema.n_levels > 0, [False, False])
    limit, doubt = np.quantile(np.abs(residuals), 0.99), guides[1] / (guides[1].mean() or 1) + 0.3
    most_terms = min(model.trees.n_trees, _MOST_TERMS)  # which keeps the cost a small share of the forest's
    return fit_curves(
        _reader(table, guides), columns, is_category, np.clip(residuals, -limit, limit), weight / doubt, most_terms
    )


def _spread(forest: Ensemble, table: Table, threads: int) -> np.ndarray:
    """Return the standard deviation of each row's predictions by the forest's first trees."""
    some = forest.part(0, min(forest.trees.n_trees, _SPREAD_TREES))
    values, roots = some.trees.nodes["cut"], some.trees.starts[:-1]
    runs = (table.take(np.arange(*span)) for span in spans(table.n_rows, 20_000))
    return np.concatenate([[], *(values[some.leaves(run, threads) + roots].std(axis=1, ddof=1) for run in runs)])


def _reader(table: Table, guides: Guides) -> Callable[[int], np.ndarray]:
    return lambda j: table.column(j) if j < table.n_columns else guides[j - table.n_columns]


def _narrow(schema: Schema, columns: np.ndarray, n_guides: int) -> Schema:
    guides = (Column("prediction"), Column("spread"))[:n_guides]
    return Schema((*(schema.columns[j] for j in columns), *guides), schema.named)


def _widen(table: Table, columns: np.ndarray, guides: Guides) -> Table:
    return Table([*map(table.column, columns), *guides], table.n_rows)
