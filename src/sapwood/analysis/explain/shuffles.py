"""Ways to shuffle a column: among all rows, or among rows that the other columns make alike."""

import numpy as np

from sapwood.analysis.explain.inputs import choose_rows
from sapwood.analysis.explain.probes import only, probe_tree, ranks
from sapwood.data.schema import Schema
from sapwood.data.table import Table

_LEVELS = 12  # the commonest, which the tree tells apart; the rest are one class
_FITTED_ROWS = 20_000


def shuffled(values: np.ndarray, cells: np.ndarray | None, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the values in ``count`` random orders, in which each stays within its cell."""
    orders = np.array([rng.permutation(values.size) for _ in range(count)])
    if cells is None:
        return values[orders]
    by_cell = np.take_along_axis(orders, np.argsort(cells[orders], kind="stable"), axis=1)
    result = np.empty(orders.shape, values.dtype)
    result[:, np.argsort(cells, kind="stable")] = values[by_cell]
    return result


def cells_of(schema: Schema, table: Table, column: int, used: np.ndarray) -> np.ndarray:
    """Return each row's leaf in a pruned tree that predicts a column from the other ``used`` ones.

    Strobl et al. take the cells from the cuts of each tree of a forest. A tree of the column's own serves
    boosted models too, and it is one cell, so a plain shuffle, where the others say nothing about the column.
    """
    others = [j for j in used if j != column]
    if not others:
        return np.zeros(table.n_rows, np.int32)
    rows = choose_rows(table.n_rows, _FITTED_ROWS)
    values, is_category = table.column(column), schema.columns[column].kind == "category"
    target, classes = _commonest_levels(values) if is_category else (ranks(values), None)
    tree = probe_tree(schema, table.take(rows), others, target[rows], classes)
    return tree.ensemble_.leaves(only(table, others))[:, 0]


def _commonest_levels(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    _, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    rank = np.argsort(np.argsort(-counts, kind="stable"))
    return np.minimum(rank, _LEVELS - 1)[positions].astype(float), np.arange(min(counts.size, _LEVELS))
