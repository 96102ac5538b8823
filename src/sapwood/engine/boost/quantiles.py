"""Leaves that are a quantile of their rows' residuals, for the losses that have no useful hessian."""

import numpy as np

from sapwood.engine.boost.leaves import ROWS, WEIGHT, G, H
from sapwood.engine.boost.state import TRAINS, Data
from sapwood.kernels.compile import inline, routine, u64
from sapwood.kernels.random import draw_below
from sapwood.kernels.simd import lane_numbers, load, splat, total, where


@routine
def weighted_quantile(values: np.ndarray, weights: np.ndarray, wanted: float) -> float:
    """Return the least value at which the weights, summed in order, reach ``wanted``.

    Overwrites both arrays, and reads up to seven elements past their ends.
    """
    n = values.size
    while True:
        pivot = values[draw_below(n, n, n)]
        below, up_to = _weights_about(values, weights, n, pivot)
        if below < wanted <= up_to:
            return pivot
        side, kept = -1.0 if wanted <= below else 1.0, 0
        for i in range(n):
            value = values[u64(kept)] = values[i]
            weights[u64(kept)] = weights[i]
            kept += side * value > side * pivot
        if kept == 0:
            return pivot
        n, wanted = kept, wanted - up_to if side > 0 else wanted


@inline
def _weights_about(values: np.ndarray, weights: np.ndarray, n: int, pivot: float) -> tuple[float, float]:
    """Return the weight of the first ``n`` values that are below the pivot, and of those up to and with it."""
    below = up_to = splat(0.0, 8)
    for i in range(0, n, 8):
        value, weight = load(values, i, 8), where(lane_numbers(splat(i, 8)) < n - i, load(weights, i, 8), 0.0)
        below, up_to = below + where(value < pivot, weight, 0.0), up_to + where(value <= pivot, weight, 0.0)
    return total(below), total(up_to)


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
    n_used = ends[n_leaves]
    for row in range(n):
        if TRAINS <= data.role[row] <= last_role:
            at = u64(ends[leaves[row]])
            values[at], weights[at] = data.y[row] - scores[row], data.weight[row] if data.weight.size else 1.0
            ends[leaves[row]] += 1
    for leaf in range(n_leaves):
        start, stop = ends[leaf - 1] if leaf else 0, ends[leaf]
        if stop > start and (start + stop) * n_threads // (2 * n_used) == thread:
            weight = _weights_about(values[start:], weights[start:], stop - start, np.inf)[1]
            value = weighted_quantile(values[start:stop], weights[start:stop], quantile * weight * (1 - 1e-12))
            out = tallies[leaf]
            out[G], out[H], out[WEIGHT], out[ROWS] = value * weight, weight, weight, stop - start
