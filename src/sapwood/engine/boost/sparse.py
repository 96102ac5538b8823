"""The histogram of the columns whose rows list only their unusual codes."""

import numpy as np

from sapwood.engine.boost.histograms import AHEAD, WHOLE, clear, unpack
from sapwood.engine.boost.layout import SPARSE
from sapwood.engine.boost.state import Data, Desk
from sapwood.kernels.compile import i64, routine, u64
from sapwood.kernels.machine import prefetch
from sapwood.kernels.simd import interleave, load, splat, store


@routine
def add_up_sparse(n_rows: int, first: int, stop: int, data: Data, cells: np.ndarray, desk: Desk) -> None:
    """Sum the cells of the desk's rows in ``desk.sparse``, for the sparse among a run of drawn columns."""
    places, _, starts, entries, _ = data.by_row
    sparse, whole = desk.sparse, splat(i64(0), 2)
    for d in range(first, stop):
        if places[desk.drawn[d]].kind == SPARSE:
            clear(sparse, places[desk.drawn[d]].cell, desk.offsets[d + 1] - desk.offsets[d] >> 1)
    for i in range(n_rows):
        row, ahead = i64(desk.rows[i]), i64(desk.rows[u64(i + AHEAD)])
        prefetch(starts, ahead)
        prefetch(cells, 2 * ahead if data.packing == WHOLE else ahead)
        nearer = desk.rows[u64(min(i + AHEAD // 2, n_rows - 1))]
        prefetch(entries, starts[nearer])
        prefetch(entries, starts[nearer + 1] - 1)
        if data.packing == WHOLE:
            cell = load(cells, 2 * row, 2)
        else:
            g, h = unpack(load(cells, row, 1), data.packing, data.count_bits)
            cell = interleave(g, h)
        whole += cell
        for entry in range(u64(starts[u64(row)]), u64(starts[u64(row + 1)])):
            store(sparse, 2 * entries[entry], load(sparse, 2 * entries[entry], 2) + cell)
    for d in range(first, stop):
        place, rest = places[desk.drawn[d]], whole
        if place.kind == SPARSE:
            for code in range(data.columns[desk.drawn[d]].n_bins + 1):
                rest -= load(sparse, 2 * (place.cell + code), 2)
            store(sparse, 2 * (place.cell + place.usual), rest)
