"""Leaves that are a quantile of their rows' residuals, for the losses that have no useful hessian."""

import numpy as np

from sapwood.engine.boost.leaves import ROWS, WEIGHT, G, H
from sapwood.engine.boost.state import TRAINS, Data
from sapwood.kernels.compile import inline, routine, u64
from sapwood.kernels.random import draw_below


@routine
def weighted_quantile(values: np.ndarray, weights: np.ndarray, wanted: float) -> float:
    """Return the least value at which the weights, summed in order, reach ``wanted``. Shuffles both arrays."""
    low, high = 0, values.size
    while True:
        pivot = values[low + draw_below(low, high, high - low)]
        below, weight = _move_to_front(values, weights, low, high, pivot)
        if weight >= wanted and below > low:
            high = below
            continue
        low, equal = _move_to_front(values, weights, below, high, np.nextafter(pivot, np.inf))
        wanted -= weight + equal
        if wanted <= 0 or not below < low < high:
            return pivot


@inline
def _move_to_front(values: np.ndarray, weights: np.ndarray, low: int, high: int, limit: float) -> tuple[int, float]:
    """Partition a range without a branch. Return the end of the values below ``limit``, and their weight."""
    front, summed = low, 0.0
    for i in range(low, high):
        here, there = u64(i), u64(front)
        value, weight = values[here], weights[here]
        values[here], weights[here] = values[there], weights[there]
        values[there], weights[there] = value, weight
        front += value < limit
    for i in range(low, front):
        summed += weights[u64(i)]
    return front, summed


@routine
def tally_quantiles(
    quantile: float,
    data: Data,
    scores: np.ndarray,
    leaves: np.ndarray,
    last_role: int,
    thread: int,
    n_threads: int,
    room: np.ndarray,
    tallies: np.ndarray,
) -> None:
    """Tally this thread's share of the leaves, such that ``g / h`` is the quantile. ``tallies`` is by leaf."""
    n_leaves, n = tallies.shape[0], scores.size
    values, weights, ends = room[:n], room[n : 2 * n], room[2 * n :].view(np.int64)
    for leaf in range(n_leaves + 1):
        ends[leaf] = 0
    for row in range(n):
        ends[u64(leaves[row] + 1)] += TRAINS <= data.role[row] <= last_role
    for leaf in range(n_leaves):
        ends[leaf + 1] += ends[leaf]
    total = ends[n_leaves]
    for row in range(n):
        if TRAINS <= data.role[row] <= last_role:
            at = u64(ends[leaves[row]])
            values[at], weights[at] = data.y[row] - scores[row], data.weight[row] if data.weight.size else 1.0
            ends[leaves[row]] += 1
    for leaf in range(n_leaves):
        start, stop = ends[leaf - 1] if leaf else 0, ends[leaf]
        if stop > start and (start + stop) * n_threads // (2 * total) == thread:
            weight = 0.0
            for i in range(start, stop):
                weight += weights[i]
            value = weighted_quantile(values[start:stop], weights[start:stop], quantile * weight * (1 - 1e-12))
            out = tallies[leaf]
            out[G], out[H], out[WEIGHT], out[ROWS] = value * weight, weight, weight, stop - start
