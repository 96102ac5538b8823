"""Looking up a few floats in registers, which hold more entries of a narrower table.

So the floats' bits are cut into *slices*, halves with AVX-512 and otherwise bytes. Each slice is looked up on its own,
and the results are zipped together again.
"""

import numpy as np

from sapwood.kernels.compile import inline
from sapwood.kernels.lookup import HAS_AVX2, HAS_AVX512, permute, settled
from sapwood.kernels.memory import aligned
from sapwood.kernels.simd import lane_numbers, load, shuffler, store, view, where

_SLICE, _N_SLICES = (np.uint32, 2) if HAS_AVX512 else (np.uint8, 8)
ENTRIES = 32 if HAS_AVX512 else 16  # of one table
MOST_SLICED = 3 * ENTRIES if HAS_AVX2 else 0  # floats, up to which this is quicker than loading each
_STRIDE = 64 if HAS_AVX512 else 32  # look-ups at a time, and the bytes of a register


def _zipping(size: int) -> np.ndarray:
    """Return the lanes in the order that zipping two vectors takes them. It is cheapest within 16 bytes."""
    return np.arange(_STRIDE).reshape(-1, _STRIDE // 16, 2, 8 // size).swapaxes(1, 2).ravel()


_zip_bytes, _zip_pairs, _zip_halves = (
    shuffler(*np.c_[_zipping(size), _STRIDE + _zipping(size)].ravel().tolist()) for size in (1, 2, 4)
)
# Zipping moves the rows. So they are first dealt out in the order that it undoes.
_ROWS = _zipping(4) if HAS_AVX512 else _zipping(1)[_zipping(2)][_zipping(4)]
_deal = shuffler(*np.argsort(_ROWS).reshape(8 // _N_SLICES, -1).T.ravel().tolist())
_four_times = shuffler(*[*range(16)] * 4)


def slice_up(values: np.ndarray) -> np.ndarray:
    """Return a multiple of ``ENTRIES`` floats as tables of slices. Each run of ``ENTRIES`` keeps its place."""
    tables = aligned((values.size // ENTRIES, _N_SLICES, ENTRIES), _SLICE)
    tables[:] = values.view(_SLICE).reshape(-1, ENTRIES, _N_SLICES).swapaxes(1, 2)
    return tables.reshape(-1, _N_SLICES)


@inline
def add_sliced(slices: np.ndarray, count: int, indices: np.ndarray, sums: np.ndarray) -> None:
    """Add to each sum the float, of the first ``count``, that its byte points at. Reads 64 bytes too many."""
    if count <= ENTRIES:  # with a constant count, the loops over the tables unroll
        _add(slices, ENTRIES, indices, sums)
    elif count <= 2 * ENTRIES:
        _add(slices, 2 * ENTRIES, indices, sums)
    else:
        _add(slices, 3 * ENTRIES, indices, sums)


@inline
def _add(slices: np.ndarray, count: int, indices: np.ndarray, sums: np.ndarray) -> None:
    ahead = _dealt(load(indices, 0, _STRIDE))
    for i in range(0, sums.size, _STRIDE):
        dealt, ahead = ahead, _dealt(load(indices, i + _STRIDE, _STRIDE))  # or all that follows would wait for it
        found = _zip_halves(_half(slices, 0, count, dealt), _half(slices, 1, count, dealt))
        store(sums, i, load(sums, i, _STRIDE) + view(found, np.float64))


@inline
def _dealt(indices: np.ndarray) -> np.ndarray:
    dealt = view(settled(_deal(indices, indices)), _SLICE)
    if not HAS_AVX512:
        return dealt
    four = _four_times(dealt, dealt)  # a register for each byte of the lanes, as shifts are quicker than shuffles
    return four >> (lane_numbers(four) >> 4 << 3)


@inline
def _half(slices: np.ndarray, half: int, count: int, indices: np.ndarray) -> np.ndarray:
    """Return the low or the high 32 bits of the floats."""
    if HAS_AVX512:
        return _slice(slices, half, count, indices)
    low = _zip_bytes(_slice(slices, 4 * half, count, indices), _slice(slices, 4 * half + 1, count, indices))
    high = _zip_bytes(_slice(slices, 4 * half + 2, count, indices), _slice(slices, 4 * half + 3, count, indices))
    return view(settled(_zip_pairs(view(settled(low), np.uint16), view(settled(high), np.uint16))), np.uint32)


@inline
def _slice(slices: np.ndarray, k: int, count: int, indices: np.ndarray) -> np.ndarray:
    found = permute(load(slices, k * ENTRIES, ENTRIES), indices if HAS_AVX512 else indices + 112)
    for first in range(ENTRIES, count, ENTRIES):
        table = load(slices, first * _N_SLICES + k * ENTRIES, ENTRIES)
        if HAS_AVX512:
            found = where(indices & 256 - ENTRIES == first, permute(table, indices), found)
        else:  # another table's indices reach 128, and an "or" is twice as quick as a choice
            found = found | permute(table, (indices ^ first) + 112)
    return found
