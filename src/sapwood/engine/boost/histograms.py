"""Adding up rows' cells by code, which is most of a large fit.

A processor adds about one 64-bit integer a cycle to memory, and takes half as long again over a cell of two. So where
the rows' cells are small enough, each is *packed* into one integer: from the top, ``g``, ``h`` and a count. Rows are
added up in a scratch histogram, which is emptied into the node's before any field can overflow.

A node's histogram holds running sums, since those subtract as well as cells do. A column has all its ``g`` and then
all its ``h``: entry ``k`` sums the codes 1 to ``k``. The missing rows are the node less the last entry.
"""

import numpy as np

from sapwood.engine.boost.state import Data, Desk
from sapwood.engine.scan import Running, run_up
from sapwood.kernels.compile import i64, inline, routine, u64
from sapwood.kernels.machine import address_of, prefetch
from sapwood.kernels.scatter import STRIDE, add_by_code
from sapwood.kernels.simd import interleave, load, shuffler, splat, store

COUNT_BITS, H_BITS = 12, 25  # of a packed cell
_AHEAD = 16  # rows; a list of them has that much room to spare
_ONE_UP, _TWO_UP, _FOUR_UP = (shuffler(*range(8 - step, 16 - step)) for step in (1, 2, 4))
_LAST = shuffler(*[7] * 8)

# How cells are kept. With COUNTED every `h` is 1, so the count stands for it and `g` keeps all its digits.
WHOLE, COUNTED, ROUNDED = range(3)


@inline
def fields(packing: int) -> tuple[int, int, int]:
    """Return the lowest bits of ``g`` and ``h`` in a packed cell, and the largest ``h``."""
    if packing == COUNTED:
        return COUNT_BITS, 0, (1 << COUNT_BITS) - 1
    return COUNT_BITS + H_BITS, COUNT_BITS, (1 << H_BITS) - 1


@inline
def running_sums(histogram: np.ndarray, offsets: np.ndarray, d: int, score: np.ndarray) -> Running:
    """Return those of drawn column ``d``."""
    start, stop = u64(offsets[d]), u64(offsets[d + 1])
    middle = (start + stop) >> u64(1)
    return Running(histogram[start:middle], histogram[middle:stop], score)


@routine
def add_up_dense(
    n_rows: int, first: int, stop: int, data: Data, cells: np.ndarray, desk: Desk, out: np.ndarray
) -> None:
    """Write the histogram of the desk's rows, for the dense among a run of drawn columns: a tile at most."""
    done, n, dense = 0, 0, data.by_row.dense
    for d in range(first, stop):
        byte = data.by_row.places[desk.drawn[u64(d)]].byte
        desk.tile[0, u64(n)], desk.tile[1, u64(n)] = byte, d
        n += byte >= 0
    while n:
        if data.packing == WHOLE:
            reached = _fill(dense, cells, desk.rows, n_rows, desk.tile[0, :n], desk.scratch)
        else:
            reached = _fill_packed(dense, cells, data.packing, desk.rows, done, n_rows, desk.tile[0, :n], desk.scratch)
        for k in range(n):
            sums = running_sums(out, desk.offsets, i64(desk.tile[1, k]), desk.running.score)
            if data.packing == WHOLE:
                run_up(desk.scratch, k * STRIDE + 1, sums.g.size, sums)
                _clear(desk.scratch, k * STRIDE, sums.g.size)
            else:
                _empty_packed(desk.scratch[k * STRIDE :], data.packing, data.count_bits, done > 0, sums)
        done = reached
        if done == n_rows:
            return


