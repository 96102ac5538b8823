"""Ways to shuffle a column: among all rows, or among rows that the other columns make alike."""

from dataclasses import replace

import numpy as np

from sapwood.data.column import Column
from sapwood.data.schema import Schema
from sapwood.data.table import Table
from sapwood.data.training import Training
from sapwood.estimators.tree import Tree, TreeClassifier, TreeRegressor

_LEVELS = 12  # the commonest, which the tree tells apart; the rest are one class
_FITTED_ROWS = 20_000


def shuffled(values: np.ndarray, cells: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """Return the values in a random order, in which each stays within its cell."""
    order = rng.permutation(values.size)
    if cells is None:
        return values[order]
    result = np.empty_like(values)
    result[np.argsort(cells, kind="stable")] = values[order[np.argsort(cells[order], kind="stable")]]
    return result


def cells_of(schema: Schema, table: Table, column: int, used: np.ndarray) -> np.ndarray:
    """Return each row's leaf in a pruned tree that predicts a column from the other ``used`` ones.

    Strobl et al. take the cells from the cuts of each tree of a forest. A tree of the column's own serves
    boosted models too, and it is one cell, so a plain shuffle, where the others say nothing about the column.
    """
    others = [j for j in used if j != column]
    if not others:
        return np.zeros(table.n_rows, np.int32)
    known = Table([table.column(j) for j in others], table.n_rows)
    target, classes = _as_target(schema.columns[column], table.column(column))
    rows = np.linspace(0, table.n_rows - 1, min(table.n_rows, _FITTED_ROWS)).astype(np.intp)
    of_others, ones = replace(schema, columns=tuple(schema.columns[j] for j in others)), np.ones(rows.size)
    tree: Tree = (TreeRegressor if classes is None else TreeClassifier)(cv=3, n_jobs=1)
    tree.fit_prepared(Training(of_others, known.take(rows), target[rows], ones, classes, None, ones > 0, None))
    return tree.ensemble_.leaves(known)[:, 0]


def _as_target(column: Column, values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Return ranks, which no outlier or missing value upsets, or else classes."""
    _, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    if column.kind != "category":
        return (np.cumsum(counts) - counts / 2)[positions], None
    rank = np.argsort(np.argsort(-counts, kind="stable"))
    return np.minimum(rank, _LEVELS - 1)[positions].astype(float), np.arange(min(counts.size, _LEVELS))
