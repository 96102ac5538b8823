"""Adding the values of the leaves that the circuit found.

A tree's ``leaves`` are the low byte of each row's leaf number, and after those the high bytes.
"""

import numpy as np

from sapwood.kernels.compile import inline, u64
from sapwood.kernels.machine import prefetch
from sapwood.kernels.simd import load, pick, store
from sapwood.model.plan import GROUP
from sapwood.model.questions import ROWS
from sapwood.model.slices import MOST_SLICED, add_sliced


@inline
def add_numbers(values: np.ndarray, slices: np.ndarray, n_leaves: int, leaves: np.ndarray, sums: np.ndarray) -> None:
    """Add one tree's leaves, of one output."""
    if MOST_SLICED and n_leaves <= MOST_SLICED:
        add_sliced(slices, n_leaves, leaves, sums[:ROWS])
    elif n_leaves <= 256:
        for i in range(0, ROWS, 8):
            store(sums, i, load(sums, i, 8) + pick(values, leaves, i, 8))
    else:
        for i in range(ROWS):
            sums[i] += values[u64(leaves[i] | leaves[ROWS + i] << 8), 0]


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
