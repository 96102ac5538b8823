"""Splitting by squared error, which is also Gini impurity where two classes are coded 0 and 1.

A search returns a *finding*: its gain, the key that the right child starts at, whether missing values go left,
and the left child's cell. A cut of 0 means that nothing beat the floor.
"""

import math

import numpy as np

from sapwood.engine.cart.state import COPIED_CELLS, LevelRoom, SumRoom
from sapwood.engine.ranking import rank_scores
from sapwood.engine.scan import SUM_BITS, Running, Terms, best_cut, run_up
from sapwood.kernels.compile import Record, i64, inline, routine
from sapwood.kernels.machine import bit_length
from sapwood.kernels.simd import load, splat, store

Finding = tuple[float, int, bool, int, int]
_FINE = 2.0**24  # steps of the fixed-point scale that a node's targets must span


@routine
def scale_targets(node: Record, rows: np.ndarray, cells: np.ndarray, y: np.ndarray, count_bits: int) -> float:
    """Write the rows' targets into their cells, on a scale that suits this node, and return their range.

    The scale is a power of two, so the sums for whole numbers are exact, and it ignores the order of the rows.
    """
    low = high = y[rows[0]]
    for row in rows:
        low, high = min(low, y[row]), max(high, y[row])
    weight = node.h >> count_bits
    scale = math.ldexp(1.0, SUM_BITS - math.frexp(weight)[1])
    step = math.ldexp(1.0, math.frexp(high - low)[1])
    node.g = 0
    for i in range(rows.size):
        cells[2 * i] = i64((y[rows[i]] - low) / step * scale * (cells[2 * i + 1] >> count_bits) + 0.5)
        node.g += cells[2 * i]
    node.unit = (step / scale) ** 2
    node.coarse = min(_FINE * step / scale * rows.size / weight, (high - low) / 2)
    return high - low


@routine
def squared_error(node: Record, cells: np.ndarray, count_bits: int) -> float:
    """Return the node's sum of squares about its mean, in the units of a gain."""
    mean, total = node.g / (node.h >> count_bits), 0.0
    for i in range(node.stop - node.start):
        weight = cells[2 * i + 1] >> count_bits
        total += (cells[2 * i] - mean * weight) ** 2 / weight
    return total


@inline
def add_up(cells: np.ndarray, keys: np.ndarray, n: int, low: int, high: int, histogram: np.ndarray) -> None:
    """Sum the cells by key.

    A sum must be stored before the next row can add to it, so a common key would stall. Where keys are few, the
    rows take turns on up to eight copies.
    """
    stride = (high + 4) // 4 * 8
    copies = min(1 << bit_length(min(n, COPIED_CELLS) // (2 * stride)), 8)
    store(histogram, 0, splat(i64(0), 2))
    for at in range(2 * low if copies == 1 else 0, copies * stride, 8):
        store(histogram, at, splat(i64(0), 8))
    for i in range(n):
        at = (i & copies - 1) * stride + 2 * i64(keys[i])
        store(histogram, at, load(histogram, at, 2) + load(cells, 2 * i, 2))
    for copy in range(1, copies):
        for at in range(0, stride, 8):
            store(histogram, at, load(histogram, at, 8) + load(histogram, copy * stride + at, 8))


@inline
def cut_means(
    node: Record, histogram: np.ndarray, low: int, high: int, running: Running, terms: Terms, floor: float
) -> Finding:
    """Find the best cut of a histogram whose keys are in order."""
    weight, missing = node.h >> terms.count_bits, (histogram[0], histogram[1])
    run_up(histogram, low, high - low + 1, running, False)
    score, entry, missing_left = best_cut(running, high - low + 1, missing, (node.g, node.h), terms, floor * weight)
    if entry < 0:
        return 0.0, 0, False, 0, 0
    g, h = running.g[entry] + missing[0] * missing_left, running.h[entry] + missing[1] * missing_left
    return score / weight, low + entry, missing_left, g, h


@routine
def order_by_mean(sums: SumRoom, levels: LevelRoom, low: int, high: int, count_bits: int) -> tuple[int, int]:
    """Copy a histogram of levels into ``levels.ordered``, by rising mean. Return their number and top rank.

    Missing values are a level like any other.
    """
    histogram, m = sums.histogram, 0
    for slot in range(low, high + 2):
        key = slot if slot <= high else 0
        levels.present[m] = key
        m += histogram[2 * key + 1] != 0
    for i in range(m):
        at = 2 * i64(levels.present[i])
        levels.score[i] = histogram[at] / (histogram[at + 1] >> count_bits) if m > 2 else i
    top = rank_scores(levels.score, m, levels.rank, sums.sorter)
    for at in range(2 * top + 2):
        levels.ordered[at] = 0
    for i in range(m):
        at = 2 * i64(levels.rank[i])
        store(levels.ordered, at, load(levels.ordered, at, 2) + load(histogram, 2 * i64(levels.present[i]), 2))
    return m, top


@routine
def multiway_means(node: Record, histogram: np.ndarray, present: np.ndarray, terms: Terms) -> float:
    """Return the gain of a child for each key, or 0 if one would be too small."""
    mean, gain = node.g / (node.h >> terms.count_bits), 0.0
    for key in present:
        g, h = histogram[2 * key], histogram[2 * key + 1]
        if h & ((1 << terms.count_bits) - 1) < terms.min_rows:
            return 0.0
        gain += (g - mean * (h >> terms.count_bits)) ** 2 / (h >> terms.count_bits)
    return gain


@inline
def rekey(keys: np.ndarray, n: int, levels: LevelRoom, m: int) -> None:
    """Replace each key by the rank of its level."""
    for i in range(m):
        levels.by_key[levels.present[i]] = levels.rank[i]
    for i in range(n):
        keys[i] = levels.by_key[keys[i]]
