"""Adding up rows' cells by code, which is most of a large fit.

A processor adds about one 64-bit integer a cycle to memory, and takes half as long again over a cell of two. So where
the rows' cells are small enough, each is *packed* into one integer: from the top, ``g``, ``h`` and a count. Rows are
added up in a scratch histogram, which is emptied into the node's before any field can overflow.

A node's histogram holds running sums, since those subtract as well as cells do. A column has all its ``g`` and then
all its ``h``: entry ``k`` sums the codes 1 to ``k``. The missing rows are the node less the last entry.
"""

import numpy as np

from sapwood.engine.boost.layout import SHARED, SPARSE
from sapwood.engine.boost.state import Data, Desk
from sapwood.engine.scan import Running, run_up, run_up_lanes
from sapwood.kernels.compile import Record, i64, inline, routine, u64
from sapwood.kernels.lookup import WIDTH
from sapwood.kernels.machine import address_of, peek, prefetch, prefetch_address
from sapwood.kernels.scatter import STRIDE, add_by_code
from sapwood.kernels.simd import lane, load, shuffler, splat, store

COUNT_BITS, H_BITS = 12, 25  # of a packed cell
AHEAD = 48  # rows; a list of them has that much room to spare
_LAST, _FRONT, _BACK = shuffler(*[WIDTH - 1] * WIDTH), shuffler(0, 1), shuffler(2, 3)

# How cells are kept. With COUNTED every `h` is 1, so the count stands for it and `g` keeps all its digits.
WHOLE, COUNTED, ROUNDED = range(3)


@inline
def fields(packing: int) -> tuple[int, int, int]:
    """Return the lowest bits of ``g`` and ``h`` in a packed cell, and the largest ``h``."""
    if packing == COUNTED:
        return COUNT_BITS, 0, (1 << COUNT_BITS) - 1
    return COUNT_BITS + H_BITS, COUNT_BITS, (1 << H_BITS) - 1


@inline
def running_sums(histogram: np.ndarray, desk: Desk, d: int) -> Running:
    """Return those of drawn column ``d``."""
    start, size = u64(desk.offsets[d] & desk.wrap), u64(desk.offsets[d + 1] - desk.offsets[d]) >> u64(1)
    return Running(histogram[start : start + size], histogram[start + size : start + size + size], desk.running.score)


