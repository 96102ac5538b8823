"""Recognising a model's training rows without keeping them."""

from typing import Literal

import numpy as np

from sapwood.data.table import Table
from sapwood.data.training import Training
from sapwood.kernels.compile import kernel, u64
from sapwood.kernels.machine import on_stack, retyped
from sapwood.kernels.threads import spans

_ROWS, _COLUMNS = 1024, 48
_EVERY = 32  # on a long table; so that a few hundred of its rows are still recognised
_CELLS_AT_ONCE = 1 << 20


def take_fingerprint(training: Training) -> np.ndarray:
    """Return the number of rows given, and then the positions and 32-bit hashes of a spread of them."""
    rows = _spread(training.y.size, max(_ROWS, training.y.size // _EVERY))
    hashes = _hash_rows(training.table, training.y, rows)
    return np.concatenate([[training.kept.size], training.kept.nonzero()[0][rows], hashes])


def is_fingerprint(numbers: np.ndarray) -> bool:
    positions = numbers[1 : 1 + numbers.size // 2]
    is_rising = positions.size > 0 and bool((positions[:-1] <= positions[1:]).all())
    return numbers.size % 2 == 1 and is_rising and 0 <= positions[0] <= positions[-1] < numbers[0]


def recognise(fingerprint: np.ndarray, table: Table, y: np.ndarray) -> Literal["training", "overlap", "new"]:
    """Say whether these are the training rows in their order, include a good part of them, or are others."""
    n_rows, (positions, hashes) = fingerprint[0], np.array(fingerprint[1:]).reshape(2, -1)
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
    return np.arange(count) if count <= most else np.arange(most) * count // most


def _hash_rows(table: Table, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The positions of the rows are rising."""
    return np.concatenate([*table.each_at(rows, _hash_part, y[rows])])


def _hash_part(table: Table, rows: np.ndarray, y: np.ndarray) -> np.ndarray:
    hashes, columns, cells = np.zeros(rows.size, np.uint64), _spread(table.n_columns, _COLUMNS), table.columns_at(rows)
    _mix(y[None].astype(float), hashes)
    for start, stop in spans(columns.size, 1 + _CELLS_AT_ONCE // (rows.size + 1)):
        _mix(cells(columns[start:stop]).astype(float, copy=False), hashes)
    return (hashes >> 32).view(np.int64)


@kernel
def _mix(cells: np.ndarray, hashes: np.ndarray) -> None:
    rounded = on_stack(1, np.float32)  # so that a table is the same after a trip through text
    for j in range(cells.shape[0]):
        for i in range(hashes.size):
            rounded[0] = np.float32(cells[j, i]) + np.float32(0) if cells[j, i] == cells[j, i] else np.nan
            hashes[i] = (hashes[i] ^ hashes[i] >> u64(29) ^ retyped(rounded, np.uint32)[0]) * u64(0x9E3779B97F4A7C15)
