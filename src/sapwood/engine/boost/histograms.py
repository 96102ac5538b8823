"""Adding up rows' cells by code, which is most of a large fit.

A processor adds about one 64-bit integer a cycle to memory, and takes half as long again over a cell of two. So where
the rows' cells are small enough, each is *packed* into one integer: from the top, ``g``, ``h`` and a count. Packed
cells are added up in a scratch histogram, which is emptied into the real one before any field can overflow.
"""

import numpy as np

from sapwood.kernels.compile import i64, inline, routine, u64
from sapwood.kernels.machine import address_of, peek, prefetch
from sapwood.kernels.simd import interleave, load, splat, store

TILE = 64  # columns that are added up together: a cache line of codes, and a histogram that fits in L2
STRIDE = 264  # of a column in the scratch histogram; 256 would put all the columns in the same cache sets
COUNT_BITS, H_BITS = 12, 25  # of a packed cell
_AHEAD = 16  # rows

# How cells are kept. With COUNTED every `h` is 1, so the count stands for it and `g` keeps all its digits.
WHOLE, COUNTED, ROUNDED = range(3)


@inline
def fields(packing: int) -> tuple[int, int, int]:
    """Return the lowest bits of ``g`` and ``h`` in a packed cell, and the largest ``h``."""
    if packing == COUNTED:
        return COUNT_BITS, 0, (1 << COUNT_BITS) - 1
    return COUNT_BITS + H_BITS, COUNT_BITS, (1 << H_BITS) - 1


@routine
def fill(
    by_row: np.ndarray, cells: np.ndarray, rows: np.ndarray, drawn: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> None:
    """Add the rows' whole cells to the drawn columns of a histogram."""
    for i in range(rows.size):
        cell, codes = load(cells, 2 * i64(rows[i]), 2), _codes_of(by_row, cells, 2, rows, i, drawn)
        for d in range(drawn.size):
            at = offsets[d] + 2 * i64(peek(codes + drawn[d], np.uint8))
            store(out, at, load(out, at, 2) + cell)


@inline
def _codes_of(by_row: np.ndarray, cells: np.ndarray, size: int, rows: np.ndarray, i: int, drawn: np.ndarray) -> int:
    """Return the address of a listed row's codes, and start fetching a later row."""
    width, ahead = by_row.shape[1], i64(rows[u64(min(i + _AHEAD, rows.size - 1))])
    prefetch(by_row, ahead * width + drawn[0])
    prefetch(by_row, ahead * width + drawn[drawn.size - 1])
    prefetch(cells, size * ahead)
    return address_of(by_row) + i64(rows[u64(i)]) * width


@routine
def fill_packed(
    by_row: np.ndarray, cells: np.ndarray, packing: int, rows: np.ndarray, drawn: np.ndarray, scratch: np.ndarray
) -> int:
    """Add as many rows' packed cells to the scratch histogram as it is sure to hold, and return their number."""
    if drawn[drawn.size - 1] - drawn[0] + 1 == drawn.size:  # a copy of the loop with one load a cell fewer
        return _fill_packed(by_row, cells, packing, rows, drawn, scratch, True)
    return _fill_packed(by_row, cells, packing, rows, drawn, scratch, False)


@inline
def _fill_packed(
    by_row: np.ndarray,
    cells: np.ndarray,
    packing: int,
    rows: np.ndarray,
    drawn: np.ndarray,
    scratch: np.ndarray,
    unbroken: bool,
) -> int:
    g_shift, h_shift, h_room = fields(packing)
    g_room, h_mask, first = (1 << 63 - g_shift) - 1, h_room, i64(drawn[0])
    count = min(rows.size, (1 << COUNT_BITS) - 1)
    for i in range(count):
        cell, codes = cells[rows[i]], _codes_of(by_row, cells, 1, rows, i, drawn)
        g_room, h_room = g_room - abs(cell >> g_shift), h_room - (cell >> h_shift & h_mask)
        if g_room | h_room < 0:
            return i
        for d in range(drawn.size):
            scratch[u64(d * STRIDE + peek(codes + (first + d if unbroken else drawn[d]), np.uint8))] += cell
    return count


@inline
def unpack(
    scratch: np.ndarray, n_codes: int, packing: int, count_bits: int, is_first: bool, out: np.ndarray, at: int
) -> None:
    """Empty a column of the scratch histogram into ``out[at:]``: in place of what is there, or on top of it."""
    g_shift, h_shift, h_mask = fields(packing)
    for code in range(0, n_codes, 8):
        packed = load(scratch, code, 8)
        store(scratch, code, splat(i64(0), 8))
        h = (packed >> h_shift & h_mask) << count_bits | packed & (1 << COUNT_BITS) - 1
        cells = interleave(packed >> g_shift, h)
        store(out, at + 2 * code, cells if is_first else cells + load(out, at + 2 * code, 16))


@inline
def clear(histogram: np.ndarray, start: int, stop: int) -> None:
    """Columns are padded to eight cells, so these three work on whole vectors."""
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
