"""How the prediction moves with one column, or with two."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sapwood.analysis.explain.ale import local_effects
from sapwood.analysis.explain.grids import MAX_POINTS, decoded, make_grid
from sapwood.analysis.explain.inputs import (
    choose_rows,
    ensemble_of,
    output_classes,
    output_name,
    overwrite,
    read_rows,
    require_room,
    rows_text,
)
from sapwood.analysis.explain.sweep import mean_predictions, row_predictions
from sapwood.analysis.result import Result
from sapwood.data.column import Column
from sapwood.data.table import Table
from sapwood.errors import InputError
from sapwood.estimators.base import Estimator
from sapwood.estimators.parameters import check, one_of

_POINTS, _PAIR_POINTS, _TAIL = 50, 20, 0.01
_TITLES = {"average": "Partial dependence on", "individual": "Each row's dependence on", "ale": "Local effects of"}


@dataclass(repr=False, eq=False)
class Dependence(Result):
    """``table`` has ``value`` and ``effect`` and, where they apply, ``row``, ``second_value`` and ``class``.

    Attributes:
        effects: The same numbers by rows (for individual curves), each column's grid, and outputs.
        grids: Each column's grid, in its encoded numbers.
        deciles: Those of the first column, to show where the rows lie.
        rows: The positions of the rows that were used.
    """

    _drawn_by = "dependence_plots.draw_dependence"

    kind: str
    columns: list[Column]
    grids: list[np.ndarray]
    effects: np.ndarray
    classes: list[Any]
    output: str
    deciles: np.ndarray
    rows: np.ndarray
    n_given: int

    @cached_property
    def table(self) -> pd.DataFrame:
        sides = {"row": pd.Index(self.rows)} if self.kind == "individual" else {}
        sides |= dict(zip(("value", "second_value"), map(decoded, self.columns, self.grids), strict=False))
        if self.classes:
            sides["class"] = pd.Index(self.classes)
        positions = np.indices([len(side) for side in sides.values()]).reshape(len(sides), -1)
        cells = {name: side[at] for (name, side), at in zip(sides.items(), positions, strict=True)}
        return pd.DataFrame({**cells, "effect": self.effects.ravel()})

    @property
    def title(self) -> str:
        return f"{_TITLES[self.kind]} {' and '.join(str(column.name) for column in self.columns)}"

    @property
    def notes(self) -> list[str]:
        rows = rows_text(self.rows.size, self.n_given)
        meanings = {
            "average": f"the mean {self.output} over {rows}, with every row set to the value",
            "individual": f"the row's {self.output} when it is set to the value",
            "ale": f"the change in the {self.output}, added up from small steps of {rows} and centred",
        }
        return [f"The effect is {meanings[self.kind]}."]


def partial_dependence(
    model: Estimator,
    X: Any,
    column: Any,
    grid: Any = None,
    kind: str = "average",
    *,
    scale: str = "raw",
    max_rows: int | None = None,
) -> Dependence:
    """Return the model's output as one column, or a pair, runs over a grid.

    Args:
        column: A name or a position, or a pair of them.
        grid: The values, or the most points; for a pair, one of these for each. By default 50 points, or 20 by 20.
        kind: ``"average"`` is the mean over the rows with the column overwritten, ``"individual"`` has a curve
            for each row, and ``"ale"`` gives accumulated local effects.
        scale: ``"raw"`` is that of ``predict_raw``, such as a boosted classifier's log odds, and ``"response"``
            that of ``predict`` or ``predict_proba``. For trees and forests they are the same.
        max_rows: More rows than this are sampled. The grid still comes from all of them.
    """
    ensemble_of(model)
    return dependence_of(model, read_rows(model, X), column, grid, kind, scale, max_rows)


def dependence_of(
    model: Estimator, given: Table, column: Any, grid: Any, kind: str, scale: str, max_rows: int | None
) -> Dependence:
    """As ``partial_dependence``, for rows that are encoded already."""
    check("kind", kind, one_of(*_TITLES))
    check("scale", scale, one_of("raw", "response"))
    ensemble, raw = model.ensemble_, scale == "raw"
    chosen = [ensemble.schema.index(name) for name in (column if isinstance(column, list | tuple) else [column])]
    if not 1 <= len(set(chosen)) == len(chosen) <= 2:
        raise InputError(f"column must be one column or two different ones, not {column!r}.")
    columns, values = [ensemble.schema.columns[j] for j in chosen], [given.column(j) for j in chosen]
    sample = choose_rows(given.n_rows, max_rows)
    table = given if sample.size == given.n_rows else given.take(sample)
    wishes = zip(columns, values, _grid_wishes(grid, len(chosen)), strict=True)
    grids = [make_grid(*wish, tail=0 if kind == "ale" else _TAIL) for wish in wishes]
    shape = [points.size for points in grids]
    if math.prod(shape) > MAX_POINTS:
        raise InputError(f"The grid has {math.prod(shape):,} points, and the limit is {MAX_POINTS:,}.")
    mesh = overwrite(ensemble, dict(zip(chosen, map(np.ravel, np.meshgrid(*grids, indexing="ij")), strict=True)))

    def predict(rows: np.ndarray, others: list[np.ndarray]) -> np.ndarray:
        outputs = ensemble.raw(table.take(rows).replace(dict(zip(chosen, others, strict=True))), model._threads)
        return outputs if raw else ensemble.respond(outputs).reshape(rows.size, -1)[:, -ensemble.n_outputs :]

    if kind == "ale":
        effects = local_effects(predict, columns, [x[sample] for x in values], grids)
    elif kind == "average":
        effects = mean_predictions(ensemble, table, mesh, model._threads, raw)
    else:
        shape.insert(0, table.n_rows)
        require_room(math.prod(shape) * ensemble.n_outputs, "The individual curves")
        effects = row_predictions(ensemble, table, mesh, model._threads, raw)
    present = values[0][np.isfinite(values[0])]
    deciles = np.quantile(present, np.arange(1, 10) / 10, method="inverted_cdf") if present.size else present
    classes, output = output_classes(model), output_name(model, raw)
    return Dependence(kind, columns, grids, effects.reshape(*shape, -1), classes, output, deciles, sample, given.n_rows)


def _grid_wishes(grid: Any, n_columns: int) -> list[Any]:
    if n_columns == 1:
        return [_POINTS if grid is None else grid]
    wishes = list(grid) if hasattr(grid, "__len__") else [grid, grid]
    if len(wishes) != 2:
        raise InputError("For a pair of columns, grid must be a number of points, or a grid for each column.")
    return [_PAIR_POINTS if wish is None else wish for wish in wishes]
