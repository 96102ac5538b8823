"""The values of a column at which its effect is measured."""

from typing import Any

import numpy as np
import pandas as pd

from sapwood.data.column import Column
from sapwood.data.frames import Frame
from sapwood.errors import InputError
from sapwood.estimators.parameters import LIST, check, count

MAX_POINTS = 100_000


def is_discrete(column: Column) -> bool:
    return bool(column.levels) or column.kind == "boolean"


def make_grid(column: Column, values: np.ndarray, grid: Any, tail: float) -> np.ndarray:
    """Return a grid in the column's encoded numbers: the user's values, or up to so many of the column's own.

    Those are the commonest levels, or quantiles without the share ``tail`` at either end.
    """
    check("grid", grid, count(2, MAX_POINTS) | LIST)
    if hasattr(grid, "__len__"):
        return _given_grid(column, grid)
    present = values[np.isfinite(values)].astype(np.float64)
    if not present.size:
        cause = (
            "has a different text on nearly every row" if column.kind == "ignored" else "has no values in these rows"
        )
        raise InputError(f"Column {column.name!r} {cause}, so it has no effect to show.")
    distinct, counts = np.unique(present, return_counts=True)
    if distinct.size <= grid:
        return distinct
    if column.kind == "category":
        return np.sort(distinct[np.argsort(-counts, kind="stable")[:grid]])
    points = np.unique(np.quantile(present, np.linspace(tail, 1 - tail, grid), method="inverted_cdf"))
    return points if points.size > 1 else distinct[np.linspace(0, distinct.size - 1, grid).astype(np.intp)]


def _given_grid(column: Column, grid: Any) -> np.ndarray:
    if np.ndim(grid) != 1 or not 0 < len(grid) <= MAX_POINTS:
        raise InputError(f"The grid of column {column.name!r} must be a list of 1 to {MAX_POINTS:,} values.")
    given = pd.Series(list(grid))
    points = column.encode(Frame(given.to_frame(column.name)).values(0)).astype(np.float64)
    unknown = np.isnan(points) & given.notna().to_numpy()
    if unknown.any():
        raise InputError(f"grid: column {column.name!r} has no level {given.tolist()[unknown.argmax()]!r}.")
    return points


def decoded(column: Column, points: np.ndarray) -> pd.Index:
    """Return encoded numbers as the user's values."""
    if column.kind == "boolean" and np.isin(points, (0, 1)).all():
        return pd.Index(points == 1)
    if column.kind == "number" and not column.origin:
        return pd.Index(points)
    return pd.Index([column.decode(point) for point in points])
