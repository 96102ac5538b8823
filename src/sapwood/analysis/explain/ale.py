"""Accumulated local effects (Apley and Zhu): each row moves only across its own step of the grid.

So the model is never asked about a mix of values that lies far from all rows, as it is for partial dependence.
"""

from collections.abc import Callable

import numpy as np

from sapwood.analysis.explain.grids import is_discrete
from sapwood.data.column import Column
from sapwood.errors import InputError

# Takes the positions of rows, and other values for them in each chosen column. Returns their outputs.
Predict = Callable[[np.ndarray, list[np.ndarray]], np.ndarray]


def local_effects(
    predict: Predict, columns: list[Column], values: list[np.ndarray], grids: list[np.ndarray]
) -> np.ndarray:
    """Return the centred effect of one column, or the pure interaction of two, by grid points and outputs."""
    for column, grid in zip(columns, grids, strict=True):
        if column.kind == "category" and len(columns) == 2:
            raise InputError(f"kind='ale' on a pair needs columns with an order, and {column.name!r} has none.")
        ranked = np.sort(grid) if column.kind == "category" else grid
        if grid.size < 2 or not (np.diff(ranked) > 0).all():
            raise InputError(f"kind='ale' needs two or more rising values of {column.name!r}, with none missing.")
    if len(columns) == 2:
        return _second_order(predict, values, grids)
    return (_over_levels if is_discrete(columns[0]) else _over_numbers)(predict, values[0], grids[0])


def _over_numbers(predict: Predict, values: np.ndarray, grid: np.ndarray) -> np.ndarray:
    rows, (step,) = _locate([values], [grid])
    effects, counts = _accumulate(predict, rows, step, grid)
    return effects - counts @ (effects[:-1] + effects[1:]) / (2 * rows.size)


def _over_levels(predict: Predict, values: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """The step between two neighbouring levels is measured on the rows of both."""
    rows = _require_rows(np.isin(values, grid))
    order = np.argsort(grid)
    level = order[np.searchsorted(grid[order], values[rows])]
    step = np.concatenate([level - 1, level])
    inside = (step >= 0) & (step < grid.size - 1)
    effects, _ = _accumulate(predict, np.tile(rows, 2)[inside], step[inside], grid)
    return effects - effects[level].mean(axis=0)


def _accumulate(
    predict: Predict, rows: np.ndarray, step: np.ndarray, grid: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    means, counts = _cell_means(predict(rows, [grid[step + 1]]) - predict(rows, [grid[step]]), step, grid.size - 1)
    return np.pad(means.cumsum(axis=0), ((1, 0), (0, 0))), counts


def _second_order(predict: Predict, values: list[np.ndarray], grids: list[np.ndarray]) -> np.ndarray:
    """A cell without rows adds nothing."""
    rows, (a, b) = _locate(values, grids)
    shape = (grids[0].size - 1, grids[1].size - 1)
    corners = [predict(rows, [grids[0][a + i], grids[1][b + j]]) for i in (0, 1) for j in (0, 1)]
    means, counts = _cell_means(
        corners[0] - corners[1] - corners[2] + corners[3], a * shape[1] + b, shape[0] * shape[1]
    )
    counts = counts.reshape(*shape, 1)
    effects = np.pad(means.reshape(*shape, -1).cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0), (0, 0)))
    for _ in grids:  # take off what is left of the first column's own effect, then turn and do the other's
        rises = np.diff(effects, axis=0)
        own = (counts * (rises[:, :-1] + rises[:, 1:]) / 2).sum(axis=1) / np.maximum(counts.sum(axis=1), 1)
        effects[1:] -= own.cumsum(axis=0)[:, None]
        effects, counts = effects.swapaxes(0, 1), counts.swapaxes(0, 1)
    middles = (effects[:-1, :-1] + effects[:-1, 1:] + effects[1:, :-1] + effects[1:, 1:]) / 4
    return (effects - (counts * middles).sum(axis=(0, 1)) / rows.size).reshape(-1, effects.shape[2])


def _locate(values: list[np.ndarray], grids: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the rows within the grids, and their steps. A step includes its upper end, and the first both."""
    pairs = list(zip(values, grids, strict=True))
    rows = _require_rows(np.all([(grid[0] <= x) & (x <= grid[-1]) for x, grid in pairs], axis=0))
    return rows, [np.maximum(np.searchsorted(grid, x[rows]) - 1, 0) for x, grid in pairs]


def _require_rows(inside: np.ndarray) -> np.ndarray:
    if not inside.any():
        raise InputError("No row lies within the grid, so there is no local effect to measure.")
    return np.flatnonzero(inside)


def _cell_means(changes: np.ndarray, cell: np.ndarray, n_cells: int) -> tuple[np.ndarray, np.ndarray]:
    counts = np.bincount(cell, minlength=n_cells)
    sums = np.column_stack([np.bincount(cell, output, n_cells) for output in changes.T])
    return sums / np.maximum(counts, 1)[:, None], counts
