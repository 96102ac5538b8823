"""Adding the values of the leaves that the circuit found.

A tree's ``leaves`` are the low byte of each row's leaf number, and after those the high bytes.
"""

import numpy as np

from sapwood.kernels.compile import inline, u64
from sapwood.kernels.lookup import TABLE_BYTES, permute
from sapwood.kernels.machine import prefetch
from sapwood.kernels.simd import load, pick, resize, shuffler, store, view, where
from sapwood.model.plan import GROUP, ROWS

_TABLE = TABLE_BYTES // 4  # halves of leaf values that one instruction looks up
_SMALL = {32: 96, 8: 16, 0: 0}[_TABLE]  # leaves, up to which that is quicker than loading each
_STRIDE = 64 if _TABLE == 32 else 32  # rows, in four vectors of halves
# Pairing lanes is cheapest within 16 bytes. So the rows are first dealt out in the order that this undoes.
_ORDER = np.arange(_STRIDE).reshape(4, -1, 2, 2).swapaxes(1, 2).ravel()
_pair = shuffler(*np.c_[_ORDER, _STRIDE + _ORDER].ravel().tolist())
_deal = shuffler(*np.argsort(_ORDER).repeat(4).tolist())


@inline
def add_numbers(values: np.ndarray, n_leaves: int, leaves: np.ndarray, room: np.ndarray, sums: np.ndarray) -> None:
    """Add one tree's leaves, of one output. ``room`` has a uint32 for each row."""
    if _SMALL and n_leaves <= _SMALL:
        _add_from_registers(values, n_leaves, leaves, room, sums)
    elif n_leaves <= 256:
        for i in range(0, ROWS, 8):
            store(sums, i, load(sums, i, 8) + pick(values, leaves, i, 8))
    else:
        for i in range(ROWS):
            sums[i] += values[u64(leaves[i] | leaves[ROWS + i] << 8), 0]


@inline
def _add_from_registers(
    values: np.ndarray, n_leaves: int, leaves: np.ndarray, room: np.ndarray, sums: np.ndarray
) -> None:
    """Look up the low and the high halves of the values' bits apart, as twice as many halves fit in a register."""
    lows, highs = room, room[_SMALL + 32 :]
    for first in range(0, n_leaves, 32):
        whole = view(load(values, first, 32), np.int64)
        store(lows, first, resize(whole, np.uint32))
        store(highs, first, resize(whole >> 32, np.uint32))
    first_lows, first_highs = load(lows, 0, _TABLE), load(highs, 0, _TABLE)
    for i in range(0, ROWS, _STRIDE):
        some = load(leaves, i, _STRIDE)
        leaf = view(_deal(some, some), np.uint32)
        low, high = permute(first_lows, leaf), permute(first_highs, leaf)
        for first in range(_TABLE, n_leaves, _TABLE):
            is_here = leaf & 256 - _TABLE == first
            low = where(is_here, permute(load(lows, first, _TABLE), leaf), low)
            high = where(is_here, permute(load(highs, first, _TABLE), leaf), high)
        store(sums, i, load(sums, i, _STRIDE) + view(_pair(low, high), np.float64))


@inline
def add_vectors(values: np.ndarray, starts: np.ndarray, leaves: np.ndarray, sums: np.ndarray) -> None:
    """Add the leaves of a group of trees, which begin at ``starts``, eight outputs at a time."""
    first, end = starts[0], starts[GROUP]
    firsts = (8 * first, 8 * starts[1], 8 * starts[2], 8 * starts[3])
    for part in range(values.shape[0]):
        ahead = (part + 1) * values.shape[1] + first if part + 1 < values.shape[0] else end
        for i in range(ROWS):
            prefetch(values, 8 * (ahead + min(i, end - first)))  # a model of such leaves seldom fits in the cache
            summed = load(sums, 8 * (part * ROWS + i), 8)
            for k in range(GROUP):
                summed += load(values[part], firsts[k] + 8 * leaves[u64(2 * ROWS * k + i)], 8)
            store(sums, 8 * (part * ROWS + i), summed)
