"""The work on a shard's rows: moving them between nodes, and adding up their cells by code."""

import numpy as np

from sapwood.kernels.compile import i64, inline, routine, u64
from sapwood.kernels.machine import address_of, peek, prefetch
from sapwood.kernels.simd import load, splat, store

_AHEAD = 16  # rows


@routine
def list_rows(cells: np.ndarray, start: int, stop: int, rows: np.ndarray) -> int:
    """Write the rows that have a cell, and return their number."""
    n = 0
    for row in range(start, stop):
        rows[u64(n)] = row
        n += cells[u64(2 * row + 1)] != 0
    return n


@routine
def partition(codes: np.ndarray, goes: np.ndarray, rows: np.ndarray, out: np.ndarray) -> int:
    """Copy the rows that go left to the front of ``out`` and the others, backwards, to its end. Count the first."""
    left, right = 0, rows.size - 1
    for row in rows:
        goes_right = i64(goes[codes[row]])
        out[u64(left)] = out[u64(right)] = row
        left += 1 - goes_right
        right -= goes_right
    return left


@routine
def fill(
    by_row: np.ndarray, cells: np.ndarray, rows: np.ndarray, drawn: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> None:
    """Add the rows' cells to the drawn columns of a histogram. This loop is most of a large fit."""
    first, last = i64(drawn[0]), i64(drawn[drawn.size - 1])
    if last - first + 1 == drawn.size:  # two copies of the loop: one load a cell fewer where no column is skipped
        _fill(by_row, cells, rows, drawn, offsets, out, True)
    else:
        _fill(by_row, cells, rows, drawn, offsets, out, False)


@inline
def _fill(
    by_row: np.ndarray,
    cells: np.ndarray,
    rows: np.ndarray,
    drawn: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
    unbroken: bool,
) -> None:
    width, n, first, last = by_row.shape[1], drawn.size, i64(drawn[0]), i64(drawn[drawn.size - 1])
    for i in range(rows.size):
        ahead = i64(rows[u64(min(i + _AHEAD, rows.size - 1))])
        prefetch(by_row, ahead * width + first)
        prefetch(by_row, ahead * width + last)
        prefetch(cells, 2 * ahead)
        row = i64(rows[i])
        cell, codes = load(cells, 2 * row, 2), address_of(by_row) + row * width
        for d in range(n):
            at = offsets[d] + 2 * i64(peek(codes + (first + d if unbroken else drawn[d]), np.uint8))
            store(out, at, load(out, at, 2) + cell)


@inline
def clear(histogram: np.ndarray, start: int, stop: int) -> None:
    """Columns are padded to four cells, so these three work on whole vectors."""
    for at in range(start, stop, 8):
        store(histogram, at, splat(i64(0), 8))


@inline
def merge(partials: np.ndarray, histogram: np.ndarray, start: int, stop: int) -> None:
    for at in range(start, stop, 8):
        summed = load(partials, at, 8)
        for shard in range(1, partials.shape[0]):
            summed += load(partials, shard * partials.shape[1] + at, 8)
        store(histogram, at, summed)


@inline
def subtract(histogram: np.ndarray, part: np.ndarray, start: int, stop: int) -> None:
    for at in range(start, stop, 8):
        store(histogram, at, load(histogram, at, 8) - load(part, at, 8))
