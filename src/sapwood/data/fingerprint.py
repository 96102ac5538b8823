"""Recognising a model's training rows without keeping them."""

from typing import Literal

import numpy as np

from sapwood.data.table import Table
from sapwood.data.training import Training

_ROWS, _COLUMNS = 1024, 48
_EVERY = 32  # on a long table; so that a few hundred of its rows are still recognised


def take_fingerprint(training: Training) -> np.ndarray:
    """Return the number of rows given, and then the positions and 32-bit hashes of a spread of them."""
    rows = _spread(training.y.size, max(_ROWS, training.y.size // _EVERY))
    hashes = _hash_rows(training.table, training.y, rows)
    return np.concatenate([[training.kept.size], np.flatnonzero(training.kept)[rows], hashes])


def is_fingerprint(numbers: np.ndarray) -> bool:
    positions = numbers[1 : 1 + numbers.size // 2]
    return numbers.size % 2 == 1 and positions.size > 0 and 0 <= positions.min() <= positions.max() < numbers[0]


def recognise(fingerprint: np.ndarray, table: Table, y: np.ndarray) -> Literal["training", "overlap", "new"]:
    """Say whether these are the training rows in their order, include a good part of them, or are others."""
    n_rows, (positions, hashes) = fingerprint[0], fingerprint[1:].reshape(2, -1)
    if table.n_rows == n_rows and np.array_equal(_hash_rows(table, y, positions), hashes):
        return "training"
    found = np.isin(hashes, _hash_rows(table, y, np.arange(y.size)))
    if table.n_rows == n_rows and found.all():
        return "overlap"
    # Where training rows repeat each other, fresh rows will repeat them too: allow for that many matches.
    repeats = hashes.size - np.unique(hashes).size
    by_chance = 2 * repeats * table.n_rows / hashes.size
    expected_of_training_rows = hashes.size * min(table.n_rows / n_rows, 1)
    return "overlap" if found.sum() > max(2, 3 * by_chance + 0.25 * expected_of_training_rows) else "new"


def _spread(count: int, most: int) -> np.ndarray:
    return np.arange(min(count, most)) * count // min(count, most)


def _hash_rows(table: Table, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The positions of the rows are rising."""
    hashes = table.each_at(rows, _hash_cells, _mix(np.zeros(rows.size, np.uint64), y[rows]))
    return (np.concatenate([*hashes]) >> np.uint64(32)).astype(np.int64)


def _hash_cells(table: Table, rows: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    for j in _spread(table.n_columns, _COLUMNS):
        hashes = _mix(hashes, table.column(j)[rows])
    return hashes


def _mix(hashes: np.ndarray, values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):  # in float32, so that a table is the same after a trip through text
        rounded = values.astype(np.float32) + np.float32(0)
    rounded[rounded != rounded] = np.nan
    return (hashes ^ hashes >> np.uint64(29) ^ rounded.view(np.uint32)) * np.uint64(0x9E3779B97F4A7C15)
