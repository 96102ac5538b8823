"""The byte codes that a booster learns from.

A category with many levels is replaced by numbers: each level's target mean and its count. A training row gets
the mean from the other inner folds, so that its own target cannot leak into it.
"""

from dataclasses import dataclass

import numpy as np

from sapwood.data.codes import Codes, make_codes, padded
from sapwood.data.folds import shuffled_folds
from sapwood.data.table import Table
from sapwood.engine.boost.state import COLUMN
from sapwood.kernels.compile import kernel, u64
from sapwood.kernels.threads import spans, thread_map

MAX_BINS = 255
_INNER_FOLDS = 5
_MOST_TARGETS = 8  # target means of one column, where there are many classes


@dataclass(frozen=True, eq=False)
class Inputs:
    """A column's ``feature`` counts the lookups on from the table's columns."""

    columns: np.ndarray
    source: np.ndarray  # each one's column of the table
    edges: np.ndarray
    by_column: np.ndarray
    by_row: np.ndarray
    lookups: list[tuple[int, np.ndarray]]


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


def make_inputs(
    codes: Codes,
    directions: np.ndarray,
    threads: int,
    numbers: Table | None = None,
    lookups: list[tuple[int, np.ndarray]] | None = None,
    bin_rows: int | None = None,
) -> Inputs:
    """Gather the table's columns that can be split, and then the numbers that replace some of them."""
    lookups, n, p = lookups or [], codes.n_rows, codes.columns.size
    source = np.array([*range(p), *(j for j, _ in lookups)])
    parts = [codes] + (
        [make_codes(numbers, np.zeros(len(lookups), int), 63, threads, None, bin_rows)] if numbers else []
    )
    every = np.concatenate([part.columns for part in parts])
    every["first"][p:] += codes.edges.size
    kept = np.setdiff1d(np.arange(source.size), source[p:])
    if kept.size == p and not lookups:
        by_column = codes.data.reshape(p, padded(n))
    else:
        starts = every["start"][kept]
        by_column = np.array([parts[int(j >= p)].data[at : at + padded(n)] for j, at in zip(kept, starts, strict=True)])
    columns = np.zeros(kept.size, COLUMN)
    for name in ("n_bins", "first", "is_category"):
        columns[name] = every[name][kept]
    columns["feature"], columns["direction"] = kept, directions[source[kept]]
    columns["cell"][1:] = np.cumsum((columns["n_bins"] + 4) // 4 * 4)[:-1]
    by_row = np.empty((padded(n), kept.size), np.uint8)
    thread_map(
        lambda span: _transpose(by_column, *span, by_row), spans(padded(n), 256 + (1 << 20) // kept.size), threads
    )
    return Inputs(columns, source[kept], np.concatenate([part.edges for part in parts]), by_column, by_row, lookups)


@kernel
def _transpose(by_column: np.ndarray, start: int, stop: int, by_row: np.ndarray) -> None:
    for first in range(start, stop, 64):
        for j in range(by_column.shape[0]):
            for row in range(first, min(first + 64, stop)):
                by_row[u64(row), j] = by_column[j, u64(row)]
