"""Where a column's bins lie, and which bin a value falls in."""

import numpy as np

from sapwood.kernels.compile import i64, inline, kernel, routine, u64
from sapwood.kernels.machine import select

_LOWEST = float(np.finfo(np.float64).min)


def find_bins(values: np.ndarray, max_bins: int, shift: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Return the least value of each bin, and the edges: edge ``k`` lies just below bin ``k``.

    Bins hold about equally many values, and a value that fills a bin's share has a bin to itself.
    ``shift``, from 0 to 1, shortens the first bin by that share, which moves all the edges.
    """
    ordered = np.sort(values).astype(np.float64, copy=False)
    ordered = ordered[: np.searchsorted(ordered, np.nan)]
    low, edges = np.empty((2, min(max_bins, ordered.size)))
    count = _fill_bins(ordered, shift, low, edges)
    return low[:count].copy(), edges[:count].copy()  # a view would keep room for every row


@kernel
def _fill_bins(ordered: np.ndarray, shift: float, low: np.ndarray, edges: np.ndarray) -> int:
    n, most = ordered.size, low.size
    share = n / max(most, 1)
    distinct, heavy, light_rows, start = 0, 0, n, 0
    for i in range(1, n + 1):
        if i == n or ordered[i] != ordered[start]:
            distinct += 1
            if i - start >= share:
                heavy += 1
                light_rows -= i - start
            start = i
    count, start, room = 0, 0, 0.0
    for i in range(1, n + 1):
        if i == n or ordered[i] != ordered[start]:
            size = i - start
            if count < most and (distinct <= most - count or size >= share or room < size / 2):
                low[count] = ordered[start]
                edges[count] = midpoint(ordered[start - 1], ordered[start]) if count else -np.inf
                room = light_rows / max(most - count - heavy, 1) * (1.0 if count else 1.0 - shift)
                count += 1
            if size >= share:
                heavy -= 1
                room = 0.0
            else:
                light_rows -= size
                room -= size
            distinct -= 1
            start = i
    return count


@inline
def midpoint(below: float, above: float) -> float:
    """Return the cut between two values. Always ``below < cut <= above``, also for infinities."""
    cut = below / 2 + above / 2
    if below < cut:
        return cut
    return _LOWEST if below == -np.inf else above


@routine
def locate(edges: np.ndarray, values: np.ndarray, codes: np.ndarray) -> None:
    """Write how many edges are at or below each value: 0 for NaN, as the first edge is -inf.

    All the values take each step of a binary search together, so no step waits for the one before.
    """
    for i in range(values.size):
        codes[i] = 0
    span = edges.size
    while span > 1:
        first = span // 2
        second = (span - first) // 2
        span -= first + second
        for i in range(values.size):
            value, at = values[i], i64(codes[i])
            at = select(edges[u64(at + first)] <= value, at + first, at)
            codes[i] = select(edges[u64(at + second)] <= value, at + second, at)
    for i in range(values.size):
        codes[i] += (values[i] == values[i]) & (edges.size > 0)