@routine
def add_up_tile(n_rows: int, first: int, stop: int, data: Data, cells: np.ndarray, desk: Desk, out: np.ndarray) -> None:
    """Write the histogram of the desk's rows, for a run of drawn columns in at most ``TILE`` bytes.

    The sparse among them are summed already.
    """
    for d in range(first, stop if data.by_row.n_sparse_cells else first):
        place = data.by_row.places[desk.drawn[u64(d)]]
        if place.kind == SPARSE:
            sums = running_sums(out, desk, d)
            run_up(desk.sparse, place.cell + 1, sums.g.size, sums, False)
    done, size, tile = 0, 2 if data.packing == WHOLE else 1, desk.tile[: _list_bytes(first, stop, data, desk)]
    while tile.size:
        reached = done + _fill(data, cells, desk.rows[done:n_rows], tile, desk.scratch)
        for d in range(first, stop):
            place = data.by_row.places[desk.drawn[u64(d)]]
            if place.kind == SPARSE:
                continue
            sums = running_sums(out, desk, d)
            counters = desk.scratch[size * STRIDE * desk.in_tile[u64(place.byte)] :]
            if place.kind == SHARED:
                _take_digit(counters, place, size, desk.digits)
                counters = desk.digits
            if data.packing == WHOLE:
                run_up(counters, 1, sums.g.size, sums, True)
            else:
                _empty_packed(counters, data.packing, data.count_bits, done > 0, sums)
        for d in range(first, stop):
            place = data.by_row.places[desk.drawn[u64(d)]]
            if place.kind == SHARED and desk.owners[desk.in_tile[u64(place.byte)]] == d:
                clear(desk.scratch, size * STRIDE * desk.in_tile[u64(place.byte)] // 2, size * place.n_values // 2)
        done = reached
        if done == n_rows:
            return


@inline
def _list_bytes(first: int, stop: int, data: Data, desk: Desk) -> int:
    """List in ``desk.tile`` the bytes of a row that hold these drawn columns, each once, and count them."""
    n = 0
    for d in range(first, stop):
        place = data.by_row.places[desk.drawn[u64(d)]]
        at = desk.in_tile[u64(place.byte)]
        if place.kind != SPARSE and not (at < n and desk.tile[at] == place.byte):
            desk.tile[u64(n)], desk.owners[u64(n)], desk.in_tile[u64(place.byte)] = place.byte, d, n
            n += 1
    return n


@inline
def _take_digit(counters: np.ndarray, place: Record, size: int, out: np.ndarray) -> None:
    """Sum a shared byte's counters, of ``size`` integers each, by one column's code. ``out`` is all zero."""
    run, first, end = size * place.worth, size * place.least, size * place.n_values
    period = run * place.n_digits
    if place.worth == 1:
        for at in range(0, period, 8):
            summed, start = splat(i64(0), 8), at
            while start < end:  # a range would first divide by its step
                summed, start = summed + load(counters, start, 8), start + period
            store(out, first + at, summed)
    else:
        for digit in range(place.n_digits):
            halves, start = splat(i64(0), 4), digit * run
            while start < end:
                for at in range(start, start + run, 8):
                    halves += load(counters, at, 4) + load(counters, at + 4, 4)
                start += period
            pair = _FRONT(halves, halves) + _BACK(halves, halves)
            out[u64(first + size * digit)] = lane(pair, 0)
            out[u64(first + size * digit + size - 1)] += lane(pair, 1)


@inline
def _fetch(first: int, span: int, is_unbroken: bool) -> None:
    """Start fetching a tile's bytes of a row. Where a third of the columns or more are drawn, that is all of them."""
    prefetch_address(first)
    prefetch_address(first + span)
    if not is_unbroken and span > 64:
        prefetch_address(first + 64)
        prefetch_address(first + min(span, 128))


@inline
def _fill(data: Data, cells: np.ndarray, rows: np.ndarray, tile: np.ndarray, scratch: np.ndarray) -> int:
    """Add as many of the rows as the scratch histogram is sure to hold, and return their number."""
    codes, width, first = address_of(data.by_row.dense), data.by_row.dense.shape[1], i64(tile[0])
    is_unbroken = True
    for k in range(tile.size):
        is_unbroken &= tile[k] == first + k
    if is_unbroken:  # one load a cell fewer
        return _add_rows(codes + first, width, cells, data.packing, rows, None, tile.size, scratch)
    return _add_rows(codes, width, cells, data.packing, rows, tile, tile.size, scratch)


@routine
def _add_rows(
    codes: int,
    width: int,
    cells: np.ndarray,
    packing: int,
    rows: np.ndarray,
    tile: np.ndarray | None,
    n_bytes: int,
    scratch: np.ndarray,
) -> int:
    first, span = codes, n_bytes - 1
    if tile is not None:
        first, span = codes + tile[0], i64(tile[n_bytes - 1]) - i64(tile[0])
    if packing == WHOLE:
        for i in range(rows.size):
            row, ahead = i64(rows[u64(i)]), i64(peek(address_of(rows) + 4 * (i + AHEAD), np.uint32))
            _fetch(first + ahead * width, span, tile is None)
            prefetch(cells, 2 * ahead)
            add_by_code(scratch, load(cells, 2 * row, 2), codes + row * width, tile, n_bytes)
        return rows.size
    below_g, most = (1 << fields(packing)[0]) - 1, min(rows.size, (1 << COUNT_BITS) - 1)
    g_room, h_room = (1 << 63) - 1 - below_g, below_g
    for i in range(most):
        row, ahead = i64(rows[u64(i)]), i64(peek(address_of(rows) + 4 * (i + AHEAD), np.uint32))
        _fetch(first + ahead * width, span, tile is None)
        prefetch(cells, ahead)
        cell = cells[u64(row)]
        g_room, h_room = g_room - abs(cell), h_room - (cell & below_g)
        if g_room | h_room < 0:
            return i
        add_by_code(scratch, cell, codes + row * width, tile, n_bytes)
    return most


@inline
def clear(cells: np.ndarray, first: int, count: int) -> None:
    for at in range(2 * first, 2 * (first + count), 8):
        store(cells, at, splat(i64(0), 8))


@inline
def unpack(packed: np.ndarray, packing: int, count_bits: int) -> tuple[np.ndarray, np.ndarray]:
    g_shift, h_shift, h_mask = fields(packing)
    return packed >> g_shift, (packed >> h_shift & h_mask) << count_bits | packed & (1 << COUNT_BITS) - 1


@inline
def _empty_packed(scratch: np.ndarray, packing: int, count_bits: int, on_top: bool, sums: Running) -> None:
    zero, before = splat(i64(0), WIDTH), splat(-scratch[0], WIDTH)
    for k in range(0, sums.g.size, WIDTH):
        packed = run_up_lanes(load(scratch, k, WIDTH), 1)
        store(scratch, k, zero)
        packed, before = packed + before, before + _LAST(packed, packed)
        g, h = unpack(packed, packing, count_bits)
        if on_top:
            g, h = g + load(sums.g, k, WIDTH), h + load(sums.h, k, WIDTH)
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