@routine
def add_up_sparse(
    n_rows: int, first: int, stop: int, data: Data, cells: np.ndarray, desk: Desk, out: np.ndarray
) -> None:
    """Write the histogram of the desk's rows, for the sparse among a run of drawn columns."""
    places, _, starts, entries, _ = data.by_row
    sparse, whole = desk.sparse, splat(i64(0), 2)
    for d in range(first, stop):
        if places[desk.drawn[d]].byte < 0:
            _clear(sparse, places[desk.drawn[d]].cell, desk.offsets[d + 1] - desk.offsets[d] >> 1)
    for i in range(n_rows):
        row, ahead = i64(desk.rows[i]), i64(desk.rows[u64(i + _AHEAD)])
        prefetch(starts, ahead)
        prefetch(cells, ahead if data.packing else 2 * ahead)
        prefetch(entries, starts[desk.rows[u64(min(i + _AHEAD // 2, n_rows - 1))]])
        if data.packing == WHOLE:
            cell = load(cells, 2 * row, 2)
        else:
            g, h = _unpack(load(cells, row, 1), data.packing, data.count_bits)
            cell = interleave(g, h)
        whole += cell
        for entry in range(u64(starts[u64(row)]), u64(starts[u64(row + 1)])):
            store(sparse, 2 * entries[entry], load(sparse, 2 * entries[entry], 2) + cell)
    for d in range(first, stop):
        place, rest = places[desk.drawn[d]], whole
        if place.byte < 0:
            for code in range(data.columns[desk.drawn[d]].n_bins + 1):
                rest -= load(sparse, 2 * (place.cell + code), 2)
            store(sparse, 2 * (place.cell + place.usual), rest)
            sums = running_sums(out, desk.offsets, d, desk.running.score)
            run_up(sparse, place.cell + 1, sums.g.size, sums)


@routine
def _fill(
    by_row: np.ndarray, cells: np.ndarray, rows: np.ndarray, n_rows: int, drawn: np.ndarray, scratch: np.ndarray
) -> int:
    width, first, last = by_row.shape[1], i64(drawn[0]), i64(drawn[drawn.size - 1])
    for i in range(n_rows):
        row, ahead = i64(rows[u64(i)]), i64(rows[u64(i + _AHEAD)])
        prefetch(by_row, ahead * width + first)
        prefetch(by_row, ahead * width + last)
        prefetch(cells, 2 * ahead)
        add_by_code(scratch, load(cells, 2 * row, 2), address_of(by_row) + row * width, drawn, drawn.size)
    return n_rows


@routine
def _fill_packed(
    by_row: np.ndarray,
    cells: np.ndarray,
    packing: int,
    rows: np.ndarray,
    start: int,
    stop: int,
    drawn: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Add as many of ``rows[start:stop]`` as the scratch histogram is sure to hold, and return where they end."""
    width, first, last = by_row.shape[1], i64(drawn[0]), i64(drawn[drawn.size - 1])
    h_room = (1 << fields(packing)[0]) - 1
    g_room, below_g, stop = (1 << 63) - 1 - h_room, h_room, min(stop, start + (1 << COUNT_BITS) - 1)
    for i in range(start, stop):
        row, ahead = i64(rows[u64(i)]), i64(rows[u64(i + _AHEAD)])
        prefetch(by_row, ahead * width + first)
        prefetch(by_row, ahead * width + last)
        prefetch(cells, ahead)
        cell, codes = cells[u64(row)], address_of(by_row) + row * width
        g_room, h_room = g_room - abs(cell), h_room - (cell & below_g)
        if g_room | h_room < 0:
            return i
        if last - first + 1 == drawn.size:  # one load a cell fewer
            add_by_code(scratch, cell, codes + first, None, drawn.size)
        else:
            add_by_code(scratch, cell, codes, drawn, drawn.size)
    return stop


@inline
def _clear(cells: np.ndarray, first: int, count: int) -> None:
    for at in range(2 * first, 2 * (first + count), 8):
        store(cells, at, splat(i64(0), 8))


@inline
def _unpack(packed: np.ndarray, packing: int, count_bits: int) -> tuple[np.ndarray, np.ndarray]:
    g_shift, h_shift, h_mask = fields(packing)
    return packed >> g_shift, (packed >> h_shift & h_mask) << count_bits | packed & (1 << COUNT_BITS) - 1


@inline
def _empty_packed(scratch: np.ndarray, packing: int, count_bits: int, on_top: bool, sums: Running) -> None:
    zero, before = splat(i64(0), 8), splat(-scratch[0], 8)
    for k in range(0, sums.g.size, 8):
        packed = load(scratch, k, 8)
        store(scratch, k, zero)
        packed += _ONE_UP(zero, packed)
        packed += _TWO_UP(zero, packed)
        packed += _FOUR_UP(zero, packed)
        packed, before = packed + before, before + _LAST(packed, packed)
        g, h = _unpack(packed, packing, count_bits)
        if on_top:
            g, h = g + load(sums.g, k, 8), h + load(sums.h, k, 8)
        store(sums.g, k, g)
        store(sums.h, k, h)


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
