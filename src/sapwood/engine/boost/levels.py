"""The numbers that replace a category with many levels: each level's target mean and its count.

A training row gets the mean from the other inner folds, so that its own target cannot leak into it.
"""

import numpy as np

from sapwood.data.folds import shuffled_folds
from sapwood.data.table import Table

_INNER_FOLDS = 5
_MOST_TARGETS = 8  # target means of one column, where there are many classes


def level_numbers(
    levels: np.ndarray, n_levels: int, targets: np.ndarray, weight: np.ndarray, train: np.ndarray, inner: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return, for each mean and for the count, the number of each level and that of each row."""
    codes = np.nan_to_num(levels, nan=n_levels).astype(np.intp)
    slots = codes[train] * _INNER_FOLDS + inner

    def sums(values: np.ndarray) -> np.ndarray:
        return np.bincount(slots, values, (n_levels + 1) * _INNER_FOLDS).reshape(-1, _INNER_FOLDS)

    weights, numbers = sums(weight[train]), []
    level_weight = weights.sum(axis=1)
    for target in targets[:, train]:
        summed = sums(weight[train] * (target - np.average(target, weights=weight[train])))
        by_level = summed.sum(axis=1) / (level_weight + 1)
        by_row = by_level[codes]
        by_row[train] = ((summed.sum(axis=1)[:, None] - summed) / (level_weight[:, None] - weights + 1)).ravel()[slots]
        numbers.append((by_level[:-1], by_row))
    numbers.append((level_weight[:-1], level_weight[codes]))
    for _, by_row in numbers:
        by_row[codes == n_levels] = np.nan
    return numbers


def class_targets(y: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the targets whose means describe a level: ``y``, each class's indicator, or a few mixes of those."""
    if n_classes <= 2:
        return y[None]
    mixes = np.random.default_rng(0).normal(size=(_MOST_TARGETS, n_classes))
    return (np.eye(n_classes) if n_classes <= _MOST_TARGETS else mixes)[:, y.astype(np.intp)]


def replace_many_levels(
    table: Table,
    n_levels: np.ndarray,
    many: np.ndarray,
    targets: np.ndarray,
    weight: np.ndarray,
    train: np.ndarray,
    groups: np.ndarray | None,
    seed: int,
) -> tuple[Table, list[tuple[int, np.ndarray]]]:
    """Return a table of the numbers that stand for the columns ``many``, and their lookups."""
    inner = np.zeros(np.count_nonzero(train), np.intp)
    for fold, (_, held) in enumerate(shuffled_folds(_INNER_FOLDS, inner.size, seed, None, groups)):
        inner[held] = fold
    found = [
        (j, *pair) for j in many for pair in level_numbers(table.column(j), n_levels[j], targets, weight, train, inner)
    ]
    return Table([by_row for _, _, by_row in found], table.n_rows), [(int(j), by_level) for j, by_level, _ in found]
