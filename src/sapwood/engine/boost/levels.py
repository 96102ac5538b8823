"""The numbers that replace a category with many levels: each level's target mean and its count.

A training row gets the mean from the other inner folds, so that its own target cannot leak into it. A *slot* is a
level, or the missing, within an inner fold; the rows that do not train make one more fold.
"""

from functools import partial

import numpy as np

from sapwood.data.folds import shuffled_folds
from sapwood.data.table import Table

Lookup = tuple[int, np.ndarray]  # a column, and a number for each of its levels

_INNER_FOLDS = 5
_MOST_TARGETS = 8  # target means of one column, where there are many classes


def class_targets(y: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the targets whose means describe a level: ``y``, each class's indicator, or a few mixes of those."""
    if n_classes <= 2:
        return y[None]
    mixes = np.random.default_rng(0).normal(size=(_MOST_TARGETS, n_classes))
    return (np.eye(n_classes) if n_classes <= _MOST_TARGETS else mixes)[:, y.astype(np.intp)]


def replace_many_levels(
    table: Table,
    n_levels: dict[int, int],
    targets: np.ndarray,
    weight: np.ndarray,
    train: np.ndarray,
    groups: np.ndarray | None,
    seed: int,
) -> tuple[Table, list[Lookup]]:
    """Return a table of the numbers that stand for the columns in ``n_levels``, and their lookups."""
    folds, inner = np.full(train.size, _INNER_FOLDS, np.uint8), np.zeros(np.count_nonzero(train), np.uint8)
    for fold, (_, held) in enumerate(shuffled_folds(_INNER_FOLDS, inner.size, seed, None, groups)):
        inner[held] = fold
    folds[train] = inner
    terms, weight = np.zeros((len(targets) + 1, train.size)), weight[train]
    terms[-1, train] = _summable(weight)
    for term, target in zip(terms, targets[:, train], strict=False):
        term[train] = _summable(weight * (target - np.average(target, weights=weight)))
    sums = sum(table.each(partial(_sum_by_slot, n_levels), folds, terms))
    by_column = np.split(sums, np.cumsum([count + 1 for count in n_levels.values()])[:-1], axis=1)
    by_slot = {j: _numbers_by_slot(found) for j, found in zip(n_levels, by_column, strict=True)}
    lookups = [(j, numbers[:-1, -1].copy()) for j, every in by_slot.items() for numbers in every]
    return table.derive(partial(_look_up, by_slot), len(lookups), folds), lookups


def _summable(values: np.ndarray) -> np.ndarray:
    """Round to the last bit of the total, so that any of the values add up exactly, in whatever order and parts."""
    step = max(np.spacing(2 * np.abs(values).sum()), 1e-300)
    return np.rint(values / step) * step


def _slots(levels: np.ndarray, n_levels: int, folds: np.ndarray) -> np.ndarray:
    return np.nan_to_num(levels, nan=n_levels).astype(np.intp) * (_INNER_FOLDS + 1) + folds


def _sum_by_slot(n_levels: dict[int, int], table: Table, folds: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Return the sums by term, level and fold, with the columns' levels end to end."""
    sums = []
    for j, count in n_levels.items():
        slots = _slots(table.column(j), count, folds)
        sums.append([np.bincount(slots, term, (count + 1) * (_INNER_FOLDS + 1)) for term in terms])
    return np.hstack(sums).reshape(len(terms), -1, _INNER_FOLDS + 1)


def _numbers_by_slot(sums: np.ndarray) -> np.ndarray:
    """Return the means over the other folds and then the count, each by level and fold."""
    totals = sums.sum(axis=2, keepdims=True)
    numbers = (totals - sums) / (totals[-1] - sums[-1] + 1)
    numbers[-1], numbers[:, -1] = totals[-1], np.nan
    return numbers


def _look_up(by_slot: dict[int, np.ndarray], table: Table, folds: np.ndarray) -> Table:
    columns: list[np.ndarray] = []
    for j, every in by_slot.items():
        slots = _slots(table.column(j), every.shape[1] - 1, folds)
        columns += [numbers.ravel()[slots] for numbers in every]
    return Table(columns, table.n_rows)
